"""What the data look like in frequency, before any family is considered."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from symgen.initialise.rational import Equations, Poles, Rational
from symgen.initialise.signals import Bands, Signals, bands, lines, taper
from symgen.lti.measured import cross_spectra, hold_response

POINTS = 20  # of a target, apart from those at its poles
TINY = 1e-300


class Target(NamedTuple):
    """Curves for a family to resemble, as in sg_target."""

    dt: float
    omega: np.ndarray
    response: np.ndarray | None
    response_weight: np.ndarray | None
    delays: np.ndarray | None
    spectrum: np.ndarray
    spectrum_weight: np.ndarray
    coherency: np.ndarray | None


class Spectrum:
    """A smoothed periodogram, and its minimum-phase factor as equations to be fitted in relative error."""

    def __init__(self, series: Sequence[np.ndarray], steps: Sequence[float], width: float = 0.05) -> None:
        """`series` has (outputs, samples) for each run, and `steps` its interval relative to the first one's."""
        self.series = series[0]
        samples = series[0].shape[1]
        self.bands = grid = bands(samples, 3 if samples > 60 else 2, width)
        self.lines = lines(series[0] * taper(samples))
        power, counts = np.add.reduceat(self.lines.real**2 + self.lines.imag**2, grid.firsts, 1), grid.counts
        for x, step in zip(series[1:], steps[1:]):
            other = lines(x * taper(x.shape[1]))
            place = np.arange(1, other.shape[1] + 1) * (samples / x.shape[1] / step)
            inside = place < samples / 2
            band = np.maximum(np.searchsorted(grid.firsts + 0.5, place[inside]) - 1, 0)
            counts = counts + np.bincount(band, minlength=len(counts))
            power += [np.bincount(band, step * abs(row[inside]) ** 2, len(counts)) for row in other]
        self.counts = counts
        self.power = power / counts
        self.power += 1e-24 * self.power.max(axis=1, keepdims=True) + TINY

    @cached_property
    def equations(self) -> Equations:
        """The phase of the factor comes from the cepstrum of the smoothed spectrum."""
        angles, samples = self.bands.angles, self.series.shape[1] // 2 * 2
        level, every = np.log(self.power) / 2, np.arange(samples // 2 + 1) * (2 * np.pi / samples)
        cepstrum = np.fft.irfft([np.interp(every, angles, row) for row in level])
        cepstrum[:, samples // 2 :] = 0
        phase = np.array([np.interp(angles, every, row) for row in np.fft.rfft(cepstrum).imag])
        ones = np.ones((1, len(angles)), complex)
        return Equations(angles, ones, np.exp(level + 2j * phase), np.sqrt(self.counts / self.power))

    def coherency(self, rows: np.ndarray) -> np.ndarray:
        """(outputs, outputs, rows), each over its band and the two beside it."""
        edges = np.append(self.bands.firsts, self.lines.shape[1])
        unit = self.lines / np.sqrt(self.power.max(axis=1, keepdims=True))
        result = np.empty((len(unit), len(unit), len(rows)), complex)
        for k, row in enumerate(rows.tolist()):
            part = unit[:, edges[max(row - 1, 0)] : edges[min(row + 2, len(edges) - 1)]]
            cross = part @ part.conj().T
            size = np.sqrt(cross.diagonal().real) + 1e-150
            result[..., k] = cross / size / size[:, None]
        return result


class Response:
    """Equations between the inputs, each delayed by whole samples, and the outputs.

    The lines of a band are summed against each input in turn, which keeps the equation and averages the noise.
    Each run has one further input, a constant, for what its two ends contribute.
    """

    def __init__(
        self, runs: list[Signals], Y: list[np.ndarray], delays: tuple[int, ...], width: float
    ) -> None:
        self.runs, self.Y, self.delays = runs, Y, delays
        self.U = [lines(_delayed(run, delays, runs[0].dt)[:, -run.y.shape[1] :]) for run in runs]
        self.bands = [bands(run.y.shape[1], 1, width) for run in runs]
        parts = [self._rows(k) for k in range(len(runs))]
        angles, U, outputs = parts[0] if len(parts) == 1 else (np.hstack(each) for each in zip(*parts))
        self.equations = Equations(np.minimum(angles, 3.1), U, outputs, np.ones(outputs.shape))

    def _rows(self, run: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        U, Y, grid = self.U[run], self.Y[run], self.bands[run]
        inputs, known = len(U), len(U) + len(self.runs)
        table = np.zeros((known + len(Y), U.shape[1]), complex)
        table[:inputs], table[inputs + run], table[known:] = U, 1, Y
        sums = cross_spectra(table, U, grid.firsts)
        sums /= np.sqrt(sums.diagonal().real.T + TINY)
        sums = sums.reshape(len(table), -1)
        angles = grid.angles * (self.runs[0].dt / self.runs[run].dt)
        return np.tile(angles, inputs) if inputs > 1 else angles, sums[:known], sums[known:]

    def residuals(self, fit: Rational) -> list[np.ndarray]:
        """Each run's outputs less the fitted response."""
        result, first = [], 0
        for k, (run, U, Y, grid) in enumerate(zip(self.runs, self.U, self.Y, self.bands)):
            G = np.repeat(fit.response[..., first : first + len(grid.counts)], grid.counts.astype(int), 2)
            error = np.zeros((len(Y), run.y.shape[1] // 2 + 1), complex)
            error[:, 1 : 1 + Y.shape[1]] = Y - (G[:, : len(U)] * U).sum(axis=1) - G[:, len(U) + k]
            result.append(np.fft.irfft(error, run.y.shape[1], norm="ortho"))
            first += len(grid.counts) * len(U)
        return result

    def noise(self, fit: Rational) -> Spectrum:
        return Spectrum(self.residuals(fit), [run.dt / self.runs[0].dt for run in self.runs], 0.1)

    def whitened(self, noise: Spectrum) -> Equations:
        """The equations, weighted by the inverse of a coloured disturbance."""
        plain = self.equations
        level = np.log(noise.power)
        level[:, 1:-1] = (level[:, :-2] + level[:, 1:-1] + level[:, 2:]) / 3
        weight = np.exp([np.interp(plain.angles, noise.bands.angles, row / -2) for row in level])
        return Equations(plain.angles, plain.U, plain.Y, weight)


def _delayed(run: Signals, delays: tuple[int, ...], unit: float) -> np.ndarray:
    """Before the record, an input keeps its first value."""
    if not any(delays):
        return run.u
    result = np.empty_like(run.u)
    for row, u, delay in zip(result, run.u, delays):
        count = min(round(delay * unit / run.dt), len(u) - 1)
        row[:count], row[count:] = u[0], u[: len(u) - count]
    return result


def _thinned(grid: Bands, poles: Poles) -> tuple[np.ndarray, np.ndarray]:
    """A few of the bands, those at resonances among them, and the first band that each stands for."""
    count = len(grid.angles)
    step = max(count // POINTS, 1)
    rows = {0, *range(step // 2, count, step)}
    for pole in poles:
        if pole.imag > -2 * pole.real:
            for side in (-1, 0, 1):
                rows.add(min(int(grid.angles.searchsorted(pole.imag + 1.5 * side * pole.real)), count - 1))
    chosen = sorted(rows)
    return np.array(chosen), np.array([0] + [(a + b + 1) // 2 for a, b in zip(chosen, chosen[1:])])


def spectrum_target(spectrum: Spectrum, fit: Rational, dt: float) -> Target:
    rows, firsts = _thinned(spectrum.bands, fit.poles)
    weight = np.add.reduceat(spectrum.counts, firsts) ** 0.35
    curve = np.maximum(abs(fit.response[:, 0].take(rows, 1)) ** 2, 0.02 * spectrum.power.take(rows, 1))
    coherency = spectrum.coherency(rows) if len(curve) > 1 else None
    omega = spectrum.bands.angles[rows] / dt
    return Target(dt, omega, None, None, None, curve, weight / math.sqrt(weight @ weight), coherency)


def response_target(
    response: Response,
    equations: Equations,
    fit: Rational,
    linear: Sequence[bool],
    direct: np.ndarray | None,
    noise: tuple[np.ndarray, np.ndarray] | None,
) -> Target:
    """`linear` says which inputs are interpolated, and `direct` which reach each output through no state, so that
    the hold does not matter there. `noise` has angles and a spectrum, unless that is flat."""
    grid, inputs, dt = response.bands[0], len(response.delays), response.runs[0].dt
    rows, firsts = _thinned(grid, fit.poles)
    angles = grid.angles[rows]
    hold = np.array([hold_response(angles, foh) for foh in linear])
    G = fit.response[:, :inputs].take(rows, 2) / hold
    if direct is not None:  # the impulse response at lag 0 is the mean over frequency
        first = fit.response[:, :inputs, : len(grid.counts)].real @ grid.counts / grid.counts.sum()
        G += (first * direct)[..., None] * (1 - 1 / hold)
    excitation = (abs(equations.U[:inputs]) * equations.weight[:, None]) ** 2
    if excitation.shape[2] == len(grid.angles):
        excitation = np.add.reduceat(excitation, firsts, 2)
    else:
        nearest = np.searchsorted(grid.angles[firsts[1:]], equations.angles, "right")
        excitation = excitation @ (nearest[:, None] == np.arange(len(rows)))
    total = (excitation * abs(G) ** 2).sum(axis=(1, 2), keepdims=True)
    weight = np.sqrt(excitation / (total + TINY))
    if noise is None:
        spectrum = np.repeat(fit.squares[:, None] / len(equations.angles), len(rows), 1)
    else:
        spectrum = np.array([np.interp(angles, noise[0], row) for row in noise[1]])
    share = np.add.reduceat(grid.counts, firsts) ** 0.35
    share *= 0.1 / math.sqrt(share @ share)
    return Target(dt, angles / dt, G, weight, np.array(response.delays) * dt, spectrum, share, None)
