"""Print a filter's products from the derivation, so that they have the model's sparsity."""

from typing import NamedTuple

import numpy as np
import sympy as sp

from symgen.export.constants import Constants
from symgen.symbolic.derivation import Derivation
from symgen.symbolic.steps import indexed


class Printed(NamedTuple):
    """The bodies of the filter's four model functions, the constants they name, and what a step costs."""

    bodies: dict[str, str]
    constants: dict[str, float]
    operations: dict[str, int]


class _Product(NamedTuple):
    rows: list[str]  # empty where a row is 0
    operations: int


def _product(
    stem: str, pattern: sp.Matrix, values: np.ndarray, vector: str, constants: dict[str, float]
) -> _Product:
    """A matrix times a C array. An entry that `pattern` has gets a named constant, unless it is 0 or 1."""

    def entry(i: int, j: int) -> sp.Expr:
        if pattern[i, j] == 0 or values[i, j] in (0, 1):
            return sp.Integer(int(pattern[i, j] != 0 and values[i, j] == 1))
        name = indexed(stem, max(values.shape), i, j)
        constants[name] = float(values[i, j])
        return sp.Symbol(name)

    rows, columns = values.shape
    terms = [[entry(i, j) * sp.Symbol(f"{vector}[{j}]") for j in range(columns)] for i in range(rows)]
    terms = [[term for term in row if term != 0] for row in terms]
    operations = sum(1 + term.is_Mul for row in terms for term in row)  # each is also added to something
    return _Product([" + ".join(map(sp.ccode, row)) for row in terms], operations)


def _one_row(product: _Product) -> str:
    *others, last = (row or "0" for row in product.rows)
    tests = [f"if (j == {j}) return {row};" for j, row in enumerate(others) if row != last]
    return "\n".join([*tests, f"return {last};"])


def printed(derivation: Derivation, numbers: Constants) -> Printed:
    constants: dict[str, float] = {}
    (r, n), taps = numbers.H.shape, len(numbers.age)
    E = _product("E", derivation.discrete.phi, numbers.E, "x", constants)
    H = _product("H", derivation.continuous.H, numbers.H, "x", constants)
    B = _product("B", sp.ones(n, taps), numbers.state.T, "v", constants)
    D = _product("D", sp.ones(r, taps), numbers.output.T, "v", constants)
    moving = [i for i, row in enumerate(E.rows) if row]
    move = [f"const real change{i + 1} = {E.rows[i]};" for i in moving]
    move += [f"x[{i}] += change{i + 1};" for i in moving]
    bodies = {
        "move": "\n".join(move) or "(void)x;",
        "drive": "\n".join(f"x[{i}] += {row};" for i, row in enumerate(B.rows) if row) or "/* B is 0 */",
        "observe": _one_row(H),
        "feedthrough": _one_row(D),
    }
    steady = E.operations + B.operations + 2 * (H.operations + D.operations) + r * (2 + 2 * n)
    # A sweep rotates one column against all n of the root; a length takes 4 operations and an angle 2 more.
    sweep = 6 * n + 3 * n * (n + 1)
    array = steady + n * E.operations + (n + r) * sweep + 2 * n * H.operations + r * (1 + 4 * n)
    return Printed(bodies, constants, {"steady": steady, "array": array, "roots": n * (n + 2 * r)})
