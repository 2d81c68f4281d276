"""One fit of time records over the Fourier lines of a band."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from symgen.errors import DataError, FitError, IdentifiabilityError, SpecError
from symgen.fitting import band_start, sampling
from symgen.fitting.band_optimum import Fitter, Optimum, poles_at
from symgen.fitting.given import confirms, given_start, hints_of, tolerance
from symgen.fitting.optimum import may_be_stationary
from symgen.fitting.options import Options
from symgen.fitting.result import conclude
from symgen.inference import band_results, snapshot
from symgen.inference.covariance import on_bounds
from symgen.inference.estimate import Estimate
from symgen.inference.swept import Swept
from symgen.initialise.conventions import conventional
from symgen.initialise.probes import generic_point
from symgen.kernel.kernel import PREDICTOR, STATIONARY, Kernel
from symgen.kernel.quadratic import Point
from symgen.lti.bins import Bins, binned
from symgen.lti.lines import Lines, lines_of
from symgen.mdb import Record
from symgen.mdb.frequency import bands
from symgen.objectives.band import BandObjective
from symgen.objectives.band_model import Sampling, disturbed
from symgen.objectives.band_rows import Rows
from symgen.objectives.objective import Meter
from symgen.objectives.parameters import ParameterMap, parameter_map
from symgen.objectives.time_domain import runs_of
from symgen.optimise.trust_region import hessian

SHORT = 30  # decay times, below which the Hessian differs from the expected information
SILENT = 1e-26  # of a channel's power: what rounding alone puts into a band


def applies(kernel: Kernel, options: Options) -> bool:
    """Whether records are to be fitted here, and not in time."""
    return bool(options.band or sampling.bandlimited(kernel, options.hold))


def _parameters(kernel: Kernel, records: Sequence[Record], options: Options) -> ParameterMap:
    """Refuse options, or a model, that could not support a fit."""
    elsewhere = "a fit in time, not to one over the Fourier lines of a band"
    if options.criterion == "ipi":
        raise SpecError(f'criterion="ipi", horizon and windows belong to {elsewhere}')
    if options.loss == "robust":
        raise SpecError(
            f'loss="robust" belongs to {elsewhere}; mark outliers with NaN, or leave gaps in band='
        )
    yerr = any(record.yerr is not None for record in records)
    parameters = parameter_map(kernel, len(records), options.fixed, options.bounds, False, yerr)
    if offsets := parameters.free_names[parameters.shared :]:
        raise SpecError(f"{offsets[0]} is only in the line at 0, so it cannot be freed in a band")
    if parameters.ridges:
        raise IdentifiabilityError("; ".join(parameters.ridges))
    return parameters


def _lines(
    kernel: Kernel, records: Sequence[Record], options: Options
) -> tuple[list[Lines], tuple[str, ...]]:
    runs, notes = lines_of(records, bands(options.band))
    if options.band is None:
        top = max(tops := [sampling.trusted(kernel, run) for run in runs])
        runs = [run.within(((0, max(own, 6 / run.duration)),)) for run, own in zip(runs, tops)]
        notes += (f"Frequencies above {top:.4g} were left out, as an anti-alias filter may act there.",)
    return runs, notes


def _informative(kernel: Kernel, parameters: ParameterMap, bins: Sequence[Bins]) -> None:
    spec, size = kernel.spec, sum(each.run.size for each in bins)
    needed = len(parameters.free) + len(bins) * (0 if kernel.facts.obstacle else kernel.facts.states)
    if (values := 2 * size * len(spec.outputs)) * 3 / 4 <= needed:
        raise DataError(
            f"too few lines: {values} real values in the band, for {needed} unknowns and the ends"
        )
    sums = sum(each.gram.diagonal(axis1=1, axis2=2).real.sum(0) for each in bins)
    means = np.sum([abs(np.concatenate([each.run.U[:, 0], each.run.Y[:, 0]])) ** 2 for each in bins], 0)
    names = [f"input {entry.name}" for entry in spec.inputs] + [f"output {name}" for name in spec.outputs]
    for name, inside, mean in zip(names, np.delete(sums, range(len(spec.inputs), bins[0].regressors)), means):
        if not SILENT * mean < inside < math.inf:
            raise DataError(
                f"{name} is constant, or has nothing in the band, so it says nothing about the model"
            )


def _optimum(
    fitter: Fitter,
    parameters: ParameterMap,
    records: Sequence[Record],
    bins: Sequence[Bins],
    manner: Sampling,
) -> tuple[Optimum, bool]:
    """The user's start if it is complete and holds up, and otherwise the best of a search; and which."""
    kernel, options, meter = fitter.kernel, fitter.options, Meter(fitter.options.progress)
    start, rows = np.array(given_start(kernel, parameters, options)), list(map(Rows, bins))
    errors = [
        np.nanmean(r.yerr[:100_000] ** 2.0, 0) if r.yerr is not None else np.zeros(r.outputs) for r in records
    ]
    known = np.average(errors, 0, list(map(len, records)))
    floor = kernel.spectral.floor(generic_point(kernel, parameters), 1.0)[0].diagonal()
    if not (disturbed(kernel) or (known + floor).all()):
        raise SpecError("an output has no noise in this model: add some with a variance, or give yerr")

    def objective_at(theta: np.ndarray) -> BandObjective:
        return BandObjective(kernel, fitter.parts(theta, rows), parameters, manner, meter, known)

    given = []
    if not math.isnan(start.sum()):
        (end,), given = fitter.first(objective_at(start), [start]), [start]
        if options.max_iter or not parameters.free or confirms(end, start):
            return end, False
        given = [end.theta] * end.converged
    held = [hold == "zoh" for hold in manner.holds]
    if not (found := band_start.starts(kernel, bins, records[0], held, options, start, meter) + given):
        raise FitError("no start was found at which the model is finite at every frequency; give start=", {})
    found = [band_start.within_the_record(kernel, parameters, theta, bins) for theta in found]
    objective = objective_at(found[0])
    if disturbed(kernel) and len(known) > 1:
        found = [band_start.with_signs(objective, theta) for theta in found]
    return min(fitter.first(objective, found), key=lambda end: end.cost), True


