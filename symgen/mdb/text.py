"""Delimited text. The first lines decide the layout; NumPy or Polars converts the clean stretches."""

import csv
import importlib.util
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

import numpy as np

from symgen.errors import DataError
from symgen.mdb import cells, layout
from symgen.mdb.body import Body
from symgen.mdb.dialects import Plain, dialect
from symgen.mdb.layout import Row
from symgen.mdb.table import Column, Options, Table

_DELIMITERS = ("\t", ";", "|", ",", None)  # in order of preference; None is any run of spaces
_BATCH_LINES = 1 << 14
POLARS_BYTES = 16 << 20  # a smaller file is read before Polars would have been imported


def read_text(path: Path, options: Options) -> Table:
    """The table in a text file."""
    with open(path, encoding=options.encoding, errors="replace") as file:
        lines = islice(file, options.skip, None)
        head = list(islice(lines, layout.HEAD_ROWS))
        if rewrite := dialect(head):
            return _plain_table(rewrite([*head, *lines], options), options)
        parser = Parser(head, options)
        large = path.stat().st_size > POLARS_BYTES and options.encoding == Options().encoding
        if not (large and has_polars() and parser.add_file(path, file.newlines)):
            parser.add_all(chain(head[parser.layout.start :], lines))
    return parser.body.table()


def read_loudspeaker(path: Path, options: Options) -> Table:
    """A .zma or .frd file, whose columns the format defines."""
    table = read_text(path, options)
    if len(table.columns) < 3:
        raise DataError("there must be three columns: frequency, magnitude and phase")
    magnitude = "Z magnitude (ohm)" if path.suffix.lower() == ".zma" else "magnitude (dB)"
    headings = ("frequency (Hz)", magnitude, "phase (deg)")
    table.columns[:3] = [Column(heading, column.values) for heading, column in zip(headings, table.columns)]
    table.roles = {"f": [0], "magnitude": [1], "phase": [2]}
    return table


def _plain_table(plain: Plain, options: Options) -> Table:
    def parsed(lines: list[str]) -> Table:
        parser = Parser(lines[: layout.HEAD_ROWS], options._replace(skip=options.skip + plain.skipped))
        parser.add_all(iter(lines[parser.layout.start :]))
        return parser.body.table()

    table = parsed(plain.lines)
    for column, imag in zip(table.columns, parsed(plain.imag).columns if plain.imag else ()):
        with suppress(DataError):  # a fault is raised again if the column is used
            if column.kind == "number" and not np.array_equal(column.values, imag.values, equal_nan=True):
                column.values = column.values + 1j * imag.values
                column.kind = "text" if np.nan_to_num(imag.values).any() else "number"  # no signal in time
    return table


def has_polars() -> bool:
    return importlib.util.find_spec("polars") is not None


