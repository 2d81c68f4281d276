"""Print a fitted filter's products with the model's sparsity, over named constants."""

from typing import Any

import numpy as np
import sympy as sp

from symgen.codegen.literals import literal
from symgen.codegen.printer import Routine, by_output, expression
from symgen.symbolic.derivation import Derivation
from symgen.symbolic.kalman import phi_minus_identity
from symgen.symbolic.steps import indexed


def fitted_model(derivation: Derivation, numbers: dict[str, np.ndarray], real: str) -> dict[str, Any]:
    """The bodies of the filter's four model functions, the constants that they name, and what a step costs.

    `numbers` has phi_minus_I, H, B and D; the last two multiply v, the input samples that act on a step.
    """
    constants: dict[str, str] = {}
    cost, change = dict.fromkeys(numbers, 0), phi_minus_identity(derivation.discrete.phi)

    def product(name: str, vector: str, pattern: sp.Matrix | None = None) -> list[str]:
        """Each row as C. An entry that `pattern` has gets a named constant, unless it is 0 or 1."""
        values = numbers[name]
        rows: list[list[str]] = [[] for _ in values]
        for i, j in np.argwhere(values):
            if pattern is None or pattern[i, j] != 0:
                word = str(change[i, j]) if name == "phi_minus_I" else indexed(name, max(values.shape), i, j)
                weight = 1 if values[i, j] == 1 else sp.Symbol(word)
                constants.update({word: literal(values[i, j], real)} if weight != 1 else {})
                rows[i].append(expression(weight * sp.Symbol(f"{vector}[{j}]")))
                cost[name] += 1 + (weight != 1)  # each is also added to something
        return [" + ".join(row) for row in rows]

    def returned(rows: list[str]) -> str:
        return by_output([Routine(f"return {row or 0};", 0) for row in rows]).body

    changes = product("phi_minus_I", "x", change)
    predict = [f"const real change{i + 1} = {row};" for i, row in enumerate(changes) if row]
    predict += [f"x[{i}] += change{i + 1};" for i, row in enumerate(changes) if row]
    bodies = {
        "predict_state": "\n".join(predict) or "(void)x;",
        "observe": returned(product("H", "x", derivation.continuous.H)),
        "add_inputs": "\n".join(f"x[{i}] += {row};" for i, row in enumerate(product("B", "v")) if row)
        or "/* B is 0 */",
        "feedthrough": returned(product("D", "v")),
    }
    r, n = numbers["H"].shape
    steady = cost["phi_minus_I"] + cost["B"] + 2 * (cost["H"] + cost["D"]) + r * (2 + 2 * n)
    # A sweep rotates one column against all n of the root; a length takes 4 operations and an angle 2 more.
    sweep = 6 * n + 3 * n * (n + 1)
    array = steady + n * cost["phi_minus_I"] + (n + r) * sweep + 2 * n * cost["H"] + r * (1 + 4 * n)
    operations = {"steady": steady, "array": array, "roots": n * (n + 2 * r)}
    return {"bodies": bodies, "constants": constants, "operations": operations}
