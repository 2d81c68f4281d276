"""Checks of the numbers that users give."""

import math
from typing import Any

import numpy as np

from symgen.errors import SpecError
from symgen.spec.schema import number


def positive(value: Any, what: str) -> float:
    if not 0 < number(value, what) < math.inf:
        raise SpecError(f"{what} must be positive and finite, not {value!r}")
    return float(value)


def not_negative(values: Any, what: str) -> np.ndarray:
    """One number or an array of them."""
    try:
        array = np.asarray(values).astype(float, casting="same_kind")
    except (TypeError, ValueError):
        array = np.array(math.nan)
    if not ((array >= 0) & (array < math.inf)).all():
        raise SpecError(f"{what} must be real, finite and not negative, not {values!r:.60}")
    return array


def ends(source: Any, load: Any) -> tuple[np.ndarray, np.ndarray]:
    """The impedances at a line's ends."""
    try:
        source, load = (np.asarray(end).astype(complex, casting="same_kind") for end in (source, load))
        valid = (np.isfinite(source) & ~np.isnan(load) & (source + load != 0)).all()
    except (TypeError, ValueError):
        valid = False
    if not valid:
        raise SpecError(
            "source and load are impedances in ohms whose sum is not zero; only the load may be inf"
        )
    return source, load
