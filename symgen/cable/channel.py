"""One path through a binder: a delay and a transfer function, of the order that its tones call for."""

import math
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from symgen.cable.tones import Tones
from symgen.errors import FitError
from symgen.fit import Fit
from symgen.mdb import FrequencyResponse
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
    return tf(poles=order, zeros=order, input=True)


def on_grid(tones: Tones) -> Tones:
    """At most MOST_TONES, each nearest to its own multiple of the new spacing."""
    spacing = tones.spacing * math.ceil(round(tones.f[-1] / tones.spacing) / MOST_TONES)
    return tones.merged(np.maximum(np.round(tones.f / spacing), 1))._replace(spacing=spacing)


def _peak(tones: Tones) -> float:
    """The time of the pulse response's peak. If sparse tones repeat it, the one nearest to zero counts."""
    rows = np.maximum(np.round(tones.f / tones.spacing), 1).astype(int)
    spectrum = np.zeros(1 << int(SAMPLES_PER_CYCLE * rows[-1] - 1).bit_length(), complex)
    spectrum[rows] = tones.response[:, 0] * tones.power
    times = np.fft.fftfreq(len(spectrum))
    return float(times[(np.abs(np.fft.ifft(spectrum)) * (1 - 0.5 * np.abs(times))).argmax()] / tones.spacing)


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
    delay, values = _peak(tones) - LEAD / tones.f[-1], 2 * len(tones.f)
    rest = tones.response[:, 0] * np.exp(2j * np.pi * tones.f * delay)
    data = FrequencyResponse(tones.f, rest, tones.power**-0.5)
    candidates: list[tuple[float, Channel]] = []
    for order, share in ORDERS.items():
        try:
            fit = replace(_family(order).fit(data, tol=0.02), data=None)
        except FitError:
            if not candidates:
                raise
            break
        residual = rest - fit.frequency_response(tones.f)
        squares = max(tones.power @ np.abs(residual) ** 2, 1e-300)
        channel = Channel(fit, delay, tones.f, _detail(residual, tones.power))
        candidates.append((values * math.log(squares) + len(fit.names) * math.log(values), channel))
        if tones.power @ np.abs(channel.detail) ** 2 <= share * squares:
            break
    return min(candidates, key=lambda pair: pair[0])[1]
