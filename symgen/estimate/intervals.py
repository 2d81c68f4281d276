"""Confidence intervals: from the standard error, and from the profile likelihood."""

import math
from typing import Any, NamedTuple

import numpy as np

from symgen.errors import DataError, FitError, SpecError, suggest
from symgen.estimate.colour import coloured_spread
from symgen.estimate.optimise import descend
from symgen.estimate.plan import Plan, plan_for
from symgen.estimate.problem import Point, Problem
from symgen.estimate.response import deviations
from symgen.estimate.result import Estimate
from symgen.estimate.robust import cleaned
from symgen.estimate.runs import Runs
from symgen.estimate.scores import eigen
from symgen.estimate.series import student
from symgen.mdb import MDB, Record

WIDEST_RATIO = 2.0  # in logarithms; an error beyond it says that the quantity may as well be 0
TOLERANCE = 1e-5  # nats
FARTHEST = 1e6  # times the estimate or its error: a profile that is still flat there has no end


class _Quantity(NamedTuple):
    """A parameter, an offset or a derived quantity. Its error is most nearly normal in value^power."""

    estimate: Estimate
    name: str
    plan: Plan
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
            index = self.plan.names.index(self.name)
            value, slope[index] = theta[index], 1
        return float(value), slope[self.plan.free]


def _always_positive(quantity: _Quantity) -> bool:
    """Whether a derived quantity stays positive as the free parameters range widely within their bounds."""
    plan, theta = quantity.plan, quantity.estimate.theta.copy()
    generator, centre = np.random.default_rng(0), theta[plan.free]
    for factors in np.exp(generator.uniform(-7, 7, (24, len(centre)))):
        signs = np.where(plan.lower < 0, generator.choice([-1, 1], len(centre)), 1)
        theta[plan.free] = np.clip(centre * factors * signs, plan.lower, plan.upper)
        if quantity.at(theta)[0] <= 0:
            return False
    return True


def _quantity(estimate: Estimate, name: str, yerr: bool = False) -> _Quantity:
    if not isinstance(name, str) or name not in estimate.params:
        raise SpecError(f"unknown parameter {name!r}; {suggest(name, estimate.params)}")
    given = estimate.settings
    fixed, bounds, offset = given.get("fixed"), given.get("bounds"), bool(given.get("offset", True))
    plan = plan_for(estimate.kernel, len(estimate.offsets), fixed, bounds, offset, yerr)
    quantity = _Quantity(estimate, name, plan, -math.inf, math.inf, 1)
    if name in plan.free_names:
        k = plan.free_names.index(name)
        return quantity._replace(lower=float(plan.lower[k]), upper=float(plan.upper[k]), power=plan.power[k])
    if name not in plan.names and estimate.params[name] > 0 and _always_positive(quantity):
        return quantity._replace(lower=0.0, power=0)
    return quantity


def _deviations(estimate: Estimate, level: float) -> float:
    """The half-width in standard errors, allowing for a noise level that the same data gave."""
    normal, freedom = deviations(level), max(estimate.observations - estimate.unknowns, 1)
    return student(normal, freedom) * math.sqrt(estimate.observations / freedom)


def _skew(quantity: _Quantity, value: float, reach: float, width: float) -> float:
    """The half-width of the interval in the logarithm of whatever it is symmetric in; 0 for no logarithm."""
    estimate, plan = quantity.estimate, quantity.plan
    if quantity.power == 0:
        return reach / value if value > 0 else 0
    if (
        quantity.lower < 0
        or value <= 0
        or plan.names.index(quantity.name) in estimate.kernel.facts.delay_parameters
    ):
        return 0
    # A noise level is part of a variance, and only the whole is symmetric in its logarithm.
    return min(reach / value, width * math.sqrt(2 / estimate.samples) / quantity.power)


def interval(estimate: Estimate, name: str, level: float = 0.95) -> tuple[float, float]:
    """The interval that the standard error implies, within the bounds.

    It is symmetric in the logarithm of a positive quantity other than a noise level or a delay. A parameter
    on its bound has no standard error, so its other end is NaN; `profile` finds that end.
    """
    quantity, width = _quantity(estimate, name), _deviations(estimate, level)
    value, reach = estimate.params[name], width * estimate.stderr[name]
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


class _Tethered(Problem):
    """The likelihood plus a spring that pulls one quantity to a target. Every minimum lies on the profile."""

    quantity: _Quantity
    target = 0.0
    slack = math.inf  # the stretch that costs half a nat

    def stretch(self, theta: np.ndarray) -> tuple[float, np.ndarray]:
        value, slope = self.quantity.at(theta)
        return (value - self.target) / self.slack, slope / self.slack

    def update(self, point: Point) -> float:
        if super().update(point) < math.inf and self.slack < math.inf:
            stretch, slope = self.stretch(point.theta)
            if math.isfinite(stretch + slope.sum()):
                point.value += stretch**2 / 2
                point.gradient[:] += stretch * slope
                point.matrices[0] += np.outer(slope, slope)
            else:
                point.value = math.inf
        return point.value


