"""Errors that hold when the disturbance is coloured and the model has no term for it.

The gradient is the sum of J[t] e[t], where the slopes J follow the input alone. Its covariance is the sum
over frequency of |J|^2 times the spectrum of e, however few samples carry the information.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from symgen.inference import scores as sampling
from symgen.inference.scores import Scores, orthonormal
from symgen.kernel.criterion import correlation_score
from symgen.kernel.quadratic import Point
from symgen.lti.series import autoregression, padded, student
from symgen.objectives.time_domain import TimeObjective

LIMIT = 3.2  # of the largest z score, which white residuals pass about 97 times in 100
BLATANT = 5.0  # the limit for a model that has its own disturbance term
LIKELIEST = 0.72  # of the limit, for a positive correlation at lag 1
PRETEST = 4096  # samples at least, or else one in SHARE, up to LONGEST
SHARE = 64
LONGEST = 1 << 17
FEWEST = 32  # samples from which a spectrum is estimated
POOLED = 2000  # samples, or MOST_POOLED pieces, up to which short ones share a spectrum
MOST_POOLED = 24
WILD = 8  # standard deviations
ORDER = 24  # of the autoregression, at most
SPAN = 100  # a sample should be this many times the largest inflation of variance, which is a length of time
FREEDOM = 10  # degrees of it in the lowest band, and twice as many at least in the others


def _in_time(x: np.ndarray, limit: float) -> bool:
    """Whether a series is correlated. This overwrites it."""
    if x[1:].dot(x[:-1]) * math.sqrt(len(x)) > LIKELIEST * limit * x.dot(x):
        return True
    return correlation_score(x) > limit


def _coloured(objective: TimeObjective, point: Point, limit: float) -> bool:
    """Whether a sample of the residuals is correlated."""
    runs = objective.runs
    spans = sampling.spans_for(objective, point, min(max(PRETEST, runs.longest // SHARE), LONGEST))
    parts = objective.within(spans).residuals(point.theta)
    residuals = parts[0] if len(parts) == 1 else np.concatenate(parts)
    return (
        _in_time(residuals[:, 0], limit)
        if runs.regular and residuals.shape[1] == 1
        else correlated(residuals, limit)
    )


def correlated(residuals: np.ndarray, limit: float) -> bool:
    """Whether columns of residuals, with NaN for the missing, show correlation along or between them."""
    if (outputs := residuals.shape[1]) == 1:
        return _in_time(residuals[np.isfinite(residuals)], limit)
    limit, filled = math.sqrt(limit**2 + 2 * math.log(outputs)), np.nan_to_num(residuals)
    products, chance = np.triu(filled.T @ filled, 1), (filled**2).T @ filled**2
    columns = (column[np.isfinite(column)] for column in residuals.T)
    return bool((products**2 > limit**2 * chance).any()) or any(_in_time(x, limit) for x in columns)


def _by_sample(run: Scores, horizons: tuple[int, ...], blocks: bool) -> Scores:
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


class _Pool(NamedTuple):
    """Pieces that share one spectrum, each padded with zeros to the longest."""

    outputs: tuple[int, ...]
    entries: list[int]
    columns: np.ndarray  # (pieces, samples, outputs, columns): the residual, the entries' slopes, the starts'
    filled: np.ndarray  # (pieces, samples)

    @classmethod
    def of(cls, outputs: tuple[int, ...], pieces: list[Scores]) -> "_Pool":
        entries, lengths = (
            sorted({k for piece in pieces for k in piece.entries}),
            [len(p.start) for p in pieces],
        )
        edges = np.cumsum([1 + len(entries), *(piece.start.shape[2] for piece in pieces)])
        columns = np.zeros((len(pieces), max(lengths), len(outputs), edges[-1]))
        for own, piece, length, first, last in zip(columns, pieces, lengths, edges, edges[1:]):
            own[:length, :, 0], own[:length, :, first:last] = piece.residuals, piece.start
            own[:length, :, 1 + np.searchsorted(entries, piece.entries)] = piece.slopes
        return cls(outputs, entries, columns, np.arange(max(lengths)) < np.array(lengths)[:, None])


def _pools(windows: list[Scores]) -> Iterator[_Pool]:
    """Outputs that are measured at the same samples go together, with their gaps closed up."""
    pieces: dict[tuple[int, ...], list[Scores]] = {}
    for window in windows:
        groups: dict[bytes, list[int]] = {}
        for j, column in enumerate(window.residuals.T):
            groups.setdefault((column != 0).tobytes(), []).append(j)
        for outputs in groups.values():
            seen = window.residuals[:, outputs[0]] != 0
            piece = Scores(window.entries, *(a[np.ix_(seen, outputs)] for a in window[1:]))
            pieces.setdefault(tuple(outputs), []).extend([piece] * bool(seen.any()))
    for shown, left in pieces.items():
        left.sort(key=lambda piece: len(piece.start))
        while left:
            count = min(-(-POOLED // len(left[-1].start)), MOST_POOLED)
            count = len(left) if len(left) < 1.5 * count else count
            yield _Pool.of(shown, left[-count:])
            del left[-count:]


def _filtered(filters: list[np.ndarray], x: np.ndarray) -> np.ndarray:
    """x, (pieces, samples, columns), whitened. A piece's first samples take the filters of lower order."""
    result = np.zeros(x.shape)
    for lag, tap in enumerate(filters[-1].tolist()):
        result[:, lag:] += tap * x[:, : x.shape[1] - lag]
    for row, taps in enumerate(filters[:-1]):
        result[:, row] = taps[::-1] @ x[:, : row + 1]
    return result


