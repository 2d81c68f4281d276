"""Find spec files, in the catalogue or on disk, and read them."""

import os
import tomllib
from pathlib import Path

from symgen.errors import SpecError, suggest
from symgen.models import FOLDER as CATALOGUE
from symgen.spec.schema import Spec, from_table

MAX_BYTES = 1_000_000


def catalogue() -> list[str]:
    """The names of the families that ship with symgen."""
    return sorted(path.stem for path in CATALOGUE.glob("*.toml"))


def from_toml(text: str, name: str) -> Spec:
    try:
        return from_table(tomllib.loads(text), name)
    except (ValueError, RecursionError) as error:
        raise SpecError(f"{name}: {error}") from None


def read_spec(source: str | os.PathLike[str]) -> Spec:
    """The spec with this catalogue name, or at this path."""
    path = CATALOGUE / f"{source}.toml" if source in catalogue() else Path(source)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise SpecError(f"{path} is over {MAX_BYTES} bytes, the limit for a spec")
        text = path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        hint = "" if path.suffix else f" and no such catalogue model; {suggest(source, catalogue())}"
        raise SpecError(f"there is no spec file {str(source)!r}{hint}") from None
    except UnicodeDecodeError:
        raise SpecError(f"{path} is not UTF-8 text, which TOML requires: save it as UTF-8") from None
    except OSError as error:
        raise SpecError(f"cannot read the spec {path}: {error.strerror}") from None
    return from_toml(text, path.stem)
