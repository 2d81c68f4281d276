"""Fits over the Fourier lines of a band, on records from SciPy's filters and from long Fourier series."""

import numpy as np
import pytest
from numpy.random import default_rng
from scipy.signal import cont2discrete, decimate, lfilter

import symgen
from symgen import DataError, Record, SpecError

MODE = {"K": 2.0, "wn": 1.0, "zeta": 0.02}
FORMULA = "K*wn^2/(s^2 + 2*zeta*wn*s + wn^2)"


def mode(s):
    return 2 / (s**2 + 0.04 * s + 1)


def held(u, system=([2], [1, 0.04, 1]), dt=1.0):
    b, a, _ = cont2discrete(system, dt)
    return lfilter(b[0], a, u)


def smooth(response, n, seed, top=0.46):
    """A band-limited input and its response, cut from a period four times as long."""
    f = np.fft.rfftfreq(4 * n)
    U = np.fft.rfft(default_rng(seed).normal(size=4 * n)) * (f < top) * (f > 0)
    return np.fft.irfft(U * response(2j * np.pi * np.maximum(f, 1e-9)))[:n], np.fft.irfft(U)[:n]


def noise(n, seed=99):
    return default_rng(seed).normal(size=n)


def right(fit, truth, most=0.1):
    for name, value in truth.items():
        assert abs(fit.params[name] - value) < 4 * fit.stderr[name] < 4 * most * abs(value), name
    return True


@pytest.fixture(scope="module")
def model():
    return symgen.tf(FORMULA, input=True)


@pytest.fixture(scope="module")
def steps():
    u = np.repeat(noise(2000, 1), 2)
    return (held(u) + 0.1 * noise(4000))[1000:], u[1000:]


def test_the_ends_of_a_short_record_are_exact(model):
    u = noise(2000, 2)
    fit = model.fit(held(u)[-150:] + 5, u[-150:], dt=1, band=(0, None))
    assert [fit.params[name] for name in MODE] == pytest.approx(list(MODE.values()), rel=1e-6)
    assert fit.holds == {"u": "zoh"} and fit.params["y_offset"] == pytest.approx(5, rel=1e-4)
    assert any("point samples" in note for note in fit.notes)


@pytest.mark.parametrize("options", [{"hold": "bandlimited"}, {"band": (0.02, 0.42)}])
def test_gain_under_a_band_limited_input(model, options):
    y, u = smooth(lambda s: mode(s / 2.45), 4000, 3)
    fit = model.fit(y + 0.1 * noise(4000), u, dt=1, **options)
    assert (
        right(fit, MODE | {"wn": 2.45}, 0.003) and fit.holds == {"u": "bandlimited"} and not fit.diagnostics
    )


def test_an_interpolated_input_and_a_fractional_delay():
    u = noise(3000, 4)
    fine = np.interp(np.arange(60_000) / 20 + 1 / 40 - 7.3, np.arange(3000), u)
    y = held(fine, ([2], [3, 1]), 1 / 20)[::20] + 0.003 * noise(3000)
    fit = symgen.load("first_order_delay").fit(y[500:], u[500:], dt=1, band=(0.01, None))
    assert right(fit, {"K": 2, "tau": 3, "L": 7.3}, 0.001) and fit.holds == {"u": "foh"}


def test_damping_behind_an_anti_alias_filter():
    y = decimate(held(noise(400_000, 5), ([1], [1, 0.08, 4]), 0.1), 10) + 1e-4 * noise(40_000)
    for options in ({"band": (0, 0.38)}, {"hold": "bandlimited"}):
        fit = symgen.load("oscillator").fit(y, dt=1, **options)
        assert right(fit, {"wn": 2, "zeta": 0.02}) and not fit.frequency.aliased


def test_a_filter_far_below_the_nyquist_frequency_is_found():
    y, _ = smooth(mode, 20_000, 6, top=0.27)
    fit = symgen.load("oscillator").fit(y + 1e-3 * noise(20_000), dt=1, hold="bandlimited")
    assert right(fit, {"gain": 2, "zeta": 0.02}) and 0.17 < fit.frequency.span[1] < 0.27


