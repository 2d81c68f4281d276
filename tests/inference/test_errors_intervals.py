"""Intervals from the standard error, and profile intervals against a dense likelihood."""

import math
from dataclasses import replace

import numpy as np
import pytest
from families import FAMILIES
from scipy import optimize, stats
from scipy.signal import lfilter

import symgen
from symgen.lti.series import critical

FIRST, LAG = FAMILIES["first_order"], FAMILIES["delay_of_2.4_samples"]
TIMES = np.arange(120) * FIRST.dt


@pytest.fixture(scope="module")
def short():
    y = FIRST.record(TIMES, seed=2)[0]
    return FIRST.model.fit(y, dt=FIRST.dt, start=FIRST.theta, offset=False, initial="stationary")


@pytest.fixture(scope="module")
def long():
    return LAG.model.fit(*LAG.record(np.arange(2000) * LAG.dt), dt=LAG.dt, start=LAG.theta, hold="zoh")


@pytest.mark.parametrize("freedom", [10, 100, 10_000])
@pytest.mark.parametrize("chance", [0.3, 0.05, 1e-4])
def test_student_quantiles(chance, freedom):
    assert critical(chance, freedom) == pytest.approx(stats.t.isf(chance / 2, freedom), rel=0.01)


def test_the_profile_ends_where_the_dense_likelihood_has_fallen_enough(short):
    def cost(logs, a0=None):
        theta = dict(zip(("c0", "R_d", "a0"), np.exp(logs))) | ({"a0": a0} if a0 else {})
        return -FIRST.system(theta).loglike(TIMES, short.data[0].y)

    start = np.log([short.params[name] for name in ("c0", "R_d", "a0")])
    best = optimize.minimize(cost, start).fun
    expected = stats.t.isf(0.05, 117) ** 2 * 120 / 117 / 2
    assert short.criterion == "ipi"  # the profile is of the likelihood all the same
    for end in short.profile("a0", 0.9):
        assert optimize.minimize(cost, start[:2], (end,)).fun - best == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(("method", "tolerance"), [("interval", 1e-9), ("profile", 3e-3)])
def test_a_time_constant_and_its_pole_have_the_same_interval(short, method, tolerance):
    low, high = getattr(short, method)("a0")
    assert low > 0
    assert getattr(short, method)("tau") == pytest.approx((1 / high, 1 / low), rel=tolerance)


def test_both_intervals_agree_on_a_long_record(long):
    for name, error in long.stderr.items():
        plain = long.params[name] + 1.96 * error * np.array([-1, 1])
        assert long.interval(name) == pytest.approx(plain, abs=0.1 * error)
        assert long.profile(name) == pytest.approx(plain, abs=0.15 * error)


def test_the_profile_widens_under_a_coloured_disturbance(long):
    record = long.data[0]
    y = record.y[:, 0] + lfilter([0.03], [1, -0.9], np.random.default_rng(0).normal(size=len(record)))
    fit = LAG.model.fit(y, record.u, dt=LAG.dt, start=LAG.theta, hold="zoh")
    assert fit.profile("K") == pytest.approx(fit.interval("K"), abs=0.1 * fit.stderr["K"])


def test_bounds_limit_both_intervals(long):
    value, error = long.params["tau"], long.stderr["tau"]
    for shift in (-1, 0.5):
        start, floor = LAG.theta | {"tau": 0.7}, value + shift * error
        fit = LAG.model.fit(long.data[0], start=start, hold="zoh", bounds={"tau": (floor, None)})
        low, high = fit.interval("tau")
        assert low == pytest.approx(floor, rel=1e-12)
        assert math.isnan(high) == (shift > 0) == bool(fit.on_bound)
        reach = math.hypot(1.96, max(shift, 0)) * error
        assert fit.profile("tau") == pytest.approx((floor, value + reach), abs=0.05 * error)
        assert fit.profile("corner")[1] == pytest.approx(1 / (2 * math.pi * floor), abs=0.01 * error)


def test_a_record_too_short_for_its_time_constant_gives_no_upper_end():
    y = FIRST.system(FIRST.theta | {"a0": 0.01}).simulate(TIMES, seed=1)
    fit = FIRST.model.fit(y, dt=FIRST.dt, start=FIRST.theta, initial="estimate", offset=False)
    assert fit.profile("a0")[0] == 0
    assert fit.profile("tau")[1] == math.inf


def test_a_fixed_parameter_is_its_own_interval(short):
    assert short.interval("Q") == short.profile("Q") == (1, 1)


def test_each_run_has_its_own_offset(long):
    record = long.data[0]
    runs = [record, symgen.Record(record.y[:500] + 3, record.u[:500], dt=LAG.dt)]
    fit = LAG.model.fit(runs, start=LAG.theta, hold="zoh")
    for name in ("y_offset", "y_offset[1]"):
        assert fit.profile(name) == pytest.approx(fit.interval(name), abs=0.05 * fit.stderr[name])


def test_a_fit_without_data_needs_the_same_data(long):
    bare = replace(long, data=None)
    assert bare.profile("K", data=long.data[0]) == long.profile("K")
    with pytest.raises(symgen.DataError, match="holds no data"):
        bare.profile("K")
    with pytest.raises(symgen.DataError, match="records that were fitted"):
        bare.profile("K", data=long.data[0][:100])


@pytest.mark.parametrize("method", ["interval", "profile"])
def test_bad_arguments(long, method):
    with pytest.raises(symgen.SpecError, match="did you mean 'tau'"):
        getattr(long, method)("Tau")
    with pytest.raises(symgen.SpecError, match="between 0 and 1"):
        getattr(long, method)("tau", 95)
