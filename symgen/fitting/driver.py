"""One fit, from records and options to an Estimate."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from symgen.errors import DataError, FitError, IdentifiabilityError, SpecError
from symgen.fitting.given import hints_of
from symgen.fitting.optimum import Policy, may_be_stationary, optimum, policy_for
from symgen.fitting.options import Options
from symgen.fitting.result import estimate_of, undefined, unfinished
from symgen.inference import outliers, snapshot
from symgen.inference.colour import coloured_spread
from symgen.inference.covariance import Errors, errors_of, no_errors, on_bounds
from symgen.inference.estimate import Estimate, unknowns
from symgen.inference.scores import ipi_spread
from symgen.initialise import checks, choices, past
from symgen.initialise.choices import Optimum
from symgen.initialise.conventions import conventional
from symgen.initialise.thresholds import CLEARLY_BETTER
from symgen.kernel.kernel import PREDICTOR, STATIONARY, Kernel
from symgen.mdb import Record
from symgen.objectives.objective import Meter
from symgen.objectives.parameters import parameter_map
from symgen.objectives.time_domain import TimeObjective, rows_within, runs_of

ROBUST_ROUNDS = 12
LEFT_OUT = (
    "The inputs were moving before the record began, so the outputs in its first {:.4g} of time, which that "
    "unknown past causes through the delay, are left out."
)


def estimate(kernel: Kernel, records: Sequence[Record], options: Options, lead: float = 0.0) -> Estimate:
    """The whole policy of a fit. Outputs in the first `lead` of each run's time are left out."""
    meter, earlier = Meter(options.progress), None
    for attempt in range(5):
        objective = _informative(objective_for(kernel, records, options, lead, meter))
        policy = policy_for(objective, options, rival=earlier)
        (best, verdict), fitted_lead = optimum(objective, policy), lead
        hidden = None
        if attempt == 0 and verdict and verdict.delay:
            hidden = _longer_delay(best, policy, verdict.delay)
        judged = hidden or best
        delay, earlier = past.longest_delay(judged), judged.theta
        if past.moved_before(judged, delay, lead) or past.rests_on_the_past(judged, delay, lead):
            # The delay may grow once those outputs are gone.
            lead = delay * (2 if attempt > 1 else 1) + objective.dt
        elif not hidden:
            break
    if not best.converged:
        raise _failure(best, options, fitted_lead)
    best, notes = conventional(
        best,
        policy.solver(objective).__call__,
        partial(hints_of, kernel, objective.parameters, options),
        bool(verdict),
    )
    if any(best.active):
        best = on_bounds(best, policy.tol)
    result = _result(best, _errors(best), options, fitted_lead, notes)
    if math.isinf(result.loglike):
        words = 'IPI ended at a model too ill-conditioned to have a likelihood; try criterion="ml" or a lower order'
        raise FitError(words, dict(zip(objective.parameters.names, best.theta.tolist())))
    return result


def _longer_delay(best: Optimum, policy: Policy, suggested: float) -> Optimum | None:
    """The misfit of an unknown past can hide a long delay. So search again without all the outputs it could reach.

    What clearly wins there is returned unrefined, as a point of the first objective.
    """
    objective, records = best.objective, best.objective.runs.records
    given = objective.kernel.continuous(policy.start, objective.dt).delays.max() if policy.guided else 0
    lead = max(suggested, given) + 2 * objective.dt
    rows = rows_within(records[0], lead)
    if rows < 8 or not 0.02 < rows / objective.runs.longest < 0.6:
        return None
    later = objective.but(runs=runs_of(objective.kernel, records, lead, objective.threads))
    other = optimum(later, policy._replace(rival=best.theta)).best
    known = other.objective(best.theta)
    if not other.converged or other.value > known.value - CLEARLY_BETTER:
        return None
    whole = other.objective.but(runs=objective.runs)
    return other._replace(objective=whole, point=whole(other.theta, False))


def robust_estimate(
    kernel: Kernel, records: Sequence[Record], options: Options, lead: float = 0.0
) -> Estimate:
    """Fit and screen for outliers in turn, until the rejections repeat."""
    objective_for(kernel, records, options)  # bad data are refused, not screened
    masks, tried, evaluations = [outliers.gross(record.y) for record in records], set(), 0
    for _ in range(ROBUST_ROUNDS):
        used, result = masks, estimate(kernel, list(map(outliers.without, records, masks)), options, lead)
        evaluations += result.evaluations
        tried.add(b"".join(np.packbits(mask).tobytes() for mask in used))
        masks = outliers.screened(result, records, used)
        if b"".join(np.packbits(mask).tobytes() for mask in masks) in tried:
            break
    notes = (*result.notes, outliers.note(used, result.observations))
    return replace(
        result, evaluations=evaluations, notes=notes, settings=result.settings | {"loss": "robust"}
    )


