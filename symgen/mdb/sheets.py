"""Files of several tables: workbooks, and LabVIEW's segments."""

import datetime
import gc
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from symgen.errors import DataError, optional
from symgen.mdb import layout
from symgen.mdb.body import Body
from symgen.mdb.table import Column, Options, Table, pick

_FEWEST_ROWS = 5  # a sheet with fewer rows of numbers is taken for notes


@contextmanager
def _no_collection() -> Iterator[None]:
    """These libraries make a list of every row, and the garbage collector would scan them again and again."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@_no_collection()
def read_workbook(path: Path, options: Options) -> Table:
    """The chosen sheet, or the only one that holds a table."""
    calamine = optional("python_calamine", "excel", "reading a workbook")
    with calamine.CalamineWorkbook.from_path(str(path)) as book:
        names = book.sheet_names
        if options.sheet is not None:
            names = [names[_choose(options.sheet, names)]]
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            for name in names
        }
    sizes = {
        name: sum(any(not isinstance(cell, str) or cell[:1].isdigit() for cell in row) for row in rows)
        for name, rows in sheets.items()
    }
    tables = [name for name in names if sizes[name] >= _FEWEST_ROWS] or [max(names, key=sizes.__getitem__)]
    if len(tables) > 1:
        raise DataError(f"several sheets hold numbers ({', '.join(tables)}); choose one with sheet")
    rows = [[_text(cell) for cell in row] for row in sheets[tables[0]][options.skip :]]
    rows = [row if any(row) else [] for row in rows]
    found = layout.find(rows[: layout.HEAD_ROWS], options, "\t")
    body = Body(found, options, "row")
    body.add_rows(rows[found.start :], options.skip + found.start + 1)
    table = body.table()
    if len(sheets) > 1 or options.sheet is not None:
        table.notes.append(f"sheet '{tables[0]}'")
    return table


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        return text + "0" if text[-4:-3] == "." and "e" not in text else text  # 1.234 could be thousands
    if isinstance(cell, datetime.timedelta):
        minutes, seconds = divmod(cell.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return str(cell)


def _choose(sheet: str | int, names: list[str]) -> int:
    index = pick(sheet, names)
    if index is None:
        raise DataError(f"there is no sheet '{sheet}'; choose from {', '.join(names)}")
    return index


@_no_collection()
def read_lvm(path: Path, options: Options) -> Table:
    """A LabVIEW measurement file. Segments are joined if each carries on from the one before."""
    import lvm_read

    # lvm_read.read unpickles a file lying beside the data even when told not to, which runs its code.
    content = lvm_read.read_str(path.read_text(options.encoding, errors="ignore"))
    segments = [content[k] for k in range(content["Segments"])]
    if options.sheet is not None:
        segments = [segments[_choose(options.sheet, [str(k + 1) for k in range(len(segments))])]]
    first = segments[0]
    names = [name for name in first["Channel names"] if name != "Comment"]
    steps = {step for step in first.get("Delta_X", []) if step > 0}
    dt = steps.pop() if len(steps) == 1 else None
    starts = [next((x for x in segment.get("X0", []) if math.isfinite(x)), 0.0) for segment in segments]
    for before, after, gap in zip(segments, segments[1:], np.diff(starts)):
        continues = "X_Value" in names or (dt and math.isclose(gap, len(before["data"]) * dt, rel_tol=2e-3))
        if not continues or after["Channel names"] != first["Channel names"]:
            raise DataError(
                f"there are {len(segments)} separate segments; choose one by its number, with sheet"
            )
    data = np.concatenate([segment["data"][:, : len(names)] for segment in segments])
    units = iter(first.get("Y_Unit_Label", []))
    columns = []
    for index, (name, values) in enumerate(zip(names, data.T)):
        skipped = name == "X_Value" and index == 0  # the header's labels stand in this column
        columns.append(Column(name, values, unit="" if skipped else next(units, "")))
    table = Table(columns, dt, "'Delta_X' in the header", starts[0])
    if first.get("X_Dimension", ["Time"])[:1] == ["Time"]:
        table.time_unit = "s"
        for column in columns:
            column.unit = "s" if column.name == "X_Value" else column.unit
    if dt and (rate := _binary_rate(dt)):
        table.dt, table.dt_origin = 1 / rate, f"1/{rate}, which the header rounds to {dt:g}"
    block = next((int(n) for n in first.get("Samples", []) if n > 1), len(data))
    if len(data) > block:
        table.notes.append(f"blocks of {block} rows joined")
    return table


def _binary_rate(dt: float) -> int | None:
    """The usual analyser rate (1024, 2560...) whose interval LabVIEW's six decimals would print as dt."""
    if dt < 1e-4 or math.isclose(1 / dt, round(1 / dt)):
        return None
    rates = (tens << power for tens in (1, 10, 100) for power in range(5, 14))
    return next((rate for rate in rates if abs(1 / rate - dt) <= 5.001e-7 and round(dt, 6) == dt), None)
