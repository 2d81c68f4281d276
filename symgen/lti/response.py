"""The one evaluator of frequency responses, and the spectra and confidence bands that follow from it.

Matrices have a first axis for their value and then their derivatives. Results have the frequencies first and
that axis second.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from symgen.errors import SpecError
from symgen.kernel.kernel import StateSpace

BUDGET = 1 << 19  # numbers in the arrays for one batch of frequencies

Curve = Callable[[np.ndarray], np.ndarray]  # of s


class Band(NamedTuple):
    """Pointwise limits. Those of a response are complex: they hold the limits of both gain and phase."""

    low: np.ndarray
    high: np.ndarray


def solve(matrices: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Solve for each of a stack of matrices, to the accuracy of their entries; NaN for a singular one."""
    singular = np.linalg.slogdet(matrices).sign == 0
    matrices = np.where(singular[:, None, None], np.eye(len(right)), matrices)
    result = np.linalg.solve(matrices, right[None])
    result += np.linalg.solve(matrices, right - matrices @ result)
    result[singular] = np.nan
    return result


def transfer(A: np.ndarray, B: np.ndarray, C: np.ndarray, D: np.ndarray, s: np.ndarray) -> np.ndarray:
    """C (sI - A)^-1 B + D."""
    matrices = s[:, None, None] * np.eye(A.shape[1]) - A[0]
    right = solve(matrices, B[0])[:, None]
    value = C[0] @ right + D[0]
    if len(A) == 1:
        return value
    left = solve(matrices.mT, C[0].T).mT[:, None]
    return np.concatenate([value, (C[1:] + left @ A[1:]) @ right + left @ B[1:] + D[1:]], axis=1)


def scaled(curves: np.ndarray, factor: np.ndarray, logarithmic_slopes: np.ndarray) -> np.ndarray:
    """The product rule, for a factor on each column."""
    curves[:, 1:] += curves[:, :1] * logarithmic_slopes
    return curves * factor


def delayed(curves: np.ndarray, delays: np.ndarray, s: np.ndarray) -> np.ndarray:
    exponents = -s[:, None, None, None] * delays[:, None]
    return scaled(curves, np.exp(exponents[:, :1]), exponents[:, 1:])


def noise_paths(model: StateSpace, sampled: list[int], s: np.ndarray) -> np.ndarray:
    """The responses to noises of unit intensity. A `sampled` state passes its noise straight on."""
    Gamma = model.Gamma.copy()
    Gamma[:, sampled] = 0
    paths = transfer(model.F, Gamma, model.H, model.H[..., sampled] @ model.Gamma[0, sampled], s)
    intensity = np.where(model.Q[0] != 0, model.Q[0], np.inf)
    return scaled(paths, np.sqrt(abs(model.Q[0])), (model.Q[1:] / intensity / 2)[:, None])


def sampled_spectrum(E: np.ndarray, Q: np.ndarray, H: np.ndarray, R: np.ndarray, dt: float) -> Curve:
    """The one-sided density of each output of x <- x + E x + noise of covariance Q, y = H x + noise of R."""
    E, identity = E.copy(), np.eye(E.shape[1]) * (np.arange(len(E)) == 0)[:, None, None]
    # States that no noise reaches are left out, so that an integrator among them is no singularity.
    E[0] = np.where(Q.any(axis=(0, 1)), E[0], -identity[0])

    def density(s: np.ndarray) -> np.ndarray:
        paths = transfer(E, identity, H, 0 * H, np.expm1(s * dt))
        value = paths[:, :1]
        result = (paths @ Q[0] * value.conj()).sum(axis=-1).real
        result[:, 1:] = 2 * result[:, 1:] + (value @ Q[1:] * value.conj()).sum(axis=-1).real
        return 2 * dt * (result + R)

    return density


def over(f: Any, curve: Curve, size: int) -> np.ndarray:
    """A curve at a user's frequencies, with its value and derivatives last. Each frequency takes `size` numbers.

    The axes of a single output and input are dropped.
    """
    try:
        frequencies = np.asarray(f).astype(float, casting="same_kind")
    except (TypeError, ValueError):
        frequencies = np.array(math.nan)
    if not np.isfinite(frequencies).all():
        raise SpecError(f"f must be real, finite frequencies in cycles per unit of time, not {f!r:.60}")
    with np.errstate(all="ignore"):
        batches = np.array_split(2j * np.pi * frequencies.ravel(), 1 + frequencies.size * size // BUDGET)
        result = np.moveaxis(np.concatenate([curve(s) for s in batches]), 1, -1)
    _, *inner, width = result.shape
    result[..., 0] = np.where(np.isnan(result[..., 0]), np.inf, result[..., 0])
    return result.reshape(*frequencies.shape, *inner * (math.prod(inner) != 1), width)


def band(curves: np.ndarray, cov: np.ndarray, width: float) -> Band:
    """By the delta method on the logarithm, whose real part is the gain and imaginary part the phase."""
    value, moving = curves[..., 0], np.flatnonzero(cov.diagonal()[: curves.shape[-1] - 1])
    cov = cov[np.ix_(moving, moving)]
    with np.errstate(all="ignore"):
        usable = np.isfinite(value) & (value != 0)
        slopes = np.where(usable[..., None], curves[..., 1 + moving] / value[..., None], 0)
        gain, phase = (width * np.sqrt(abs((a @ cov * a).sum(axis=-1))) for a in (slopes.real, slopes.imag))
        gain = np.minimum(gain, 100)
        spread = gain + 1j * np.minimum(phase, 0.999 * np.pi) if np.iscomplexobj(value) else gain
        return Band(*(np.where(usable, value * np.exp(side * spread), value)[()] for side in (-1, 1)))