def test_point_samples_keep_their_aliases():
    y = lfilter([1], [1, -np.exp(-1)], noise(20_000, 7))
    fit = symgen.load("first_order").fit(y + 0.3 * noise(20_000), dt=1, band=(0.01, None))
    assert right(fit, {"a0": 1}) and fit.frequency.aliased and not fit.diagnostics


def test_drift_and_hum_outside_the_band_do_not_leak_in(model, steps):
    (y, u), k = steps, np.arange(3000)
    rubbish = (
        1e3 * np.exp(-k / 2000) + 100 * np.sin(2 * np.pi * 0.2137 * k) + 30 * np.sin(2 * np.pi * 0.3211 * k)
    )
    clean, dirty = (model.fit(each, u, dt=1, band=[(0.02, 0.205), (0.22, 0.3)]) for each in (y, y + rubbish))
    for name in MODE:
        assert abs(dirty.params[name] - clean.params[name]) < 0.3 * clean.stderr[name]
        assert dirty.stderr[name] == pytest.approx(clean.stderr[name], rel=0.1)


def test_errors_are_honest_under_coloured_noise(model):
    scores = []
    for seed in range(30):
        u = np.repeat(noise(600, seed), 2)
        y = held(u) + lfilter([0.3], [1, -1.2, 0.7], noise(1200, 100 + seed))
        fit = model.fit(y[400:], u[400:], dt=1, band=(0, None), start=MODE | {"R_d": 1})
        scores += [(fit.params[name] - value) / fit.stderr[name] for name, value in MODE.items()]
    assert 0.75 < np.sqrt(np.mean(np.square(scores))) < 1.3


def test_a_disturbance_model_needs_no_start():
    u = np.repeat(noise(4000, 8), 2)
    y = held(u, ([2], [5, 1])) + lfilter([0.05], [1, -np.exp(-0.05)], noise(8000, 9)) + 0.05 * noise(8000)
    fit = symgen.tf(poles=1, input=True, disturbance=1).fit(y, u, dt=1, band=(0.001, 0.45))
    assert right(fit, {"gain": 2, "tau": 5, "f0": 0.05, "R_d": 0.0025}, 0.2)


def test_a_formula_with_no_state_space_is_fitted_as_band_limited():
    y, u = smooth(lambda s: 0.3 + 2 / (1 + (8 * s) ** 0.7), 3000, 10)
    model = symgen.tf("R + K/(1 + (tau*s)^alpha)", input=True)
    with pytest.raises(SpecError, match="not rational.*band="):
        model.fit(y, u, dt=1)
    fit = model.fit(y + 0.01 * noise(3000), u, dt=1, band=(0, 0.44))
    assert right(fit, {"R": 0.3, "K": 2, "tau": 8, "alpha": 0.7}) and fit.holds == {"u": "bandlimited"}
    with pytest.raises(SpecError, match="state"):
        fit.predict()


def test_cross_spectra_give_the_signs_of_mode_shapes():
    first, second = (
        smooth(lambda s, w=w: mode(s / w) * (0.02 / w) ** 0.5, 20_000, int(w))[0] for w in (1, 2)
    )
    y = np.column_stack([first + 0.7 * second, 0.6 * first - second]) + 0.03 * noise((20_000, 2))
    fit = symgen.modal(2, 2).fit(y, dt=1, band=(0.05, 0.4))
    assert right(fit, {"wn1": 1, "wn2": 2, "zeta1": 0.02, "zeta2": 0.02})
    ratios = fit.params["shape1_2"] / fit.params["shape1_1"], fit.params["shape2_2"] / fit.params["shape2_1"]
    assert ratios == pytest.approx((0.6, -1 / 0.7), rel=0.01)


def test_runs_that_differ_in_length_and_interval(model):
    runs = []
    for n, dt in ((700, 1.0), (3001, 0.3), (20, 0.3)):
        u = np.repeat(noise(4000, n), 2)
        runs.append(Record((held(u, dt=dt) + 0.1 * noise(8000, n + 1))[-n:] + n, u[-n:], dt=dt))
    fit = model.fit(runs, band=(0.05, 0.8))
    assert right(fit, MODE | {"R_d": 0.01, "y_offset": 700, "y_offset[1]": 3001})
    assert any("20 samples were left out" in note for note in fit.notes)


