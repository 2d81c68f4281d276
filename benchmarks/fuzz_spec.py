"""Fuzz the spec parser and the realisation behind it. Every input must give a model or a SymgenError.

pip install atheris; python benchmarks/fuzz_spec.py -max_total_time=600 -timeout=20
"""

import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris
import sympy  # noqa: F401  (loaded first, so that only symgen is instrumented)

with atheris.instrument_imports(include=["symgen"]):
    from symgen.errors import SymgenError
    from symgen.spec.files import CATALOGUE, from_toml
    from symgen.spec.inline import from_formula
    from symgen.symbolic.derivation import Derivation

FORMULAS = (
    "K*exp(-L*s)/(tau*s + 1)",
    "(s + sqrt(a))^2/(s^3 + 1e-3*log(b)*s + 2**-1)",
    "1/(1 + k/s/(s + pi)) - 1",
)


def attempt(data):
    text = data.decode(errors="replace")
    with suppress(SymgenError):
        spec = from_toml(text, "fuzz") if "\n" in text else from_formula(text, len(data) % 2 == 1, "auto")
        Derivation(spec).identifiability  # noqa: B018


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as corpus:
        for k, text in enumerate([*FORMULAS, *(path.read_text() for path in CATALOGUE.glob("*.toml"))]):
            Path(corpus, str(k)).write_text(text)
        atheris.Setup([*sys.argv, corpus], attempt)
        atheris.Fuzz()
