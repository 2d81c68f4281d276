"""One fit of a measured response or spectrum."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from symgen.errors import DataError, FitError, IdentifiabilityError, SpecError
from symgen.fitting.given import confirms, given_start, hints_of, tolerance
from symgen.fitting.measurement import Density, Measurement, Response, Settled, Solve
from symgen.fitting.optimum import may_be_stationary
from symgen.fitting.options import Options
from symgen.fitting.result import conclude
from symgen.inference import line_checks
from symgen.inference.covariance import on_bounds
from symgen.inference.estimate import Estimate
from symgen.inference.swept import Swept
from symgen.initialise.conventions import conventional
from symgen.initialise.formula import PROBES, curves
from symgen.initialise.outline import outline
from symgen.initialise.probes import generic_point
from symgen.initialise.sweep_search import Found, Sweeping, SweepSearch
from symgen.kernel.kernel import PREDICTOR, Kernel
from symgen.mdb.frequency import FrequencyResponse, Spectrum
from symgen.objectives.objective import Meter
from symgen.objectives.parameters import ParameterMap, parameter_map
from symgen.optimise.trust_region import descend

ROBUST_ROUNDS = 12
IN_TIME = "hold", "horizon", "windows", "initial"  # options


def _without_noise(kernel: Kernel, parameters: ParameterMap) -> tuple[ParameterMap, tuple[str, ...]]:
    """The map that fixes the parameters which a response does not show, with noise levels at 0; and their names."""
    theta, box = generic_point(kernel, parameters), parameters.box
    slopes = curves(kernel, np.where(theta, theta, 0.7), PROBES, 1.0, list(range(len(theta))))[1:]
    unused = tuple(name for name, slope in zip(kernel.names, slopes) if not slope.any())
    fixed: dict[str, float | None] = dict(zip(parameters.names, parameters.theta.tolist()))
    bounds, levels = (
        dict.fromkeys(fixed, (-math.inf, math.inf)),
        {noise.level for noise in kernel.spec.noises},
    )
    for k, name in enumerate(parameters.free_names):
        bounds[name] = low, high = float(box.lower[k]), float(box.upper[k])
        level = name in levels or (box.scale is not None and box.scale[k])
        fixed[name] = min(max(0.0 if level else 1.0, low), high) if name in unused else None
    return parameter_map(kernel, 1, fixed, bounds, False), unused


def _check(kernel: Kernel, data: FrequencyResponse | Spectrum, options: Options) -> None:
    spec = kernel.spec
    if bool(spec.inputs) != bool(data.inputs):
        raise SpecError(
            f"a response needs a model with a measured input, and {spec.name} has none: give tf input=True"
            if data.inputs
            else f"a spectrum needs a model that noise drives, and {spec.name} has a measured input"
        )
    if (data.outputs, data.inputs) != (len(spec.outputs), len(spec.inputs)):
        raise DataError(
            f"{spec.name} has {len(spec.outputs)} output(s) and {len(spec.inputs)} input(s), "
            f"but the data have {data.outputs} and {data.inputs}"
        )
    check_options(data, options)


def check_options(data: FrequencyResponse | Spectrum, options: Options) -> None:
    for name in IN_TIME:
        if getattr(options, name) not in (Options._field_defaults[name], "auto", "bandlimited"):
            raise SpecError(f"{name} belongs to records in time, not to a {type(data).__name__}")
    if options.criterion == "ipi":
        raise SpecError(f'criterion="ipi" belongs to records in time, not to a {type(data).__name__}')
    if not data.f[-1] > 0:
        raise DataError("the only frequency is 0")


def measurement_of(
    kernel: Kernel, data: FrequencyResponse | Spectrum, dt: float, options: Options
) -> tuple[Measurement, tuple[str, ...]]:
    """With the parameters that it does not show."""
    parameters, meter = (
        parameter_map(kernel, 1, options.fixed, options.bounds, False),
        Meter(options.progress),
    )
    zeros = 0 if data.f[0] else int(np.searchsorted(data.f, 0, "right"))
    if isinstance(data, Spectrum):  # its value at 0 is that of the mean, or of its removal
        values = np.where(data.density[zeros:] > 0, data.density[zeros:], np.nan)
        given = (
            None if data.averages is None else 1 / np.where(data.averages > 0, data.averages, 1)[zeros:, None]
        )
        return Density(kernel, parameters, data.f[zeros:], values, given, dt, meter), ()
    parameters, unused = parameters.remembered(kernel, _without_noise)
    values = data.H.reshape(len(data), -1)
    if (
        zeros and values[:zeros].all()
    ):  # at 0, analysers write a 0 for nothing, and a model may be 0 or infinite
        at, near = curves(kernel, generic_point(kernel, parameters), np.array([0, 1e-20]), dt, [])[0]
        zeros *= not (abs(at - near) < 1e-3 * abs(near)).all()
    given = None if data.std is None else data.std.reshape(values.shape)[zeros:] ** 2
    return Response(kernel, parameters, data.f[zeros:], values[zeros:], given, dt, meter), unused


def _informative(measured: Measurement) -> int:
    """Refuse a model, or data, that could not support a fit. Returns the number of real values."""
    parameters, values = measured.parameters, measured.values
    if parameters.ridges:
        raise IdentifiabilityError("; ".join(parameters.ridges))
    count = (values.size - np.count_nonzero(np.isnan(values))) * (1 + (measured.kind == "response"))
    if count <= len(parameters.free):
        raise DataError(f"too few points: {count} real values for {len(parameters.free)} unknowns")
    if not (values.all() or np.nan_to_num(values).any()):
        raise DataError("the response is 0 everywhere, so it says nothing about the model")
    return int(count)


def _optimum(
    measured: Measurement, options: Options, solve: Solve, start: np.ndarray
) -> tuple[Settled, bool]:
    """The user's start if it is complete and holds up, and otherwise the best of a search; and which."""
    found = []
    if not math.isnan(start.sum()):
        found.append(given := measured.settle(start, solve, False))
        if options.max_iter or not measured.parameters.free or confirms(given.best, start):
            return given, False
    variances, hints = measured.pilot(), start[: len(measured.kernel.names)]
    hinted = not np.isnan(hints[measured.parameters.free]).all()
    search = SweepSearch(
        measured.objective(variances),
        outline(measured.f, measured.values, variances),
        hints if hinted else None,
    )
    found += [measured.settle(theta, solve, True) for theta in search.run()]
    measured.meter.evaluations += search.meter.evaluations
    if not found:
        raise FitError("no start was found at which the model is finite at every frequency; give start=", {})
    # A later one must be clearly better, so that ties go to the user's start.
    costs = [end.best.cost + end.nuisance + 0.01 * k for k, end in enumerate(found)]
    return found[int(np.argmin(costs))], True


