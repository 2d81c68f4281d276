"""A model with known values on one record: its residuals, predictions and simulations."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from symgen.errors import DataError, SpecError
from symgen.kernel import paths
from symgen.kernel.kernel import STATIONARY, Kernel
from symgen.mdb import Record
from symgen.objectives.objective import Meter
from symgen.objectives.parameters import all_fixed
from symgen.objectives.time_domain import TimeObjective, runs_of
from symgen.spec.schema import INTERPOLATED


class Replay:
    """`theta` ends in the record's offsets. For its first `lead` of time the record supplies only its inputs.

    `record` is the rest of it. `state` gives the initial state; without it, that is found from the outputs.
    """

    def __init__(
        self, kernel: Kernel, theta: np.ndarray, record: Record, holds: Iterable[str], initial: int = STATIONARY,
        lead: float = 0, state: np.ndarray | None = None,
    ) -> None:  # fmt: skip
        runs = runs_of(kernel, [record], lead, scan_outputs=state is None)
        linear = tuple(hold in INTERPOLATED for hold in holds)
        self.objective = TimeObjective(kernel, runs, all_fixed(kernel), linear, Meter(), initial)
        self.theta, self.first, self._given = np.ascontiguousarray(theta), runs.spans[0].first, state
        self.record = record[self.first :] if self.first else record

    @cached_property
    def state(self) -> np.ndarray:
        if self._given is not None:
            return self._given
        if self.objective.initial == STATIONARY:
            return np.zeros(self.objective.kernel.facts.states)
        if (point := self.objective(self.theta, False)).status:
            raise DataError(f"cannot find this record's initial state: {point.reason}")
        return point.states

    def residuals(self) -> np.ndarray:
        """The standardised innovations, (samples, outputs); NaN if missing."""
        return np.where(np.isnan(self.record.y), np.nan, self.objective.residuals(self.theta)[0])

    def estimate(self, horizon: int) -> paths.Path:
        """The outputs from the samples up to `horizon` before each: 0 filters, and SMOOTH uses them all."""
        return paths.estimated(self.objective, self.theta, self.state, horizon)

    def simulate(self, noise: bool = False, seed: Any = None) -> np.ndarray:
        """The outputs at the record's times. A stationary start is drawn, or at rest if there is none."""
        try:
            generator = np.random.default_rng(seed) if noise else None
        except (TypeError, ValueError):
            raise SpecError(f"the seed must be a whole number that is not negative, not {seed!r}") from None
        start = None if self.objective.initial == STATIONARY else self.state
        return paths.simulated(self.objective, self.theta, start, generator)
