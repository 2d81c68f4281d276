"""Choosing a transfer function's structure from the data."""

import json

import numpy as np
import pytest
from oracle import input_driven, noise_driven
from scipy.signal import lfilter, lsim

import symgen

TIMES = np.arange(3000) * 0.1
KEYS = "poles", "zeros", "delay", "disturbance"


def chosen(fit):
    (row,) = (row for row in fit.candidates if row["chosen"])
    return tuple(row[key] for key in KEYS)


@pytest.mark.parametrize(
    ("top", "bottom"),
    [([2], [1, 1.5]), ([9], [1, 0.8, 9]), ([2, 3], [1, 0.8, 9]), ([9, 4], [1, 2.8, 10.6, 18])],
)
def test_output_only(top, bottom):
    y = noise_driven(top, bottom, 1e-3).simulate(TIMES, seed=1)
    fit = symgen.identify(y, dt=0.1, max_poles=4, threads=1)
    assert chosen(fit) == (len(bottom) - 1, len(top) - 1, False, 0)
    assert (fit.criterion, fit.spec.name) == ("ml", f"tf_{len(bottom) - 1}_{len(top) - 1}")
    assert fit.params["a0"] == pytest.approx(bottom[-1], abs=4 * fit.stderr["a0"])


def test_the_table_of_candidates():
    y = noise_driven([9], [1, 0.8, 9], 1e-3).simulate(TIMES, seed=2)
    fit = symgen.identify(symgen.MDB([symgen.Record(part, dt=0.1) for part in np.split(y, 2)]), threads=2)
    rows = json.loads(json.dumps(fit.candidates, allow_nan=False))
    assert all(set(row) == {*KEYS, "loglike", "bic", "chosen", "error"} for row in rows)
    assert {row["poles"] for row in rows} == {1, 2, 3, 4}
    best = min((row for row in rows if not row["error"]), key=lambda row: row["bic"])
    assert (best["chosen"], best["bic"], best["loglike"]) == (True, fit.bic, fit.loglike)
    (other,) = (row for row in rows if (row["poles"], row["zeros"]) == (2, 1))
    assert other["bic"] == pytest.approx(
        symgen.tf(poles=2, zeros=1).fit(fit.data, criterion="ml").bic, abs=0.1
    )


@pytest.mark.parametrize(
    ("top", "bottom", "delay"), [([2], [1, 1.5], 0.74), ([-2, 9], [1, 0.8, 9], 0), ([0.5, 3], [1, 1.5], 0)]
)
def test_zeros_and_delay(top, bottom, delay):
    u = np.repeat(np.random.default_rng(0).normal(size=1000), 3)
    y = input_driven(top, bottom, 0.01, delay).simulate(TIMES, u, 1, False)
    fit = symgen.identify(y, u, dt=0.1, max_poles=2, max_disturbance=1, threads=1)
    assert chosen(fit) == (len(bottom) - 1, len(top) - 1, delay > 0, 0)
    assert fit.params.get("L", 0) == pytest.approx(delay, abs=0.01)


def closed_loop(rng):
    plant = input_driven([16], [1, 3, 8], 0)
    F, _, G, _ = plant.step(0.02)
    noise = lfilter([0.14], [1, -0.96], rng.standard_normal(5000)) + 0.03 * rng.standard_normal(5000)
    x, y, u = np.zeros(2), np.zeros(5000), np.repeat(rng.choice([-1.0, 1.0], 200), 25)
    for k in range(5000):
        y[k] = plant.C[0] @ x + noise[k]
        u[k] -= 1.5 * y[k]
        x = F @ x + G[:, 0] * u[k]
    return y, u


def test_a_plant_under_feedback_with_a_coloured_disturbance():
    y, u = closed_loop(np.random.default_rng(3))
    fit = symgen.identify(y, u, dt=0.02, max_poles=2, max_disturbance=1, threads=1)
    assert chosen(fit) == (2, 0, False, 1)
    for name, value in {"c0": 16, "a0": 8, "a1": 3}.items():
        assert abs(fit.params[name] - value) < 3 * fit.stderr[name] < 0.4 * value


@pytest.mark.parametrize(
    ("y", "options", "error", "words"),
    [
        (np.eye(50, 2), {}, symgen.DataError, "one output"),
        (np.arange(50.0), {"start": {"a0": 1}}, symgen.SpecError, "no start"),
        (np.arange(50.0), {"max_poles": 0}, symgen.SpecError, "max_poles"),
        (np.arange(50.0), {"treads": 1}, symgen.SpecError, "threads"),
        (np.ones(50), {}, symgen.DataError, "constant"),
        (np.arange(3.0), {}, symgen.DataError, "too short"),
    ],
)
def test_bad_input(y, options, error, words):
    with pytest.raises(error, match=words):
        symgen.identify(y, dt=1.0, **options)


def test_the_controller_is_not_taken_for_the_plant():
    """With more poles allowed, an interpolated input could fit the controller's action within one sample."""
    y, u = closed_loop(np.random.default_rng(0))
    fit = symgen.identify(y, u, dt=0.02, max_poles=3, max_disturbance=1, threads=1)
    assert (chosen(fit), fit.holds) == ((2, 0, False, 1), {"u": "zoh"})


def test_a_lead_under_a_white_input():
    rng = np.random.default_rng(12)
    u = rng.normal(size=5000)
    y = lsim(([1, 2], [1, 8]), u, np.arange(5000) * 0.02)[1] + 0.01 * rng.normal(size=5000)
    fit = symgen.identify(y, u, dt=0.02, max_poles=2, max_disturbance=1, threads=1)
    assert chosen(fit) == (1, 1, False, 0)
    assert fit.poles == pytest.approx([-8], rel=0.01)
