"""The text of a table's cells, as numbers and times."""

import datetime
import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from symgen.errors import DataError
from symgen.mdb.arrays import naive
from symgen.mdb.table import Options

EMPTY, NUMBER, DATE, CLOCK, TEXT = "empty", "number", "date", "clock", "text"
MISSING_WORDS = ("NA", "N/A", "n/a", "na", "#N/A", "NaT", "null", "NULL", "None", "<NA>", "-", "--", "?", ".")

_SPACES = " \u00a0\u202f'\u2019"  # all used between thousands
_GROUPED = {
    mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}([{other}{_SPACES}]\d{{3}})+([{mark}]\d*)?")
    for mark, other in (".,", ",.")
}
_NUMBER = re.compile(r"[+\-\u2212]?((\d+([.,]\d+)?\.?|[.,]\d+)([ed][+\-\u2212]?\d+)?|nan|inf(inity)?)", re.I)
_CLOCK = r"(\d{1,4}):(\d\d):(\d\d(?:\.\d+)?)"
_TIME_OF_DAY = r"\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?"
_DAY = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){1,2}|\d\d?[- ][a-z]{3}[- ]\d{4}|\d{4}-\d\d"
_DATE = re.compile(rf"({_DAY})([t ]{_TIME_OF_DAY}( ?(z|utc|[+-]\d\d(:?\d\d)?))?)?", re.I)
_IS_CLOCK = re.compile(f"{_CLOCK}|{_TIME_OF_DAY}", re.I)
_DAY_FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d.%m.%y", "%d %b %Y", "%d-%b-%Y"),
    *("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d-%m-%Y", "%m-%d-%Y"),
)
_TIME_FORMATS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")

Where = Callable[[int], str]


def kind(cell: str, options: Options) -> str:
    """What a stripped cell looks like."""
    if _NUMBER.fullmatch(cell):
        return NUMBER
    if not cell or cell in MISSING_WORDS or cell in options.missing:
        return EMPTY
    if _DATE.fullmatch(cell) or (options.date_format and _strptime([cell], options.date_format)):
        return DATE
    if _IS_CLOCK.fullmatch(cell):
        return CLOCK
    return NUMBER if any(pattern.fullmatch(cell) for pattern in _GROUPED.values()) else TEXT


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark that these cells prove, if any: 1,5 proves a comma, and 1,500 proves nothing."""
    for cell in cells:
        if "." in cell or "," in cell:
            readings = [mark for mark in ".," if _number(cell, mark) is not None]
            if len(readings) == 1:
                return readings[0]
    return None


def numbers(cells: Sequence[str], usual_mark: str | None, options: Options, where: Where) -> np.ndarray:
    """A column as float64, with NaN where a cell is empty. `usual_mark` is the rest of the file's."""
    if usual_mark != ",":
        try:
            return np.array([cell or "nan" for cell in cells], np.float64)
        except ValueError:
            pass
    cells = [cell.strip() for cell in cells]
    mark = options.decimal or decimal_mark(cells)
    if mark is None:
        mark = usual_mark or "."
        for row, cell in enumerate(cells):
            if ("," if mark == "." else ".") in cell and _number(cell, mark) is not None:
                raise DataError(
                    f"{where(row)} is '{cell}', where the mark may separate decimals or thousands; "
                    "give decimal as ',' or '.'"
                )
    values = np.full(len(cells), np.nan)
    for row, cell in enumerate(cells):
        value = _number(cell, mark)
        if value is not None:
            values[row] = value
        elif kind(cell, options) != EMPTY:
            raise DataError(
                f"{where(row)} is {cell[:40]!r}, which is not a number; correct it, or name it as missing"
            )
    return values


def times(cells: Sequence[str], options: Options, where: Where) -> np.ndarray:
    """A column of dates as datetime64 (in UTC if they name a zone), or of h:m:s as timedelta64."""
    cells = [cell.strip() for cell in cells]
    absent = {"", *MISSING_WORDS, *options.missing}
    rows = [row for row, cell in enumerate(cells) if cell not in absent]
    present = [cells[row] for row in rows]
    if not present:
        raise DataError(f"{where(0)} and the cells below it hold no time")
    found = None if options.date_format else _iso(present)
    if found is None:
        found = _durations(present)
    if found is None:
        found = _written_dates(present, options.date_format, lambda index: where(rows[index]))
    values = np.full(len(cells), "NaT", found.dtype)
    values[rows] = found
    return values


def _number(cell: str, mark: str) -> float | None:
    cell = cell.replace("\u2212", "-")
    other = "," if mark == "." else "."
    if _GROUPED[mark].fullmatch(cell):
        cell = re.sub(f"[{other}{_SPACES}]", "", cell)
    elif other in cell:
        return None
    try:
        return float(cell.replace(",", ".").replace("D", "e").replace("d", "e"))
    except ValueError:
        return None


def _iso(cells: list[str]) -> np.ndarray | None:
    plain = re.compile(r"\d{4}-\d\d(-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,9})?)?)?)?", re.ASCII)
    zoneless = [cell.removesuffix("Z").removesuffix(" UTC") for cell in cells]
    try:
        if all(map(plain.fullmatch, zoneless)):
            return np.array(zoneless, "datetime64")
        return np.array([naive(datetime.datetime.fromisoformat(cell)) for cell in cells], "datetime64[us]")
    except (ValueError, OverflowError):
        return None


def _durations(cells: list[str]) -> np.ndarray | None:
    parts = [match for cell in cells if (match := re.fullmatch(_CLOCK, cell))]
    if len(parts) < len(cells):
        return None
    nanoseconds = [(int(p[1]) * 60 + int(p[2])) * 60 * 10**9 + round(float(p[3]) * 1e9) for p in parts]
    return np.array(nanoseconds, "timedelta64[ns]")


def _strptime(cells: list[str], pattern: str) -> list[datetime.date]:
    """The dates, up to the first cell that does not match."""
    dates = []
    for cell in cells:
        try:
            dates.append(naive(datetime.datetime.strptime(cell, pattern)))
        except (ValueError, OverflowError, re.error):
            break
    return dates


def _written_dates(cells: list[str], date_format: str | None, where: Where) -> np.ndarray:
    patterns = [date_format] if date_format else [d + t for d in _DAY_FORMATS for t in _TIME_FORMATS]
    readings = {pattern: _strptime(cells, pattern) for pattern in patterns}
    complete = {pattern: dates for pattern, dates in readings.items() if len(dates) == len(cells)}
    if not complete:
        row = max(map(len, readings.values()))
        row = row or next(
            (k for k, cell in enumerate(cells) if kind(cell, Options()) != kind(cells[0], Options())), 0
        )
        raise DataError(
            f"{where(row)} is {cells[row][:40]!r}, which is not a date and time in a known form; "
            "correct it, or give a date_format such as '%d/%m/%Y %H:%M'"
        )
    first, *others = complete.values()
    if any(dates != first for dates in others):
        choices = " or ".join(f"'{pattern}'" for pattern in complete)
        raise DataError(
            f"{where(0)} is '{cells[0]}', with either the day or the month first; "
            f"give date_format as {choices}"
        )
    return np.array(first, "datetime64[us]")
