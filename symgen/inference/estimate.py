"""What a fit hands over, and the fitted model's roots, response and spectrum."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from symgen.errors import DataError, SpecError
from symgen.inference.blackbox import BlackBox
from symgen.inference.snapshot import Snapshot
from symgen.inference.swept import Swept
from symgen.kernel.kernel import STATIONARY, Kernel, StateSpace
from symgen.lti import response
from symgen.lti.series import deviations
from symgen.lti.system import System, eigenvalues, invariant_zeros, state_units, system_of
from symgen.mdb import Record
from symgen.objectives.replay import Replay
from symgen.optimise.trust_region import ARRIVED, Outcome
from symgen.spec.schema import Spec


def unknowns(kernel: Kernel, free: int, start_mode: int, runs: int) -> int:
    """The free parameters and offsets, and any estimated initial states."""
    return free + (start_mode != STATIONARY) * (kernel.facts.states - len(kernel.facts.sampled)) * runs


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    kernel: Kernel
    theta: np.ndarray  # all parameters, then each run's offsets
    params: dict[str, float]  # parameters, offsets and derived quantities
    stderr: dict[str, float]  # the same keys; 0 if fixed, NaN on a bound, infinite on a ridge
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
    observations: int  # measured values that were fitted
    outcome: Outcome
    evaluations: int
    history: list[float]  # the criterion in nats after each step on the whole record
    settings: dict[str, Any] = field(default_factory=dict)  # the options that define the criterion
    notes: tuple[str, ...] = ()  # what estimation found that a reader should know
    # What the data determine of the parameters on a ridge: a value and its error, by formula.
    combinations: dict[str, tuple[float, float]] = field(default_factory=dict)
    # Outputs in so much time at each run's start were left out, as earlier inputs cause them.
    lead: float = 0.0
    frequency: Swept | None = None  # None for a fit in time
    data: tuple[Record, ...] | None = None
    snapshot: Snapshot | None = None
    # From `identify`, a row for each structure tried: poles, zeros, delay, disturbance, loglike, bic, chosen, error
    candidates: tuple[dict[str, Any], ...] = ()

    @property
    def converged(self) -> bool:
        """False only for the fit that a FitError carries."""
        return self.outcome in ARRIVED

    @property
    def undetermined(self) -> list[str]:
        """The parameters and offsets that lie on a ridge of these data. Their `stderr` is infinite."""
        return [name for name in self.names if self.stderr[name] == math.inf]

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
        if self.frequency:
            return len(self.names) + self.frequency.nuisance
        return unknowns(self.kernel, len(self.names), self.start_mode, len(self.offsets))

    @property
    def aic(self) -> float:
        return 2 * self.unknowns - 2 * self.loglike

    @property
    def bic(self) -> float:
        return math.log(self.observations) * self.unknowns - 2 * self.loglike

    @property
    def unmeasured(self) -> list[str]:
        """The noise's parameters, if a response was fitted and nobody gave them. Their values mean nothing."""
        unused = self.frequency.unused if self.frequency else ()
        fixed = {p.name: p.fixed for p in self.spec.parameters} | dict(self.settings.get("fixed") or {})
        return [name for name in unused if fixed.get(name) is None]

    def require_noise(self, purpose: str) -> None:
        if names := self.unmeasured:
            raise SpecError(
                f"{purpose} needs the noise, of which a response says nothing: give {', '.join(names)} "
                "in fixed= when fitting it, or fit a record in time"
            )

    def require_states(self) -> None:
        if obstacle := self.kernel.facts.obstacle:
            raise SpecError(obstacle)

    def require_filter(self, purpose: str) -> None:
        self.require_states()
        self.require_noise(purpose)

    def interval_for(self, purpose: str, dt: Any) -> Any:
        """The interval at which a filter will run, once it is known that this fit can give one."""
        self.require_filter(purpose)
        if dt is None and self.frequency and self.frequency.kind == "response":
            raise SpecError(f"a response has no sampling interval: give {purpose} its dt")
        return self.dt if dt is None else dt

    def records(self) -> Sequence[Record]:
        """The data as they were fitted."""
        if not (self.data and self.snapshot):
            raise DataError("this fit holds no data: pass data=, the records that were fitted")
        return self.snapshot.records(self.data)

    def replay(self, record: Record, run: int = 0, lead: float | None = None) -> Replay:
        """The fitted model on a record, with the offsets of one run."""
        theta = np.concatenate([self.theta[: len(self.kernel.names)], self.offsets[run]])
        lead = self.lead if lead is None else lead
        return Replay(self.kernel, theta, record, self.holds.values(), self.start_mode, lead)

    @cached_property
    def _layers(self) -> list[int]:
        """Of the kernel's arrays: the value, and the derivatives by the free parameters."""
        return [0, *(1 + k for k, name in enumerate(self.kernel.names) if name in self.names)]

    @cached_property
    def state_space(self) -> StateSpace:
        """The continuous model, with derivatives by the free parameters."""
        model = (self.kernel.spectral if self.frequency else self.kernel).continuous(
            self.theta, self.dt, True
        )
        return StateSpace(*(a[self._layers] for a in model))

    @cached_property
    def system(self) -> System:
        if isinstance(self.kernel, BlackBox):
            return self.kernel.system(self.theta)
        return system_of(self.state_space, self.kernel.facts)

    @property
    def poles(self) -> np.ndarray:
        """The poles of the transfer function, slowest first, in radians per unit of time."""
        if isinstance(self.kernel, BlackBox):
            return self.kernel.poles(self.theta)
        return eigenvalues(self.system.A[0])

    @property
    def zeros(self) -> np.ndarray:
        """Its zeros; with several inputs or outputs, its transmission zeros."""
        if isinstance(self.kernel, BlackBox):
            return self.kernel.zeros(self.theta)
        return invariant_zeros(*(part[0] for part in self.system[:4]))

    @property
    def noise_poles(self) -> np.ndarray:
        """The poles of a separate disturbance model, which the measured inputs do not excite."""
        others, levels = self.system.others, {noise.level for noise in self.spec.noises}
        return eigenvalues(others[:0, :0] if set(self.unmeasured) - levels else others)

    def roots(self) -> dict[str, np.ndarray]:
        """`poles`, `zeros` and `noise_poles` by name, and empty where they have no meaning."""
        found = {}
        for name in "poles", "zeros", "noise_poles":
            try:
                found[name] = getattr(self, name)
            except SpecError:
                found[name] = np.empty(0, complex)
        return found

    def _over(self, f: Any, curve: response.Curve, layers: int) -> np.ndarray:
        states = self.kernel.facts.states
        return response.over(f, curve, states * (states + layers * len(self.spec.outputs)))

    def _printed(self, f: Any, curves: Callable[..., np.ndarray], derivatives: bool) -> np.ndarray:
        """From the frequency kernel."""
        free = [layer - 1 for layer in self._layers[1:]] * derivatives
        return response.over(
            f, lambda s: np.moveaxis(curves(self.theta, s.imag / math.tau, free), -1, 0), 1 + len(free)
        )

    def response_curves(self, f: Any, derivatives: bool = True) -> np.ndarray:
        """The response and, along the same last axis, its derivatives by the free parameters."""
        if self.kernel.facts.obstacle and self.spec.inputs:
            return self._printed(f, self.kernel.spectral.response, derivatives)
        *matrices, delays = (part[: None if derivatives else 1] for part in self.system[:5])
        A, B, C, D = matrices

        def curve(s: np.ndarray) -> np.ndarray:
            return response.delayed(response.transfer(A, B, C, D, s), delays, s) @ self.system.gather

        return self._over(f, curve, len(A))

    def spectrum_curves(self, f: Any, derivatives: bool = True) -> np.ndarray:
        """Likewise for the spectrum."""
        self.require_noise("a spectrum")
        if self.frequency and not self.frequency.aliased:
            return self._printed(f, partial(self.kernel.spectral.one_sided, dt=self.dt), derivatives)
        layers, model = self._layers[: None if derivatives else 1], self.state_space
        unit, (E, Q) = state_units(model.F[0]), self.kernel.transition(self.theta, self.dt)
        E, Q = E[layers] * unit / unit[:, None], Q[layers] / unit / unit[:, None]
        H, R = model.H[: len(layers)] * unit, model.R[: len(layers)]
        return self._over(f, response.sampled_spectrum(E, Q, H, R, self.dt), len(layers))

    def frequency_response(self, f: Any) -> np.ndarray:
        """The complex response to the measured inputs, delays included, or else to the driving noise.

        `f` is in cycles per unit of time. Several inputs or outputs add the axes (outputs, inputs).
        """
        return self.response_curves(f, False)[..., 0][()]

    def spectrum(self, f: Any) -> np.ndarray:
        """The one-sided density of the noise in the sampled output, as scipy.signal.welch estimates it.

        Sample noise is included, and aliasing if the fit had it. Several outputs add an axis.
        """
        return self.spectrum_curves(f, False)[..., 0][()]

    def response_band(self, f: Any, level: float = 0.95) -> response.Band:
        """Complex `low` and `high`, whose magnitudes bound the gain and whose angles bound the phase."""
        return response.band(self.response_curves(f), self.cov, deviations(level))

    def spectrum_band(self, f: Any, level: float = 0.95) -> response.Band:
        """`low` and `high` limits of the spectrum at each frequency."""
        return response.band(self.spectrum_curves(f), self.cov, deviations(level))
