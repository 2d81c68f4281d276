"""Poles from the covariances of several outputs, which tell close modes apart by their shapes."""

import numpy as np

from symgen.initialise.rational import FASTEST, Poles

MOST_ROWS = 240
MOST_SAMPLES = 1 << 16


def subspace_poles(y: np.ndarray, order: int) -> Poles:
    """By canonical correlations between past and future. y is (outputs, samples); a short one gives no poles."""
    y = y[:, :MOST_SAMPLES]
    outputs, samples = y.shape
    lags = min(max(min(10 + 5 * order, MOST_ROWS // outputs), order // outputs + 2), samples // (4 * outputs))
    if (lags - 1) * outputs < order or not order:
        return []
    y = y / (y.std(axis=1, keepdims=True) + 1e-150)
    covariances = np.array([y[:, k:] @ y[:, : samples - k].T for k in range(2 * lags)]) / samples
    both = np.concatenate([covariances[:0:-1].transpose(0, 2, 1), covariances])
    places = np.arange(2 * lags)
    joint = (
        both[2 * lags - 1 + places[:, None] - places].transpose(0, 2, 1, 3).reshape(2 * lags * outputs, -1)
    )
    size = lags * outputs
    factor = np.linalg.cholesky(joint[:size, :size] + 1e-9 * np.eye(size))
    whitener = np.linalg.inv(factor)
    basis = factor @ np.linalg.svd(whitener @ joint[size:, :size] @ whitener.T)[0][:, :order]
    z = np.linalg.eigvals(np.linalg.lstsq(basis[:-outputs], basis[outputs:], rcond=None)[0]) + 0j
    z = z[z.imag >= 0]
    rates = np.clip(abs(np.log(abs(z) + 1e-300)), 0.1 / samples, FASTEST)
    return [
        complex(-rate, np.angle(pole)) if pole.imag else complex(-rate if pole.real > 0 else -max(rate, 2))
        for pole, rate in zip(z, rates.tolist())
    ]
