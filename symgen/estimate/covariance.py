"""The covariance of an estimate, and the refusal of a point on a ridge."""

import math

import numpy as np

from symgen.errors import IdentifiabilityError
from symgen.estimate.optimise import Descent, hessian
from symgen.estimate.problem import Point, Problem
from symgen.kernel import build
from symgen.kernel.kernel import PREDICTOR, doubles
from symgen.spec import identifiability

WEAK = 1e-7  # an eigenvalue of the scaled Gauss-Newton matrix that needs a closer look
FLAT = 1e-12
ROW_BUDGET = 4_000_000  # numbers


def _spectrum(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The units that give a matrix a unit diagonal, and its eigenvalues and eigenvectors in them."""
    diagonal = np.abs(np.diag(matrix))
    unit = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1))
    return unit, *np.linalg.eigh(matrix * unit * unit[:, None])


def _refuse_ridge(problem: Problem, point: Point, inner: list[int]) -> None:
    """A ridge is flat at nearby points too. Where two poles merely meet, the flatness is at that point alone."""
    plan, initial = problem.plan, problem.c.initial
    free = np.array(plan.free)[inner]
    theta = point.theta.copy()
    theta[free] *= 1 + np.random.default_rng(0).uniform(0.01, 0.05, len(free)) * (
        free < len(problem.kernel.names)
    )
    if (near := problem.at(theta)).status:
        problem.c.initial = PREDICTOR
        near = problem.at(theta)
    problem.c.initial = initial
    if near.status:
        return
    unit, values, vectors = _spectrum(near.matrices[0][np.ix_(inner, inner)])
    flat, theta = vectors[:, values < FLAT].T, near.theta
    if not len(flat):
        return
    # In logarithms and in echelon form, a product of powers shows as small fractions.
    rows = np.where(np.abs(flat) > 1e-4, flat, 0) * unit / np.where(theta[free] != 0, theta[free], unit)
    for k, row in enumerate(rows):
        pivot = np.abs(row / unit * theta[free] + (row != 0) * 1e-300).argmax()
        row /= row[pivot]
        rows -= np.outer(rows[:, pivot] * (np.arange(len(rows)) != k), row)
    names = [plan.names[index] for index in free]
    sentences = identifiability.describe(np.array([identifiability.residues(row) for row in rows]), names)
    raise IdentifiabilityError(
        "with these data, " + "; ".join(sentences), dict(zip(plan.names, point.theta.tolist()))
    )


def _mend_weak_directions(problem: Problem, point: Point, inner: list[int]) -> None:
    """Where Gauss-Newton sees almost no curvature, take what the Hessian has."""
    part = np.ix_(inner, inner)
    unit, values, vectors = _spectrum(point.matrices[0][part])
    true = np.einsum("ik,ij,jk->k", vectors, hessian(problem, point)[part] * unit * unit[:, None], vectors)
    mended = np.where(
        values < WEAK, np.maximum(np.maximum(values, true * (true > 10 * WEAK)), FLAT / 100), values
    )
    point.matrices[0][part] = (vectors * mended) @ vectors.T / unit / unit[:, None]


def scores(problem: Problem, point: Point) -> list[tuple[list[int], np.ndarray]]:
    """For the head of each run: the free entries that it bears on, and `Problem.rows` over the residual and those.

    The initial state is projected out.
    """
    plan, outputs, states = problem.plan, len(problem.kernel.spec.outputs), problem.kernel.facts.states
    width = (
        (plan.parameters + outputs + states) * sum(problem.horizons or [outputs]) * len(problem.runs.records)
    )
    result = []
    for run, rows in enumerate(problem.rows(point.theta, max(ROW_BUDGET // width, 1000))):
        first = len(problem.kernel.names) + run * outputs
        offsets = [k for k, index in enumerate(plan.free) if first <= index < first + outputs]
        columns = [
            *range(1 + plan.parameters),
            *(1 + plan.parameters + plan.free[k] - first for k in offsets),
        ]
        start, rows = rows[:, -states:], rows[:, columns]
        start = start / np.maximum(np.linalg.norm(start, axis=0), 1e-300)
        rows -= start @ np.linalg.lstsq(start.T @ start, start.T @ rows, rcond=1e-13)[0]
        result.append(([*range(plan.parameters), *offsets], rows))
    return result


def _ipi_spread(problem: Problem, point: Point) -> None:
    """The covariance of IPI's gradient from its windows' scores, for the settings that the lanes do not serve."""
    horizons = problem.horizons or []
    size, squares, used = len(problem.plan.free), 0.0, 0
    spread = np.zeros((size, size))
    for entries, rows in scores(problem, point):
        each = (rows[:, :1] * rows[:, 1:]).reshape(-1, sum(horizons), len(entries)).sum(axis=1)
        total = np.cumsum(each, axis=0)
        lags = 0 if problem.c.blocks else max(horizons) - 1
        earlier = total - each
        earlier[lags + 1 :] -= total[: max(len(total) - lags - 1, 0)]
        spread[np.ix_(entries, entries)] += each.T @ each + each.T @ earlier + earlier.T @ each
        squares, used = squares + rows[:, 0] @ rows[:, 0], used + len(each) * len(horizons)
    unit, values, vectors = _spectrum(spread)
    spread = (vectors * np.maximum(values, 0)) @ vectors.T / unit / unit[:, None]
    rows_in_all = sum(map(len, problem.runs.records)) * len(horizons)
    point.matrices[1] += spread * (point.c.count / squares) ** 2 * used / rows_in_all


def covariance(problem: Problem, descent: Descent) -> np.ndarray:
    """Over the free entries; those on a bound get zeros. IPI's is the sandwich, as its Hessian alone misleads."""
    point, plan, size = descent.point, problem.plan, len(problem.plan.free)
    sandwich = problem.horizons is not None
    if sandwich and not point.c.has_spread:
        _ipi_spread(problem, point)
    problem.pressed[0:size] = [side if side != 2 else 0 for side in descent.pressed]
    result = np.empty((size, size))
    inflation = build.support().sg_covariance(problem.region, point.c, sandwich, doubles(result))
    if inflation > 1 / WEAK:
        inner = [k for k in range(size) if not problem.pressed[k]]
        _refuse_ridge(problem, point, inner)
        _mend_weak_directions(problem, point, inner)
        if build.support().sg_covariance(problem.region, point.c, sandwich, doubles(result)) == math.inf:
            last = dict(zip(plan.names, point.theta.tolist()))
            raise IdentifiabilityError("the data leave some combination of the parameters undetermined", last)
    return result
