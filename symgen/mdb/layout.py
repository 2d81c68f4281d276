"""Finding the table in the first rows of a file: where it starts, and what its columns are called."""

import re
from collections import Counter
from dataclasses import dataclass

from symgen.errors import DataError
from symgen.mdb import cells, metadata
from symgen.mdb.cells import CLOCK, DATE, EMPTY, NUMBER, TEXT
from symgen.mdb.table import Options
from symgen.mdb.units import seconds_in

HEAD_ROWS = 500  # the table must show itself within this many rows
COUNT = "count"  # whole numbers too long for a float, such as nanoseconds since 1970
VALUES = (NUMBER, DATE, CLOCK)

_COMMENT = re.compile(r"(#(?!N/A|[A-Z/0]+[!?])|%|//|!)+\s*")
_UNIT = re.compile(
    r"[(\[].*[)\]]|[-1%]|°.?|sequence|volts?|amp(ere)?s?|deg.*|units?"
    r"|[kmuµn]?(v|a|w|n|g|m|k|pa|hz|rad|bar)(/\S+)?",
    re.IGNORECASE,
)
_FREQUENCY_UNIT = re.compile(r".?hz|rad/s", re.IGNORECASE)
_RESPONSE_UNIT = re.compile(r"#|\ufffd|.?(hz|ohms?|Ω)|db\w?|.*/.*hz.*", re.IGNORECASE)

Row = list[str]


@dataclass(frozen=True)
class Layout:
    """`start` indexes the first row of data. Each column has a kind, a heading and a unit."""

    start: int
    kinds: list[str]
    headings: list[str]
    units: list[str]
    anchors: list[int]  # the columns in which a typical row has a value
    mark: str | None  # the decimal mark, where the first rows prove it
    dt: float | None
    dt_name: str
    t0: float
    time_unit: str  # of `dt`, if the file states it


def is_comment(row: Row) -> bool:
    return bool(row and _COMMENT.match(row[0].lstrip()))


def find(rows: list[Row], options: Options, delimiter: str | None) -> Layout:
    """Lay out rows of cells. `delimiter` is None where spaces separate them."""
    rows = [[cell.strip() for cell in row] for row in rows]
    kinds = [[] if is_comment(row) else [cells.kind(cell, options) for cell in row] for row in rows]
    shapes = Counter(tuple(row) for row in kinds if any(kind in VALUES for kind in row))
    if not shapes:
        raise DataError("there are no rows of numbers" if any(map(any, rows)) else "the file is empty")
    typical = max(shapes, key=lambda shape: shapes[shape] * sum(kind in VALUES for kind in shape))
    anchors = [column for column, kind in enumerate(typical) if kind in VALUES]
    start = _first_data_row(rows, kinds, anchors)

    body = [(row, row_kinds) for row, row_kinds in zip(rows[start:], kinds[start:]) if row_kinds]
    preamble = [_uncommented(row) for row in rows[:start] if any(row)]
    headings, units = _headings(preamble, typical, anchors, delimiter is None)
    width = max(len(typical), len(headings))
    numeric = (cell for row, shape in body[:100] for cell, kind in zip(row, shape) if kind == NUMBER)
    mark = options.decimal or cells.decimal_mark(numeric)
    if mark is None and delimiter == ";" and any("," in cell for row, _ in body for cell in row):
        mark = ","
    one_heading = not headings and preamble and len(preamble[-1]) == 1 and typical == (NUMBER, NUMBER)
    if delimiter == "," and one_heading and not mark and all(row[-1].isdigit() for row, _ in body):
        raise DataError(
            f"'{','.join(body[0][0])}' under one heading may be one number or two; give decimal as ',' or '.'"
        )

    facts = list(
        metadata.header_facts([[" ".join(row)] for row in preamble] if delimiter is None else preamble, mark)
    )
    dt, dt_name, time_unit = metadata.stated_interval(facts)
    t0 = next((value for name, value, unit in facts if name == "Start" and not unit), 0.0)
    return Layout(
        start,
        [_column_kind(body, column, column in anchors) for column in range(width)],
        headings + [""] * (width - len(headings)),
        (units + [""] * width)[:width],
        anchors,
        mark,
        dt,
        dt_name,
        t0 if dt_name == "Increment" else 0.0,
        time_unit,
    )


