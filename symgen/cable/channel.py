"""One path through a binder: a delay and a transfer function, of the order that its tones call for.

A modem samples at barely twice its highest tone, where no hold describes the input between samples. So the
fit is to the pulse response that the tones imply, sampled finely enough for straight lines between samples.
"""

import math
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from symgen.cable.tones import Tones
from symgen.errors import FitError
from symgen.fit import Fit
from symgen.mdb import Record
from symgen.model import Model, tf

# Each order, and the share of its residual that must be more than noise for the next to be tried
ORDERS = {0: 0.0, 1: 0.0, 2: 0.2, 3: 1.0}
MOST_TONES = 1024  # more are merged
SAMPLES_PER_CYCLE = 16  # of the highest tone
LEAD = 0.1  # cycles of the highest tone by which a path may begin before its peak


class Channel(NamedTuple):
    fit: Fit  # of what is left after the delay
    delay: float
    f: np.ndarray  # of the tones
    detail: np.ndarray  # at each tone, what the fit misses beyond noise, such as an echo; usually zero

    def response(self, f: np.ndarray) -> np.ndarray:
        rest = self.fit.frequency_response(f) + np.interp(f, self.f, self.detail)
        return rest * np.exp(-2j * np.pi * f * self.delay)


@cache
def _family(order: int) -> Model:
    return tf(poles=order, zeros=order, input=True, hold="foh")


def on_grid(tones: Tones) -> Tones:
    """At most MOST_TONES, each nearest to its own multiple of the new spacing."""
    spacing = tones.spacing * math.ceil(round(tones.f[-1] / tones.spacing) / MOST_TONES)
    return tones.merged(np.maximum(np.round(tones.f / spacing), 1))._replace(spacing=spacing)


class _Pulse:
    """One path's tones, as a short input pulse and its response."""

    def __init__(self, tones: Tones) -> None:
        self.power = tones.power
        self.rows = np.maximum(np.round(tones.f / tones.spacing), 1).astype(int)
        self.size = 1 << int(SAMPLES_PER_CYCLE * self.rows[-1] - 1).bit_length()
        self.dt = 1 / (self.size * tones.spacing)
        self.delay = self._peak(tones.response[:, 0]) - LEAD / tones.f[-1]
        self.response = tones.response[:, 0] * np.exp(2j * np.pi * tones.f * self.delay)

    def _spread(self, values: np.ndarray) -> np.ndarray:
        spectrum = np.zeros(self.size // 2 + 1, complex)
        spectrum[self.rows] = values
        return spectrum

    def _peak(self, response: np.ndarray) -> float:
        """The time of the envelope's peak. If sparse tones repeat it, the one nearest to zero counts."""
        envelope = np.abs(np.fft.ifft(self._spread(response * self.power), self.size))
        times = np.fft.fftfreq(self.size)
        return float(times[(envelope * (1 - 0.5 * np.abs(times))).argmax()] * self.size * self.dt)

    def record(self) -> Record:
        pulse = np.sqrt(self.power) * (-1.0) ** self.rows  # in the middle of the record
        lines = np.sinc(self.rows / self.size) ** 2  # the gain of joining samples by straight lines
        u, y = (np.fft.irfft(self._spread(part)) for part in (pulse, pulse * lines * self.response))
        return Record(y, u, dt=self.dt)


def _detail(residual: np.ndarray, power: np.ndarray) -> np.ndarray:
    """What a residual has beyond noise: the smoothing that best predicts each tone from others, or zero."""
    count, detail = len(residual), np.zeros_like(residual)
    least = power @ np.abs(residual) ** 2 * (1 - math.log(count) / count)
    for width in 0.3 * 1.5 ** np.arange(math.log(count / 2, 1.5)):
        reach = math.ceil(3 * width)
        kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) / width) ** 2)
        kernel[reach] = 0
        total, weight = (np.convolve(x, kernel)[reach:-reach] for x in (power * residual, power))
        if (error := power @ np.abs(residual - total / weight) ** 2) < least:
            least, detail = error, (total + power * residual) / (weight + power)
    return detail


def fit_channel(tones: Tones) -> Channel | None:
    """Raise the order until only noise is left, and keep the best by BIC. None is a path with no signal."""
    if not tones.response.any():
        return None
    pulse, values = _Pulse(tones), 2 * len(tones.f)
    candidates: list[tuple[float, Channel]] = []
    record, tol = pulse.record(), 0.02 * pulse.size / values  # the record has far more samples than values
    for order, share in ORDERS.items():
        try:
            with np.errstate(all="ignore"):  # a residual with an empty band may leave the errors undefined
                fit = replace(_family(order).fit(record, offset=False, tol=tol, threads=1), data=None)
        except FitError:
            if not candidates:
                raise
            break
        residual = pulse.response - fit.frequency_response(tones.f)
        squares = max(tones.power @ np.abs(residual) ** 2, 1e-300)
        channel = Channel(fit, pulse.delay, tones.f, _detail(residual, tones.power))
        candidates.append((values * math.log(squares) + len(fit.names) * math.log(values), channel))
        if tones.power @ np.abs(channel.detail) ** 2 <= share * squares:
            break
    return min(candidates, key=lambda pair: pair[0])[1]
