"""Say which parameters a model's structure cannot separate.

Ranks are taken at a random point, exactly, in arithmetic modulo a prime: no tolerance is involved.
"""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from symgen.spec.facts import Facts

PRIME = 2**31 - 1


def echelon(matrix: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """The non-zero rows of the reduced row echelon form, and their pivot columns."""
    rows = np.array(matrix, np.int64) % PRIME
    pivots: list[int] = []
    for column in range(rows.shape[1]):
        top = len(pivots)
        found = np.flatnonzero(rows[top:, column])
        if found.size:
            rows[[top, top + found[0]]] = rows[[top + found[0], top]]
            pivot = rows[top] * pow(int(rows[top, column]), -1, PRIME) % PRIME
            rows = (rows - rows[:, column, None] * pivot) % PRIME
            rows[top] = pivot
            pivots.append(column)
    return rows[: len(pivots)], pivots


def null_space(matrix: np.ndarray) -> np.ndarray:
    """Rows that span the vectors which `matrix` maps to zero."""
    rows, pivots = echelon(matrix)
    others = [column for column in range(rows.shape[1]) if column not in pivots]
    basis = np.eye(rows.shape[1], dtype=np.int64)[others]
    basis[:, pivots] = -rows[:, others].T % PRIME
    return basis


def _fractions(row: np.ndarray) -> list[Fraction] | None:
    """The small fractions that these residues stand for, if they all do."""
    result = []
    for residue in row.tolist():
        tops = ((residue * bottom + 200) % PRIME - 200 for bottom in range(1, 49))
        found = next((Fraction(top, bottom) for bottom, top in enumerate(tops, 1) if top <= 200), None)
        if found is None:
            return None
        result.append(found)
    return result


def _moving_only(facts: Facts, columns: list[int]) -> np.ndarray:
    """The symmetries that move nothing but `columns`, in echelon form over those columns."""
    if not facts.symmetries:
        return np.zeros((0, len(columns)), np.int64)
    basis = np.array(facts.symmetries)
    held = [column for column in range(basis.shape[1]) if column not in columns]
    rows, pivots = echelon(basis[:, held + columns])
    return rows[[pivot >= len(held) for pivot in pivots]][:, len(held) :]


def noise_scale(facts: Facts, count: int, movable: Sequence[int]) -> list[float] | None:
    """Exponents k for which theta * x^k multiplies all noise by x and changes nothing else."""
    rows = _moving_only(facts, [count, *movable])
    powers = _fractions(rows[0]) if len(rows) and rows[0, 0] else None
    if powers is None:
        return None
    by_index = dict(zip(movable, powers[1:]))
    return [float(by_index.get(index, 0)) for index in range(count)]


def on_a_ridge(facts: Facts, index: int, others: Sequence[int]) -> bool:
    """Whether `others` can make up for any change in one parameter."""
    return bool(_moving_only(facts, [index, *others])[:, 0].any())


def listed(words: Sequence[str]) -> str:
    return words[0] if len(words) == 1 else f"{', '.join(words[:-1])} and {words[-1]}"


def _product(names: Sequence[str], powers: list[Fraction]) -> str:
    common = math.lcm(*(power.denominator for power in powers))
    whole = [int(power * common) for power in powers]
    top, bottom = (
        [name if k * sign == 1 else f"{name}^{k * sign}" for name, k in zip(names, whole) if k * sign > 0]
        for sign in (1, -1)
    )
    return "*".join(top) + "".join(f"/{factor}" for factor in bottom)


def ridges(facts: Facts, names: Sequence[str], free: Sequence[int]) -> list[str]:
    """One sentence for each group of free parameters that no data could separate."""
    return describe(_moving_only(facts, list(free)), [names[index] for index in free])


def describe(rows: np.ndarray, names: Sequence[str]) -> list[str]:
    """Put into words the directions, in the logarithms of `names`, along which nothing changes."""
    groups: list[set[int]] = []
    for row in rows:
        members = set(np.flatnonzero(row).tolist())
        touching = [group for group in groups if group & members]
        groups = [group for group in groups if group not in touching] + [members.union(*touching)]
    sentences = []
    for group in sorted(map(sorted, groups)):
        words = [names[column] for column in group]
        ridge = rows[:, group][rows[:, group].any(axis=1)]
        cure = f"fix {'one' if len(ridge) == 1 else len(ridge)} of them"
        products = [_fractions(row) for row in echelon(null_space(ridge))[0]]
        if len(words) == 1:
            sentences.append(f"{words[0]} has no effect on the data; fix it or remove it")
        elif all(products):
            determined = listed([_product(words, powers) for powers in products if powers])
            sentences.append(
                f"{listed(words)} cannot be separated: only {determined} can be determined; {cure}"
            )
        else:
            sentences.append(f"{listed(words)} cannot be separated; {cure}")
    return sentences
