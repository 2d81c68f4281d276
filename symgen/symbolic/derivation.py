"""The whole derivation of one model, as SymPy objects."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import sympy as sp

from symgen.errors import SpecError, suggest
from symgen.spec.facts import Facts
from symgen.spec.identifiability import ridges
from symgen.spec.schema import Spec
from symgen.symbolic.continuous import Continuous, derived_quantities, realise
from symgen.symbolic.discrete import Discrete, discretise
from symgen.symbolic.display import Line, document, entries, opening, responses, state_space, summary
from symgen.symbolic.rational import NoStateSpace
from symgen.symbolic.response import Responses
from symgen.symbolic.star import Star, standard_form
from symgen.symbolic.steps import Steps, differential, total_differential
from symgen.symbolic.structure import examine, examine_responses

LISTED_STATES = 3  # a larger model's discrete form is summarised
STAGES = {
    "continuous": ("F", "B", "Gamma", "H", "D"),
    "discrete": ("phi", "Phi_d", "Q_d"),
    "star": ("L_d", "M", "Phi_star", "L_star", "H_star"),
}
_STAGE_OF = {name: stage for stage, names in STAGES.items() for name in names}


class _Matrices:
    """The matrices named in STAGES, or their derivatives, with all steps substituted on first use."""

    def __init__(
        self, derivation: "Derivation", by: sp.Symbol | None, known: dict[sp.Symbol, sp.Expr]
    ) -> None:
        self._derivation, self._by, self._known = derivation, by, known
        seeds = derivation.steps.parameters.values()
        self._changes = {differential(symbol): sp.Integer(symbol == by) for symbol in seeds}

    def _substituted(self, expr: sp.Expr) -> sp.Expr:
        return expr.xreplace(self._known)

    def _changed(self, expr: sp.Expr) -> sp.Expr:
        return self._substituted(expr.xreplace(self._changes))

    def __getattr__(self, name: str) -> sp.ImmutableMatrix:
        if name not in _STAGE_OF:
            raise AttributeError(name)
        derivation = self._derivation
        steps, matrix = derivation.steps, derivation.in_steps(name)
        for symbol in steps.needed(matrix):
            if symbol not in self._known:
                self._known[symbol] = self._substituted(steps.formula(symbol))
            if self._by is not None and differential(symbol) not in self._changes:
                self._changes[differential(symbol)] = self._change(symbol)
        if self._by is None:
            result = matrix.applyfunc(self._substituted)
        else:
            result = matrix.applyfunc(lambda entry: self._changed(total_differential(entry, steps.varies)))
        return sp.ImmutableMatrix(result.xreplace({steps.T: derivation.t}) if name == "phi" else result)

    def _change(self, symbol: sp.Symbol) -> sp.Expr:
        steps = self._derivation.steps
        if symbol not in steps.descriptions:
            return self._changed(steps.change(symbol))
        # A sum over the poles is differentiated whole, along the direction in which its arguments move.
        formula, along = steps.formula(symbol), sp.Dummy()
        moves = {x: self._changes[differential(x)] for x in formula.free_symbols if steps.varies(x)}
        moved = formula.xreplace({x: x + along * move for x, move in moves.items() if move != 0})
        return self._substituted(moved.diff(along).xreplace({along: sp.S.Zero}))


class _Numbers(_Matrices):
    digits = 50

    def _substituted(self, expr: sp.Expr) -> sp.Expr:
        return expr.xreplace(self._known).evalf(self.digits)


class Derivation(_Matrices):
    """A model's exact discretisation.

    `F`, `B`, `Gamma`, `H`, `D`, `phi` (of `t`), `Phi_d`, `Q_d`, `L_d`, `M`, `Phi_star`, `L_star` and `H_star`
    (of the interval `T`) are SymPy matrices in the symbols of `parameters`. `d["a0"].Q_d` is a derivative.
    `steps` holds the named steps that they are made of, from which the C is printed. `responses` has the
    frequency responses, which are all that there is if an `obstacle` rules out a state-space form.
    """

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        signals = [*spec.outputs, *(entry.name for group in (spec.inputs, spec.noises) for entry in group)]
        self.steps = Steps((parameter.name for parameter in spec.parameters), ["s", *signals])
        self.parameters, self.T, self.t = self.steps.parameters, self.steps.T, self.steps.symbol("t")
        self.obstacle = ""
        try:
            self._continuous = realise(spec, self.steps)
        except NoStateSpace as reason:
            self.obstacle = f"the model can be used only in frequency, without a state-space form: {reason}"
        if self.obstacle:
            self.responses.check()
        self.derived = derived_quantities(spec)
        super().__init__(self, None, {})

    @property
    def continuous(self) -> Continuous:
        if self.obstacle:
            raise SpecError(self.obstacle)
        return self._continuous

    @cached_property
    def responses(self) -> Responses:
        return Responses(self.spec)

    @cached_property
    def facts(self) -> Facts:
        if self.obstacle:
            return examine_responses(self.responses, self.obstacle)
        return examine(self.spec, self.steps, self.continuous)

    @cached_property
    def discrete(self) -> Discrete:
        return discretise(self.steps, self.continuous)

    @cached_property
    def star(self) -> Star:
        return standard_form(self.steps, self.continuous, self.discrete, self.facts.indices)

    @cached_property
    def d(self) -> dict[str, _Matrices]:
        return {name: _Matrices(self, symbol, self._known) for name, symbol in self.parameters.items()}

    @property
    def identifiability(self) -> list[str]:
        """A sentence for each group of free parameters that no data could separate."""
        free = [k for k, parameter in enumerate(self.spec.parameters) if parameter.fixed is None]
        return ridges(self.facts, list(self.parameters), free)

    def in_steps(self, name: str) -> sp.Matrix:
        """A matrix whose entries are named steps."""
        return getattr(getattr(self, _STAGE_OF[name]), name)

    def evaluate(self, theta: Mapping[str, Any], dt: Any, digits: int = 50) -> SimpleNamespace:
        """Work the steps with `digits` digits. `.at` has the matrices, and `.d[name]` their derivatives.

        Values may be decimal strings, which are exact.
        """
        for name in self.parameters:
            if name not in theta:
                raise SpecError(f"no value is given for {name}; {suggest(name, theta)}")
        known = {symbol: sp.Float(theta[name], digits) for name, symbol in self.parameters.items()}
        known[self.T] = sp.Float(dt, digits)
        views = {
            name: _Numbers(self, symbol, known) for name, symbol in [*self.parameters.items(), ("", None)]
        }
        for view in views.values():
            view.digits = digits
        return SimpleNamespace(at=views.pop(""), d=views)

    def lines(self, full: bool = False) -> Iterator[Line]:
        """The derivation for a reader, before it takes a format."""
        yield from opening(self.spec, self.identifiability)
        if self.obstacle:
            yield Line("words", f"{self.obstacle[0].upper()}{self.obstacle[1:]}.")
        else:
            yield from state_space(self.steps, self.continuous)
            if self.facts.states > LISTED_STATES and not full:
                yield from summary(self.discrete, self.facts.indices)
            else:
                yield from entries(self.steps, self.continuous, self.discrete, self.star)
        if self.facts.states <= LISTED_STATES or full:
            yield from responses(self.responses)

    def format(self, style: str = "text", full: bool = False) -> str:
        """The derivation as "text", "markdown" or "latex". `full` lists every entry of a large model too."""
        return document(self.lines(full), style)

    def __str__(self) -> str:
        return self.format("text")

    def _repr_markdown_(self) -> str:
        return self.format("markdown")
