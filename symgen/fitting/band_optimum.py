"""The way to a band's optimum, while the bins, the ends, the noise's colour and the sampling are suited to it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from symgen.fitting.options import Options
from symgen.kernel.kernel import Kernel
from symgen.kernel.quadratic import Point, Region
from symgen.lti.bins import MOST_BINS, Bins
from symgen.objectives.band import BandObjective, Part, Residuals
from symgen.objectives.band_colour import colour
from symgen.objectives.band_model import Sampling, disturbed
from symgen.objectives.band_rows import Rows, tones
from symgen.optimise.trust_region import Descent, descend

Optimum = Descent[BandObjective]
MARGIN = 2.0  # nats by which a less plausible sampling must win
ROUNDS = 4  # of estimating the noise's colour and fitting again
SETTLED = 0.3  # nats: a round that gains less is the last


def _delay(kernel: Kernel, theta: np.ndarray, rows: Rows) -> float:
    """For how long earlier inputs still reach the outputs. With no state space, that is the group delay."""
    if not kernel.spec.inputs:
        return 0
    if not kernel.facts.obstacle:
        return max(0, kernel.spectral.continuous(theta, rows.run.dt).delays.max())
    step = 1e-3 / rows.run.duration
    here, there = (kernel.spectral.response(theta, rows.f + shift)[0] for shift in (0, step))
    return max(np.nan_to_num(-np.median(np.angle(there * here.conj()), -1).min() / (math.tau * step)), 0)


def _shapes(kernel: Kernel, theta: np.ndarray, rows: Rows, outside: list[float]) -> np.ndarray:
    """With no state space, real poles and the response times polynomials stand in for the free motion."""
    outputs, low, high = len(rows.y), rows.f.min(), rows.f.max()
    count = min(math.floor(math.log(high / low, 4)), rows.run.size // 32) if kernel.facts.obstacle else 0
    poles = -math.tau * np.geomspace(low, high, count + 1)[:-1]
    shapes = np.kron(np.eye(outputs)[..., None], rows.remainder(_delay(kernel, theta, rows), poles, outside))
    if not (kernel.facts.obstacle and kernel.spec.inputs):
        return shapes
    own = kernel.spectral.response(theta, rows.nodes)[0, :, :, None] * rows.polynomials(
        1 + (rows.run.size > 64) * 2
    )
    return np.concatenate([shapes, rows.spread(np.nan_to_num(own.reshape(outputs, -1, len(rows.nodes))))], 1)


def _coloured(parts: Sequence[Part], residuals: Sequence[Residuals]) -> tuple[tuple[Part, ...], np.ndarray]:
    """With the colour of these residuals, and each output's mean variance. Runs with one interval share it."""
    colours: dict[int, np.ndarray] = {}
    for dt in {part.rows.run.dt for part in parts}:
        group = [k for k, part in enumerate(parts) if part.rows.run.dt == dt]
        cells = zip(*((parts[k].rows.f, *residuals[k]) for k in group))
        pooled = colour(*(np.concatenate(each, -1) for each in cells))
        colours.update(zip(group, np.split(pooled, np.cumsum([len(parts[k].rows.f) for k in group]), -1)))
    mean = np.sum([part.rows.counts @ colours[k].diagonal().real for k, part in enumerate(parts)], 0)
    mean = mean / sum(part.rows.run.size for part in parts)
    size = np.sqrt(mean)[:, None, None] * np.sqrt(mean)[:, None]
    return tuple(part._replace(colour=colours[k] / size) for k, part in enumerate(parts)), mean


def local_residuals(rows: Rows) -> Residuals:
    """What the local polynomials leave, which owes nothing to a model."""
    at = rows.bins.first.searchsorted(rows.f * rows.run.duration + 0.5) - 1
    noise, freedom, _ = rows.bins.noise()
    lines = rows.counts * (freedom / rows.bins.width)[at] / 2  # halved, so that the colour comes out smoother
    return Residuals(noise[at].T * np.eye(len(rows.y))[..., None] * lines, lines)


