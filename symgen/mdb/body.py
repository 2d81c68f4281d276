"""The rows of a table, taken a batch at a time and gathered into columns."""

import re
from array import array
from collections.abc import Sequence
from functools import partial

import numpy as np

from symgen.errors import DataError
from symgen.mdb import cells
from symgen.mdb.cells import CLOCK, DATE, NUMBER, TEXT
from symgen.mdb.layout import COUNT, VALUES, Layout, Row, is_comment
from symgen.mdb.table import Column, Options, Table, refusal

_SUMMARY = re.compile(r"(grand )?totals?|sum|mean|average", re.IGNORECASE)


class Body:
    """Collects a table's values. `word` is what messages call a row, and `spaced` forbids short rows."""

    def __init__(self, layout: Layout, options: Options, word: str = "line", spaced: bool = False) -> None:
        self.layout, self.options, self.word, self.spaced = layout, options, word, spaced
        self._parts: list[list] = [[] for _ in layout.kinds]
        self._lines: list[Sequence[int]] = []
        self._faults: dict[int, str] = {}
        self._stray: tuple[int, str] | None = None  # a row that is only acceptable after the last data
        self._blank: int | None = None

    def add_columns(self, columns: Sequence[np.ndarray], first_line: int) -> None:
        """Take consecutive rows that are converted already."""
        self._data_follows()
        for parts, values in zip(self._parts, columns):
            parts.append(values)
        self._lines.append(range(first_line, first_line + len(columns[0])))

    def add_rows(self, rows: list[Row], first_line: int) -> None:
        """Take consecutive rows of text."""
        lines, kept = [], []
        width, anchor = len(self._parts), self.layout.anchors[0]
        for line, row in enumerate(rows, first_line):
            if (
                len(row) != width
                or not row[anchor].lstrip("+- ")[:1].isdigit()
                or (anchor and is_comment(row))
            ):
                checked = self._unusual(row, line)
                if checked is None:
                    continue
                row = checked
            if (self._stray or self._blank) and any(row):
                self._data_follows()
            lines.append(line)
            kept.append(row)
        if not kept:
            return
        self._lines.append(
            range(lines[0], lines[-1] + 1) if lines[-1] - lines[0] < len(lines) else array("q", lines)
        )
        for index, (kind, texts) in enumerate(zip(self.layout.kinds, zip(*kept))):
            if kind == NUMBER and index not in self._faults:
                try:
                    where = partial(self._cell, index, lines)
                    self._parts[index].append(cells.numbers(texts, self.layout.mark, self.options, where))
                except DataError as error:
                    self._faults[index] = str(error)
            elif kind != TEXT:
                self._parts[index].append(texts)

    def table(self) -> Table:
        """Hand over the rows taken since the last call."""
        layout, parts, batches = self.layout, self._parts, self._lines
        self._parts, self._lines = [[] for _ in parts], []
        lines = batches[0] if len(batches) == 1 else _Chained(batches)
        columns: list[Column] = []
        for index, (kind, heading, unit) in enumerate(zip(layout.kinds, layout.headings, layout.units)):
            where = partial(self._cell, index, lines)
            if kind == TEXT or (kind == CLOCK and index and layout.kinds[index - 1] == DATE):
                problem = (
                    "holds text, not numbers" if kind == TEXT else "is read as part of the date before it"
                )
                source = refusal(f"column {heading or index + 1} {problem}")
                if kind == CLOCK:
                    source = partial(getattr, columns[-1], "values")  # type: ignore[assignment]
                columns.append(Column(heading, source, "text"))
            elif index in self._faults:
                columns.append(Column(heading, refusal(self._faults[index]), unit=unit))
            elif kind == NUMBER:
                columns.append(Column(heading, partial(_joined, parts[index]), unit=unit))
            else:
                clocks = parts[index + 1] if layout.kinds[index : index + 2] == [DATE, CLOCK] else []
                load = partial(self._stamps, kind, parts[index], clocks, where)
                columns.append(Column(heading, load, "number" if kind == COUNT else "time", unit))
        notes = [f"ignored from {self.word} {self._stray[0]} on"] if self._stray else []
        origin = f"'{layout.dt_name}' in the header"
        table = Table(columns, layout.dt, origin, layout.t0, lambda row: f"{self.word} {lines[row]}", notes)
        table.time_unit = layout.time_unit
        return table

    def _unusual(self, row: Row, line: int) -> Row | None:
        """The row at the table's width, or None if it holds no data."""
        width, anchors = len(self._parts), self.layout.anchors
        row = [cell.strip() for cell in row]
        if not row and width == 1 and self.options.blank_is_missing:
            return [""]
        if not row or is_comment(row):
            if not row and width == 1 and self.options.blank_is_missing is None:
                self._blank = self._blank or line
            return None
        kinds = [cells.kind(row[k], self.options) for k in anchors if k < len(row)]
        label = next(filter(None, row), "")
        wordy = TEXT in kinds or len(row) <= anchors[0]
        if _SUMMARY.fullmatch(label.rstrip(":")) or (
            wordy and not any(kind in VALUES for kind in kinds) and not re.match(r"\W?\d", label)
        ):
            problem = f"is not data: {' '.join(row)[:40]!r}; remove it, or start it with #"
        elif any(row[width:]) and not is_comment(row[width:]):
            problem = f"has {len(row)} cells where the table has {width}"
            if self.spaced or len(kinds) == sum(kind in VALUES for kind in kinds):
                raise DataError(f"{self.word} {line} {problem}")
        elif len(row) <= anchors[-1] and self.spaced:
            problem = f"has only {len(row)} of the table's {width} cells; write NaN for a missing value"
        else:
            return (row + [""] * width)[:width]
        self._stray = self._stray or (line, problem)
        return None

    def _data_follows(self) -> None:
        if self._stray:
            raise DataError(f"{self.word} {self._stray[0]} {self._stray[1]}")
        if self._blank:
            raise DataError(
                f"{self.word} {self._blank} is blank, which in a single column may or may not be a missing "
                "sample; remove it, or give missing as '' to count it"
            )

    def _cell(self, index: int, lines: "Sequence[int] | _Chained", row: int) -> str:
        heading = self.layout.headings[index]
        return f"{self.word} {lines[row]}, column {repr(heading) if heading else index + 1},"

    def _stamps(self, kind: str, parts: list, clocks: list, where: cells.Where) -> np.ndarray:
        if parts and isinstance(parts[0], np.ndarray):
            return _joined(parts)
        texts = [cell for part in parts for cell in part]
        if kind == COUNT:
            try:
                return np.array(texts, np.int64)
            except (ValueError, OverflowError):
                return cells.numbers(texts, self.layout.mark, self.options, where)
        if clocks:
            texts = [
                f"{day.strip()} {time.strip()}" for day, time in zip(texts, (c for p in clocks for c in p))
            ]
        return cells.times(texts, self.options, where)


class _Chained:
    """The line numbers of several batches, indexed as one sequence."""

    def __init__(self, batches: list[Sequence[int]]) -> None:
        self._batches = batches

    def __getitem__(self, row: int) -> int:
        for batch in self._batches:
            if row < len(batch):
                return batch[row]
            row -= len(batch)
        return 0


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    return (
        parts[0]
        if len(parts) == 1
        else np.concatenate([np.empty(0, parts[0].dtype if parts else float), *parts])
    )
