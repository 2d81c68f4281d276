"""A real piece of line, fitted to all its tones at once."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from symgen.cable.checks import positive
from symgen.cable.measured import MeasuredLine, error_factor
from symgen.cable.tones import LEAST_TONES, Tones, line_tones
from symgen.cable.uniform import Prior, family
from symgen.errors import FitError
from symgen.fitting.measurement import Response
from symgen.inference.error_model import error_model
from symgen.kernel.quadratic import Box, Point
from symgen.objectives.objective import Meter, Objective
from symgen.objectives.parameters import ParameterMap
from symgen.optimise.trust_region import descend

SLOWEST = 7e7  # m/s: the search for the phase goes down to this velocity
PHASE_STEP = 0.1  # radians
ROUGH_TONES = 400  # that suffice on the way to a start
NEIGHBOURS = 40  # on each side of a tone, which show its noise
ROUNDS = 8
FINEST = 1e-5  # no typical tone counts as relatively more precise; the family is no finer
LARGEST_ERROR = 0.2  # of gamma; beyond it the error bands mean little


@dataclass(frozen=True)
class _Posterior:
    """A likelihood times the prior. `alike` neighbouring tones, whose errors are correlated, count as one."""

    likelihood: Objective
    box: Box
    mean: np.ndarray
    precision: np.ndarray
    alike: float
    kinked = False

    def __call__(self, theta: np.ndarray, rescale: bool = True) -> Point:
        if (point := self.likelihood(theta)).status:
            return point
        pull = self.precision @ (offset := (theta - self.mean)[self.box.free])
        value, gradient = point.value / self.alike + offset @ pull / 2, point.gradient / self.alike + pull
        return Point.of(theta, value, gradient, point.information / self.alike + self.precision, point.count)


def _nearby(values: np.ndarray) -> np.ndarray:
    """The mean about each row, of the values that are not missing."""
    rows, count = np.arange(len(values)), min(len(values), 2 * NEIGHBOURS + 1)
    first, window = np.clip(rows - NEIGHBOURS, 0, len(values) - count), np.ones(count)
    total, seen = (
        np.apply_along_axis(np.convolve, 0, x, window, "valid") for x in (np.nan_to_num(values), values >= 0)
    )
    return (total / seen)[first]


class _Piece:
    """The tones of a piece, under the family. The last column of their response is the transmission."""

    def __init__(self, tones: Tones, ohms: float | None) -> None:
        self.tones, self.ohms, self.prior = tones, ohms, Prior(tones.f, ohms)
        self.kernel, free = family("two_port" if ohms else "open"), self.prior.free
        names, limits = self.kernel.names, np.full(len(free), math.inf)
        box = Box(len(names), free, -limits, limits, np.ones(len(free)))
        self.parameters = ParameterMap(
            names, np.empty(0), np.empty(0), box, [names[k] for k in free], len(free)
        )
        self.whole = self._part(slice(None))
        self.spread = self.whole.pilot() + 1e-4 * abs(tones.response) ** 2

    def _part(self, rows: Any) -> Response:
        f, response, power, _ = self.tones
        return Response(
            self.kernel, self.parameters, f[rows], response[rows], 1 / power[rows, None], 1, Meter(None)
        )

    def _descend(self, rows: Any, theta: np.ndarray, tol: float, steps: int, alike: float = 1) -> Point:
        likelihood = self._part(rows).objective(self.spread[rows])
        posterior = _Posterior(likelihood, likelihood.box, self.prior.mean, self.prior.precision, alike)
        return descend(posterior, posterior(theta), tol, steps).point

    def _first(self, rows: np.ndarray, length: float) -> np.ndarray:
        """A typical line. Each tone gives the loss, but its phase only up to turns, so phases are tried."""
        part, impedance = self._part(rows), 100.0
        f, (*reflected, through) = part.f, part.values.T
        cosh, centre = 1 / through, float(np.median(f))
        if self.ohms:
            cosh *= (1 - reflected[0] ** 2 + through**2) / 2
            B, C = ((1 + sign * reflected[0]) ** 2 - through**2 for sign in (1, -1))
            impedance = self.ohms * float(np.median(abs(B / C))) ** 0.5
        gamma = np.arccosh(cosh)
        loss, principal = np.median(gamma.real), np.median(abs(gamma.imag) * centre / f)
        phases = [principal, *np.arange(PHASE_STEP, math.tau * (1 + centre * length / SLOWEST), PHASE_STEP)]
        trials = (self.prior.typical(centre, loss + 1j * phase, impedance) for phase in phases)
        weights = 1 / self.spread[rows]
        return min(trials, key=lambda theta: np.sum(weights * abs(part.curves(theta)[0] - part.values) ** 2))

    def start(self, length: float) -> np.ndarray:
        """From the lowest tones up, an octave at a time, so that no turn of the phase is lost."""
        f = self.tones.f
        top = max(f[LEAST_TONES - 1], 1.5 * f[0], min(SLOWEST / length / 4, f[-1]))

        def some(low: float) -> np.ndarray:
            rows = np.flatnonzero((f >= low) & (f <= top))
            return rows[:: -(-len(rows) // ROUGH_TONES)]

        theta = self.prior.mean = self._first(some(f[f <= top][-1] / 2), length)
        while True:
            theta = self._descend(some(0), theta, 0.5, 15).theta
            if top >= f[-1]:
                return theta
            top = max(2 * top, f[f > top][0])

    def settle(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The optimum and its covariance, with the noise that the residuals show about each tone."""
        power = self.tones.power[:, None]
        for done in range(ROUNDS):
            model = self.whole.curves(theta)[0]
            residuals, size = self.tones.response - model, abs(model) ** 2
            squares = abs(residuals) ** 2 + 1e-20 * size
            spread = error_model(squares * power, size).variance(size) / power
            self.spread = spread * _nearby(squares / spread)
            z = residuals / np.sqrt(self.spread)
            lag = np.mean(z[1:] * z[:-1].conj()).real - 2 / math.sqrt(z.size)
            alike = min((1 + lag) / max(1 - lag, 1e-9), len(z) / LEAST_TONES) if lag > 0 else 1
            alike *= max(FINEST**2 * np.median(size / self.spread), 1)
            point = self._descend(slice(None), theta, 0.01, 50, alike)
            if point.status:
                raise FitError(NO_LINE)
            step, theta = (point.theta - theta)[self.prior.free], point.theta
            cov = np.linalg.inv(point.information)
            loosened = self.prior.loosen(theta, cov)
            if done and not loosened and step @ point.information @ step < 2:
                break
        determined = len(cov) - np.sum(cov * self.prior.precision)
        return theta, cov * 2 * z.size / max(2 * z.size - determined - 2, 1)  # the variance of Student's t


