"""Right models on records that are exact, cut from a running plant, long, many, or overwritten afterwards."""

import numpy as np
import oracle
import pytest
from numpy.random import default_rng
from scipy.signal import lfilter

import symgen

POLE = np.exp(-0.1)
LAG = symgen.tf("K/(tau*s + 1)", input=True)


def lag(u, delay=0):
    """2/(s + 1) under a held input, sampled every 0.1."""
    return lfilter(np.r_[np.zeros(delay + 1), 2 * (1 - POLE)], [1, -POLE], u)


def switching(generator, samples, width=10):
    return np.repeat(generator.choice([-1.0, 1], samples // width), width)


def score(fit, name, truth):
    return (fit.params[name] - truth) / fit.stderr[name]


@pytest.mark.parametrize("formula", ["K*exp(-L*s)/(tau*s + 1)", "K*exp(-s/L)/(tau*s + 1)"])
def test_a_delay_of_whole_samples(formula):
    model, delays = symgen.tf(formula, input=True), []
    for generator in map(default_rng, range(150)):
        u = np.r_[np.zeros(7), switching(generator, 70, 7)]
        fit = model.fit(lag(u, 3) + 0.1 * generator.normal(size=77), u, dt=0.1)
        delays.append(fit.params["L"] if "L*s" in formula else 1 / fit.params["L"])
    assert delays == pytest.approx([0.3] * 150, abs=0.25)
    assert np.isclose(delays, 0.3, 1e-4).sum() > 5  # the optimum is often on the kink itself


@pytest.mark.parametrize("seed", range(12))
def test_data_without_noise(seed):
    generator, t = default_rng(seed), np.arange(200) * 0.1
    K, wn, zeta, L = 10 ** generator.uniform(-6, 6), *generator.uniform([1, 0.1, 0], [5, 2, 1])
    L, offset = round(L, 1) if seed % 2 else L * (seed % 4 > 0), 100 * K * (seed % 3)
    u = 1.0 * (t > 2) if seed < 6 else np.r_[np.zeros(20), switching(generator, 180)]
    y = oracle.input_driven([K * wn**2], [1, 2 * zeta * wn, wn**2], 0, L).response(t, u) + offset
    fit = symgen.load("second_order_delay").fit(y, u, dt=0.1)
    assert [fit.params[name] for name in ("K", "wn", "zeta")] == pytest.approx([K, wn, zeta], rel=1e-6)
    assert fit.params["L"] == pytest.approx(L, abs=1e-6) and not fit.diagnostics


@pytest.mark.parametrize("options", [{}, {"criterion": "ipi"}])
def test_a_free_decay_without_noise(options):
    t = np.arange(300) * 0.05
    fit = symgen.load("oscillator").fit(np.exp(-0.3 * t) * np.cos(4 * t), dt=0.05, **options)
    assert fit.poles == pytest.approx([-0.3 + 4j, -0.3 - 4j], rel=1e-6)


@pytest.mark.parametrize("timing", ["even", "gaps", "uneven", "runs"])
@pytest.mark.parametrize("delay", [2, 100])
def test_a_record_cut_from_a_running_plant(timing, delay, tmp_path):
    model, scores = symgen.load("first_order_delay"), []
    for generator in map(default_rng, range(12)):
        u = switching(generator, 2000, 5)
        y = lag(u, delay) + 0.002 * generator.normal(size=2000)
        y[generator.random(2000) < 0.1 * (timing == "gaps")] = np.nan
        rows = np.flatnonzero((np.arange(2000) >= 1001) & ((np.arange(2000) % 5 != 3) | (timing != "uneven")))
        record = symgen.Record(y[rows], u[rows], t=rows * 0.1)
        fit = model.fit([record[:500], record[500:]] if timing == "runs" else record)
        scores += [score(fit, "K", 2), score(fit, "tau", 1), fit.stderr["K"] / 1e-3]
    assert np.abs(scores).max() < 4
    if fit.lead and timing == "even":
        loaded = symgen.load_fit(fit.save(tmp_path / "fit.json"))
        assert np.abs(loaded.simulate(data=record).y - record.y)[delay + 5 :].max() < 0.01
        assert "left out" in fit.summary() and not fit.diagnostics
        assert fit.profile("K") == pytest.approx(fit.interval("K"), abs=0.2 * fit.stderr["K"])


def test_a_step_test_keeps_its_baseline():
    u = 1.0 * (np.arange(150) > 2)
    fit = symgen.load("first_order_delay").fit(lag(u, 40) + 0.02 * default_rng(0).normal(size=150), u, dt=0.1)
    assert (fit.lead, fit.observations) == (0, 150)


@pytest.mark.parametrize("size", [0.6, -9999])
@pytest.mark.parametrize("place", [3, 110_000, 271_234, 399_999])
def test_one_bad_sample_anywhere(place, size):
    generator = default_rng(place)
    u = switching(generator, 400_000)
    y = lag(u) + 0.05 * generator.normal(size=400_000)
    y[place] += size
    fit = LAG.fit(y, u, dt=0.1)
    white = np.sqrt(0.05**2 + size**2 / 4e5) / np.sqrt(4e5)
    assert abs(score(fit, "K", 2)) < 4 and 0.8 * white < fit.stderr["K"] < (6 if place > 9 else 30) * white
    assert any(
        found.code == "outliers" and (f"sample {place}" in found.message or place < 9)
        for found in fit.diagnostics
    )


def test_a_disturbance_that_sets_in_late():
    scores = []
    for generator in map(default_rng, range(20)):
        u, late = switching(generator, 200_000), np.arange(200_000) > 160_000
        noise = generator.normal(size=(2, 200_000))
        fit = LAG.fit(lag(u) + 0.05 * noise[0] + late * lfilter([0.1], [1, -0.95], noise[1]), u, dt=0.1)
        scores.append(score(fit, "K", 2))
    assert 0.55 < np.sqrt(np.mean(np.square(scores))) < 1.5
    assert "not_white" in [found.code for found in fit.diagnostics]


@pytest.mark.parametrize(("runs", "samples"), [(1, 200), (40, 200), (100, 30)])
def test_short_coloured_runs(runs, samples):
    def run(generator):
        u = switching(generator, samples, 5)
        return symgen.Record(
            lag(u) + lfilter([0.02], [1, -0.9], generator.normal(size=samples + 99))[99:], u, dt=0.1
        )

    fits = [LAG.fit([run(generator) for _ in range(runs)]) for generator in map(default_rng, range(50))]
    errors, scatter = [fit.stderr["K"] for fit in fits], np.std([fit.params["K"] for fit in fits])
    assert 0.7 < np.median(errors) / scatter < 1.4 and max(errors) < 4 * scatter


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("samples", [2000, 300_000])
def test_a_reused_buffer_changes_nothing(samples, wrapped):
    def fitted():
        u = switching(default_rng(0), samples)
        y, errors, bounds = (
            lag(u) + 0.05 * default_rng(1).normal(size=samples),
            np.full(samples, 0.01),
            {"K": [0, 9]},
        )
        data = (symgen.Record(y, u, None, 0.1, errors),) if wrapped else (y, u, None, 0.1, errors)
        return LAG.fit(*data, bounds=bounds), (y, u, errors, bounds["K"])

    (fit, buffers), (twin, _) = fitted(), fitted()
    for buffer in buffers:
        buffer[1:] = [2.0001] * (len(buffer) - 1)
    assert fit.to_dict() == twin.to_dict() and fit.summary() == twin.summary()
    if samples < 10_000:
        assert (fit.predict().mean == twin.predict().mean).all() and fit.profile("K") == twin.profile("K")
    else:
        with pytest.raises(symgen.DataError, match="overwritten"):
            fit.predict()


def test_many_outputs_print_and_save(tmp_path):
    generator = default_rng(0)
    y = np.outer(lfilter([1], [1, -1.8, 0.95], generator.normal(size=500)), generator.normal(size=17))
    fit = symgen.modal(1, 17).fit(y + generator.normal(size=y.shape), dt=0.02)
    assert symgen.load_fit(fit.save(tmp_path / "fit.json")).summary() == fit.summary()


def test_new_data_are_put_in_the_units_of_the_fit():
    u = switching(default_rng(0), 500)
    seconds, milliseconds = (
        symgen.Record(lag(u) + 0.01 * np.sin(np.arange(500) ** 2), u, dt=dt) for dt in (0.1, 100)
    )
    seconds.time_unit, milliseconds.time_unit = "s", "ms"
    fit = LAG.fit(seconds)
    assert fit.predict(data=milliseconds).mean == pytest.approx(fit.predict().mean)


@pytest.mark.parametrize("samples", [0, 1, 3, 7])
def test_a_held_feedthrough_behind_a_free_delay(samples):
    model = symgen.tf("(d + K/(tau*s + 1))*exp(-L*s)", input=True, hold="zoh")
    for generator in map(default_rng, range(4)):
        u = np.r_[np.zeros(10), switching(generator, 700, 7)]
        y = lag(u, samples) + 0.5 * np.r_[np.zeros(samples), u][:710] + 0.05 * generator.normal(size=710)
        fit = model.fit(y, u, dt=0.1)
        assert fit.loglike > model.fit(y, u, dt=0.1, fixed={"L": samples * 0.1}).loglike - 0.01
        assert max(abs(score(fit, *pair)) for pair in [("tau", 1), ("K", 2), ("d", 0.5)]) < 4
        assert ("L" in fit.undetermined) == (samples > 0)


def test_a_steady_sine_is_not_taken_to_have_begun_with_the_record():
    u, model = np.sin(0.15 * np.arange(800)), symgen.load("first_order_delay")
    for generator in map(default_rng, range(6)):
        fit = model.fit((lag(u, 3) + 0.002 * generator.normal(size=800))[500:], u[500:], dt=0.1, hold="zoh")
        assert fit.lead and abs(score(fit, "K", 2)) < 3


def test_an_unknown_past_does_not_hide_a_long_delay():
    for generator in map(default_rng, range(12)):
        u = np.repeat(generator.normal(size=90), 10)
        y = lag(u, 120) + 0.05 * generator.normal(size=900)
        fit = symgen.load("first_order_delay").fit(y[300:], u[300:], dt=0.1)
        assert (fit.params["K"], fit.params["L"]) == pytest.approx((2, 12), abs=0.04)
