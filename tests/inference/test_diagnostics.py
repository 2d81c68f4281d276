"""Each diagnostic is raised by its own fault, and seldom by a correct model."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from families import FAMILIES
from scipy.signal import lfilter

import symgen
from symgen.inference.diagnostics import correlations, diagnose

LAG, SECOND = FAMILIES["delay_of_2.4_samples"], FAMILIES["second_order"]
TIMES = np.arange(2000) * 0.1


def fitted(family, *data, **options):
    return family.model.fit(*data, **{"start": family.theta, "threads": 1} | family.options | options)


def codes(fit):
    return {found.code for found in fit.diagnostics}


def message(fit, code):
    return next(str(found) for found in fit.diagnostics if found.code == code)


@pytest.mark.parametrize("name", ["second_order", "delay_of_2.4_samples", "dc_motor", "own_noise_filter"])
@pytest.mark.parametrize("layout", ["even", "gaps", "uneven", "runs"])
def test_a_correct_model_seldom_raises_any(name, layout):
    family, generator = FAMILIES[name], np.random.default_rng(0)
    steps = generator.uniform(0.5, 1.5, 600) if layout == "uneven" else np.ones(600)
    u = np.repeat(generator.normal(size=200), 3) if family.model.spec.inputs else None
    raised = 0
    for seed in range(100):
        runs = [
            family.model.simulate(family.theta, t=steps.cumsum() * family.dt, u=u, seed=[seed, run])
            for run in range(2 if layout == "runs" else 1)
        ]
        runs[0].y[generator.random(runs[0].y.shape) < 0.2 * (layout == "gaps")] = np.nan
        raised += bool(fitted(family, runs).diagnostics)
    assert raised <= 6  # the rate is about 2%


def test_a_missing_mode():
    y = FAMILIES["order_4_with_zeros"].record(TIMES * 3)[0]
    assert codes(fitted(SECOND, y, dt=0.3)) == {"not_white"}


def test_a_faint_drift_that_short_lags_do_not_show():
    record = LAG.model.simulate(LAG.theta, u=np.sign(np.sin(np.arange(20_000) / 7)), dt=0.1, seed=0)
    record.y[:, 0] += 0.004 * np.sin(np.arange(20_000) / 500)
    assert "means over" in message(fitted(LAG, record), "not_white")


def test_a_missing_part_of_the_response():
    y, u = LAG.record(TIMES)
    y[30:] += 0.01 * u[:-30]
    fit = fitted(LAG, y, u, dt=0.1)
    assert "at lag 30" in message(fit, "input_correlation")
    assert "feedback" not in codes(fit)


@pytest.mark.parametrize("gain", [0, 0.3])
def test_feedback(gain):
    generator, pole = np.random.default_rng(0), np.exp(-0.1 / 0.6)
    disturbance = lfilter([0.1], [1, -0.7], generator.normal(size=2000))
    u, y, x = 0.1 * generator.normal(size=2000), np.zeros(2000), 0.0
    for k in range(2, 2000):
        y[k] = x + disturbance[k]
        u[k] += gain * y[k - 1]
        x = pole * x - 1.7 * (1 - pole) * u[k - 2]
    assert ("feedback" in codes(fitted(LAG, y, u, dt=0.1))) == (gain > 0)


@pytest.mark.parametrize("family", [LAG, SECOND])
def test_outliers_are_counted_and_placed(family):
    y, u = family.record(TIMES)
    y[[300, 1234], 0] += np.array([1, 2]) * (0.3 if family is LAG else 2)
    runs = [symgen.Record(part, u, dt=0.1) for part in (family.record(TIMES)[0], y)]
    found = message(fitted(family, runs), "outliers")
    assert "2 places" in found and "sample 1234 of run 1" in found and 'loss="robust"' in found


def test_a_pole_near_nyquist_needs_no_data():
    theta = {"c0": 900, "a0": 900, "a1": 1, "R_d": 1}
    fit = fitted(SECOND, SECOND.system(theta).simulate(TIMES), dt=0.1, start=theta)
    assert [found.code for found in diagnose(replace(fit, data=None, snapshot=None))] == ["fast_pole"]


def test_a_pole_slower_than_the_record():
    theta, u = LAG.theta | {"tau": 500, "R_d": 1e-8}, LAG.record(TIMES)[1]
    fit = fitted(LAG, LAG.system(theta).simulate(TIMES, u, stationary=False), u, dt=0.1, start=theta)
    assert "lasts 0.4 of its time constant" in message(fit, "slow_pole")


@pytest.mark.parametrize("name", ["integrator", "pole_times_dt_of_50"])
def test_poles_that_were_not_estimated_pass(name):
    family = FAMILIES[name]
    assert not fitted(family, *family.record(TIMES), dt=0.1).diagnostics


@pytest.mark.parametrize("zero", [2.05, 4])
def test_a_pole_that_cancels_a_zero(zero):
    family = FAMILIES["feedthrough"]
    theta, u = family.theta | {"c0": zero, "c1": 1, "R_d": 1e-5}, family.record(TIMES)[1]
    fit = fitted(family, family.system(theta).simulate(TIMES, u, stationary=False), u, dt=0.1, start=theta)
    assert ("cancellation" in codes(fit)) == (zero < 3)


def test_rounding_is_not_judged():
    u = LAG.record(TIMES)[1]
    assert not fitted(LAG, LAG.system().response(TIMES, u), u, dt=0.1).diagnostics


def test_a_nonlinear_circuit_fails_its_residual_check(shared):
    record = symgen.read(shared / "data" / "rlc_step_waveforms.csv", t=1, u=2, y=3)
    assert "not_white" in codes(symgen.load("second_order_delay").fit(record, fixed={"L": 0}))


def test_correlations_against_plain_sums():
    family = FAMILIES["dc_motor"]
    y, u = family.record(np.arange(500) * family.dt)
    fit = fitted(family, y, u, dt=family.dt)
    e, u = y - fit.predict().mean, (u - u.mean())[:, 0]
    e, u = e / np.linalg.norm(e, axis=0), u / np.linalg.norm(u)
    found = correlations([fit.replay(fit.data[0])], lags=5)
    assert found.lags.tolist() == [*range(6)] and found.cross_lags.tolist() == [*range(-5, 6)]
    assert found.auto[3] == pytest.approx((e[3:] * e[:-3]).sum(axis=0), abs=1e-9)
    assert found.cross[5 + 2, :, 0] == pytest.approx(u[:-2] @ e[2:], abs=1e-9)
    assert found.cross[5 - 2, :, 0] == pytest.approx(u[2:] @ e[:-2], abs=1e-9)
    assert found.bound == pytest.approx(1.96 / 500**0.5, rel=1e-3)


def test_diagnostics_do_not_load_scipy():
    code = "import sys, symgen.inference.diagnostics; sys.exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
