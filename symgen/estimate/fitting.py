"""One fit, from records and options to an Estimate."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from symgen.errors import FitError, IdentifiabilityError
from symgen.estimate.covariance import covariance
from symgen.estimate.fitter import Fitter, failure, may_be_stationary
from symgen.estimate.optimise import Descent
from symgen.estimate.options import Options
from symgen.estimate.plan import plan_for
from symgen.estimate.problem import Problem
from symgen.estimate.result import unknowns
from symgen.estimate.runs import Runs
from symgen.estimate.start import doubt
from symgen.kernel.kernel import STATIONARY, Kernel
from symgen.mdb import Record


def bind(kernel: Kernel, records: Sequence[Record], options: Options) -> Problem:
    yerr = any(record.yerr is not None for record in records)
    plan = plan_for(kernel, len(records), options.fixed, options.bounds, bool(options.offset), yerr)
    problem = Problem(kernel, Runs(kernel.spec, records, threads=options.threads), plan, options.threads)
    problem.progress = options.progress
    return problem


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
    fitter, plan = Fitter(problem, options), problem.plan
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
    fitter, plan = Fitter(problem, options, comparing=True), problem.plan
    if rival:
        fitter.rival = fitter.hints.copy()
        fitter.rival[plan.free] = [rival[name] for name in plan.free_names]
    best = fitter.run()
    if (point := best.point).status:
        raise failure(problem, best)
    count = unknowns(kernel, len(plan.free), problem.c.initial, len(records))
    return Trial(
        dict(zip(plan.names, point.theta.tolist())),
        -point.value,
        2 * point.value + count * math.log(point.c.count),
        int(point.c.count),
        ("foh" if problem.linear[0] else "zoh") if kernel.spec.inputs else None,
        doubt.coloured(problem, point.theta),
    )
