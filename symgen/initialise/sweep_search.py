"""The search for a response's or a spectrum's best optima, on its outline and in the logarithm of its values."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np

from symgen.initialise.formula import Formula, curves, ripple
from symgen.initialise.outline import TRUST, Outline
from symgen.initialise.sweep_poles import from_poles
from symgen.objectives.frequency import ResponseObjective, SpectrumObjective
from symgen.objectives.objective import Meter
from symgen.optimise.trust_region import Descent, glide

Sweeping = ResponseObjective | SpectrumObjective
Found = Descent[Sweeping]

TOL = 0.01  # nats
STEPS = 32  # of a descent, before it is asked whether it could win
SAME = 0.3  # nats within which two ends are one optimum
FINALISTS = 3
EXCHANGES = 8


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
        self._weight, self._fresh = float(data.weights.sum()), list[float]()
        self._aimed: Iterator[np.ndarray] = iter(())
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

    def _curves(self, theta: np.ndarray, free: list[int]) -> np.ndarray:
        """The model on the outline. Only a spectrum has an interval."""
        return curves(self.whole.kernel, theta, self.data.f, getattr(self.whole, "dt", 1.0), free)

    def _descend(self, theta: np.ndarray, stage: int = 0) -> Found:
        objective = self._stages_for(theta)[stage]
        return glide(objective, theta, TOL, STEPS)

    def _signed(self, theta: np.ndarray) -> np.ndarray:
        """With whichever changes of sign bring the phases closer."""
        value = (point := self.whole(theta)).value
        for group in self.formula.flips if point.squares > self._weight else ():  # a radian, in rms
            other = theta.copy()
            other[group] *= -1
            if (lower := self.whole(other).value) < value - 0.1 * len(self.data.f):
                theta, value = other, lower
        return theta

    def attempt(self, theta: np.ndarray, gradual: bool = False, fresh: bool = False) -> None:
        """A `fresh` start owes nothing to the others, so where it ends is evidence."""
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
        self._fresh += [end.value] * fresh
        self.ends = sorted([*self.ends, end], key=lambda end: end.value)

    def _effects(self) -> np.ndarray:
        """Of each free parameter on the best, in nats; below 1 if it has none, or others can wholly make up for it."""
        values = self.ends[0].theta[self.formula.free]
        information = self.ends[0].point.information * values * values[:, None]
        own = information.diagonal()
        return np.minimum(own, 20 / abs(np.linalg.inv(information + np.diag(1e-12 * own + 1e-9)).diagonal()))

    def _varied(self, fresh: np.ndarray) -> np.ndarray:
        """The best, with new values for the parameters that it has lost the use of, and for a few others."""
        theta, free, effects = self.ends[0].theta.copy(), np.array(self.formula.free), self._effects()
        renewed = (effects < 1) | (self.chance.random(len(free)) < 2 / len(free))
        if self.chance.random() < 0.5:  # or for the one that matters least, and all that go with it
            weakest = self.chance.choice(np.argsort(effects)[:3])
            renewed = self.formula.section(int(free[weakest]))[free]
        theta[free[renewed]] = np.copysign(fresh, theta)[free[renewed]]
        return theta

    def _exchanged(self, theta: np.ndarray) -> Iterator[np.ndarray]:
        """With two parameters that act at different frequencies each moved to the other's, as two arcs might be."""
        powers, rates = self.formula.dimensions.powers[:, 0], np.log(self.data.f)

        def peaks(theta: np.ndarray, entries: list[int]) -> np.ndarray:
            slopes = self._curves(theta, entries)[1:]
            return rates[abs(slopes).max(axis=2).argmax(axis=1)]

        timed = [k for k in self.formula.free if abs(powers[k]) > 0.1]
        places = {k: place for k, place in zip(timed, peaks(theta, timed)) if rates[0] < place < rates[-1]}
        pairs = [
            [i, j] for i, j in combinations(places, 2) if places[i] != places[j] and self.formula.alike(i, j)
        ]
        for k in self.chance.permutation(len(pairs))[:EXCHANGES]:
            moved, wanted = theta.copy(), np.array([places[entry] for entry in pairs[k]])[::-1]
            moved[pairs[k]] *= np.exp(powers[pairs[k]] * (wanted - wanted[::-1]))
            moved[pairs[k]] *= np.exp(powers[pairs[k]] * (wanted - peaks(moved, pairs[k])))
            yield self.formula.within(moved)

    def _echoes(self) -> Iterator[np.ndarray]:
        """Draws with all their times scaled so that they ripple as the data do, if the formula can."""
        if not self.formula.waves or len((data := self.data).f) < 20:
            return
        delay = ripple(data.f, data.values)
        aim = np.arange(len(data.f)) == abs(np.log(math.tau * data.f * delay)).argmin()
        for theta in self.formula.draws(data, 12, self.chance, aim * 1.0):
            for _ in range(2):
                own = ripple(data.f, self._curves(theta, [])[0])
                powers = self.formula.dimensions.powers[:, 0]
                theta = self.formula.within(theta[: len(powers)] * (own / delay) ** powers)
            yield theta

    def _starts(self) -> Iterator[tuple[np.ndarray, bool, bool]]:
        rational, signed = from_poles(self.whole, self.data, self.chance), self.formula.signed
        echoes = self._echoes()
        for batch in range(1000):
            for k, fresh in enumerate(self.formula.draws(self.data, 12, self.chance)):
                if k % 4 == 0 and (theta := next(rational, None)) is not None:
                    yield theta, False, True
                if batch and k % 2 and (theta := next(echoes, None)) is not None:
                    yield theta, k % 4 == 1, True
                if self.hints is not None and (k % 2 == 0 or not batch):
                    fresh = np.where(np.isnan(self.hints), fresh[: len(self.hints)], self.hints)
                    fresh = self.formula.within(fresh)
                if k % 3 == 2 and self.ends:
                    yield self._varied(next(self._aimed, fresh)), k % 2 == 0, False
                    continue
                if batch and signed and k % 6 == 1:
                    fresh[self.chance.choice(signed)] *= -1
                yield fresh, k % 4 != 3, True

    def _white(self) -> bool:
        """Whether the best leaves residuals that look like noise, or nothing. New draws aim at what it leaves."""
        data = self.data
        model = self._curves(self.ends[0].theta, [])[0]
        misfit = np.nan_to_num(np.log(model / data.values)) * np.sqrt(data.weights)
        power, following = abs(misfit) ** 2, np.vdot(misfit[1:], misfit[:-1]).real
        self._aimed = iter(self.formula.draws(data, 64, self.chance, power.sum(axis=1) ** 2))
        return bool(
            power.sum() < 1e-9
            or (following < power.mean() * power.size**0.5 and power.max() < 12 * power.mean())
        )

    def _settled(self, tries: int, white: bool) -> bool:
        """The more parameters there are, the more often the best must be met again, above all if it fits badly."""
        size, hits = len(self.formula.free), sum(value < self.ends[0].value + SAME for value in self._fresh)
        if white:  # a parameter that has lost its effect may have a better use
            return tries >= (8 if self._effects().min() < 1 else 1 if hits > 1 else 4) * size
        best = self.ends[0].point
        sound = self._effects().min() > 1 and best.squares < (2 * TRUST) ** 2 * self._weight + 2 * best.count
        return tries >= (2 if hits > 4 and sound else 20) * size

    def run(self) -> list[np.ndarray]:
        """The best distinct optima, the best first."""
        examined, white = math.inf, False
        for tries, start in enumerate(self._starts(), 1):
            self.attempt(*start)
            while self.ends and self.ends[0].value < examined - SAME and tries >= len(self.formula.free):
                examined = self.ends[0].value
                for theta in self._exchanged(self.ends[0].theta):
                    self.attempt(theta)
                white = self._white()
            if (self._settled(tries, white) if self.ends else tries > 100) or self.meter.work > 1e10:
                break
        distinct = [
            end
            for end, better in zip(self.ends, [None, *self.ends])
            if not better or end.value > better.value + SAME
        ]
        return [
            end.theta for end in distinct[:FINALISTS] if end.value < distinct[0].value + end.point.count / 2
        ]
