"""The compiled part of the start, which serves every model."""

from functools import cache
from typing import Any

import numpy as np

from symgen.kernel import build


@cache
def native() -> tuple[Any, Any]:
    """cffi's view of the header, and the library."""
    return build.interface("start"), build.common("start")


def pointer(array: np.ndarray | None) -> Any:
    """To a contiguous float64 or complex128 array, which it keeps alive; NULL for None."""
    ffi = native()[0]
    return ffi.NULL if array is None else ffi.from_buffer("double[]", array)
