"""A fitted transfer function as an object of python-control or SciPy."""

from typing import Any

import numpy as np

from symgen.errors import SpecError, optional
from symgen.inference.blackbox import BlackBox
from symgen.inference.estimate import Estimate
from symgen.lti.system import invariant_zeros
from symgen.spec.inline import whole

MOST_PADE = 20
MOST_DEGREE = 20  # of a black box, beyond which polynomials would lose it


def _pade(delay: float, order: int) -> tuple[np.ndarray, ...]:
    """A, b, c and d of the all-pass Pade approximation, as a ladder, which suits any order."""
    # With x = s delay/2 it is (1 - tanh x)/(1 + tanh x), where tanh x = 1/(1/x + 1/(3/x + ...)).
    weights = np.diag(2.0 * np.arange(order) + 1)
    ladder, first = np.eye(order, k=1) - np.eye(order, k=-1), np.eye(order)[0]
    inverse = np.linalg.inv(ladder + np.outer(first, first))
    A = -2 / delay * inverse @ weights
    return A, A @ inverse[:, 0], -2 * first, 1 - 2 * inverse[0, 0]


def _matrices(estimate: Estimate, pade: int | None) -> list[np.ndarray]:
    """A, B, C and D, with a column for each input."""
    system = estimate.system
    A, B, C, D, delays = (part[0].copy() for part in system[:5])
    if not system.gather.size:
        raise SpecError("this model has no transfer function: no input or noise drives it")
    if pade is None and delays.any():
        raise SpecError(
            f"the model has a delay of {', '.join(f'{x:.6g}' for x in delays[delays != 0])}, which no "
            "rational system holds: pass pade=N for an approximation of order N, or pade=0 to leave it out"
        )
    order = whole(0 if pade is None else pade, "pade", 0, MOST_PADE)
    for column in np.flatnonzero(delays) if order else ():
        lag, b, c, d = _pade(delays[column], order)
        A = np.block([[A, np.outer(B[:, column], c)], [np.zeros((order, len(A))), lag]])
        C = np.hstack([C, np.outer(D[:, column], c)])
        B[:, column] *= d
        D[:, column] *= d
        B = np.vstack([B, np.outer(b, np.arange(len(delays)) == column)])
    return [A, B @ system.gather, C, D @ system.gather]


def _polynomials(A: np.ndarray, B: np.ndarray, C: np.ndarray, D: np.ndarray) -> list[np.ndarray]:
    """Numerator and denominator, highest power first. Built from roots, they have no spurious terms."""
    roots, gain = invariant_zeros(A, B, C, D), D
    if excess := len(A) - len(roots):
        gain = C @ np.linalg.matrix_power(A, excess - 1) @ B
    return [gain.item() * np.atleast_1d(np.poly(roots)), np.atleast_1d(np.poly(np.linalg.eigvals(A)))]


def _transfer_function(estimate: Estimate, matrices: list[np.ndarray]) -> list[np.ndarray] | None:
    """The polynomials, or None where a state-space form is the better one."""
    kernel, single = estimate.kernel, matrices[3].size == 1
    if not isinstance(kernel, BlackBox):
        return _polynomials(*matrices) if single else None
    if single and (kernel.excess or len(estimate.poles) <= MOST_DEGREE):
        top, bottom = _polynomials(*matrices)
        if np.isfinite([*top, *bottom]).all():
            return [top, bottom[: len(bottom) - kernel.excess]]
    if kernel.excess:
        raise SpecError(
            "this model rises with frequency, so it has no state-space form, and it is too large for one "
            "transfer function: use its frequency_response, or its params"
        )
    return None


def to_control(estimate: Estimate, pade: int | None) -> Any:
    control = optional("control", "control", "to_control")
    matrices, spec = _matrices(estimate, pade), estimate.spec
    names = {"outputs": list(spec.outputs)} | ({"inputs": list(estimate.holds)} if spec.inputs else {})
    if polynomials := _transfer_function(estimate, matrices):
        return control.tf(*polynomials, 0, **names)
    return control.ss(*matrices, 0, **names)


def to_scipy(estimate: Estimate, pade: int | None) -> Any:
    from scipy import signal

    matrices = _matrices(estimate, pade)
    if not (polynomials := _transfer_function(estimate, matrices)):
        return signal.StateSpace(*matrices)
    # The constructor would drop leading coefficients below 1e-14, which is a matter of units.
    result = signal.TransferFunction([1.0], [1.0])
    result.num, result.den = polynomials
    return result
