"""Signals to drive a line with."""

from typing import Any

import numpy as np

from symgen.cable.checks import positive
from symgen.errors import SpecError
from symgen.spec.inline import whole

MOST = 10**10


def white_noise(samples: int, rms: float = 1.0, seed: Any = None) -> np.ndarray:
    """Independent Gaussian samples."""
    count = whole(samples, "samples", 1, MOST)
    return positive(rms, "rms") * np.random.default_rng(seed).standard_normal(count)


def multisine(
    symbol: int, tones: Any = None, repeats: int = 1, rms: float = 1.0, seed: Any = None
) -> np.ndarray:
    """Equal tones with random phases: `symbol` samples, repeated.

    Tone k has k cycles in a symbol, so its frequency is k / (symbol * dt). The default is every tone above DC
    and below the Nyquist frequency.
    """
    highest = (whole(symbol, "symbol", 3, MOST) - 1) // 2
    tones = np.arange(1, highest + 1) if tones is None else np.unique(tones)
    if not tones.size or tones.dtype.kind not in "iu" or tones[0] < 1 or tones[-1] > highest:
        raise SpecError(f"with {symbol} samples in a symbol, tones are whole numbers from 1 to {highest}")
    spectrum = np.zeros(symbol // 2 + 1, complex)
    spectrum[tones] = np.exp(2j * np.pi * np.random.default_rng(seed).random(len(tones)))
    signal = np.fft.irfft(spectrum, symbol)
    return np.tile(signal * (positive(rms, "rms") / signal.std()), whole(repeats, "repeats", 1, MOST))
