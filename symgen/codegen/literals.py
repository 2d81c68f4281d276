"""Numbers and arrays as C text."""

import math
import textwrap
from typing import Any

import numpy as np

from symgen.errors import SpecError

WIDTH = 110


def literal(value: float, real: str = "double") -> str:
    """The shortest constant that reads back as `value` in the C type `real`."""
    if real == "int":
        return str(int(value))
    if math.isinf(value):
        return "-HUGE_VAL" if value < 0 else "HUGE_VAL"
    if real == "double":
        return repr(float(value))
    if abs(value) > float(np.finfo(np.float32).max):
        raise SpecError(f"the filter holds the number {value:g}, which is beyond float; export it in double")
    return f"{np.float32(value)!s}f"


def initialiser(values: Any, real: str = "double") -> str:
    """A vector or matrix in braces. C has no empty arrays, so an empty row holds one 0."""
    array = np.asarray(values)
    if array.ndim == 2:
        rows = (initialiser(row, real).replace("\n", "\n    ") for row in array)
        return "{\n" + "".join(f"    {row},\n" for row in rows) + "}"
    line = ", ".join(literal(value, real) for value in array.tolist() or [0])
    return "{" + "\n    ".join(textwrap.wrap(line, WIDTH - 8, break_on_hyphens=False)) + "}"


def definition(values: np.ndarray) -> str:
    """What follows an array's name: its sizes and its contents."""
    return "".join(f"[{size or 1}]" for size in values.shape) + f" = {initialiser(values)}"
