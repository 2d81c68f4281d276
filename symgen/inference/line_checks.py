"""The residuals of a fit by frequency: whether neighbours are correlated, and the errors if they are."""

import math

import numpy as np

from symgen.inference import colour
from symgen.inference.scores import Scores, eigen

CHANCE = 0.005  # that right residuals have a wild one


def parts(values: np.ndarray) -> np.ndarray:
    """Columns of complex values as their real and imaginary parts, at the same mean square; 0 if missing."""
    if np.iscomplexobj(values):
        values = np.concatenate([values.real, values.imag], axis=1) * np.sqrt(2)
    return np.where(np.isnan(values), 0, values)


def wild(residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which residuals are outliers, and the sizes by which that is judged.

    The square of a complex one is exponential. So is a periodogram, whose tail is the longest of any spectrum's.
    """
    power, count = abs(residuals) ** 2, int(np.count_nonzero(~np.isnan(residuals))) or 1
    usual = np.fmax(np.nanmedian(power, axis=0), 1e-300)
    sizes = power / usual * math.log(2) if np.iscomplexobj(residuals) else residuals / np.sqrt(2 * usual) + 1
    return sizes > (1 + 16 / len(residuals)) * math.log(count / CHANCE), np.nan_to_num(sizes)


def correlated(residuals: np.ndarray) -> bool:
    """Whether standardised residuals, (lines, columns), are correlated along the lines or between columns."""
    if len(residuals) < colour.FEWEST // 2:
        return False
    limit = math.sqrt(
        colour.LIMIT**2 + 3 * math.log(1 + len(residuals) / 256)
    )  # of many, a trace does no harm
    if residuals.dtype.kind == "c":  # the real parts, then the imaginary ones
        residuals = np.concatenate([residuals.real, residuals.imag])
    return colour.correlated(residuals, limit)


def gradient_spread(residuals: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """The gradient's covariance under the correlation that the residuals show. `slopes` adds an axis of entries."""
    real = parts(residuals)
    scores = Scores(list(range(slopes.shape[2])), real, parts(slopes), np.empty((*real.shape, 0)))
    spread = colour.spread_of([scores], slopes.shape[2], colour.FEWEST // 2)[0]
    # A misfit that ripples has no power where the slopes have theirs, but it is no reason to trust the fit more.
    unit, values, vectors = eigen(white := np.tensordot(scores.slopes, scores.slopes, ([0, 1], [0, 1])))
    root = vectors[:, values > 1e-12] / np.sqrt(values[values > 1e-12]) * unit[:, None]
    ratios, turn = np.linalg.eigh(root.T @ spread @ root)
    short = white @ root @ turn * np.sqrt(np.maximum(1 - ratios, 0))
    return spread + short @ short.T
