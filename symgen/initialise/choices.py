"""What a fit decides from the data: each input's hold, and how the runs start."""

import math
from typing import NamedTuple

import numpy as np

from symgen.initialise import jumps
from symgen.kernel.kernel import CONSTANT, PREDICTOR, STATIONARY, Kernel
from symgen.kernel.quadratic import Region
from symgen.lti.lines import stepped
from symgen.mdb import Record
from symgen.objectives.time_domain import TimeObjective
from symgen.optimise.trust_region import Descent, descend

Optimum = Descent[TimeObjective]


class Solver(NamedTuple):
    """A descent with its settings."""

    tol: float
    max_iter: int | None = None
    optimizer: str = "gauss-newton"

    def __call__(self, objective: TimeObjective, theta: np.ndarray, rival: float = math.inf) -> Optimum:
        """Offsets enter linearly, and a large error in them would mislead the first steps, so they move first."""
        point, box, first = objective(theta), objective.box, objective.parameters.shared
        if objective.linear and first < len(box.free) and not point.status:
            slope, curvature = point.gradient[first:], point.information.diagonal()[first:]
            if curvature.all() and slope @ (step := slope / curvature) > 0.2 * point.count:
                offsets, moved = box.free[first:], point.theta.copy()
                moved[offsets] = np.clip(moved[offsets] - step, box.lower[first:], box.upper[first:])
                point = min(point, objective(moved), key=lambda candidate: candidate.value)
        if point.status or not (delays := jumps.jumping(objective)):
            return descend(objective, point, *self, rival)
        end = descend(jumps.in_cells(objective, point.theta, delays), point, *self, rival)
        own = (index not in delays or end.theta[index] == low for index, low in zip(box.free, box.lower))
        return end._replace(
            objective=objective, active=tuple(side * kept for side, kept in zip(end.active, own))
        )


def stated_holds(kernel: Kernel, hold: str | None) -> list[str]:
    return [hold or entry.hold for entry in kernel.spec.inputs]


def open_holds(kernel: Kernel, record: Record, hold: str | None) -> list[int]:
    """The inputs whose hold is neither given nor evident."""
    holds = enumerate(stated_holds(kernel, hold))
    return [k for k, stated in holds if stated == "auto" and not stepped(np.asarray(record.u)[:, k])]


def revisable_holds(kernel: Kernel, hold: str | None) -> list[int]:
    """The inputs whose hold the data choose, except those where a delay can stand in for it."""
    late = {k for k, delayed in zip(kernel.facts.channels, kernel.facts.delayed) if delayed}
    return [k for k, stated in enumerate(stated_holds(kernel, hold)) if stated == "auto" and k not in late]


def best_holds(best: Optimum, undecided: list[int], solve: Solver, margin: float = 0) -> Optimum:
    """Try the other hold on the open inputs, together and one by one; keep it if it gains `margin` nats.

    An input that does not move in steps is more likely interpolated, so that wins a tie.
    """
    for inputs in [undecided, *([k] for k in undecided if len(undecided) > 1)] if undecided else ():
        other = solve(best.objective.with_other_holds(inputs), best.theta, best.value)
        tie = 0.01 * (sum(best.objective.linear) - sum(other.objective.linear))
        if other.cost + margin + tie < best.cost:
            best = other
    return best


def improbable_start(objective: TimeObjective, chi_square: float) -> bool:
    """Whether the runs' starts are beyond chance (about 1 in 10^4) under the stationary distribution."""
    states = objective.kernel.facts.states * len(objective.runs.spans)
    return not chi_square < states + 5.3 * math.sqrt(states) + 9


def stationary_or_free(objective: TimeObjective, solve: Solver, theta: np.ndarray) -> Optimum:
    """The stationary fit, unless the record contradicts it, as a ring-down does.

    A stationary fit hides the contradiction by inflating the variance, so it is judged at the other optimum.
    """
    drawn, unknown = objective.but(initial=STATIONARY), objective.but(initial=PREDICTOR)
    stationary = solve(drawn, theta)
    if stationary.converged:
        near = unknown(stationary.theta, False)
        pull = math.inf if near.status else Region(objective.box).gain(near)
        if pull < 1 and not improbable_start(objective, stationary.point.squares - near.squares):
            return stationary
    starts = [theta, stationary.theta] if stationary.converged else [theta]
    free = min((solve(unknown, start) for start in starts), key=lambda end: (not end.converged, end.value))
    if not free.converged:
        return stationary
    prior = drawn(free.theta, False)
    contradicted = prior.status or improbable_start(objective, prior.squares - free.point.squares)
    if not stationary.converged and not contradicted:
        stationary = solve(drawn, free.theta)
    price = len(free.point.states) * max(math.log(free.point.count) / 2, 3)
    kept = stationary.converged and not (contradicted and stationary.value - free.value > price)
    return stationary if kept else free


def known_exactly(objective: TimeObjective, theta: np.ndarray) -> bool:
    """Whether the likelihood from an exactly known state is usable here, and differs from the predictor's.

    It is unbounded as the sample noise vanishes, and biased for an unstable plant under feedback.
    """
    if not objective.kernel.facts.noises or objective.windows:
        return False
    model = objective.kernel.continuous(theta, objective.dt)
    if not np.isfinite(model.F).all() or (objective.runs.records[0].yerr is None and not (model.R > 0).all()):
        return False
    return bool(np.linalg.eigvals(model.F).real.max() * objective.dt * objective.runs.longest < 2)


def constant_start(best: Optimum, solve: Solver) -> Optimum:
    """Move a fit from the predictor's start to a constant state, unless that runs off to no sample noise."""
    noise = best.objective.box.scale
    vanishing = noise is not None and any(side and power == 1 for side, power in zip(best.active, noise))
    if not best.converged or vanishing or not known_exactly(best.objective, best.theta):
        return best
    exact = solve(best.objective.but(initial=CONSTANT), best.theta)
    return exact.after(best) if exact.converged and exact.history[0] - exact.value < 3 else best
