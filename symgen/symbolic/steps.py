"""A derivation as a list of named steps, each differentiated on its own."""

from collections import Counter
from collections.abc import Callable, Iterable
from itertools import islice

import sympy as sp


def differential(symbol: sp.Symbol) -> sp.Symbol:
    """The symbol for a quantity's derivative by an arbitrary parameter."""
    return sp.Symbol(f"d({symbol.name})")


def total_differential(expr: sp.Expr, varies: Callable[[sp.Symbol], bool]) -> sp.Expr:
    """The sum of partial derivative times differential, over the symbols that vary."""
    if expr.is_Atom:
        return differential(expr) if expr.is_Symbol and varies(expr) else sp.S.Zero
    if expr.is_Add:
        return sp.Add(*(total_differential(term, varies) for term in expr.args))
    if expr.is_Mul:
        changes = enumerate(total_differential(factor, varies) for factor in expr.args)
        return sp.Add(*(sp.Mul(*expr.args[:k], d, *expr.args[k + 1 :]) for k, d in changes if d != 0))
    return sp.Add(*(expr.diff(x) * differential(x) for x in expr.free_symbols if varies(x)))


def indexed(stem: str, size: int, *indices: int) -> str:
    """The name of an entry, counted from 1: phi12, or phi1_12 where digits would run together."""
    return stem + ("" if size < 10 else "_").join(str(index + 1) for index in indices)


class Steps:
    """Formulas in order, each over parameters, the interval T and earlier steps.

    A fundamental function is a step that the C runtime evaluates by a series. Its closed form
    serves for reading and for exact evaluation, and is built only when asked for.
    """

    def __init__(self, parameters: Iterable[str] = (), reserved: Iterable[str] = ()) -> None:
        self.parameters = {name: sp.Symbol(name) for name in parameters}
        self.formulas: dict[sp.Symbol, sp.Expr] = {}
        self.closed_forms: dict[sp.Symbol, Callable[[], sp.Expr]] = {}
        self.descriptions: dict[sp.Symbol, str] = {}
        self.differentials: dict[sp.Symbol, sp.Expr] = {}
        self.topic_of: dict[sp.Symbol, str] = {}  # holds every step, in order
        self.topic = "continuous"
        self._taken = {*self.parameters, *reserved}
        self._named: dict[sp.Expr, sp.Symbol] = {}
        self._counts: Counter[str] = Counter()
        self.T = self.symbol("T")
        self.held = {self.T}  # what has no differential of its own

    def symbol(self, name: str) -> sp.Symbol:
        """A new symbol, whose name gains underscores until it is nobody else's."""
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return sp.Symbol(name)

    def define(self, name: str, expr: sp.Expr) -> sp.Expr:
        """Make `expr` a step. A plain number needs none."""
        if expr.is_Number:
            return expr
        symbol = self.symbol(name)
        self.formulas[symbol], self.topic_of[symbol] = expr, self.topic
        return symbol

    def shorten(self, expr: sp.Expr, nodes: int = 2, stem: str = "k") -> sp.Expr:
        """Name `expr` if it has more than `nodes` nodes. Equal expressions get the same name."""
        if expr not in self._named:
            if next(islice(sp.preorder_traversal(expr), nodes, None), None) is None:
                return expr
            self._counts[stem] += 1
            self._named[expr] = self.define(f"{stem}{self._counts[stem]}", expr)
        return self._named[expr]

    def fundamental(self, name: str, closed_form: Callable[[], sp.Expr], description: str = "") -> sp.Symbol:
        symbol = self.symbol(name)
        self.closed_forms[symbol], self.topic_of[symbol] = closed_form, self.topic
        if description:
            self.descriptions[symbol] = description
        return symbol

    def formula(self, symbol: sp.Symbol) -> sp.Expr:
        if symbol not in self.formulas:
            self.formulas[symbol] = self.closed_forms[symbol]()
        return self.formulas[symbol]

    def change(self, symbol: sp.Symbol) -> sp.Expr:
        """The differential of a step."""
        if symbol not in self.differentials:
            self.differentials[symbol] = total_differential(self.formula(symbol), self.varies)
        return self.differentials[symbol]

    def varies(self, symbol: sp.Symbol) -> bool:
        return symbol not in self.held

    def needed(
        self, exprs: Iterable[sp.Expr], given: Callable[[sp.Symbol], bool] | None = None
    ) -> list[sp.Symbol]:
        """The steps behind `exprs`, each after those that it uses, not looking behind `given` ones."""
        position = {symbol: k for k, symbol in enumerate(self.topic_of)}
        order: dict[sp.Symbol, None] = {}

        def uses(expr: sp.Expr) -> list[sp.Symbol]:
            found = (x for x in expr.free_symbols if x in position and not (given and given(x)))
            return sorted(found, key=position.__getitem__, reverse=True)

        pending = [(symbol, False) for symbol in uses(sp.Tuple(*exprs))]
        while pending:
            symbol, ready = pending.pop()
            if ready:
                order[symbol] = None
            elif symbol not in order:
                pending += [(symbol, True), *((x, False) for x in uses(self.formula(symbol)))]
        return list(order)
