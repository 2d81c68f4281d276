"""The response of each output to each input and noise, as formulas in s, and their derivatives by the parameters.

No state-space form is needed. Derivatives are taken backwards through the steps, so that those by all the
parameters cost about as much as the response itself.
"""

from collections import defaultdict
from functools import cached_property, reduce

import sympy as sp

from symgen.errors import SpecError
from symgen.spec.expression import Node, parse
from symgen.spec.schema import Spec, plain_formulas
from symgen.symbolic.continuous import check_sampled, noise_level
from symgen.symbolic.diagram import NO_SIGNAL, located
from symgen.symbolic.rational import LONG, ONE, ZERO, Algebra, applied, check_exponent, checked, raised
from symgen.symbolic.steps import Steps

Form = dict[str | None, sp.Expr]  # the coefficient of each signal, and under None what multiplies none
Slopes = dict[int, sp.Expr]  # by the parameter's place in theta; those left out are 0


def _without_overflow(product: sp.Expr) -> sp.Expr:
    """Write a division by cosh or sinh with tanh and sech, which stay bounded."""
    powers = dict(factor.as_base_exp() for factor in sp.Mul.make_args(product))
    below = (x for x, n in powers.items() if isinstance(x, sp.cosh | sp.sinh) and n.is_Integer and n < 0)
    for (x,) in dict.fromkeys(function.args for function in below):
        odd, even = powers.get(sp.sinh(x), ZERO), powers.get(sp.cosh(x), ZERO)
        if odd.is_Integer and even.is_Integer:
            rest = sp.sech(x) ** -(odd + even) if odd + even < 0 else sp.cosh(x) ** (odd + even)
            product = product / (sp.sinh(x) ** odd * sp.cosh(x) ** even) * sp.tanh(x) ** odd * rest
    return product


