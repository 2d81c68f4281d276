"""The options of a fit, and their checks."""

import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from symgen.errors import SpecError, suggest
from symgen.mdb.frequency import Bands, bands
from symgen.objectives.time_domain import MAX_HORIZON
from symgen.spec.inline import whole
from symgen.spec.schema import HOLDS, number

CHOICES: dict[str, tuple[str, ...]] = {
    "criterion": ("ipi", "ml"),
    "optimizer": ("gauss-newton", "newton", "gradient"),
    "initial": ("auto", "stationary", "estimate"),
    "windows": ("sliding", "blocks"),
    "hold": HOLDS,
    "loss": ("squared", "robust"),
}
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Options(NamedTuple):
    start: Mapping[str, float] | None = None
    fixed: Mapping[str, float | None] | None = None
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None
    criterion: str | None = None
    optimizer: str = "gauss-newton"
    initial: str = "auto"
    offset: bool = True
    hold: str | None = None  # replaces the spec's, for every input
    horizon: int | None = None
    windows: str = "sliding"
    tol: float | None = None  # nats
    max_iter: int | None = None
    threads: int = CORES
    progress: Callable[[float], object] | None = None  # called with the criterion after each pass
    loss: str = "squared"  # "robust" leaves out outliers
    band: Bands | None = None


_DEFAULTS = Options._field_defaults


def checked(given: dict[str, Any]) -> Options:
    """Options from a user's keywords, where None asks for the default."""
    chosen: dict[str, Any] = {}
    for name, value in given.items():
        if value is _DEFAULTS.get(name, given) or (value is None and name in _DEFAULTS):
            continue
        if name not in _DEFAULTS:
            raise SpecError(f"unknown option {name!r}; {suggest(name, Options._fields)}")
        if name in CHOICES and value not in CHOICES[name]:
            raise SpecError(f"unknown {name} {value!r}; {suggest(value, CHOICES[name])}")
        if name in ("horizon", "max_iter", "threads"):
            value = whole(value, name, 1, MAX_HORIZON if name == "horizon" else 10**9)
        if name == "tol" and not number(value, name) > 0:
            raise SpecError(f"tol is a gain in nats and must be positive, not {value!r}")
        chosen[name] = bands(value) if name == "band" else value
    options = Options(**chosen)
    if options.horizon or options.windows != "sliding":
        if options.criterion == "ml":
            raise SpecError('horizon and windows belong to criterion="ipi"')
        return options._replace(criterion="ipi")
    return options
