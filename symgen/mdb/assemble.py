"""A table's chosen columns, made into a Record: sentinels, times, the span, and the summary line."""

import bisect
import math
import re
from typing import Any

import numpy as np

from symgen.errors import DataError
from symgen.mdb import arrays, cells, choose, clock
from symgen.mdb.record import Record, interval
from symgen.mdb.table import Options, Table
from symgen.mdb.units import seconds_in


def without_sentinels(values: np.ndarray, options: Options) -> np.ndarray:
    """The values with NaN for each sentinel; the same array if it holds none."""
    for word in options.missing if values.dtype.kind in "fiu" else ():
        if cells.kind(word, options) == cells.NUMBER:
            sentinel = cells.numbers([word], None, Options(), lambda _: "missing")[0]
            with np.errstate(over="ignore"):
                found = values == float(sentinel)
            if found.any():
                values = np.where(found, np.nan, values)
    return values


def assemble(table: Table, choice: choose.Choice, dt: float | None, options: Options, span: tuple) -> Record:
    """`dt` is the user's interval, if any, and `span` is (t_from, t_to)."""
    used = [*choice.y, *choice.u, *choice.yerr, *([] if choice.t is None else [choice.t])]
    values = {index: without_sentinels(table.columns[index].values, options) for index in used}
    length = len(values[used[0]])
    if not length:
        raise DataError("there are no rows of numbers")
    for index in used:
        if len(values[index]) != length:
            raise DataError(
                f"{choose.describe(table, [index])} has {len(values[index])} samples "
                f"but {choose.describe(table, used[:1])} has {length}"
            )

    rows: Any = _filled_rows(list(values.values()))
    if choice.t is None:
        origin = "as given" if dt else f"from {table.dt_origin}"
        timing = clock.Clock(table.t0, interval(dt or table.dt))
        rows = _cut(rows, span, lambda row: timing.t0 + row * timing.dt, timing.dt, False)
        timing = timing._replace(t0=timing.t0 + rows[0] * timing.dt)
    else:
        origin = f"from column {choose.describe(table, [choice.t])}"
        rows, timing = _timing(table, values[choice.t], [values[k] for k in choice.y], rows, span)

    def gather(indices: list[int], what: str) -> np.ndarray | None:
        parts = [
            arrays.matrix(_take(values[k], rows), f"column {choose.describe(table, [k])}") for k in indices
        ]
        for index, part in zip(indices, parts):
            _check(
                part[:, 0],
                f"{what} column {choose.describe(table, [index])}",
                lambda k: table.where(rows[k]),
                table.notes,
            )
        return _side_by_side(parts) if parts else None

    names = choose.labels(table, choice.y + choice.u)
    record = Record(
        gather(choice.y, "output"),
        u=gather(choice.u, "input"),
        t=timing,
        yerr=gather(choice.yerr, "error"),
        names=names[: len(choice.y)],
        input_names=names[len(choice.y) :],
    )
    units = [table.columns[index].unit for index in choice.y + choice.u]
    record.units = {name: unit for name, unit in zip(names, units) if unit}
    if choice.t is None:
        record.time_unit = "" if dt else table.time_unit
    else:
        column = table.columns[choice.t]
        word = re.split(r"[\s_/]", column.name)[-1]  # as in time_ms
        unit = column.unit or (word if seconds_in(word) else "")
        record.time_unit = "s" if values[choice.t].dtype.kind in "mM" else unit
    record.source = _summary(table, choice, record, length, origin)
    return record


def _take(values: np.ndarray, rows: range | np.ndarray) -> np.ndarray:
    return values[rows.start : rows.stop] if isinstance(rows, range) else values[rows]


def _filled_rows(columns: list[np.ndarray]) -> range:
    """The rows up to the last that holds anything."""
    stop = len(columns[0])
    while stop:
        start = max(0, stop - 4096)
        filled = np.any([values[start:stop] == values[start:stop] for values in columns], axis=0)
        if filled.any():
            return range(start + int(filled.nonzero()[0][-1]) + 1)
        stop = start
    raise DataError("the chosen columns hold no values")


def _timing(
    table: Table, stamps: np.ndarray, outputs: list[np.ndarray], rows: Any, span: tuple
) -> tuple[Any, clock.Clock]:
    """The rows to keep and their times. A row with neither a time nor an output is no sample."""
    stamps = arrays.stamps(stamps)

    def analyse() -> clock.Clock:
        return clock.analyse(_take(stamps, rows), lambda row: f"the time at {table.where(rows[row])}")

    try:
        timing = analyse()
    except DataError:
        void = np.all([values != values for values in (stamps, *outputs)], axis=0)
        if not void.any() or void.all():
            raise
        rows = np.flatnonzero(~void)
        timing = analyse()
    if any(end is not None for end in span):
        raw, per_unit = clock.counts(stamps)
        rows = _cut(rows, span, lambda row: float(raw[row]) / per_unit, timing.dt, stamps.dtype.kind == "M")
        timing = analyse()
    return rows, timing


