"""The kernel and the SymPy expressions against values computed with 120 digits by other means."""

import json

import numpy as np
import pytest
import sympy as sp
from places import ROOT

import symgen

CASES = [("second_order", k) for k in range(13)] + [("higher_order", k) for k in range(7)]


@pytest.fixture(params=CASES, ids=lambda case: f"{case[0]}-{case[1]}")
def case(request):
    file, k = request.param
    return json.loads((ROOT / "tests" / "reference" / f"{file}.json").read_text())["cases"][k]


def model_of(case):
    return symgen.tf(poles=case["n"], zeros=case["m"])


def scales(case):
    """For each array, the factors that bring every state to the same size."""
    state, star = (np.sqrt(np.diag(np.array(case[key], float))) for key in ("Q_d", "P_star"))
    rows = np.linalg.norm(np.array(case["L_star"], float), axis=1)
    return {
        "Gamma": state,
        "Phi_d": state[:, None] / state,
        "Q_d": state[:, None] * state,
        "L_d": state[:, None],
        "M": 1 / state,
        "Phi_star": 1.0,
        "L_star": rows[:, None],
        "P_star": star[:, None] * star,
        "K_star": 1.0,
        "innovation_variance": 1.0,
    }


def check(case, key, found, parameter=None, tolerance=1e-9):
    scale = scales(case)[key]
    value = np.array(case[key], float) / scale
    wanted = np.array(case["d_" + key][parameter], float) / scale if parameter else value
    size = np.abs(wanted).max()
    if size == 0:
        size = np.abs(value).max() / abs(float(case["theta"][case["parameters"].index(parameter)]) or 1)
    error = np.abs(np.reshape(found, np.shape(case[key])) / scale - wanted).max() / size
    assert error < tolerance, (key, parameter, error)


def test_kernel(case):
    found = model_of(case).discretize(
        dict(zip(case["parameters"], map(float, case["theta"]))), float(case["T"])
    )
    for key in scales(case):
        check(case, key, getattr(found, key))
        for parameter in case["parameters"] if "d_" + key in case else ():
            check(case, key, getattr(found.d[parameter], key), parameter)


def real(matrix):
    return np.array(matrix.tolist(), complex).real


def near(case):
    """The case's values, moved by 1e-40 so that repeated poles are reached as a limit."""
    return {
        name: sp.Float(value, 150) + sp.Float("1e-40", 150) * int(name == "a0")
        for name, value in zip(case["parameters"], case["theta"])
    }


def test_sympy_steps(case):
    found = model_of(case).derive().evaluate(near(case), case["T"], digits=150)
    for key in ("Gamma", "Phi_d", "Q_d", "L_d", "M", "Phi_star", "L_star"):
        check(case, key, real(getattr(found.at, key)), tolerance=1e-14)
        for parameter in case["parameters"] if "d_" + key in case else ():
            check(case, key, real(getattr(found.d[parameter], key)), parameter, 1e-14)


@pytest.mark.parametrize(
    "case", [("second_order", 0), ("second_order", 8), ("higher_order", 2)], indirect=True
)
def test_whole_sympy_expressions(case):
    derivation = model_of(case).derive()
    values = {sp.Symbol(name): sp.Rational(value) for name, value in zip(case["parameters"], case["theta"])}
    values |= dict.fromkeys([derivation.T, derivation.t], sp.Rational(case["T"]))

    def number(matrix):
        return real(matrix.xreplace(values).evalf(30))

    check(case, "Phi_d", number(derivation.phi))
    check(case, "Q_d", number(derivation.Q_d))
    check(case, "Phi_star", number(derivation.d["a0"].Phi_star), "a0")
    check(case, "L_star", number(derivation.d["a1"].L_star), "a1")