def _with_hessian(best: Optimum) -> Optimum:
    """In a short record that noise drives, the ends hold much of the information, and only the Hessian has it."""
    objective, point = best.objective, best.point
    rates = abs(poles_at(objective.kernel, best.theta, objective.dt).real)
    shortest = min(part.rows.run.duration for part in objective.parts)
    if not disturbed(objective.kernel) or rates.min(initial=math.inf) * shortest > SHORT:
        return best
    loose, curvature = np.ix_(*[np.flatnonzero(np.equal(best.active, 0))] * 2), hessian(objective, point)
    information, unit = point.information.copy(), point.information[loose].diagonal() ** -0.5
    if (
        not np.isfinite(scaled := curvature[loose] * unit * unit[:, None]).all()
        or (np.linalg.eigvalsh(scaled) < 1e-4).any()
    ):
        return best
    share = np.ones(len(information))  # the rest keeps its correlations
    share[loose[1]] = np.sqrt(scaled.diagonal())
    information *= share * share[:, None]
    information[loose] = curvature[loose]
    return best._replace(point=Point.of(best.theta, point.value, point.gradient, information, point.count))


def _with_offsets(fit: Estimate, objective: BandObjective, options: Options) -> Estimate:
    """They take no part in the fit, but predictions need them."""
    every = parameter_map(fit.kernel, len(fit.offsets), options.fixed, options.bounds, bool(options.offset))
    theta, params, stderr = fit.theta.copy(), dict(fit.params), dict(fit.stderr)
    runs = sorted((part.rows.run for part in objective.parts), key=lambda run: run.samples)
    for record, run in {run.record: run for run in runs}.items() if every.shared < len(every.free) else ():
        found = band_results.offsets(objective, fit.theta, fit.cov, run)
        for index, (value, error) in zip(every.of_run[record, len(fit.kernel.names) :], found.tolist()):
            if index in every.free and math.isfinite(value):
                theta[index] = params[every.names[index]] = value
                stderr[every.names[index]] = error
    return replace(fit, theta=theta, params=params, stderr=stderr)


def _swept(best: Optimum, record: Record, options: Options) -> Swept:
    objective, runs = best.objective, [part.rows.run for part in best.objective.parts]
    low = min(run.spans[0][0] / run.duration for run in runs)
    high = max((run.spans[-1][1] - 1) / run.duration for run in runs)
    words = (
        "with the model's own spectrum"
        if disturbed(objective.kernel)
        else "with a smooth spectrum that suits the residuals"
    )
    lines = partial(band_results.by_frequency, objective, best.theta, record.entries)
    points, aliased = sum(run.size for run in runs), objective.sampling.aliased
    return Swept("band", (low, high), points, options.band, aliased, 0, (), words, objective, lines)


@np.errstate(all="ignore")
def estimate(kernel: Kernel, records: Sequence[Record], options: Options) -> Estimate:
    """Maximum likelihood over the lines in `options.band`, or else all that an anti-alias filter leaves alone."""
    parameters, checked = _parameters(kernel, records, options), runs_of(kernel, records, 0, options.threads)
    runs, notes = _lines(kernel, records, options)
    _informative(kernel, parameters, bins := binned(runs))
    longest = max(runs, key=lambda run: run.samples)
    likeliest, *others = sampling.samplings(kernel, records, longest, options.hold)
    fitter = Fitter(
        kernel, bins, options, max(tolerance(options, 2 * sum(run.size for run in runs)), options.tol or 1e-3)
    )
    best, searched = _optimum(fitter, parameters, records, bins, likeliest)
    if others:
        best, lead = fitter.best_sampling(best, others)
        notes += (sampling.note(best.objective.sampling, lead),)
    best = fitter.settled(best)
    if best.converged:
        best, conventions = conventional(
            best, fitter.solve, partial(hints_of, kernel, parameters, options), searched
        )
        best = _with_hessian(on_bounds(best, fitter.tol) if any(best.active) else best)
        notes += conventions
    swept = _swept(best, records[0], options)
    if options.band and disturbed(kernel) and (edge := sampling.roll_off(longest)) < 0.8 * swept.span[1]:
        notes += (
            f"The spectrum falls off a cliff above {edge:.3g}. If a filter does that, end the band there.",
        )
    fit = conclude(
        best, options, swept, records[0].dt, sum(map(len, records)), notes,
        holds={entry.name: hold for entry, hold in zip(kernel.spec.inputs, best.objective.sampling.holds)},
        start_mode=STATIONARY if may_be_stationary(kernel, options) else PREDICTOR,
        data=tuple(records), snapshot=snapshot.take(checked, 0.0, 0.0, (-1, -1)),
    )  # fmt: skip
    return replace(
        _with_offsets(fit, best.objective, options), settings=fit.settings | {"hold": options.hold}
    )
