"""The errors that symgen raises. Each also extends the built-in that a caller would catch."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType
from typing import Any


class SymgenError(Exception):
    """Base of every error that symgen raises."""


class SpecError(SymgenError, ValueError):
    """A model, a parameter value or an option is wrong."""


class DataError(SymgenError, ValueError):
    """A record or a file is wrong."""


class BuildError(SymgenError, RuntimeError):
    """The generated C could not be compiled or loaded."""


class MissingExtraError(SymgenError, ImportError):
    """An optional library is not installed."""


class FitError(SymgenError, RuntimeError):
    """A fit failed. `last` is the last iterate by name, and `fit` the same as a Fit to print or plot.

    Either is None if the fit never got that far.
    """

    def __init__(self, message: str, last: dict[str, float] | None = None, fit: Any = None) -> None:
        super().__init__(message)
        self.last, self.fit = last, fit


class IdentifiabilityError(FitError):
    """The model's structure cannot separate some parameters, or its input never moves."""


def suggest(word: Any, known: Iterable[str]) -> str:
    """The end of a message about an unknown word: the nearest known one, or else the list."""
    choices = list(known)
    lowered = {choice.lower(): choice for choice in choices}
    near = difflib.get_close_matches(str(word).lower(), lowered, 1)
    if near:
        return f"did you mean '{lowered[near[0]]}'?"
    return "choose from " + ", ".join(choices) if choices else "there are none"


def optional(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional library, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{purpose} needs {module.split('.')[0]}: install symgen with its '{extra}' extra, "
            f'as in pip install ".[{extra}]"'
        ) from error
