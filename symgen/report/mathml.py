"""A model's derivation as MathML, which browsers typeset without scripts or fonts from elsewhere."""

import html
import re
from typing import NamedTuple

import sympy as sp
from sympy.printing.mathml import MathMLPresentationPrinter

from symgen.spec.schema import Spec
from symgen.symbolic.derivation import Derivation
from symgen.symbolic.display import Line, _lines

MOST_LINES = 120  # of a chapter


class Entry(NamedTuple):
    mathematics: str  # markup
    words: str  # plain text


class Chapter(NamedTuple):
    title: str
    entries: list[Entry]
    omitted: int


def _side(expr: sp.Expr) -> str:
    markup = MathMLPresentationPrinter().doprint(expr)
    return markup


def _entry(line: Line) -> Entry:
    return Entry("<mo>=</mo>".join(map(_side, line.sides)), line.words)


def chapters(spec: Spec) -> list[Chapter]:
    """The derivation under its headings. What comes before the first is in the summary already."""
    d = Derivation(spec)
    grouped: list[list[Line]] = [[]]
    for line in _lines(spec, d.steps, d.continuous, d.discrete, d.star, d.identifiability):
        grouped += [[]] * (line.kind == "heading")
        grouped[-1].append(line)
    return [
        Chapter(heading.words, list(map(_entry, lines[:MOST_LINES])), max(len(lines) - MOST_LINES, 0))
        for heading, *lines in grouped[1:]
    ]
