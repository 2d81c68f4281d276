"""A real, open-ended piece of line, fitted band by band.

Its response is 1 / cosh(gamma l) with (gamma l)^2 = j w RC l^2 - w^2 LC l^2, which no rational function
follows. In each band RC and LC are low polynomials in log f, fitted to the recording's tones. Bands overlap,
and each answers only for its middle.
"""

import math
from typing import NamedTuple

import numpy as np

from symgen.cable.checks import positive
from symgen.cable.measured import MeasuredLine, error_factor
from symgen.cable.tones import Tones, measure
from symgen.errors import DataError, FitError
from symgen.kernel.quadratic import Box
from symgen.mdb import Record
from symgen.objectives.objective import LeastSquares
from symgen.optimise.trust_region import descend

BANDS_PER_OCTAVE = 3
WIDTHS = {1: 0.005, 2: 0.015, 3: 0.03, 4: 0.0}  # in octaves: the relative error of the loss that suffices
RESOLUTION = 0.001  # tones that are relatively closer are merged
LEAST_TONES = 8
MANY_TONES = 100  # enough for errors that let the noise vary within a band
DEGREES = range(2, 7)
SIGNIFICANT = 10  # the fall in chi-square that earns another degree
PRECISE = 0.002  # a relative error of the loss
PHASE_STEP = 0.1  # radians
SLOWEST = 7e7  # m/s: the search for the phase goes down to this velocity
LEAST_SIGNAL = 100  # a band's output energy, in units of one value's noise
LARGEST_ERROR = 0.2  # of gamma; beyond it the error bands mean little