def test_a_long_record_is_compressed_without_bias(model):
    u, system = noise(1_000_000, 11), ([2], [1, 4e-4, 1])
    fit = model.fit((held(u, system) + noise(len(u)))[1000:], u[1000:], dt=1, band=(0, None))
    assert right(fit, MODE | {"zeta": 2e-4, "R_d": 1}, 0.002)
    assert sum(part.rows.y.size for part in fit.frequency.objective.parts) < 10_000


def test_gaps_and_jitter(model, steps):
    (y, u), t, options = steps, np.arange(3000.0), {"band": (0.02, 0.3)}
    assert right(model.fit(y, u, t=t + 0.01 * noise(3000), **options), MODE)
    for missing, words in (
        (slice(1400, 1500), "2 complete stretches"),
        (slice(100, None, 400), "interpolated"),
    ):
        holed = y.copy()
        holed[missing] = np.nan
        fit = model.fit(holed, u, dt=1, **options)
        assert right(fit, MODE) and any(words in note for note in fit.notes)
    with pytest.raises(DataError, match="evenly spaced"):
        model.fit(y, u, t=np.sort(default_rng(0).uniform(0, 3000, 3000)), **options)
    with pytest.raises(DataError, match="missing"):
        model.fit(np.where(t % 7, y, np.nan), u, dt=1, **options)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"band": (0.1, 0.3), "criterion": "ipi"}, SpecError, "ipi"),
        ({"hold": "bandlimited", "loss": "robust"}, SpecError, "robust"),
        ({"band": (0.1, 0.1)}, SpecError, "empty"),
        ({"band": (0.1, 0.7)}, DataError, "Nyquist"),
        ({"band": (0.1, 0.101)}, DataError, "Fourier lines"),
    ],
)
def test_what_a_band_refuses(model, steps, options, error, words):
    with pytest.raises(error, match=words):
        model.fit(*steps, dt=1, **options)


def test_a_constant_channel_is_refused(model, steps):
    for channels in ((steps[0], np.full(3000, 0.3)), (np.zeros(3000), steps[1])):
        with pytest.raises(DataError, match="constant"):
            model.fit(*channels, dt=1, band=(0.1, 0.3))


def test_the_fit_serves_in_time_with_the_nearest_hold(model, tmp_path):
    y, u = smooth(lambda s: mode(s / 0.3), 3000, 12, top=0.1)
    fit = model.fit(y + 4 + 0.01 * noise(3000), u, dt=1, hold="bandlimited")
    for path in (fit.simulate().y, fit.predict().mean, fit.filter().mean):
        assert np.std(path.ravel() - y - 4) < 0.02 * np.std(y) and np.mean(path.ravel() - y) == pytest.approx(
            4, 0.01
        )
    low, high = fit.profile("zeta")
    assert (low, high) == pytest.approx(fit.interval("zeta"), rel=1e-4) and "band-limited" in str(fit)
    assert symgen.load_fit(fit.save(tmp_path / "fit.json")).holds == {"u": "bandlimited"}
    assert any(
        "interpolated" in path.read_text() for path in fit.export(tmp_path / "c") if path.suffix == ".h"
    )


def test_a_record_of_five_decay_times_gets_profile_intervals():
    hits = 0
    for seed in range(13, 33):
        y = lfilter([1], [1, -np.exp(-1 / 40)], noise(1000, seed))[-200:] + 0.5 * noise(200, seed + 100)
        low, high = (fit := symgen.load("first_order").fit(y, dt=1, band=(0, 0.4))).interval("tau")
        hits += low < 40 < high
    assert hits >= 17 and (low, high) == fit.profile("tau")


@pytest.mark.parametrize("floor", [0, 1e-3])
def test_lines_that_the_input_does_not_excite_do_no_harm(floor):
    w = 2 * np.pi * np.array([10, 30, 70, 170, 410, 700]) / 4000
    waves = np.exp(1j * (np.outer(np.arange(4000), w) + np.arange(6) ** 2))
    y = (waves @ (2 * np.exp(-3.3j * w) / (1 + 10j * w))).real + 0.03 * noise(4000)
    u = waves.sum(1).real + floor * noise(4000, 1)
    fit = symgen.load("first_order_delay").fit(y, u, dt=1, hold="bandlimited")
    assert right(fit, {"K": 2, "tau": 10, "L": 3.3}, 0.01)
