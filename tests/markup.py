"""Markup in every text that a user supplies, and a parser for the page that results."""

from dataclasses import replace
from html.parser import HTMLParser

import symgen

MARKUP = '<script>alert("x")</script> & $\\frac{$ {{ 7*7 }} \x1b[2J'


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def marked_up(fit):
    """The fit with markup in every text that a user can supply."""
    record = fit.data[0]
    inputs = ["_" + MARKUP] if record.inputs else None
    record = symgen.Record(record.y, record.u, dt=record.dt, names="$\\frac{$", input_names=inputs)
    record.source, record.time_unit, record.units = MARKUP, "$\\x$", {"$\\frac{$": "$^$"}
    parameters = tuple(replace(p, unit=MARKUP) for p in fit.spec.parameters)
    spec = replace(fit.spec, name="$\\x$</title><script>", description=MARKUP, parameters=parameters)
    return replace(fit, kernel=symgen.Model(spec).kernel, data=(record,), notes=(MARKUP,))
