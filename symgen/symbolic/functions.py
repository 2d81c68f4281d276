"""The fundamental functions of orders above 2, as SymPy functions.

Each is a sum over the poles, or its limit where poles repeat. Both evaluate to any precision, and their
derivatives are again of the same kind. Their arguments are two indices, then matrices row by row.
"""

import decimal
import math
from functools import lru_cache

import numpy as np
import sympy as sp

GUARD_DIGITS = 60  # entries of one matrix span many decades


@lru_cache(maxsize=256)
def _series(entries: tuple[sp.Expr, ...], matrices: int, digits: int) -> np.ndarray:
    """exp(A) for one matrix A, or the integral over 0..1 of exp(A t) W exp(A t)' for A and W."""
    with decimal.localcontext(prec=digits):
        size = math.isqrt(len(entries) // matrices)
        numbers = np.array([decimal.Decimal(str(entry.evalf(digits))) for entry in entries])
        A, *W = numbers.reshape(matrices, size, size)
        halvings = 16 + int(abs(A).sum()).bit_length()
        h = decimal.Decimal(2) ** -halvings
        power = phi = np.eye(size, dtype=int).astype(object)
        term = gram = W[0] * h if W else 0 * phi
        for k in range(1, digits // 5 + 2 * size):
            power = power @ A * (h / k)
            phi = phi + power
            if W:
                term = A @ term * (h / (k + 1))
                term = term + term.T
                gram = gram + term
        for _ in range(halvings):
            gram = gram + phi @ gram @ phi.T if W else gram
            phi = phi @ phi
        return gram if W else phi


class _Entry(sp.Function):
    matrices = 1

    def _eval_evalf(self, prec: int) -> sp.Expr | None:
        if not self.is_number:
            return None
        digits = 50 * (prec // 160 + 1)
        value = _series(self.args[2:], self.matrices, digits + GUARD_DIGITS)[self.args[0], self.args[1]]
        return sp.Float(str(value), digits)

    def _parts(self, x: sp.Symbol) -> tuple[int, sp.Matrix, list[sp.Matrix]]:
        """The size, the matrix of the sensitivity system, and the other matrices."""
        size = math.isqrt((len(self.args) - 2) // self.matrices)
        A, *rest = (
            sp.Matrix(size, size, self.args[2 + k * size**2 :][: size**2]) for k in range(self.matrices)
        )
        return size, A.row_join(A.diff(x)).col_join(sp.zeros(size).row_join(A)), rest


class Response(_Entry):
    """Response(i, j, *A) is entry (i, j) of exp(A), counted from 0."""

    def _eval_derivative(self, x: sp.Symbol) -> sp.Expr:
        size, doubled, _ = self._parts(x)
        return Response(self.args[0], self.args[1] + size, *doubled)


class Gram(_Entry):
    """Gram(i, j, *A, *W) is entry (i, j) of the integral over 0..1 of exp(A t) W exp(A t)'."""

    matrices = 2

    def _eval_derivative(self, x: sp.Symbol) -> sp.Expr:
        size, doubled, (W,) = self._parts(x)
        half = W.diff(x) / 2
        drive = sp.zeros(size).row_join(half).col_join(half.row_join(W))
        i, j = self.args[:2]
        return Gram(i, j + size, *doubled, *drive) + Gram(j, i + size, *doubled, *drive)
