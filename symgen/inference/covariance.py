"""The errors of an optimum: what lies on a bound or a ridge, and the covariance of the rest."""

import math
from typing import NamedTuple

import numpy as np

from symgen.inference.ridges import WEAK, bend, combinations, ridges_of
from symgen.kernel.quadratic import INERT, LOOSE, LOWER, UPPER, Point, Region
from symgen.objectives.objective import Fitted, Likelihood
from symgen.optimise.trust_region import Descent, Outcome
from symgen.spec.identifiability import listed

VANISHED = 1e-4  # the square of a noise gain over its error, where it counts as 0
BY_CHANCE = 2  # standard errors by which the optimum may lie beyond a bound that holds lightly
HELD_BACK = 0.1  # nats: what moving halfway to a bound may cost an entry that counts as being on it
BENT = 100  # the inflation of some variance from which a valley may be long enough to bend
IDLE = 1e-5  # the squared slope, in standard errors, against a bound that merely ends a ridge


class Errors(NamedTuple):
    """As the fields of an Estimate."""

    params: dict[str, float]
    stderr: dict[str, float]
    cov: np.ndarray
    on_bound: list[str]
    combinations: dict[str, tuple[float, float]]
    notes: tuple[str, ...]


def on_bounds(best: Descent[Fitted], tol: float) -> Descent[Fitted]:
    """Put what a bound holds back exactly on it, if the model is defined there."""
    box, theta, active = best.objective.box, best.theta.copy(), list(best.active)
    for k, (index, side) in enumerate(zip(box.free, active)):
        if side in (LOWER, UPPER):
            bound = box.lower[k] if side == LOWER else box.upper[k]
            if math.isinf(bound) and not (box.power[k] == 2 and side * theta[index] < 0):
                active[k] = LOOSE
            else:
                theta[index] = bound if math.isfinite(bound) else 0
    if (theta != best.theta).any():
        point, loose = best.objective(theta), np.equal(active, LOOSE)
        if point.value < best.value + 10 * tol and (point.information.diagonal()[loose] > 0).all():
            best = best._replace(point=point)
    return best._replace(active=tuple(active))


def _sides(best: Descent[Fitted]) -> list[int]:
    """The bound that each free entry is on, correcting the optimiser's view.

    Along a flat direction, a bound may stop a step from far away, or end a ridge. And only the square of a noise
    gain counts, so one that has vanished has no slope to press it.
    """
    box, point, sides = best.objective.box, best.point, [side * (side != INERT) for side in best.active]
    theta, curvatures = point.theta.tolist(), point.information.diagonal().tolist()
    for k, (side, power, curvature) in enumerate(zip(sides, box.power.tolist(), curvatures)):
        value = theta[box.free[k]]
        if power == 2 and value**2 * curvature < VANISHED and box.lower[k] <= 0 < box.upper[k]:
            sides[k] = LOWER
        elif side:
            bound = box.lower[k] if side == LOWER else box.upper[k]
            half = ((bound if math.isfinite(bound) else 0) - value) / 2
            if half * point.gradient[k] + half**2 * curvature / 2 > HELD_BACK:
                sides[k] = LOOSE
    return sides


def _sandwich(inverse: np.ndarray, spread: np.ndarray | None) -> np.ndarray:
    return inverse if spread is None else inverse.dot(spread).dot(inverse)


def _held(
    region: Region, point: Point, sides: list[int], gains: np.ndarray, spread: np.ndarray | None
) -> list[int]:
    """The bounds that count as fixing their entries. The truth may lie off one that only chance has reached."""
    if not (light := [k for k, side in enumerate(sides) if side and not gains[k]]):
        return sides
    freed = [side * (k not in light) for k, side in enumerate(sides)]
    inverse, inflation = region.inverse(point, freed)
    if inflation < 1 / WEAK:
        beyond = (inverse[light] @ point.gradient) ** 2 / _sandwich(inverse, spread).diagonal()[light]
        return freed if (beyond < BY_CHANCE**2).all() else sides
    idle = point.gradient**2 < IDLE * point.information.diagonal()
    return [side * (not (k in light and idle[k])) for k, side in enumerate(sides)]


def _colour_note(white: np.ndarray, coloured: np.ndarray) -> tuple[str, ...]:
    if not (moving := white.diagonal() > 0).any():
        return ()
    ratios = np.sqrt(np.abs(coloured.diagonal()[moving] / white.diagonal()[moving]))
    return (
        "The residuals look correlated, and the standard errors allow for it: they are "
        f"{ratios.min():.1f} to {ratios.max():.1f} times those for white noise.",
    )


