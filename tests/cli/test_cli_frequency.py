"""`symgen fit` and `fit_many` on files of responses and spectra."""

import math

import numpy as np
import pytest
from click.testing import CliRunner

import symgen
from symgen.cli import main

F = np.geomspace(0.01, 10, 40)
H = 2 / (2j * np.pi * F + 3) * (1 + 1e-3 * np.random.default_rng(0).normal(size=(40, 2)) @ [1, 1j])


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savetxt("a.csv", np.c_[F, H.real, H.imag], delimiter=",", header="f (Hz),re (ohm),im (ohm)")
    np.savetxt("k.csv", np.c_[F, H.real, H.imag], delimiter=",", header="f (Hz),re (kohm),im (kohm)")
    np.savetxt("bode.txt", np.c_[F, abs(H), np.angle(H)])
    np.savetxt("psd.csv", np.c_[F, abs(H)], delimiter=",", header="f (Hz),noise (V/rtHz)")
    return lambda line: CliRunner().invoke(main, ["fit", *line.split()], catch_exceptions=False)


def test_what_reaches_the_fit(run, monkeypatch):
    calls = []

    def fit(model, data, **options):
        calls.append((len(model.spec.inputs), data, options))
        raise symgen.FitError("enough")

    monkeypatch.setattr(symgen.Model, "fit", fit)
    run(
        "K/(s+a) bode.txt --magnitude 2 --phase 3 --magnitude-unit linear --phase-unit rad --band :1 --band 2:"
    )
    run("K/(s+a) a.csv a.csv --hold bandlimited")
    run("K/(s+a) psd.csv --averages 4")
    assert [inputs for inputs, _, _ in calls] == [1, 1, 0]
    (_, bode, banded), (_, both, held), (_, spectrum, plain) = calls
    assert bode.H[:, 0, 0] == pytest.approx(H) and len(both) == 2 and spectrum.averages[0] == 4
    assert (banded["band"], held["hold"]) == ([(0, 1), (2, math.inf)], "bandlimited") and "band" not in plain


@pytest.mark.parametrize(
    ("words", "message"),
    [("a.csv psd.csv", "holds a Spectrum"), ("a.csv k.csv", "in kohm"), ("a.csv --band 5", "LOW:HIGH")],
)
def test_refusals(run, words, message):
    result = run(f"K/(s+a) {words}")
    assert result.exit_code == 2 and message in result.stderr
