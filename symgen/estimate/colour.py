"""Errors that hold when the disturbance is coloured and the model has no term for it.

The gradient is the sum of J[t] e[t], where the slopes J follow the input alone. Its covariance is the sum
over frequency of |J|^2 times the spectrum of e, however few samples carry the information.
"""

import math
from collections.abc import Iterator

import numpy as np

from symgen.estimate.problem import Point, Problem
from symgen.estimate.scores import HEAD, Scores, extended, longest_head, on_head, orthonormal, scores
from symgen.estimate.series import autoregression, padded, student
from symgen.kernel import build
from symgen.kernel.kernel import doubles

LIMIT = 3.2  # of the largest z score, which white residuals pass about 97 times in 100
BLATANT = 5.0  # the limit for a model that has its own disturbance term
LIKELIEST = 0.72  # of the limit, for a positive correlation at lag 1
PRETEST = 4096  # samples at least, or else one in SHARE, up to LONGEST
SHARE = 64
LONGEST = 1 << 17
FEWEST = 32  # samples in a run whose spectrum is estimated
ORDER = 24  # of the autoregression, at most
SPAN = 100  # a head should be this many times the largest inflation of variance, which is a length of time
FREEDOM = 10  # degrees of it in the lowest band, and twice as many at least in the others


def _in_time(x: np.ndarray, limit: float) -> bool:
    """Whether a series is correlated. This overwrites it."""
    if x[1:].dot(x[:-1]) * math.sqrt(len(x)) > LIKELIEST * limit * x.dot(x):
        return True
    return build.support().sg_colour(doubles(x), len(x)) > limit


