"""The way to the optimum: the start, the criterion and other choices, on ever longer parts of the record."""

import math
from typing import NamedTuple

import numpy as np

from symgen.fitting.given import confirms, given_start, hints_of, tolerance
from symgen.fitting.options import Options
from symgen.initialise import choices, thresholds
from symgen.initialise.choices import Optimum, Solver
from symgen.initialise.search import Search, Verdict
from symgen.initialise.thresholds import STAGE_RATIO
from symgen.kernel.kernel import PREDICTOR, STATIONARY, Kernel
from symgen.objectives.time_domain import TimeObjective


def may_be_stationary(kernel: Kernel, options: Options) -> bool:
    if options.initial != "auto":
        return options.initial == "stationary"
    return not kernel.spec.inputs and not kernel.facts.integrating and kernel.facts.noises > 0


class Policy(NamedTuple):
    """All that is settled before the first pass."""

    options: Options
    start: np.ndarray  # theta from the fixed values, the starts and the means; NaN where a parameter has none
    guided: bool  # none is NaN
    stationary: bool  # the runs may start from the stationary distribution
    ipi: bool
    tol: float
    comparing: bool  # structures are being compared: work roughly, and give all one kind of initial state
    rival: np.ndarray | None  # a further start

    def solver(self, objective: TimeObjective) -> Solver:
        tol = thresholds.TOL_ON_A_HEAD if objective.head or self.comparing else self.tol
        steps = thresholds.TRIAL_STEPS if self.comparing else self.options.max_iter
        return Solver(tol, steps, self.options.optimizer)


class Found(NamedTuple):
    best: Optimum
    verdict: Verdict | None  # of the last search; None if there was none


def policy_for(
    objective: TimeObjective, options: Options, comparing: bool = False, rival: np.ndarray | None = None
) -> Policy:
    kernel, box = objective.kernel, objective.box
    values = given_start(
        kernel, objective.parameters, options, [mean for row in objective.runs.means for mean in row]
    )
    stationary = may_be_stationary(kernel, options)
    own_setting = len(kernel.spec.outputs) == 1 and not objective.linear and objective.runs.regular
    ipi = (
        options.criterion == "ipi"
        if options.criterion
        else own_setting and stationary and box.scale is not None
    )
    tol = tolerance(options, sum(objective.runs.counts))
    return Policy(
        options, np.array(values), not math.isnan(sum(values)), stationary, ipi, tol, comparing, rival
    )


def _by_likelihood(
    objective: TimeObjective, policy: Policy, theta: np.ndarray, undecided: list[int]
) -> Optimum:
    solve = policy.solver(objective)
    if policy.stationary and policy.options.initial == "auto":
        best = choices.stationary_or_free(objective, solve, theta)
    else:
        best = solve(objective, theta)
    best = choices.best_holds(best, undecided, solve)
    return (
        best
        if best.objective.initial == STATIONARY or policy.comparing
        else choices.constant_start(best, solve)
    )


def _by_ipi(objective: TimeObjective, policy: Policy, theta: np.ndarray, undecided: list[int]) -> Optimum:
    """IPI cannot choose how the runs start, so where that is in question the likelihood does."""
    options, solve = policy.options, policy.solver(objective)
    best = solve(objective.with_ipi(options.horizon, options.windows == "blocks"), theta)
    best = choices.best_holds(best, undecided, solve)
    plausible = options.initial != "auto" or not choices.improbable_start(objective, best.point.start_misfit)
    if not policy.stationary or (plausible and (best.converged or options.criterion)):
        return best
    likely = _by_likelihood(best.objective.but(windows=None), policy, theta, [])
    initial = STATIONARY if likely.objective.initial == STATIONARY else PREDICTOR
    if not options.criterion and (initial != STATIONARY or not best.converged):
        return likely
    return solve(best.objective.but(initial=initial), likely.theta)


def _from_the_start(objective: TimeObjective, policy: Policy) -> Found:
    """The user's start if it is complete and holds up, and otherwise a search. `objective` is a likelihood."""
    kernel, hold, finish = objective.kernel, policy.options.hold, _by_ipi if policy.ipi else _by_likelihood
    undecided, reached = choices.open_holds(kernel, objective.runs.records[0], hold), policy.rival
    if policy.guided:
        given = finish(objective, policy, policy.start, undecided)
        if policy.options.max_iter or confirms(given, policy.start):
            return Found(given, None)
        objective = objective.but(linear=given.objective.linear)
        reached = given.theta if given.converged else reached
    search = Search(objective, policy.start, undecided, thresholds.TRIAL_EFFORT if policy.comparing else 1.0)
    verdict = search.run(hints_of(kernel, objective.parameters, policy.options), reached)
    best, solve = search.best, policy.solver(objective)
    if verdict.patience and {*(inputs := choices.revisable_holds(kernel, hold))} - {*undecided}:
        # An input that moves in steps is taken as held, unless the data clearly say otherwise.
        best = choices.best_holds(best, inputs, solve, thresholds.CLEARLY_BETTER)
    best = finish(best.objective, policy, best.theta, undecided if verdict.patience else [])
    if best.objective.windows and verdict.patience:  # IPI may rank close optima otherwise
        other = solve(best.objective, search.under(best, verdict.patience))
        best = other if other.converged or not best.converged else best
    return Found(best, verdict)


def _heads(objective: TimeObjective, policy: Policy) -> list[int]:
    """The lengths of the parts, ending in 0 for all of the record."""
    fast = objective.runs.regular and len(objective.kernel.spec.outputs) == 1
    least = 800 if policy.guided and not fast else 6000 if objective.linear else 8000
    heads, size = [0], objective.runs.longest // STAGE_RATIO
    while size >= max(least, 200 * objective.parameters.shared) and not policy.options.max_iter:
        heads, size = [size, *heads], size // STAGE_RATIO
    return heads


def _typical(head: Optimum, longer: Optimum) -> bool:
    """A head that is typical of the record leaves a gain of about STAGE_RATIO / 2 for each unknown."""
    if not longer.converged:
        return False
    drift = abs(longer.history[0] / longer.point.count - head.value / head.point.count)
    gain = longer.history[0] - longer.value
    return gain < 5 * STAGE_RATIO * len(head.objective.box.free) and drift < 0.02 + 6 / math.sqrt(
        head.point.count
    )


def optimum(objective: TimeObjective, policy: Policy) -> Found:
    """Decide everything on the head of the record, then let ever longer parts refine the answer."""
    first, *longer = (objective.but(head=head) if head else objective for head in _heads(objective, policy))
    best, verdict = _from_the_start(first, policy)
    for part in longer:
        head, solve = best, policy.solver(part)
        if head.converged:
            best = solve(head.objective.but(head=part.head), head.theta)
            weak = (
                verdict
                and verdict.weak
                and not policy.comparing
                and best.point.count < thresholds.RETRIED_VALUES
            )
            if _typical(head, best) and not weak:
                continue
        kept, (best, latest) = best, _from_the_start(part, policy)
        verdict = latest or verdict
        if head.converged and (kept.converged or not best.converged):
            rival = solve(best.objective, kept.theta)
            if rival.converged and (not best.converged or rival.value < best.value) or best.point.status:
                best = rival
    return Found(best, verdict)
