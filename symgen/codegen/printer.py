"""Print steps of a derivation, and their derivatives, as C assignments."""

import re
import unicodedata
from collections.abc import Mapping
from typing import NamedTuple

import sympy as sp
from sympy.printing.c import C99CodePrinter
from sympy.printing.precedence import PRECEDENCE

from symgen.symbolic.steps import Steps, differential, total_differential

INLINE_OPERATIONS = 80


class Routine(NamedTuple):
    """The finished body of one C function."""

    body: str
    operations: int

    @property
    def storage(self) -> str:
        return "INLINE" if self.operations <= INLINE_OPERATIONS else "ROUTINE"


def identifier(name: str) -> str:
    """A name in ASCII letters, digits and underscores."""

    def spelled(match: re.Match[str]) -> str:
        words = unicodedata.name(match[0], "").split()
        return words[-1].lower() if words[:1] == ["GREEK"] else f"u{ord(match[0]):x}"

    return re.sub(r"[^A-Za-z0-9_]", spelled, name)


def comment(text: str) -> str:
    """One line of a user's text that cannot end a C comment, splice lines or form a trigraph."""
    printable = "".join(c if c.isprintable() else " " for c in text).replace("\\", "\N{SET MINUS}")
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", " ".join(printable.split()))


class _Printer(C99CodePrinter):
    """All numbers print as doubles, and small whole powers as products."""

    def __init__(self, names: Mapping[sp.Symbol, str]) -> None:
        super().__init__({"order": "none", "math_macros": {}})
        self.names = names

    def _print_Symbol(self, symbol: sp.Symbol) -> str:
        return self.names[symbol]

    def _print_Rational(self, number: sp.Rational) -> str:
        return repr(float(number))

    _print_Integer = _print_Zero = _print_One = _print_NegativeOne = _print_Half = _print_Rational
    _print_Pi = _print_Exp1 = _print_Rational

    def _print_Pow(self, power: sp.Pow) -> str:
        if power.exp.is_Integer and abs(power.exp) <= 4:
            product = "*".join([self.parenthesize(power.base, PRECEDENCE["Mul"])] * abs(power.exp))
            product = product if abs(power.exp) == 1 else f"({product})"
            return product if power.exp > 0 else f"(1.0/{product})"
        base = self._print(power.base)
        return f"sqrt({base})" if power.exp == sp.S.Half else f"pow({base}, {self._print(power.exp)})"


class Writer:
    """Gives each symbol of a derivation one C name, which no keyword or library name can equal."""

    def __init__(self, steps: Steps) -> None:
        self.steps = steps
        self.names = {steps.T: "T"}
        self._taken = {"T"}
        self._printer = _Printer(self.names)

    def name(self, symbol: sp.Symbol) -> str:
        if symbol not in self.names:
            name = ("p_" if symbol.name in self.steps.parameters else "") + identifier(symbol.name)
            while name in self._taken:
                name += "_"
            self._taken.add(name)
            self.names[symbol], self.names[differential(symbol)] = name, f"d_{name}"
        return self.names[symbol]

    def routine(self, inputs: Mapping[sp.Symbol, str], outputs: Mapping[str, sp.Expr]) -> Routine:
        """Read duals from `inputs`, work the steps that lead on from them, and store duals in `outputs`."""
        steps = self.steps
        needed = steps.needed(outputs.values(), inputs.__contains__)
        used = sp.Tuple(*outputs.values(), *map(steps.formula, needed)).free_symbols
        lines = [
            f"const vec d_{self.name(symbol)} = {place}; const double {self.name(symbol)} = d_{self.name(symbol)}[0];"
            for symbol, place in inputs.items()
            if symbol in used
        ]
        formulas: list[str] = []

        def printed(expr: sp.Expr, zero: str = "0.0") -> str:
            formulas.append(self._printer._print(expr) if expr != 0 else zero)
            return formulas[-1]

        for symbol in needed:
            lines.append(f"const double {self.name(symbol)} = {printed(steps.formula(symbol))};")
            lines.append(f"const vec d_{self.name(symbol)} = {printed(steps.change(symbol), 'ZERO')};")
        for place, expr in outputs.items():
            change = total_differential(expr, steps.varies)
            dual = (
                f"pack({printed(expr)}, {printed(change)})" if change != 0 else f"constant({printed(expr)})"
            )
            lines.append(f"{place} = {dual if expr != 0 else 'ZERO'};")
        operations = sum(len(re.findall(r"[*/]| [-+] ", formula)) for formula in formulas)
        return Routine("\n".join(lines) or "/* nothing to do */", operations)
