"""Lanes, threads and the steady filter give the plain serial filter's result, to rounding."""

import numpy as np
import pytest
from families import FAMILIES

import symgen
from symgen.kernel import runs


def both(model, theta, y, tolerance=1e-9, **options):
    cost = model.objective(y, **options)
    fast = cost(theta)
    cost.objective = cost.objective.but(serial=True)
    serial = cost(theta)
    assert np.isfinite(serial.value)
    assert fast.value == pytest.approx(serial.value, rel=1e-11, abs=1e-9)
    size = np.sqrt(np.abs(np.diag(serial.gauss_newton))) + np.abs(serial.gradient)
    assert (np.abs(fast.gradient - serial.gradient) <= tolerance * size + 1e-10).all()
    return fast, serial


@pytest.mark.parametrize("name", ["second_order", "three_modes", "two_channels", "own_noise_filter"])
def test_every_length(name):
    family = FAMILIES[name]
    y, u = family.record(np.arange(1200) * family.dt)
    for count in [*range(1, 300), 511, 512, 513, 1200]:
        inputs = None if u is None else u[:count]
        both(
            family.model,
            family.theta,
            y[:count],
            u=inputs,
            dt=family.dt,
            initial="stationary",
            **family.options,
        )


@pytest.mark.parametrize("name", ["first_order", "second_order", "order_4_with_zeros", "three_modes"])
def test_ipi_every_length(name):
    family = FAMILIES[name]
    y, _ = family.record(np.arange(3000) * family.dt)
    for count in [*range(30, 150), 3000]:
        fast, serial = both(family.model, family.theta, y[:count], dt=family.dt, criterion="ipi")
        size = np.sqrt(np.diag(serial.gauss_newton))
        assert fast.gauss_newton / size / size[:, None] == pytest.approx(
            serial.gauss_newton / size / size[:, None], abs=1e-7
        )


@pytest.mark.parametrize("name", ["interpolated_delay", "feedthrough", "integrator", "feedback"])
def test_output_error_matrix(name):
    family = FAMILIES[name]
    y, u = family.record(np.arange(5000) * family.dt)
    fast, serial = both(family.model, family.theta, y, u=u, dt=family.dt, **family.options)
    size = np.sqrt(np.diag(serial.gauss_newton))
    assert fast.gauss_newton / size / size[:, None] == pytest.approx(
        serial.gauss_newton / size / size[:, None], abs=1e-8
    )


@pytest.mark.parametrize("criterion", ["ml", "ipi"])
def test_memory_longer_than_the_record(criterion):
    model, theta = symgen.load("oscillator"), {"gain": 1e-3, "wn": 1, "zeta": 1e-5, "R_d": 1}
    y = model.simulate(theta, n=20_000, dt=0.05, seed=1).y
    both(model, theta, y, dt=0.05, criterion=criterion)


@pytest.mark.parametrize("sampling", ["even", "ipi", "gaps", "uneven", "float32"])
@pytest.mark.parametrize("name", ["second_order", "two_channels"])
def test_threads(name, sampling):
    family, count = FAMILIES[name], 700_001 if name == "second_order" and sampling != "uneven" else 60_001
    t = np.cumsum(np.random.default_rng(0).exponential(family.dt, count))
    times = {"t": t} if sampling == "uneven" else {"dt": family.dt}
    y = family.model.simulate(family.theta, n=count, seed=2, **times).y
    if sampling == "gaps":
        y[[0, 5000, 5001, 5300, count // 2, count - 1], 0] = y[20_000:23_000] = np.nan
    y = y.astype(np.float32) if sampling == "float32" else y
    both(family.model, family.theta, y, **times, threads=3, criterion="ipi" if sampling == "ipi" else "ml")


@pytest.mark.parametrize("seed", range(12))
def test_random_systems(seed):
    """Poles up to four decades apart, from fast sampling to beyond the Nyquist frequency."""
    rng = np.random.default_rng(seed)
    wn, zeta = (
        np.exp(rng.uniform(np.log(1e-3), np.log(5), 3)),
        np.exp(rng.uniform(np.log(0.01), np.log(3), 3)),
    )
    bottom = np.polymul(
        np.polymul(*([1, 2 * z * w, w * w] for w, z in zip(wn[:2], zeta))),
        [1, 2 * zeta[2] * wn[2], wn[2] ** 2],
    )
    model = symgen.tf(poles=6, zeros=0)
    theta = {f"a{k}": a for k, a in enumerate(bottom[:0:-1])} | {"c0": bottom[-1], "R_d": 1.0}
    theta["R_d"] = model.simulate(theta | {"R_d": 0}, n=20_000, dt=1, seed=seed).y.var() * 10 ** rng.uniform(
        -5, 0
    )
    both(model, theta, model.simulate(theta, n=20_000, dt=1, seed=seed).y, 1e-6, dt=1)


@pytest.mark.parametrize("criterion", ["ml", "ipi"])
def test_order_18_stays_in_lanes(criterion):
    model = symgen.modal(9)
    theta = {name: 0.03 if name[0] == "z" else 1 for name in model.parameters}
    theta |= {f"wn{k}": wn for k, wn in enumerate(np.geomspace(3, 90, 9), 1)}
    record = model.simulate(theta, 1500, 0.01, 0)
    both(model, theta, record, criterion=criterion)
    assert (
        model.objective(record, criterion=criterion).objective(model.kernel.vector(theta)).spread is not None
    )


def test_a_record_scanned_in_parts(monkeypatch):
    monkeypatch.setattr(runs, "CHUNK", 2 * runs.BLOCK)
    y = 1e6 + np.random.default_rng(0).normal(size=5000)
    y[:600] = y[2000:3100] = np.nan
    found = runs.Runs([symgen.Record(y, dt=1)], threads=2)
    assert (found.counts, found.means) == ([3300], [[pytest.approx(np.nanmean(y), rel=1e-14)]])
    assert found.variances == pytest.approx([np.nanvar(y)], rel=1e-12)
    y[[4000, 4900]] = np.inf
    with pytest.raises(symgen.DataError, match=r"y\[4000\] is infinite"):
        runs.Runs([symgen.Record(y, dt=1)], threads=2)


def test_many_zeros_stay_in_lanes():
    model, rng = symgen.tf(poles=6, zeros=5), np.random.default_rng(0)
    poles = np.array([-0.1 + 2j, -0.1 - 2j, -0.4 + 7j, -0.4 - 7j, -3, -45])
    theta = {f"a{k}": a for k, a in enumerate(np.poly(poles).real[:0:-1])} | {"R_d": 1e-3}
    theta |= {f"c{k}": c for k, c in enumerate(np.poly([-1, -4, -9, -20, -30])[::-1])}
    record = model.simulate(theta, 2000, 0.02, rng)
    both(model, theta, record)
    assert (
        model.objective(record).objective(model.kernel.vector(theta)).spread is not None
    )  # which only lanes give
