"""The covariance steps of the Kalman filter, (26) to (29), entry by entry and with one model's zeros dropped."""

import sympy as sp

from symgen.symbolic.steps import Steps, differential, indexed, total_differential


def vector(steps: Steps, stem: str, size: int) -> sp.Matrix:
    return sp.Matrix([steps.symbol(indexed(stem, size, i)) for i in range(size)])


def symmetric(steps: Steps, stem: str, size: int) -> sp.Matrix:
    lower = {(i, j): steps.symbol(indexed(stem, size, i, j)) for i in range(size) for j in range(i + 1)}
    return sp.Matrix(size, size, lambda i, j: lower[max(i, j), min(i, j)])


def _named(steps: Steps, stem: str, matrix: sp.Matrix) -> sp.Matrix:
    """Make a step of each entry."""

    def entry(i: int, j: int) -> sp.Expr:
        return steps.define(indexed(stem, matrix.rows, *([i, j] if matrix.cols > 1 else [i])), matrix[i, j])

    return sp.Matrix(*matrix.shape, entry)


def phi_minus_identity(phi: sp.Matrix) -> sp.Matrix:
    """Symbols for phi - I, with the zeros of phi. Unlike phi it keeps its digits over a short interval."""

    def entry(i: int, j: int) -> sp.Expr:
        return sp.Symbol(indexed("phi", phi.rows, i, j) + "_minus_1" * (i == j)) if phi[i, j] != 0 else 0

    return sp.Matrix(*phi.shape, entry)


def predict_covariance(steps: Steps, phi_minus_I: sp.Matrix, P: sp.Matrix, Q: sp.Matrix) -> sp.Matrix:
    """The lower triangle of Phi P Phi' + Q."""
    half = _named(steps, "PhiP", P + phi_minus_I * P)
    return _named(steps, "next_P", (half + half * phi_minus_I.T + Q).lower_triangular())


def update_covariance(steps: Steps, H: sp.Matrix, P: sp.Matrix, R: sp.Symbol) -> tuple[sp.Expr, ...]:
    """S = H P H' + R, K = P H' / S and the lower triangle of P - K H P, for one row H."""
    cross = (P * H.T).applyfunc(lambda entry: steps.shorten(entry, stem="cross"))
    S = steps.define("S", H.dot(cross) + R)
    inverse = steps.define("inverse_S", 1 / S)
    K = _named(steps, "K", cross * inverse)
    # Differentiating K S = P H' as it stands needs no further division.
    steps.held.add(inverse)
    for gain, entry in zip(K, cross):
        d_cross = total_differential(entry, steps.varies)
        steps.differentials[gain] = (d_cross - gain * differential(S)) * inverse
    return S, K, _named(steps, "next_P", (P - K * cross.T).lower_triangular())
