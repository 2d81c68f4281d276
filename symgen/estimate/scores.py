"""The scatter of a criterion's gradient from sample to sample, measured on the head of each run."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from symgen.estimate.problem import Point, Problem

BUDGET = 4_000_000  # numbers in the rows of all runs
HEAD = 1 << 15  # samples of each run that usually suffice
FEWEST = 1000  # samples of each run, whatever the budget
UNSEEN = 0.1  # a head with less than this much of its share of some information says little about it


class Scores(NamedTuple):
    """One run's weighted residuals and their derivatives, with the initial state projected out."""

    entries: list[int]  # the free entries that the run bears on
    residuals: np.ndarray  # (samples, rows): a row for each output or, for IPI, each place in the window
    slopes: np.ndarray  # (samples, rows, entries)
    start: np.ndarray  # (samples, rows, states)


class Head(NamedTuple):
    """The criterion on the samples that `scores` covers."""

    matrix: np.ndarray  # Gauss-Newton's
    scale: np.ndarray  # for IPI, the part of it that comes from matching the innovations' variance
    values: float  # how many were measured


def eigen(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The units that give a matrix a unit diagonal, and its eigenvalues and eigenvectors in them."""
    diagonal = np.abs(matrix.diagonal())
    unit = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1))
    return unit, *np.linalg.eigh(matrix * unit * unit[:, None])


def composed(unit: np.ndarray, values: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """The inverse of `eigen`."""
    return (vectors * values) @ vectors.T / unit / unit[:, None]


def orthonormal(columns: np.ndarray) -> np.ndarray:
    """A basis for columns of any units, some of which may be zero or repeat."""
    unit, values, vectors = eigen(columns.T @ columns)
    kept = values > 1e-13
    return columns @ (unit[:, None] * vectors[:, kept] / np.sqrt(values[kept]))


def longest_head(problem: Problem) -> int:
    outputs, states = len(problem.kernel.spec.outputs), problem.kernel.facts.states
    width = (1 + problem.plan.parameters + outputs + states) * sum(problem.horizons or [outputs])
    return max(BUDGET // (width * len(problem.runs.records)), FEWEST)


def _of_scale(problem: Problem, theta: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """The part of a Gauss-Newton matrix that the common scale of all noise accounts for."""
    if problem.plan.scale is None:
        return np.zeros_like(matrix)
    direction = problem.plan.scale * theta[problem.plan.free]
    pull = matrix @ direction
    return np.outer(pull, pull) / (pull @ direction)


def on_head(problem: Problem, point: Point, length: int) -> Head:
    scale = _of_scale(problem, point.theta, point.matrices[0]) if problem.horizons else 0 * point.matrices[0]
    if length >= problem.runs.longest:
        return Head(point.matrices[0], scale, point.c.count)
    limit, problem.c.limit = problem.c.limit, length
    head = problem.exactly_at(point.theta)
    problem.c.limit = limit
    scale *= head.c.count / point.c.count
    return Head(head.matrices[0] + scale, scale, head.c.count)


def scores(problem: Problem, theta: np.ndarray, length: int) -> Iterator[Scores]:
    plan, outputs = problem.plan, len(problem.kernel.spec.outputs)
    each, count = sum(problem.horizons or [outputs]), plan.parameters
    for run, rows in enumerate(problem.rows(theta, length)):
        first = len(problem.kernel.names) + run * outputs
        offsets = [k for k, index in enumerate(plan.free) if first <= index < first + outputs]
        start = orthonormal(rows[:, 1 + count + outputs :])
        rows = rows[:, [*range(1 + count), *(1 + count + plan.free[k] - first for k in offsets)]]
        rows -= start @ (start.T @ rows)  # a missing sample's row stays zero
        rows, start = (part.reshape(len(part) // each, each, part.shape[1]) for part in (rows, start))
        yield Scores([*range(count), *offsets], rows[..., 0], rows[..., 1:], start)


def extended(whole: Point, head: Head, spread: np.ndarray, worst: float) -> np.ndarray:
    """The gradient's covariance on the whole record, from its covariance on the head.

    It keeps its proportion to the information. Where the head has too little of that, as before a late step
    in the input, the proportion is taken to be `worst`.
    """
    if head.values == whole.c.count:
        return spread
    unit, values, vectors = eigen(whole.matrices[0])
    root = np.sqrt(np.maximum(values, 1e-14))
    inward, outward = unit[:, None] * vectors / root, vectors * root / unit[:, None]
    shares, axes = np.linalg.eigh(inward.T @ head.matrix @ inward)
    inward, outward = inward @ axes, outward @ axes
    least = UNSEEN * head.values / whole.c.count
    inward /= np.sqrt(np.maximum(shares, least))
    ratio = inward.T @ spread @ inward + np.diag(worst * np.clip(1 - shares / least, 0, 1))
    return outward @ ratio @ outward.T
