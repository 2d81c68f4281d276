"""The search for a response's or a spectrum's best optima, on its outline and in the logarithm of its values."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from symgen.initialise.formula import Formula
from symgen.initialise.outline import TRUST, Outline
from symgen.initialise.sweep_poles import from_poles
from symgen.objectives.frequency import ResponseObjective, SpectrumObjective
from symgen.objectives.objective import Meter
from symgen.optimise.trust_region import Descent, descend

Sweeping = ResponseObjective | SpectrumObjective
Found = Descent[Sweeping]

TOL = 0.01  # nats
STEPS = 20  # of a descent, beside one for each parameter, so that it stays with Gauss-Newton
SAME = 0.3  # nats within which two ends are one optimum
FINALISTS = 3


class SweepSearch:
    """Descents from rational fits, from random draws, and from the best so far with some parameters drawn anew."""

    def __init__(self, objective: Sweeping, data: Outline, hints: np.ndarray | None) -> None:
        self.formula = objective.parameters.remembered(objective.kernel, Formula)
        self.data, self.hints, self.chance = data, hints, np.random.default_rng(0)
        self.meter, self.ends = Meter(), list[Found]()
        common = {"f": data.f, "meter": self.meter, "logarithmic": True}
        if isinstance(objective, ResponseObjective):
            shape = (-1, *objective.H.shape[1:])
            self.whole: Sweeping = objective.but(
                H=data.values.reshape(shape), weights=data.weights.reshape(shape), **common
            )
        else:
            self.whole = objective.but(density=data.values, averages=data.weights.max(axis=1), **common)
        self._stages: dict[bytes, list[Sweeping]] = {}

    def _stages_for(self, theta: np.ndarray) -> list[Sweeping]:
        """The whole outline; then for a response its magnitude, and its lowest frequencies, where phases are small."""
        key = np.sign(theta).tobytes()
        if key not in self._stages:
            whole = self.whole.but(
                parameters=replace(self.whole.parameters, box=self.formula.by_ratio(theta))
            )
            self._stages[key] = stages = [whole]
            if isinstance(whole, ResponseObjective):
                stages.append(whole.but(logarithmic="magnitude"))
                for end in (
                    (len(whole.f) * np.array([0.25, 0.5, 0.7, 0.85])).astype(int)
                    if self.formula.waves
                    else ()
                ):
                    stages.append(whole.but(f=whole.f[:end], H=whole.H[:end], weights=whole.weights[:end]))
        return self._stages[key]

    def _descend(self, theta: np.ndarray, stage: int = 0) -> Found:
        objective = self._stages_for(theta)[stage]
        return descend(objective, objective(theta), TOL, STEPS + len(objective.box.free))

    def _signed(self, theta: np.ndarray) -> np.ndarray:
        """With whichever changes of sign bring the phases closer."""
        value = self.whole(theta).value
        for group in self.formula.flips:
            other = theta.copy()
            other[group] *= -1
            if (lower := self.whole(other).value) < value - 0.1 * len(self.data.f):
                theta, value = other, lower
        return theta

    def attempt(self, theta: np.ndarray, gradual: bool = False) -> None:
        if gradual and len(stages := self._stages_for(theta)) > 1:
            theta = self._signed(self._descend(theta, 1).theta)
            for stage in range(2 + self.chance.integers(len(stages) - 1), len(stages)):
                theta = self._descend(theta, stage).theta
        if (end := self._descend(theta)).point.status:
            return
        best = self.ends[0].value if self.ends else math.inf
        for _ in range(5):  # one that is still under way goes on while it could win
            if end.converged or end.value - 5 * (end.history[-6:][0] - end.value) > best + SAME:
                break
            end = self._descend(end.theta)
        self.ends = sorted([*self.ends, end], key=lambda end: end.value)

    def _varied(self, fresh: np.ndarray) -> np.ndarray:
        """The best, with new values for the parameters that it has lost the use of, and for a few others."""
        best, free = self.ends[0], np.array(self.formula.free)
        theta, effects = best.theta.copy(), best.point.information.diagonal() * best.theta[free] ** 2
        renewed = (effects < 1) | (self.chance.random(len(free)) < 2 / len(free))
        theta[free[renewed]] = np.copysign(fresh, theta)[free[renewed]]
        return theta

    def _starts(self) -> Iterator[tuple[np.ndarray, bool]]:
        rational, signed = from_poles(self.whole, self.data, self.chance), self.formula.signed
        for batch in range(1000):
            for k, fresh in enumerate(self.formula.draws(self.data, 12, self.chance)):
                if k % 4 == 0 and (theta := next(rational, None)) is not None:
                    yield theta, False
                if self.hints is not None and (k % 2 == 0 or not batch):
                    fresh = np.where(np.isnan(self.hints), fresh[: len(self.hints)], self.hints)
                    fresh = self.formula.within(fresh)
                if k % 3 == 2 and self.ends:
                    yield self._varied(fresh), k % 2 == 0
                    continue
                if batch and signed and k % 6 == 1:
                    fresh[self.chance.choice(signed)] *= -1
                yield fresh, k % 4 != 3

    def _settled(self, tries: int) -> bool:
        """The worse the best fits, and the more parameters there are, the more often it must be met again."""
        if not self.ends:
            return tries > 100
        best, size = self.ends[0], len(self.formula.free)
        hits = sum(end.value < best.value + SAME for end in self.ends)
        noise = 1 - TRUST**2 * self.data.weights[self.data.weights > 0].mean()
        close = best.point.squares / np.count_nonzero(self.data.weights) < 1.5 * noise + 0.02
        if tries >= 8 * size + 12 if close else tries >= 30 * size + self.meter.work / 1e6:
            return True
        return hits >= (2 if close else 5) and tries >= (1 if close else 5) * size

    def run(self) -> list[np.ndarray]:
        """The best distinct optima, the best first."""
        with np.errstate(all="ignore"):
            for tries, start in enumerate(self._starts(), 1):
                self.attempt(*start)
                if self._settled(tries) or self.meter.work > 1e10:
                    break
        distinct = [
            end
            for end, better in zip(self.ends, [None, *self.ends])
            if not better or end.value > better.value + SAME
        ]
        return [
            end.theta for end in distinct[:FINALISTS] if end.value < distinct[0].value + end.point.count / 2
        ]
