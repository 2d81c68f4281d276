"""Plain statistics of residual series: quantiles, lagged products, autoregressions and a robust scale."""

import math
from statistics import NormalDist

import numpy as np

from symgen.errors import SpecError
from symgen.spec.schema import number


def student(z: float, freedom: float) -> float:
    """The value of Student's t that is as rare as the normal z, by Wallace's approximation."""
    freedom = max(freedom, 1)
    return math.sqrt(freedom * math.expm1((z * (8 * freedom + 3) / (8 * freedom + 1)) ** 2 / freedom))


def critical(chance: float, freedom: float | None = None) -> float:
    """The size that a normal variable, or else Student's t, exceeds with this chance."""
    z = -NormalDist().inv_cdf(chance / 2)
    return z if freedom is None else student(z, freedom)


def deviations(level: float) -> float:
    """The half-width of a normal interval, in standard errors."""
    if not 0 < number(level, "level") < 1:
        raise SpecError(f"level must lie between 0 and 1, as 0.95 does, not {level!r}")
    return critical(1 - level)


def padded(count: int) -> int:
    """An even length above `count` that the FFT takes quickly."""
    step = 1 << max(count.bit_length() - 3, 1)
    return (count // step + 1) * step


def lagged(a: np.ndarray, b: np.ndarray, lags: int) -> np.ndarray:
    """The sums over t of a[t] * b[t - k], for k from -lags to lags along axis 0. Other axes broadcast."""
    size = padded(len(a) + lags)
    spectrum = np.fft.rfft(a, size, axis=0)
    circular = np.fft.irfft(spectrum * (spectrum if b is a else np.fft.rfft(b, size, axis=0)).conj(), size, 0)
    return circular[np.arange(-lags, lags + 1)]


def autoregression(
    x: np.ndarray, most: int, price: float, place: np.ndarray | None = None
) -> list[np.ndarray]:
    """Burg's whitening filters of each order up to the best, all scaled to leave the variance that it leaves.

    Each order costs `price` in chi-square. If x joins several pieces, `place` counts the samples of each from 0.
    """
    filters, left = [np.ones(1)], [1.0]
    forward, backward, gain, best_gain, best = x, x, 0.0, 0.0, 0
    for order in range(1, 1 + min(most, len(x) // 10, len(x) if place is None else place.max() // 4)):
        forward, backward = forward[1:], backward[:-1]
        if place is not None:
            forward, backward = (errors * (place[order:] >= order) for errors in (forward, backward))
        power = forward @ forward + backward @ backward
        reflection = -2 * (forward @ backward) / power if power > 0 else 1
        left.append(left[-1] * (1 - reflection**2))
        if left[-1] < 1e-14:  # the filter would lose its digits in the band
            break
        forward, backward = forward + reflection * backward, backward + reflection * forward
        taps = np.append(filters[-1], 0)
        filters.append(taps + reflection * taps[::-1])
        gain -= len(x) * math.log1p(-(reflection**2)) + price
        if gain > best_gain:
            best, best_gain = order, gain
    return [taps * math.sqrt(left[best] / rest) for taps, rest in zip(filters[: best + 1], left)]


def whitened(x: np.ndarray, most: int = 8) -> np.ndarray:
    """What the past of x does not predict, with zeros where that past is too short."""
    taps = autoregression(x, most, math.log(len(x) + 1))[-1]
    return np.concatenate([np.zeros(len(taps) - 1), np.convolve(x, taps, "valid")]) if len(x) else x


def robust_scale(x: np.ndarray) -> float:
    """The standard deviation of the bulk of x about zero. Up to a third of x may be wild."""
    size = np.abs(x)
    middle = 2 * len(size) // 3
    scale = np.partition(size, middle)[middle] / 0.967
    for _ in range(3):
        kept = size[size <= 3 * scale]
        scale = math.sqrt(kept @ kept / len(kept)) / 0.9866  # of a normal variable cut at 3
    return scale or math.sqrt(size @ size / len(size))
