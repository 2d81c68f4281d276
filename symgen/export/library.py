"""Compile and load C that joins the kernel's template pieces with those in templates/export."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

from symgen.kernel import build
from symgen.spec.schema import Spec

interface = partial(build.interface, "export")


@cache
def _filler() -> str:
    """A fingerprint of the code that fills these templates."""
    return build.fingerprint([Path(__file__).with_name("sources.py")])


def load(spec: Spec, key: object, source: Callable[[], str], optimise: bool = True) -> Any:
    """The library for this model and `key`. `source` is called only if the cache lacks it."""
    return build.load((_filler(), build.structure(spec), key), source, optimise, "export")
