"""Variable projection: the likelihood of responses with common poles, at the best coefficients for those poles."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from symgen.kernel.quadratic import Box, Point
from symgen.lti.fractions import Fractions
from symgen.objectives.objective import Meter

BATCH = 1 << 16  # numbers in the weighted terms of one batch of responses
ROUNDING = 1e-9  # a relative error below this counts as none
BELOW, ABOVE = 1e6, 1e3  # how far outside the band a pole may lie
DAMPING = 1e-14, 1e3


def orthonormal(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Q and T with Q = T rows, for a stack of matrices. Cholesky's QR, repeated if the rows are nearly dependent."""
    identity = total = np.eye(rows.shape[-2])
    for _ in range(2):
        gram = rows @ rows.mT
        unit = 1 / np.sqrt(gram.diagonal(0, -2, -1) + 1e-300)[..., None, :]
        inverse = np.linalg.inv(np.linalg.cholesky(gram * unit * unit.mT + 1e-13 * identity))
        rows, total = (step := inverse * unit) @ rows, step if total is identity else step @ total
        if abs(inverse).max(initial=0) < 100:
            break
    return rows, total


def _flat(stack: np.ndarray) -> np.ndarray:
    return stack.reshape(stack.shape[0] * stack.shape[1], stack.shape[2])


class Solved(NamedTuple):
    """The linear fit of a batch of responses. Complex rows are real ones of twice the length.

    The first axis has the sets of weights, and the second of `data` the responses that share one.
    """

    responses: slice  # of all
    weights: np.ndarray
    data: np.ndarray  # weighted, with the delay taken out
    Q: np.ndarray  # orthonormal rows that span the weighted terms
    T: np.ndarray  # makes them from those
    coefficients: np.ndarray  # in the scale of `data`
    residuals: np.ndarray