def _first_data_row(rows: list[Row], kinds: list[list[str]], anchors: list[int]) -> int:
    def tally(index: int) -> tuple[int, int]:
        found = [kinds[index][column] for column in anchors if column < len(kinds[index])]
        return sum(kind in VALUES for kind in found), found.count(TEXT)

    def full(index: int) -> bool:
        return len(kinds[index]) > anchors[-1]

    start = next(k for k in range(len(rows)) if full(k) and tally(k)[0] and not tally(k)[1])
    if _numbered_headings(rows[start], rows[start + 1 :]):
        return start + 1
    # The rows just above may be data too, with cells missing or mistyped; they must not pass for headings.
    for index in reversed(range(start)):
        values, texts = tally(index)
        if not kinds[index]:
            continue
        headed = any(full(k) and tally(k)[1] and not tally(k)[0] for k in range(max(0, index - 3), index))
        if texts:
            words = " ".join(cell for cell, kind in zip(rows[index], kinds[index]) if kind == TEXT)
            stated = metadata.stated_interval(metadata.header_facts([rows[index]], None))[0]
            mistyped = re.search(r"(?<![^\W\d])(?<!\d)\d|^#", words) and not words.endswith(":")
            if full(index) and re.fullmatch(r"[\W\d]*\d[.,]\d[\W\d]*", words[:200]):
                is_data = True  # numbers in some other notation
            elif len(anchors) == 1:
                is_data = headed and bool(re.search(r"\d[.,]\d", words)) and len(words) < 16
            else:
                leads = full(index) and headed and kinds[index][anchors[0]] in VALUES
                is_data = leads or (full(index) and values >= texts and bool(headed or mistyped))
            if stated or not is_data:
                break
        elif not values:
            if any(rows[index]) and all(cell in ("-", "--", "") for cell in rows[index]):
                break
        elif not headed and values < 2:  # a lone count above the table
            break
        start = index
    return start


def _numbered_headings(row: Row, below: list[Row]) -> bool:
    """Whether this is the 0,1,2 that pandas writes above columns without names."""
    names = row[1:] if not row[0] else row
    if names != [str(k) for k in range(len(names))] or not below:
        return False
    if not row[0]:
        return below[0][:1] == ["0"]
    values = [cell for other in below for cell in other]
    floats = all("." in cell or "e" in cell for cell in values if cell)
    return floats and (len(row) > 2 or any(cell.endswith(".0") or len(cell) > 15 for cell in values))


def _uncommented(row: Row) -> Row:
    if not is_comment(row):
        return row
    first = _COMMENT.sub("", row[0], count=1)
    return [first, *row[1:]] if first else row[1:] or [""]


def _headings(
    preamble: list[Row], typical: tuple[str, ...], anchors: list[int], spaced: bool
) -> tuple[Row, Row]:
    """The names and units of the columns, from the last rows above the data that span them."""
    spanning: list[Row] = []
    for row in reversed(preamble):
        if all(re.fullmatch(r"[-=_*]{2,}", cell) for cell in row):
            continue
        if spaced:
            row = (
                re.findall(r"\S+(?: [(\[]\S*[)\]](?!\S))?", " ".join(row)) if len(row) > len(typical) else row
            )
            if typical[:2] == (DATE, CLOCK) and len(row) == len(typical) - 1:
                row = [row[0], "", *row[1:]]
        if len(row) <= anchors[-1] or (spaced and len(row) != len(typical)) or len(spanning) == 3:
            break
        if metadata.stated_interval(metadata.header_facts([row], None))[0] and len(row) <= 2:
            break
        spanning.append([re.sub(r"^'(?=[=+@-])", "", cell) for cell in row])
    if not spanning:
        return [], []
    last = spanning[0]
    units = [last[k] for k in anchors if last[k]]
    known = sum(bool(_UNIT.fullmatch(unit) or seconds_in(unit)) for unit in units)
    if any(map(_FREQUENCY_UNIT.fullmatch, units)):
        known += sum(bool(_RESPONSE_UNIT.fullmatch(unit)) for unit in units if not _UNIT.fullmatch(unit))
    if len(spanning) > 1 and 2 * known >= len(units) and all(spanning[1][k] for k in anchors[1:] or anchors):
        return spanning[1], [unit.strip("()[]") for unit in last]
    return last, []


def _column_kind(body: list[tuple[Row, list[str]]], column: int, anchor: bool) -> str:
    found = [
        (row[column], shape[column]) for row, shape in body if column < len(row) and shape[column] != EMPTY
    ]
    counts = Counter(kind for _, kind in found if not (anchor and kind == TEXT))
    kind = counts.most_common(1)[0][0] if counts else NUMBER
    if kind == NUMBER and found and all(cell.isdecimal() and 15 < len(cell) < 20 for cell, _ in found):
        return COUNT
    return kind
