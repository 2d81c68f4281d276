"""Fill the templates."""

from functools import cache
from typing import Any

import jinja2

from symgen.templates import FOLDER
from symgen.version import VERSION


@cache
def _environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(FOLDER),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )


def render(template: str, **holes: Any) -> str:
    return _environment().get_template(template).render(version=VERSION, **holes)
