"""Turn a formula into a sum of terms: gain * factors in s / factors in s * delay * signal."""

import math
from collections import Counter
from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

import sympy as sp

from symgen.errors import SpecError
from symgen.spec.expression import MAX_POWER, Node
from symgen.spec.schema import MAX_STATES, Spec
from symgen.symbolic.steps import Steps

Poly = tuple[sp.Expr, ...]  # coefficients, from s^0 up
ZERO, ONE = sp.S.Zero, sp.S.One
S: Poly = (ZERO, ONE)
MAX_TERMS = 400
LONG = 16  # nodes from which a coefficient becomes a step of its own


class NoStateSpace(SpecError):
    """The spec may be sound, but only its frequency response can be derived."""


class Term(NamedTuple):
    gain: sp.Expr = ONE
    top: tuple[Poly, ...] = ()
    bottom: tuple[Poly, ...] = ()  # monic
    delay: sp.Expr = ZERO
    source: str | None = None


def degree(factors: Iterable[Poly]) -> int:
    return sum(len(factor) - 1 for factor in factors)


def common_bottom(terms: Iterable[Term]) -> tuple[Poly, ...]:
    """The least common denominator, as factors."""
    factors: Counter[Poly] = Counter()
    for term in terms:
        factors |= Counter(term.bottom)
    return tuple(factors.elements())


def sharing(terms: Iterable[Term]) -> list[list[Term]]:
    """Group the terms whose denominators have a factor in common, in order of first appearance."""
    groups: list[list[Term]] = []
    for term in terms:
        linked = [
            g for g in groups if any(set(t.bottom) & set(term.bottom) or t.bottom == term.bottom for t in g)
        ]
        if linked:
            groups = [group for group in groups if not any(group is other for other in linked[1:])]
            linked[0].extend([*(t for other in linked[1:] for t in other), term])
        else:
            groups.append([term])
    return groups


def _monic(factor: Poly) -> Poly:
    return tuple(coefficient / factor[-1] for coefficient in factor)


def checked(expr: sp.Expr) -> sp.Expr:
    if expr.has(sp.zoo, sp.nan, sp.oo, -sp.oo):
        raise SpecError("it divides by zero")
    if expr.is_number and not (expr.evalf().is_real and (expr == 0 or 1e-305 < abs(expr.evalf()) < 1e305)):
        raise SpecError(f"the constant {expr.evalf(3)} is not a real number within 1e-305 to 1e305")
    if expr.has(sp.I):
        raise SpecError("a coefficient is not real")
    return expr


def check_exponent(base: Node, exponent: sp.Expr) -> None:
    if exponent.is_number and abs(exponent) * base.power > MAX_POWER:
        raise SpecError(f"an exponent is too large (the limit is {MAX_POWER})")


def raised(base: sp.Expr, exponent: sp.Expr) -> sp.Expr:
    if base == 0 and not exponent.is_number:
        raise SpecError("it raises zero to a power that may be negative")
    return base**exponent


def applied(name: str, value: sp.Expr) -> sp.Expr:
    """One of the functions that a spec may call."""
    if value.is_number and name in ("exp", "sinh", "cosh") and abs(value) > math.log(1e300):
        raise SpecError(f"{name}({value.evalf(3)}) is outside 1e-300 to 1e300")
    return sp.log(value) / sp.log(10) if name == "log10" else getattr(sp, name)(value)


