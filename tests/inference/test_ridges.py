"""A ridge that only the data cause costs the parameters on it, and nothing else."""

import math
import pickle

import numpy as np
import pytest
from families import FAMILIES, spec
from numpy.random import default_rng

import symgen

STEPS = np.repeat(default_rng(0).normal(size=200), 4)


def two_paths(weights, gains="a*(u1 + b^2*u2)", names="a b", **options):
    model = spec({"y": f"{gains}/(tau*s + 1) + v"}, {"v": "R"}, f"{names} tau R", ("u1", "u2"))
    theta = {"a": 1.3, "b": 0.2, "tau": 0.5, "R": 1e-4}
    u = np.outer(STEPS, weights)
    return model.fit(model.simulate(theta, u=u, dt=0.1, seed=0), **options)


@pytest.mark.parametrize("start", [None, {"a": 1, "b": 0.3, "tau": 0.4, "R": 1}])
def test_a_product_is_named_with_its_error(start):
    fit = two_paths((0, 1), start=start)
    alone = spec({"y": "c*u/(tau*s + 1) + v"}, {"v": "R"}, "c tau R", "u").fit(fit.data[0].y, STEPS, dt=0.1)
    assert fit.undetermined == ["a", "b"] and fit.stderr["a"] == math.inf
    assert fit.combinations == {"a*b^2": pytest.approx((alone.params["c"], alone.stderr["c"]), rel=1e-3)}
    assert fit.stderr["tau"] == pytest.approx(alone.stderr["tau"], rel=1e-3)
    assert fit.interval("a") == (0, math.inf)
    assert fit.diagnostics[0].code == "undetermined" and "a*b^2 = 0.05" in fit.diagnostics[0].message
    assert fit.summary().count("not determined") == 2
    low, high = fit.response_band(0.1)
    assert abs(high[0, 1] / low[0, 1]) < 1.1


@pytest.mark.parametrize("names", ["-a -b", "a b"])
def test_a_sum_is_named(names):
    fit = two_paths((1, 2), "(a*u1 + b*u2)", names)
    assert fit.undetermined == ["a", "b"]
    ((name, (value, error)),) = fit.combinations.items()
    assert name == "a + 2*b" and abs(value - 1.7) < 4 * error < 0.01


def test_an_input_that_never_moves_beside_one_that_does():
    fit = two_paths((1, 0))
    assert fit.undetermined == ["b"] and fit.params["a"] == pytest.approx(1.3, abs=4 * fit.stderr["a"])


def test_a_ridge_is_saved(tmp_path):
    fit = two_paths((0, 1))
    loaded = symgen.load_fit(fit.save(tmp_path / "fit.json"))
    assert (loaded.stderr, loaded.combinations) == (fit.stderr, fit.combinations)
    assert loaded.summary() == fit.summary() and fit.to_dict()["undetermined"] == ["a", "b"]


def test_ipi_cannot_share_out_noise_between_outputs_that_have_no_noise_model():
    motor = FAMILIES["dc_motor"]
    y, u = motor.record(np.arange(500) * motor.dt)
    fit = motor.model.fit(y, u, dt=motor.dt, start=motor.theta, hold="zoh", criterion="ipi")
    assert fit.undetermined == ["R_i", "R_omega"] and 'criterion="ml"' in fit.diagnostics[0].message


def test_a_pole_that_ran_away_is_named():
    record = symgen.tf("K/(s + a)", input=True).simulate(
        {"K": 1, "a": 2, "R_d": 1e-6}, dt=0.1, u=STEPS, seed=1
    )
    model = symgen.tf("K*(s + b)/((s + a)*(s + c))", input=True, hold="zoh")
    start = {"K": 1, "a": 2, "b": 1e4, "c": 1e4, "R_d": 1e-6}
    fit = model.fit(record, start=start, bounds={"c": (1e3, None)}, max_iter=300)
    assert {"b", "c"} <= set(fit.undetermined) and "too fast for these samples" in fit.diagnostics[0].message
    assert abs(fit.params["a"] - 2) < 4 * fit.stderr["a"] < 0.01


@pytest.mark.parametrize("seed", range(8))
def test_a_lag_too_fast_to_show_leaves_the_delay(seed):
    u = np.convolve(default_rng(seed).normal(size=600), np.hanning(9), "same")
    y = 2 * np.interp(np.arange(600) - 7.4, np.arange(600), u) + 0.02 * default_rng(seed + 9).normal(size=600)
    fit = symgen.load("first_order_delay").fit(y, u, dt=1, hold="foh")
    assert set(fit.undetermined) <= {"tau"} and fit.stderr["L"] < fit.params["L"] / 3
    assert fit.params["residence_time"] == pytest.approx(7.4, abs=0.02)


def test_a_gain_that_the_initial_state_absorbs():
    t = np.arange(-2, 60) * 0.2
    y = np.where(t >= 0, 5 * np.exp(-0.3 * t), np.nan) + 0.02 * default_rng(0).normal(size=len(t))
    fit = symgen.tf("K/(s + a)", input=True, hold="zoh").fit(y, 1.0 * (t < -0.3), dt=0.2, offset=False)
    assert fit.undetermined == ["K"] and abs(fit.params["a"] - 0.3) < 4 * fit.stderr["a"] < 0.01


@pytest.mark.parametrize("seed", range(3))
def test_a_light_heater_leaves_the_heat_loss(seed):
    equations = {
        "Ti": "(H*(Ta - Ti) + (Th - Ti)/Rh + Ci*w)/(Ci*s)",
        "Th": "((Ti - Th)/Rh + P)/(Ch*s)",
        "y": "Ti + v",
    }
    model = spec(equations, {"w": "q^2", "v": "r^2"}, "H Ci Rh Ch q r", ("Ta", "P"))
    u = np.c_[3 * np.sin(np.arange(1700) / 46), 5.0 * np.repeat(default_rng(1).integers(0, 2, 34), 50)]
    truth = {"H": 0.2, "Ci": 1.1, "Rh": 130, "Ch": 1e-3, "q": 0.05, "r": 0.01}
    fit = model.fit(model.simulate(truth, u=u, dt=1 / 12, seed=seed))
    assert abs(fit.params["H"] - 0.2) < 4 * fit.stderr["H"] < 0.04 and set(fit.undetermined) <= {"Rh", "Ch"}


def test_a_failed_fit_can_be_printed_and_plotted(tmp_path):
    family = FAMILIES["second_order"]
    y = family.record(np.arange(500) * family.dt)[0]
    with pytest.raises(symgen.FitError) as caught:
        family.model.fit(y, dt=family.dt, start={"c0": 1, "a0": 90, "a1": 5, "R_d": 1}, max_iter=1)
    fit = pickle.loads(pickle.dumps(caught.value)).fit
    assert not fit.converged and fit.params["a0"] == caught.value.last["a0"]
    assert "NOT CONVERGED" in fit.summary() and fit.diagnostics[0].code == "not_converged"
    assert fit.plot().axes and not symgen.load_fit(fit.save(tmp_path / "fit.json")).converged
