"""The robust loss finds additive outliers, and then gives the fit that the good samples give."""

from dataclasses import replace

import numpy as np
import pytest
from families import FAMILIES

import symgen

LAG, SECOND = FAMILIES["delay_of_2.4_samples"], FAMILIES["second_order"]


def fitted(family, y, u=None, **options):
    given = {"dt": family.dt, "start": family.theta, "threads": 1} | family.options | options
    return family.model.fit(y, u, **given)


def spoilt(family, share, size=(2, 10)):
    """Outputs with one-sided outliers, the inputs, and where the outliers are."""
    y, u = family.record(np.arange(2000) * family.dt)
    generator = np.random.default_rng(1)
    wild = generator.random(y.shape) < share
    return y + wild * y.std(axis=0) * generator.uniform(*size, y.shape), u, wild


def assert_close(fit, reference, names):
    for name in names:
        assert abs(fit.params[name] - reference.params[name]) < 0.5 * reference.stderr[name], name
        assert fit.stderr[name] == pytest.approx(reference.stderr[name], rel=0.1), name


@pytest.mark.parametrize(
    ("name", "share"),
    [("second_order", 0.05), ("delay_of_2.4_samples", 0.2), ("dc_motor", 0.05), ("own_noise_filter", 0.05)],
)
def test_outliers_do_not_bias_the_fit(name, share):
    family = FAMILIES[name]
    y, u, wild = spoilt(family, share)
    before = y.copy()
    fit = fitted(family, y, u, loss="robust")
    assert_close(fit, fitted(family, np.where(wild, np.nan, y), u), family.theta)
    rejected = np.isnan(fit.data[0].y)
    assert (rejected != wild).sum() <= 2
    assert f"left out {rejected.sum()} of {y.size} values" in fit.notes[-1]
    assert fit.settings["loss"] == "robust"
    assert np.array_equal(y, before)


def test_outliers_that_hide_in_the_signal():
    y, _, wild = spoilt(SECOND, 0.02, (1.2, 1.5))
    reference = fitted(SECOND, np.where(wild, np.nan, y))
    assert fitted(SECOND, y).params["R_d"] > 2 * reference.params["R_d"]
    assert_close(fitted(SECOND, y, loss="robust"), reference, SECOND.theta)


@pytest.mark.parametrize("family", [LAG, SECOND])
def test_a_loggers_code_for_no_value_alone_and_in_a_burst(family):
    y, u, wild = spoilt(family, 0)
    wild[[0, 700, 701, 702, 703, 704, 1500, -1]] = True
    fit = fitted(family, np.where(wild, -9999, y), u, loss="robust")
    assert_close(fit, fitted(family, np.where(wild, np.nan, y), u), family.theta)


def test_a_model_with_no_sample_noise():
    theta = SECOND.theta | {"R_d": 0}
    y = SECOND.system(theta).simulate(np.arange(2000) * SECOND.dt)
    y[50::100] += 0.5
    fit = fitted(SECOND, y, fixed={"R_d": 0}, loss="robust")
    y[50::100] = np.nan
    assert_close(fit, fitted(SECOND, y, fixed={"R_d": 0}), ("c0", "a0", "a1"))


def test_rounding_in_a_quiet_step_test_is_no_outlier():
    u = (np.arange(1000) > 100) * 1.0
    y = np.round(LAG.system().response(np.arange(1000) * LAG.dt, u) * 50) / 50
    y[600] += 0.2
    assert np.flatnonzero(np.isnan(fitted(LAG, y, u, loss="robust").data[0].y)).tolist() == [600]


def test_clean_data_give_the_ordinary_fit():
    y = spoilt(SECOND, 0)[0]
    fit = fitted(SECOND, y, loss="robust")
    assert fit.params == fitted(SECOND, y).params
    assert fit.notes[-1] == "The robust loss found no outliers."


def test_runs_with_gaps_error_bars_and_uneven_times():
    generator, runs = np.random.default_rng(0), []
    for run in range(2):
        t, yerr = np.cumsum(generator.uniform(0.05, 0.15, 800)), np.where(np.arange(800) % 9, 0.05, 2.0)
        runs.append(SECOND.model.simulate(SECOND.theta, t=t, yerr=yerr, seed=run))
        runs[-1].y[5::50] = np.nan
    runs[1].y[[100, 400]] += 3
    fit = SECOND.model.fit(runs, start=SECOND.theta, loss="robust")
    assert "samples 100 of run 1, 400 of run 1;" in fit.notes[-1]


def test_the_profile_of_a_loaded_fit_leaves_out_the_same_samples():
    y, u, _ = spoilt(LAG, 0.05)
    fit = fitted(LAG, y, u, loss="robust")
    again = replace(fit, data=None).profile("K", data=symgen.Record(y, u, dt=LAG.dt))
    assert again == pytest.approx(fit.profile("K"), rel=1e-6)


def test_bad_input():
    y = spoilt(SECOND, 0)[0]
    with pytest.raises(symgen.SpecError, match="unknown loss 'huber'"):
        fitted(SECOND, y, loss="huber")
    with pytest.raises(symgen.SpecError, match="belongs to fit"):
        SECOND.model.objective(y, dt=0.1, loss="robust")
    y[7] = np.inf
    with pytest.raises(symgen.DataError, match=r"y\[7\] is infinite"):
        fitted(SECOND, y, loss="robust")