class _Band(NamedTuple):
    centre: float
    span: tuple[float, float]  # of its tones
    coefficients: np.ndarray  # of LC and RC, interleaved, from the constant up
    errors: np.ndarray  # a factor of their covariance
    noise: float  # the variance of a weighted residual
    squares: float

    def gamma(self, f: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of the whole piece, with the phase positive whatever sign noise gives the loss."""
        basis = _basis(f, self.centre, self.span, len(self.coefficients) // 2 - 1)
        gamma = np.sqrt(basis @ self.coefficients / 1j) * np.sqrt(1j)
        return gamma, basis @ self.errors / (2 * gamma[:, None])

    def loss_error(self) -> float:
        """The relative standard error of the loss, at the centre."""
        if math.isinf(self.noise):
            return math.inf
        gamma, errors = self.gamma(np.clip([self.centre], *self.span))
        return np.linalg.norm(errors.real) / abs(gamma[0].real)


def _basis(f: np.ndarray, centre: float, span: tuple[float, float], degree: int) -> np.ndarray:
    """The derivatives of (gamma l)^2 by the coefficients."""
    x = 2 * np.log(f / span[0]) / math.log(span[1] / span[0]) - 1
    terms = np.stack([-((f / centre) ** 2), 1j * f / centre], axis=-1)
    legendre = np.polynomial.legendre.legvander(x, degree)
    return (legendre[:, :, None] * terms[:, None]).reshape(len(f), 2 * degree + 2)


def _sech(x: np.ndarray) -> np.ndarray:
    decay = np.exp(-x)
    return 2 * decay / (1 + decay**2)


def _start(
    f: np.ndarray, response: np.ndarray, power: np.ndarray, centre: float, phases: np.ndarray
) -> np.ndarray:
    """Constant LC and RC. Each tone gives the loss, but its phase only up to turns, so `phases` are tried."""
    tonewise = np.arccosh(1 / np.where(response == 0, 1e-100, response))
    loss, principal = np.median(tonewise.real), np.median(np.abs(tonewise.imag) * centre / f)
    if phases[0] < np.pi:
        phases = np.append(phases, principal)
    squares = (loss + 1j * phases) ** 2
    trials = np.column_stack([-squares.real, squares.imag])
    basis = _basis(f, centre, (f[0], f[-1]), 0)
    return min(trials, key=lambda trial: power @ np.abs(_sech(np.sqrt(basis @ trial)) - response) ** 2)


def _refine(
    f: np.ndarray, response: np.ndarray, power: np.ndarray, centre: float, start: np.ndarray
) -> _Band:
    span, weight, count = (float(f[0]), float(f[-1])), np.sqrt(power), len(start)
    basis = _basis(f, centre, span, count // 2 - 1)

    def residuals(coefficients: np.ndarray) -> np.ndarray:
        x = np.sqrt(basis @ coefficients) + 1e-100
        value = _sech(x)
        return weight[:, None] * np.column_stack(
            [value - response, (-value * np.tanh(x) / (2 * x))[:, None] * basis]
        )

    box = Box(count, list(range(count)), [-math.inf] * count, [math.inf] * count, [1] * count)
    objective = LeastSquares(box, residuals, concentrated=True)
    if not (best := descend(objective, objective(start), 1e-4, 100)).converged:
        return _Band(centre, span, start, np.empty(0), math.inf, math.inf)
    columns = residuals(best.theta)
    squares = np.abs(columns[:, 0]) ** 2
    noise = squares.sum() / (2 * len(f) - count - 2)  # the last 2 gives the variance of Student's t
    inverse = np.linalg.pinv(np.vstack([columns.real, columns.imag])[:, 1:], rcond=0)
    if not 0 < np.abs(inverse).max() < 1e100:
        return _Band(centre, span, start, np.empty(0), math.inf, math.inf)
    shares = np.tile(squares, 2) / (squares.mean() + 1e-300) if len(f) >= MANY_TONES else 1
    return _Band(
        centre, span, best.theta, error_factor(inverse * shares @ inverse.T * noise), noise, squares.sum()
    )


def _fit_tones(
    f: np.ndarray, response: np.ndarray, power: np.ndarray, centre: float, phases: np.ndarray
) -> _Band:
    band = _refine(f, response, power, centre, _start(f, response, power, centre, phases))
    for degree in range(1, min(DEGREES[-1], len(f) // 2 - 2) + 1):
        richer = _refine(f, response, power, centre, np.append(band.coefficients, [0, 0]))
        if degree > DEGREES[0] and not band.squares - richer.squares > SIGNIFICANT * richer.noise:
            # A bias too small to be seen can still spoil the error bands. Precise data can avoid it.
            return richer if richer.loss_error() < PRECISE else band
        band = richer
    return band


def _fit_band(tones: Tones, centre: float, phases: np.ndarray) -> _Band | None:
    """A band grows while it has too few tones, or while noise outweighs the bias of a wider one."""
    octaves, response, kept = 2 * np.abs(np.log2(tones.f / centre)), tones.response[:, 0], None
    signal = (tones.power * np.abs(response) ** 2)[octaves <= 1]
    for width, enough in WIDTHS.items():
        if (inside := octaves <= width).sum() < LEAST_TONES:
            continue
        band = _fit_tones(tones.f[inside], response[inside], tones.power[inside], centre, phases)
        if not signal.sum() > (2 * len(signal) + LEAST_SIGNAL) * band.noise:
            break
        kept = band
        if band.loss_error() < enough:
            break
    return kept


def _fit_bands(tones: Tones, length: float) -> dict[int, _Band]:
    """From the bottom up, so that each band takes the count of whole turns from the one below."""
    bands: dict[int, _Band] = {}
    for k in map(int, np.unique(_number(tones.f))):
        centre, below = 2 ** (k / BANDS_PER_OCTAVE), bands.get(k - 1)
        if below and below.span[1] >= centre:
            phases = abs(below.gamma(np.array([centre]))[0].imag) + np.arange(-1, 1, PHASE_STEP)
        else:
            phases = np.arange(0, 2 * np.pi * (1 + centre * length / SLOWEST), PHASE_STEP)
        if band := _fit_band(tones, centre, phases[phases > 0]):
            bands[k] = band
    return bands


def fit_line(record: Record, length: float, *, symbol: int | None = None, prefix: int = 0) -> MeasuredLine:
    """A real line, from the voltages at the near end (u) and the open far end (y) of `length` metres.

    Both must be sampled without aliasing. `symbol` is the number of samples in a multisine's period or a
    DMT symbol, if there is one, and `prefix` that of the cyclic prefix before each.
    """
    length, tones = positive(length, "length"), measure(record, "the record", symbol, prefix)
    if (record.outputs, record.inputs) != (1, 1):
        raise DataError(f"a line has one input and one output, not {record.inputs} and {record.outputs}")
    tones = tones.merged(np.floor(np.log(tones.f) / RESOLUTION))
    with np.errstate(all="ignore"):
        bands = _fit_bands(tones, length)

    def propagation(f: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gamma, errors = np.full(len(f), np.nan, complex), np.zeros((len(f), 2 * DEGREES[-1] + 2), complex)
        numbers = _number(np.maximum(f, 1e-300))
        for k, band in bands.items():
            here = (
                (numbers == k)
                & (f >= band.span[0] * (1 - RESOLUTION))
                & (f <= band.span[1] * (1 + RESOLUTION))
            )
            gamma[here], errors[here, : len(band.errors)] = band.gamma(f[here])
        gamma[~(np.linalg.norm(errors, axis=1) <= LARGEST_ERROR * np.abs(gamma))] = np.nan
        return gamma / length, errors / length

    supported = tones.f[np.isfinite(propagation(tones.f)[0])]
    if not len(supported):
        raise FitError(
            f"no band shows the line: each needs {LEAST_TONES} excited tones or more, and a response "
            "that stands out of the noise. Check that y is the far end, and that the end is open"
        )
    return MeasuredLine(propagation, (float(supported[0]), float(supported[-1])))


def _number(f: np.ndarray) -> np.ndarray:
    """The band that answers for each frequency."""
    return np.round(BANDS_PER_OCTAVE * np.log2(f))
