"""Rows of numbers from a pipe, handed on as they arrive."""

import codecs
import io
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from symgen.errors import DataError
from symgen.mdb import choose, clock, layout, reader
from symgen.mdb.assemble import without_sentinels
from symgen.mdb.text import Parser

_SETTLED_LINES = 4  # lines of data that show the layout


class Rows(NamedTuple):
    """`values` is float64, shaped (rows, columns); dates are seconds since 1970."""

    names: tuple[str, ...]
    values: np.ndarray


def stream(
    columns: Sequence[str | int] | None = None,
    file: io.BufferedIOBase | None = None,
    *,
    missing: Any = None,
    decimal: str | None = None,
) -> Iterator[Rows]:
    """Yield the rows of delimited text on standard input, or a binary `file`, in bounded memory.

    `columns` chooses by name or number from 1; the default is every column that is not text. After the
    first few lines, a row is yielded as soon as its line ends.
    """
    options = reader.format_options(missing, decimal=decimal)
    parser = None
    head: list[str] = []
    for lines in _arrivals(file or sys.stdin.buffer):
        if parser is None:
            head += lines
            more = bool(lines) and len(head) < layout.HEAD_ROWS
            try:
                parser = Parser(head[: layout.HEAD_ROWS], options)
            except DataError:
                if not more:
                    raise
                continue
            lines = head[parser.layout.start :]
            if more and sum(line.lstrip(' \t"+-.,;')[:1].isdigit() for line in lines) < _SETTLED_LINES:
                parser = None
                continue
        if not lines:
            return
        parser.add(lines)
        table = parser.body.table()
        chosen = [k for k, column in enumerate(table.columns) if column.kind != "text"]
        chosen = chosen if columns is None else choose.named(table, columns)
        parts = [without_sentinels(table.columns[k].values, options) for k in chosen]
        if len(parts[0]):
            yield Rows(choose.labels(table, chosen), np.column_stack([_seconds(part) for part in parts]))


def _seconds(values: np.ndarray) -> np.ndarray:
    raw, per_unit = clock.counts(values)
    return np.where(np.isnan(values), np.nan, raw / per_unit)


def _arrivals(file: Any) -> Iterator[list[str]]:
    """The complete lines of each read, and then an empty list."""
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder("utf-8-sig")("replace"), True)
    rest = ""
    while data := file.read1(1 << 18):
        *lines, rest = (rest + decoder.decode(data)).split("\n")
        if lines:
            yield lines
    if rest := rest + decoder.decode(b"", True):
        yield [rest]
    yield []
