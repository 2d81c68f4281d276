"""Check a tracker's start and options, and put them in the form that its C takes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from symgen.errors import DataError, IdentifiabilityError, SpecError, suggest
from symgen.fitting.options import checked
from symgen.inference.estimate import Estimate
from symgen.kernel.constants import longest_delay
from symgen.kernel.kernel import Kernel
from symgen.mdb.record import interval
from symgen.objectives.parameters import ParameterMap, known_names, parameter_map
from symgen.spec.inline import whole
from symgen.spec.schema import INTERPOLATED, number

OPTIONS = ("fixed", "bounds", "offset", "hold", "criterion", "horizon", "optimizer", "every")
RAREST_MOVE = 128  # samples; then the redesign of the gain costs about as much as the filter
LONGEST_WINDOW = 64


@dataclass(frozen=True)
class Settings:
    """The fields of sg_tracker_settings, then the two sizes that the C is compiled for."""

    dt: float
    forgetting: float
    every: int
    gradient: int
    free: list[int]
    linear: list[int]
    theta: list[float]
    lower: list[float]
    upper: list[float]
    knee: list[float]
    window: int
    history: int


def _inherited(kernel: Kernel, fit: Estimate, options: dict[str, Any]) -> dict[str, Any]:
    """The options, with the fit's criterion, bounds and fixed values as their defaults."""
    if fit.kernel.names != kernel.names or fit.spec.outputs != kernel.spec.outputs:
        raise SpecError(f"the start is a fit of {fit.spec.name}, not of {kernel.spec.name}")
    if not {"criterion", "horizon"} & set(options) and len(kernel.spec.outputs) == 1:
        options = options | {"criterion": fit.criterion, "horizon": fit.settings.get("horizon")}
    names = kernel.entry_names()
    fixed = {name: None if name in fit.names else fit.params[name] for name in names}
    if "offset" in options:
        fixed = {name: fixed[name] for name in kernel.names}
    limits: Any = fit.settings.get("bounds") or {}
    defaults = {"fixed": fixed, "bounds": {name: limits[name] for name in names if name in limits}}
    return options | {
        key: {**kept, **known_names(options.get(key, {}), names, key)} for key, kept in defaults.items()
    }


def _theta(kernel: Kernel, parameters: ParameterMap, start: Mapping[str, float]) -> np.ndarray:
    known = {name: value for name, value in zip(parameters.names, parameters.theta) if not math.isnan(value)}
    theta = kernel.vector({**known, **start} if isinstance(start, Mapping) else start)
    for k, (name, value) in enumerate(zip(parameters.names, theta)):
        if k not in parameters.free:
            theta[k] = parameters.theta[k]
            continue
        low, high = (
            parameters.box.lower[parameters.free.index(k)],
            parameters.box.upper[parameters.free.index(k)],
        )
        if not low <= value <= high or math.isinf(value):
            raise SpecError(f"the start of {name}, {value:g}, is outside its bounds ({low:g}, {high:g})")
    return theta


def _knees(kernel: Kernel, parameters: ParameterMap, theta: np.ndarray, dt: float) -> list[float]:
    """A positive coefficient moves by ratios. What may reach 0, or pass it, has a size of its own there."""
    knees = []
    for k, power, low in zip(parameters.free, parameters.box.power, parameters.box.lower):
        size = abs(float(theta[k]))
        if k in kernel.facts.delay_parameters:
            knees.append(dt)
        else:
            knees.append(-1.0 if not size else size if low < 0 else 0.01 * size if power == 1 else 0.0)
    return knees


def _window(kernel: Kernel, parameters: ParameterMap, criterion: str | None, horizon: int | None) -> int:
    """IPI is the default where a fit's is."""
    spec, facts = kernel.spec, kernel.facts
    single = len(spec.outputs) == 1
    if criterion == "ipi" and not single:
        raise SpecError('the tracker has IPI for one output only; use criterion="ml"')
    own_setting = single and not spec.inputs and not facts.integrating and parameters.box.scale is not None
    if criterion == "ml" or not (criterion or own_setting):
        return 1
    return whole(horizon or facts.states, "the tracker's horizon", 1, LONGEST_WINDOW)


def settings_for(
    kernel: Kernel, start: Mapping[str, float] | Estimate, dt: Any, forgetting: Any, given: dict[str, Any]
) -> Settings:
    for name in given:
        if name not in OPTIONS:
            raise SpecError(f"unknown option {name!r} of the tracker; {suggest(name, OPTIONS)}")
    given = {name: value for name, value in given.items() if value is not None}
    holds = {entry.name: entry.hold for entry in kernel.spec.inputs}
    if isinstance(start, Estimate):
        given, holds = _inherited(kernel, start, given), holds | start.holds
        dt = start.interval_for("the tracker", dt)
        start = start.params
    if dt is None:
        raise DataError("the sample times are unknown: give the interval dt")
    dt, forgetting = interval(dt), number(forgetting, "forgetting")
    if not 0 < forgetting <= 1:
        raise SpecError(
            f"forgetting must be above 0 and at most 1, not {forgetting:g}; 1 - 1/N remembers N samples"
        )
    every = given.pop("every", max(1, int(1 / max(4 * (1 - forgetting), 1 / RAREST_MOVE))))
    options = checked(given)
    parameters = parameter_map(kernel, 1, options.fixed, options.bounds, bool(options.offset))
    if parameters.ridges:
        raise IdentifiabilityError("; ".join(parameters.ridges))
    theta = _theta(kernel, parameters, start)
    room = max(256, 4 * longest_delay(kernel, theta, dt)) if any(kernel.facts.delayed) else 4
    return Settings(
        dt=dt,
        forgetting=forgetting,
        every=whole(every, "every", 1, 10**9),
        gradient=int(options.optimizer == "gradient"),
        free=parameters.free,
        linear=[int((options.hold or holds[entry.name]) in INTERPOLATED) for entry in kernel.spec.inputs],
        theta=theta.tolist(),
        lower=parameters.box.lower.tolist(),
        upper=parameters.box.upper.tolist(),
        knee=_knees(kernel, parameters, theta, dt),
        window=_window(kernel, parameters, options.criterion, options.horizon),
        history=1 << (room - 1).bit_length(),
    )
