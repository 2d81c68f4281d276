"""Identify continuous-time transfer functions from measured data."""

import importlib
from typing import TYPE_CHECKING, Any

from symgen.errors import BuildError, DataError, FitError, IdentifiabilityError, SpecError, SymgenError
from symgen.version import VERSION as __version__

if TYPE_CHECKING:
    from symgen import cable
    from symgen.batch import fit_many
    from symgen.fit import Fit, load_fit
    from symgen.mdb import MDB, FrequencyResponse, Record, Spectrum, read
    from symgen.model import Model, load, modal, tf
    from symgen.selection import identify

# Each name loads with its module on first use, so that a command pays only for what it runs.
_HOMES = {
    "batch": ("fit_many",),
    "fit": ("Fit", "load_fit"),
    "mdb": ("MDB", "FrequencyResponse", "Record", "Spectrum", "read"),
    "model": ("Model", "load", "modal", "tf"),
    "selection": ("identify",),
}

__all__ = [
    "MDB",
    "BuildError",
    "DataError",
    "Fit",
    "FitError",
    "FrequencyResponse",
    "IdentifiabilityError",
    "Model",
    "Record",
    "SpecError",
    "Spectrum",
    "SymgenError",
    "__version__",
    "cable",
    "fit_many",
    "identify",
    "load",
    "load_fit",
    "modal",
    "read",
    "tf",
]


def __getattr__(name: str) -> Any:
    if name == "cable":
        return importlib.import_module("symgen.cable")
    for home, names in _HOMES.items():
        if name in names:
            return globals().setdefault(name, getattr(importlib.import_module(f"symgen.{home}"), name))
    raise AttributeError(f"module 'symgen' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