NO_LINE = (
    f"no band shows the line: each needs {LEAST_TONES} excited tones or more, and a response "
    "that stands out of the noise. Check the length, that y is the far end and not inverted, and that the end is open"
)


def fit_line(
    data: Any, length: float, *, symbol: int | None = None, prefix: int = 0, reference: float | None = None
) -> MeasuredLine:
    """A real line, from a measurement of `length` metres of it.

    Args:
        data: a Record of the voltages at the near end (u) and the open far end (y), sampled without aliasing;
            a FrequencyResponse of their ratio; the S parameters of the piece as a two-port; or a file of any.
        symbol, prefix: for a record, the samples in a multisine's period or a DMT symbol, if there is one,
            and in the cyclic prefix before each.
        reference: the ports' impedance in ohms, for S parameters that do not state it.
    """
    length, (tones, ohms) = positive(length, "length"), line_tones(data, symbol, prefix, reference)
    if len(tones.f) < LEAST_TONES:
        raise FitError(NO_LINE)
    with np.errstate(all="ignore"):
        piece = _Piece(tones, ohms)
        theta, cov = piece.settle(piece.start(length))
        signal = abs(piece.whole.curves(theta)[0]) ** 2 / piece.spread
    seen = tones.f[((signal > 0.1) & (_nearby(np.minimum(signal, 4)) > 1))[:, -1]]
    factor, free = error_factor(cov), piece.prior.free
    if len(seen) < LEAST_TONES:
        raise FitError(NO_LINE)

    def immittances(f: np.ndarray) -> np.ndarray:
        """Z and Y per metre. On the last axis are the value, and its changes with independent errors."""
        curves = family("elements").spectral.response(theta, np.clip(f, seen[0] / 2, 2 * seen[-1]), free)
        curves = np.moveaxis(curves[:, :, 0], 0, -1) / length
        return np.concatenate([curves[..., :1], curves[..., 1:] @ factor], axis=-1)

    def propagation(f: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        Z, Y = immittances(f)
        gamma = np.sqrt(Z[:, :1] * Y[:, :1] / 1j) * np.sqrt(1j)  # the phase is positive, whatever the loss
        errors = (Z[:, 1:] * Y[:, :1] + Z[:, :1] * Y[:, 1:]) / (2 * gamma)
        below = np.append(0, seen)[np.searchsorted(seen, f * 1.001)]
        above = np.append(seen, math.inf)[np.searchsorted(seen, f / 1.001)]
        known = (above <= 2 * below) & (np.linalg.norm(errors, axis=1) <= LARGEST_ERROR * abs(gamma[:, 0]))
        return np.where(known, gamma[:, 0], np.nan), errors

    if not len(supported := seen[np.isfinite(propagation(seen)[0])]):
        raise FitError(NO_LINE)
    band = float(supported[0]), float(supported[-1])
    return MeasuredLine(propagation, band, (lambda f: immittances(f)[1]) if ohms else None)
