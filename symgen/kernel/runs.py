"""Describe records to the kernel, without copying what is large."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from symgen.errors import DataError
from symgen.kernel import build
from symgen.mdb import Record

BLOCK = 256  # as in sg_scan
CHUNK = BLOCK << 15  # rows to a call on a long record, so that threads share it and Ctrl-C is heard
LARGEST_COPY = 1 << 26  # bytes
_TYPES = {"d": 0, "f": 1, "h": 2, "i": 3, "l": 3}


class Span(NamedTuple):
    """The rows [first, last) of one run. Delays reach back to the inputs before them."""

    run: int
    first: int
    last: int

    @property
    def rows(self) -> int:
        return self.last - self.first


def _describe(series: Any, array: np.ndarray, keep: list[object]) -> None:
    """Point an sg_series at an array. One column in memory is made contiguous, which the lanes load fastest."""
    if array.strides[0] != 8 and array.strides[0] and array.size * 8 <= LARGEST_COPY:
        array = np.asfortranarray(array, np.float64)
    ffi = build.interface()
    pointer = ffi.from_buffer(array) if array.flags.c_contiguous else ffi.cast("void *", array.ctypes.data)
    keep += pointer, array
    series.data, series.type = pointer, _TYPES[array.dtype.char]
    series.row, series.column = array.strides


def _summarised(series: Any, columns: int, flags: Any, first: int, last: int) -> Any:
    ffi = build.interface()
    summaries = ffi.new("sg_summary[]", [(0, 0, 0, 0, -1)] * columns)
    build.support().sg_scan(ffi.addressof(series), columns, first, last, summaries, flags)
    return summaries


def _merged(summaries: Any, later: Any) -> Any:
    for total, part in zip(summaries, later):
        if not total.count:
            total.origin = part.origin
        if part.count:
            shift = part.origin - total.origin
            total.squares += part.squares + shift * (2 * part.sum + part.count * shift)
            total.sum, total.count = total.sum + part.sum + part.count * shift, total.count + part.count
        if total.infinite < 0:
            total.infinite = part.infinite
    return summaries


def _scan(series: Any, shape: tuple[int, ...], what: str, threads: int) -> tuple[Any, np.ndarray | None]:
    """A summary of each column, and a flag for each block of rows with a NaN, or None if there is none."""
    ffi, (rows, columns) = build.interface(), shape
    flags = ffi.new("char[]", rows // BLOCK + 1)
    if rows <= 2 * CHUNK:
        summaries = _summarised(series, columns, flags, 0, rows)
    else:
        from concurrent.futures import ThreadPoolExecutor

        firsts = range(0, rows, CHUNK)
        with ThreadPoolExecutor(threads) as pool:
            parts = (pool.map if threads > 1 else map)(
                partial(_summarised, series, columns, flags), firsts, [*firsts[1:], rows]
            )
            summaries = reduce(_merged, parts)
    complete = True
    for summary in summaries:
        if summary.infinite >= 0:
            raise DataError(f"{what}[{summary.infinite}] is infinite; a missing output is written as NaN")
        if not summary.squares < 1e290:
            raise DataError(f"{what} has values too large to square; rescale it to below 1e140")
        complete &= summary.count == rows
    return summaries, None if complete else np.frombuffer(ffi.buffer(flags), np.int8)


class Runs:
    """Records as an array of sg_run, with an entry for each of `spans`, and their summary statistics.

    `means` has a row for each record; `variances` (about those means) and `counts` are by output, over all.
    `input_sums` has the sum and the sum of squares of each record's inputs, about their first values.
    """

    offsets_of: Any = None  # by span; None while each span is a whole run

    def __init__(self, records: Sequence[Record], threads: int = 1, scan_outputs: bool = True) -> None:
        ffi, outputs = build.interface(), records[0].y.shape[1]
        self.records = records
        self.c = self._whole = ffi.new("sg_run[]", len(records))
        self.spans: Sequence[Span] = [Span(run, 0, len(record.y)) for run, record in enumerate(records)]
        self.means: list[list[float]] = []
        self.input_sums: list[list[tuple[float, float]]] = []
        self.counts, self.variances = [0.0] * outputs, [0.0] * outputs
        self.longest = 0
        self.regular = True  # evenly sampled, complete and without yerr
        self._keep: list[object] = []
        self._stretches: list[list[int]] = []
        for run, record in zip(self.c, records):
            run.samples, run.dt = len(record.y), record.dt
            self.longest = max(self.longest, run.samples)
            _describe(run.y, record.y, self._keep)
            if record.u is not None:
                self._add_inputs(run, record.u, threads)
            if record.yerr is not None:
                _describe(run.yerr, record.yerr, self._keep)
            if record.times is not None:
                run.times = self._kept(ffi.from_buffer("double[]", record.times))
            if record.ticks is not None:
                run.ticks = self._kept(ffi.from_buffer("int64_t[]", record.ticks))
            self.regular &= record.times is None and record.yerr is None
            self._stretches.append(self._add_outputs(run, record.y, threads) if scan_outputs else [])
            self._set_stretches(run, self._stretches[-1])
        self.variances = [total / max(count, 1) for total, count in zip(self.variances, self.counts)]
        # Below this variance, residuals are the rounding of the filter's arithmetic or of the data.
        levels = self.means[0] if self.means else self.variances
        floors = [1e-20 * v + 1e-30 * mean * mean for v, mean in zip(self.variances, levels)]
        self.rounding = ffi.new("double[]", floors)

    def within(self, spans: Sequence[Span]) -> "Runs":
        """Parts of the same records, each with an initial state of its own and its run's offsets."""
        ffi, part = build.interface(), object.__new__(Runs)
        vars(part).update(vars(self))
        part.c, part._keep = ffi.new("sg_run[]", [self._whole[span.run] for span in spans]), [self]
        part.spans, part.longest = spans, max(span.rows for span in spans)
        part.offsets_of = ffi.new("int[]", [span.run for span in spans])
        for run, (number, first, last) in zip(part.c, spans):
            run.samples, run.earlier = last - first, first
            for series in (run.y, run.yerr):
                if series.data:
                    series.data += first * series.row
            if run.times:
                run.times += first
            if run.ticks:
                run.ticks += first
            ends = [min(max(end, first), last) - first for end in self._stretches[number]]
            kept = [end for pair in zip(ends[::2], ends[1::2]) if pair[0] < pair[1] for end in pair]
            part._set_stretches(run, kept)
        return part

    def _kept(self, pointer: Any) -> Any:
        self._keep.append(pointer)
        return pointer

    def _set_stretches(self, run: Any, ends: list[int]) -> None:
        run.stretches, run.stretch_count = (
            self._kept(build.interface().new("int64_t[]", ends)),
            len(ends) // 2,
        )

    def _add_inputs(self, run: Any, u: np.ndarray, threads: int) -> None:
        _describe(run.u, u, self._keep)
        summaries, gaps = _scan(run.u, u.shape, "u", threads)
        if gaps is not None:
            first = int(gaps.argmax()) * BLOCK
            row = first + int(np.isnan(u[first : first + BLOCK]).any(axis=1).argmax())
            raise DataError(
                f"u[{row}] is NaN, but only outputs may be missing: fill it in or split the record there"
            )
        self.input_sums.append([(summary.sum, summary.squares) for summary in summaries])

    def _add_outputs(self, run: Any, y: np.ndarray, threads: int) -> list[int]:
        """Returns the ends of the stretches that have no gap."""
        summaries, gaps = _scan(run.y, y.shape, "y", threads)
        self.means.append([])
        for j, summary in enumerate(summaries):
            shift = summary.sum / max(summary.count, 1)
            self.means[-1].append(summary.origin + shift if summary.count else 0.0)
            self.counts[j] += summary.count
            self.variances[j] += summary.squares - shift * summary.sum
        if gaps is None:
            return [0, len(y)]
        self.regular = False
        return np.minimum(np.flatnonzero(np.diff(gaps, prepend=1, append=1)) * BLOCK, len(y)).tolist()
