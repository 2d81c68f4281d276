"""A model's transfer function as a state-space system, with its poles and zeros.

The transfer function meant is that of the measured inputs or, where there are none, of the driving noises.
"""

from typing import NamedTuple

import numpy as np

from symgen.kernel.kernel import StateSpace
from symgen.lti.response import solve
from symgen.spec.facts import Facts

CANCELLED = 1e-13  # a sum this far below its terms is rounding


class System(NamedTuple):
    """C (sI - A)^-1 B + D, then a delay on each column. The first axis is as in Kernel.continuous."""

    A: np.ndarray
    B: np.ndarray
    C: np.ndarray
    D: np.ndarray
    delays: np.ndarray
    gather: np.ndarray  # (columns, inputs): 1 where that input, or driving noise, is behind the column
    others: np.ndarray  # the part of F that the inputs do not reach


def reaches(F: np.ndarray) -> np.ndarray:
    """Entry i, j says whether state j acts on state i, by any path."""
    return np.linalg.matrix_power((F != 0) | np.eye(len(F), dtype=bool), len(F))


def state_units(F: np.ndarray) -> np.ndarray:
    """Powers of two for the states that bring F's entries closest to one size, whatever their units."""
    rows, columns = np.nonzero(F)
    incidence = np.column_stack([np.eye(len(F))[rows] - np.eye(len(F))[columns], np.ones(len(rows))])
    return np.exp2(np.linalg.lstsq(incidence, np.log2(np.abs(F[rows, columns])))[0][:-1].round())


def system_of(model: StateSpace, facts: Facts) -> System:
    """In scaled states, without those of sample noise or of a separate disturbance. `model` has derivatives."""
    unit = state_units(model.F[0])
    rows, dynamic = unit[:, None], ~np.isin(range(facts.states), facts.sampled)
    model = model._replace(
        F=model.F * unit / rows, B=model.B / rows, Gamma=model.Gamma / rows, H=model.H * unit
    )
    if facts.channels:
        B, D, delays, sources = model.B, model.D, model.delays, facts.channels
        kept = reaches(abs(model.F).sum(axis=0)) @ model.B.any(axis=(0, 2))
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


def eigenvalues(A: np.ndarray) -> np.ndarray:
    """Slowest first."""
    return _ordered(np.linalg.eigvals(A))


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
        slope = np.einsum("kij,ji->k", solve(half[:, None, None] * mass - matrix, mass), mass)
        step = 1 / (slope - (1 / gaps).sum(axis=1))
        half -= np.where(np.abs(step) < 0.1 * np.abs(gaps).min(axis=1, initial=np.inf), step, 0)
        real, upper = half[: len(real)].real, half[len(real) :]
    return np.concatenate([real, upper, upper.conj()])


def invariant_zeros(A: np.ndarray, B: np.ndarray, C: np.ndarray, D: np.ndarray) -> np.ndarray:
    """Ordered like the poles; with several channels, the transmission zeros."""
    matrix = np.block([[A, B], [C, D]])
    if not (D.any() or (B.any() and C.any())):
        return np.empty(0, complex)
    with np.errstate(all="ignore"):
        rest, n = _without_outputs(matrix, len(A))
        roots = np.linalg.eigvals(_without_outputs(rest.T, n)[0])
        square = rest.shape == (n, n) and len(D) == len(D.T)
        return _ordered(_polished(matrix, len(A), roots) if square and n else roots)
