"""L_d and the standard observable form, (23) to (25), for one output or several."""

from dataclasses import dataclass
from functools import partial
from itertools import accumulate

import sympy as sp

from symgen.symbolic.continuous import Continuous
from symgen.symbolic.discrete import Discrete
from symgen.symbolic.functions import Response
from symgen.symbolic.steps import Steps, indexed


@dataclass(frozen=True)
class Star:
    L_d: sp.Matrix
    alpha: list[sp.Symbol]  # det(x I - (Phi_d - I)) = x^n + the sum of alpha[k] x^k; for one output only
    M: sp.Matrix
    Phi_star: sp.Matrix
    L_star: sp.Matrix
    H_star: sp.Matrix


def _dot(left: sp.Matrix | list, right: sp.Matrix | list) -> sp.Expr:
    return sp.Add(*(a * b for a, b in zip(left, right) if a != 0 and b != 0))


def _cholesky(steps: Steps, Q: sp.Matrix) -> sp.Matrix:
    """(23). The kernel gets the same factor by orthogonalisation, which survives rounding."""
    rows: list[list[sp.Expr]] = [[sp.S.Zero] * Q.rows for _ in range(Q.rows)]
    for i, row in enumerate(rows):
        for j in range(i + 1):
            rest = Q[i, j] - _dot(row[:j], rows[j][:j])
            if rest != 0:
                form = partial(sp.sqrt, rest) if i == j else partial(sp.Mul, rest, 1 / rows[j][j])
                row[j] = steps.fundamental(indexed("l", Q.rows, i, j), form)
    return sp.Matrix(rows)


def _characteristic(steps: Steps, model: Continuous, discrete: Discrete) -> list[sp.Symbol]:
    """The characteristic polynomial of Phi_d - I, which keeps its digits when sampling is fast."""
    n, block = model.F.rows, discrete.blocks[0]
    if len(block.states) == n and block.named and not model.sampled:
        d, co = block.named["d"], block.named.get("co")
        closed = [1 - d] if n == 1 else [1 - 2 * d * co + d**2, 2 - 2 * d * co]
        return [steps.fundamental(f"alpha{k}", partial(sp.Add, form)) for k, form in enumerate(closed)]

    def trace(power: int) -> sp.Expr:
        lasting = [b.states for b in discrete.blocks if b.states[0] not in model.sampled]
        parts = [(len(at), tuple(model.F.extract(at, at) * power * steps.T)) for at in lasting]
        return sp.Add(*(Response(i, i, *entries) for size, entries in parts for i in range(size)))

    traces = [
        steps.fundamental(f"tr{k}", partial(trace, k), f"the sum over the poles p of exp({k} p T)")
        for k in range(1, n + 1)
    ]
    sums = [  # of powers of the eigenvalues of Phi_d - I
        steps.define(
            f"ps{k}", _dot([(-1) ** (k - i) * sp.binomial(k, i) for i in range(k + 1)], [n, *traces])
        )
        for k in range(1, n + 1)
    ]
    alpha: list[sp.Symbol] = []
    for k in range(1, n + 1):  # Newton's identities
        form = -_dot([*alpha, 1], sums) / k
        alpha.insert(0, steps.fundamental(f"alpha{n - k}", partial(sp.Add, form)))
    return alpha


def _combinations(
    steps: Steps, rows: list[list[sp.Expr]], targets: list[list[sp.Expr]]
) -> list[list[sp.Expr]]:
    """Write each target as a combination of `rows`, by Gaussian elimination."""
    count = len(rows)
    system = [list(column) for column in zip(*rows, *targets)]
    for k in range(count):
        pivot = next(i for i in range(k, len(system)) if system[i][k] != 0)
        system[k], system[pivot] = system[pivot], system[k]
        for row in system[k + 1 :]:
            ratio = steps.shorten(row[k] / system[k][k], stem="e")
            row[k:] = [sp.S.Zero] + [steps.shorten(a - ratio * b, stem="e") for a, b in zip(row, system[k])][
                k + 1 :
            ]
    solutions = []
    for column in range(count, count + len(targets)):
        x: list[sp.Expr] = []
        for k in range(count - 1, -1, -1):
            x.insert(
                0, steps.shorten((system[k][column] - _dot(system[k][k + 1 :], x)) / system[k][k], stem="e")
            )
        solutions.append(x)
    return solutions


def standard_form(steps: Steps, model: Continuous, discrete: Discrete, indices: list[int]) -> Star:
    """M stacks H_j Phi_d^k for k below output j's index, so that x_star lists the next predictions."""
    n, size = model.F.rows, sum(indices)
    steps.topic = "L_d"
    L_d = _cholesky(steps, discrete.Q_d)
    steps.topic = "star"
    columns = discrete.Phi_d.T.tolist()
    rows: list[list[sp.Expr]] = []
    beyond = []
    for j, index in enumerate(indices):
        row = list(model.H[j, :])
        for k in range(index):
            rows.append(row)
            if k + 1 < index or len(indices) > 1:
                row = [_dot(row, column) for column in columns]
                row = [
                    x if x.is_Atom else steps.define(indexed("m", n, len(rows), i), x)
                    for i, x in enumerate(row)
                ]
        beyond.append(row)
    alpha = _characteristic(steps, model, discrete) if len(indices) == 1 else []
    if alpha:  # the binomial transform from powers of (z - 1) to powers of z
        signed = [[(-1) ** (k - j) * sp.binomial(k, j) for k in range(n + 1)] for j in range(n)]
        last_rows = [[-_dot(weights, [*alpha, 1]) for weights in signed]]
    else:
        last_rows = _combinations(steps, rows, beyond)
    Phi_star = sp.Matrix(size, size, lambda i, j: int(j == i + 1))
    H_star = sp.zeros(len(indices), size)
    for j, (index, end, last) in enumerate(zip(indices, accumulate(indices), last_rows)):
        if index:
            Phi_star[end - 1, :] = [
                [steps.define(indexed("f", size, end - 1, k), x) for k, x in enumerate(last)]
            ]
            H_star[j, end - index] = 1
        else:
            H_star[j, :] = [last]
    factor = L_d.T.tolist()
    L_star = sp.Matrix(size, n, lambda i, j: steps.define(indexed("ls", n, i, j), _dot(rows[i], factor[j])))
    return Star(L_d, alpha, sp.Matrix(size, n, sum(rows, [])), Phi_star, L_star, H_star)
