"""Fits with no start, or a poor one, end at the optimum that the truth leads to."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from families import FAMILIES, modes, spec
from oracle import input_driven, noise_driven
from scipy.signal import lfilter

import symgen


def steps(samples, seed, held=5):
    return np.repeat(np.random.default_rng(seed).choice([-1.0, 1.0], samples // held + 1), held)[:samples]


def oscillation(samples, seed, wn=3.0, zeta=0.1, R=0.01, dt=0.1):
    return noise_driven([wn**2], [1, 2 * zeta * wn, wn**2], R).simulate(np.arange(samples) * dt, seed=seed)


def fit_as_from(truth, model, *data, start=None, **options):
    """A fit that is no worse than the one from the truth, where a limit on iterations rules out a search."""
    fit = model.fit(*data, start=start, threads=1, **options)
    options["criterion"] = fit.criterion
    assert fit.history[-1] < model.fit(*data, start=truth, max_iter=300, **options).history[-1] + 1
    return fit


def assert_near(fit, truth):
    for name, value in truth.items():
        assert abs(fit.params[name] - value) < 4 * fit.stderr[name] < 2 * abs(value), name


@pytest.mark.parametrize("name", FAMILIES)
def test_every_family(name):
    family = FAMILIES[name]
    y, u = family.record(np.arange(4000) * family.dt, seed=3)
    truth = {key: value for key, value in family.theta.items() if key not in family.options.get("fixed", {})}
    fit = fit_as_from(truth, family.model, y + 5, u, dt=family.dt, **family.options)
    assert_near(fit, {key: truth[key] for key in family.judged or truth})


@pytest.mark.parametrize(
    "name", ["second_order", "three_modes", "interpolated_delay", "building", "inertial_noise"]
)
@pytest.mark.parametrize(("signal", "time"), [(1e9, 1), (1e-9, 1), (1, 1e9), (1, 1e-9), (1e-9, 1e9)])
def test_units_do_not_matter(name, signal, time):
    family = FAMILIES[name]
    y, u = family.record(np.arange(1500) * family.dt, seed=1)
    plain = family.model.fit(y, u, dt=family.dt, **family.options)
    scaled = family.model.fit(
        y * signal, u if u is None else u * signal, dt=family.dt * time, **family.options
    )
    assert scaled.loglike + y.size * np.log(signal) == pytest.approx(plain.loglike, abs=1e-2)
    assert scaled.poles * time == pytest.approx(plain.poles, rel=1e-3)


@pytest.mark.parametrize("name", ["second_order", "interpolated_delay"])
def test_an_offset_of_a_million_deviations(name):
    family = FAMILIES[name]
    y, u = family.record(np.arange(1500) * family.dt, seed=1)
    plain, moved = (family.model.fit(y + k * y.std(), u, dt=family.dt, **family.options) for k in (0, 1e6))
    assert moved.poles == pytest.approx(plain.poles, rel=1e-4)
    assert moved.params["y_offset"] - 1e6 * y.std() == pytest.approx(plain.params["y_offset"], abs=1e-4)


def test_the_same_data_give_the_same_answer():
    noise = np.random.default_rng(0).standard_normal(600)
    first, second = (
        symgen.load("oscillator").fit(noise + oscillation(600, 0)[:, 0] / 40, dt=0.1) for _ in range(2)
    )
    assert first.evaluations == second.evaluations > 50
    assert first.params == second.params


@pytest.mark.parametrize(
    ("rows", "R", "samples"),
    [
        ([(0.02, 0.1), (0.6, 0.05), (20, 0.03)], 1e-3, 30000),
        ([(3, 0.005), (3.2, 0.005), (9, 0.05)], 0.01, 8000),
        ([(2, 0.02), (5, 0.02), (11, 0.02)], 30, 8000),
    ],
    ids=["decades_apart", "close", "heavy_noise"],
)
def test_hard_modes_come_in_order(rows, R, samples):
    y = modes([(wn, zeta, 4 * zeta / wn, 1) for wn, zeta in rows], R).simulate(
        np.arange(samples) * 0.1, seed=2
    )
    truth = {"R1": R}
    for k, (wn, zeta) in enumerate(rows, 1):
        truth |= {f"wn{k}": wn, f"zeta{k}": zeta, f"shape{k}_1": 1}
    fit = fit_as_from(truth, FAMILIES["three_modes"].model, y, dt=0.1)
    assert_near(fit, {name: value for name, value in truth.items() if name[0] in "ws"})


def test_order_6_from_1_hz_sampled_at_10_khz():
    rows, dt, rng = [(2 * np.pi * hz, 0.05) for hz in (1, 2.7, 6)], 1e-4, np.random.default_rng(4)
    y = 0.1 * rng.standard_normal(600_000)
    for wn, zeta in rows:
        F, Q, *_ = modes([(wn, zeta, 4 * zeta / wn, 1)], 0).step(dt)
        kicks = np.linalg.cholesky(Q) @ rng.standard_normal((2, len(y) + 100_000))
        y += (lfilter([1, -F[1, 1]], np.poly(F), kicks[0]) + lfilter([0, F[0, 1]], np.poly(F), kicks[1]))[
            100_000:
        ]
    fit = FAMILIES["three_modes"].model.fit(y, dt=dt, threads=1)
    assert_near(fit, {f"wn{k}": wn for k, (wn, _) in enumerate(rows, 1)} | {"zeta3": 0.05, "R1": 0.01})


@pytest.mark.parametrize("delay", [0, 0.7, 13.3, 240.5])
def test_any_delay(delay):
    u, truth = steps(2000, 5), {"K": -1.2, "wn": 4, "zeta": 0.1, "L": delay * 0.1, "R_d": 0.01}
    y = input_driven([-19.2], [1, 0.8, 16], 0.01, delay * 0.1).simulate(np.arange(2000) * 0.1, u, 1, False)
    fit = fit_as_from(truth, FAMILIES["interpolated_delay"].model, y, u, dt=0.1)
    assert fit.params["L"] == pytest.approx(delay * 0.1, abs=0.01)


def test_a_cable_section_in_si_units():
    truth, dt = {"R": 2.8, "L": 6e-6, "R_d": 1e-3}, 2.7e-8  # with 0.5 nF, wn = 1.8e7 and zeta = 0.013
    u = steps(3000, 1, 1)
    y = input_driven([1], [3e-15 / dt**2, 1.4e-9 / dt, 1], 1e-3).simulate(np.arange(3000.0), u, 0, False)
    assert_near(symgen.load("rlc").fit(y, u, dt=dt, fixed={"C": 5e-10}), truth)
    y = oscillation(20000, 0, 1.83e7 * dt, 0.013, dt=1)
    assert_near(symgen.load("second_order").fit(y, dt=dt), {"wn": 1.83e7, "zeta": 0.013, "a0": 3.35e14})


def test_parameters_that_are_logarithms():
    model = spec({"y": "exp(g)/(s + exp(p))*u + v"}, {"v": "R"}, "-g -p R", "u")
    u = steps(1000, 0)
    y = input_driven([3], [1, 2], 0.01).simulate(np.arange(1000) * 0.1, u, 0, False)
    assert_near(model.fit(y, u, dt=1e-7), {"g": np.log(3e6), "p": np.log(2e6)})


def test_an_unstable_plant_under_feedback():
    rng, plant = np.random.default_rng(0), input_driven([3], [1, 1, -2], 0, Q=0.01)
    F, Q, G, _ = plant.step(0.05)
    x, y, u = np.zeros(2), np.zeros(3000), steps(3000, 1, 20)
    for k in range(3000):
        y[k] = plant.C[0] @ x + 0.01 * rng.standard_normal()
        u[k] -= 2 * y[k]
        x = F @ x + G[:, 0] * u[k] + np.linalg.cholesky(Q) @ rng.standard_normal(2)
    fit = FAMILIES["noise_with_the_input"].model.fit(y, u, dt=0.05, hold="zoh")
    assert_near(fit, {"c0": 3, "a0": -2, "a1": 1})


@pytest.mark.parametrize("noise", [0.003, 0.05, 0.3])
@pytest.mark.parametrize("seed", range(3))
def test_a_ring_down(noise, seed):
    t = np.arange(3000) * 0.01
    y = np.exp(-0.02 * 6 * t) * np.cos(6 * t + seed) + noise * np.random.default_rng(seed).standard_normal(
        3000
    )
    fit = symgen.load("oscillator").fit(y, dt=0.01)
    assert fit.initial == "estimate"
    assert fit.params["zeta"] == pytest.approx(0.02, rel=0.4 * noise + 0.003)


def test_a_step_test_that_starts_mid_transient():
    t = np.arange(400) * 0.05
    u = np.where(t < 9.99, 1.0, 2.5)
    y = 13.5 + 2 - 1.2 * np.exp(-t / 1.5) + 3 * (1 - np.exp(-np.maximum(t - 10, 0) / 1.5))
    y += 0.02 * np.random.default_rng(0).standard_normal(400)
    fit = symgen.tf("K/(tau*s + 1)", input=True).fit(y, u, dt=0.05)
    assert_near(fit, {"K": 2, "tau": 1.5, "y_offset": 13.5})


def test_a_step_that_comes_late_in_a_long_record():
    u = 1.0 * (np.arange(200_000) > 150_000)
    y = lfilter([0, 2 * 0.001], [1, -0.999], u) + 0.1 * np.random.default_rng(0).standard_normal(len(u))
    fit = symgen.tf("K/(tau*s + 1)", input=True).fit(y, u, dt=1.0)
    assert_near(fit, {"K": 2, "tau": -1 / np.log(0.999)})


def test_the_noise_density_does_not_depend_on_the_rate():
    family, rng = FAMILIES["inertial_noise"], np.random.default_rng(1)
    pole = np.exp(-1e-3)
    y = lfilter([0.5 * np.sqrt(1 - pole**2)], [1, -pole], rng.standard_normal(400_000))
    y += np.cumsum(0.1 * np.sqrt(1e-3) * rng.standard_normal(len(y))) + 0.1 / np.sqrt(
        1e-3
    ) * rng.standard_normal(len(y))
    fast, slow = family.model.fit(y, dt=1e-3), family.model.fit(y.reshape(-1, 10).mean(axis=1), dt=1e-2)
    assert fast.params["N"] == pytest.approx(slow.params["N"], rel=0.01)
    for fit in fast, slow:
        assert_near(fit, {"N": 0.1, "sigma": 0.5, "tau": 1})


@pytest.mark.parametrize("name", ["second_order", "three_modes", "delay_of_2.4_samples"])
@pytest.mark.parametrize("kind", ["gaps", "uneven", "runs"])
def test_awkward_sampling(name, kind):
    family, rng = FAMILIES[name], np.random.default_rng(7)
    t = np.cumsum(rng.choice([0.31, 0.73, 1.57], 1500) if kind == "uneven" else np.ones(1500)) * family.dt
    y, u = family.record(t, seed=1)
    data = symgen.Record(y, u, t, yerr=0.01 if kind == "uneven" else None)
    if kind == "gaps":
        y[rng.random(1500) < 0.4] = y[400:700] = np.nan
    elif kind == "runs":
        slower = family.record(2 * t[:400], seed=2)
        data = [data[:200], data[200:900], symgen.Record(slower[0] + 3, slower[1], 2 * t[:400])]
    fit_as_from(family.theta, family.model, data, **family.options)


@pytest.mark.parametrize("samples", [12, 20, 40])
@pytest.mark.parametrize("name", ["first_order", "second_order", "picofarad"])
def test_very_short_records(name, samples):
    family = FAMILIES[name]
    y, u = family.record(np.arange(samples) * family.dt * 2, seed=0)
    truth = {key: value for key, value in family.theta.items() if key != "R"}
    fit_as_from(truth, family.model, y, u, dt=family.dt * 2, criterion="ml", **family.options)


@pytest.mark.parametrize(
    "start",
    [{"wn": 2.5}, {"frequency": 0.5}, {"quality": 400}, {"wn": 25}]
    + [{"gain": gain, "wn": wn, "zeta": zeta, "R_d": R} for gain, wn, zeta, R in
       [(1, 0.1, 0.01, 1), (100, 25, 0.003, 1e-6), (1e-4, 12, 5, 10), (1, 1e4, 1e-3, 1)]],
)  # fmt: skip
def test_partial_and_poor_hints(start):
    truth = {"gain": 1, "wn": 3, "zeta": 0.1, "R_d": 0.01}
    assert_near(
        fit_as_from(truth, symgen.load("oscillator"), oscillation(2000, 0), dt=0.1, start=start), truth
    )


def test_a_start_may_name_the_sections_and_their_signs():
    family = FAMILIES["three_modes"]
    y, _ = family.record(np.arange(3000) * family.dt)
    fit = family.model.fit(y, dt=family.dt, start={"f1": 1.7, "wn3": 2.2, "shape2_1": -1})
    assert_near(fit, {"wn1": 11, "wn2": 5, "wn3": 2, "shape1_1": 0.5, "shape2_1": -0.7})


def test_bounds_hold():
    fit = symgen.load("oscillator").fit(
        oscillation(2000, 0), dt=0.1, bounds={"zeta": (0.3, 0.5), "wn": (1, 9)}
    )
    assert fit.params["zeta"] == 0.3


@pytest.mark.parametrize("start", [None, {"K": -2, "T": -0.8, "a": 0.6, "b": 9, "R_d": 0.01}])
def test_the_output_alone_gives_the_minimum_phase_model(start):
    y = noise_driven([-1.6, 2], [1, 0.6, 9], 0.01).simulate(np.arange(6000) * 0.1, seed=0)
    fit = symgen.tf("K*(T*s + 1)/(s^2 + a*s + b)").fit(y, dt=0.1, start=start)
    assert_near(fit, {"T": 0.8, "K": -2 if start else 2})
    assert any("conventions" in note for note in fit.notes)


def test_poles_stay_below_the_nyquist_frequency():
    y = oscillation(3000, 0, wn=2 * np.pi / 0.1 - 20, zeta=0.02)
    fit = symgen.tf("K*(T*s + 1)/(s^2 + a*s + b)").fit(y, dt=0.1)
    assert fit.poles.imag.max() == pytest.approx(20, rel=0.02)


def test_a_mapped_record_is_not_copied(tmp_path):
    y = lfilter([1], [1, -1.8, 0.9], np.random.default_rng(0).standard_normal(16_000_000, np.float32))
    np.save(tmp_path / "y.npy", y.astype(np.float32))
    model, record = symgen.load("first_order"), symgen.read(tmp_path / "y.npy", dt=1.0)
    model.fit(record[:1000])
    tracemalloc.start()
    model.fit(record, threads=1)  # the wrong model, so that every stage is in doubt
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 48e6


def test_the_start_needs_neither_scipy_nor_sympy():
    code = (
        "import symgen, sys, numpy; symgen.load('second_order').fit(numpy.sin(numpy.arange(300.)**1.1), dt=1)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    check = "; assert not {'scipy', 'sympy', 'jinja2'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code + check], check=True)


@pytest.mark.parametrize(("pole", "zero", "samples"), [(43.5, 3.7, 1.49), (9.5, -4.1, 7.13)])
def test_a_delayed_feedthrough_under_a_white_input(pole, zero, samples):
    model, u = symgen.tf(poles=1, zeros=1, input=True, delay=True), np.random.default_rng(0).normal(size=3000)
    theta = {"c0": zero, "c1": 1, "a0": pole, "L": 0.02 * samples, "R_d": 1e-4}
    fit = model.fit(model.simulate(theta, u=u, dt=0.02, seed=1, hold="foh"))
    assert (fit.holds, fit.params["L"]) == ({"u": "foh"}, pytest.approx(theta["L"], rel=0.01))
