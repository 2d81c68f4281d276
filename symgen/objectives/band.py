"""The likelihood of a record's Fourier lines: Y = G U + the ends + noise.

The ends are the model's own free motion plus fixed shapes, X d. Marginalising d leaves the density of the lines'
part that is orthogonal to X, which adds a "volume", log det(X' W X) / 2 - log det(X' X) / 2, to the criterion at
the best d. Noise levels then have the right degrees of freedom. Where noise alone drives a mode for five decay
times, though, its damping would come out too low, as it comes out too high if d is merely optimised. So a
`_restraint` on the poles takes the middle way.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from symgen.kernel.kernel import Kernel
from symgen.kernel.quadratic import Box, Point
from symgen.objectives.band_model import Prediction, Sampling, adjoint, disturbed, predicted, times
from symgen.objectives.band_rows import Rows
from symgen.objectives.objective import Meter
from symgen.objectives.parameters import ParameterMap

RESTRAINT = 1 / 3  # 0 is the marginal likelihood, and 1/2 about the concentrated one
FADED = 0.01  # of a lasting motion's energy, below which the restraint levels off
RIDGE = 1e-10  # among the shapes of the ends, which may coincide
ROUNDING = 1e-22  # of an output's mean power: the least noise


class Part(NamedTuple):
    """One run, with all that stays fixed while theta moves."""

    rows: Rows
    shapes: np.ndarray  # (outputs, shapes, rows): the ends besides the model's free motion
    colour: np.ndarray | None = None  # (outputs, outputs, cells): multiplies the floor


class Residuals(NamedTuple):
    """By cell: the sums of their products, (outputs, outputs, cells), and the lines' worth of freedom in them."""

    products: np.ndarray
    freedom: np.ndarray


