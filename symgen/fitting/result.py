"""The end of every fit: an Estimate from an optimum and its errors, or the error that there is none."""

import copy
from typing import Any

import numpy as np

from symgen.errors import FitError
from symgen.fitting.options import Options
from symgen.inference.covariance import Errors, errors_of, no_errors
from symgen.inference.diagnostics import runaway
from symgen.inference.estimate import Estimate
from symgen.inference.swept import Swept
from symgen.kernel.kernel import STATIONARY
from symgen.objectives.objective import Fitted
from symgen.optimise.trust_region import Descent


def estimate_of(
    best: Descent[Fitted], errors: Errors, options: Options, notes: tuple[str, ...], **particular: Any
) -> Estimate:
    """`particular` has the fields that depend on the kind of data, and may replace any others."""
    objective, point = best.objective, best.point
    settings = {name: getattr(options, name) for name in ("fixed", "bounds", "offset", "horizon", "windows")}
    common = {
        "kernel": objective.kernel,
        "theta": point.theta.copy(),
        "params": errors.params,
        "stderr": errors.stderr,
        "names": objective.parameters.free_names.copy(),
        "cov": errors.cov,
        "on_bound": errors.on_bound,
        "loglike": point.loglike,
        "observations": int(point.count),
        "outcome": best.outcome,
        "evaluations": objective.meter.evaluations,
        "history": best.history,
        "settings": copy.deepcopy(settings) if options.fixed or options.bounds else settings,
        "notes": (*notes, *errors.notes),
        "combinations": errors.combinations,
    }
    return Estimate(**common | particular)


def undefined(best: Descent[Fitted]) -> FitError:
    last = dict(zip(best.objective.parameters.names, best.theta.tolist()))
    return FitError(f"the fit did not converge: {best.outcome.value}; {best.point.reason}", last)


def unfinished(fit: Estimate) -> FitError:
    """For a descent that ended short of an optimum."""
    last, cure = (
        dict(zip(fit.params, fit.theta.tolist())),
        "try another start or a simpler model." + runaway(fit),
    )
    return FitError(f"the fit did not converge: {fit.outcome.value}; {cure}".rstrip("."), last, fit)


def conclude(
    best: Descent[Fitted], options: Options, frequency: Swept, dt: float, samples: int,
    notes: tuple[str, ...] = (), coloured: np.ndarray | None = None, **particular: Any,
) -> Estimate:  # fmt: skip
    """End a fit by frequency. `coloured` is the gradient's covariance, if the residuals are correlated."""
    if best.point.status:
        raise undefined(best)
    kernel, runs = best.objective.kernel, len(best.objective.parameters.of_run)
    fields = {
        "criterion": "ml",
        "start_mode": STATIONARY,
        "initial_states": np.zeros((runs, kernel.facts.states)),
        "holds": {entry.name: "foh" if entry.hold == "foh" else "zoh" for entry in kernel.spec.inputs},
    }
    errors = errors_of(best, None, coloured) if best.converged else no_errors(best)
    fit = estimate_of(
        best, errors, options, notes, dt=dt, samples=samples, frequency=frequency, **fields | particular
    )
    best.objective.meter.progress = None  # the fit keeps its objective, but not the caller's function
    if not best.converged:
        raise unfinished(fit)
    return fit
