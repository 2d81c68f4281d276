"""Confidence intervals: from the standard error, and from the profile likelihood."""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from symgen.errors import DataError, FitError, SpecError, suggest
from symgen.inference.colour import coloured_spread
from symgen.inference.estimate import Estimate
from symgen.inference.outliers import cleaned
from symgen.inference.scores import eigen
from symgen.kernel.quadratic import Point
from symgen.lti.series import deviations, student
from symgen.mdb import Record
from symgen.objectives.objective import Likelihood, Meter, Objective, Penalised
from symgen.objectives.parameters import ParameterMap, parameter_map
from symgen.objectives.time_domain import TimeObjective, runs_of
from symgen.optimise.trust_region import descend

WIDEST_RATIO = 2.0  # in logarithms; an error beyond it says that the quantity may as well be 0
WEAK, PROFILED = (
    0.2,
    12,
)  # a relative error, and the most free parameters, for which a band's interval is a profile
TOLERANCE = 1e-5  # nats
FARTHEST = 1e6  # times the estimate or its error: a profile that is still flat there has no end


class _Quantity(NamedTuple):
    """A parameter, an offset or a derived quantity. Its error is most nearly normal in value^power."""

    estimate: Estimate
    name: str
    parameters: ParameterMap
    lower: float
    upper: float
    power: float  # 0 stands for the logarithm

    def at(self, theta: np.ndarray) -> tuple[float, np.ndarray]:
        """The value, and its derivatives by the free entries."""
        kernel, slope = self.estimate.kernel, np.zeros(len(theta))
        if self.name in kernel.derived_names:
            column = kernel.derived(theta)[:, kernel.derived_names.index(self.name)]
            value, slope[: len(kernel.names)] = column[0], column[1:]
        else:
            index = self.parameters.names.index(self.name)
            value, slope[index] = theta[index], 1
        return float(value), slope[self.parameters.free]


def _always_positive(quantity: _Quantity) -> bool:
    """Whether a derived quantity stays positive as the free parameters range widely within their bounds."""
    parameters, theta = quantity.parameters, quantity.estimate.theta.copy()
    generator, centre = np.random.default_rng(0), theta[parameters.free]
    for factors in np.exp(generator.uniform(-7, 7, (24, len(centre)))):
        signs = np.where(parameters.box.lower < 0, generator.choice([-1, 1], len(centre)), 1)
        theta[parameters.free] = np.clip(centre * factors * signs, parameters.box.lower, parameters.box.upper)
        if quantity.at(theta)[0] <= 0:
            return False
    return True


def _parameters(estimate: Estimate, yerr: bool = False) -> ParameterMap:
    given = estimate.settings
    fixed, bounds, offset = given.get("fixed"), given.get("bounds"), bool(given.get("offset", True))
    return parameter_map(estimate.kernel, len(estimate.offsets), fixed, bounds, offset, yerr)


def _quantity(estimate: Estimate, name: str, parameters: ParameterMap | None = None) -> _Quantity:
    if not isinstance(name, str) or name not in estimate.params:
        raise SpecError(f"unknown parameter {name!r}; {suggest(name, estimate.params)}")
    parameters = parameters or _parameters(estimate)
    quantity = _Quantity(estimate, name, parameters, -math.inf, math.inf, 1)
    if name in parameters.free_names:
        k = parameters.free_names.index(name)
        return quantity._replace(
            lower=float(parameters.box.lower[k]),
            upper=float(parameters.box.upper[k]),
            power=parameters.box.power[k],
        )
    if name not in parameters.names and estimate.params[name] > 0 and _always_positive(quantity):
        return quantity._replace(lower=0.0, power=0)
    return quantity


def _deviations(estimate: Estimate, level: float) -> float:
    """The half-width in standard errors, allowing for a noise level that the same data gave."""
    normal, freedom = deviations(level), max(estimate.observations - estimate.unknowns, 1)
    return student(normal, freedom) * math.sqrt(estimate.observations / freedom)


def _skew(quantity: _Quantity, value: float, reach: float, width: float) -> float:
    """The half-width of the interval in the logarithm of whatever it is symmetric in; 0 for no logarithm."""
    estimate, parameters = quantity.estimate, quantity.parameters
    if quantity.power == 0:
        return reach / value if value > 0 else 0
    if (
        quantity.lower < 0
        or value <= 0
        or parameters.names.index(quantity.name) in estimate.kernel.facts.delay_parameters
    ):
        return 0
    # A noise level is part of a variance, and only the whole is symmetric in its logarithm.
    return min(reach / value, width * math.sqrt(2 / estimate.samples) / quantity.power)


