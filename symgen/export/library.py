"""Compile and load C that joins the kernel's template pieces with those in templates/export."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from symgen.kernel import build
from symgen.spec.schema import Spec

interface = partial(build.interface, "export")


def load(spec: Spec, key: object, source: Callable[[], str], optimise: bool = True) -> Any:
    """The library for this model and `key`. `source` is called only if the cache lacks it."""
    filler = build.fingerprint([Path(__file__).with_name("sources.py")])
    return build.load((filler, build.structure(spec), key), source, optimise, "export")
