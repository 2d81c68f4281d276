"""The covariance of an estimate, and the refusal of a point on a ridge."""

import math

import numpy as np

from symgen.errors import IdentifiabilityError
from symgen.estimate.colour import coloured_spread
from symgen.estimate.optimise import Descent, hessian
from symgen.estimate.problem import Point, Problem
from symgen.estimate.scores import HEAD, composed, eigen, extended, longest_head, on_head, scores
from symgen.kernel import build
from symgen.kernel.kernel import PREDICTOR, doubles
from symgen.spec import identifiability

WEAK = 1e-7  # an eigenvalue of the scaled Gauss-Newton matrix that needs a closer look
FLAT = 1e-12
VANISHED = 1e-4  # the square of a noise gain over its error, where it counts as 0
BY_CHANCE = 2  # standard errors by which the optimum may lie beyond a bound that holds lightly
HELD_BACK = 0.1  # nats: what moving halfway to a bound may cost an entry that counts as being on it


def _settle_bounds(problem: Problem, descent: Descent) -> None:
    """Correct the optimiser's view of what is on a bound.

    Along a flat direction, a bound may stop a step from far away. And only the square of a noise gain counts,
    so one that has vanished has no slope to press it.
    """
    plan, region, c = problem.plan, problem.region, descent.point.c
    for k, side in enumerate(descent.pressed):
        if not side and region.power[k] != 2:
            continue
        value, curvature = c.theta[plan.free[k]], c.matrix[k * region.count + k]
        if (
            region.power[k] == 2
            and value**2 * curvature < VANISHED
            and region.lower[k] <= 0 < region.upper[k]
        ):
            descent.pressed[k] = -1
        elif side in (-1, 1):
            bound = region.lower[k] if side < 0 else region.upper[k]
            half = ((bound if math.isfinite(bound) else 0) - value) / 2
            if half * c.gradient[k] + half**2 * curvature / 2 > HELD_BACK:
                descent.pressed[k] = 0


def _ipi_spread(problem: Problem, point: Point) -> np.ndarray:
    """The covariance of IPI's gradient from its windows' scores, where the kernel does not give it."""
    lags = 0 if problem.c.blocks else max(problem.horizons or [1]) - 1
    head = on_head(problem, point, length := min(max(HEAD, 1000 * lags), longest_head(problem)))
    spread, squares = np.zeros_like(head.matrix), 0.0
    for run in scores(problem, point.theta, length):
        each = np.einsum("tr,trk->tk", run.residuals, run.slopes)
        total = np.cumsum(each, axis=0)
        earlier = total - each  # the sum over the earlier windows that overlap each one
        earlier[lags + 1 :] -= total[: max(len(total) - lags - 1, 0)]
        spread[np.ix_(run.entries, run.entries)] += each.T @ each + each.T @ earlier + earlier.T @ each
        squares += float((run.residuals**2).sum())
    unit, values, vectors = eigen(spread)
    spread = composed(unit, np.abs(values), vectors) * (head.values / squares) ** 2
    return extended(point, head, spread + head.scale, lags + 1)


def _ridge_sentences(flat: np.ndarray, unit: np.ndarray, values: np.ndarray, names: list[str]) -> list[str]:
    """Each row of `flat` is a direction. In logarithms, a product of powers shows as small fractions."""
    rows = flat.copy()
    pivots = []
    for k, row in enumerate(rows):
        pivots.append(pivot := np.abs(row).argmax())
        row /= row[pivot]
        rows -= np.outer(rows[:, pivot] * (np.arange(len(rows)) != k), row)
    rows = np.where(np.abs(rows) > 1e-5, rows, 0) * unit / np.where(values != 0, values, unit)
    rows /= rows[np.arange(len(rows)), pivots][:, None]
    return identifiability.describe(np.array([identifiability.residues(row) for row in rows]), names)


def _refuse_ridge(problem: Problem, point: Point, inner: list[int]) -> None:
    """A ridge is flat at the estimate and all around it. Where two poles merely meet, only that point is flat.

    A nearby point alone proves nothing: it may be unstable, and then one growing mode swamps the matrix.
    """
    plan, initial = problem.plan, problem.c.initial
    free, found = np.array(plan.free)[inner], []
    steps = (1 + 4 * np.random.default_rng(0).permutation(len(free)) / len(free)) * (
        free < len(problem.kernel.names)
    )
    for size in (0, 2e-2, 2e-3, 2e-4):
        theta = point.theta.copy()
        theta[free] *= 1 + size * steps
        if (near := problem.at(theta) if size else point).status:
            problem.c.initial = PREDICTOR
            near, problem.c.initial = problem.at(theta), initial
        if not near.status:
            unit, values, vectors = eigen(near.matrices[0][np.ix_(inner, inner)])
            if not (values < FLAT).any():
                return
            found.append((vectors[:, values < FLAT].T, unit, near.theta[free]))
    if found[1:]:
        flat, unit, values = min(found[1:], key=lambda candidate: len(candidate[0]))
        sentences = _ridge_sentences(flat, unit, values, [plan.names[index] for index in free])
        raise _undetermined(problem, point, inner, "; ".join(sentences))


