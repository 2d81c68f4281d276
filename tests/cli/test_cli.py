"""The command line, as a user runs it."""

import csv
import json
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner
from families import FAMILIES

from symgen.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def invoke(line, *more, status=0):
        result = CliRunner().invoke(main, [*line.split(), *more], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.stdout if status == 0 else result.stderr

    return invoke


def simulate(run, file="a.csv", seed=1):
    run(
        f"simulate second_order --set c0=3 --set a0=9 a1=0.8 R_d=0.01 --dt 0.1 --samples 3e3 --seed {seed} -o {file}"
    )


def test_models_derive_and_generate(run, tmp_path):
    assert "second_order" in run("models") and "parameters: gain, wn, zeta, Q = 1, R_d" in run("models")
    assert "phi12 = h0" in run("derive second_order")
    assert run("derive tf --poles 3 --zeros 1 --format latex").startswith("\\documentclass")
    assert "delay" in run("derive K*exp(-L*s)/(tau*s+1) --u --format markdown")
    assert "only a*b can be determined" in run("derive a*b/(s+c)")
    run("generate first_order -o out")
    assert "sg_evaluate" in (tmp_path / "out" / "first_order.c").read_text()


def test_simulate_then_fit(run, tmp_path):
    simulate(run)
    found = json.loads(run("fit second_order a.csv --json --save fit.json"))
    assert (found["converged"], found["criterion"], found["samples"], found["diagnostics"]) == (
        True,
        "ipi",
        3000,
        [],
    )
    assert abs(found["params"]["a0"] - 9) < 4 * found["stderr"]["a0"] < 1.5
    assert np.abs(found["poles"]) == pytest.approx(np.array([[0.4, 2.97]] * 2), abs=0.1)
    assert json.loads((tmp_path / "fit.json").read_text())["format"]
    same = json.loads(run("fit c0/(s^2+a1*s+a0) a.csv --y 2 --t 1 --json --start a0=8 --fix R_d=0.01"))
    assert same["criterion"] == "ml" and same["params"]["a0"] == pytest.approx(
        found["params"]["a0"], rel=0.01
    )
    assert json.loads(run("fit second_order a.csv --json --bound a0=:8.2 --no-offset"))["params"]["a0"] == 8.2


def test_columns_named_like_the_models_signals(run):
    family = FAMILIES["dc_motor"]
    values = " ".join(f"{name}={value}" for name, value in family.theta.items())
    run(f"simulate dc_motor {values} --dt {family.dt} --samples 2000 --seed 1 -o motor.csv")
    assert json.loads(run("fit dc_motor motor.csv --json"))["params"]["J"] == pytest.approx(2e-5, rel=0.02)


def test_sunspots(run):
    found = json.loads(
        run("fit tf sunspots --poles 2 --zeros 1 --from 1749 --to 1924 --fix R_d=0 --criterion ml --json")
    )
    assert [found["params"]["a1"], found["params"]["a0"]] == pytest.approx([0.327, 0.357], abs=6e-4)
    assert found["loglike"] == pytest.approx(-730.98, abs=0.005)


def test_files_together_and_one_by_one(run, tmp_path):
    simulate(run), simulate(run, "b.npy", 2)
    assert json.loads(run("fit second_order a.csv b.npy --json"))["samples"] == 6000
    rows = list(csv.DictReader(run("fit second_order a.csv b.npy --each").splitlines()))
    assert [float(row["a0"]) for row in rows] == pytest.approx([9, 9], rel=0.1)
    assert [
        fit["samples"] for fit in json.loads(run("fit second_order a.csv b.npy --each --json"))["fits"]
    ] == [3000] * 2
    assert "absent.csv" in run("fit second_order absent.csv a.csv --each --save table.csv", status=2)
    assert len((tmp_path / "table.csv").read_text().splitlines()) == 3


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("fit second_order absent.csv", 2, "absent.csv"),
        ("fit secnd_order a.csv", 2, "did you mean 'second_order'"),
        ("fit second_order a.csv --y volts", 2, "volts"),
        ("fit second_order a.csv --start a0", 2, "NAME=NUMBER"),
        ("fit second_order a.csv --poles 2", 2, "go with the model `tf`"),
        ("fit second_order a.csv --save a.csv", 2, "will not be overwritten"),
        ("fit second_order a.csv --report no/such/page.html", 2, "folder does not exist"),
        ("fit second_order a.csv --fix Q=free", 1, "only c0^2*Q"),
        ("fit s^2/(s+1) sunspots", 2, "improper"),
        ("simulate second_order --dt 1 --samples 5 -o b.csv", 2, "no value is given for c0"),
        ("generate first_order -o a.csv", 2, "a.csv"),
    ],
)
def test_errors(run, line, status, words):
    simulate(run)
    assert words in run(line, status=status)


def test_a_warm_fit_imports_nothing_heavy(run):
    simulate(run)
    run("fit second_order a.csv")
    command = [sys.executable, "-X", "importtime", "-m", "symgen", "fit", "second_order", "a.csv"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip().split(".")[0] for line in done.stderr.splitlines()}
    assert "numpy" in loaded and not loaded & {"sympy", "jinja2", "scipy", "matplotlib", "pycparser"}
