"""The way to the optimum: the start, the criterion and other choices, on ever longer parts of the record."""

import math
from functools import partial

import numpy as np

from symgen.errors import FitError, SpecError
from symgen.estimate import choices
from symgen.estimate.conventions import conventional
from symgen.estimate.optimise import Descent
from symgen.estimate.options import Options
from symgen.estimate.plan import known_names
from symgen.estimate.problem import Problem
from symgen.estimate.start import Search
from symgen.kernel.kernel import PREDICTOR, STATIONARY, Kernel
from symgen.spec.schema import number

STAGE_RATIO = 12
NEAR = 3  # a fit that ends within this factor of a full start needs no search
RETRIED = 2e6  # values, up to which a weak optimum is searched for again on each longer part
TRIAL_EFFORT, TRIAL_STEPS = 0.2, 25
CLEARLY = 10  # nats
ROUGH = 0.05  # nats: close enough on a part of the record


def may_be_stationary(kernel: Kernel, options: Options) -> bool:
    if options.initial != "auto":
        return options.initial == "stationary"
    return not kernel.spec.inputs and not kernel.facts.integrating and kernel.facts.noises > 0


def _hints(problem: Problem, options: Options) -> np.ndarray:
    """theta from the fixed values, the starts and the means; NaN where a parameter has no start."""
    plan, count = problem.plan, len(problem.kernel.names)
    values = plan.theta.tolist()
    means = [mean for row in problem.runs.means for mean in row]
    start = known_names(options.start or {}, plan.names + problem.kernel.derived_names, "start")
    for index, name, low, high in zip(plan.free, plan.free_names, plan.lower.tolist(), plan.upper.tolist()):
        if name in start:
            value = values[index] = number(start[name], f"the start of {name}")
            if not low <= value <= high or math.isinf(value):
                raise SpecError(f"the start of {name}, {value:g}, is outside its bounds ({low:g}, {high:g})")
        elif index >= count or not math.isnan(values[index]):
            values[index] = min(max(means[index - count] if index >= count else values[index], low), high)
    return np.array(values)


def _wishes(problem: Problem, options: Options) -> np.ndarray | None:
    """The starts of the free parameters and the derived quantities, NaN where there is none; or None."""
    kernel, plan, start = problem.kernel, problem.plan, options.start or {}
    wishes = [math.nan] * len(kernel.names)
    for index in plan.free[: plan.parameters]:
        wishes[index] = float(start.get(plan.names[index], plan.theta[index]))
    for name in kernel.derived_names:
        wishes.append(number(start[name], f"the start of {name}") if name in start else math.nan)
    return None if all(map(math.isnan, wishes)) else np.array(wishes)


def failure(problem: Problem, best: Descent) -> FitError:
    reason = best.point.reason if best.point.status else "try another start or a simpler model"
    reason += problem.runaway(best.point.theta)
    last = dict(zip(problem.plan.names, best.point.theta.tolist()))
    return FitError(f"the fit did not converge: {best.outcome.value}; {reason}", last)


