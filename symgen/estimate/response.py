"""A fitted model in the frequency domain: poles, zeros, response and spectrum, with their uncertainty.

The transfer function meant is that of the measured inputs or, where there are none, of the driving noises.
"""

import math
from collections.abc import Callable
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from symgen.errors import SpecError
from symgen.estimate.result import Estimate
from symgen.kernel.kernel import StateSpace
from symgen.spec.schema import number

CANCELLED = 1e-13  # a sum this far below its terms is rounding
BUDGET = 1 << 19  # numbers in the arrays for one batch of frequencies
STEP = 2.0**-200  # of a complex-step derivative


class System(NamedTuple):
    """C (sI - A)^-1 B + D, then a delay on each column. The first axis is as in Kernel.continuous."""

    A: np.ndarray
    B: np.ndarray
    C: np.ndarray
    D: np.ndarray
    delays: np.ndarray
    gather: np.ndarray  # (columns, inputs): 1 where that input, or driving noise, is behind the column
    others: np.ndarray  # the part of F that the inputs do not reach


class Band(NamedTuple):
    """Pointwise limits. Those of a response are complex: they hold the limits of both gain and phase."""

    low: np.ndarray
    high: np.ndarray


def _units(F: np.ndarray) -> np.ndarray:
    """Powers of two for the states that bring F's entries closest to one size, whatever their units."""
    rows, columns = np.nonzero(F)
    design = np.eye(len(F))[rows] - np.eye(len(F))[columns]
    design = np.column_stack([design, np.ones(len(rows))])
    return np.exp2(np.linalg.lstsq(design, np.log2(np.abs(F[rows, columns])))[0][:-1].round())


def _model(estimate: Estimate) -> StateSpace:
    """The continuous model in scaled states, with derivatives by the free parameters only."""
    kernel = estimate.kernel
    keep = [0, *(1 + kernel.names.index(name) for name in estimate.names if name in kernel.names)]
    model = StateSpace(*(a[keep] for a in kernel.continuous(estimate.theta, estimate.dt, derivatives=True)))
    unit = _units(model.F[0])
    rows = unit[:, None]
    return model._replace(
        F=model.F * unit / rows, B=model.B / rows, Gamma=model.Gamma / rows, H=model.H * unit
    )


def system(estimate: Estimate) -> System:
    """The transfer function, without the states of sample noise or of a separate disturbance."""
    model, facts = _model(estimate), estimate.kernel.facts
    dynamic = np.ones(facts.states, bool)
    dynamic[facts.sampled] = False
    if estimate.spec.inputs:
        B, D, delays, sources = model.B, model.D, model.delays, facts.channels
        kept, links = np.count_nonzero(B, axis=(0, 2)) > 0, np.count_nonzero(model.F, axis=0) > 0
        for _ in range(facts.states):
            kept = kept | links @ kept
    else:
        kept, Gamma = dynamic, model.Gamma[..., model.Gamma[:, dynamic].any(axis=(0, 1))]
        # A sampled state stands for white noise that also reaches an output directly.
        B, D = Gamma, model.H[..., ~dynamic] @ Gamma[0, ~dynamic]
        delays, sources = np.zeros_like(B[:, 0]), list(range(B.shape[2]))
    others = model.F[0][np.ix_(dynamic & ~kept, dynamic & ~kept)]
    gather = np.eye(max(sources, default=-1) + 1)[sources]
    return System(model.F[:, kept][..., kept], B[:, kept], model.H[..., kept], D, delays, gather, others)


def _ordered(roots: np.ndarray) -> np.ndarray:
    roots = roots.astype(complex) + 0.0
    return roots[np.lexsort((-roots.imag, roots.real, np.abs(roots)))]


def poles(estimate: Estimate) -> np.ndarray:
    """The transfer function's poles, slowest first, in radians per unit of time."""
    return _ordered(np.linalg.eigvals(system(estimate).A[0]))


def noise_poles(estimate: Estimate) -> np.ndarray:
    """The poles that only a disturbance excites, in a model with a measured input."""
    return _ordered(np.linalg.eigvals(system(estimate).others))


def _eliminated(matrix: np.ndarray, row: int, column: int) -> np.ndarray:
    """The Schur complement of one entry, with exact zeros where terms cancel."""
    change = np.outer(matrix[:, column], matrix[row] / matrix[row, column])
    result = np.where(np.abs(matrix - change) > CANCELLED * np.abs(change), matrix - change, 0)
    return np.delete(np.delete(result, row, 0), column, 1)


