"""The three optimisers: one trust-region loop around three kinds of curvature."""

import enum
import math
from typing import NamedTuple

import numpy as np

from symgen.estimate.problem import Point, Problem
from symgen.kernel import build

FIRST_RADIUS = 0.6  # about a factor of 2 in one parameter
MAX_ITERATIONS = {"gauss-newton": 300, "newton": 300, "gradient": 50_000}


class Outcome(enum.Enum):
    CONVERGED = "a further step promises less than the tolerance"
    ROUNDING = "the criterion cannot be lowered within rounding"
    ITERATIONS = "the limit on iterations was reached"
    STUCK = "no step lowers the criterion, although its gradient is not zero"
    UNDEFINED = "the model cannot be evaluated at the start"


class Descent(NamedTuple):
    point: Point
    outcome: Outcome
    history: list[float]  # the criterion at the start and after each accepted step
    pressed: list[int]  # by free entry: -1 or 1 on a lower or upper bound, 2 without effect, else 0

    @property
    def converged(self) -> bool:
        return self.outcome is Outcome.CONVERGED or self.outcome is Outcome.ROUNDING


def hessian(problem: Problem, point: Point) -> np.ndarray:
    """(50): the Hessian, from differences of the exact gradient."""
    plan, gauss_newton = problem.plan, point.matrices[0]
    result = gauss_newton.copy()
    for k, index in enumerate(plan.free):
        theta = point.theta.copy()
        step = 1e-3 / math.sqrt(gauss_newton[k, k]) if gauss_newton[k, k] > 0 else math.inf
        step = min(step, 1e-4 * abs(theta[index])) if theta[index] and k < plan.parameters else step
        theta[index] += step if theta[index] + step <= plan.upper[k] else -step
        moved = theta[index] - point.theta[index]
        if 0 < abs(moved) < math.inf and not (near := problem.exactly_at(theta)).status:
            result[k] = (near.gradient - point.gradient) / moved
    if problem.horizons and plan.scale is not None:  # IPI is flat along the noise scale, which S fixes
        direction = plan.scale * point.theta[plan.free]
        pull = gauss_newton @ direction
        result += np.outer(pull, pull) / (pull @ direction)
    return (result + result.T) / 2


def _with_matrix(problem: Problem, point: Point, matrix: np.ndarray) -> Point:
    model = problem.point()
    model.theta[:], model.gradient[:], model.matrices[0] = point.theta, point.gradient, matrix
    model.c.count = point.c.count
    return model


def _outpaced(history: list[float], rival: float) -> bool:
    return history[-1] - rival > 10 + 20 * (history[-5:][0] - history[-1])


def descend(
    problem: Problem,
    point: Point,
    tol: float,
    max_iter: int | None = None,
    optimizer: str = "gauss-newton",
    rival: float = math.inf,
) -> Descent:
    """Minimise from an evaluated point, whose buffers are reused, until a full step promises under `tol` nats.

    Gauss-Newton hands over to Newton when it is slow, as it is where two poles meet or the model fits badly.
    But it gives up then if, at its present pace, it would stay far above the value `rival`.
    """
    support, region = build.support(), problem.region
    history, trial = [point.value], problem.point()
    if point.status:
        return Descent(point, Outcome.UNDEFINED, history, [])
    patience = {"gauss-newton": 20 + region.count, "newton": 0, "gradient": math.inf}[optimizer]
    outcome, radius, model, gain = Outcome.ITERATIONS, FIRST_RADIUS, None, math.inf
    limit = max_iter or MAX_ITERATIONS[optimizer]
    for iteration in range(limit + 1):
        if model is None or iteration == patience:
            model, gain = point, support.sg_gain(region, point.c)
            if gain >= tol and iteration >= patience:
                model = _with_matrix(problem, point, hessian(problem, point))
                gain, radius = (
                    support.sg_gain(region, model.c),
                    FIRST_RADIUS if iteration == patience else radius,
                )
            elif gain >= tol and optimizer == "gradient":  # (52), with each parameter in its own units
                model = _with_matrix(problem, point, np.diag(np.diag(point.matrices[0])))
            if gain < tol:
                outcome = Outcome.CONVERGED
                break
        if iteration == limit or (iteration > patience > 0 and _outpaced(history, rival)):
            break
        promised = support.sg_step(region, model.c, radius, trial.c.theta)
        won = point.value - problem.update(trial)
        if won > 0:
            point, trial, model = trial, point, None
            history.append(point.value)
        if won < promised / 4:
            radius = region.length / (2 if won > 0 else 3)
        elif won > promised * 0.6 > 0:
            radius = max(radius, region.length * (5 if abs(won / promised - 1) < 0.1 else 2.5))
        if promised < 1e-4 * tol or (won <= 0 and promised < 1e-14 * abs(point.value)):
            if iteration < patience < math.inf and gain > 1e-2:
                patience = iteration + 1
                continue
            exact = np.allclose(_full_step(problem, point), point.theta, 1e-9, 0)
            outcome = Outcome.ROUNDING if gain < 0.1 or exact else Outcome.STUCK
            support.sg_gain(region, point.c)
            break
    return Descent(point, outcome, history, list(problem.pressed))


def _full_step(problem: Problem, point: Point) -> np.ndarray:
    """Where an undamped step would take the parameters that are not noise levels or offsets."""
    end, plan = problem.point(), problem.plan
    build.support().sg_step(problem.region, point.c, math.inf, end.c.theta)
    steady = [
        k
        for i, k in enumerate(plan.free)
        if i >= plan.parameters or (plan.scale is not None and plan.scale[i])
    ]
    end.theta[steady] = point.theta[steady]
    return end.theta
