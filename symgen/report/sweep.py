"""The measured lines and the model's curves that the plots of a fit by frequency show."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from symgen.errors import DataError
from symgen.inference.error_model import error_model
from symgen.inference.estimate import Estimate
from symgen.inference.swept import Lines
from symgen.mdb.frequency import FrequencyResponse, Spectrum, in_bands
from symgen.report.curves import roots, with_resonances

NARROW = 10  # a ratio of frequencies below which their axis is linear
STEP = 0.1  # in nepers and radians: the most that a curve should move between points
MOST_POINTS = 6000
BAND_NUMBERS = 4_000_000  # derivatives that the confidence band may cost


class Curves(NamedTuple):
    """The arrays have a column for each entry, and NaN between the fitted bands."""

    f: np.ndarray
    value: np.ndarray
    low: np.ndarray
    high: np.ndarray
    angle: np.ndarray  # unwrapped, in degrees
    scale: str  # of the frequency axis


def _model(estimate: Estimate, f: np.ndarray) -> np.ndarray:
    return (estimate.frequency_response if estimate.spec.inputs else estimate.spectrum)(f).reshape(len(f), -1)


@np.errstate(all="ignore")
def fitted_lines(estimate: Estimate) -> Lines | None:
    """The fit's own. A record's response is freed of its hold and aliases, which the model's curve lacks."""
    if not ((swept := estimate.frequency) and swept.lines):
        return None
    lines = swept.lines()
    if not (swept.kind == "band" and estimate.spec.inputs):
        return lines
    model = _model(estimate, lines.f)
    measured = np.where(lines.model != 0, lines.measured * model / lines.model, lines.measured)
    return lines._replace(measured=measured, model=model)


@np.errstate(all="ignore")
def lines_of(estimate: Estimate, data: FrequencyResponse | Spectrum) -> Lines:
    """Any measurement in the fitted bands. Its residuals are scaled by their own scatter."""
    spec, swept = estimate.spec, estimate.frequency
    if (data.outputs, data.inputs) != (len(spec.outputs), len(spec.inputs)):
        raise DataError(
            f"{spec.name} has {len(spec.outputs)} output(s) and {len(spec.inputs)} input(s), "
            f"but this {type(data).__name__} has {data.outputs} and {data.inputs}"
        )
    data = data.within(swept and swept.bands).within((np.finfo(float).tiny, None))
    model = _model(estimate, data.f)
    if isinstance(data, Spectrum):
        measured = np.where(data.density > 0, data.density, np.nan)
        residuals = (measured / model - 1) * (1 if data.averages is None else np.sqrt(data.averages)[:, None])
    else:
        measured, power = data.H.reshape(model.shape), abs(model) ** 2
        if data.std is None:
            variance = error_model(abs(measured - model) ** 2, power).variance(power)
        else:
            variance = data.std.reshape(model.shape) ** 2
        residuals = (measured - model) / np.sqrt(variance)
    squares = abs(residuals[np.isfinite(residuals)]) ** 2
    return Lines(data.f, [], measured, model, residuals / np.sqrt(squares.sum() / len(squares)))


def _refined(model: Callable[[np.ndarray], np.ndarray], f: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Halve the steps over which any entry moves far. This finds peaks that no pole announces."""
    value = model(f)
    for _ in range(16):
        moves = np.nan_to_num(abs(np.log(value[1:] / value[:-1])), posinf=0).max(axis=1)
        wide = np.argsort(-moves)[: min(np.count_nonzero(moves > STEP), max(MOST_POINTS - len(f), 0))]
        if not len(wide):
            break
        middles = (f[wide] + f[wide + 1]) / 2
        f, value = np.insert(f, wide + 1, middles), np.insert(value, wide + 1, model(middles), axis=0)
    return f, value


def _spread(estimate: Estimate, f: np.ndarray, value: np.ndarray) -> np.ndarray:
    """The logarithm of the band's upper limit over the value. A large model has it at fewer points."""
    count = max(BAND_NUMBERS // (value.shape[1] * (1 + len(estimate.names))), 50)
    rows = np.unique(np.linspace(0, len(f) - 1, min(count, len(f))).round().astype(int))
    high = (estimate.response_band if estimate.spec.inputs else estimate.spectrum_band)(f[rows]).high
    spread = np.nan_to_num(np.log(high.reshape(len(rows), -1) / value[rows]))
    return np.transpose([np.interp(f, f[rows], column) for column in spread.T])


@np.errstate(all="ignore")
def curves_of(estimate: Estimate, lines: Lines | None) -> Curves:
    """Over the lines, or without them over what was fitted."""
    swept = estimate.frequency
    measured = lines.f[lines.f > 0] if lines else np.array(swept.span if swept else ())
    low, high = measured[0], measured[-1]
    low, high = (low, high) if low < high else (0.9 * low, 1.1 * high)
    f, bands = np.geomspace(low, high, 400), swept and swept.bands
    f = np.union1d(f, [*measured[:: 1 + len(measured) // 1000], *np.clip(np.ravel(bands or ()), low, high)])
    f, value = _refined(lambda at: _model(estimate, at), with_resonances(f, roots(estimate)))
    angle, spread = np.degrees(np.unwrap(np.nan_to_num(np.angle(value)), axis=0)), _spread(estimate, f, value)
    shown = np.where(np.isfinite(value) & (in_bands(f, bands)[:, None] if bands else True), 1, np.nan)
    value = value * shown
    scale = "log" if high > NARROW * low else "linear"
    return Curves(f, value, value * np.exp(-spread), value * np.exp(spread), angle * shown, scale)
