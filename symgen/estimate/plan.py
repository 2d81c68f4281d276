"""Which entries of theta are free, within what bounds, and how each should move."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from symgen.errors import SpecError, suggest
from symgen.kernel import build
from symgen.kernel.kernel import Kernel
from symgen.spec import identifiability
from symgen.spec.schema import number

MAX_UNKNOWNS = 2000


@dataclass(frozen=True)
class Plan:
    """theta holds the parameters, then each run's offsets. Arrays other than `theta` are by free entry."""

    names: list[str]  # of all of theta
    theta: np.ndarray  # fixed values and the spec's starts; NaN where nothing is known
    free: list[int]
    free_names: list[str]
    parameters: int  # how many of the free entries are parameters; the rest are offsets
    lower: np.ndarray
    upper: np.ndarray
    power: np.ndarray  # steps are straight in theta^power, with 0 for the logarithm
    scale: np.ndarray | None  # the exponents that scale all noise together, if the free entries can
    ridges: list[str]
    c: tuple[Any, ...]  # free, lower, upper, power and scale, for C


def offset_names(kernel: Kernel, runs: int) -> list[str]:
    """y_offset for the first run, and y_offset[k] for run k of the others."""
    return [f"{y}_offset" + (f"[{run}]" if run else "") for run in range(runs) for y in kernel.spec.outputs]


def known_names(given: Any, names: list[str], option: str) -> Mapping[str, Any]:
    if not isinstance(given, Mapping):
        raise SpecError(f"{option} must be a dict by parameter name, not {given!r}")
    for name in given:
        if name not in names:
            raise SpecError(f"unknown parameter {name!r} in {option}; {suggest(name, names)}")
    return given


def _bounds(name: str, pair: Any, low: float, high: float) -> tuple[float, float]:
    """A user's bounds replace the spec's; None keeps that side."""
    if not isinstance(pair, (tuple, list, np.ndarray)) or len(pair) != 2:
        raise SpecError(f"the bounds of {name} must be a pair (min, max), not {pair!r}")
    low, high = (
        old if new is None else number(new, f"a bound of {name}") for old, new in zip((low, high), pair)
    )
    if low >= high:
        raise SpecError(f"the bounds of {name} are empty: {low:g} is not below {high:g}")
    return low, high


def _build(kernel: Kernel, runs: int, fixed: Any, bounds: Any, offset: bool, yerr: bool) -> Plan:
    spec, facts, count = kernel.spec, kernel.facts, len(kernel.names)
    names = kernel.names + offset_names(kernel, runs)
    values = {p.name: p.fixed for p in spec.parameters}
    values |= {
        name: None if offset and useful else 0.0 for name, useful in zip(names[count:], facts.offsets * runs)
    }
    limits = {p.name: (p.min, p.max) for p in spec.parameters} | dict.fromkeys(
        names[count:], (-math.inf, math.inf)
    )

    def meant(name: str) -> list[str]:  # y_offset stands for every run's
        return [other for other in names if name in (other, other.split("[")[0])]

    for name, pair in known_names(bounds, names, "bounds").items():
        limits |= dict.fromkeys(meant(name), _bounds(name, pair, *limits[name]))
    for name, value in known_names(fixed, names, "fixed").items():
        value = None if value is None else number(value, f"the fixed value of {name}")
        if value is not None and not (limits[name][0] <= value <= limits[name][1] and math.isfinite(value)):
            raise SpecError(f"{name} is fixed at {value:g}, outside its bounds {limits[name]}")
        values |= dict.fromkeys(meant(name), value)
    free = [k for k, name in enumerate(names) if values[name] is None]
    if len(free) > MAX_UNKNOWNS:
        raise SpecError(
            f"{runs} runs make {len(free)} unknowns and the limit is {MAX_UNKNOWNS}; pass offset=False"
        )
    starts = {p.name: p.start for p in spec.parameters}
    theta = np.array([starts.get(name) if values[name] is None else values[name] for name in names], float)
    lower, upper = (np.array([limits[names[k]][side] for k in free], float) for side in (0, 1))

    moving = [k for k in free if k < count]
    vanished = [k for k in range(count) if values[names[k]] == 0]
    scale = None if yerr else identifiability.noise_scale(facts, count, moving + vanished)
    exponents = scale or identifiability.noise_scale(
        facts, count, [*sorted({*range(count)} - {*moving}), *moving]
    )
    exponents = (exponents or [0.0] * count) + [0.0] * (len(names) - count)
    # Spectra are linear in variances and in the squares of noise gains; other positive things go by ratio.
    positive = [low >= 0 and k not in facts.delay_parameters for k, low in zip(free, lower)]
    power = [{1.0: 1, 0.5: 2}.get(exponents[k], 0 if sign else 1) for k, sign in zip(free, positive)]
    if len(spec.outputs) > 1:  # across outputs a noise gain has a sign that shows
        power = [1 if low < 0 else p for p, low in zip(power, lower)]
    arrays = lower, upper, np.array(power, float), np.array([exponents[k] for k in free]) if scale else None
    ffi = build.interface()
    pointers = [ffi.NULL if array is None else ffi.from_buffer("double[]", array) for array in arrays]
    ridges = identifiability.ridges(facts, names, moving)
    return Plan(
        names,
        theta,
        free,
        [names[k] for k in free],
        len(moving),
        *arrays,
        ridges,
        (ffi.new("int[]", free), *pointers),
    )


def plan_for(
    kernel: Kernel, runs: int, fixed: Any = None, bounds: Any = None, offset: bool = True, yerr: bool = False
) -> Plan:
    """The plan for these options, remembered by the kernel."""
    key = runs, offset, yerr, *(repr(option) if option else None for option in (fixed, bounds))
    if key not in kernel.plans:
        if len(kernel.plans) > 64:
            kernel.plans.clear()
        return kernel.plans.setdefault(key, _build(kernel, runs, fixed or {}, bounds or {}, offset, yerr))
    return kernel.plans[key]
