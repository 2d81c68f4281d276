"""Jinja templates of the generated C."""

from pathlib import Path

FOLDER = Path(__file__).parent