class Algebra:
    """Arithmetic on sums of terms. Long coefficients become steps, so that nothing swells."""

    def __init__(self, steps: Steps, spec: Spec) -> None:
        self.steps = steps
        self.signals = set(spec.signals)
        self.names: dict[str, sp.Expr] = {"pi": sp.pi, **steps.parameters}
        self.formulas: dict[str, list[Term]] = {}  # the equations that hold no signal

    def expanded(self, factors: Iterable[Poly], gain: sp.Expr = ONE) -> Poly:
        product: Poly = (gain,)
        for factor in factors:
            sums: list[list[sp.Expr]] = [[] for _ in range(len(product) + len(factor) - 1)]
            for i, a in enumerate(product):
                for j, b in enumerate(factor):
                    sums[i + j].append(a * b)
            product = tuple(self.steps.shorten(sp.Add(*terms), LONG) for terms in sums)
        return product

    def numerator(self, terms: Iterable[Term], bottom: tuple[Poly, ...]) -> Poly:
        """The numerator of the terms' sum over `bottom`, without leading zeros."""
        tops = [
            self.expanded([*t.top, *(Counter(bottom) - Counter(t.bottom)).elements()], t.gain) for t in terms
        ]
        total = [sp.Add(*(top[k] for top in tops if k < len(top))) for k in range(max(map(len, tops)))]
        while total and total[-1] == 0:
            total.pop()
        return tuple(total)

    def _merged(self, terms: list[Term]) -> list[Term]:
        """Terms with one source and delay, as a single term, or none if they cancel."""
        if len(terms) == 1:
            return terms
        bottom = common_bottom(terms)
        top = self.numerator(terms, bottom)
        if not top:
            return []
        lowest = next(k for k, coefficient in enumerate(top) if coefficient != 0)
        rest = top[lowest:]
        factor = Term(rest[0], (S,) * lowest) if len(rest) == 1 else Term(ONE, (S,) * lowest + (rest,))
        return [self._times(factor, terms[0]._replace(gain=ONE, top=(), bottom=bottom))]

    def add(self, terms: Iterable[Term]) -> list[Term]:
        """Collect terms. Sections with no factor in common stay apart."""
        paths: dict[tuple[str | None, sp.Expr], list[Term]] = {}
        for term in terms:
            paths.setdefault((term.source, term.delay), []).append(term)
        total = [term for path in paths.values() for group in sharing(path) for term in self._merged(group)]
        if len(total) > MAX_TERMS:
            raise SpecError(f"it expands to more than {MAX_TERMS} terms, the limit")
        return total

    def _times(self, a: Term, b: Term) -> Term:
        if a.source and b.source:
            raise SpecError(f"it is not linear: {a.source} is multiplied by {b.source}")
        gain, top, bottom = a.gain * b.gain, [], [*a.bottom, *b.bottom]
        for factor in a.top + b.top:
            if bottom and _monic(factor) in bottom:
                bottom.remove(_monic(factor))
                gain *= factor[-1]
            else:
                top.append(factor)
        if max(degree(top), degree(bottom)) > MAX_STATES:
            raise SpecError(f"its order in s is above {MAX_STATES}, the limit on states")
        gain = self.steps.shorten(checked(gain), 4 * LONG)
        return Term(gain, tuple(top), tuple(bottom), a.delay + b.delay, a.source or b.source)

    def multiply(self, left: list[Term], right: list[Term]) -> list[Term]:
        if len(left) * len(right) > MAX_TERMS:
            raise SpecError(f"it expands to more than {MAX_TERMS} terms, the limit")
        return self.add(self._times(a, b) for a in left for b in right)

    def invert(self, terms: list[Term]) -> list[Term]:
        for term in terms:
            if term.source:
                raise SpecError(f"it is not linear: it divides by {term.source}")
            if term.delay != terms[0].delay:
                raise NoStateSpace("a delay in a denominator or a feedback loop has no finite order")
        merged = self._merged(terms) if terms else []
        if not merged:
            raise SpecError("it divides by zero")
        (term,) = merged
        gain = 1 / sp.Mul(term.gain, *(factor[-1] for factor in term.top))
        return [Term(gain, term.bottom, tuple(map(_monic, term.top)), -term.delay)]

    def constant(self, node: Node, role: str) -> sp.Expr:
        """A formula of the parameters alone."""
        terms = self.terms(node)
        for term in terms:
            if term.source:
                raise SpecError(f"it is not linear: {term.source} stands in {role}")
            if term.top or term.bottom or term.delay != 0:
                raise NoStateSpace(f"it is not rational in s: s stands in {role}")
        return sp.Add(*(term.gain for term in terms))

    def _power(self, base: Node, exponent: sp.Expr) -> list[Term]:
        check_exponent(base, exponent)
        if not {"s", *self.signals} & set(base.names()) or not exponent.is_Integer:
            return self._scalar(raised(self.constant(base, "a power that is not a whole number"), exponent))
        terms = self.terms(base) if exponent >= 0 else self.invert(self.terms(base))
        return reduce(self.multiply, [terms] * abs(int(exponent)), [Term()])

    def _call(self, name: str, argument: Node) -> list[Term]:
        if name == "exp":
            terms = self.terms(argument)
            if len(terms) == 1 and terms[0][1:] == Term(top=(S,))[1:]:
                return [Term(delay=-terms[0].gain)]
        return self._scalar(applied(name, self.constant(argument, f"{name}()")))

    def _scalar(self, value: sp.Expr) -> list[Term]:
        return [] if value == 0 else [Term(self.steps.shorten(checked(value), 4 * LONG))]

    def terms(self, node: Node) -> list[Term]:
        match node.kind:
            case "number":
                return self._scalar(sp.Rational(node.value))
            case "name" if node.name in self.formulas:
                return self.formulas[node.name]
            case "name" if node.name in self.signals:
                return [Term(source=node.name)]
            case "name":
                return [Term(top=(S,))] if node.name == "s" else self._scalar(self.names[node.name])
            case "call":
                return self._call(node.name, node.parts[0])
            case "power":
                return self._power(node.parts[0], self.constant(node.parts[1], "an exponent"))
            case "minus":
                return [term._replace(gain=-term.gain) for term in self.terms(node.parts[0])]
            case "inverse":
                return self.invert(self.terms(node.parts[0]))
            case "sum":
                return self.add(term for part in node.parts for term in self.terms(part))
        return reduce(self.multiply, map(self.terms, node.parts))