def _lopsided(quantity: _Quantity) -> bool:
    """Whether it is positive, in a band that noise drives and that leaves some positive parameter weakly determined.

    So it is with the damping of a short record, on which all errors depend. Symmetric intervals then miss too often.
    """
    estimate, swept, parameters = quantity.estimate, quantity.estimate.frequency, quantity.parameters
    small = swept and swept.kind == "band" and swept.objective and len(estimate.names) <= PROFILED
    if not (small and quantity.power == 0 and estimate.kernel.facts.noises and estimate.converged):
        return False
    positive = (name for name, power in zip(parameters.free_names, parameters.box.power) if power == 0)
    return not all(estimate.stderr[name] <= WEAK * estimate.params[name] for name in positive)


def _beside_a_bound(quantity: _Quantity, level: float) -> tuple[float, float]:
    """For one that a parameter on its bound makes infinite, as a rate of 0 does its time constant."""
    estimate, theta = quantity.estimate, quantity.estimate.theta.copy()
    for name in (name for name in estimate.on_bound if _quantity(estimate, name).power == 0):
        theta[quantity.parameters.names.index(name)] = profile(estimate, name, level)[1]
    return quantity.at(theta)[0], math.inf


def interval(estimate: Estimate, name: str, level: float = 0.95) -> tuple[float, float]:
    """The interval that the standard error implies, within the bounds.

    It is symmetric in the logarithm of a positive quantity other than a noise level or a delay. A parameter
    on its bound has no standard error, so its other end is NaN; `profile` finds that end.
    """
    quantity, width = _quantity(estimate, name), _deviations(estimate, level)
    value, reach = estimate.params[name], width * estimate.stderr[name]
    if reach == math.inf:
        return quantity.lower, quantity.upper
    known = estimate.frequency.intervals if estimate.frequency else {}
    if (name, level) not in known and _lopsided(quantity):
        with suppress(FitError):
            known[name, level] = (
                _beside_a_bound(quantity, level) if value == math.inf else profile(estimate, name, level)
            )
    if (name, level) in known:
        return known[name, level]
    if name in estimate.on_bound:
        return (math.nan, value) if quantity.upper - value < value - quantity.lower else (value, math.nan)
    if math.isnan(reach):
        return math.nan, math.nan
    low, high = value - reach, value + reach
    if (skew := _skew(quantity, value, reach, width)) > WIDEST_RATIO:
        low, high = 0, value * math.exp(WIDEST_RATIO) * (1 + skew - WIDEST_RATIO)
    elif skew:
        low, high = (value + reach * math.expm1(side * skew) / skew for side in (-1, 1))
    return float(max(low, quantity.lower)), float(min(high, quantity.upper))


class _Stop(NamedTuple):
    """A point of the profile."""

    target: float
    value: float  # of the quantity, a little short of the target
    root: float  # of twice the loss in log-likelihood
    theta: np.ndarray


def _pulled(
    likelihood: Objective, quantity: _Quantity, best: Point, theta: np.ndarray, target: float, slack: float
) -> _Stop:
    """With the quantity drawn to a target, every minimum lies on the profile."""
    objective = Penalised(likelihood, quantity.at, target, slack)
    found = descend(objective, objective(theta), TOLERANCE).point
    value = quantity.at(found.theta)[0]
    loss = 2 * (found.value - best.value) - ((value - target) / slack) ** 2
    return _Stop(target, value, math.sqrt(max(loss, 0)), found.theta)


def _end(
    likelihood: Objective,
    quantity: _Quantity,
    best: Point,
    theta: np.ndarray,
    error: float,
    width: float,
    side: int,
) -> float:
    """Where the profile's root reaches `width` on one side of the best: march out, then close in."""
    centre, bound = quantity.at(best.theta)[0], quantity.upper if side > 0 else quantity.lower
    inside, outside, target = _Stop(centre, centre, 0, theta), None, centre + side * width * error / 2
    for attempt in range(150):
        near_bound = abs(inside.target - bound) <= abs(centre - bound) / FARTHEST < math.inf
        if near_bound or abs(inside.value - centre) > FARTHEST * max(abs(centre), error):
            return bound
        if not outside and side * (target - bound) > -abs(inside.target - bound) / 5:
            target = bound + (inside.target - bound) / 5
        slack = min(max(abs(target - centre), error / 10), 3 * abs(target - bound)) / (150 * max(width, 2))
        stop = _pulled(likelihood, quantity, best, inside.theta, target, slack)
        if abs(stop.root - width) < 1e-3 * width:
            return centre + (stop.value - centre) * width / stop.root
        if stop.root > width:
            if abs(target - inside.target) < 1e-4 * max(abs(target - centre), error):
                return inside.value  # the profile jumps here
            outside = stop
        elif not outside and side * (stop.value - inside.value) < 1e-3 * abs(target - inside.target):
            return stop.value  # the bounds of the parameters let it go no further
        else:
            inside, outside = stop, None if outside and target == outside.target else outside
        if not outside:
            needed = width / max(inside.root, width / 3)
            target = centre + (target - centre) * min(
                needed * 1.05 ** (attempt + 1), 3
            )  # faster on a plateau
        elif attempt % 4 == 3 and inside is stop:  # from so far off, the descent may have missed the profile
            target = outside.target
        else:
            share = (width - inside.root) / (outside.root - inside.root)
            target = inside.target + (outside.target - inside.target) * min(max(share, 0.1), 0.9)
    raise FitError(f"the profile of {quantity.name} did not settle; use its standard error instead")