class Responses:
    """`to_inputs` and `to_noises` are matrices with a row for each output, over the symbols of `steps`.

    A step that depends on s is a sum of products of earlier steps, or one function of such a product.
    """

    def __init__(self, spec: Spec) -> None:
        self.spec, self.s = spec, sp.Symbol("s")
        self.steps = Steps((parameter.name for parameter in spec.parameters), ["s", *spec.signals])
        self.moving = {self.s}  # s, and the steps that depend on it
        self._algebra = Algebra(self.steps, spec)
        self._constants = self._algebra.names.keys() - self._algebra.signals
        self._formulas: dict[str, sp.Expr] = {"s": self.s}
        self._flattened: dict[sp.Expr, sp.Expr] = {}
        self._partials: dict[sp.Expr, list[tuple[sp.Symbol, sp.Expr]]] = {}
        signals = self._solved(self._equations())
        self.to_inputs, self.to_noises = (
            sp.Matrix([[signals[y].get(x.name, ZERO) for x in group] for y in spec.outputs])
            for group in (spec.inputs, spec.noises)
        )
        self.levels = [noise_level(self._algebra, noise) for noise in spec.noises]
        self.filtered = [  # by noise: it passes through dynamics
            noise.kind == "intensity" and self.moves(self.to_noises[:, k]) for k, noise in enumerate(spec.noises)
        ]  # fmt: skip

    def moves(self, expr: sp.Expr) -> bool:
        """Whether it depends on s."""
        return not self.moving.isdisjoint(expr.free_symbols)

    def check(self) -> None:
        """Refuse what the state-space form would have, had it been reached."""
        for k, entry in enumerate(self.spec.inputs):
            if not any(x != 0 for x in self.to_inputs[:, k]):
                raise SpecError(f"input {entry.name} reaches no output")
        for k, noise in enumerate(self.spec.noises):
            check_sampled(noise, self.moves(self.to_noises[:, k]))

    def _step(self, expr: sp.Expr, stem: str = "z") -> sp.Expr:
        symbol = self.steps.shorten(expr, 1, stem)
        self.moving.add(symbol)
        return symbol

    def _named(self, expr: sp.Expr) -> sp.Expr:
        """A coefficient times a single step."""
        if not self.moves(expr := self._flat(expr)):
            return self.steps.shorten(expr, LONG)
        factors = sp.sift(sp.Mul.make_args(expr), self.moves)
        return self.steps.shorten(sp.Mul(*factors[False]), LONG) * self._step(sp.Mul(*factors[True]))

    def _flat(self, expr: sp.Expr) -> sp.Expr:
        """A coefficient times whole, positive powers of steps."""
        if expr not in self._flattened:
            self._flattened[expr] = self._flatten(expr) if expr.args and self.moves(expr) else expr
        return self._flattened[expr]

    def _flatten(self, expr: sp.Expr) -> sp.Expr:
        if expr.is_Add:
            total = sp.Add(*map(self._flat, expr.args))
            return self._step(total) if total.is_Add and self.moves(total) else total
        if (expr := _without_overflow(expr)).is_Mul:
            return sp.Mul(*map(self._flat, expr.args))
        if expr.is_Pow and expr.exp.is_Integer:
            if expr.exp > 0:
                return self._flat(expr.base) ** expr.exp
            factors = sp.sift(sp.Mul.make_args(self._named(expr.base)), self.moves)
            inverse = sp.Mul(*(self._step(1 / x) for x in factors[True])) / checked(sp.Mul(*factors[False]))
            return checked(inverse) ** -expr.exp
        if expr.is_Pow and expr.exp.is_Rational and expr.exp.q == 2 and expr.exp.p != 1:
            return self._flat(self._flat(sp.sqrt(expr.base)) ** expr.exp.p)
        arguments = [self._named(argument) for argument in expr.args]
        if not any(map(self.moves, arguments)):
            return checked(expr.func(*arguments))
        return self._step(expr.func(*arguments, evaluate=False))

    def _plain(self, node: Node, role: str) -> sp.Expr:
        form = self._form(node)
        if signal := next(filter(None, form), None):
            raise SpecError("it is not linear: " + role.format(signal))
        return form.get(None, ZERO)

    def _value(self, node: Node) -> sp.Expr:
        """Of a node in which no signal may stand."""
        if node.kind == "inverse":
            return 1 / self._plain(node.parts[0], "it divides by {}")
        if node.kind == "call":
            return applied(node.name, self._plain(node.parts[0], f"{{}} stands in {node.name}()"))
        exponent = self._plain(node.parts[1], "{} stands in an exponent")
        check_exponent(node.parts[0], exponent)
        role = "it divides by {}" if exponent.is_negative else "{0} is multiplied by {0}"
        role = role if exponent.is_Integer else "{} stands in a power that is not a whole number"
        base = self._plain(node.parts[0], role)
        return sp.exp(exponent * checked(sp.log(base))) if self.moves(exponent) else raised(base, exponent)

    @staticmethod
    def _times(left: Form, right: Form) -> Form:
        a, b = (next(filter(None, form), None) for form in (left, right))
        if a and b:
            raise SpecError(f"it is not linear: {a} is multiplied by {b}")
        return {p or q: x * y for p, x in left.items() for q, y in right.items()}

    def _form(self, node: Node) -> Form:
        form: Form
        if all(name in self._constants for name in node.names()):
            form = {None: self._algebra.constant(node, "a coefficient")}
        elif node.kind == "name":
            form = {None: self._formulas[node.name]} if node.name in self._formulas else {node.name: ONE}
        elif node.kind == "minus":
            form = {signal: -weight for signal, weight in self._form(node.parts[0]).items()}
        elif node.kind == "sum":
            forms = [self._form(part) for part in node.parts]
            signals = dict.fromkeys(signal for part in forms for signal in part)
            form = {x: sp.Add(*(part[x] for part in forms if x in part)) for x in signals}
        elif node.kind == "product":
            form = reduce(self._times, map(self._form, node.parts))
        elif node.kind == "power" and self._form(node.parts[1]) == {None: ONE}:
            form = self._form(node.parts[0])
        else:
            form = {None: self._value(node)}
        for weight in form.values():
            for part in weight, *weight.atoms(sp.Rational):
                checked(part)
        return {signal: weight for signal, weight in form.items() if weight != 0}

    def _equations(self) -> dict[str, Form]:
        formulas = plain_formulas(self.spec)
        for formula in formulas:
            with located(f"equation {formula.name}"):
                value = self._form(parse(formula.text)).get(None, ZERO)
                self._formulas[formula.name] = self._named(value)
        signals = {}
        for equation in (equation for equation in self.spec.equations if equation not in formulas):
            with located(f"equation {equation.name}"):
                signals[equation.name] = form = self._form(parse(equation.text))
                if None in form:
                    raise SpecError(NO_SIGNAL)
        return signals

    def _solved(self, signals: dict[str, Form]) -> dict[str, Form]:
        """Eliminate the equations' own signals, leaving inputs and noises."""
        for name, form in signals.items():
            loop = 1 - form.pop(name, ZERO)
            if loop == 0:
                raise SpecError(f"the equations do not determine {name}: its loop has a gain of 1")
            form.update({source: self._named(weight / loop) for source, weight in form.items()})
            for other in (other for other in signals.values() if name in other):
                gain = other.pop(name)
                gain = self._named(gain) if len(form) > 1 else gain
                other.update({x: other.get(x, ZERO) + gain * weight for x, weight in form.items()})
        return {y: {x: self._named(weight) for x, weight in signals[y].items()} for y in self.spec.outputs}

    def _partials_of(self, expr: sp.Expr) -> list[tuple[sp.Symbol, sp.Expr]]:
        """Each term's derivative by each symbol in it."""
        if expr not in self._partials:
            self._partials[expr] = [
                (x, self._flat(term.doit(deep=False).diff(x)))
                for term in sp.Add.make_args(expr)
                for x in sorted(term.free_symbols - {self.s}, key=str)
            ]
        return self._partials[expr]

    def slopes(self, expr: sp.Expr) -> Slopes:
        """The derivatives of a formula over the steps."""
        shares: dict[sp.Symbol, list[sp.Expr]] = defaultdict(list)

        def spread(formula: sp.Expr, weight: sp.Expr) -> None:
            for symbol, partial in self._partials_of(formula):
                shares[symbol].append(weight * partial)

        spread(expr, ONE)
        for symbol in reversed(self.steps.needed([expr])):
            if symbol in self._varying:
                spread(self.steps.formula(symbol), self._named(sp.Add(*shares[symbol])))
        totals = {k: sp.Add(*shares[x]) for k, x in enumerate(self.steps.parameters.values()) if x in shares}
        return {k: self._flat(total) for k, total in totals.items() if total != 0}

    @cached_property
    def _varying(self) -> set[sp.Symbol]:
        """What depends on a parameter."""
        found = set(self.steps.parameters.values())
        for symbol, formula in self.steps.formulas.items():
            if not found.isdisjoint(formula.free_symbols):
                found.add(symbol)
        return found

    def delays(self, exprs: sp.Matrix) -> list[sp.Expr]:
        """Each L of the factors exp(-L*s) behind these formulas."""
        formulas = map(self.steps.formula, self.steps.needed(exprs))
        ratios = (-formula.exp / self.s for formula in formulas if isinstance(formula, sp.exp))
        return [ratio for ratio in ratios if not self.moves(ratio)]