def _coloured(problem: Problem, theta: np.ndarray, limit: float) -> bool:
    """Whether the first residuals show correlation in time or between outputs."""
    runs = problem.runs
    parts = problem.residuals(theta, min(max(PRETEST, runs.longest // SHARE), LONGEST))
    residuals = parts[0] if len(parts) == 1 else np.concatenate(parts)
    if (outputs := residuals.shape[1]) == 1:
        return _in_time(residuals[:, 0] if runs.regular else residuals[np.isfinite(residuals)], limit)
    limit, filled = math.sqrt(limit**2 + 2 * math.log(outputs)), np.nan_to_num(residuals)
    products, chance = np.triu(filled.T @ filled, 1), (filled**2).T @ filled**2
    columns = (column[np.isfinite(column)] for column in residuals.T)
    return bool((products**2 > limit**2 * chance).any()) or any(_in_time(x, limit) for x in columns)


def _by_sample(run: Scores, horizons: list[int], blocks: bool) -> Scores:
    """With no noise model, IPI's windows only repeat residuals: gather the slopes that meet each one."""
    count, window = len(run.residuals), max(horizons)
    windows = count // window if blocks else max(count - window + 1, 0)
    firsts = count % window + window * np.arange(windows) if blocks else np.arange(windows)
    residuals, slopes, start = (np.zeros((count, len(horizons), *part.shape[2:])) for part in run[1:])
    places = [(h, j) for h in range(window) for j, horizon in enumerate(horizons) if h < horizon]
    for row, (h, j) in enumerate(places):
        residuals[firsts + h, j] = run.residuals[:windows, row]
        slopes[firsts + h, j] += run.slopes[:windows, row]
        start[firsts + h, j] += run.start[:windows, row]
    return Scores(run.entries, residuals, slopes, start)


def _complete_parts(run: Scores) -> Iterator[tuple[list[int], Scores]]:
    """The outputs that are measured at the same samples, with their gaps closed up."""
    groups: dict[bytes, list[int]] = {}
    for j, column in enumerate(run.residuals.T):
        groups.setdefault((column != 0).tobytes(), []).append(j)
    for outputs in groups.values():
        seen = run.residuals[:, outputs[0]] != 0
        whole = len(groups) == 1 and seen.all()
        yield outputs, run if whole else Scores(run.entries, *(a[np.ix_(seen, outputs)] for a in run[1:]))


def _filtered(filters: list[np.ndarray], x: np.ndarray) -> np.ndarray:
    """Each output of x, (samples, outputs, columns), through its filter; zero until the filter is full."""
    result = np.zeros(x.shape, order="F")
    for j, taps in enumerate(filters):
        for column in range(x.shape[2]):
            result[len(taps) - 1 :, j, column] = np.convolve(x[:, j, column], taps, "valid")
    return result


def _whitening(run: Scores) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """A whitening filter for each output, the whitened residuals, and a basis of what fitting took from them.

    A least-squares fit absorbs the disturbance where it is strongest, so the filters come from the residuals
    of a second, weighted fit.
    """
    columns = np.concatenate([run.residuals[..., None], run.slopes, run.start], axis=2)
    residuals = run.residuals
    for _ in range(2):
        filters = [autoregression(np.ascontiguousarray(x), ORDER, 4) for x in residuals.T]
        white = _filtered(filters, columns).reshape(-1, columns.shape[2])
        gram = white.T @ white
        unit = 1 / np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))[1:]
        step = unit * np.linalg.lstsq(gram[1:, 1:] * unit * unit[:, None], gram[0, 1:] * unit, 1e-12)[0]
        residuals = run.residuals - columns[..., 1:] @ step
    basis = orthonormal(white[:, 1:])
    fresh = white[:, 0] - white[:, 1:] @ step
    return filters, fresh.reshape(residuals.shape), basis.reshape(*residuals.shape, basis.shape[1])


def _spread(run: Scores) -> tuple[np.ndarray, np.ndarray]:
    """The covariance of one run's gradient, and each output's spectrum as (frequencies, outputs).

    The spectrum is an autoregression's, times the mean periodogram of what that leaves, in bands that widen
    with frequency. Each band is raised as Student's t would raise it: an offset rests on the lowest alone,
    and other things on two or more.
    """
    filters, fresh, basis = _whitening(run)
    count, size = len(fresh), padded(len(fresh) * 5 // 4)
    gains = 1 / np.abs(responses := np.array([np.fft.rfft(taps, size) for taps in filters]).T) ** 2
    slopes = np.fft.rfft(run.slopes, size, axis=0) / responses.conj()[..., None]
    weights = np.full(len(gains), 2 / size)
    weights[[0, -1]] /= 2
    slopes *= np.sqrt(weights)[:, None, None]
    periodogram = np.fft.rfft(fresh, size, axis=0) * np.sqrt(weights)[:, None]
    used = (np.abs(np.fft.rfft(basis, size, axis=0)) ** 2).sum(axis=2)
    filled = np.array([count - len(taps) + 1 for taps in filters])
    freedoms = np.maximum(filled - used, 0) * weights[:, None]
    total, spread, low = np.cumsum(freedoms.min(axis=1)), np.zeros((len(run.entries),) * 2), 0
    while low < len(total):
        wanted = total[low] + (max(2 * FREEDOM, total[low] / 2) if low else FREEDOM)
        high = int(np.searchsorted(total, wanted)) if total[-1] > wanted + 2 * FREEDOM else len(total)
        freedom = np.maximum(freedoms[low:high].sum(axis=0), 1)
        part = periodogram[low:high] * student(2, freedom.min() * (2 if low else 1)) / 2 / np.sqrt(freedom)
        level, band = part.T @ part.conj(), slopes[low:high]
        spread += np.tensordot(band.conj(), level @ band, ([0, 1], [0, 1])).real
        gains[low:high] *= level.diagonal().real
        low = high
    return spread, gains


def _from_head(problem: Problem, point: Point, length: int) -> tuple[np.ndarray | None, float]:
    """The gradient's covariance, unless the runs are too short, and the spectrum's peak over its mean."""
    head, horizons, plan = on_head(problem, point, length), problem.horizons, problem.plan
    spread, white = np.zeros((2, *head.matrix.shape))
    squares, worst = 0.0, 0.0
    growth, counts = np.zeros((2, len(problem.kernel.spec.outputs)))
    for run in scores(problem, point.theta, length):
        squares += float((run.residuals**2).sum())
        entries = np.ix_(run.entries, run.entries)
        white[entries] += np.tensordot(run.slopes, run.slopes, ([0, 1], [0, 1]))
        for outputs, part in _complete_parts(
            _by_sample(run, horizons, problem.c.blocks) if horizons else run
        ):
            if (count := len(part.residuals)) >= FEWEST:
                own, spectrum = _spread(part)
                spectrum /= spectrum.mean(axis=0)
                growth[outputs] += count * (spectrum**2).mean(axis=0)
                counts[outputs] += count
                worst = max(worst, spectrum.max())
            else:
                weighted = part.slopes * np.sqrt((part.residuals**2).sum(axis=0) / max(count, 1))[:, None]
                own = np.tensordot(weighted, weighted, ([0, 1], [0, 1]))
            spread[entries] += own
    if not counts.any():
        return None, 0
    weight = head.values / squares if horizons else 1
    result = head.matrix + spread * weight**2 - white * weight
    # An entry with no slopes is a noise level, whose scatter grows with the sum of the squared correlations.
    variances = problem.kernel.continuous(point.theta, problem.runs.records[0].dt, derivatives=True).R[1:]
    factors, growth = np.ones(len(result)), growth / np.maximum(counts, 1)
    for k, index in enumerate(plan.free[: plan.parameters]):
        if white[k, k] == 0:
            factors[k] = math.sqrt(growth[variances[index] != 0].max(initial=1))
    return extended(point, head, result * factors * factors[:, None], worst), worst


def coloured_spread(problem: Problem, point: Point) -> np.ndarray | None:
    """The covariance of the gradient under a coloured disturbance, or None if none is seen."""
    kernel = problem.kernel
    if not kernel.spec.inputs or not problem.plan.free or (problem.horizons and kernel.facts.noises):
        return None
    if not _coloured(problem, point.theta, BLATANT if kernel.facts.noises else LIMIT):
        return None
    longest = longest_head(problem)
    spread, worst = _from_head(problem, point, min(HEAD, longest))
    if min(SPAN * worst, problem.runs.longest, longest) > HEAD:
        return _from_head(problem, point, longest)[0]
    return spread