def _inner(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The real inner products of the columns of (outputs, columns, rows)."""
    return (np.ascontiguousarray(a).view(float) @ np.ascontiguousarray(b).view(float).mT).sum(0)


def _mixed(matrix: np.ndarray, a: np.ndarray) -> np.ndarray:
    """Real combinations of the columns of (outputs, columns, rows)."""
    return (matrix @ np.ascontiguousarray(a).view(float)).view(complex)


def _inverse(gram: np.ndarray) -> tuple[np.ndarray, float]:
    """With the ridge; and half the logarithm of the determinant."""
    size = np.sqrt(gram.diagonal()) + (gram.diagonal() == 0)
    root = np.linalg.cholesky(gram / size / size[:, None] + RIDGE * np.eye(len(gram)))
    left = np.linalg.inv(root) / size
    return left.T @ left, np.log(root.diagonal() * size).sum()


def _volume(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The inverse; twice the volume's derivative by the matrix; and the volume."""
    inverse, volume = _inverse(gram)
    return inverse, inverse + RIDGE * np.diag(inverse.diagonal()), volume


def _restraint(F: np.ndarray, duration: float) -> tuple[float, np.ndarray]:
    """The share of the free motions' own volume that is given back, and its derivatives. It fades with length."""
    poles, vectors = np.linalg.eig(F[0])
    x = -2 * duration * poles.real
    x = np.where(abs(x) < 1e-5, 1e-5, x).clip(-50)
    energy = -np.expm1(-x) / x
    slopes = -2 * duration * (np.exp(-x) - energy) / x / (energy + FADED)
    by_F = ((vectors * slopes) @ np.linalg.pinv(vectors, 1e-9)).real.T
    return RESTRAINT * np.log1p(energy / FADED).sum(), RESTRAINT * (F[1:] * by_F).sum((1, 2))


def _whitener(covariance: np.ndarray) -> np.ndarray:
    if len(covariance) == 1:
        return covariance.real**-0.5
    return np.moveaxis(np.linalg.inv(np.linalg.cholesky(np.moveaxis(covariance, -1, 0))), 0, -1)


class Regression:
    """One run at one theta, whitened, with the ends removed. Arrays are (outputs, columns, rows)."""

    def __init__(self, part: Part, model: Prediction, covariance: np.ndarray) -> None:
        self.rows, self.model, self.covariance, rows = part.rows, model, covariance[0], part.rows
        by_cell = _whitener(covariance[0])
        self.white = by_cell[..., rows.cell]
        self.changes = times(by_cell, times(covariance[1:], adjoint(by_cell)))
        self.driven = np.zeros((len(rows.y), len(covariance), len(rows.cell)), complex)
        for k in range(model.response.shape[2]):
            self.driven += rows.spread(model.response[:, :, k], k).swapaxes(0, 1)
        own = [_mixed(m.dynamic.T, rows.spread(m.value * model.phase))] if (m := model.motion) else []
        plain = np.concatenate([*own, part.shapes], 1)
        self.states, self.ends = plain.shape[1] - part.shapes.shape[1], times(self.white, plain)
        self.units = (rows.levels / np.exp(np.log(rows.levels).mean()))[:, None, None] ** -0.5
        self.plain = plain * self.units
        gram = _inner(self.ends, self.ends)
        self.inverse, by_gram, volume = _volume(gram)
        _, self.by_plain, plain_volume = _volume(_inner(self.plain, self.plain))
        self.errors, self.sizes = times(self.white, rows.y[:, None] - self.driven[:, :1]), np.zeros(len(gram))
        for _ in range(2):  # the second time removes what the ridge left of ends that dwarf the noise
            sizes = self.inverse @ _inner(self.ends, self.errors)
            self.errors, self.sizes = self.errors - _mixed(sizes.T, self.ends), self.sizes + sizes[:, 0]
        self.squares = 2 * _inner(self.errors, self.errors).item()
        self.count = 2 * len(rows.y) * rows.run.size - len(gram)
        logs = np.log(by_cell.diagonal().real).sum(1) @ rows.counts
        self.value = (self.squares + self.count * math.log(math.tau)) / 2 - 2 * logs + volume - plain_volume
        self.duals = _mixed(by_gram, self.ends)
        self.leverage = rows.total(times(self.duals, adjoint(self.ends))) / 2

    def slopes(self) -> np.ndarray:
        """Of the whitened prediction, less what the ends can do as well."""
        slopes = self.driven[:, 1:]
        if motion := self.model.motion:
            state = motion.dynamic @ self.sizes[: self.states]
            moved = motion.slopes(state[:, None, None] * np.atleast_1d(self.model.phase))
            slopes = slopes + self.rows.spread(moved[:, :, 0]).swapaxes(0, 1)
        slopes = times(self.white, slopes)
        return slopes - _mixed(_inner(slopes, self.ends) @ self.inverse, self.ends)

    def derivatives(self) -> tuple[np.ndarray, np.ndarray]:
        rows, slopes, outputs = self.rows, self.slopes(), len(self.errors)
        excess = rows.counts * np.eye(outputs)[..., None] - self.leverage - self.products()
        gradient = np.tensordot(self.changes, excess.conj(), 3).real - 2 * _inner(slopes, self.errors)[:, 0]
        if motion := self.model.motion:
            pull = times(adjoint(self.white), self.duals[:, : self.states])
            pull -= _mixed(self.by_plain[: self.states], self.plain) * self.units
            gradient += motion.pulled(rows.gathered(_mixed(motion.dynamic, pull).conj()) * self.model.phase)
        changes = (self.changes * np.sqrt(self.freedom())).reshape(1, len(gradient), outputs**2 * len(rows.f))
        return gradient, _inner(changes + 0j, changes + 0j) + 2 * _inner(slopes, slopes)

    def products(self) -> np.ndarray:
        return self.rows.total(times(self.errors, adjoint(self.errors)))

    def plain_errors(self) -> np.ndarray:
        """In the outputs' own units."""
        return times(self.covariance[..., self.rows.cell], times(adjoint(self.white), self.errors))

    def freedom(self) -> np.ndarray:
        return np.maximum(self.rows.counts - self.leverage.trace().real / len(self.errors), 0)


@dataclass(frozen=True, eq=False)
class BandObjective:
    kernel: Kernel
    parts: tuple[Part, ...]
    parameters: ParameterMap  # with no free offsets, as those are only in the line at 0
    sampling: Sampling
    meter: Meter
    known: np.ndarray  # by output: a variance of each sample that adds to the model's floor

    @property
    def box(self) -> Box:
        return self.parameters.box

    @property
    def dt(self) -> float:
        return self.parts[0].rows.run.dt

    @property
    def kinked(self) -> bool:
        return self.parameters.kinked and self.sampling.aliased

    def regression(self, part: Part, theta: np.ndarray, free: list[int]) -> Regression:
        rows, dt, unit = part.rows, part.rows.run.dt, np.eye(len(self.known))
        model = predicted(self.kernel, theta, free, rows.nodes, dt, self.sampling)
        floor = self.kernel.spectral.floor(theta, dt, free) + 0.0
        floor[0] += unit * (self.known + ROUNDING * rows.levels)
        if part.colour is not None:
            variances = floor.diagonal(axis1=1, axis2=2)
            floor = np.sqrt(variances[:1, None] * variances[0, :, None]).repeat(len(floor), 0)
            ratios = variances[1:] / variances[0] / 2
            floor[1:] *= ratios[:, None] + ratios[..., None]
        covariance = floor[..., None] * (np.ones(len(rows.f)) if part.colour is None else part.colour)
        return Regression(
            part, model, covariance if model.noise is None else covariance + rows.mean(model.noise)
        )

    def _restraints(self, theta: np.ndarray, free: list[int]) -> tuple[float, np.ndarray]:
        if self.kernel.spec.inputs or self.kernel.facts.obstacle or not disturbed(self.kernel):
            return 0.0, np.zeros(len(free))
        F = self.kernel.spectral.continuous(theta, self.dt, True).F[[0, *(1 + k for k in free)]]
        values, slopes = zip(*(_restraint(F, part.rows.run.duration) for part in self.parts))
        return sum(values), np.sum(slopes, 0)

    def __call__(self, theta: np.ndarray, rescale: bool = True) -> Point:
        size = len(self.box.free)
        value, squares, count, gradient, information = 0.0, 0.0, 0, np.zeros(size), np.zeros((size, size))
        try:
            with np.errstate(all="ignore"):
                for part in self.parts:
                    run = self.regression(part, theta, self.box.free)
                    slope, curvature = run.derivatives()
                    value, squares, count = value + run.value, squares + run.squares, count + run.count
                    gradient, information = gradient + slope, information + curvature
                extra, slope = self._restraints(theta, self.box.free)
                value, gradient = value + extra, gradient + slope
        except np.linalg.LinAlgError:
            value = math.inf
        point = Point.of(theta, value, gradient, information, count)
        point.c.squares = squares
        self.meter.add(sum(1e5 + 50 * size * part.rows.y.size for part in self.parts), point.value)
        return point

    @np.errstate(all="ignore")
    def value(self, theta: np.ndarray) -> float:
        """Without its derivatives."""
        try:
            values = [self.regression(part, theta, []).value for part in self.parts]
            return min(math.inf, sum(values) + self._restraints(theta, [])[0])
        except np.linalg.LinAlgError:
            return math.inf

    def residuals(self, theta: np.ndarray) -> list[Residuals]:
        """For each run. Their freedom allows for the ends and for the parameters of the response."""
        runs = [self.regression(part, theta, self.box.free) for part in self.parts]
        slopes = [run.slopes() for run in runs]
        inverse, result = _inverse(np.sum([_inner(each, each) for each in slopes], 0))[0], []
        for run, each in zip(runs, slopes):
            used = run.rows.total((_mixed(inverse, each) * each.conj()).real.sum((0, 1))) / (2 * len(each))
            errors = run.plain_errors()
            products = run.rows.total(times(errors, adjoint(errors)))
            result.append(Residuals(products, np.maximum(run.freedom() - used, 0.01)))
        return result
