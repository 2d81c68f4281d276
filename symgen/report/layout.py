"""Titled tables and paragraphs, written as plain text and as HTML."""

import html
import re
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

WIDTH = 100
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class Section(NamedTuple):
    """`align` has < or > for each column. Without a `header`, the last column is prose and may wrap."""

    title: str
    rows: Sequence[Sequence[str]]
    align: str = "<<"
    header: Sequence[str] = ()
    footnote: str = ""


def printable(text: str) -> str:
    """One line, with nothing in it that a terminal would obey."""
    return _CONTROLS.sub(" ", text)


def _wrapped(prefix: str, prose: str) -> list[str]:
    indent = " " * len(prefix)
    lines = textwrap.wrap(prose, max(WIDTH - len(prefix), 40), break_long_words=False, break_on_hyphens=False)
    return [(indent if k else prefix) + line for k, line in enumerate(lines)]


def _text(section: Section) -> str:
    rows = [[printable(cell) for cell in row] for row in (section.header, *section.rows) if row]
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = [printable(section.title)]
    for row in rows:
        cells = ["", *(f"{cell:{side}{width}}" for cell, side, width in zip(row, section.align, widths))]
        lines += (
            ["  ".join(cells).rstrip()] if section.header else _wrapped("  ".join([*cells[:-1], ""]), row[-1])
        )
    return "\n".join(lines + _wrapped("  ", printable(section.footnote)))


def escaped(text: str) -> str:
    """For HTML. Dollars and backslashes are set apart, or a notebook would typeset what follows them."""
    return re.sub(r"[$\\]", r"<span>\g<0></span>", html.escape(printable(text)))


def _html(section: Section) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        sides = ("left" if side == "<" else "right" for side in section.align)
        parts = (
            f'<{tag} style="text-align:{side}">{escaped(cell)}</{tag}>' for cell, side in zip(cells, sides)
        )
        return f"<tr>{''.join(parts)}</tr>"

    head = f"<thead>{row(section.header, 'th')}</thead>" if section.header else ""
    body = "\n".join(row(cells, "td") for cells in section.rows)
    footnote = f"<p><small>{escaped(section.footnote)}</small></p>" if section.footnote else ""
    return f"<h3>{escaped(section.title)}</h3>\n<table>{head}<tbody>\n{body}</tbody></table>{footnote}"


class Summary(str):
    """Text that a notebook shows as tables."""

    sections: Sequence[Section] = ()

    @classmethod
    def of(cls, sections: Sequence[Section]) -> "Summary":
        summary = cls("\n\n".join(map(_text, sections)))
        summary.sections = sections
        return summary

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        body = "\n".join(map(_html, self.sections))
        return f'<div class="symgen tex2jax_ignore mathjax_ignore">\n{body}\n</div>'
