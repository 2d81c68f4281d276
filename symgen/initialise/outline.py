"""A measured response or spectrum in few points, which keep its peaks and turns: what a search works on."""

from typing import NamedTuple

import numpy as np

POINTS = 96  # up to which all are kept, and about as many as a smooth curve gets
MOST = 4000
BEND = 0.3  # the relative change beyond noise that always splits a bin
TRUST = 0.03  # the relative error that a start is allowed, however exact the data


class Outline(NamedTuple):
    """The last two are (points, columns)."""

    f: np.ndarray
    values: np.ndarray  # NaN if missing
    weights: np.ndarray  # of the errors in their logarithms


def _pairs(x: np.ndarray) -> np.ndarray:
    total = x[::2].copy()
    total[: len(x) // 2] += x[1::2]
    return total


def _edges(f: np.ndarray, sums: np.ndarray, counts: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The first point of each bin. A bin is halved where its halves, or any of theirs, differ most."""
    urgency, inherited, width = np.zeros(len(f)), np.zeros(len(f)), 1
    place = np.arange(len(f)) / len(f) + np.log(f / f[0]) / (np.log(f[-1] / f[0]) + 1e-9)
    while (halves := len(sums) // 2 * 2) > 0:
        means, variances = sums[:halves] / counts[:halves], noise[:halves] / counts[:halves] ** 2
        step, power = abs(means[::2] - means[1::2]) ** 2, _pairs(abs(means) ** 2)
        scatter = _pairs(variances) * (1 if np.iscomplexobj(sums) else _pairs(means) ** 2 / 4)
        change = np.sqrt(np.fmax.reduce((step - 12 * scatter) / power, axis=1, initial=0))
        middles = np.arange(width, len(f), 2 * width)
        spans = place[np.minimum(middles + width, len(f)) - 1] - place[middles - width]
        inherited = np.maximum.reduceat(inherited, np.arange(0, len(inherited), 2))
        own = inherited[: len(middles)]
        urgency[middles] = own[:] = np.maximum(own, change + spans)
        sums, counts, noise, width = _pairs(sums), _pairs(counts), _pairs(noise), 2 * width
    urgency[0] = np.inf
    wanted = min(max(POINTS, int(np.count_nonzero(urgency > BEND))), MOST, len(f))
    edges = np.flatnonzero(urgency >= np.partition(urgency, -wanted)[-wanted])
    # Noise hides the shape of a peak, so the bins beside the sharpest changes are cut in four.
    sharp, widths = urgency[edges] > 2 * BEND, np.diff(edges, append=len(f))
    beside = (sharp | np.roll(sharp, -1)) & (len(edges) < 2 * POINTS)
    return np.union1d(edges, edges[beside] + widths[beside] * np.arange(4)[:, None] // 4)


@np.errstate(all="ignore")
def outline(f: np.ndarray, values: np.ndarray, variances: np.ndarray) -> Outline:
    """`values` and their `variances` are (points, columns). A point at 0 has no place on a logarithmic axis."""
    first = int(np.searchsorted(f, 0, "right"))
    f, values, variances = f[first:], values[first:], variances[first:]
    relative = not np.iscomplexobj(values)  # as the errors of a density are, whatever value chance gave it
    variances = variances / values**2 if relative else variances
    if len(f) > POINTS:
        seen = ~np.isnan(values)
        # A point that is far less certain than its neighbours has little say in their mean.
        shares = np.where(seen, 1 / np.maximum(variances / np.nanmedian(variances, axis=0), 30), 0)
        shares = seen * 1.0 if relative else shares
        parts = [np.where(seen, part, 0) for part in (values * shares, shares, variances * shares**2)]
        edges = _edges(f, *parts)
        sums, counts, noise = (np.add.reduceat(part, edges) for part in parts)
        f = np.add.reduceat(f, edges) / np.diff(edges, append=len(f))
        values, variances = sums / counts, noise / counts**2
    return Outline(
        f, values, np.nan_to_num(1 / (TRUST**2 + variances / (1 if relative else abs(values) ** 2)))
    )
