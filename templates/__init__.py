"""Jinja templates of the generated C."""
