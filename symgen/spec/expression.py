"""Parse a user's formula into a tree. The text is never evaluated."""

import re
from collections.abc import Iterator
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple, NoReturn

from symgen.errors import SpecError, suggest

FUNCTIONS = ["sqrt", "exp", "log", "log10", "sin", "cos", "tan", "asin", "acos", "atan"]
FUNCTIONS += ["sinh", "cosh", "tanh", "coth"]
MAX_LENGTH = 20_000
MAX_DEPTH = 40
MAX_POWER = 400  # the product of nested exponents

_TOKEN = re.compile(
    r"\s*(?:(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    r"|(?P<name>[^\W\d]\w*)|(?P<sign>\*\*|\S))"
)


class Node(NamedTuple):
    """`kind` is number, name, call, sum, product, minus, inverse or power."""

    kind: str
    parts: tuple["Node", ...] = ()
    name: str = ""
    value: Fraction = Fraction(0)
    power: float = 1.0  # the largest exponent that any leaf is raised to

    def names(self) -> Iterator[str]:
        """Every name used, in reading order, with repeats."""
        if self.kind == "name":
            yield self.name
        for part in self.parts:
            yield from part.names()


def _join(kind: str, parts: list[Node], name: str = "") -> Node:
    return Node(kind, tuple(parts), name, power=max(part.power for part in parts))


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        matches = _TOKEN.finditer(text.rstrip().replace("\N{MINUS SIGN}", "-"))
        self.tokens = [(m.lastgroup or "", m[m.lastgroup or 0], m.end()) for m in matches]
        self.tokens.append(("end", "", len(text)))
        self.at = 0
        self.depth = 0

    def fail(self, problem: str) -> NoReturn:
        _, word, end = self.tokens[self.at]
        shown = self.text if len(self.text) <= 80 else self.text[max(end - 40, 0) : end + 20]
        raise SpecError(f"{problem}, at character {end - len(word) + 1} of {shown!r}")

    def take(self, *signs: str) -> str | None:
        kind, word, _ = self.tokens[self.at]
        if kind != "sign" or word not in signs:
            return None
        self.at += 1
        return word

    def close(self, closer: str) -> None:
        kind, word, _ = self.tokens[self.at]
        if word == closer:
            self.at += bool(closer)
        elif kind == "end":
            self.fail("a closing bracket is missing")
        elif kind != "sign" or word == "(":
            self.fail(f"an operator is missing before {word!r} (write * to multiply)")
        else:
            self.fail(f"unexpected {word!r}")

    def sum(self) -> Node:
        parts = [self.product()]
        while sign := self.take("+", "-"):
            part = self.product()
            parts.append(part if sign == "+" else _join("minus", [part]))
        return _join("sum", parts) if len(parts) > 1 else parts[0]

    def product(self) -> Node:
        parts = [self.signed()]
        while sign := self.take("*", "/"):
            part = self.signed()
            parts.append(part if sign == "*" else _join("inverse", [part]))
        return _join("product", parts) if len(parts) > 1 else parts[0]

    def signed(self) -> Node:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            self.fail(f"the formula is nested more than {MAX_DEPTH} deep")
        if sign := self.take("+", "-"):
            node = self.signed() if sign == "+" else _join("minus", [self.signed()])
        else:
            node = self.raised()
        self.depth -= 1
        return node

    def raised(self) -> Node:
        base = self.atom()
        if not self.take("^", "**"):
            return base
        exponent = self.signed()
        power = base.power * max(_size(exponent), 1.0)
        if power > MAX_POWER:
            self.at -= 1
            self.fail(f"the exponent is too large (the limit is {MAX_POWER})")
        return Node("power", (base, exponent), power=max(power, exponent.power))

    def atom(self) -> Node:
        kind, word, _ = self.tokens[self.at]
        if kind == "number":
            exponent = word.lower().partition("e")[2] or "0"
            if len(word) > 100 or abs(int(exponent)) > 300:
                self.fail("the number is too long or outside 1e-300 to 1e300")
            self.at += 1
            return Node("number", value=Fraction(word))
        if kind == "name":
            if self.tokens[self.at + 1][1] != "(":
                self.at += 1
                return Node("name", name=word)
            if word not in FUNCTIONS:
                self.fail(f"unknown function {word!r} (write * to multiply, or {suggest(word, FUNCTIONS)})")
            self.at += 1
            call = _join("call", [self.atom()], word.replace("coth", "tanh"))
            return _join("inverse", [call]) if word == "coth" else call
        if not self.take("("):
            self.fail(f"unexpected {word!r}" if word else "the formula ends too soon")
        inner = self.sum()
        self.close(")")
        return inner


def _size(node: Node) -> float:
    """A rough magnitude of an exponent, with names counted as 1."""
    sizes = [_size(part) for part in node.parts]
    if node.kind == "number":
        return float(min(node.value, Fraction(10**100)))
    if node.kind == "power":
        return min(sizes[0], 1e3) ** min(sizes[1], 30)
    if node.kind == "inverse":
        return 1 / max(sizes[0], 1e-100)
    if node.kind == "product":
        total = 1.0
        for size in sizes:
            total = min(total * size, 1e100)
        return total
    return sum(sizes) if sizes else 1.0


@lru_cache(maxsize=4096)
def parse(text: str) -> Node:
    """The tree of a formula, or a SpecError that points at the fault."""
    if len(text) > MAX_LENGTH:
        raise SpecError(f"the formula has {len(text)} characters; the limit is {MAX_LENGTH}")
    parser = _Parser(text)
    tree = parser.sum()
    parser.close("")
    return tree