class _Stop(NamedTuple):
    """A point of the profile."""

    target: float
    value: float  # of the quantity, a little short of the target
    root: float  # of twice the loss in log-likelihood
    theta: np.ndarray


def _pulled(problem: _Tethered, best: Point, theta: np.ndarray, target: float, slack: float) -> _Stop:
    problem.target, problem.slack = target, slack
    found = descend(problem, problem.at(theta), TOLERANCE).point
    loss = 2 * (found.value - best.value) - problem.stretch(found.theta)[0] ** 2
    return _Stop(target, problem.quantity.at(found.theta)[0], math.sqrt(max(loss, 0)), found.theta)


def _end(problem: _Tethered, best: Point, theta: np.ndarray, error: float, width: float, side: int) -> float:
    """Where the profile's root reaches `width` on one side of the best: march out, then close in."""
    quantity = problem.quantity
    centre, bound = quantity.at(best.theta)[0], quantity.upper if side > 0 else quantity.lower
    inside, outside, target = _Stop(centre, centre, 0, theta), None, centre + side * width * error / 2
    for attempt in range(150):
        near_bound = abs(inside.target - bound) <= abs(centre - bound) / FARTHEST < math.inf
        if near_bound or abs(inside.value - centre) > FARTHEST * max(abs(centre), error):
            return bound
        if not outside and side * (target - bound) > -abs(inside.target - bound) / 5:
            target = bound + (inside.target - bound) / 5
        slack = min(max(abs(target - centre), error / 10), 3 * abs(target - bound)) / (150 * max(width, 2))
        stop = _pulled(problem, best, inside.theta, target, slack)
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


def _records(estimate: Estimate, data: Any) -> list[Record]:
    if data is None and not estimate.data:
        raise DataError("this fit holds no data: pass data=, the records that were fitted")
    records = list(MDB((estimate.data or ()) if data is None else data))
    if (len(records), sum(map(len, records))) != (len(estimate.offsets), estimate.samples):
        raise DataError(
            f"a profile needs the records that were fitted: {len(estimate.offsets)} run(s) with "
            f"{estimate.samples} samples, not {len(records)} with {sum(map(len, records))}"
        )
    robust = data is not None and estimate.settings.get("loss") == "robust"
    return cleaned(estimate, records) if robust else records


def _first_guess(problem: _Tethered, point: Point) -> tuple[float, float]:
    """The quantity's rough error, and the factor by which a coloured disturbance raises it."""
    value, slope = problem.quantity.at(point.theta)
    slope = np.nan_to_num(slope, posinf=0, neginf=0)
    unit, values, vectors = eigen(point.matrices[0])
    kept = values > 1e-9
    response = unit * (vectors[:, kept] @ (slope * unit @ vectors[:, kept] / values[kept]))
    if not (variance := slope @ response) > 0:
        return abs(value) or 1.0, 1.0
    spread = coloured_spread(problem, point)
    return math.sqrt(variance), 1.0 if spread is None else math.sqrt(response @ spread @ response / variance)


def profile(estimate: Estimate, name: str, level: float = 0.95, data: Any = None) -> tuple[float, float]:
    """The values that a likelihood-ratio test would not reject, with all else refitted.

    An end is the bound, or infinite, where the data do not limit the quantity. Under a coloured disturbance
    the test is widened as the standard error is. `data` is for a fit that no longer holds its records.
    """
    records, width = _records(estimate, data), _deviations(estimate, level)
    quantity = _quantity(estimate, name, any(record.yerr is not None for record in records))
    if estimate.stderr[name] == 0:
        return estimate.params[name], estimate.params[name]
    problem = _Tethered(estimate.kernel, Runs(estimate.spec, records), quantity.plan)
    problem.quantity, problem.c.initial = quantity, estimate.start_mode
    problem.linear[0 : len(estimate.holds)] = [hold == "foh" for hold in estimate.holds.values()]
    best = descend(problem, problem.at(estimate.theta), TOLERANCE)
    if not best.converged:
        raise FitError(f"the likelihood has no maximum near this fit: {best.outcome.value}")
    error, inflation = _first_guess(problem, best.point)
    problem.rescale(False)
    starts = [best.point.theta]
    if name not in quantity.plan.names:  # a noise gain of 0 is a saddle, from which no step would lift it
        for other in estimate.on_bound:
            if _quantity(estimate, other).power == 2 and math.isfinite(
                high := profile(estimate, other, level, data)[1]
            ):
                starts.append(np.where(np.array(quantity.plan.names) == other, high / 2, best.point.theta))
    ends = [
        _end(problem, best.point, start, error, width * inflation, side)
        for start in starts
        for side in (-1, 1)
    ]
    return float(min(ends)), float(max(ends))
