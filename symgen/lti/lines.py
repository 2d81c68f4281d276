"""Records as Fourier lines: their evenly sampled stretches, and the lines of each that lie in the bands."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from symgen.errors import DataError
from symgen.mdb import Record
from symgen.mdb.frequency import Bands

JITTER = 0.02  # cycles of the highest frequency by which a sample may lie off the even grid
FEW_STRETCHES = 4  # so many are kept apart, which is exact, before any sample is interpolated
SHORT_GAP, FEW_MISSING = 3, 0.01  # what may be interpolated: samples in a row, and their share of a record


class Lines(NamedTuple):
    """The transform of one stretch, scaled so that white noise keeps its variance. Line k is at k / duration."""

    Y: np.ndarray  # (outputs, lines)
    U: np.ndarray  # (inputs, lines)
    samples: int
    dt: float
    spans: list[tuple[int, int]]  # the first line of each band, and the one after its last
    record: int  # that it came from

    @property
    def duration(self) -> float:
        return self.samples * self.dt

    @property
    def size(self) -> int:
        return sum(end - first for first, end in self.spans)

    def within(self, bands: Bands) -> "Lines":
        """The real lines, at 0 and at the Nyquist frequency, are never included."""
        last, spans = (self.samples - 1) // 2, []
        for low, high in bands:
            first = max(math.ceil(min(low * self.duration, last + 1) - 1e-9), 1)
            if first < (end := math.floor(min(high * self.duration, last) + 1e-9) + 1):
                spans.append((first, end))
        return self._replace(spans=spans)


def fewest_lines(inputs: int) -> int:
    """That a local fit of the responses and the ends needs."""
    return 4 * inputs + 8


def _ticks(record: Record, top: float) -> tuple[np.ndarray, float]:
    """Each sample's place on an even grid, and that grid's step."""
    if record.times is None or record.ticks is not None:
        return np.arange(len(record)) if record.ticks is None else record.ticks, record.dt
    steps = np.rint(np.diff(record.times) / record.dt).astype(np.int64)
    if steps.all():
        ticks = np.concatenate([[0], steps.cumsum()])
        dt, origin = np.polyfit(ticks, record.times, 1)
        if np.abs(record.times - origin - dt * ticks).max() * min(top, 0.5 / dt) < JITTER:
            return ticks, float(dt)
    raise DataError(
        "a fit over Fourier lines needs evenly spaced samples, and these times are too uneven: "
        "resample the record, lower the band, or fit in time (no band, and a hold other than bandlimited)"
    )


def _stretches(record: Record, top: float) -> tuple[list[Sequence[np.ndarray]], float, int]:
    """For each, the outputs and then the inputs; their interval; and how many samples were interpolated."""
    channels = [*record.y.T, *(() if record.u is None else record.u.T)]
    if record.even and all(math.isfinite(x.sum(dtype=float)) for x in channels):
        return [channels], record.dt, 0
    table = np.array(channels, float)
    if np.isinf(table).any() or np.isnan(table[record.outputs :]).any():
        raise DataError("an output is infinite, or an input is not finite; mark a missing output with NaN")
    ticks, dt = _ticks(record, top)
    complete = ~np.isnan(table).any(axis=0)
    seen = ticks[complete]
    gaps = np.diff(seen) - 1
    few = np.count_nonzero(gaps) >= FEW_STRETCHES and gaps[gaps <= SHORT_GAP].sum() <= FEW_MISSING * len(seen)
    tables: list[Sequence[np.ndarray]] = []
    for part in np.split(seen, 1 + np.flatnonzero(gaps > SHORT_GAP * few)) if len(seen) else ():
        rows, grid = slice(*ticks.searchsorted([part[0], part[-1] + 1])), np.arange(part[0], part[-1] + 1)
        known = ~np.isnan(table[:, rows])
        tables.append([np.interp(grid, ticks[rows][k], x[k]) for x, k in zip(table[:, rows], known)])
    return tables, dt, sum(len(part[0]) for part in tables) - len(seen)


def lines_of(records: Sequence[Record], bands: Bands) -> tuple[list[Lines], tuple[str, ...]]:
    """The stretches that have enough lines in the bands, and notes on what was done about gaps."""
    nyquist, top = 0.5 / min(record.dt for record in records), bands[-1][1]
    if bands[-1][0] >= nyquist or nyquist * 1.001 < top < math.inf:
        raise DataError(
            f"the band ({bands[-1][0]:g}, {top:g}) goes beyond the Nyquist frequency, {nyquist:g}; "
            "bands are in cycles per unit of time, and an upper end of None means that frequency"
        )
    runs, filled, fewest = [], 0, fewest_lines(records[0].inputs)
    for number, record in enumerate(records):
        tables, dt, count = _stretches(record, top)
        filled += count
        for table in tables:
            both = np.empty((len(table), len(table[0]) // 2 + 1), complex)
            for x, transform in zip(table, both):  # faster than all at once
                np.fft.rfft(x.astype(float, copy=False), norm="ortho", out=transform)
            runs.append(
                Lines(both[: record.outputs], both[record.outputs :], len(table[0]), dt, [], number).within(
                    bands
                )
            )
    kept = [run for run in runs if run.size >= fewest]
    used, total = (sum(run.samples for run in each) for each in (kept, runs))
    if len(runs) != len(records) and used <= total / 2:
        raise DataError(
            "too many samples are missing for a fit over Fourier lines: most complete stretches have under "
            f"{fewest} lines in the band; fit in time (no band, and a hold other than bandlimited)"
        )
    if not kept:
        best = max(runs, key=lambda run: run.size)
        raise DataError(
            f"the band holds {best.size} Fourier lines, which lie {1 / best.duration:.3g} apart, and at least "
            f"{fewest} are needed: widen the band or record for longer"
        )
    notes = [
        (filled, f"{filled} missing samples were interpolated."),
        (len(runs) > len(records), f"The data have gaps, so {len(kept)} complete stretches were fitted."),
        (used < total, f"{total - used} samples were left out, in runs too short for the band."),
    ]
    return kept, tuple(note for due, note in notes if due)


def windowed_power(X: np.ndarray, k: np.ndarray) -> np.ndarray:
    """Of the lines k, each less the mean of its neighbours. That is Hann's window, so the ends do not leak."""
    before = np.where(k > 1, X[:, k - 1], X[:, k].real)
    return abs(X[:, k] - (before + X.take(k + 1, 1, mode="clip")) / 2) ** 2 / 1.5


def stepped(u: np.ndarray) -> bool:
    """Whether an input mostly repeats its value, and moves in jumps that are a fair part of its range."""
    change = u[1:4097].astype(float) - u[: min(len(u) - 1, 4096)]
    jumps = np.count_nonzero(change)
    return bool(
        0 < jumps < 0.6 * len(change)
        and change @ change > 0.01 * jumps * float(np.ptp(u[:4097].astype(float))) ** 2
    )