class Fitter:
    """Decides everything on the head of the record, then lets ever longer parts refine the answer.

    For `comparing` structures it works roughly, and gives them all the same kind of initial state.
    """

    def __init__(self, problem: Problem, options: Options, comparing: bool = False) -> None:
        self.problem, self.options, self.comparing = problem, options, comparing
        self.hints = _hints(problem, options)
        self.searched = self.weak = False  # weak: the last search left some parameter barely determined
        self.effort, self.steps = (TRIAL_EFFORT, TRIAL_STEPS) if comparing else (1.0, options.max_iter)
        self.rival: np.ndarray | None = None  # a further start
        self.guided = not math.isnan(self.hints.sum())
        self.stationary = may_be_stationary(problem.kernel, options)
        self.tol = options.tol or min(max(1e-9 * sum(problem.runs.counts), 1e-6), 1e-3)
        spec, plan = problem.kernel.spec, problem.plan
        own_setting = (
            len(spec.outputs) == 1 and not spec.inputs and problem.runs.regular and plan.scale is not None
        )
        self.ipi = options.criterion == "ipi" or (not options.criterion and own_setting and self.stationary)

    def solve(self, theta: np.ndarray, rival: float = math.inf) -> Descent:
        problem, options = self.problem, self.options
        tol = ROUGH if problem.c.limit or self.comparing else self.tol
        return choices.settled(problem, theta, tol, self.steps, options.optimizer, rival)

    def _by_likelihood(self, theta: np.ndarray, undecided: list[int]) -> Descent:
        problem = self.problem
        problem.use_likelihood()
        if self.stationary and self.options.initial == "auto":
            best = choices.stationary_or_free(problem, self.solve, theta)
        else:
            problem.c.initial = STATIONARY if self.stationary else PREDICTOR
            best = self.solve(theta)
        if undecided:
            best = choices.choose_holds(problem, undecided, self.solve, best)
        if problem.c.initial == STATIONARY or self.comparing:
            return best
        return choices.constant_start(problem, self.solve, best)

    def _by_ipi(self, theta: np.ndarray, undecided: list[int]) -> Descent:
        problem, options = self.problem, self.options
        problem.use_ipi(options.horizon, options.windows == "blocks")
        problem.c.initial = STATIONARY if self.stationary else PREDICTOR
        best = self.solve(theta)
        if undecided:
            best = choices.choose_holds(problem, undecided, self.solve, best)
        plausible = options.initial != "auto" or not choices.surprising(problem, best.point.c.start_misfit)
        if not self.stationary or (plausible and (best.converged or options.criterion)):
            return best
        likely = self._by_likelihood(theta, [])
        if not options.criterion and (problem.c.initial != STATIONARY or not best.converged):
            return likely
        problem.use_ipi(options.horizon, options.windows == "blocks")
        problem.c.initial = STATIONARY if problem.c.initial == STATIONARY else PREDICTOR
        return self.solve(likely.point.theta)

    def _as_expected(self, given: Descent) -> bool:
        """Whether a fit from a full start ended near it, noise levels and offsets aside."""
        plan, ends, starts = self.problem.plan, given.point.theta.tolist(), self.hints.tolist()
        levels = plan.power.tolist() if plan.scale is None else plan.scale.tolist()
        for k, index in enumerate(plan.free[: plan.parameters]):
            near = starts[index] and 1 / NEAR < ends[index] / starts[index] < NEAR
            if not (near or (levels[k] == 1 and plan.lower[k] >= 0)):
                return False
        return given.converged

    def afresh(self) -> Descent:
        problem, options = self.problem, self.options
        finish = self._by_ipi if self.ipi else self._by_likelihood
        undecided = choices.set_holds(problem, options.hold)
        given = finish(self.hints, undecided) if self.guided else None
        if given and (options.max_iter or self._as_expected(given)):
            return given
        reached, self.searched = given.point.theta if given and given.converged else self.rival, True
        search = Search(problem, self.hints, undecided, self.effort)
        theta = search.by_likelihood(_wishes(problem, options), reached, self.stationary)
        self.weak = search.doubted > 0 and search.weak
        if search.doubted and {*(inputs := choices.revisable(problem, options.hold))} - {*undecided}:
            # An input that moves in steps is taken as held, unless the data clearly say otherwise.
            theta = choices.choose_holds(problem, inputs, self.solve, search.best, CLEARLY).point.theta
        best = finish(theta, undecided if search.doubted else [])
        if problem.horizons and search.doubted:  # IPI may rank close optima otherwise
            other = self.solve(search.again(best.point.theta))
            return other if other.converged or not best.converged else best
        return best

    def _stages(self) -> list[int]:
        problem = self.problem
        fast = problem.runs.regular and len(problem.kernel.spec.outputs) == 1
        least = max(
            800 if self.guided and not fast else 6000 if problem.kernel.spec.inputs else 8000,
            200 * problem.plan.parameters,
        )
        limits, size = [0], problem.runs.longest // STAGE_RATIO
        while size >= least and not self.options.max_iter:
            limits, size = [size, *limits], size // STAGE_RATIO
        return limits

    def run(self) -> Descent:
        problem, best = self.problem, None
        for limit in self._stages():
            problem.c.limit = limit
            if best is None or not best.converged:
                best = self.afresh()
                continue
            head, best = best.point, self.solve(best.point.theta)
            # A head that is typical of the record leaves a gain of about STAGE_RATIO / 2 for each unknown.
            drift = (
                abs(best.history[0] / best.point.c.count - head.value / head.c.count)
                if best.converged
                else math.inf
            )
            typical = best.history[0] - best.point.value < 5 * STAGE_RATIO * len(problem.plan.free)
            unsure = self.weak and not self.comparing and best.point.c.count < RETRIED
            if unsure or not (typical and drift < 0.02 + 6 / math.sqrt(head.c.count)):
                best = self._better(best)
        assert best is not None
        return best

    def converged(self) -> Descent:
        """The optimum in its conventional form, or a FitError."""
        problem, best = self.problem, self.run()
        if not best.converged:
            raise failure(problem, best)
        return conventional(problem, self.solve, best, partial(_wishes, problem, self.options), self.searched)

    def _better(self, kept: Descent) -> Descent:
        """Start again on this much of the record, and keep the better of the two."""
        problem = self.problem
        again = self.afresh()
        if again.converged and not kept.converged:
            return again
        rival = self.solve(kept.point.theta)
        wins = rival.converged and (not again.converged or rival.point.value < again.point.value)
        return rival if wins or problem.at(again.point.theta).status else again