def _screened(measured: Measurement, settled: Settled, solve: Solve) -> tuple[Settled, str]:
    """Leave out wild values and fit again, until the rejections repeat."""
    values, tried = measured.values, set()
    for _ in range(ROBUST_ROUNDS):
        measured.values = values
        wild = line_checks.wild(measured.lines(settled.best.theta, settled.spread, []).residuals)[0]
        measured.values = np.where(wild, np.nan, values)
        settled = measured.settle(settled.best.theta, solve, True)
        if wild.tobytes() in tried or not settled.best.converged:
            break
        tried.add(wild.tobytes())
    return settled, f"The robust loss left out {np.count_nonzero(wild)} of {values.size} values as outliers."


@np.errstate(all="ignore")
def estimate(kernel: Kernel, data: FrequencyResponse | Spectrum, options: Options) -> Estimate:
    """A spectrum's floor is the noise on samples whose Nyquist frequency is the highest one measured."""
    _check(kernel, data, options)
    dt, data = 0.5 / float(data.f[-1]), data.within(options.band) if options.band else data
    measured, unused = measurement_of(kernel, data, dt, options)
    tol = tolerance(options, _informative(measured))

    def solve(objective: Sweeping, theta: np.ndarray) -> Found:
        return descend(objective, objective(theta), tol, options.max_iter, options.optimizer)

    start = np.array(given_start(kernel, measured.parameters, options))
    (settled, searched), notes = _optimum(measured, options, solve, start), tuple[str, ...]()
    if options.loss == "robust" and settled.best.converged:
        settled, note = _screened(measured, settled, solve)
        notes += (note,)
    best, coloured = settled.best, None
    names = data.entries
    if best.converged:
        best, conventions = conventional(
            best, solve, partial(hints_of, kernel, measured.parameters, options), searched
        )
        best, notes = on_bounds(best, tol) if any(best.active) else best, notes + conventions
        residuals = measured.lines(best.theta, settled.spread, names).residuals
        if measured.parameters.free and line_checks.correlated(residuals):
            coloured = line_checks.gradient_spread(residuals, measured.slopes(best.theta, settled.spread))
    span = float(measured.f[np.searchsorted(measured.f, 0, "right")]), float(measured.f[-1])
    lines = partial(measured.lines, best.theta, settled.spread, names)
    swept = Swept(
        measured.kind, span, len(measured.f), options.band, False, int(settled.nuisance), unused, settled.words,
        best.objective, lines, data,
    )  # fmt: skip
    fit = conclude(best, options, swept, dt, len(data), notes, coloured)
    if not (fit.unmeasured or may_be_stationary(kernel, options)):  # a record's start must then be estimated
        fit = replace(fit, start_mode=PREDICTOR)
    return replace(fit, settings=fit.settings | {"loss": "robust"}) if options.loss == "robust" else fit
