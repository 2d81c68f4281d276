"""A measured response or spectrum under a model: its likelihood, its errors and its residuals."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from symgen.inference.error_model import error_model
from symgen.inference.swept import Lines
from symgen.initialise.formula import curves
from symgen.initialise.sweep_search import Found, Sweeping
from symgen.kernel.kernel import Kernel
from symgen.objectives.frequency import ResponseObjective, SpectrumObjective
from symgen.objectives.objective import Meter
from symgen.objectives.parameters import ParameterMap

ROUNDS = 12
SETTLED = 0.02  # nats that new weights may gain, when the errors and the model agree

Solve = Callable[[Sweeping, np.ndarray], Found]


class Settled(NamedTuple):
    """An optimum, with errors that suit its residuals."""

    best: Found
    spread: np.ndarray  # the variance of each value; for a spectrum, over its square
    nuisance: int
    words: str


class Measurement:
    """`values` is (points, columns), with NaN for the missing. `given` is their `spread`, up to a factor."""

    kind: str

    def __init__(
        self, kernel: Kernel, parameters: ParameterMap, f: np.ndarray, values: np.ndarray,
        given: np.ndarray | None, dt: float, meter: Meter,
    ) -> None:  # fmt: skip
        self.kernel, self.parameters, self.meter = kernel, parameters, meter
        self.f, self.values, self.given, self.dt = f, values, given, dt

    def objective(self, spread: np.ndarray) -> Sweeping:
        raise NotImplementedError

    def pilot(self) -> np.ndarray:
        """Rough variances of the values, from the scatter between neighbours."""
        raise NotImplementedError

    def settle(self, theta: np.ndarray, solve: Solve, near: bool) -> Settled:
        """`near` says that the model at theta already follows the data."""
        raise NotImplementedError

    def curves(self, theta: np.ndarray, free: list[int] | None = None) -> np.ndarray:
        return curves(self.kernel, theta, self.f, self.dt, free or [])

    def deviations(self, model: np.ndarray, spread: np.ndarray) -> np.ndarray:
        return np.sqrt(spread)

    def lines(self, theta: np.ndarray, spread: np.ndarray, names: list[str]) -> Lines:
        model = self.curves(theta)[0]
        return Lines(
            self.f, names, self.values, model, (self.values - model) / self.deviations(model, spread)
        )

    def slopes(self, theta: np.ndarray, spread: np.ndarray) -> np.ndarray:
        """Of the residuals, by the free parameters on a last axis."""
        model, *slopes = self.curves(theta, self.parameters.free)
        return (
            np.dstack(slopes)
            / np.where(np.isnan(self.values), np.nan, self.deviations(model, spread))[..., None]
        )


def _scatter(values: np.ndarray) -> np.ndarray:
    """For all but two points at each end, a square whose mean is the variance if the curve is smooth."""
    return abs(np.diff(values, 4, axis=0)) ** 2 / 70


class Response(Measurement):
    kind = "response"

    def objective(self, spread: np.ndarray) -> Sweeping:
        shape = len(self.f), len(self.kernel.spec.outputs), -1
        H, weights = self.values.reshape(shape), (1 / spread).reshape(shape)
        return ResponseObjective(self.kernel, self.parameters, self.f, H, weights, self.meter)

    def pilot(self) -> np.ndarray:
        power = abs(self.values) ** 2
        if len(self.f) < 8:
            return 1e-6 * power + 1e-9 * np.nanmean(power)
        if self.given is None:
            nearby = (power[1:-3] + power[2:-2] + power[3:-1]) / 3
            variances = error_model(_scatter(self.values), nearby).variance(power)
        else:
            variances = self.given * np.nanmedian(_scatter(self.values) / self.given[2:-2]) / math.log(2)
        return np.fmax(variances, 1e-12 * power + 1e-24 * np.nanmean(power))

    def settle(self, theta: np.ndarray, solve: Solve, near: bool) -> Settled:
        if self.given is not None:
            point = (best := solve(self.objective(self.given), theta)).point
            factor = 2 * point.squares / max(point.count, 1)
            return Settled(
                best, self.given * factor, 1, f"as given, times {math.sqrt(factor):.3g} to suit the residuals"
            )
        if not near:
            power = abs(self.values) ** 2
            spread = power + 1e-4 * np.fmax.reduce(power, initial=1e-290)
            if (best := solve(self.objective(spread), theta)).point.status:
                return Settled(best, spread, 0, "")
            theta = best.theta
        for _ in range(ROUNDS):
            model = self.curves(theta)[0]
            errors = error_model(abs(self.values - model) ** 2, power := abs(model) ** 2)
            best = solve(self.objective(spread := errors.variance(power)), theta)
            if not (best.converged and best.history[0] - best.value > SETTLED):
                break
            theta = best.theta
        factor = 2 * best.point.squares / max(best.point.count, 1)
        return Settled(best, spread * factor, errors.unknowns, errors.words())


class Density(Measurement):
    kind = "spectrum"

    def objective(self, spread: np.ndarray) -> Sweeping:
        return SpectrumObjective(
            self.kernel, self.parameters, self.f, self.values, 1 / spread[:, 0], self.dt, self.meter
        )

    def deviations(self, model: np.ndarray, spread: np.ndarray) -> np.ndarray:
        return model * np.sqrt(spread)

    def _roughly(self) -> np.ndarray:
        if self.given is not None:
            return self.given
        scatter = np.nanmedian(_scatter(np.log(self.values))) / 0.455 if len(self.f) > 8 else 0.01
        return np.full((len(self.f), 1), min(max(np.nan_to_num(scatter), 1e-6), 1))

    def pilot(self) -> np.ndarray:
        return self._roughly() * self.values**2

    def settle(self, theta: np.ndarray, solve: Solve, near: bool) -> Settled:
        """The scatter about the model gives the number of averages, unless it bears out the one that is given."""
        spread, rounds = self._roughly(), 0
        best = first = solve(self.objective(spread), theta)
        while best.converged and rounds < 4:
            freedom = max(best.point.count - len(self.parameters.free), 1)
            factor = max(best.point.squares / freedom, 1e-12 / spread.max())
            chance = (
                3 * math.sqrt((2 + 6 * spread.max()) / freedom) if spread is self.given else 0.01 * rounds
            )
            if abs(math.log(factor)) <= chance:
                break
            spread, rounds = spread * factor, rounds + 1
            best = solve(self.objective(spread), best.theta)
        stated = "as given" if spread is self.given else "estimated from the scatter"
        count = " to ".join(dict.fromkeys(f"{1 / x:.3g}" for x in (spread.max(), spread.min())))
        history = [value - first.value + best.value for value in first.history]
        return Settled(
            best._replace(history=history), spread, spread is not self.given, f"{count} averages, {stated}"
        )
