"""The automatic start: a black-box estimate mapped onto the parameters, and further starts while in doubt."""

from symgen.estimate.start.search import Search

__all__ = ["Search"]