def _without_outputs(matrix: np.ndarray, n: int) -> tuple[np.ndarray, int]:
    """The system [A B; C D] of n states, restricted to the motions that keep every output at zero."""
    while len(matrix) > n:
        direct, last = np.abs(matrix[n:, n:]), matrix[-1, :n]
        if direct.any():  # an output determines an input
            row, column = np.unravel_index(direct.argmax(), direct.shape)
            matrix = _eliminated(matrix, n + int(row), n + int(column))
        elif last.any():  # an output determines a state, and its derivative takes its place
            state, rate = int(np.abs(last).argmax()), last @ matrix[:n]
            rate[np.abs(rate) <= CANCELLED * (np.abs(last) @ np.abs(matrix[:n]))] = 0
            matrix = np.delete(_eliminated(np.vstack([matrix, rate]), len(matrix) - 1, state), state, 0)
            n -= 1
        else:
            matrix = matrix[:-1]
    return matrix, n


def _polished(matrix: np.ndarray, n: int, roots: np.ndarray) -> np.ndarray:
    """Aberth's iteration on det [A - sI, B; C, D]. It restores digits that a distant zero costs."""
    mass = np.diag((np.arange(len(matrix)) < n).astype(float))
    real, upper = roots[roots.imag == 0].real, roots[roots.imag > 0]
    for _ in range(3):
        half = np.concatenate([real, upper]).astype(complex)
        gaps = half[:, None] - np.concatenate([half, upper.conj()])
        np.fill_diagonal(gaps, np.inf)
        slope = np.einsum("kij,ji->k", _solve(half[:, None, None] * mass - matrix, mass), mass)
        step = 1 / (slope - (1 / gaps).sum(axis=1))
        half -= np.where(np.abs(step) < 0.1 * np.abs(gaps).min(axis=1, initial=np.inf), step, 0)
        real, upper = half[: len(real)].real, half[len(real) :]
    return np.concatenate([real, upper, upper.conj()])


def zeros(estimate: Estimate) -> np.ndarray:
    """The transfer function's zeros, ordered like the poles; with several channels, transmission zeros."""
    return invariant_zeros(*(part[0] for part in system(estimate)[:4]))


def invariant_zeros(A: np.ndarray, B: np.ndarray, C: np.ndarray, D: np.ndarray) -> np.ndarray:
    matrix = np.block([[A, B], [C, D]])
    if not (D.any() or (B.any() and C.any())):
        return np.empty(0, complex)
    with np.errstate(all="ignore"):
        rest, n = _without_outputs(matrix, len(A))
        roots = np.linalg.eigvals(_without_outputs(rest.T, n)[0])
        square = rest.shape == (n, n) and len(D) == len(D.T)
        return _ordered(_polished(matrix, len(A), roots) if square and n else roots)