def quantities(objective: Likelihood, theta: np.ndarray) -> tuple[dict[str, float], np.ndarray]:
    """All values by name, and the derived quantities' slopes by the free parameters, a row for each."""
    kernel, parameters = objective.kernel, objective.parameters
    params = dict(zip(parameters.names, theta.tolist()))
    if not kernel.derived_names:
        return params, np.empty((0, parameters.shared))
    derived = kernel.derived(theta)
    return params | dict(zip(kernel.derived_names, derived[0].tolist())), derived[1:][parameters.moving].T


def errors_of(best: Descent[Fitted], spread: np.ndarray | None, coloured: np.ndarray | None) -> Errors:
    """The covariance is a sandwich if the gradient's `spread` is not the information, or residuals are `coloured`."""
    objective, point = best.objective, best.point
    notes: tuple[str, ...] = ()
    names, shared = objective.parameters.free_names, objective.parameters.shared
    region, ridges = Region(objective.box), None
    held = sides = _sides(best)
    if any(sides):
        held = _held(region, point, sides, objective.box.power == 2, spread)
    inverse, inflation = region.inverse(point, held)
    inner = [k for k, side in enumerate(held) if not side]
    if inflation > 1 / WEAK or (best.outcome is Outcome.RIDGE and inner):
        ridges, inverse = ridges_of(objective, point, inner), np.zeros_like(inverse)
        inverse[np.ix_(inner, inner)] = ridges.across
        if ridges.curved.sum() > 1:
            notes += (
                f"The data barely separate {listed([names[k] for k in np.array(inner)[ridges.curved]])}, as where "
                "two poles meet, so their standard errors are rough; profile intervals are safer.",
            )
    # Curvature that only the Hessian has counts in the gradient's spread as well.
    extra = inverse - _sandwich(inverse, point.information) if ridges and ridges.curved.any() else 0.0
    cov = inverse if spread is None else _sandwich(inverse, spread) + extra
    if coloured is not None:
        white, cov = cov, _sandwich(inverse, coloured) + extra
        notes += _colour_note(white, cov)
    if inflation > BENT and not (ridges and ridges.along.size):
        cov = cov + np.outer(lacking := bend(objective, point, cov), lacking)

    params, slopes = quantities(objective, point.theta)
    determined, open_ = {}, []
    if ridges and ridges.along.size:
        across = cov[np.ix_(inner, inner)]
        labels = [names[k] for k in inner] + objective.kernel.derived_names
        rows = np.vstack([np.eye(len(inner)), np.pad(slopes, [(0, 0), (0, len(names) - shared)])[:, inner]])
        values = np.array([params[label] for label in labels])
        with np.errstate(all="ignore"):
            loose = ridges.leave_open(rows, values, np.abs(np.einsum("ki,ij,kj->k", rows, across, rows)))
            determined = combinations(ridges, np.flatnonzero(loose[: len(inner)]), labels, across)
        open_ = [label for label, is_open in zip(labels, loose) if is_open]
        cov[np.ix_(inner, inner)] += ridges.along @ ridges.along.T
    on_bound = [name for name, side in zip(names, sides) if side and name not in open_]
    if on_bound:
        bounded = np.array([name in on_bound for name in names])
        cov[bounded] = cov[:, bounded] = slopes[:, bounded[:shared]] = 0
    stderr = dict.fromkeys(params, 0.0)
    stderr.update(zip(names, np.sqrt(np.abs(cov.diagonal())).tolist()))
    if len(slopes):
        variances = (slopes @ cov[:shared, :shared] * slopes).sum(axis=1).tolist()
        known = (math.sqrt(v) if v > 0 or (v == 0 and not on_bound) else math.nan for v in variances)
        stderr.update(zip(objective.kernel.derived_names, known))
    stderr |= dict.fromkeys(on_bound, math.nan) | dict.fromkeys(open_, math.inf)
    return Errors(params, stderr, cov, on_bound, determined, notes)


def no_errors(best: Descent[Fitted]) -> Errors:
    """For a point that is no optimum."""
    params, _ = quantities(best.objective, best.theta)
    names = best.objective.parameters.free_names
    stderr = dict.fromkeys(params, 0.0) | dict.fromkeys(names + best.objective.kernel.derived_names, math.nan)
    return Errors(params, stderr, np.full((len(names),) * 2, math.nan), [], {}, ())
