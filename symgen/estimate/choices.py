"""What a fit decides from the data: each input's hold, and how the runs start."""

import math
from collections.abc import Callable

import numpy as np

from symgen.estimate.optimise import Descent, descend
from symgen.estimate.problem import Problem
from symgen.kernel import build
from symgen.kernel.kernel import CONSTANT, PREDICTOR, STATIONARY

Solver = Callable[..., Descent]  # `settled` from a theta, under the problem's settings of the moment


def settled(
    problem: Problem,
    theta: np.ndarray,
    tol: float,
    max_iter: int | None,
    optimizer: str = "gauss-newton",
    rival: float = math.inf,
) -> Descent:
    """Descend from theta. Offsets enter linearly, and a large error in them would mislead the first steps."""
    point, plan = problem.at(theta), problem.plan
    first = plan.parameters
    if problem.kernel.spec.inputs and first < len(plan.free) and not point.status:
        slope, curvature = point.gradient[first:], point.matrices[0].diagonal()[first:]
        if curvature.all() and slope @ (step := slope / curvature) > 0.2 * point.c.count:
            offsets, moved = plan.free[first:], point.theta.copy()
            moved[offsets] = np.clip(moved[offsets] - step, plan.lower[first:], plan.upper[first:])
            point = min(point, problem.at(moved), key=lambda candidate: candidate.value)
    return descend(problem, point, tol, max_iter, optimizer, rival)


def _stepped(u: np.ndarray) -> bool:
    """Whether an input mostly repeats its value, and moves in jumps that are a fair part of its range."""
    change = u[1:4097].astype(float) - u[: min(len(u) - 1, 4096)]
    jumps = np.count_nonzero(change)
    return bool(
        0 < jumps < 0.6 * len(change)
        and change @ change > 0.01 * jumps * float(np.ptp(u[:4097].astype(float))) ** 2
    )


def set_holds(problem: Problem, hold: str | None) -> list[int]:
    """Apply the holds that are given or evident. Returns the inputs whose hold is open; they are held."""
    undecided = []
    for k, entry in enumerate(problem.kernel.spec.inputs):
        chosen = hold or entry.hold
        problem.linear[k] = chosen == "foh"
        if chosen == "auto" and not _stepped(problem.runs.records[0].u[:, k]):  # type: ignore[index]
            undecided.append(k)
    return undecided


def revisable(problem: Problem, hold: str | None) -> list[int]:
    """The inputs whose hold the data choose, except those where a delay can stand in for it."""
    facts = problem.kernel.facts
    late = {k for k, delayed in zip(facts.channels, facts.delayed) if delayed}
    inputs = enumerate(problem.kernel.spec.inputs)
    return [k for k, entry in inputs if (hold or entry.hold) == "auto" and k not in late]


def choose_holds(
    problem: Problem, undecided: list[int], solve: Solver, best: Descent, margin: float = 0
) -> Descent:
    """Try the other hold on the open inputs, together and one by one; keep it if it gains `margin` nats."""
    for flipped in [undecided, *([k] for k in undecided if len(undecided) > 1)]:
        for k in flipped:
            problem.linear[k] ^= 1
        other = solve(best.point.theta, rival=best.point.value)
        if other.point.value + 5 * (not other.converged) + margin < best.point.value + 5 * (
            not best.converged
        ):
            best = other
        else:
            for k in flipped:
                problem.linear[k] ^= 1
    return best


def surprising(problem: Problem, chi_square: float) -> bool:
    """Whether the runs' starts are beyond chance (about 1 in 10^4) under the stationary distribution."""
    states = problem.kernel.facts.states * len(problem.runs.records)
    return not chi_square < states + 5.3 * math.sqrt(states) + 9


def stationary_or_free(problem: Problem, solve: Solver, theta: np.ndarray) -> Descent:
    """The stationary fit, unless the record contradicts it, as a ring-down does.

    A stationary fit hides the contradiction by inflating the variance, so it is judged at the other optimum.
    """
    problem.c.initial = STATIONARY
    stationary = solve(theta)
    problem.c.initial = PREDICTOR
    if stationary.converged:
        near = problem.exactly_at(stationary.point.theta)
        pull = math.inf if near.status else build.support().sg_gain(problem.region, near.c)
        if pull < 1 and not surprising(problem, stationary.point.c.squares - near.c.squares):
            problem.c.initial = STATIONARY
            return stationary
    starts = [theta, stationary.point.theta] if stationary.converged else [theta]
    free = min(map(solve, starts), key=lambda descent: (not descent.converged, descent.point.value))
    problem.c.initial = STATIONARY
    if not free.converged:
        return stationary
    prior = problem.exactly_at(free.point.theta)
    contradicted = prior.status or surprising(problem, prior.c.squares - free.point.c.squares)
    if not stationary.converged and not contradicted:
        stationary = solve(free.point.theta)
    price = len(free.point.states) * max(math.log(free.point.c.count) / 2, 3)
    if stationary.converged and not (contradicted and stationary.point.value - free.point.value > price):
        return stationary
    problem.c.initial = PREDICTOR
    return free


def known_exactly(problem: Problem, theta: np.ndarray) -> bool:
    """Whether the likelihood from an exactly known state is usable here, and differs from the predictor's.

    It is unbounded as the sample noise vanishes, and biased for an unstable plant under feedback.
    """
    kernel, record = problem.kernel, problem.runs.records[0]
    if not kernel.facts.noises or problem.horizons:
        return False
    model = kernel.continuous(theta, record.dt)
    if not np.isfinite(model.F).all() or (record.yerr is None and not (model.R > 0).all()):
        return False
    return bool(np.linalg.eigvals(model.F).real.max() * record.dt * problem.runs.longest < 2)


def constant_start(problem: Problem, solve: Solver, best: Descent) -> Descent:
    """Move a fit from the predictor's start to a constant state, unless that runs off to no sample noise."""
    noise = problem.plan.scale
    vanishing = noise is not None and any(side and power == 1 for side, power in zip(best.pressed, noise))
    if not best.converged or vanishing or not known_exactly(problem, best.point.theta):
        return best
    problem.c.initial = CONSTANT
    exact = solve(best.point.theta)
    if exact.converged and exact.history[0] - exact.point.value < 3:
        return exact._replace(history=best.history[:-1] + exact.history[-1:])
    problem.c.initial = PREDICTOR
    return best
