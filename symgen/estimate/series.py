"""Plain statistics of residual series: quantiles, lagged products, autoregressions and a robust scale."""

import math
from statistics import NormalDist

import numpy as np


def student(z: float, freedom: float) -> float:
    """The value of Student's t that is as rare as the normal z, by Wallace's approximation."""
    freedom = max(freedom, 1)
    return math.sqrt(freedom * math.expm1((z * (8 * freedom + 3) / (8 * freedom + 1)) ** 2 / freedom))


def critical(chance: float, freedom: float | None = None) -> float:
    """The size that a normal variable, or else Student's t, exceeds with this chance."""
    z = -NormalDist().inv_cdf(chance / 2)
    return z if freedom is None else student(z, freedom)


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


def autoregression(x: np.ndarray, most: int, price: float) -> np.ndarray:
    """The filter [1, a1, ..] that whitens x, by Burg's method. Each order costs `price` in chi-square."""
    best = taps = np.ones(1)
    forward, backward, gain, best_gain, left = x, x, 0.0, 0.0, 1.0
    for _ in range(min(most, len(x) // 10)):
        forward, backward = forward[1:], backward[:-1]
        power = forward @ forward + backward @ backward
        reflection = -2 * (forward @ backward) / power if power > 0 else 1
        if (left := left * (1 - reflection**2)) < 1e-14:  # the filter would lose its digits in the band
            break
        forward, backward = forward + reflection * backward, backward + reflection * forward
        taps = np.append(taps, 0)
        taps += reflection * taps[::-1]
        gain -= len(x) * math.log1p(-(reflection**2)) + price
        if gain > best_gain:
            best, best_gain = taps, gain
    return best


def whitened(x: np.ndarray, most: int = 8) -> np.ndarray:
    """What the past of x does not predict, with zeros where that past is too short."""
    taps = autoregression(x, most, math.log(len(x) + 1))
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
