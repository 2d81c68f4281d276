"""Which columns of a table are the time, the inputs and the outputs."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from symgen.errors import DataError, suggest
from symgen.mdb.table import Column, Table, pick
from symgen.mdb.units import seconds_in

_HEAD = 4096  # samples that show what a column is like
_TIME = re.compile(r"(elapsed ?|date ?)?time( ?stamp)?( ?[mun]?s(ec)?)?|date|epoch|mjd|zeit|x value")
_PERHAPS_TIME = re.compile(
    r"t|ts|t [mun]?s|[bh]?jd|year|temps|x axis|millis|micros|tout|.*\b(time|timestamp|elapsed|epoch)\b.*"
)
_COUNTER = re.compile(
    r"|index( level 0)?|idx|[iknx]|no|nr|row|samples?( (number|no|index))?|scan|seq(uence)?"
)


class Choice(NamedTuple):
    """Indices of columns, from 0."""

    t: int | None
    y: list[int]
    u: list[int]
    yerr: list[int]


def choose(table: Table, y: Any, u: Any, t: Any, yerr: Any, has_dt: bool) -> Choice:
    """Resolve the user's choices, and make those that were left open if they are clear."""
    roles = {role: named(table, given) for role, given in (("y", y), ("u", u), ("yerr", yerr), ("t", t))}
    if len(roles["t"]) > 1:
        raise DataError("t takes one column")
    if not roles["y"]:
        known = table.roles or _conventional(table)
        taken = {index for indices in roles.values() for index in indices}
        for role in ("y", "u", "yerr") if known.get("y") else ():
            roles[role] = roles[role] or [index for index in known.get(role, []) if index not in taken]
    used = [index for indices in roles.values() for index in indices]
    for index in roles["y"] + roles["u"] + roles["t"]:
        if used.count(index) > 1:
            raise DataError(f"column {describe(table, [index])} is chosen twice")
    free = [k for k, column in enumerate(table.columns) if k not in used and column.kind != "text"]

    time = roles["t"][0] if roles["t"] else None
    clocks = [] if roles["y"] and (has_dt or roles["t"]) else time_columns(table, free, bool(table.dt))
    if time is None and not has_dt:
        if len(clocks) == 1:
            time = clocks[0]
        elif clocks and not table.dt:
            raise DataError(f"columns {describe(table, clocks)} could each be the time; choose one with t")
        elif not table.dt:
            raise DataError(
                "the sample times are unknown: give the interval dt, or a column as t (or as f, "
                f"for data by frequency); {listing(table)}"
            )
    outputs = roles["y"] or _output(table, [index for index in free if index not in clocks])
    return Choice(time, outputs, roles["u"], roles["yerr"])


def named(table: Table, given: Any) -> list[int]:
    """The columns meant by a name, a number from 1, or a list of these."""
    if given is None:
        return []
    columns = table.columns
    found = []
    for choice in given if isinstance(given, Iterable) and not isinstance(given, str) else [given]:
        if isinstance(choice, bool) or not isinstance(choice, str | int | np.integer):
            raise DataError(f"a column is chosen by its name or its number from 1, not by {choice!r:.40}")
        group = [k for k, column in enumerate(columns) if column.group and column.group == choice]
        # Headings come first, so that 'v (mV)' can be told from 'v (V)'; a number is tried last.
        spellings = [[c.heading for c in columns], [c.name for c in columns], [_leaf(c) for c in columns]]
        names = next(
            (s for s in spellings if str(choice).strip().casefold() in map(str.casefold, s)), spellings[0]
        )
        index = group[0] if group else pick(choice if isinstance(choice, str) else int(choice), names)
        if index is None:
            hint = suggest(choice, [column.name for column in columns if column.name])
            raise DataError(
                f"there is no column '{choice}'; {listing(table)}"
                + (f"; {hint}" if hint.endswith("?") else "")
            )
        found += group or [index]
    return found


def labels(table: Table, indices: list[int]) -> tuple[str, ...]:
    """Distinct names for these columns."""
    names = [table.columns[index].name for index in indices]
    return tuple(
        name if name and names.count(name) == 1 else f"column{k + 1}" for k, name in zip(indices, names)
    )


