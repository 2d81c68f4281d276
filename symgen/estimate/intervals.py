"""Confidence intervals: from the standard error, and from the profile likelihood."""

import math
from typing import Any, NamedTuple

import numpy as np

from symgen.errors import DataError, FitError, SpecError, suggest
from symgen.estimate.covariance import covariance
from symgen.estimate.optimise import Descent, descend
from symgen.estimate.plan import Plan, plan_for
from symgen.estimate.problem import Point, Problem
from symgen.estimate.result import Estimate
from symgen.estimate.runs import Runs
from symgen.estimate.series import critical
from symgen.mdb import MDB, Record
from symgen.spec.schema import number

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
    if not 0 < number(level, "level") < 1:
        raise SpecError(f"level must lie between 0 and 1, as 0.95 does, not {level!r}")
    return critical(1 - level, estimate.observations - estimate.unknowns)


def interval(estimate: Estimate, name: str, level: float = 0.95) -> tuple[float, float]:
    """The interval that the standard error implies, within the bounds.

    It is symmetric in the logarithm of a positive quantity, unless that is a noise level or a delay. A
    parameter on its bound has no standard error, so its other end is NaN; `profile` finds that end.
    """
    quantity = _quantity(estimate, name)
    value, reach = estimate.params[name], _deviations(estimate, level) * estimate.stderr[name]
    if name in estimate.on_bound:
        return (value, math.nan) if value - quantity.lower < quantity.upper - value else (math.nan, value)
    if math.isnan(reach):
        return math.nan, math.nan
    low, high = value - reach, value + reach
    if quantity.power == 0 and value > 0:
        ratio = reach / value
        low = value * math.exp(-ratio) if ratio < WIDEST_RATIO else 0.0
        high = value * math.exp(min(ratio, WIDEST_RATIO)) * (1 + max(ratio - WIDEST_RATIO, 0))
    return max(low, quantity.lower), min(high, quantity.upper)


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


def _end(problem: _Tethered, best: Descent, error: float, deviations: float, side: int) -> float:
    """Where the root of twice the loss in log-likelihood reaches `deviations`, on one side of the best."""
    quantity, theta = problem.quantity, best.point.theta
    centre = quantity.at(theta)[0]
    bound = quantity.upper if side > 0 else quantity.lower
    inside, outside, target = (centre, 0.0), None, centre + side * deviations * error / 2
    for _ in range(80):
        if abs(inside[0] - bound) <= abs(centre - bound) / FARTHEST < math.inf:
            return bound
        if abs(inside[0] - centre) > FARTHEST * max(abs(centre), error):
            return bound
        if side * (target - bound) > -abs(inside[0] - bound) / 5:
            target = target if outside else bound + (inside[0] - bound) / 5
        problem.target = target
        problem.slack = min(max(abs(target - centre), error / 10), abs(target - bound) * 3) / 300
        found = descend(problem, problem.at(theta), TOLERANCE).point
        value = quantity.at(found.theta)[0]
        root = math.sqrt(max(2 * (found.value - best.point.value) - problem.stretch(found.theta)[0] ** 2, 0))
        if abs(root - deviations) < 2e-3:
            return centre + (value - centre) * deviations / root
        if root > deviations:
            outside = value, root
        elif side * (value - inside[0]) < 1e-3 * abs(target - inside[0]) and not outside:
            return value  # the bounds of the parameters let it go no further
        else:
            inside, theta = (value, root), found.theta
        if outside is None:
            target = centre + (inside[0] - centre) * min(
                1.05 * deviations / max(inside[1], deviations / 9), 3
            )
        else:
            share = (deviations - inside[1]) / (outside[1] - inside[1])
            target = inside[0] + (outside[0] - inside[0]) * min(max(share, 0.03), 0.97)
            if abs(outside[0] - inside[0]) < 1e-4 * abs(target - centre):
                return target
    raise FitError(f"the profile of {quantity.name} did not settle; use its standard error instead")


def _records(estimate: Estimate, data: Any) -> list[Record]:
    if data is None and not estimate.data:
        raise DataError("this fit holds no data: pass data=, the records that were fitted")
    records = list(MDB(estimate.data if data is None else data))
    if (len(records), sum(map(len, records))) != (len(estimate.offsets), estimate.samples):
        raise DataError(
            f"a profile needs the records that were fitted: {len(estimate.offsets)} run(s) with "
            f"{estimate.samples} samples, not {len(records)} with {sum(map(len, records))}"
        )
    return records


def profile(estimate: Estimate, name: str, level: float = 0.95, data: Any = None) -> tuple[float, float]:
    """The values that a likelihood-ratio test would not reject, with all else refitted.

    An end is the bound, or infinite, where the data do not limit the quantity. `data` is the fitted record or
    records, for a fit that no longer holds them.
    """
    records, deviations = _records(estimate, data), _deviations(estimate, level)
    quantity = _quantity(estimate, name, any(record.yerr is not None for record in records))
    if estimate.stderr[name] == 0:
        return estimate.params[name], estimate.params[name]
    problem = _Tethered(estimate.kernel, Runs(estimate.spec, records), quantity.plan)
    problem.quantity, problem.c.initial = quantity, estimate.start_mode
    problem.linear[0 : len(estimate.holds)] = [hold == "foh" for hold in estimate.holds.values()]
    best = descend(problem, problem.at(estimate.theta), TOLERANCE)
    if not best.converged:
        raise FitError(f"the likelihood has no maximum near this fit: {best.outcome.value}")
    value, slope = quantity.at(best.point.theta)
    slope = np.nan_to_num(slope, posinf=0, neginf=0)
    error = math.sqrt(abs(slope @ covariance(problem, best) @ slope))
    if not error > 0:  # on a bound: the error with all else held is a small first step
        curvature = best.point.matrices[0].diagonal()
        error = math.sqrt(slope[curvature > 0] ** 2 @ (1 / curvature[curvature > 0])) or abs(value) or 1.0
    problem.rescale(False)
    return _end(problem, best, error, deviations, -1), _end(problem, best, error, deviations, 1)
