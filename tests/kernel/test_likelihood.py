"""Every family's likelihood and gradient against a dense Gaussian, under every kind of sampling."""

from functools import reduce

import numpy as np
import oracle
import pytest
from families import FAMILIES

import symgen


def sampled(family, sampling):
    """Times, data, and the keywords that give the times to symgen."""
    rng, count = np.random.default_rng(5), 70
    t = np.arange(count) * family.dt
    if sampling == "uneven":
        steps = rng.exponential(family.dt, count)
        steps *= family.dt / np.median(steps[1:])
        t = np.cumsum(steps) - steps[0]
    if sampling == "grid":
        t = np.r_[0, np.sort(rng.choice(np.arange(1, 2 * count), count - 1, replace=False))] * family.dt
    y, u = family.record(t)
    y += 0.3
    yerr = None
    if sampling == "gaps":
        y[rng.random(y.shape) < 0.2] = y[30:40] = np.nan
    if sampling == "yerr":
        yerr = rng.uniform(0.02, 0.2, y.shape) * y.std(axis=0)
    return t, y, u, yerr, {"t": t} if sampling in ("uneven", "grid") else {"dt": family.dt}


@pytest.mark.parametrize("sampling", ["even", "gaps", "yerr", "grid", "uneven"])
@pytest.mark.parametrize("name", FAMILIES)
def test_value_and_gradient(name, sampling):
    family = FAMILIES[name]
    t, y, u, yerr, times = sampled(family, sampling)
    cost = family.model.objective(y, u=u, yerr=yerr, **times, **family.options)
    offsets = [f"{output}_offset" for output in family.model.spec.outputs]
    theta = family.theta | {offset: 0.25 * (offset in cost.names) for offset in offsets}

    def dense(values):
        levels = np.array([values[offset] for offset in offsets])
        return -family.system(values).loglike(t, y, u, levels, not family.free_start, yerr)

    found = cost(theta)
    assert found.value == pytest.approx(dense(theta), abs=1e-8, rel=1e-10)
    sizes = np.array([abs(theta[key]) * (1e-6 if key == "L" else 1e-3) for key in cost.names])
    slope = oracle.gradient(dense, theta, cost.names, sizes)
    noise = 1e-9 / sizes + 1e-7 * np.sqrt(np.diag(found.gauss_newton))  # of the oracle's differences
    assert (np.abs(found.gradient - slope) < noise + 1e-6 * np.abs(slope)).all(), (found.gradient, slope)


@pytest.mark.parametrize("name", ["second_order", "order_4_with_zeros", "two_channels"])
def test_constant_initial_state(name):
    family = FAMILIES[name]
    t, y, _, _, times = sampled(family, "even")
    cost = family.model.objective(y, **times, initial="estimate", offset=False)

    def dense(values):
        return -family.system(values).loglike(t, y, stationary=False)

    found = cost(family.theta)
    assert found.value == pytest.approx(dense(family.theta), abs=1e-8)
    sizes = [1e-3 * abs(family.theta[key]) for key in cost.names]
    assert found.gradient == pytest.approx(oracle.gradient(dense, family.theta, cost.names, sizes), rel=1e-6)


@pytest.mark.parametrize("origin", [0, 1.7e9])
def test_extreme_times(origin):
    """Times 1e-9 apart, repeated times, a gap of 1000 time constants, and epoch-sized times."""
    family = FAMILIES["second_order"]
    steps = np.random.default_rng(1).exponential(0.1, 60)
    steps[[5, 20, 21, 40]] = 1e-9, 0, 0, 2500
    t = origin + np.cumsum(steps)
    y, _ = family.record(t - t[0])
    found = family.model.objective(y, t=t)(family.theta)
    assert found.value == pytest.approx(-family.system().loglike(t - t[0], y), abs=1e-8)


@pytest.mark.parametrize("name", ["first_order", "second_order", "order_4_with_zeros"])
def test_no_sample_noise(name):
    family = FAMILIES[name]
    theta, t = family.theta | {"R_d": 0.0}, np.arange(60) * 0.4
    y = family.system(theta).simulate(t)
    found = family.model.objective(y, dt=0.4, fixed={"R_d": 0})(theta)
    assert found.value == pytest.approx(-family.system(theta).loglike(t, y), abs=1e-8)


def test_many_zeros_far_below_the_fastest_pole():
    """One unfactored section over three decades equals the same response as a sum of modes."""
    wn, zeta = np.geomspace(1e-3, 1.5, 6), 0.05
    sections = [[1, 2 * zeta * w, w * w] for w in wn]
    bottom = reduce(np.polymul, sections)
    top = sum(w * w * reduce(np.polymul, sections[:k] + sections[k + 1 :]) for k, w in enumerate(wn))
    theta = {f"a{k}": a for k, a in enumerate(bottom[:0:-1])} | {f"c{k}": c for k, c in enumerate(top[::-1])}
    t, u = np.arange(1500.0), np.random.default_rng(0).normal(size=1500) + 1
    response = sum(
        oracle.input_driven([w * w], section, 0).response(t, u) for w, section in zip(wn, sections)
    )
    model = symgen.tf(poles=12, zeros=10, input=True, hold="zoh")
    assert model.simulate(theta | {"R_d": 0}, dt=1, u=u).y == pytest.approx(response, abs=1e-9)


def test_feedthrough_with_many_zeros():
    top, bottom = np.poly([-1, -2, -3, 4]) * 0.7, np.poly([-0.5, -1.5, -2.5, -6])
    theta = {f"a{k}": a for k, a in enumerate(bottom[:0:-1])} | {f"c{k}": c for k, c in enumerate(top[::-1])}
    t, u = np.arange(80) * 0.1, np.random.default_rng(0).normal(size=80)
    system = oracle.input_driven(top, bottom, 0.1)
    y, model = system.simulate(t, u), symgen.tf(poles=4, zeros=4, input=True, hold="zoh")
    found = model.objective(y, u=u, dt=0.1)(theta | {"R_d": 0.1})
    assert found.value == pytest.approx(-system.loglike(t, y, u, stationary=False), abs=1e-8)
    found = model.discretize(theta | {"R_d": 0.1}, 0.1).F
    assert found == pytest.approx(system.A.T[::-1, ::-1])  # the observer form
