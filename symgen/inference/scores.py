"""The scatter of a criterion's gradient from sample to sample, measured on windows spread over the records."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from symgen.inference.snapshot import windows
from symgen.kernel.quadratic import Point
from symgen.kernel.runs import Span
from symgen.objectives.time_domain import TimeObjective

BUDGET = 4_000_000  # numbers in the rows of all runs
SAMPLE = 1 << 15  # samples of each run that usually suffice
WINDOWS = 4  # into which they are split
FEWEST = 1000  # samples of each run, whatever the budget
UNSEEN = 0.1  # a sample with less than this much of its share of some information says little about it


class Scores(NamedTuple):
    """One window's weighted residuals and their derivatives, with the initial state projected out."""

    entries: list[int]  # the free entries that it bears on
    residuals: np.ndarray  # (samples, rows): a row for each output or, for IPI, each place in the window
    slopes: np.ndarray  # (samples, rows, entries)
    start: np.ndarray  # (samples, rows, states)


class Sample(NamedTuple):
    """The criterion on some windows of the records."""

    objective: TimeObjective
    information: np.ndarray
    of_scale: np.ndarray  # for IPI, the part of that which comes from matching the innovations' variance
    values: float  # how many were measured
    loudest: (
        int | None
    )  # the window with the largest innovations of all the records, unless it is all of them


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


def spans_for(objective: TimeObjective, point: Point, length: int) -> Sequence[Span]:
    """About `length` samples of each run, with the largest innovations among them."""
    runs, (loud, row) = objective.runs, point.loudest
    if runs.longest <= length:
        return runs.spans
    count = min(max(length // FEWEST, 1), WINDOWS)
    rows = (span.first + row if k == loud else -1 for k, span in enumerate(runs.spans))
    return [part for span, at in zip(runs.spans, rows) for part in windows(span, count, length // count, at)]


def longest_sample(objective: TimeObjective) -> int:
    kernel = objective.kernel
    width = 1 + objective.parameters.shared + len(kernel.spec.outputs) + kernel.facts.states
    return max(BUDGET // (width * objective.rows_per_sample * len(objective.runs.spans)), FEWEST)


def sample_of(objective: TimeObjective, point: Point, length: int) -> Sample:
    box, of_scale = objective.box, np.zeros_like(point.information)
    if objective.windows and box.scale is not None:
        direction = box.scale * point.theta[box.free]
        pull = point.information @ direction
        of_scale = np.outer(pull, pull) / (pull @ direction)
    if (sampled := objective.within(spans_for(objective, point, length))) is objective:
        return Sample(objective, point.information, of_scale, point.count, None)
    found, (run, row) = sampled(point.theta, False), point.loudest
    row += objective.runs.spans[run].first
    loud = (
        k for k, span in enumerate(sampled.runs.spans) if span.run == run and span.first <= row < span.last
    )
    of_scale *= found.count / point.count
    return Sample(sampled, found.information + of_scale, of_scale, found.count, next(loud, None))


def scores(objective: TimeObjective, theta: np.ndarray) -> Iterator[Scores]:
    parameters, outputs, each = (
        objective.parameters,
        len(objective.kernel.spec.outputs),
        objective.rows_per_sample,
    )
    count, position = parameters.shared, {index: k for k, index in enumerate(parameters.free)}
    for span, rows in zip(objective.runs.spans, objective.rows(theta)):
        own = enumerate(parameters.of_run[span.run, -outputs:].tolist(), 1 + count)
        offsets = {column: position[index] for column, index in own if index in position}
        start = orthonormal(rows[:, 1 + count + outputs :])
        rows = rows[:, [*range(1 + count), *offsets]]
        rows -= start @ (start.T @ rows)  # a missing sample's row stays zero
        rows, start = (part.reshape(len(part) // each, each, part.shape[1]) for part in (rows, start))
        yield Scores([*range(count), *offsets.values()], rows[..., 0], rows[..., 1:], start)


def extended(whole: Point, sample: Sample, spread: np.ndarray, worst: float) -> np.ndarray:
    """The gradient's covariance on the whole records, from its covariance on a sample of them.

    It keeps its proportion to the information. Where the sample has too little of that, as when it misses the
    only step in the input, the proportion is taken to be `worst`.
    """
    if sample.values == whole.count:
        return spread
    unit, values, vectors = eigen(whole.information)
    root = np.sqrt(np.maximum(values, 1e-14))
    inward, outward = unit[:, None] * vectors / root, vectors * root / unit[:, None]
    shares, axes = np.linalg.eigh(inward.T @ sample.information @ inward)
    inward, outward = inward @ axes, outward @ axes
    least = UNSEEN * sample.values / whole.count
    inward /= np.sqrt(np.maximum(shares, least))
    ratio = inward.T @ spread @ inward + np.diag(worst * np.clip(1 - shares / least, 0, 1))
    return outward @ ratio @ outward.T


def ipi_spread(objective: TimeObjective, point: Point) -> np.ndarray:
    """The covariance of IPI's gradient from its windows' scores, where the kernel does not give it."""
    assert objective.windows
    lags = 0 if objective.windows.blocks else max(objective.windows.horizons) - 1
    sample = sample_of(objective, point, min(max(SAMPLE, 1000 * lags), longest_sample(objective)))
    spread, squares = np.zeros_like(sample.information), 0.0
    for run in scores(sample.objective, point.theta):
        each = np.einsum("tr,trk->tk", run.residuals, run.slopes)
        total = np.cumsum(each, axis=0)
        earlier = total - each  # the sum over the earlier windows that overlap each one
        earlier[lags + 1 :] -= total[: max(len(total) - lags - 1, 0)]
        spread[np.ix_(run.entries, run.entries)] += each.T @ each + each.T @ earlier + earlier.T @ each
        squares += float((run.residuals**2).sum())
    unit, values, vectors = eigen(spread)
    spread = composed(unit, np.abs(values), vectors) * (sample.values / squares if squares else 0) ** 2
    return extended(point, sample, spread + sample.of_scale, lags + 1)