def _with_floor(objective: BandObjective, theta: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Move the noise levels until the floor has these variances, as far as it can."""
    box, theta, dt = objective.box, theta.copy(), objective.parts[0].rows.run.dt
    floor = objective.kernel.spectral.floor(theta, dt, box.free).diagonal(axis1=1, axis2=2)
    wanted = np.maximum(variances - objective.known, 1e-3 * variances)
    for k, index in enumerate(box.free):
        if floor[1 + k].any() and theta[index]:
            output = abs(floor[1 + k]).argmax()
            exponent = floor[0, output] / (floor[1 + k, output] * theta[index])
            theta[index] *= (wanted[output] / floor[0, output]) ** np.clip(exponent, -1, 1)
    theta[box.free] = theta[box.free].clip(box.lower, box.upper)
    return theta


def poles_at(kernel: Kernel, theta: np.ndarray, dt: float) -> np.ndarray:
    """None where there is no state space."""
    if kernel.facts.obstacle or not np.isfinite(F := kernel.spectral.continuous(theta, dt).F).all():
        return np.empty(0)
    return np.linalg.eigvals(np.delete(np.delete(F, kernel.facts.sampled, 0), kernel.facts.sampled, 1))


def _near_a_pole(poles: np.ndarray, bins: Bins) -> np.ndarray:
    distance = abs(1j * bins.frequency()[:, None] - poles / math.tau).min(1, initial=math.inf)
    return bins.width / bins.run.duration > distance / 2


class Fitter:
    def __init__(self, kernel: Kernel, bins: Sequence[Bins], options: Options, tol: float) -> None:
        self.kernel, self.options, self.tol, self._outside = kernel, options, tol, list(map(tones, bins))

    def parts(self, theta: np.ndarray, runs: Sequence[Rows]) -> tuple[Part, ...]:
        """With bins that resolve the poles at theta, and shapes for the ends that suit it."""
        coarse, parts = partial(_near_a_pole, poles_at(self.kernel, theta, runs[0].run.dt)), []
        for rows, outside in zip(runs, self._outside):
            bins = rows.bins.refined(coarse, len(rows.bins.first) + MOST_BINS // len(runs))
            rows = rows if bins is rows.bins else Rows(bins)
            parts.append(Part(rows, _shapes(self.kernel, theta, rows, outside)))
        return tuple(parts)

    def solve(self, objective: BandObjective, start: np.ndarray | Point, rival: float = math.inf) -> Optimum:
        point = start if isinstance(start, Point) else objective(start)
        return descend(objective, point, self.tol, self.options.max_iter, self.options.optimizer, rival)

    def first(self, objective: BandObjective, starts: Sequence[np.ndarray]) -> list[Optimum]:
        """A descent from each start, all under one colour."""
        if not disturbed(self.kernel):
            parts, variances = _coloured(
                objective.parts, [local_residuals(part.rows) for part in objective.parts]
            )
            objective = replace(objective, parts=parts)
            starts = [_with_floor(objective, theta, variances) for theta in starts]
        ends: list[Optimum] = []
        for theta in starts:
            ends.append(self.solve(objective, theta, min((end.value for end in ends), default=math.inf)))
        return ends

    def _recoloured(self, old: BandObjective, parts: tuple[Part, ...], theta: np.ndarray) -> Optimum:
        if all(new.rows is part.rows for new, part in zip(parts, old.parts)):
            parts = tuple(new._replace(colour=part.colour) for new, part in zip(parts, old.parts))
        else:
            parts = _coloured(parts, [local_residuals(part.rows) for part in parts])[0]
        parts, variances = _coloured(parts, replace(old, parts=parts).residuals(theta))
        return self.solve(objective := replace(old, parts=parts), _with_floor(objective, theta, variances))

    def settled(self, best: Optimum) -> Optimum:
        """Suit all that is frozen to the optimum, and fit again, until that changes nothing."""
        for _ in range(ROUNDS * (not best.point.status)):
            old = best.objective
            parts = self.parts(best.theta, [part.rows for part in old.parts])
            if not disturbed(self.kernel):
                again = self._recoloured(old, parts, best.theta)
            elif any(new.shapes.shape != part.shapes.shape for new, part in zip(parts, old.parts)):
                again = self.solve(replace(old, parts=parts), best.theta)
            else:
                break
            if again.cost == math.inf or (best.converged and not again.converged):
                break
            shift = again.history[0] - best.value  # the criterion is another one now
            best = again._replace(history=[value + shift for value in best.history[:-1]] + again.history)
            if again.history[0] - again.value < SETTLED:
                break
        return best

    def best_sampling(self, best: Optimum, others: Sequence[Sampling]) -> tuple[Optimum, float]:
        """Also by how many nats it leads. A sampling whose first step promises far too little goes no further."""
        rivals, margin = [], MARGIN
        for other in others:
            point = (objective := replace(best.objective, sampling=other))(best.theta)
            promise = 0 if point.status else Region(objective.box).gain(point)
            if point.value - 2 * promise > best.cost - margin:
                rivals.append(point.value - promise)
                continue
            rival = self.solve(objective, point, best.value)
            if rival.cost < best.cost - margin:
                best, rival, margin = rival, best, 0
            rivals.append(rival.value)
        return best, min(rivals, default=math.inf) - best.value
