"""The map from the free entries of a fit to each run's theta."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from symgen.errors import SpecError, suggest
from symgen.kernel.kernel import Kernel
from symgen.kernel.quadratic import Box
from symgen.spec import identifiability
from symgen.spec.schema import number

MAX_UNKNOWNS = 2000
Made = TypeVar("Made")


@dataclass(frozen=True, eq=False)
class ParameterMap:
    """theta holds the model's parameters, then each run's offsets."""

    names: list[str]  # of all of theta
    theta: np.ndarray  # fixed values and the spec's starts; NaN where nothing is known
    of_run: np.ndarray  # a row for each run: where in theta its parameters and offsets are
    box: Box  # the free entries
    free_names: list[str]
    shared: int  # how many of the free entries are parameters; the rest are offsets
    kinked: bool = False  # a delay is free, so a criterion in time bends wherever that passes a sample
    ridges: tuple[str, ...] = ()  # what the model's structure cannot separate
    memo: dict[object, Any] = field(default_factory=dict)

    @property
    def free(self) -> list[int]:
        return self.box.free

    @property
    def moving(self) -> list[int]:
        """The free parameters."""
        return self.box.free[: self.shared]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"memo": {}}

    def remembered(self, kernel: Kernel, make: Callable[[Kernel, "ParameterMap"], Made]) -> Made:
        """What `make` finds out about the kernel under this map."""
        if make not in self.memo:
            with np.errstate(all="ignore"):
                self.memo[make] = make(kernel, self)
        return self.memo[make]


def run_entries(kernel: Kernel, runs: int) -> np.ndarray:
    """A row for each run: where in theta its parameters and offsets are."""
    count, outputs = len(kernel.names), len(kernel.spec.outputs)
    own = np.arange(count + outputs)
    return own + (own >= count) * outputs * np.arange(runs)[:, None]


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


def _build(kernel: Kernel, runs: int, fixed: Any, bounds: Any, offset: bool, yerr: bool) -> ParameterMap:
    spec, facts, count = kernel.spec, kernel.facts, len(kernel.names)
    names, of_run = kernel.entry_names(runs), run_entries(kernel, runs)
    values = {p.name: p.fixed for p in spec.parameters}
    values |= {
        name: None if offset and useful else 0.0 for name, useful in zip(names[count:], facts.offsets * runs)
    }
    limits = {p.name: (p.min, p.max) for p in spec.parameters} | dict.fromkeys(
        names[count:], (-math.inf, math.inf)
    )

    def meant(name: str) -> list[str]:  # y_offset stands for every run's
        index = names.index(name)
        return [names[k] for k in of_run[:, index]] if index < of_run.shape[1] else [name]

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
    box = Box(len(names), free, lower, upper, power, [exponents[k] for k in free] if scale else None)
    kinked = any(k in facts.delay_parameters for k in moving)
    ridges = tuple(identifiability.ridges(facts, names, moving))
    return ParameterMap(names, theta, of_run, box, [names[k] for k in free], len(moving), kinked, ridges)


def parameter_map(
    kernel: Kernel, runs: int, fixed: Any = None, bounds: Any = None, offset: bool = True, yerr: bool = False
) -> ParameterMap:
    """The map for these options, remembered by the kernel."""
    key = runs, offset, yerr, repr(fixed) if fixed else None, repr(bounds) if bounds else None
    if (found := kernel.memo.get(key)) is None:
        if len(kernel.memo) > 64:
            kernel.memo.clear()
        found = kernel.memo[key] = _build(kernel, runs, fixed or {}, bounds or {}, offset, yerr)
    return found


def all_fixed(kernel: Kernel) -> ParameterMap:
    """One run with nothing to differentiate by."""
    names = kernel.entry_names()
    box = Box(len(names), [], [], [], [])
    return ParameterMap(names, np.full(len(names), np.nan), run_entries(kernel, 1), box, [], 0)