def objective_for(
    kernel: Kernel, records: Sequence[Record], options: Options, lead: float = 0.0, meter: Meter | None = None
) -> TimeObjective:
    """The likelihood, with the holds that are given and the others held."""
    if kernel.facts.obstacle:
        raise SpecError(f'{kernel.facts.obstacle}; to fit it to a record, give band= or hold="bandlimited"')
    yerr = any(record.yerr is not None for record in records)
    parameters = parameter_map(
        kernel, len(records), options.fixed, options.bounds, bool(options.offset), yerr
    )
    linear = tuple(hold == "foh" for hold in choices.stated_holds(kernel, options.hold))
    initial = STATIONARY if may_be_stationary(kernel, options) else PREDICTOR
    runs = runs_of(kernel, records, lead, options.threads)
    return TimeObjective(
        kernel, runs, parameters, linear, meter or Meter(), initial, None, 0, options.threads, True
    )


def _informative(objective: TimeObjective) -> TimeObjective:
    """Refuse a model, or data, that could not support a fit."""
    kernel, parameters, runs = objective.kernel, objective.parameters, objective.runs
    if parameters.ridges:
        raise IdentifiabilityError("; ".join(parameters.ridges))
    for name, count in zip(kernel.spec.outputs, runs.counts):
        if not count:
            raise DataError(f"output {name} is empty: every sample is missing")
    needed = len(parameters.free) + kernel.facts.states * (
        1 if objective.initial == STATIONARY else len(runs.spans)
    )
    if sum(runs.counts) <= needed:
        raise DataError(f"the data are too short: {sum(runs.counts):.0f} values for {needed} unknowns")
    for name, variance in zip(kernel.spec.outputs, runs.variances):
        if not 1e-290 < variance < math.inf:
            raise DataError(f"output {name} is constant, so it says nothing about the model")
    offsets = parameters.free_names[parameters.shared :]
    if objective.linear and offsets and not any(squares for run in runs.input_sums for _, squares in run):
        raise IdentifiabilityError(
            f"input {kernel.spec.inputs[0].name} never moves (it is constant), so its gain cannot be told from "
            f"{', '.join(offsets[:3])}: record a step in the input, with some samples before it, or pass offset=False"
        )
    return objective


def _errors(best: Optimum) -> Errors:
    """IPI's Hessian alone misleads, so it has a sandwich."""
    objective, point, spread = best.objective, best.point, None
    if objective.windows:
        spread = ipi_spread(objective, point) if (spread := point.spread) is None else spread
    return errors_of(best, spread, coloured_spread(objective, point))


def _result(best: Optimum, errors: Errors, options: Options, lead: float, notes: tuple[str, ...]) -> Estimate:
    objective, point = best.objective, best.point
    kernel, records, loglike = objective.kernel, objective.runs.records, point.loglike
    if math.isnan(loglike):
        loglike = -objective.but(windows=None)(point.theta, False).value
    return estimate_of(
        best,
        errors,
        options,
        (*notes, LEFT_OUT.format(lead)) if lead else notes,
        loglike=loglike,
        criterion="ipi" if objective.windows else "ml",
        start_mode=objective.initial,
        initial_states=point.states.reshape(len(records), -1) * (objective.initial != STATIONARY),
        holds={u.name: "foh" if linear else "zoh" for u, linear in zip(kernel.spec.inputs, objective.linear)},
        dt=objective.dt,
        samples=sum(map(len, records)),
        lead=lead,
        data=tuple(records),
        snapshot=snapshot.take(objective.runs, lead, past.longest_delay(best), point.loudest),
    )


def _failure(best: Optimum, options: Options, lead: float = 0.0) -> FitError:
    return (
        undefined(best)
        if best.point.status
        else unfinished(_result(best, no_errors(best), options, lead, ()))
    )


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
    kernel: Kernel,
    records: Sequence[Record],
    options: Options,
    lead: float,
    rival: Mapping[str, float] | None,
) -> Trial:
    """`rival` has the values at the optimum of a similar structure. A slow descent is cut short."""
    objective = _informative(objective_for(kernel, records, options, lead, Meter(options.progress)))
    parameters, start = objective.parameters, objective.parameters.theta.copy()
    start[parameters.free] = [rival[name] for name in parameters.free_names] if rival else 0
    policy = policy_for(objective, options, comparing=True, rival=start if rival else None)
    if (best := optimum(objective, policy).best).point.status:
        raise _failure(best, options)
    count = unknowns(kernel, len(parameters.free), best.objective.initial, len(records))
    return Trial(
        dict(zip(parameters.names, best.theta.tolist())),
        -best.value,
        2 * best.value + count * math.log(best.point.count),
        int(best.point.count),
        ("foh" if best.objective.linear[0] else "zoh") if objective.linear else None,
        checks.Residuals(best).coloured(),
    )
