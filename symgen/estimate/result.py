"""What estimation hands over."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from symgen.estimate.optimise import Outcome
from symgen.kernel.kernel import STATIONARY, Kernel
from symgen.mdb import Record
from symgen.spec.schema import Spec


def unknowns(kernel: Kernel, free: int, start_mode: int, runs: int) -> int:
    """The free parameters and offsets, and any estimated initial states."""
    return free + (start_mode != STATIONARY) * (kernel.facts.states - len(kernel.facts.sampled)) * runs


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    kernel: Kernel
    theta: np.ndarray  # all parameters, then each run's offsets
    params: dict[str, float]  # parameters, offsets and derived quantities
    stderr: dict[str, float]  # the same keys; 0 if fixed, NaN on a bound
    names: list[str]  # the free entries, in the order of `cov`
    cov: np.ndarray
    on_bound: list[str]
    loglike: float
    criterion: str
    start_mode: int  # STATIONARY, CONSTANT or PREDICTOR
    initial_states: np.ndarray  # (runs, states); zero for a stationary start
    holds: dict[str, str]
    dt: float  # of the first run
    samples: int  # rows, in all runs
    observations: int  # measured values
    outcome: Outcome
    evaluations: int
    history: list[float]  # the criterion in nats after each step on the whole record
    settings: dict[str, object] = field(
        default_factory=dict
    )  # the options that define the criterion and the plan
    notes: tuple[str, ...] = ()  # what estimation found that a reader should know
    data: tuple[Record, ...] | None = None
    # From `identify`, a row for each structure tried: poles, zeros, delay, disturbance, loglike, bic, chosen, error
    candidates: tuple[dict[str, Any], ...] = ()

    converged = True  # a fit that does not converge raises FitError

    @property
    def spec(self) -> Spec:
        return self.kernel.spec

    @property
    def initial(self) -> str:
        return "stationary" if self.start_mode == STATIONARY else "estimate"

    @property
    def iterations(self) -> int:
        return len(self.history) - 1

    @property
    def offsets(self) -> np.ndarray:
        """(runs, outputs)"""
        return self.theta[len(self.kernel.names) :].reshape(-1, len(self.spec.outputs))

    @property
    def unknowns(self) -> int:
        return unknowns(self.kernel, len(self.names), self.start_mode, len(self.offsets))

    @property
    def aic(self) -> float:
        return 2 * self.unknowns - 2 * self.loglike

    @property
    def bic(self) -> float:
        return math.log(self.observations) * self.unknowns - 2 * self.loglike
