"""A model's derivation as MathML, which browsers typeset without scripts or fonts from elsewhere."""

from dataclasses import replace
from typing import NamedTuple

import sympy as sp
from sympy.printing.mathml import MathMLPresentationPrinter

from symgen.inference.estimate import Estimate
from symgen.symbolic.derivation import Derivation
from symgen.symbolic.display import Line

MOST_LINES = 120  # of a chapter


class Entry(NamedTuple):
    mathematics: str  # markup
    words: str  # plain text


class Chapter(NamedTuple):
    title: str
    entries: list[Entry]
    omitted: int


def _side(expr: sp.Expr) -> str:
    markup = MathMLPresentationPrinter({"mat_delim": ""}).doprint(expr)  # the page's style draws brackets
    return markup.replace("<mo>&InvisibleTimes;</mo>", '<mspace width=".2em"/>').replace(">-<", ">&minus;<")


def _entry(line: Line) -> Entry:
    return Entry("<mo>=</mo>".join(map(_side, line.sides)), line.words)


def chapters(estimate: Estimate) -> list[Chapter]:
    """The derivation under its headings. What comes before the first is in the summary already."""
    unknown = estimate.names + estimate.unmeasured
    parameters = tuple(
        replace(p, fixed=None if p.name in unknown else estimate.params[p.name])
        for p in estimate.spec.parameters
    )
    grouped: list[list[Line]] = [[]]
    for line in Derivation(replace(estimate.spec, parameters=parameters)).lines():
        grouped += [[]] * (line.kind == "heading")
        grouped[-1].append(line)
    return [
        Chapter(heading.words, list(map(_entry, lines[:MOST_LINES])), max(len(lines) - MOST_LINES, 0))
        for heading, *lines in grouped[1:]
    ]