def _undetermined(problem: Problem, point: Point, inner: list[int], what: str) -> IdentifiabilityError:
    plan = problem.plan
    setting = "with these data"
    if bound := [name for k, name in enumerate(plan.free_names) if k not in inner]:
        setting += f", which put {identifiability.listed(bound)} on a bound"
    cure = ', or try criterion="ml"' * (problem.horizons is not None)
    cure += problem.runaway(point.theta)
    return IdentifiabilityError(f"{setting}, {what}{cure}", dict(zip(plan.names, point.theta.tolist())))


def _mend_weak_directions(problem: Problem, point: Point, inner: list[int]) -> None:
    """Where Gauss-Newton sees almost no curvature, take what the Hessian has."""
    part = np.ix_(inner, inner)
    unit, values, vectors = eigen(point.matrices[0][part])
    true = np.einsum("ik,ij,jk->k", vectors, hessian(problem, point)[part] * unit * unit[:, None], vectors)
    mended = np.where(
        values < WEAK, np.maximum(np.maximum(values, true * (true > 10 * WEAK)), FLAT / 100), values
    )
    point.matrices[0][part] = composed(unit, mended, vectors)
    involved = np.abs(vectors[:, mended > 10 * np.abs(values)]).max(axis=1, initial=0) > 0.1
    if involved.sum() > 1:
        names = identifiability.listed([problem.plan.free_names[k] for k in np.array(inner)[involved]])
        problem.notes.append(
            f"The data barely separate {names}, as where two poles meet, so their standard errors are "
            "rough; profile intervals are safer."
        )


def _inverse(problem: Problem, point: Point, sandwich: bool) -> tuple[np.ndarray, float]:
    result = np.empty((len(problem.plan.free),) * 2)
    return result, build.support().sg_covariance(problem.region, point.c, sandwich, doubles(result))


def _free_light_bounds(problem: Problem, point: Point, sandwich: bool) -> None:
    """Count the uncertainty of entries that only chance has put on a bound, as the truth may lie off it."""
    held = list(problem.pressed)
    light = [k for k, side in enumerate(held) if side and problem.plan.power[k] != 2]
    if not light:
        return
    for k in light:
        problem.pressed[k] = 0
    inverse, inflation = _inverse(problem, point, False)
    if inflation < 1 / WEAK:
        variances = (_inverse(problem, point, True)[0] if sandwich else inverse).diagonal()[light]
        if ((inverse[light] @ point.gradient) ** 2 < BY_CHANCE**2 * variances).all():
            return
    problem.pressed[0 : len(held)] = held


def _under_colour(problem: Problem, point: Point, white: np.ndarray, spread: np.ndarray) -> np.ndarray:
    point.matrices[1] = spread
    result, moving = _inverse(problem, point, True)[0], white.diagonal() > 0
    if moving.any():
        ratios = np.sqrt(np.abs(result.diagonal()[moving] / white.diagonal()[moving]))
        problem.notes.append(
            "The residuals look correlated, and the standard errors allow for it: they are "
            f"{ratios.min():.1f} to {ratios.max():.1f} times those for white noise."
        )
    return result


def covariance(problem: Problem, descent: Descent) -> np.ndarray:
    """Over the free entries; those on a bound get zeros.

    IPI's is the sandwich, as its Hessian alone misleads. This corrects `descent.pressed` and the point's
    matrices in place.
    """
    point, size, ipi = descent.point, len(problem.plan.free), problem.horizons is not None
    _settle_bounds(problem, descent)
    if ipi and not point.c.has_spread:
        point.matrices[1] = _ipi_spread(problem, point)
    problem.pressed[0:size] = sides = [side if side != 2 else 0 for side in descent.pressed]
    if bounded := any(sides):
        _free_light_bounds(problem, point, ipi)
    result, inflation = _inverse(problem, point, ipi)
    added: np.ndarray | float = 0.0
    if inflation > 1 / WEAK:
        inner = [k for k in range(size) if not sides[k]]
        _refuse_ridge(problem, point, inner)
        before = point.matrices[0].copy()
        _mend_weak_directions(problem, point, inner)
        added = point.matrices[0] - before
        point.matrices[1] += added
        result, inflation = _inverse(problem, point, ipi)
        if inflation == math.inf:
            raise _undetermined(problem, point, inner, "some parameters cannot be separated; fix one of them")
    if (spread := coloured_spread(problem, point)) is not None:
        result = _under_colour(problem, point, result, spread + added)
    if bounded:
        result[np.flatnonzero(sides)] = result[:, np.flatnonzero(sides)] = 0
    return result
