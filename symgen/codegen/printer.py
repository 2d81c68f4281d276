"""Print steps of a derivation, and their derivatives, as C assignments."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from textwrap import indent
from typing import NamedTuple

import sympy as sp
from sympy.core.function import AppliedUndef
from sympy.printing.c import C99CodePrinter, known_functions_C99
from sympy.printing.precedence import PRECEDENCE

from symgen.symbolic.steps import Steps, differential, total_differential

INLINE_OPERATIONS = 80
# What a variable of a printed function cannot be called: keywords, lower-case macros and what that code uses.
_KNOWN_TO_C = (
    "alignas alignof asm bool constant constexpr dual errno fabs false functions i386 j linux math_errhandling "
    "model nullptr pack pack_wide pow sqrt static_assert sun T theta thread_local true typeof typeof_unqual unix "
    "vec wide copysign cvec memset"
)
_RESERVED = {*_KNOWN_TO_C.split(), *C99CodePrinter.reserved_words, *map(str, known_functions_C99.values())}
_MACRO_LIKE = re.compile(r"[A-Z]{2}|^(_|M_|d_|complex_|lane_)")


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
        return self.names.get(symbol, symbol.name)

    def _print_Rational(self, number: sp.Rational) -> str:
        return repr(float(number))

    _print_Integer = _print_Zero = _print_One = _print_NegativeOne = _print_Half = _print_Rational
    _print_Pi = _print_Exp1 = _print_Rational

    def _print_Function(self, call: sp.Function) -> str:
        """An undefined function is the runtime's, or with a leading dot a member of its argument."""
        if not isinstance(call, AppliedUndef):
            return super()._print_Function(call)
        arguments = ", ".join(map(self._print, call.args))
        return arguments + call.name if call.name.startswith(".") else f"{call.name}({arguments})"

    def parenthesize(self, item: sp.Expr, level: int, strict: bool = False) -> str:
        return (
            self._print(item) if item.is_Rational and item > 0 else super().parenthesize(item, level, strict)
        )

    def _print_Pow(self, power: sp.Pow) -> str:
        if power.exp.is_Integer and abs(power.exp) <= 4:
            product = "*".join([self.parenthesize(power.base, PRECEDENCE["Mul"])] * abs(power.exp))
            product = product if abs(power.exp) == 1 else f"({product})"
            return product if power.exp > 0 else f"(1.0/{product})"
        base = self._print(power.base)
        return f"sqrt({base})" if power.exp == sp.S.Half else f"pow({base}, {self._print(power.exp)})"


def expression(expr: sp.Expr) -> str:
    """A formula whose symbols already have their C names."""
    return _Printer({})._print(expr)


def _c_names(wanted: Mapping[sp.Symbol, str], arguments: set[str]) -> dict[sp.Symbol, str]:
    """Each symbol keeps its name, and gains the prefix p_ only where C might know that name."""
    names, taken = {}, set()
    for symbol, word in wanted.items():
        name = identifier(word)
        if name in _RESERVED or name in arguments or _MACRO_LIKE.search(name):
            name = f"p_{name}"
        while name in taken:
            name += "_"
        taken.add(name)
        names[symbol], names[differential(symbol)] = name, f"d_{name}"
    return names


def _plan(
    steps: Steps, inputs: Mapping[sp.Symbol, str], outputs: Mapping[str, sp.Expr], aliases: Mapping[sp.Symbol, str]
) -> tuple[list[sp.Symbol], list[sp.Symbol], dict[sp.Symbol, str]]:  # fmt: skip
    """The inputs to read, the steps to work, and their names in C."""
    needed = steps.needed(outputs.values(), inputs.__contains__)
    used = sp.Tuple(*outputs.values(), *map(steps.formula, needed)).free_symbols
    read = [symbol for symbol in inputs if symbol in used]
    arguments = {word for place in [*inputs.values(), *outputs] for word in re.findall(r"^\w+", place)}
    return read, needed, _c_names({x: aliases.get(x, x.name) for x in read + needed}, arguments)


def _finished(lines: list[str], formulas: list[str]) -> Routine:
    operations = sum(len(re.findall(r"[*/]| [-+] ", formula)) for formula in formulas)
    return Routine("\n".join(lines) or "/* nothing to do */", operations)


def routine(
    steps: Steps, inputs: Mapping[sp.Symbol, str], outputs: Mapping[str, sp.Expr],
    aliases: Mapping[sp.Symbol, str] | None = None, wide: bool = False,
) -> Routine:  # fmt: skip
    """Read duals from `inputs`, work the steps that lead on from them, and store duals in `outputs`.

    The last of the outputs may be "return". `aliases` renames symbols. `wide` holds each value in every lane
    of a vector, which suits long chains of plain arithmetic.
    """
    read, needed, names = _plan(steps, inputs, outputs, aliases or {})
    printer, formulas = _Printer(names | {steps.T: "T"}), []

    def printed(expr: sp.Expr, zero: str = "0.0") -> str:
        formulas.append(printer._print(expr) if expr != 0 else zero)
        return formulas[-1]

    kind, unpack, pack = ("wide", "UNPACK_WIDE", "pack_wide") if wide else ("double", "UNPACK", "pack")
    lines = [f"{unpack}({names[symbol]}, {inputs[symbol]});" for symbol in read]
    for symbol in needed:
        lines.append(f"const {kind} {names[symbol]} = {printed(steps.formula(symbol))};")
        if steps.varies(symbol):
            lines.append(f"const vec d_{names[symbol]} = {printed(steps.change(symbol), 'ZERO')};")
    for place, expr in outputs.items():
        change = total_differential(expr, steps.varies)
        dual = f"{pack}({printed(expr)}, {printed(change)})" if change != 0 else f"constant({printed(expr)})"
        lines.append(f"{place}{' =' * (place != 'return')} {dual if expr != 0 else 'ZERO'};")
    return _finished(lines, formulas)


def plain_routine(
    steps: Steps, inputs: Mapping[sp.Symbol, str], outputs: Mapping[str, sp.Expr], kinds: Mapping[sp.Symbol, str]
) -> Routine:  # fmt: skip
    """As `routine`, for values alone. Each is a double, unless `kinds` has its C type."""
    read, needed, names = _plan(steps, inputs, outputs, {})
    printer = _Printer(names)
    sources = {x: inputs[x] for x in read} | {x: printer._print(steps.formula(x)) for x in needed}
    results = {place: printer._print(expr) for place, expr in outputs.items()}
    lines = [f"const {kinds.get(x, 'double')} {names[x]} = {source};" for x, source in sources.items()]
    lines += [f"{place} = {result};" for place, result in results.items()]
    return _finished(lines, [*sources.values(), *results.values()])


def by_output(rows: Sequence[Routine]) -> Routine:
    """One body from those for each output j, which all end in a return."""
    *others, last = (row.body for row in rows)
    cases = [f"if (j == {j}) {{\n{indent(body, '    ')}\n}}" for j, body in enumerate(others) if body != last]
    return Routine("\n".join([*cases, last]), max(row.operations for row in rows))