def describe(table: Table, indices: list[int]) -> str:
    return ", ".join(
        f"'{table.columns[k].heading}'" if table.columns[k].heading else str(k + 1) for k in indices
    )


def listing(table: Table) -> str:
    columns = table.columns
    if not any(column.heading for column in columns):
        return f"the columns have no names and are numbered 1 to {len(columns)}"
    shown = [f"{k} {column.heading[:60]!r}" for k, column in enumerate(columns[:60], 1) if column.heading]
    return (
        "the columns are "
        + ", ".join(shown)
        + (f" and {len(columns) - 60} more" if len(columns) > 60 else "")
    )


def _leaf(column: Column) -> str:
    return column.name.rpartition("/")[2]


def _key(column: Column) -> str:
    return " ".join(
        re.findall(r"[^\W_]+", _leaf(column).lower() if "/" in column.name[:-3] else column.name.lower())
    )


def _conventional(table: Table) -> dict[str, list[int]]:
    """The roles of columns named as `write` names them (t, u, y1, y2, yerr), if all are named so."""
    roles: dict[str, list[int]] = {}
    for index, column in enumerate(table.columns):
        match = re.fullmatch(r"(yerr|y|u)\d*|t|time", column.group or column.name)
        if not match:
            return {}
        roles.setdefault(match[1], []).append(index)
    return roles


def _steps(column: Column) -> np.ndarray:
    """The first differences at the head of a column; none if it cannot be read."""
    try:
        head = column.values[:_HEAD]
    except DataError:
        return np.empty(0)
    if head.dtype.kind not in "fiu":
        return np.empty(0)
    with np.errstate(over="ignore"):
        return np.diff(head[np.isfinite(head)].astype(float))


def _counts_rows(column: Column) -> bool:
    if not _COUNTER.fullmatch(_key(column)) or len(steps := _steps(column)) < 2:
        return False
    return bool((steps == 1).all() and column.values[0] in (0, 1))


def time_columns(table: Table, free: list[int], stated: bool) -> list[int]:
    """The columns with the best claim to be the time: by type or name, then by name and shape, then shape."""
    columns = table.columns
    certain = [k for k in free if columns[k].kind == "time" or _TIME.fullmatch(_key(columns[k]))]
    if certain:
        return [k for k in certain if varies(columns[k])] or ([] if stated else certain[:1])
    likely = []
    for index in free:
        column = columns[index]
        if column.name == "T" and not seconds_in(column.unit):
            continue  # more often a temperature
        if _PERHAPS_TIME.fullmatch(_key(column)) or seconds_in(column.unit or _key(column)):
            steps = _steps(column)
            if column.name == "t" or ((steps > 0).any() and (steps >= 0).mean() > 0.9):
                likely.append(index)
    filled = [k for k in free[:2] if len(_steps(columns[k])) and not _counts_rows(columns[k])]
    if likely or not filled or len(columns) < 2 or filled[0] > 1 or columns[filled[0]].name[:1] in ("u", "y"):
        return likely
    if columns[filled[0]].unit:  # a unit of time would have shown above
        return []
    steps = _steps(columns[filled[0]])
    typical = np.sort(steps)[len(steps) // 2]
    regular = 0 < typical < np.inf and (np.abs(steps / 2 - typical / 2) < typical / 8).mean() > 0.8
    return filled[:1] if regular else []


def varies(column: Column) -> bool:
    """Whether a column holds two different values. One with a fault in it may, so it counts."""
    try:
        values = column.values
    except DataError:
        return True
    first = None
    for start in range(0, len(values), 16 * _HEAD):
        block = values[start : start + 16 * _HEAD]
        block = block[block == block]
        if len(block):
            first = block[0] if first is None else first
            if (block != first).any():
                return True
    return False


def _output(table: Table, free: list[int]) -> list[int]:
    free = [index for index in free if table.columns[index].kind == "number"]
    if len(free) > 1:
        free = [k for k in free if varies(table.columns[k]) and not _counts_rows(table.columns[k])]
    if not free:
        raise DataError(f"no column is left that varies and could be the output; {listing(table)}")
    if len(free) > 1:
        raise DataError(f"{len(free)} columns could be the output, so choose with y; {listing(table)}")
    return free
