"""Write a user's SymPy expression in the language of specs."""

from typing import Any

import sympy as sp
from sympy.printing.str import StrPrinter

from symgen.errors import SpecError


class _Printer(StrPrinter):
    def _print_Exp1(self, _: sp.Expr) -> str:
        return "exp(1)"

    def _print_Float(self, number: sp.Float) -> str:
        return repr(float(number))

    def _print_Symbol(self, symbol: sp.Symbol) -> str:
        if not symbol.name.isidentifier() or symbol.name == "pi":
            raise SpecError(f"{symbol.name!r} cannot name a parameter: use letters, digits and underscores")
        return symbol.name

    _print_Dummy = _print_Symbol


def as_text(expression: Any) -> str:
    if not isinstance(expression, sp.Expr):
        raise SpecError(f"a transfer function is text or a SymPy expression, not {type(expression).__name__}")
    if odd := [
        atom for atom in expression.atoms() if not (atom.is_Symbol or (atom.is_real and atom.is_finite))
    ]:
        raise SpecError(f"the expression holds {odd[0]}, which is not a real number")
    named = {atom: atom.evalf(17) for atom in expression.atoms(sp.NumberSymbol) - {sp.pi, sp.E}}
    return _Printer().doprint(expression.xreplace(named))
