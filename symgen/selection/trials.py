"""Fits of one structure to measured responses, and the score by which structures compare."""

import math
from typing import NamedTuple

import numpy as np

from symgen.inference.error_model import MIXTURE, ErrorModel, error_model
from symgen.kernel.quadratic import Region
from symgen.lti.fractions import Fractions
from symgen.objectives.objective import Meter
from symgen.objectives.projection import ROUNDING, Projection, Responses
from symgen.optimise.trust_region import descend

ROUGH = 0.3  # nats for each response: the tolerance of a fit that is only compared
OPTIONAL = math.log(6)  # nats for a power of s or a delay, as any of the six might fit by chance
ANYWHERE = 1.0  # nats for a pole, which is free to go where the noise suits it
STRIDE = 4  # steps of a descent, after which it may give up


class Trial(NamedTuple):
    fractions: Fractions
    responses: Responses  # weighted by `errors`
    errors: ErrorModel | None  # None if the data state theirs
    residuals: np.ndarray  # weighted, with the delay taken out
    value: float  # minus the log-likelihood
    penalty: float
    colour: float  # how many neighbouring residuals count as one

    def score(self, colour: float = 1.0) -> float:
        """About half the BIC, for errors of this colour."""
        return self.value + colour * self.penalty + MIXTURE * (self.errors.unknowns if self.errors else 0)


def _colour(residuals: np.ndarray, squares: float) -> float:
    """The most by which sums over runs of frequencies exceed those of independent errors, if beyond chance."""
    result, length = 1.0, 1
    while (count := residuals.shape[1] // 2) >= 8:
        residuals, length = residuals[:, : 2 * count : 2] + residuals[:, 1 : 2 * count : 2], 2 * length
        ratio = float(np.vdot(residuals, residuals).real / squares)
        if ratio ** (1 / 3) > 1 + 4 / 3 * math.sqrt((1 - 1 / length) / residuals.size):  # four deviations
            result = max(result, ratio)
    return result


class Fitter:
    """H and `std` are (responses, frequencies), with NaN for the missing. `most` limits the poles."""

    def __init__(self, s: np.ndarray, H: np.ndarray, std: np.ndarray | None, most: int, meter: Meter) -> None:
        self.s, self.H, self.std, self.most, self.meter = s, H, std, most, meter
        self._seen, self._filled = ~np.isnan(H), np.nan_to_num(H)
        self._power = (abs(self._filled) ** 2).mean(axis=1, keepdims=True)
        self.plain = self._weighted(np.sqrt(self._power) if std is None else std)
        self.count = self.plain.count
        self.price, self.tol = math.log(self.count) / 2, ROUGH * len(H)
        self.trials: dict[
            object, tuple[Fractions, float, int]
        ] = {}  # with the value and the errors' unknowns

    def _weighted(self, std: np.ndarray) -> Responses:
        return Responses(self.s, self._filled, np.where(self._seen, 1 / std, 0))

    def thinned(self, step: int) -> "Fitter | None":
        """On every so many frequencies, unless nothing is left of a response."""
        if not self._filled[:, ::step].any(axis=1).all():
            return None
        std = None if self.std is None else self.std[:, ::step].copy()
        return Fitter(self.s[::step].copy(), self.H[:, ::step].copy(), std, self.most, self.meter)

    def unknowns(self, fractions: Fractions) -> int:
        return fractions.size * len(self.H) + len(fractions.values)

    def penalty(self, fractions: Fractions) -> float:
        """Half that of BIC, with the correction for few values that AICc has. Infinite if it is out of bounds."""
        count = self.unknowns(fractions)
        if (
            fractions.order + fractions.integrators > self.most
            or count + 2 > self.count
            or not fractions.size
        ):
            return math.inf
        chance = (
            OPTIONAL * (len(fractions.powers) + (fractions.delay is not None)) + ANYWHERE * fractions.order
        )
        return count * (self.price + (count + 1) / (self.count - count - 1)) + chance

    def judged(self, fractions: Fractions, responses: Responses) -> Trial:
        """With the best coefficients under these weights, and then errors that suit the residuals."""
        model, errors = responses.fit(fractions)[1], None
        if self.std is None:
            power = abs(model) ** 2
            squares = abs(self.H - model) ** 2 + ROUNDING**2 * (power + 1e-8 * self._power)
            errors = error_model(squares.T, power.T)
            responses = self._weighted(np.sqrt(errors.variance(power.T).T + 1e-30 * self._power))
        residuals = (self._filled - model) * responses.weights * np.exp(self.s * (fractions.delay or 0))
        total = float(np.vdot(residuals, residuals).real)
        value, colour = responses.value(total), _colour(residuals, responses.variance(total) * self.count)
        if (key := fractions.structure) not in self.trials or value < self.trials[key][1]:
            self.trials[key] = fractions, value, errors.unknowns if errors else 1
        return Trial(fractions, responses, errors, residuals, value, self.penalty(fractions), colour)

    def constant(self, delay: float | None = None) -> Trial:
        return self.judged(Fractions(powers=(0,), delay=delay), self.plain)

    def foreseen(self, fractions: Fractions, responses: Responses) -> float:
        """The value that one step of Gauss and Newton promises."""
        objective = Projection(responses, fractions, self.meter)
        if (point := objective(objective.start)).status:
            return math.inf
        share = min(2 * Region(objective.box).gain(point) / self.count, 1 - 1e-12)
        return point.value + self.count / 2 * math.log1p(-share)

    def refined(
        self,
        fractions: Fractions,
        responses: Responses,
        steps: int,
        colour: float = 1.0,
        rival: float = math.inf,
    ) -> Trial:
        """It gives up where, at its present pace, it would stay above the value `rival`."""
        objective, tol = Projection(responses, fractions, self.meter), self.tol * colour
        point = objective(objective.start)
        for _ in range(0, steps, STRIDE):
            end = descend(objective, point, tol, min(steps, STRIDE))
            pace, point = point.value - end.value, end.point
            if end.converged or 0 < pace < tol or not point.value - rival <= 3 * pace:
                break
        fractions = objective.fractions(point.theta)
        return self.judged(fractions.with_poles(fractions.poles), responses)

    def settled(self, trial: Trial, colour: float = 1.0) -> Trial:
        """Fit the model and its errors in turn. The result is never worse."""
        for _ in range(5 if self.std is None else 1):
            last, trial = trial, self.refined(trial.fractions, trial.responses, 32, colour)
            if not last.score() - trial.score() > self.tol * colour:
                return min(last, trial, key=Trial.score)
        return trial
