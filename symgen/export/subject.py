"""A fit as it is exported: one interval, one set of offsets, and a name for C."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from symgen.inference.estimate import Estimate
from symgen.kernel.constants import Constants, constants_of
from symgen.kernel.kernel import STATIONARY
from symgen.mdb import Record
from symgen.mdb.units import restated
from symgen.objectives.replay import Replay
from symgen.spec.schema import INTERPOLATED
from symgen.symbolic.derivation import Derivation

GROWTH = 30  # the most that an unstable model may grow over a test record
RESPONSE = 30  # the peak response to the test inputs, in standard deviations of the innovation


@dataclass(frozen=True)
class Subject:
    fit: Estimate
    name: str
    dt: float

    @cached_property
    def derivation(self) -> Derivation:
        return Derivation(self.fit.spec)

    @cached_property
    def theta(self) -> np.ndarray:
        """The parameters, then the first run's offsets."""
        return self.fit.theta[: len(self.fit.kernel.names) + len(self.fit.spec.outputs)].copy()

    @property
    def holds(self) -> list[str]:
        return [self.fit.holds[entry.name] for entry in self.fit.spec.inputs]

    @cached_property
    def constants(self) -> Constants:
        fit = self.fit
        return constants_of(fit.kernel, self.derivation, self.theta, self.dt, self.holds, fit.start_mode)

    def summary(self) -> list[str]:
        """The model, its values and units, and the interval. These hold users' text."""
        spec, params = self.fit.spec, self.fit.params
        time = self.fit.findings.origin.time_unit if hasattr(self.fit, "findings") else ""
        units = {p.name: restated(p.unit, time) for p in spec.parameters}
        units |= {f"{y}_offset": "" for y in spec.outputs}
        units |= {entry.name: restated(entry.unit, time) for entry in spec.derived}
        lines = [f"{equation.name} = {equation.text}" for equation in spec.equations]
        lines += [f"{noise.name} has {noise.kind} {noise.level}" for noise in spec.noises]
        lines += ["", *(f"{name} = {params[name]:.10g} {unit}" for name, unit in units.items())]
        lines += ["", f"interval: {self.dt:.10g}{time and f' {time}'}, in the time unit of the fitted data"]
        lines += [f"y[{k}]: {name}" for k, name in enumerate(spec.outputs)]
        for k, (entry, hold) in enumerate(zip(spec.inputs, self.holds)):
            manner = "interpolated" if hold in INTERPOLATED else "held"
            lines.append(f"u[{k}]: {entry.name}{entry.unit and f' [{entry.unit}]'}, {manner} between samples")
        return lines

    def replay(self, y: np.ndarray, u: np.ndarray, initial: int | None = None) -> Replay:
        """The kernel's own filter on these samples, from the fitted initial state."""
        record, fit = Record(y, u if u.size else None, dt=self.dt), self.fit
        initial, state = (
            fit.start_mode if initial is None else initial,
            np.array(fit.initial_states[0], float),
        )
        return Replay(fit.kernel, self.theta, record, self.holds, initial, state=state)

    def simulated(self, samples: int) -> tuple[np.ndarray, np.ndarray]:
        """y and u of a seeded record. It is longer by the delays, and shorter if the model is unstable."""
        numbers, spec = self.constants, self.fit.spec
        rate = math.log(max(np.abs(1 + np.linalg.eigvals(numbers.E)).max(), 1 + 1e-9))
        samples = min(samples + min(numbers.age.max(initial=0), 2000), int(math.log(GROWTH) / rate))
        samples = max(samples, 8, len(spec.outputs), len(spec.inputs))
        u = (
            np.random.default_rng(0)
            .uniform(-1, 1, (samples // 3 + 1, len(spec.inputs)))
            .repeat(3, 0)[:samples]
        )
        empty = np.zeros((samples, len(spec.outputs)))
        response = self.replay(empty, u, STATIONARY).simulate() - self.fit.offsets[0]
        u = u * RESPONSE / (np.abs(response / np.sqrt(numbers.S)).max() or RESPONSE)
        return self.replay(empty, u).simulate(True, 0), u
