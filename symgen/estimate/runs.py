"""Check records against a model, and describe them to the kernel without copying what is large."""

import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from symgen.errors import DataError
from symgen.kernel import build
from symgen.mdb import Record
from symgen.spec.schema import Spec

BLOCK = 256  # as in sg_scan
CHUNK = BLOCK << 15  # rows to a call on a long record, so that threads share it and Ctrl-C is heard
LARGEST_COPY = 1 << 26  # bytes
_TYPES = {"d": 0, "f": 1, "h": 2, "i": 3, "l": 3}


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
    """Records as an array of sg_run.

    `means` has a row for each run; `variances` (about those means) and `counts` are by output, over all runs.
    """

    def __init__(
        self, spec: Spec, records: Sequence[Record], scan_outputs: bool = True, threads: int = 1
    ) -> None:
        ffi, outputs = build.interface(), len(spec.outputs)
        self.records, self.c = records, ffi.new("sg_run[]", len(records))
        self.means: list[list[float]] = []
        self.counts, self.variances = [0.0] * outputs, [0.0] * outputs
        self.moving = [False] * len(spec.inputs)
        self.longest, self._threads = 0, threads
        self.regular = True  # evenly sampled, complete and without yerr
        self._keep: list[object] = []
        for run, record in zip(self.c, records):
            samples, columns = record.y.shape
            if columns != outputs:
                raise DataError(
                    f"the model has {outputs} output(s) but the record has {columns}; time runs along axis 0"
                )
            if record.inputs != len(spec.inputs):
                cure = (
                    "give u"
                    if spec.inputs
                    else "use a model with a measured input, as in tf(..., input=True)"
                )
                raise DataError(
                    f"the model has {len(spec.inputs)} input(s) but the record has {record.inputs}: {cure}"
                )
            run.samples, run.dt = samples, record.dt
            self.longest = max(self.longest, samples)
            _describe(run.y, record.y, self._keep)
            if record.u is not None:
                self._add_inputs(run, record.u)
            if record.yerr is not None:
                _describe(run.yerr, record.yerr, self._keep)
            if record.times is not None:
                run.times = self._kept(ffi.from_buffer("double[]", record.times))
            if record.ticks is not None:
                run.ticks = self._kept(ffi.from_buffer("int64_t[]", record.ticks))
            self.regular &= record.times is None and record.yerr is None
            if scan_outputs:
                self._add_outputs(run, record.y)
        self.variances = [total / max(count, 1) for total, count in zip(self.variances, self.counts)]

    def _kept(self, pointer: Any) -> Any:
        self._keep.append(pointer)
        return pointer

    def _add_inputs(self, run: Any, u: np.ndarray) -> None:
        _describe(run.u, u, self._keep)
        summaries, gaps = _scan(run.u, u.shape, "u", self._threads)
        if gaps is not None:
            first = int(gaps.argmax()) * BLOCK
            row = first + int(np.isnan(u[first : first + BLOCK]).any(axis=1).argmax())
            raise DataError(
                f"u[{row}] is NaN, but only outputs may be missing: fill it in or split the record there"
            )
        self.moving = [moved or summary.squares > 0 for moved, summary in zip(self.moving, summaries)]

    def _add_outputs(self, run: Any, y: np.ndarray) -> None:
        summaries, gaps = _scan(run.y, y.shape, "y", self._threads)
        self.means.append([])
        for j, summary in enumerate(summaries):
            shift = summary.sum / max(summary.count, 1)
            self.means[-1].append(summary.origin + shift if summary.count else 0.0)
            self.counts[j] += summary.count
            self.variances[j] += summary.squares - shift * summary.sum
        ends = [0, len(y)]
        if gaps is not None:
            self.regular = False
            edges = np.flatnonzero(np.diff(gaps, prepend=1, append=1))
            ends = np.minimum(edges * BLOCK, len(y)).tolist()
        run.stretches, run.stretch_count = (
            self._kept(build.interface().new("int64_t[]", ends)),
            len(ends) // 2,
        )

    def require_information(self, spec: Spec, unknowns: int) -> None:
        """Refuse data that could not support a fit."""
        for name, count in zip(spec.outputs, self.counts):
            if not count:
                raise DataError(f"output {name} is empty: every sample is missing")
        if sum(self.counts) <= unknowns:
            raise DataError(f"the data are too short: {sum(self.counts):.0f} values for {unknowns} unknowns")
        for name, variance in zip(spec.outputs, self.variances):
            if not 1e-290 < variance < math.inf:
                raise DataError(f"output {name} is constant, so it says nothing about the model")
