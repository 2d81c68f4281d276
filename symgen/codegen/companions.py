"""The C that Python itself loads: the tracker, and the code that finds a fitted filter's constants."""

import re

from symgen.codegen.render import mark, render
from symgen.codegen.routines import holes
from symgen.codegen.runtime import self_contained
from symgen.codegen.source import kernel_source
from symgen.symbolic.derivation import Derivation
from symgen.templates import FOLDER


def constants_source(derivation: Derivation) -> str:
    kernel = kernel_source(derivation, ("paths", "star"))
    return render("export/constants.c.j2", kernel=kernel)


def tracker_interface(name: str) -> str:
    """The tracker's declarations, with `name` as their prefix."""
    return re.sub(r"\bsg_(?=tracker)", f"{name}_", (FOLDER / "export/tracker_api.h").read_text()).rstrip()


def tracker_source(derivation: Derivation, window: int, history: int, name: str | None = None) -> str:
    """With a `name`, the functions carry it and their declarations come from NAME_tracker.h."""
    interface = f'#include "{name}_tracker.h"' if name else tracker_interface("sg")
    own = {"name": name or "sg", "interface": interface, "window": window, "history": history}
    return self_contained(render("export/tracker.c.j2", mark=mark("export"), **own, **holes(derivation)))