class Parser:
    """Reads the lines of one table into `body`, given the file's first lines."""

    def __init__(self, head: list[str], options: Options) -> None:
        if any("\0" in line.rstrip("\0") for line in head[:20]):
            raise DataError("this is not UTF-8 text; if it is UTF-16, give encoding as 'utf-16'")
        self.delimiter = _delimiter(head, options)
        self.layout = layout.find(_split(head, self.delimiter), options, self.delimiter)
        data = head[self.layout.start :]
        if len(data) > 3 and not any(line.strip() for line in data[1::2]):
            options = options._replace(blank_is_missing=False)  # double-spaced
        self.body = Body(self.layout, options, spaced=self.delimiter is None)
        self._line = options.skip + self.layout.start + 1

    def add_all(self, lines: Iterator[str]) -> None:
        while batch := list(islice(lines, _BATCH_LINES)):
            self.add(batch)

    def add(self, lines: list[str]) -> None:
        """Take the next lines, each with its ending."""
        columns = self._plain_numbers(lines)
        if columns is None:
            self.body.add_rows(_split(lines, self.delimiter), self._line)
        else:
            self.body.add_columns(columns, self._line)
        self._line += len(lines)

    def _plain_numbers(self, lines: list[str]) -> list[np.ndarray] | None:
        """The columns, if every line is a full row of numbers."""
        kinds, filled = self.layout.kinds, self.layout.anchors[-1] + 1
        if set(kinds) != {cells.NUMBER}:
            return None
        if self.layout.mark == ",":
            if self.delimiter == "," or any("." in line for line in lines):
                return None
            lines = [line.replace(",", ".") for line in lines]
        if self.delimiter and lines[0].rstrip("\n ").endswith(self.delimiter):
            lines = [line.rstrip(f"\n {self.delimiter}") for line in lines]
        if not lines[0].strip():
            return None
        try:
            block = np.loadtxt(lines, delimiter=self.delimiter, comments=None, ndmin=2)
        except ValueError:
            return None
        if len(block) != len(lines) or not filled <= block.shape[1] <= len(kinds):
            return None
        return [*block.T, *[np.full(len(block), np.nan)] * (len(kinds) - block.shape[1])]

    def add_file(self, path: Path, newlines: str | tuple[str, ...] | None) -> bool:
        """Take the whole table through Polars. False if it has anything that needs a closer look."""
        import polars as pl

        kinds = self.layout.kinds
        if cells.CLOCK in kinds or self.body.options.date_format or newlines not in ("\n", "\r\n", "\r"):
            return False
        types = {cells.NUMBER: pl.Float64, layout.COUNT: pl.Int64}
        try:
            frame = pl.read_csv(
                path,
                has_header=False,
                separator=self.delimiter or " ",
                skip_lines=self._line - 1,
                schema={f"c{k}": types.get(kind, pl.String) for k, kind in enumerate(kinds)},
                decimal_comma=self.layout.mark == ",",
                eol_char=newlines[-1],
                glob=False,
            )
            for name, kind in zip(frame.columns, kinds):
                if kind == cells.DATE:
                    if not frame[name].head(layout.HEAD_ROWS).str.contains(r"^\d{4}-").all():
                        return False
                    frame = frame.with_columns(frame[name].str.to_datetime(time_unit="ns"))
        except pl.exceptions.PolarsError:
            return False
        values = [frame[:, k] for k in self.layout.anchors]
        if all(column.null_count() for column in values):  # blank lines, harmless only at the end
            present = pl.select(pl.any_horizontal(column.is_not_null() for column in values)).to_series()
            frame = frame.head(int(present.sum()))
            if not present.head(len(frame)).all():
                return False
        if self.delimiter is None and any(column.null_count() for column in frame):
            return False
        unread = np.broadcast_to(np.nan, len(frame))
        # NumPy joins the chunks faster than Polars does.
        columns = [
            unread if c.dtype == pl.String else np.concatenate([part.to_numpy() for part in c.get_chunks()])
            for c in frame
        ]
        self.body.add_columns(columns, self._line)
        return True


def _split(lines: list[str], delimiter: str | None) -> list[Row]:
    """A row for each line, empty if the line is blank. A quote never carries over to the next line."""
    rows = []
    for line in lines:
        line = line.strip("\n\0\x1a\ufeff ")
        if '"' not in line:
            rows.append(line.split(delimiter) if line else [])
            continue
        try:
            line = line if delimiter else line.replace("\t", " ")
            rows.append(next(csv.reader([line], delimiter=delimiter or " ", skipinitialspace=True)))
        except csv.Error:
            rows.append([line])
    return rows


def _delimiter(head: list[str], options: Options) -> str | None:
    """The separator that leaves the fewest digits in cells that are neither numbers nor dates."""
    lines = [line[:2000] for line in head if re.search(r"\d", line) and not layout.is_comment([line])]
    lines = lines[len(lines) // 2 :]
    lines = lines[:: len(lines) // 16 + 1]
    stranded: dict[str | None, int] = {}
    for delimiter in _DELIMITERS:
        rows = _split(lines, delimiter)
        if delimiter and 2 * sum(len(row) > 1 for row in rows) < max(1, len(rows)):
            continue
        if delimiter == options.decimal == "," and not any('"' in line for line in lines):
            continue
        texts = [cell for row in rows for cell in row if cells.kind(cell.strip(), options) == cells.TEXT]
        stranded[delimiter] = len(re.findall(r"\d", "".join(texts)))
    return min(stranded, key=stranded.__getitem__)
