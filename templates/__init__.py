"""The Jinja templates of the generated C, and in runtime/ the plain C that is the same for every model."""

from pathlib import Path

FOLDER = Path(__file__).parent
