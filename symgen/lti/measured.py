"""The one estimator of measured responses: Fourier lines, summed against each input in bands."""

import numpy as np


def cross_spectra(signals: np.ndarray, inputs: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    """(signals, inputs, bands), from rows of lines. `firsts` has the line at which each band begins."""
    return np.add.reduceat(signals[:, None] * inputs.conj(), firsts, 2)


def response_in_bands(Y: np.ndarray, U: np.ndarray, firsts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Least squares in each band: the response, (bands, outputs, inputs), and its variance under unit noise."""
    scale = np.maximum(np.abs(U).max(axis=1, keepdims=True), 1e-300)
    sums = cross_spectra(np.vstack([U / scale, Y]), U / scale, firsts).transpose(2, 0, 1)
    power = sums[:, : len(U)]
    ridge = np.eye(len(U)) * (1e-14 * np.trace(power, axis1=1, axis2=2)[:, None, None] + 1e-200)
    inverse = np.linalg.inv(power + ridge)
    return sums[:, len(U) :] @ inverse / scale.T, abs(inverse.diagonal(axis1=1, axis2=2)) / scale.T**2


def hold_response(angles: np.ndarray, linear: bool) -> np.ndarray:
    """What a hold does to an input, at frequencies in radians per sample."""
    half = angles / 2
    sinc = np.sin(half) / half
    return sinc * (sinc + 0j if linear else np.exp(-1j * half))
