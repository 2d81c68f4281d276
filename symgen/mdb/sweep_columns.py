"""Whether a table holds frequency data, and which of its columns are which."""

from typing import Any

import numpy as np

from symgen.errors import DataError
from symgen.mdb import choose, headings
from symgen.mdb.table import Column, Table

FORMS = (("response",), ("real", "imag"), ("magnitude", "phase"), ("density",))
HOW = "real and imag, magnitude and phase, a complex response, or density"


def holds_sweep(table: Table, signals: list[Any]) -> bool:
    """Whether a table with no chosen time is by frequency. `signals` are the user's y and u."""
    if "f" in table.roles:
        return True
    claims = [headings.claim_to_frequency(column) for column in table.columns]
    if not any(claims) and not _is_geometric(table.columns[0]):
        return False
    chosen = [index for given in signals for index in choose.named(table, given)]
    axes = [k for k in _axes(table) if k not in chosen]
    if not axes or len(table.columns) < 2:
        return False
    swept = _is_swept(table.columns[axes[0]])
    if not chosen and (swept or claims[axes[0]] == 1) and any(_found(table, form, axes) for form in FORMS):
        return True
    free = [k for k, column in enumerate(table.columns) if k not in chosen and column.kind != "text"]
    if claims[axes[0]] == 1 or set(choose.time_columns(table, free, bool(table.dt))) - set(axes):
        return False
    return not table.dt or (swept and axes[0] == 0)


def roles(table: Table, given: dict[str, Any]) -> dict[str, list[int]]:
    """The columns of `f`, `std` and one of the FORMS: those that were chosen, and the rest if it is clear."""
    chosen = {role: named for role, names in given.items() if (named := choose.named(table, names))}
    if not any(role in chosen for form in FORMS for role in form):
        chosen = {role: known for role, known in table.roles.items() if role in given} | chosen
    used = [index for indices in chosen.values() for index in indices]
    for index in used:
        if used.count(index) > 1:
            raise DataError(f"column {choose.describe(table, [index])} is chosen twice")
    axes = chosen.get("f") or [k for k in _axes(table) if k not in used]
    if len(axes) > 1 and "f" not in chosen and _are_one_axis(table, axes):
        axes = axes[:1]
    if len(axes) != 1:
        raise DataError(f"choose one column as the frequency, with f; {choose.listing(table)}")
    forms = [form for form in FORMS if any(role in chosen for role in form)]
    if len(forms) > 1:
        raise DataError(f"give only one of these: {HOW}")
    for form in forms or FORMS:
        if all(role in chosen for role in form):
            if len({len(chosen[role]) for role in form}) > 1:
                raise DataError(f"{' and '.join(form)} must list equally many columns")
            return chosen | {"f": axes}
        if found := _found(table, form, axes + chosen.get("std", []), chosen):
            return chosen | found | {"f": axes}
    if forms:
        raise DataError(f"give both {' and '.join(forms[0])}; {choose.listing(table)}")
    aside = "" if table.columns[axes[0]].heading or "f" in chosen else " (if it is the time, give it as t)"
    raise DataError(
        f"column {choose.describe(table, axes)} is a frequency{aside}, so choose the columns of {HOW}; "
        f"a magnitude alone is not a response; {choose.listing(table)}"
    )


def _axes(table: Table) -> list[int]:
    """The columns with the best claim to be the frequency."""
    claims = [headings.claim_to_frequency(column) for column in table.columns]
    if not any(claims):
        return [0] if _is_geometric(table.columns[0]) else []
    best = [k for k, claim in enumerate(claims) if claim == max(claims)]
    return [k for k in best if _is_swept(table.columns[k])] or best


def _are_one_axis(table: Table, axes: list[int]) -> bool:
    """Whether these columns repeat the same frequencies, perhaps in other units."""
    first, *others = (_head(table.columns[k]) for k in axes)
    return len(first) > 1 and all(
        len(other) == len(first)
        and np.allclose(other * first.max(), first * other.max(), rtol=1e-3, atol=0)
        and (table.columns[k].unit != table.columns[axes[0]].unit or np.array_equal(other, first))
        for k, other in zip(axes[1:], others)
    )


def _found(
    table: Table, form: tuple[str, ...], taken: list[int], chosen: dict[str, list[int]] | None = None
) -> dict[str, list[int]]:
    """The columns that the headings give to this form, paired by the signal that they name."""
    free = [k for k in range(len(table.columns)) if k not in taken]
    if form == ("response",):
        found = [k for k in free if _is_complex(table.columns[k])]
        return {"response": found} if found else {}
    parsed = {k: headings.parse(table.columns[k]) for k in free if table.columns[k].kind == "number"}
    sides = [(chosen or {}).get(role) or [k for k in parsed if parsed[k].role == role] for role in form]
    if form == ("density",) and any(heading.role == "phase" for heading in parsed.values()):
        return {}  # a gain in V/Hz, or a cross spectrum
    if len(form) == 1 or not all(sides):
        return dict(zip(form, sides)) if all(sides) else {}
    if not parsed.keys() >= {*sides[0], *sides[1]}:
        return {}
    pairs = [(a, b) for a in sides[0] for b in sides[1] if parsed[a].signal == parsed[b].signal]
    if not pairs and len(sides[0]) == len(sides[1]) == 1:
        a, b = sides[0][0], sides[1][0]
        pairs = [] if parsed[a].signal and parsed[b].signal else [(a, b)]
    # A potentiostat adds the admittance to the impedance, and an oscilloscope its drive's constant amplitude.
    pairs = [pair for pair in pairs if parsed[pair[0]].signal == "z"] or pairs
    pairs = [pair for pair in pairs if choose.varies(table.columns[pair[0]])] or pairs
    found_sides = [list(side) for side in zip(*pairs)]
    if len({index for pair in pairs for index in pair}) < 2 * len(pairs):
        return {}
    complete = all((chosen or {}).get(role, side) == side for role, side in zip(form, found_sides))
    return dict(zip(form, found_sides)) if complete else {}


def _head(column: Column) -> np.ndarray:
    """The first finite values of a column; none if it does not hold real numbers."""
    try:
        head = column.values[:4096]
    except DataError:
        return np.empty(0)
    if head.dtype.kind == "c" and not head.imag.any():
        head = head.real
    return head[np.isfinite(head)].astype(float) if head.dtype.kind in "fiu" else np.empty(0)


def _is_complex(column: Column) -> bool:
    try:
        return column.values.dtype.kind == "c" and bool(column.values.imag.any())
    except DataError:
        return False


def _is_swept(column: Column) -> bool:
    """Whether it mostly moves one way, as a sweep or several do, and a measured frequency does not."""
    head = _head(column)
    steps = np.sign(np.diff(head))
    if not steps.any() or head.min() == head.max():
        return False
    return bool(abs(steps[steps != 0].mean()) > 0.6)


def _is_geometric(column: Column) -> bool:
    """Whether a column with no heading grows or shrinks by a constant factor."""
    if column.heading or len(head := _head(column)) < 5 or head.min() <= 0:
        return False
    if 1 / 1.05 < head[-1] / head[0] < 1.05:
        return False
    head = head[:: len(head) // 64 + 1]
    with np.errstate(all="ignore"):
        line = np.linspace(0, 1, len(head))
        curved, straight = (abs((x - x[0]) / (x[-1] - x[0]) - line).max() for x in (np.log(head), head))
    return bool(curved < 0.1 * straight)
