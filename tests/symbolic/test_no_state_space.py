"""Specs that can be used only in frequency: what is allowed, what is refused, and what they say of themselves."""

import numpy as np
import pytest

import symgen
from symgen.spec.schema import from_table


def model(equations, noise=None):
    table = {"outputs": ["y"], "inputs": {"u": {}}, "equations": equations, "parameters": {"a": {}, "b": {}}}
    return symgen.Model(
        from_table(table | {"noise": {"v": {"variance": "1"}} if noise is None else noise}, "test")
    )


@pytest.mark.parametrize(
    ("equations", "words"),
    [
        ({"y": "b*s^2/(s + a)*u + v"}, "improper"),
        ({"y": "u/(s^a + b) + v"}, "not rational in s"),
        ({"y": "u/(b + exp(-a*s)) + v"}, "delay in a denominator"),
        ({"x": "(u - exp(-a*s)*z)/s", "z": "b*x", "y": "x + v"}, "feedback loop"),
        ({"y": "a*exp(-b*s)*u"}, "has no noise"),
    ],
)
def test_what_needs_states_names_the_obstacle(equations, words):
    found, theta = model(equations), {"a": 1, "b": 1}
    assert words in found.kernel.facts.obstacle and found.kernel.facts.states == 0
    y, u = np.random.default_rng(0).normal(size=(2, 50))
    for use in (
        lambda: found.discretize(theta, 1),
        lambda: found.simulate(theta, dt=1, u=u),
        lambda: found.objective(y, u, dt=1)(theta),
        lambda: found.tracker(theta, 1),
        lambda: found.derive().F,
    ):
        with pytest.raises(symgen.SpecError, match=words):
            use()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("u*v", "not linear: u is multiplied by v"),
        ("u^2", "not linear: u is multiplied by u"),
        ("tanh(s*u)", "not linear: u stands in tanh"),
        ("s^u", "not linear: u stands in an exponent"),
        ("s/u", "not linear: it divides by u"),
        ("s", "must multiply a signal"),
        ("v/s", "cannot pass through dynamics"),
        ("u/(s - s)", "divides by zero"),
        ("u/((s + 1)^2 - s^2 - 2*s - 1)", "divides by zero"),
        ("(s - s)^a*u", "raises zero"),
        ("(-2)^s*u", "not a real number"),
        ("(1e200*s)^3*u", "within 1e-305 to 1e305"),
        ("exp(exp(exp(9 + s - s)))*u", "outside"),
        ("y", "gain of 1"),
        ("-sqrt(s)*u", "reaches no output"),
    ],
)
def test_bad_specs_are_still_refused(text, words):
    with pytest.raises(symgen.SpecError, match=words):
        model({"y": f"sqrt(s)*u + {text} + v"})


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("R0 + L*s + 1/(1/R1 + Y*s^alpha)", None),
        ("R*tanh(sqrt(tau*s))/sqrt(tau*s) + K/(1 + (tau*s)^n)", None),
        ("R0 + R1 + 1/(Y*s^alpha)", "R0 and R1 cannot be separated"),
        ("k*Y*s^alpha", "only k*Y can be determined"),
        ("K/sqrt(tau*s)", "only K^2/tau can be determined"),
        ("a*sqrt(s) + sqrt(b*s)", "a and b cannot be separated"),
        ("s^a*s^b", "a and b cannot be separated"),
    ],
)
def test_identifiability(text, words):
    sentences = symgen.tf(text, input=True).derive().identifiability
    assert words in sentences[0] if words else not sentences


@pytest.mark.parametrize("name", ["randles", "loudspeaker", "cantilever", "optical_trap", "lossy_line"])
def test_the_catalogue_is_identifiable(name):
    assert not symgen.load(name).derive().identifiability


@pytest.mark.parametrize(("text", "fixed"), [("K/s^alpha", 1), ("1/(1 + (tau*s)^n)", None)])
def test_the_intensity_of_a_spectrum_is_free_unless_a_gain_carries_it(text, fixed):
    parameters = symgen.tf(text).spec.parameters
    assert parameters[2].fixed == fixed and parameters[1].min == -np.inf


def test_a_named_rational_formula_keeps_its_state_space_form():
    named = model({"Z": "R + s", "R": "a*b", "y": "u/Z^2 + v"}).derive()
    assert named.F == model({"y": "u/(a*b + s)^2 + v"}).derive().F


def test_derive_shows_the_response_and_its_derivatives():
    derivation = symgen.tf("R + 1/(Y*s^alpha)", input=True).derive()
    text = str(derivation)
    assert "G_y_u = " in text and "dG_y_u/dR = 1" in text and "log(s)" in text and "Phi_d" not in text
    assert derivation.format("latex") and derivation.format("markdown")
    assert "dG_y_w/dc0" in str(symgen.load("second_order").derive())