class Responses:
    """H and `weights` are (responses, frequencies). The errors are a common unknown size over the weights."""

    def __init__(self, s: np.ndarray, H: np.ndarray, weights: np.ndarray) -> None:
        self.s, self.H, self.weights, self.weighted = s, H, weights, H * weights
        self.scale = weights.max(axis=1, keepdims=True)
        shapes = weights / self.scale
        self.shared = bool(abs(shapes - shapes[0]).max() < 1e-14)
        self._shapes = np.repeat(shapes[: 1 if self.shared else None, None], 2, axis=2)
        self.count = 2 * int(np.count_nonzero(weights))
        self._floor = ROUNDING**2 * np.vdot(self.weighted, self.weighted).real
        self._constant = self.count / 2 * (1 + math.log(2 * math.pi)) - 2 * np.log(weights[weights > 0]).sum()
        self.lowest, self.highest = s.imag[s.imag > 0][0], s.imag[-1]
        self.span = self.highest - s.imag[0]

    def variance(self, squares: Any) -> float:
        """Of the real or imaginary part of a weighted error."""
        return (squares + self._floor) / self.count

    def value(self, squares: Any) -> float:
        """Minus the log-likelihood."""
        return self.count / 2 * math.log(self.variance(squares)) + self._constant

    def solved(self, fractions: Fractions, terms: np.ndarray) -> Iterator[Solved]:
        data = self.weighted * np.exp(self.s * fractions.delay) if fractions.delay else self.weighted
        step = len(data) if self.shared else max(BATCH // (2 * terms.size + 1), 1)
        for first in range(0, len(data), step):
            weights = self._shapes[part := slice(first, first + step)]
            rows, own = (
                terms.view(float) * weights,
                data[part].view(float).reshape(len(weights), -1, 2 * len(self.s)),
            )
            Q, T = orthonormal(rows)
            coefficients = own @ Q.mT @ T
            coefficients += (own - coefficients @ rows) @ Q.mT @ T
            yield Solved(part, weights, own, Q, T, coefficients, own - coefficients @ rows)

    def at(self, fractions: Fractions) -> float:
        """The value with the best coefficients."""
        batches = self.solved(fractions, fractions.terms(self.s))
        return self.value(sum(np.vdot(each.residuals, each.residuals) for each in batches))

    def fit(self, fractions: Fractions) -> tuple[np.ndarray, np.ndarray]:
        """The best coefficients, (responses, terms), and the responses that they give."""
        terms = fractions.terms(self.s)
        found = np.vstack([_flat(each.coefficients) for each in self.solved(fractions, terms)]) / self.scale
        return found, (found @ terms.view(float)).view(complex) * np.exp(-self.s * (fractions.delay or 0))

    def limits(self, fractions: Fractions) -> np.ndarray:
        """The least and greatest magnitudes of its values."""
        pairs, rates = len(fractions.natural), (self.lowest / BELOW, self.highest * ABOVE)
        rows = [rates] * (fractions.order - pairs) + [DAMPING] * pairs
        return np.reshape(rows + [(0, math.inf)] * (fractions.delay is not None), (-1, 2)).T

    def confined(self, fractions: Fractions) -> Fractions:
        values = fractions.values
        return fractions.at(np.copysign(np.clip(abs(values), *self.limits(fractions)), values))


class Projection:
    """An Objective over the magnitudes of the values of `like`. No pole crosses the imaginary axis."""

    kinked = False

    def __init__(self, responses: Responses, like: Fractions, meter: Meter) -> None:
        self.responses, self.like, self.signs = responses, like, np.where(like.values < 0, -1, 1)
        self.meter, self.start, count = meter, abs(responses.confined(like).values), len(self.signs)
        lower, upper = responses.limits(like)
        self.box = Box(count, list(range(count)), lower, upper, np.arange(count) >= like.order)

    def fractions(self, theta: np.ndarray) -> Fractions:
        return self.like.at(theta * self.signs)

    def __call__(self, theta: np.ndarray, rescale: bool = True) -> Point:
        """The information is Kaufman's: that of the full model, with the coefficients eliminated."""
        fractions, responses, count = self.fractions(theta), self.responses, len(theta)
        terms, order = fractions.terms(responses.s), fractions.order
        squared, squares = fractions.squared(terms).view(float), 0.0
        gradient, information = np.zeros(count), np.zeros((count, count))
        for each in responses.solved(fractions, terms):
            Q, residuals = each.Q, each.residuals
            squares += np.vdot(residuals, residuals)
            rows = squared * each.weights
            rows -= rows @ Q.mT @ Q
            slopes = fractions.slopes(_flat(each.coefficients))[0]
            gradient[:order] -= np.einsum("rij,rj->i", slopes, _flat(residuals @ rows.mT))
            information[:order, :order] += (slopes @ (rows @ rows.mT) @ slopes.mT).sum(axis=0)
            if count > order:
                late = ((residuals - each.data).view(complex) * responses.s).view(float)
                late -= late @ Q.mT @ Q
                gradient[order] -= np.vdot(late, residuals)
                information[order, order] += np.vdot(late, late)
                information[order, :order] += np.einsum("rij,rj->i", slopes, _flat(late @ rows.mT))
                information[:order, order] = information[order, :order]
        unit = self.signs / responses.variance(squares)
        information *= np.outer(unit, self.signs)
        self.meter.add(0, value := responses.value(squares))
        return Point.of(theta, value, gradient * unit, information, responses.count)

    def covariance(self, point: Point, held: np.ndarray, variance: float) -> np.ndarray:
        """Of the values, apart from those that are `held`, and then of each response's coefficients.

        The coefficients have the errors of a linear fit, and follow the values. `variance` is the residuals'.
        """
        fractions, responses = self.fractions(point.theta), self.responses
        terms, follow, own = fractions.terms(responses.s), [np.eye(len(held))], []
        for each in responses.solved(fractions, terms):
            scales = responses.scale[each.responses].reshape(each.coefficients.shape[:2])
            for k, j in np.ndindex(scales.shape):
                slopes = fractions.derivatives(each.coefficients[k, j] / scales[k, j], terms, responses.s)
                follow.append(-each.T[k].T @ (each.Q[k] @ (slopes.view(float) * each.weights[k]).T))
                own.append(each.T[k].T @ each.T[k] * variance / scales[k, j] ** 2)
        unit = ~held / np.sqrt(point.information.diagonal() + 1e-300)
        sizes, vectors = np.linalg.eigh(point.information * unit * unit[:, None] + np.diag(held))
        factor = np.vstack(follow) @ ((self.signs * unit)[:, None] * vectors)
        factor /= np.sqrt(np.maximum(sizes, 1e-15))
        result = factor @ factor.T
        for first, block in zip(range(len(held), len(result), fractions.size), own):
            result[first : first + len(block), first : first + len(block)] += block
        return result
