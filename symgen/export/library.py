"""Compile and load C that joins the kernel's template pieces with those in templates/export."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from symgen.kernel import build
from symgen.kernel.cache import digest
from symgen.spec.schema import Spec

TEMPLATES = build.TEMPLATES / "export"


@cache
def _fingerprint() -> str:
    files = [*sorted(TEMPLATES.glob("*.[hj]*")), Path(__file__).with_name("sources.py")]
    return digest(b"\0".join(path.read_bytes() for path in files))


@cache
def interface() -> Any:
    """cffi's view of the headers in templates/export."""
    import cffi

    ffi = cffi.FFI()
    ffi.cdef("".join(path.read_text() for path in sorted(TEMPLATES.glob("*.h"))))
    return ffi


def load(spec: Spec, key: object, source: Callable[[], str], optimise: bool = True) -> Any:
    """The library for this model and `key`. `source` is called only if the cache lacks it."""
    return build.load((_fingerprint(), build.structure(spec), key), source, optimise, interface())
