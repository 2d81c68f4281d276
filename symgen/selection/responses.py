"""Choose and fit a black-box model of a measured frequency response."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from symgen.errors import DataError, SpecError
from symgen.fit import Fit
from symgen.fitting.options import Options
from symgen.inference.blackbox import BlackBox
from symgen.inference.estimate import Estimate
from symgen.inference.swept import Lines, Swept
from symgen.kernel.kernel import STATIONARY
from symgen.kernel.quadratic import Box, Point
from symgen.lti.fractions import HIGHEST_POWER, Fractions
from symgen.lti.lines import stepped
from symgen.lti.measured import measured
from symgen.mdb import Record
from symgen.mdb.frequency import FrequencyResponse, bands
from symgen.objectives.objective import LeastSquares, Meter
from symgen.objectives.parameters import MAX_UNKNOWNS, ParameterMap, parameter_map
from symgen.objectives.projection import Projection
from symgen.optimise.trust_region import descend
from symgen.selection.search import search
from symgen.selection.trials import Fitter, Trial
from symgen.spec.inline import whole

USUAL_POLES, MOST_POLES = 100, 200
MOST_VALUES = 2_000_000  # frequencies times responses
MOST_DECADES = 12
MOST_SLOPES = 2_000_000  # values times unknowns, for a profile
TERMS = 2 * HIGHEST_POWER + 1
COLOURED = (
    "The residuals are correlated along frequency, so that about {0:.2g} of them count as one. The order was "
    "chosen with that in mind, and the standard errors are {1:.2g} times those for independent errors."
)
HELD = 2.0  # by which the BIC must prefer a hold
LIMITED = "The search stopped at its limit of {} poles, and more might fit better: raise max_poles or narrow the band."


@dataclass(frozen=True, eq=False)
class _Likelihood:
    """Of all the parameters, as a profile needs it. `values` and `std` are (points, responses)."""

    kernel: BlackBox
    f: np.ndarray
    values: np.ndarray
    std: np.ndarray
    kinked: bool = False

    @property
    def parameters(self) -> ParameterMap:
        return parameter_map(self.kernel, 1, offset=False)

    @property
    def box(self) -> Box:
        return self.parameters.box

    @property
    def meter(self) -> Meter:
        return Meter()

    def _curves(self, theta: np.ndarray, free: list[int]) -> np.ndarray:
        return self.kernel.response(theta, self.f, free).reshape(1 + len(free), -1, len(self.f)).T

    def _columns(self, theta: np.ndarray) -> np.ndarray:
        curves = self._curves(theta, self.box.free)
        curves[..., 0] -= self.values
        return (curves / self.std[..., None])[~np.isnan(self.values)]

    def __call__(self, theta: np.ndarray, rescale: bool = True) -> Point:
        if self.values.size * len(theta) > MOST_SLOPES:
            raise SpecError(
                f"a profile over {len(self.box.free)} unknowns on these data is too slow: use interval"
            )
        return LeastSquares(self.box, self._columns, True)(theta)

    def lines(self, theta: np.ndarray, names: list[str]) -> Lines:
        model = self._curves(theta, [])[..., 0]
        return Lines(self.f, names, self.values, model, (self.values - model) / self.std)


def _limit(data: FrequencyResponse, max_poles: int | None) -> int:
    """The most poles to try. Data beyond the limits are refused."""
    responses, positive = data.outputs * data.inputs, data.f[data.f > 0]
    if data.H.size > MOST_VALUES:
        raise DataError(
            f"identify takes up to {MOST_VALUES} values, and {len(data)} points of {responses} response(s) are "
            "more: give band=, or average neighbouring points"
        )
    if len(np.unique(positive)) < 3:
        raise DataError("too few points: identify needs at least 3 different frequencies above 0")
    if positive[-1] > 10**MOST_DECADES * positive[0]:
        raise DataError(f"the frequencies span more than {MOST_DECADES} decades, the limit: give band=")
    if (room := (MAX_UNKNOWNS - 1 - TERMS * responses) // (responses + 1)) < 2:
        raise DataError(
            f"{responses} responses leave no room for poles in {MAX_UNKNOWNS} unknowns: take fewer"
        )
    if max_poles is None:
        return min(USUAL_POLES, room)
    return whole(max_poles, f"max_poles, with {responses} response(s),", 1, min(MOST_POLES, room))


def _limited(fitter: Fitter, best: Trial) -> bool:
    return best.fractions.order + best.fractions.integrators >= fitter.most - 2 and best.colour > 1


def _candidates(fitter: Fitter, chosen: Trial, fit: Estimate) -> tuple[dict[str, Any], ...]:
    """`zeros` is the degree of a numerator, and `score` the BIC as adjusted for the search."""
    rows, colour = [], 1.0 if _limited(fitter, chosen) else chosen.colour
    for key, (fractions, value, nuisance) in fitter.trials.items():
        poles, best = fractions.order + fractions.integrators, key == chosen.fractions.structure
        bic = 2 * (value + fitter.price * (fitter.unknowns(fractions) + nuisance))
        rows.append(
            {"poles": poles, "zeros": poles + max(fractions.powers + (-1,) * bool(fractions.order))}
            | {"delay": fractions.delay is not None, "disturbance": 0}
            | {"powers": list(fractions.powers), "stable": fractions.stable}
            | {"loglike": fit.loglike if best else -value, "bic": fit.bic if best else bic}
            | {"score": 2 * (value + colour * fitter.penalty(fractions))}
            | {"chosen": best, "error": None}
        )
    return tuple(sorted(rows, key=lambda row: (row["poles"], row["zeros"], row["delay"])))


def _estimate(
    fitter: Fitter, best: Trial, data: FrequencyResponse, live: np.ndarray, options: Options
) -> Estimate:
    """At the maximum of the likelihood. Only the `live` responses were searched; the others are 0."""
    responses, objective = best.responses, Projection(best.responses, best.fractions, fitter.meter)
    tol = options.tol or 1e-3 * len(fitter.H) * best.colour
    end = descend(objective, objective(objective.start), tol, options.max_iter, options.optimizer)
    fractions = objective.fractions(end.theta)
    objective = Projection(responses, fractions := fractions.with_poles(fractions.poles), fitter.meter)
    point = objective(objective.start)
    kernel = BlackBox.of(fractions, data.outputs, data.inputs)
    coefficients = np.zeros((len(live), fractions.size))
    coefficients[live], model = responses.fit(fractions)
    variance = responses.variance(float(np.nansum(abs((fitter.H - model) * responses.weights) ** 2)))

    held = np.isclose(point.theta, objective.box.lower, 1e-6, 0) | np.isclose(
        point.theta, objective.box.upper, 1e-6, 0
    )
    rows = np.flatnonzero(np.append(np.ones(kernel.shared), live.repeat(fractions.size)))
    unit, cov = np.append(kernel.units, np.ones(coefficients.size)), np.zeros((len(kernel.names),) * 2)
    cov[np.ix_(rows, rows)] = objective.covariance(point, held, variance)
    cov *= best.colour / unit / unit[:, None]
    theta = np.concatenate([fractions.values / kernel.units, coefficients.ravel(), np.zeros(data.outputs)])
    entries, on_bound = kernel.entry_names(), [name for name, bound in zip(kernel.names, held) if bound]
    stderr = dict.fromkeys(entries, 0.0) | dict(zip(kernel.names, np.sqrt(abs(cov.diagonal())).tolist()))

    absent = np.isnan(data.H).all(axis=0).ravel().repeat(fractions.size)  # a pair that was never measured
    stderr |= {name: math.inf for name, unknown in zip(kernel.names[kernel.shared :], absent) if unknown}

    f, values = data.f[-len(fitter.s) :], np.full((len(fitter.s), len(live)), np.nan, complex)
    values[:, live], std = fitter.H.T, np.ones(values.shape)
    std[:, live] = np.where(responses.weights, math.sqrt(2 * variance) / responses.weights, 1).T
    likelihood = _Likelihood(kernel, f, values, std)
    words = (
        best.errors.words()
        if best.errors
        else f"as given, times {math.sqrt(2 * variance):.3g} to suit the residuals"
    )
    swept = Swept(
        "response", (float(f[f > 0][0]), float(f[-1])), len(f), options.band, False,
        best.errors.unknowns if best.errors else 1, (), words, likelihood,
        partial(likelihood.lines, theta, data.entries), data,
    )  # fmt: skip
    if _limited(fitter, best):
        notes = [LIMITED.format(fitter.most)]
    else:
        notes = [COLOURED.format(best.colour, math.sqrt(best.colour))] * (best.colour > 1)
    notes += ["No stable model fits these data as well, so this one is unstable."] * (not fractions.stable)
    return Estimate(
        kernel=kernel, theta=theta, params=dict(zip(entries, theta.tolist())),
        stderr=stderr | dict.fromkeys(on_bound, math.nan), names=kernel.names.copy(), cov=cov, on_bound=on_bound,
        loglike=-end.value, criterion="ml", start_mode=STATIONARY, initial_states=np.zeros((1, 0)),
        holds={source.name: "bandlimited" for source in kernel.spec.inputs}, dt=0.5 / float(f[-1]), samples=len(data),
        observations=fitter.count, outcome=end.outcome, evaluations=fitter.meter.evaluations, history=end.history,
        settings={"offset": False}, notes=tuple(notes), frequency=swept,
    )  # fmt: skip


@np.errstate(all="ignore")
def from_response(data: FrequencyResponse, max_poles: int | None, options: Options) -> Fit:
    if options.fixed or options.bounds or options.loss == "robust":
        raise SpecError(
            'identify takes no fixed, bounds or loss="robust" for a response: fit a formula for those'
        )
    most, H = _limit(data, max_poles), data.H.reshape(len(data), -1).T
    if not (live := np.nan_to_num(H).any(axis=1)).any():
        raise DataError("the response is 0 everywhere, so it says nothing about the model")
    zeros = int(np.searchsorted(data.f, 0, "right"))
    first = zeros * (not H[live, :zeros].all())  # at 0, analysers write a 0 for nothing
    std = None if data.std is None else np.ascontiguousarray(data.std.reshape(len(data), -1).T[live, first:])
    fitter = Fitter(2j * np.pi * data.f[first:], H[live, first:].copy(), std, most, Meter(options.progress))
    if fitter.penalty(Fractions(powers=(0,))) == math.inf:
        raise DataError(f"too few points: {fitter.count} real values for {len(fitter.H)} response(s)")
    best = search(fitter)
    estimate = _estimate(fitter, best, data, live, options)
    return Fit.of(replace(estimate, candidates=_candidates(fitter, best, estimate)))


def from_band(
    records: Sequence[Record], data: FrequencyResponse, max_poles: int | None, options: Options
) -> Fit:
    """`data` is what the records show with the holds that are given or evident. Any other may be held as well."""
    columns = np.asarray(records[0].u).T
    if options.hold not in (None, "auto") or all(map(stepped, columns)):
        return from_response(data, max_poles, options)
    other = measured(records, bands(options.band), "zoh")
    assert isinstance(other, FrequencyResponse)
    fits = [from_response(each, max_poles, options) for each in (data, other)]
    # Dividing out the hold scales the values and their errors, which the likelihood must not count.
    smooth, held = (
        fit.bic - 4 * np.log(np.asarray(each.std)[~np.isnan(each.H)]).sum()
        for fit, each in zip(fits, (data, other))
    )
    fit, manner = (fits[1], "held") if held < smooth - HELD else (fits[0], "band-limited")
    note = f"Inputs that do not move in steps were taken as {manner}, which gives the simpler model; hold= decides it."
    return Fit.of(replace(fit, notes=(*fit.notes, note)))