def _cut(rows: Any, span: tuple, time: Any, dt: float, dated: bool) -> Any:
    """The rows whose time lies in the span. An end that is off by rounding still counts."""
    low = -math.inf if span[0] is None else _moment(span[0], "t_from", dated) - 1e-6 * dt
    high = math.inf if span[1] is None else _moment(span[1], "t_to", dated) + 1e-6 * dt
    kept = rows[bisect.bisect_left(rows, low, key=time) : bisect.bisect_right(rows, high, key=time)]
    if not len(kept):
        ends = [time(rows[0]), time(rows[-1])]
        first, last = (np.datetime64(round(end), "s") if dated else f"{end:.12g}" for end in ends)
        raise DataError(f"no samples lie in the chosen span; the record runs from {first} to {last}")
    return kept


def _moment(given: Any, what: str, dated: bool) -> float:
    text = str(given).strip()
    if cells.kind(text, Options()) == cells.NUMBER and text.lower() != "nan":
        seconds = float(cells.numbers([text], None, Options(), lambda _: what)[0])
        if not dated or abs(seconds) > 1e7:
            return seconds
        raise DataError(f"the file's times are dates, so {what} must be one too, not {text}")
    moment = cells.times([text], Options(), lambda _: what) if text[:1].isdigit() else None
    if moment is None or dated != (moment.dtype.kind == "M"):
        raise DataError(
            f"{what} must be {'a date' if dated else 'a number'}, as the file's times are, not '{text}'"
        )
    raw, per_unit = clock.counts(moment)
    return float(raw[0]) / per_unit


def _check(values: np.ndarray, what: str, where: cells.Where, notes: list[str]) -> None:
    """Name the row of an infinity, and count the gaps. A mapped array is left unread."""
    if isinstance(_owner(values), np.memmap) or (finite := np.isfinite(values)).all():
        return
    if np.isinf(values).any():
        row = int(np.isinf(values).argmax())
        raise DataError(f"the {what} is {values[row]} at {where(row)}; correct it, or name it as missing")
    if not finite.any():
        raise DataError(f"the {what} holds no values")
    notes.append(f"{len(values) - int(finite.sum())} missing in {what}")


def _owner(values: np.ndarray) -> np.ndarray:
    """The array of which this one is a view."""
    while isinstance(values.base, np.ndarray):
        values = values.base
    return values


def _side_by_side(parts: list[np.ndarray]) -> np.ndarray:
    """The columns as one matrix: a view, if they are evenly spaced in the same array."""
    first = parts[0]
    if len(parts) == 1:
        return first
    gaps = {b.ctypes.data - a.ctypes.data for a, b in zip(parts, parts[1:])}
    alike = all(
        _owner(p) is _owner(first) and p.dtype == first.dtype and p.strides[0] == first.strides[0]
        for p in parts
    )
    if alike and len(gaps) == 1:
        shape, strides = (len(first), len(parts)), (first.strides[0], gaps.pop())
        return np.lib.stride_tricks.as_strided(first, shape, strides, writeable=False)
    return np.hstack(parts)


def _summary(table: Table, choice: choose.Choice, record: Record, length: int, origin: str) -> str:
    roles = (("output", choice.y), ("input", choice.u), ("error", choice.yerr))
    parts = [f"{role} column{'s' * (len(k) > 1)} {choose.describe(table, k)}" for role, k in roles if k]
    parts.append(f"{length} rows" if len(record) == length else f"{len(record)} of {length} rows")
    step = f"{record.dt:.9g} {record.time_unit}".strip()
    if record.even:
        parts.append(f"interval {step} {origin}")
    elif record.ticks is not None:
        parts.append(f"interval {step} {origin}, {record.ticks[-1] + 1 - len(record)} samples dropped")
    else:
        parts.append(f"uneven times {origin}, median interval {step}")
    for unit, per_second in (("ms", 1e3), ("us", 1e6), ("ns", 1e9)):
        if not record.time_unit and 1e9 < record.t0 / per_second < 3e9:
            parts.append(f"the times look like {unit} since 1970, and are kept in that unit")
    return "; ".join(parts + table.notes)
