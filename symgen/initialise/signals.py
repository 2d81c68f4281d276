"""Any record as evenly sampled signals, and their Fourier transforms in bands of constant relative width."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from symgen.mdb import Record

MOST_VALUES = 1 << 19  # that the black box looks at
MOST_RUNS = 8
SHORTEST = 16


class Signals(NamedTuple):
    """One run, without its means. Time runs along the last axis, and the inputs may begin before the outputs."""

    y: np.ndarray
    u: np.ndarray
    dt: float


class Bands(NamedTuple):
    """Groups of the Fourier lines 1, 2, ... below the Nyquist frequency."""

    firsts: np.ndarray
    counts: np.ndarray
    angles: np.ndarray  # the middle of each, in radians per sample


@lru_cache(maxsize=64)
def bands(samples: int, narrowest: int, width: float) -> Bands:
    """Each band has at least `narrowest` lines, and otherwise spans the fraction `width` of its frequency."""
    lines, edges = (samples - 1) // 2, [0]
    while edges[-1] < lines:
        edges.append(edges[-1] + max(min(narrowest, 1 + len(edges)), int(width * edges[-1])))
    if len(edges) > 2:
        edges.pop()
    edges[-1] = lines
    firsts, counts = np.array(edges[:-1]), np.diff(edges).astype(float)
    return Bands(firsts, counts, (firsts + (counts + 1) / 2) * (2 * np.pi / samples))


def lines(x: np.ndarray) -> np.ndarray:
    """The Fourier lines of `bands`, scaled so that white noise keeps its variance."""
    return np.fft.rfft(x, norm="ortho")[..., 1 : (x.shape[-1] + 1) // 2]


@lru_cache(maxsize=8)
def taper(samples: int) -> np.ndarray:
    """A window of unit power with cosine ends, so that a steep spectrum does not leak."""
    place = np.arange(0.5, samples) / samples
    window = np.sin(np.minimum(np.minimum(place, 1 - place) * 8, 1) * (np.pi / 2)) ** 2
    return window / np.sqrt(np.mean(window**2))


def _interpolated(times: np.ndarray, values: np.ndarray, grid: np.ndarray) -> np.ndarray:
    result = np.zeros((len(values), len(grid)))
    for row, column in zip(result, values):
        if (seen := ~np.isnan(column)).any():
            row[:] = np.interp(grid, times[seen], column[seen])
    return result


def _on_grid(record: Record, table: np.ndarray, step: int) -> tuple[np.ndarray, float]:
    """Fill gaps and even out the times. Long gaps are closed up, since a line across them is a false signal."""
    count = table.shape[1]
    times = np.arange(count) * (step * record.dt) if record.times is None else record.times[::step][:count]
    measured = ~np.isnan(table[: record.outputs]).all(axis=0)
    intervals = np.diff(times[measured])
    if not (intervals > 0).any():
        return np.zeros((len(table), SHORTEST)), record.dt
    dt = float(np.median(intervals[intervals > 0]))
    longest = max(8 * dt, float(np.quantile(intervals, 0.9)))
    kept = np.concatenate([[0], np.cumsum(np.minimum(intervals, longest))])
    dt = max(dt, kept[-1] / (4 * len(kept)))
    grid = np.arange(int(kept[-1] / dt + 1.001)) * dt
    return _interpolated(np.interp(times, times[measured], kept), table, grid), dt


def _signals(record: Record, samples: int, most: int, regular: bool) -> Signals:
    """A part that is too long is thinned, which keeps its slow modes."""
    step = -(-min(samples, len(record)) // most)
    rows, outputs = slice(0, samples, step), record.outputs
    y = record.y[rows]
    table = np.empty((outputs + record.inputs, len(y)))
    table[:outputs], dt = y.T, step * record.dt
    if record.u is not None:
        table[outputs:] = record.u[rows].T
    if not regular and (record.times is not None or np.isnan(table).any()):
        table, dt = _on_grid(record, table, step)
    count = table.shape[1]
    if count < SHORTEST:
        table = _interpolated(np.arange(count), table, np.arange(SHORTEST))
    elif count > 1024:  # a length that transforms quickly
        unit = 1 << (count.bit_length() - 5)
        table = table[:, : count // unit * unit]
    table = table - table.sum(axis=1, keepdims=True) / table.shape[1]
    return Signals(table[:outputs], table[outputs:], dt)


def signals(records: list[Record], samples: int, regular: bool, lead: float = 0) -> list[Signals]:
    """The first `samples` of the longest runs, without the outputs in their first `lead` of time."""
    chosen = sorted(records, key=len, reverse=True)[:MOST_RUNS]
    most = max(MOST_VALUES // len(chosen) // (chosen[0].outputs + chosen[0].inputs), 4096)
    runs = [_signals(record, samples + round(lead / record.dt), most, regular) for record in chosen]
    return (
        [run._replace(y=run.y[:, min(round(lead / run.dt), run.y.shape[1] - SHORTEST) :]) for run in runs]
        if lead
        else runs
    )