def _solve(matrices: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Solve for each of a stack of matrices, to the accuracy of their entries; NaN for a singular one."""
    singular = np.linalg.slogdet(matrices).sign == 0
    matrices = np.where(singular[:, None, None], np.eye(len(right)), matrices)
    result = np.linalg.solve(matrices, right[None])
    result += np.linalg.solve(matrices, right - matrices @ result)
    result[singular] = np.nan
    return result


def _over(
    estimate: Estimate, f: Any, evaluate: Callable[[np.ndarray], np.ndarray], derivatives: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Values and their Jacobian from `evaluate`, which gives (frequencies, 1 + free parameters, ...)."""
    try:
        frequencies = np.asarray(f).astype(float, casting="same_kind")
    except (TypeError, ValueError):
        frequencies = np.array(math.nan)
    if not np.isfinite(frequencies).all():
        raise SpecError(f"f must be real, finite frequencies in cycles per unit of time, not {f!r:.60}")
    states, flat = estimate.kernel.facts.states, frequencies.ravel()
    size = states * (states + derivatives * len(estimate.kernel.names) * len(estimate.spec.outputs))
    with np.errstate(all="ignore"):
        batches = np.array_split(2j * np.pi * flat, 1 + len(flat) * size // BUDGET)
        result = np.moveaxis(np.concatenate([evaluate(s) for s in batches]), 1, -1)
    _, *inner, width = result.shape
    result = result.reshape(*frequencies.shape, *inner * (math.prod(inner) != 1), width)
    value, offsets = result[..., 0], len(estimate.names) * derivatives + 1 - width
    jacobian = np.concatenate([result[..., 1:], np.zeros((*value.shape, offsets))], axis=-1)
    return np.where(np.isnan(value), np.inf, value)[()], jacobian


def _response(estimate: Estimate, f: Any, derivatives: bool) -> tuple[np.ndarray, np.ndarray]:
    A, B, C, D, delays, gather, _ = system(estimate)

    def evaluate(s: np.ndarray) -> np.ndarray:
        s = s[:, None, None]
        matrices = s * np.eye(A.shape[1]) - A[0]
        right = _solve(matrices, B[0])[:, None]
        result = C[0] @ right + D[0]
        if derivatives:
            left = _solve(matrices.mT, C[0].T).mT[:, None]
            slopes = (C[1:] + left @ A[1:]) @ right + left @ B[1:] + D[1:]
            result = np.concatenate([result, slopes - result * (s * delays[1:])[:, :, None]], axis=1)
        return (result * np.exp(-s * delays[0])[:, None]) @ gather

    return _over(estimate, f, evaluate, derivatives)


def frequency_response(estimate: Estimate, f: Any) -> np.ndarray:
    """The complex response at `f` cycles per unit of time: shaped like f, or f.shape + (outputs, inputs)."""
    return _response(estimate, f, False)[0]


def response_with_jacobian(estimate: Estimate, f: Any) -> tuple[np.ndarray, np.ndarray]:
    """The complex response, and its derivatives along a last axis ordered like `estimate.names`."""
    return _response(estimate, f, True)


def _increments(model: StateSpace, dt: float) -> tuple[np.ndarray, np.ndarray]:
    """exp(F dt) - I and the noise covariance of one step, with derivatives, by a series and doubling."""
    F, Gamma, Q = (a[0] + 1j * STEP * a for a in (model.F, model.Gamma, model.Q))
    halvings = max(math.frexp(2 * np.abs(F[0]).sum(axis=1).max() * dt)[1], 0)
    F = F * (step := dt / 2**halvings)
    power, term = E, W = F, Gamma * Q[:, None] @ Gamma.mT * step
    for k in range(2, 2 * F.shape[1] + 20):
        power, term = F @ power / k, (F @ term + term @ F.mT) / k
        E, W = E + power, W + term
    for _ in range(halvings):
        moved = W + E @ W
        E, W = 2 * E + E @ E, W + moved + moved @ E.mT
    E, W = (np.concatenate([a[:1].real, a[1:].imag / STEP]) for a in (E, W))
    return E, W


def _spectrum(estimate: Estimate, f: Any, derivatives: bool) -> tuple[np.ndarray, np.ndarray]:
    model, dt, sampled = _model(estimate), estimate.dt, estimate.kernel.facts.sampled
    with np.errstate(all="ignore"):
        E, W = _increments(model, dt)
    H, identity = model.H.copy(), np.eye(E.shape[1])
    H[..., sampled] /= dt  # such a state is a mean over the step, and has no memory
    E[0, sampled, sampled] = -1
    # States that no noise reaches are left out, so that an integrator among them is no singularity.
    E[0] = np.where(W.any(axis=(0, 1)), E[0], -identity)

    def evaluate(s: np.ndarray) -> np.ndarray:
        matrices = np.expm1(s * dt)[:, None, None] * identity - E[0]
        left = _solve(matrices.mT, H[0].T).mT[:, None]
        weighted = left.conj() @ W[0]
        result = (left * weighted).sum(axis=-1).real + model.R[0]
        if derivatives:
            change = (H[1:] + left @ E[1:]) @ _solve(matrices, identity)[:, None]
            slopes = (2 * change * weighted + (left @ W[1:]) * left.conj()).sum(axis=-1).real
            result = np.concatenate([result, slopes + model.R[1:]], axis=1)
        return 2 * dt * result

    return _over(estimate, f, evaluate, derivatives)


def spectrum(estimate: Estimate, f: Any) -> np.ndarray:
    """The one-sided density of the noise in the sampled outputs: shaped like f, or f.shape + (outputs,)."""
    return _spectrum(estimate, f, False)[0]


def deviations(level: float) -> float:
    """The half-width of a normal interval, in standard errors."""
    if not 0 < number(level, "level") < 1:
        raise SpecError(f"level must lie between 0 and 1, as 0.95 does, not {level!r}")
    return -NormalDist().inv_cdf((1 - level) / 2)


def _band(estimate: Estimate, value: np.ndarray, jacobian: np.ndarray, level: float) -> Band:
    """By the delta method on the logarithm, whose real part is the gain and imaginary part the phase."""
    moving, width = estimate.cov.diagonal() != 0, deviations(level)
    cov = estimate.cov[np.ix_(moving, moving)]
    with np.errstate(all="ignore"):
        usable = (np.isfinite(value) & (value != 0))[..., None]
        slopes = np.where(usable, jacobian[..., moving] / value[..., None], 0)
        gain, phase = (
            width * np.sqrt(np.abs((a @ cov * a).sum(axis=-1))) for a in (slopes.real, slopes.imag)
        )
        spread = gain + 1j * np.minimum(phase, 0.999 * np.pi) if np.iscomplexobj(value) else gain
        low, high = (np.where(usable[..., 0], value * np.exp(side * spread), value)[()] for side in (-1, 1))
    return Band(low, high)


def response_band(estimate: Estimate, f: Any, level: float = 0.95) -> Band:
    """Complex limits: `abs` bounds the gain, and their angles from the response bound the phase."""
    return _band(estimate, *_response(estimate, f, True), level)


def spectrum_band(estimate: Estimate, f: Any, level: float = 0.95) -> Band:
    return _band(estimate, *_spectrum(estimate, f, True), level)
