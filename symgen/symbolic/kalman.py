"""The steps of the Kalman filter, (26) to (29), entry by entry and with one model's zeros dropped."""

from typing import NamedTuple

import sympy as sp

from symgen.symbolic.steps import Steps, differential, indexed, total_differential


class Update(NamedTuple):
    """Matrices by name, before and after the `steps`."""

    steps: Steps
    given: dict[str, sp.Matrix]
    found: dict[str, sp.Matrix]


def vector(steps: Steps, stem: str, size: int) -> sp.Matrix:
    return sp.Matrix([steps.symbol(indexed(stem, size, i)) for i in range(size)])


def _symmetric(steps: Steps, stem: str, size: int) -> sp.Matrix:
    lower = {(i, j): steps.symbol(indexed(stem, size, i, j)) for i in range(size) for j in range(i + 1)}
    return sp.Matrix(size, size, lambda i, j: lower[max(i, j), min(i, j)])


def _named(steps: Steps, stem: str, matrix: sp.Matrix) -> sp.Matrix:
    """Make a step of each entry."""
    rows, columns = matrix.shape
    places = [(i, j)[: 1 + (columns > 1)] for i in range(rows) for j in range(columns)]
    return sp.Matrix(
        rows, columns, [steps.define(indexed(stem, rows, *at), x) for at, x in zip(places, matrix)]
    )


def phi_minus_identity(phi: sp.Matrix) -> sp.Matrix:
    """Symbols for phi - I, with the zeros of phi. Unlike phi it keeps its digits over a short interval."""

    def entry(i: int, j: int) -> sp.Expr:
        return sp.Symbol(indexed("phi", phi.rows, i, j) + "_minus_1" * (i == j)) if phi[i, j] != 0 else 0

    return sp.Matrix(*phi.shape, entry)


def predict_covariance(phi: sp.Matrix) -> Update:
    """P <- Phi P Phi' + Q"""
    steps, change = Steps(), phi_minus_identity(phi)
    P, Q = (_symmetric(steps, stem, phi.rows) for stem in "PQ")
    half = _named(steps, "PhiP", P + change * P)
    after = _named(steps, "next_P", (half + half * change.T + Q).lower_triangular())
    return Update(steps, {"phi_minus_I": change, "P": P, "Q": Q}, {"P": after})


def update_covariance(H: sp.Matrix) -> Update:
    """S = H P H' + R, K = P H' / S and P <- P - K H P, for one row H."""
    steps = Steps(reserved=[symbol.name for symbol in H.free_symbols])
    P, R = _symmetric(steps, "P", H.cols), steps.symbol("R")
    cross = (P * H.T).applyfunc(lambda entry: steps.shorten(entry, stem="cross"))
    S = steps.define("S", H.dot(cross) + R)
    inverse = steps.define("inverse_S", 1 / S)
    K = _named(steps, "K", cross * inverse)
    # Differentiating K S = P H' as it stands needs no further division.
    steps.held.add(inverse)
    for gain, entry in zip(K, cross):
        steps.differentials[gain] = (
            total_differential(entry, steps.varies) - gain * differential(S)
        ) * inverse
    after = _named(steps, "next_P", (P - K * cross.T).lower_triangular())
    return Update(steps, {"P": P, "R": sp.Matrix([R])}, {"K": K, "P": after, "S": sp.Matrix([S])})


def update_state(size: int) -> Update:
    """x <- x + K eta"""
    steps = Steps()
    x, K, eta = vector(steps, "x", size), vector(steps, "K", size), sp.Matrix([steps.symbol("eta")])
    return Update(steps, {"x": x, "K": K, "eta": eta}, {"x": x + K * eta})
