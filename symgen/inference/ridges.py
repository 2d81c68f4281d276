"""Directions in which these data leave the criterion flat, and what they still determine."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from symgen.inference.scores import eigen
from symgen.kernel.quadratic import Point
from symgen.objectives.objective import Objective, Penalised
from symgen.optimise.trust_region import RIDGE_DAMPING, descend, hessian

WEAK = 1e-7  # an eigenvalue of the scaled information that needs a closer look
FLAT = 1e-12
BOUNDLESS = 30  # relative errors from which a weak direction is a ridge, though it is not quite flat

Nearby = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]  # the entries' values, then as `eigen`


class Ridges(NamedTuple):
    """What the information says of some entries, where it is nearly singular."""

    theta: np.ndarray  # their values
    unit: np.ndarray  # in which the information has a unit diagonal
    across: (
        np.ndarray
    )  # its inverse across the ridges, with the Hessian's curvature where it sees almost none
    curved: np.ndarray  # which entries that curvature bears on
    along: np.ndarray  # a column for each ridge: the standard deviation of the entries along it
    ends: np.ndarray  # which ridges the data end on both sides; the others' deviations are merely huge
    nearby: Nearby | None

    def leave_open(self, slopes: np.ndarray, values: np.ndarray, variances: np.ndarray) -> np.ndarray:
        """Which quantities change along a ridge. `slopes` has a row for each, and `variances` are across."""
        added, lengths = (slopes @ self.along) ** 2, ((self.along / self.unit[:, None]) ** 2).sum(axis=0)
        aligned = (added / lengths)[:, ~self.ends].sum(axis=1) > 1e-3 * ((slopes * self.unit) ** 2).sum(
            axis=1
        )
        return (added.sum(axis=1) > 100 * variances) & (aligned | (added.sum(axis=1) > values**2 / 10))


def _nearby(objective: Objective, point: Point, inner: list[int]) -> tuple[int, Nearby | None]:
    """The number of ridges, which are flat here and all around. Where two poles merely meet, only here is flat.

    A nearby point alone proves nothing: it may be unstable, and then one growing mode swamps the matrix.
    """
    free, found = np.array(objective.box.free)[inner], []
    steps = 1 + 4 * np.random.default_rng(0).permutation(len(free)) / len(free)
    for size in (0, 2e-2, 2e-3, 2e-4):
        theta = point.theta.copy()
        theta[free] *= 1 + size * steps
        if not (near := objective(theta) if size else point).status:
            found.append((near.theta[free], *eigen(near.information[np.ix_(inner, inner)])))
    return min(int((values < FLAT).sum()) for _, _, values, _ in found), found[1] if found[1:] else None


def _outwards(
    objective: Objective, point: Point, entry: int, step: float, side: int
) -> Iterator[tuple[float, Point]]:
    """Ever longer moves of a free entry within its bounds, and where each ends with all else refitted."""
    box, index, theta = objective.box, objective.box.free[entry], point.theta
    centre, slope = theta[index], np.eye(len(box.free))[entry]
    while step < abs((box.upper if side > 0 else box.lower)[entry] - centre):
        pulled = Penalised(objective, lambda x: (x[index], slope), centre + side * step, step / 100)
        end = descend(pulled, pulled(theta), 0.01, 200)
        if not (end.converged or end.value < point.value + 2):
            yield math.inf, point
        yield step, end.point
        theta, step = end.theta, 3 * step


def _share(loss: float) -> float:
    """Of a move that lost so many nats, the part that loses two."""
    return max(math.sqrt(2 / max(loss, 2)), 1 / 3)


def _reach(objective: Objective, point: Point, entry: int, first: float) -> float:
    """How far a free entry can move before the data or a bound stop it on both sides."""
    box, farthest = objective.box, 0.0
    for side, bound in (-1, box.lower[entry]), (1, box.upper[entry]):
        reach = abs(bound - point.theta[box.free[entry]])
        for step, end in _outwards(objective, point, entry, first, side):
            if step > 1e9 * first:
                return math.inf
            if end.value > point.value + 2:
                reach = step * _share(end.value - point.value)
                break
        farthest = max(farthest, reach)
    return farthest


def bend(objective: Objective, point: Point, cov: np.ndarray) -> np.ndarray:
    """What the errors lack if a positive entry is barely determined, as a vector.

    Its valley is then long and bent. Where that turns, another entry seems sharp although it is not.
    """
    box, errors = objective.box, np.sqrt(abs(cov.diagonal()))
    values, moved = point.theta[box.free], np.zeros(len(errors))
    relative = np.where((box.power == 0) & (values > 0), errors / np.where(values > 0, values, 1), 0)
    entry = int(relative.argmax())
    for step, end in _outwards(objective, point, entry, values[entry], 1) if relative[entry] > 0.5 else ():
        if step > 100 * errors[entry]:
            break
        moved = (end.theta[box.free] - values) * _share(end.value - point.value)
        if end.value > point.value + 2:
            break
    return moved / 2 * (abs(moved) > 6 * errors) * (np.arange(len(errors)) != entry)


def ridges_of(objective: Objective, point: Point, inner: list[int]) -> Ridges:
    """Among the entries `inner`.

    A ridge may be short for some of its entries: a lag that is too fast to show trades with a delay, but only
    up to a fraction of a sample. So one that moves an entry far faster than another is followed to its ends.
    """
    from scipy.linalg import qr

    part, theta = np.ix_(inner, inner), point.theta[objective.box.free][inner]
    unit, values, vectors = eigen(information := point.information[part])
    unit = np.where((information.diagonal() > 0) | (theta == 0), unit, np.abs(theta))
    count, nearby = _nearby(objective, point, inner)
    flat, sizes = np.arange(len(values)) < count, np.maximum(np.abs(theta), 1e-3 * unit)[:, None]
    # A difference across a kink is no curvature, and only one side can have it.
    sides = [
        hessian(objective, point, side)[part] * unit * unit[:, None]
        for side in (1, -1)[: 1 + objective.kinked]
    ]
    true = np.einsum("ik,sij,jk->sk", vectors, sides, vectors).min(axis=0)
    curved = (values < WEAK) & ~flat & (true > 10 * WEAK)
    values = np.maximum(np.where(curved, true, values), FLAT / 100)
    deviations = unit[:, None] * vectors / np.sqrt(values)
    boundless = (np.abs(deviations) > BOUNDLESS * sizes) | (np.abs(vectors) < 0.3)
    flat |= (values < RIDGE_DAMPING) & boundless.all(axis=0)
    along, ends = deviations[:, flat], np.zeros(flat.sum(), bool)
    if flat.any():  # a basis in which each ridge has an entry of its own
        pivots = qr((along / sizes).T, pivoting=True)[2][: flat.sum()]
        along = (
            along
            @ np.linalg.pinv(along[pivots] / sizes[pivots], 0)
            * np.linalg.norm(along / sizes, axis=1)[pivots]
        )
        for k, (ridge, pivot) in enumerate(zip(along.T, pivots)):
            pace = np.abs(ridge / sizes[:, 0])[np.abs(ridge / unit) > 0.03 * np.abs(ridge / unit).max()]
            if pace.min() < 0.1 * pace.max():
                reach = _reach(objective, point, inner[pivot], sizes[pivot, 0]) / 2
                ends[k] = reach < math.inf
                ridge *= reach / abs(ridge[pivot]) if ends[k] else 1
    involved = np.abs(vectors[:, curved & ~flat]).max(axis=1, initial=0) > 0.1
    return Ridges(theta, unit, deviations[:, ~flat] @ deviations[:, ~flat].T, involved, along, ends, nearby)


def _term(name: str, weight: float, product: bool) -> str:
    size = f"{abs(weight):.3g}"
    if product:
        return "*/"[weight < 0] + name + f"^{size}" * (size != "1")
    return f" {'+-'[weight < 0]} " + f"{size}*" * (size != "1") + name


def combinations(
    ridges: Ridges, members: np.ndarray, names: list[str], across: np.ndarray
) -> dict[str, tuple[float, float]]:
    """The products or sums of the undetermined `members` that the data determine, with their errors.

    A sum is right if it keeps its weights at a nearby point. Otherwise a product holds, at least locally.
    """
    from scipy.linalg import qr

    kept = np.abs(ridges.along / ridges.unit[:, None])
    along = ridges.along[:, kept[members].sum(axis=0) > 0.9 * kept.sum(axis=0)] / ridges.unit[:, None]
    count, pivots, weights = along.shape[1], None, []
    places = [(ridges.theta, ridges.unit, along / np.linalg.norm(along, axis=0))]
    places += [(*ridges.nearby[:2], ridges.nearby[3][:, :count])] if ridges.nearby else []
    if len(members) <= count or count < ridges.along.shape[1]:
        return {}
    for theta, unit, flat in places:
        normals = np.linalg.svd(flat[members])[0][:, count:].T
        pivots = np.sort(qr(normals, pivoting=True)[2][: len(normals)]) if pivots is None else pivots
        rows = np.linalg.lstsq(normals[:, pivots], normals)[0]
        sums = np.where(np.abs(rows) > 0.01, rows, 0) / unit[members] * unit[members][pivots, None]
        weights.append((sums, sums * theta[members] / theta[members][pivots, None]))
    theta, result = ridges.theta[members], {}
    present = weights[0][0] != 0
    drift = [np.abs(last[present] / first[present] - 1).max() for first, last in zip(weights[0], weights[-1])]
    product = bool(theta.all() and not drift[0] < min(drift[1], 0.005))
    for row in weights[0][product]:
        (used,) = np.nonzero(row)
        exact = row[used]
        exact = exact / exact[0]
        if product:  # in whole powers, if it is close to some
            whole = (exact * m for m in (1, 2, 3) if np.allclose(exact * m, (exact * m).round(), 0.02, 0))
            exact = next(whole, exact)
        shown = np.where(np.isclose(exact, exact.round(), 0.02 if product else 1e-3, 0), exact.round(), exact)
        shown = np.array([float(f"{weight:.3g}") for weight in shown])
        base = np.where(shown % 1, np.abs(theta[used]), theta[used])
        value = float(np.prod(base**shown) if product else shown @ theta[used])
        slope, entries = exact * value / theta[used] if product else exact, members[used]
        text = "".join(_term(names[i], weight, product) for i, weight in zip(entries, shown.tolist()))
        error = float(np.sqrt(abs(slope @ across[np.ix_(entries, entries)] @ slope)))
        if len(used) > 1 and (error < abs(value) / 4 or not product):
            result[text.lstrip("*+ ")] = value, error
    return result
