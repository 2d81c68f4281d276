"""The compiled part of the start. It serves every model, and has its own header and cache entries."""

import runpy
import threading
from functools import cache
from typing import Any

import _cffi_backend
import numpy as np

from symgen.kernel import build
from symgen.kernel.cache import cached, digest

FOLDER = build.TEMPLATES / "start"
_WORKSPACE = threading.local()


def _declarations() -> bytes:
    import contextlib
    import io

    import cffi

    builder, module = cffi.FFI(), io.StringIO()
    builder.cdef((FOLDER / "start.h").read_text())
    builder.set_source("start", None)
    with contextlib.redirect_stdout(io.StringIO()):
        builder.emit_python_code(module)
    return module.getvalue().encode()


def _source() -> str:
    from symgen.codegen.render import render

    return render("start/start.c.j2")


@cache
def native() -> tuple[Any, Any]:
    """cffi's view of the header, and the library."""
    key = digest(b"\0".join(path.read_bytes() for path in [*sorted(FOLDER.glob("*.j2")), FOLDER / "start.h"]))
    ffi = runpy.run_path(str(cached((key, _cffi_backend.__version__), ".py", _declarations)))["ffi"]
    return ffi, build.load(key, _source, ffi=ffi)


def pointer(array: np.ndarray | None) -> Any:
    """To a contiguous float64 or complex128 array, which it keeps alive; NULL for None."""
    ffi = native()[0]
    return ffi.NULL if array is None else ffi.from_buffer("double[]", array)


def workspace(size: int) -> Any:
    """This thread's memory for the library, apart from the kernel's own."""
    if getattr(_WORKSPACE, "size", 0) < size:
        _WORKSPACE.memory, _WORKSPACE.size = native()[0].from_buffer(np.empty(size, np.uint8)), size
    return _WORKSPACE.memory