def _whitening(pool: _Pool) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """A whitening filter for each output, the whitened residuals, and a basis of what fitting took from them.

    A least-squares fit absorbs the disturbance where it is strongest, so the filters come from the residuals
    of a second, weighted fit.
    """
    columns, residuals = pool.columns, pool.columns[..., 0]
    place = np.nonzero(pool.filled)[1] if len(columns) > 1 else None
    for _ in range(2):
        filters = [autoregression(x, ORDER, 4, place) for x in np.ascontiguousarray(residuals[pool.filled].T)]
        white = np.stack([_filtered(each, columns[:, :, j]) for j, each in enumerate(filters)], axis=2)
        white = (white * pool.filled[..., None, None]).reshape(-1, columns.shape[3])
        gram = white.T @ white
        unit = 1 / np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))[1:]
        step = unit * np.linalg.lstsq(gram[1:, 1:] * unit * unit[:, None], gram[0, 1:] * unit, 1e-12)[0]
        residuals = columns[..., 0] - columns[..., 1:] @ step
    basis, fresh = orthonormal(white[:, 1:]), white[:, 0] - white[:, 1:] @ step
    taps = [each[-1] for each in filters]
    return taps, fresh.reshape(residuals.shape), basis.reshape(*residuals.shape, basis.shape[1])


