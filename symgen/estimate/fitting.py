"""One fit, from records and options to an Estimate."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from symgen.errors import FitError, IdentifiabilityError, SpecError
from symgen.estimate import choices
from symgen.estimate.conventions import conventional
from symgen.estimate.covariance import covariance
from symgen.estimate.optimise import Descent
from symgen.estimate.options import Options
from symgen.estimate.plan import known_names, plan_for
from symgen.estimate.problem import Problem
from symgen.estimate.result import unknowns
from symgen.estimate.runs import Runs
from symgen.estimate.start import Search, doubt
from symgen.kernel.kernel import PREDICTOR, STATIONARY, Kernel
from symgen.mdb import Record
from symgen.spec.schema import number

STAGE_RATIO = 12
NEAR = 3  # a fit that ends within this factor of a full start needs no search
RETRIED = 2e6  # values, up to which a weak optimum is searched for again on each longer part
TRIAL_EFFORT, TRIAL_STEPS = 0.2, 25
CLEARLY = 10  # nats
ROUGH = 0.05  # nats: close enough on a part of the record


def bind(kernel: Kernel, records: Sequence[Record], options: Options) -> Problem:
    yerr = any(record.yerr is not None for record in records)
    plan = plan_for(kernel, len(records), options.fixed, options.bounds, bool(options.offset), yerr)
    problem = Problem(kernel, Runs(kernel.spec, records, threads=options.threads), plan, options.threads)
    problem.progress = options.progress
    return problem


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


def _failure(problem: Problem, best: Descent) -> FitError:
    reason = best.point.reason if best.point.status else "try another start or a simpler model"
    last = dict(zip(problem.plan.names, best.point.theta.tolist()))
    return FitError(f"the fit did not converge: {best.outcome.value}; {reason}", last)


class _Fitter:
    """Decides everything on the head of the record, then lets ever longer parts refine the answer."""

    def __init__(self, problem: Problem, options: Options) -> None:
        self.problem, self.options = problem, options
        self.hints = _hints(problem, options)
        self.searched = self.weak = False  # weak: the last search left some parameter barely determined
        self.effort, self.steps = 1.0, options.max_iter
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
        tol = ROUGH if problem.c.limit else self.tol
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
        return best if problem.c.initial == STATIONARY else choices.constant_start(problem, self.solve, best)

    def _by_ipi(self, theta: np.ndarray, undecided: list[int]) -> Descent:
        problem, options = self.problem, self.options
        problem.use_ipi(options.horizon, options.windows == "blocks")
        problem.c.initial = STATIONARY if self.stationary else PREDICTOR
        best = self.solve(theta)
        if undecided:
            best = choices.choose_holds(problem, undecided, self.solve, best)
        plausible = options.initial != "auto" or not choices.surprising(problem, best.point.c.surprise)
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
            unsure = self.weak and best.point.c.count < RETRIED
            if unsure or not (typical and drift < 0.02 + 6 / math.sqrt(head.c.count)):
                best = self._better(best)
        assert best is not None
        return best

    def converged(self) -> Descent:
        """The optimum in its conventional form, or a FitError."""
        problem, best = self.problem, self.run()
        if not best.converged:
            raise _failure(problem, best)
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


def _on_bounds(problem: Problem, best: Descent, tol: float) -> Descent:
    """Put what is pressed against a bound exactly on it, if the model is defined there."""
    plan, theta = problem.plan, best.point.theta.copy()
    pressed = best.pressed.copy()
    for k, side in enumerate(pressed):
        bound = plan.lower[k] if side < 0 else plan.upper[k]
        if (
            side in (-1, 1)
            and math.isinf(bound)
            and not (plan.power[k] == 2 and side * theta[plan.free[k]] < 0)
        ):
            pressed[k] = 0
        elif side in (-1, 1):
            theta[plan.free[k]] = bound if math.isfinite(bound) else 0
    if (theta != best.point.theta).any():
        point = problem.at(theta)
        inner = [k for k, side in enumerate(pressed) if not side]
        if point.value < best.point.value + 10 * tol and (point.matrices[0].diagonal()[inner] > 0).all():
            return best._replace(point=point, pressed=pressed)
    return best._replace(pressed=pressed)


def _errors(problem: Problem, best: Descent, cov: np.ndarray) -> dict[str, Any]:
    """The fields of the Estimate that hold values and their errors."""
    kernel, plan, theta = problem.kernel, problem.plan, best.point.theta
    params, stderr = dict(zip(plan.names, theta.tolist())), dict.fromkeys(plan.names, 0.0)
    stderr.update(zip(plan.free_names, np.sqrt(np.abs(cov.diagonal())).tolist()))
    on_bound = [name for name, side in zip(plan.free_names, best.pressed) if side in (-1, 1)]
    if kernel.derived_names:
        derived, count = kernel.derived(theta), plan.parameters
        slopes = derived[1:][plan.free[:count]]
        if on_bound:
            slopes[[k for k in range(count) if best.pressed[k]]] = 0
        variances = np.einsum("ik,ij,jk->k", slopes, cov[:count, :count], slopes).tolist()
        params.update(zip(kernel.derived_names, derived[0].tolist()))
        stderr.update(
            zip(
                kernel.derived_names,
                (math.sqrt(v) if v > 0 or (v == 0 and not on_bound) else math.nan for v in variances),
            )
        )
    stderr.update(dict.fromkeys(on_bound, math.nan))
    return {"theta": theta.copy(), "params": params, "stderr": stderr, "cov": cov, "on_bound": on_bound}


def _check(problem: Problem, options: Options) -> None:
    kernel, plan, runs = problem.kernel, problem.plan, problem.runs
    if plan.ridges:
        raise IdentifiabilityError("; ".join(plan.ridges))
    states = 0 if may_be_stationary(kernel, options) else kernel.facts.states * len(runs.records)
    runs.require_information(kernel.spec, len(plan.free) + max(states, kernel.facts.states))
    if not all(runs.moving) and plan.parameters < len(plan.free):
        name = kernel.spec.inputs[runs.moving.index(False)].name
        offsets = ", ".join(plan.free_names[plan.parameters :][:3])
        raise IdentifiabilityError(
            f"input {name} never moves (it is constant), so its gain cannot be told from {offsets}: record a step "
            "in the input, with some samples before it, or pass offset=False"
        )


def estimate(kernel: Kernel, records: Sequence[Record], options: Options) -> dict[str, Any]:
    """The fields of an Estimate."""
    problem = bind(kernel, records, options)
    _check(problem, options)
    fitter, plan = _Fitter(problem, options), problem.plan
    best = fitter.converged()
    if any(best.pressed):
        best = _on_bounds(problem, best, fitter.tol)
    point, ipi = best.point, problem.horizons is not None
    fields = _errors(problem, best, covariance(problem, best))
    loglike, states = (
        point.c.loglike,
        point.states.reshape(len(records), -1) * (problem.c.initial != STATIONARY),
    )
    if math.isnan(loglike):
        problem.use_likelihood()
        loglike = -problem.exactly_at(point.theta).value
        if math.isinf(loglike):
            raise FitError(
                'IPI ended at a model too ill-conditioned to have a likelihood; try criterion="ml" or a lower order',
                dict(zip(plan.names, point.theta.tolist())),
            )
    return fields | {
        "kernel": kernel,
        "names": plan.free_names.copy(),
        "loglike": loglike,
        "criterion": "ipi" if ipi else "ml",
        "start_mode": problem.c.initial,
        "initial_states": states,
        "holds": {
            entry.name: "foh" if problem.linear[k] else "zoh" for k, entry in enumerate(kernel.spec.inputs)
        },
        "dt": records[0].dt,
        "samples": sum(map(len, records)),
        "observations": int(point.c.count),
        "outcome": best.outcome,
        "evaluations": problem.evaluations,
        "history": best.history,
        "settings": {
            name: getattr(options, name) for name in ("fixed", "bounds", "offset", "horizon", "windows")
        },
        "notes": tuple(problem.notes),
        "data": tuple(records),
    }


class Trial(NamedTuple):
    """As much of a fit by likelihood as comparing structures needs."""

    params: dict[str, float]
    loglike: float
    bic: float
    observations: int
    hold: str | None
    coloured: bool  # its residuals are not white

    @property
    def price(self) -> float:
        """Of one parameter, in BIC."""
        return math.log(self.observations)


def trial(
    kernel: Kernel, records: Sequence[Record], options: Options, rival: Mapping[str, float] | None
) -> Trial:
    """`rival` has the values at the optimum of a similar structure. A slow descent is cut short."""
    problem = bind(kernel, records, options)
    _check(problem, options)
    fitter, plan = _Fitter(problem, options), problem.plan
    fitter.effort, fitter.steps, fitter.tol = TRIAL_EFFORT, TRIAL_STEPS, ROUGH
    if rival:
        fitter.rival = fitter.hints.copy()
        fitter.rival[plan.free] = [rival[name] for name in plan.free_names]
    best = fitter.run()
    if (point := best.point).status:
        raise _failure(problem, best)
    count = unknowns(kernel, len(plan.free), problem.c.initial, len(records))
    return Trial(
        dict(zip(plan.names, point.theta.tolist())),
        -point.value,
        2 * point.value + count * math.log(point.c.count),
        int(point.c.count),
        ("foh" if problem.linear[0] else "zoh") if kernel.spec.inputs else None,
        doubt.coloured(problem, point.theta),
    )
