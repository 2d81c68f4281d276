"""Non-parametric spectra and responses, to draw a model against."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import signal

from symgen.lti.measured import hold_response, response_in_bands
from symgen.mdb import Record
from symgen.spec.schema import INTERPOLATED

JITTER = 0.1  # of a step, within which sampling counts as even
SHORTEST = 16  # samples in a stretch worth transforming
GROWTH = 0.04  # a band's width over its frequency
SCATTERED_ROWS = 4000


class Points(NamedTuple):
    f: np.ndarray
    values: np.ndarray  # a row for each frequency
    errors: np.ndarray | None = None


def stretches(record: Record, values: np.ndarray, dt: float) -> Iterator[slice]:
    """The parts of a record that are complete and sampled every `dt`."""
    steps = np.diff(record.t - record.t0) if record.times is None else np.diff(record.times)
    seen = np.isfinite(values)
    joined = seen[1:] & seen[:-1] & (np.abs(steps / dt - 1) < (1e-3 if record.even else JITTER))
    edges = np.flatnonzero(np.diff(joined, prepend=False, append=False)).reshape(-1, 2)
    return (slice(first, last + 1) for first, last in edges.tolist() if last + 1 - first >= SHORTEST)


def _bands(f: np.ndarray, fewest: int) -> Iterator[np.ndarray]:
    """The indices of neighbouring frequencies, in bands that widen with frequency."""
    order, first = np.argsort(f), 0
    while first + fewest <= len(f):
        count = max(min(int(GROWTH * first), len(f) // 200), fewest)
        yield order[first : first + count]
        first += count


def periodogram(parts: Sequence[np.ndarray], dt: float) -> Points:
    """The one-sided density of evenly sampled series, tapered and averaged over bands."""
    lines = [signal.periodogram(part, 1 / dt, ("tukey", 0.5)) for part in parts]
    f, power = (np.concatenate([line[k][2:-1] for line in lines]) for k in (0, 1))
    bands = list(_bands(f, 2 if len(f) < 150 else 3 if len(f) < 2000 else 6))
    return Points(
        np.array([f[band].mean() for band in bands]), np.array([power[band].mean() for band in bands])
    )


def scattered(t: np.ndarray, series: np.ndarray, dt: float) -> Points:
    """The periodogram of each column at any times. White noise shows as it does when sampled every `dt`."""
    f = np.geomspace(1 / np.ptp(t), 0.5 / dt, 240)
    sums = np.exp(-2j * np.pi * f[:, None] * (t - t[0])) @ (series - series.mean(axis=0))
    power = 2 * dt * np.abs(sums) ** 2 / len(t)
    return Points(f.reshape(-1, 4).mean(axis=1), power.reshape(len(f) // 4, 4, -1).mean(axis=1))


@np.errstate(all="ignore")  # an input may be constant
def transfer(parts: Sequence[tuple[np.ndarray, np.ndarray]], dt: float, holds: Sequence[str]) -> Points:
    """From pairs of an output and its inputs, the response by least squares in each band, and its errors.

    Differencing lets steps count like any other input. The holds' own responses are divided out.
    """
    f = np.concatenate([np.fft.rfftfreq(len(y) - 1, dt)[1:] for y, _ in parts])
    Y, U = (np.concatenate([np.fft.rfft(np.diff(p[k], axis=0), axis=0)[1:] for p in parts]) for k in (0, 1))
    U = U * np.transpose([hold_response(2 * np.pi * dt * f, hold in INTERPOLATED) for hold in holds])
    bands = list(_bands(f, 2 * len(holds) + (1 if len(f) < 1000 else 3)))
    lines, counts = np.concatenate(bands), np.array([len(band) for band in bands])
    firsts = np.cumsum(counts) - counts
    response, variances = response_in_bands(Y[None, lines], U[lines].T, firsts)
    left = np.abs(Y[lines] - (np.repeat(response[:, 0], counts, 0) * U[lines]).sum(axis=1)) ** 2
    noise = np.add.reduceat(left, firsts) / np.maximum(counts - len(holds), 1)
    return Points(
        np.add.reduceat(f[lines], firsts) / counts, response[:, 0], np.sqrt(noise[:, None] * variances)
    )