def _records(estimate: Estimate, data: list[Record] | None) -> list[Record]:
    records = list(estimate.records() if data is None else data)
    if (len(records), sum(map(len, records))) != (len(estimate.offsets), estimate.samples):
        raise DataError(
            f"a profile needs the records that were fitted: {len(estimate.offsets)} run(s) with "
            f"{estimate.samples} samples, not {len(records)} with {sum(map(len, records))}"
        )
    robust = data is not None and estimate.settings.get("loss") == "robust"
    return cleaned(estimate, records) if robust else records


def _likelihood(estimate: Estimate, data: list[Record] | None) -> Likelihood:
    if estimate.frequency:
        if not estimate.frequency.objective:
            raise DataError("this fit holds no data: pass data=, the measurement that was fitted")
        return estimate.frequency.objective
    records, linear = _records(estimate, data), tuple(hold == "foh" for hold in estimate.holds.values())
    parameters = _parameters(estimate, any(record.yerr is not None for record in records))
    runs = runs_of(estimate.kernel, records, estimate.lead)
    return TimeObjective(
        estimate.kernel, runs, parameters, linear, Meter(), estimate.start_mode, rounded=True
    )


def _first_guess(likelihood: Objective, quantity: _Quantity, point: Point) -> tuple[float, float]:
    """The quantity's rough error, and the factor by which a coloured disturbance raises it."""
    value, slope = quantity.at(point.theta)
    slope = np.nan_to_num(slope, posinf=0, neginf=0)
    unit, values, vectors = eigen(point.information)
    kept = values > 1e-9
    response = unit * (vectors[:, kept] @ (slope * unit @ vectors[:, kept] / values[kept]))
    if not (variance := slope @ response) > 0:
        return abs(value) or 1.0, 1.0
    if not isinstance(likelihood, TimeObjective):
        ratio = quantity.estimate.stderr[quantity.name] / math.sqrt(variance)
        return math.sqrt(variance), ratio if 1 < ratio < math.inf else 1.0
    spread = coloured_spread(likelihood, point)
    return math.sqrt(variance), 1.0 if spread is None else math.sqrt(response @ spread @ response / variance)


def profile(
    estimate: Estimate, name: str, level: float = 0.95, data: list[Record] | None = None
) -> tuple[float, float]:
    """The values that a likelihood-ratio test would not reject, with all else refitted.

    An end is the bound, or infinite, where the data do not limit the quantity. Under a coloured disturbance
    the test is widened as the standard error is. `data` is for a fit that no longer holds its records.
    """
    likelihood, width = _likelihood(estimate, data), _deviations(estimate, level)
    quantity = _quantity(estimate, name, likelihood.parameters)
    if estimate.stderr[name] == 0:
        return estimate.params[name], estimate.params[name]
    if estimate.stderr[name] < 1e-9 * abs(
        estimate.params[name]
    ):  # exact data: a profile would be all rounding
        return interval(estimate, name, level)
    best = descend(likelihood, likelihood(estimate.theta), TOLERANCE)
    if not best.converged:
        raise FitError(f"the likelihood has no maximum near this fit: {best.outcome.value}")
    error, inflation = _first_guess(likelihood, quantity, best.point)
    starts = [best.theta]
    if (
        name not in quantity.parameters.names
    ):  # a noise gain of 0 is a saddle, from which no step would lift it
        for other in estimate.on_bound:
            if _quantity(estimate, other).power == 2 and math.isfinite(
                high := profile(estimate, other, level, data)[1]
            ):
                starts.append(np.where(np.array(quantity.parameters.names) == other, high / 2, best.theta))
    ends = [
        _end(likelihood, quantity, best.point, start, error, width * inflation, side)
        for start in starts
        for side in (-1, 1)
    ]
    return float(min(ends)), float(max(ends))
