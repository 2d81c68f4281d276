"""What every file format is reduced to: named columns, and what the file says about time."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from symgen.errors import DataError

_NAME_AND_UNIT = re.compile(r"(.*\S)\s*(?:[(（]([^()（）]*)[)）]|\[([^\[\]]*[^\[\]\d][^\[\]]*)\])", re.DOTALL)


class Options(NamedTuple):
    """The options of `read` that concern the file's format. `missing` holds the sentinels as text."""

    missing: frozenset[str] = frozenset()
    sheet: str | int | None = None
    skip: int = 0
    decimal: str | None = None
    date_format: str | None = None
    encoding: str = "utf-8-sig"
    blank_is_missing: bool | None = None  # of a blank line in a single column; None if that is unknown


class Column:
    """A column of a file. Its values are loaded, and faults in them raised, only when it is used.

    `heading` is the name as the file has it, or "". `group` names the matrix that it belongs to.
    """

    def __init__(
        self,
        heading: str,
        source: np.ndarray | Callable[[], np.ndarray],
        kind: str = "number",  # or "time" for dates and durations, or "text"
        unit: str = "",
        group: str = "",
    ) -> None:
        self.heading, self.kind, self.group, self._source = heading, kind, group, source
        self.name, self.unit = split_unit(heading)
        self.unit = self.unit or unit

    @cached_property
    def values(self) -> np.ndarray:
        return self._source() if callable(self._source) else self._source


@dataclass
class Table:
    """`dt` and `t0` are set if the file states them, and `dt_origin` says where. `where` names a row."""

    columns: list[Column]
    dt: float | None = None
    dt_origin: str = ""
    t0: float = 0.0
    where: Callable[[int], str] = lambda row: f"row {row + 1}"
    notes: list[str] = field(default_factory=list)
    time_unit: str = ""  # of `dt`
    roles: dict[str, list[int]] = field(default_factory=dict)  # known columns, from 0, by their option


def split_unit(heading: str) -> tuple[str, str]:
    """'Time (s)' and 'Time [s]' give ('Time', 's')."""
    match = _NAME_AND_UNIT.fullmatch(heading) if len(heading) < 200 else None
    return (match[1], match[2] or match[3] or "") if match else (heading, "")


def refusal(message: str) -> Callable[[], np.ndarray]:
    """The source of a column that cannot be used."""

    def refuse() -> np.ndarray:
        raise DataError(message)

    return refuse


def pick(choice: str | int, names: list[str]) -> int | None:
    """The index of a name, in any letter case if that is unique, or else of a number counted from 1."""
    if isinstance(choice, str):
        for key in (str.strip, lambda name: name.strip().casefold()):
            found = [index for index, name in enumerate(names) if name and key(name) == key(choice)]
            if len(found) > 1:
                numbers = " and ".join(str(index + 1) for index in found)
                raise DataError(f"'{choice}' names numbers {numbers}; choose one by its number")
            if found:
                return found[0]
        if not (choice.strip().isdecimal() and len(choice) < 10):
            return None
    return int(choice) - 1 if 1 <= int(choice) <= len(names) else None