def _spread(pool: _Pool) -> tuple[np.ndarray, np.ndarray]:
    """The covariance of a pool's gradient, and each output's spectrum as (frequencies, outputs).

    The spectrum is an autoregression's, times the mean periodogram of what that leaves, in bands that widen
    with frequency, and each piece has it at its own level. Each band is raised as Student's t would raise it:
    an offset rests on the lowest alone, and other things on two or more.
    """
    filters, fresh, basis = _whitening(pool)
    size, lengths = padded(fresh.shape[1] * 5 // 4), pool.filled.sum(axis=1)
    powers = (fresh**2).sum(axis=1, keepdims=True)
    usual = powers.sum(axis=0) / lengths.sum() + 1e-300
    levels = np.sqrt((powers / usual + FREEDOM) / (lengths + FREEDOM)[:, None, None])
    gains = 1 / np.abs(responses := np.array([np.fft.rfft(taps, size) for taps in filters]).T) ** 2
    weights = np.full(len(gains), 2 / size)
    weights[[0, -1]] /= 2
    slopes = np.fft.rfft(pool.columns[..., 1 : 1 + len(pool.entries)] * levels[..., None], size, axis=1)
    slopes *= (np.sqrt(weights)[:, None] / responses.conj())[..., None]
    periodogram = np.fft.rfft(fresh / levels, size, axis=1) * np.sqrt(weights)[:, None]
    used = (np.abs(np.fft.rfft(basis, size, axis=1)) ** 2).sum(axis=(0, 3))
    freedoms = np.maximum(lengths.sum() - used, 0) * weights[:, None]
    total, spread, low = np.cumsum(freedoms.min(axis=1)), np.zeros((len(pool.entries),) * 2), 0
    while low < len(total):
        wanted = total[low] + (max(2 * FREEDOM, total[low] / 2) if low else FREEDOM)
        high = max(int(np.searchsorted(total, wanted)), low + 1)
        high = high if total[-1] > wanted + 2 * FREEDOM else len(total)
        freedom = np.maximum(freedoms[low:high].sum(axis=0), 1)
        part = periodogram[:, low:high].reshape(-1, len(filters)) / np.sqrt(freedom)
        part *= student(2, freedom.min() * (2 if low else 1)) / 2
        level, band = part.T @ part.conj(), slopes[:, low:high]
        spread += np.tensordot(band.conj(), level @ band, ([0, 1, 2], [0, 1, 2])).real
        gains[low:high] *= level.diagonal().real
        low = high
    return spread, gains


def _reweighted(windows: list[Scores], loudest: int, wanted: float) -> list[Scores]:
    """The loudest window stands for all that the others miss, so that the squares add up to `wanted`."""
    own = float((windows[loudest].residuals ** 2).sum()) + 1e-300
    others = sum(float((window.residuals**2).sum()) for window in windows) - own
    factor = math.sqrt(max(wanted - others, min(own, others / len(windows)) / 2) / own)
    return [w._replace(residuals=w.residuals * factor) if k == loudest else w for k, w in enumerate(windows)]


def spread_of(
    windows: list[Scores], entries: int, fewest: int = FEWEST
) -> tuple[np.ndarray, np.ndarray, float]:
    """The gradient's covariance; each output's sum of squared correlations; and any spectrum's peak over its mean."""
    spread, worst = np.zeros((entries, entries)), 0.0
    growth, counts = np.zeros((2, windows[0].residuals.shape[1]))
    for pool in _pools(windows):
        if (count := pool.filled.sum()) >= fewest:
            own, spectrum = _spread(pool)
            spectrum /= spectrum.mean(axis=0) + 1e-300
            growth[list(pool.outputs)] += count * (spectrum**2).mean(axis=0)
            counts[list(pool.outputs)] += count
            worst = max(worst, spectrum.max())
        else:
            deviation = np.sqrt((pool.columns[..., :1] ** 2).sum(axis=(0, 1)) / count)
            weighted = (pool.columns[..., 1 : 1 + len(pool.entries)] * deviation).reshape(
                -1, len(pool.entries)
            )
            own = weighted.T @ weighted
        spread[np.ix_(pool.entries, pool.entries)] += own
    return spread, growth / np.maximum(counts, 1), worst


def _from_sample(objective: TimeObjective, point: Point, length: int) -> tuple[np.ndarray | None, float]:
    """The gradient's covariance, unless the data are too few, and the spectrum's peak over its mean."""
    sample, ipi = sampling.sample_of(objective, point, length), objective.windows
    windows, white = list(sampling.scores(sample.objective, point.theta)), np.zeros(sample.information.shape)
    for window in windows:
        white[np.ix_(window.entries, window.entries)] += np.tensordot(
            window.slopes, window.slopes, ([0, 1], [0, 1])
        )
    weight = sample.values / (sum(float((w.residuals**2).sum()) for w in windows) + 1e-300) if ipi else 1
    wild = np.zeros_like(white)  # a wild sample moves the fit by its own slopes, however unusual those are
    for window in () if ipi else windows:
        pulls = window.slopes[rows := np.abs(window.residuals) > WILD] * window.residuals[rows][:, None]
        wild[np.ix_(window.entries, window.entries)] += pulls.T @ pulls
    if ipi:
        windows = [_by_sample(window, ipi.horizons, ipi.blocks) for window in windows]
    elif sample.loudest is not None:
        windows = _reweighted(windows, sample.loudest, point.squares * sample.values / point.count)
    spread, growth, worst = spread_of(windows, len(white))
    if not worst:
        return None, 0
    result = sample.information + spread * weight**2 - white * weight
    # An entry with no slopes is a noise level, whose scatter grows with the sum of the squared correlations.
    variances = objective.kernel.continuous(point.theta, objective.dt, derivatives=True).R[1:]
    factors = np.ones(len(result))
    for k, index in enumerate(objective.parameters.moving):
        if white[k, k] == 0:
            factors[k] = math.sqrt(growth[variances[index] != 0].max(initial=1))
    return sampling.extended(point, sample, result * factors * factors[:, None], worst) + wild, worst


def coloured_spread(objective: TimeObjective, point: Point) -> np.ndarray | None:
    """The covariance of the gradient under a coloured disturbance, or None if none is seen."""
    noises = objective.kernel.facts.noises
    if not objective.linear or not objective.box.free or (objective.windows and noises):
        return None
    if not _coloured(objective, point, BLATANT if noises else LIMIT):
        return None
    longest = sampling.longest_sample(objective)
    spread, worst = _from_sample(objective, point, min(sampling.SAMPLE, longest))
    if min(SPAN * worst, objective.runs.longest, longest) > sampling.SAMPLE:
        return _from_sample(objective, point, longest)[0]
    return spread
