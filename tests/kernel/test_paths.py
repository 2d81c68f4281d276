"""Filtering, prediction, smoothing and simulation against dense Gaussian conditioning."""

import numpy as np
import pytest
from families import FAMILIES

import symgen


def fitted(family, y, u, times):
    """A fit that has nothing left to estimate but the initial state."""
    options = family.options | {"fixed": family.theta, "offset": False, "criterion": "ml"}
    return family.model.fit(y, u=u, **times, **options, initial="stationary")


@pytest.mark.parametrize("uneven", [False, True])
@pytest.mark.parametrize("name", ["second_order", "two_channels", "own_noise_filter"])
def test_against_dense_conditioning(name, uneven):
    family, rng, count = FAMILIES[name], np.random.default_rng(2), 150
    t = np.r_[0, np.cumsum(rng.exponential(family.dt, count - 1))] if uneven else np.arange(count) * family.dt
    y, u = family.record(t)
    y[[3, 120, 121], 0] = np.nan
    fit, system = fitted(family, y, u, {"t": t} if uneven else {"dt": family.dt}), family.system()
    outputs, (cov, _), mean = y.shape[1], system.moments(t, True), system.response(t, u)
    signal, e = cov - np.kron(np.eye(count), system.R), (y - mean).ravel()
    time = np.repeat(np.arange(count), outputs)
    for path, lag in (fit.filter(), 0), (fit.predict(), 1), (fit.predict(5), 5), (fit.smooth(), -count):
        assert path.states.shape == (count, family.model.kernel.facts.states)
        for k in (0, 3, 4, 5, 110, 121, 124, count - 1):
            known, own = (time <= k - lag) & ~np.isnan(e), time == k
            weights = np.linalg.solve(cov[np.ix_(known, known)], signal[np.ix_(known, own)])
            variance = (cov if lag > 0 else signal)[np.ix_(own, own)] - signal[np.ix_(own, known)] @ weights
            assert path.mean[k] == pytest.approx(mean[k] + e[known] @ weights, abs=1e-9)
            assert path.std[k] == pytest.approx(np.sqrt(np.diag(variance)), abs=1e-9)


@pytest.mark.parametrize("name", ["second_order", "two_channels", "own_noise_filter"])
def test_resting_gains_change_nothing(name):
    """A yerr of 0 keeps the gains moving."""
    family = FAMILIES[name]
    y, u = family.record(np.arange(6000) * family.dt)
    y[[2000, 4000, 4001], 0] = np.nan
    resting, moving = (
        fitted(family, y, u, {"dt": family.dt, "yerr": yerr}).smooth()
        for yerr in (None, 0 * np.nan_to_num(y))
    )
    for found, wanted in zip(resting, moving):
        assert np.abs(found - wanted).max() < 1e-10 * np.abs(wanted).max()


@pytest.mark.parametrize("name", ["interpolated_delay", "feedthrough", "dc_motor"])
def test_simulation_without_noise_is_the_response(name):
    family = FAMILIES[name]
    t = np.arange(200) * family.dt
    y, u = family.record(t)
    found = fitted(family, y, u, {"dt": family.dt}).simulate()
    assert found.y == pytest.approx(family.system().response(t, u), abs=1e-10)


@pytest.mark.parametrize("name", ["second_order", "common_sample_noise"])
def test_simulation_has_the_covariance_of_the_model(name):
    family, t = FAMILIES[name], np.array([0, 0.1, 0.15, 0.6])
    draws = np.array([family.model.simulate(family.theta, t=t, seed=seed).y.ravel() for seed in range(3000)])
    cov, _ = family.system().moments(t, True)
    white = np.linalg.solve(np.linalg.cholesky(cov), draws.T)
    assert white @ white.T / len(draws) == pytest.approx(np.eye(len(cov)), abs=0.1)


def test_simulation_is_seeded_and_seamless():
    family = FAMILIES["second_order"]
    long = family.model.simulate(family.theta, n=200_000, dt=0.1, seed=4)
    assert np.array_equal(long.y[:50], family.model.simulate(family.theta, n=50, dt=0.1, seed=4).y)
    path = fitted(family, long.y, None, {"dt": 0.1}).predict()
    assert np.abs((long.y - path.mean) / path.std).max() < 5.5
    with pytest.raises(symgen.SpecError, match="no value is given for a1"):
        family.model.simulate({"c0": 1, "a0": 1, "R_d": 1}, n=5, dt=1)
