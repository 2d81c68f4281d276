"""Split formulas in s into real and imaginary parts at s = j omega, for omega > 0.

Parts that are 0 drop out, and whatever does not depend on omega becomes a coefficient, to be worked out once.
"""

from functools import reduce

import sympy as sp

from symgen.symbolic.rational import ONE, ZERO
from symgen.symbolic.response import Responses

Pair = tuple[sp.Expr, sp.Expr]
_REAL, _IMAGINARY, _FILL = map(sp.Function, (".re", ".im", "lane_fill"))
_CIRCULAR = {"sin": "sinh", "cos": "cosh", "tan": "tanh"}


def _runtime(name: str, *arguments: sp.Expr) -> sp.Expr:
    return sp.Function(name)(*arguments)


class Lanes:
    """It adds its steps to those of the responses. `kinds` has the C type of each that depends on omega."""

    def __init__(self, model: Responses) -> None:
        self.model, self.steps = model, model.steps
        self.omega = self.steps.symbol("omega")
        self.kinds = {self.omega: "vec"}
        self._parts: dict[sp.Expr, Pair] = {model.s: (ZERO, self.omega)}

    def _moves(self, expr: sp.Expr) -> bool:
        return any(symbol in self.kinds for symbol in expr.free_symbols)

    def _hoisted(self, expr: sp.Expr) -> sp.Expr:
        """With a name for each largest part that does not depend on omega."""
        if expr.is_Atom or expr.func == _FILL or (-expr).is_Atom:
            return expr
        if not self._moves(expr):
            return self.steps.shorten(expr, 1)
        if expr.is_Add or expr.is_Mul:
            parts = sp.sift(expr.args, self._moves)
            return expr.func(self._hoisted(expr.func(*parts[False])), *map(self._hoisted, parts[True]))
        return expr.func(*map(self._hoisted, expr.args))

    def _step(self, expr: sp.Expr, name: str = "", kind: str = "vec") -> sp.Expr:
        """Name a real formula, unless it is only a multiple of something that has a name."""
        factors = [factor for factor in sp.Mul.make_args(expr) if self._moves(factor)]
        if not factors:
            return self.steps.shorten(expr, 3)
        if len(factors) == 1 and (factors[0].is_Symbol or factors[0].func in (_REAL, _IMAGINARY)):
            return expr
        expr = self._hoisted(expr)
        symbol = self.steps.define(name, expr) if name else self.steps.shorten(expr, 1, "v")
        self.kinds[symbol] = kind
        return symbol

    def _vector(self, expr: sp.Expr) -> sp.Expr:
        return self._hoisted(expr) if self._moves(expr) else _FILL(self._hoisted(expr))

    def _call(self, name: str, *parts: sp.Expr) -> Pair:
        result = self._step(_runtime(f"complex_{name}", *map(self._vector, parts)), kind="cvec")
        return _REAL(result), _IMAGINARY(result)

    def _times(self, left: Pair, right: Pair) -> Pair:
        (a, b), (c, d) = left, right
        return self._step(a * c - b * d), self._step(a * d + b * c)

    def _slope(self, z: Pair) -> sp.Expr | None:
        """The coefficient c, if z is c*s."""
        return None if z[0] != 0 or self._moves(c := z[1] / self.omega) else c

    def _log(self, z: Pair) -> Pair:
        if (c := self._slope(z)) is None:
            return self._call("log", *z)
        size, sign = self._polar(c)
        return sp.log(size) + self._step(_runtime("lane_log", self.omega)), sign * sp.pi / 2

    def _sqrt(self, z: Pair) -> Pair:
        if (c := self._slope(z)) is None:
            return self._call("sqrt", *z)
        size, sign = self._polar(c)
        part = sp.sqrt(size / 2) * self._step(_runtime("lane_sqrt", self.omega))
        return part, sign * part

    @staticmethod
    def _polar(c: sp.Expr) -> Pair:
        return (abs(c), sp.sign(c)) if c.is_Rational else (_runtime("fabs", c), _runtime("copysign", ONE, c))

    def _exp(self, z: Pair) -> Pair:
        re, im = z
        size = self._step(_runtime("lane_exp", re)) if self._moves(re) else sp.exp(re)
        cos, sin = self._call("turn", im) if self._moves(im) else (sp.cos(im), sp.sin(im))
        return self._step(size * cos), self._step(size * sin)

    def _power(self, base: sp.Expr, exponent: sp.Expr) -> Pair:
        if exponent.is_Integer and exponent > 1:
            return self._times(self.parts(base ** (exponent // 2)), self.parts(base ** ((exponent + 1) // 2)))
        re, im = z = self.parts(base)
        if exponent == -1 and 0 in z:
            return (ZERO, -self._step(1 / im)) if re == 0 else (self._step(1 / re), ZERO)
        if exponent == -1:
            return self._call("inverse", re, im)
        if exponent == sp.S.Half:
            return self._sqrt(z)
        size, angle = self._log(z)
        return self._exp((exponent * size, exponent * angle))

    def _split(self, expr: sp.Expr) -> Pair:
        if not self.model.moves(expr):
            return expr, ZERO
        if expr.is_Add:
            re, im = zip(*map(self.parts, expr.args))
            return sp.Add(*re), sp.Add(*im)
        if expr.is_Mul:
            factors = sp.sift(expr.args, self.model.moves)
            (re, im), weight = reduce(self._times, map(self.parts, factors[True])), sp.Mul(*factors[False])
            return weight * re, weight * im
        if expr.is_Pow:
            return self._power(*expr.args)
        name, z = expr.func.__name__, self.parts(expr.args[0])
        if name in _CIRCULAR:  # cos z = cosh(j z), and sin z = -j sinh(j z)
            re, im = self._call(_CIRCULAR[name], -z[1], z[0])
            return (re, im) if name == "cos" else (im, -re)
        return self._exp(z) if name == "exp" else self._log(z) if name == "log" else self._call(name, *z)

    def parts(self, expr: sp.Expr) -> Pair:
        if expr not in self._parts:
            self._parts[expr] = self._split(expr)
        return self._parts[expr]

    def values(self, exprs: list[sp.Expr]) -> list[sp.Expr]:
        """Each formula as the C that makes it a vector of complex numbers."""
        for symbol in self.steps.needed(exprs):
            if symbol in self.model.moving and symbol not in self._parts:
                re, im = self.parts(self.steps.formula(symbol))
                self._parts[symbol] = self._step(re, f"{symbol}_re"), self._step(im, f"{symbol}_im")
        return [_runtime("complex_of", *map(self._vector, self.parts(expr))) for expr in exprs]
