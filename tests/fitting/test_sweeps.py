"""Fits of measured responses and spectra, against NumPy's own formulas."""

import pickle

import numpy as np
import pytest
from numpy.random import default_rng
from scipy import signal, stats
from scipy.optimize import least_squares

import symgen
from symgen import DataError, FrequencyResponse, SpecError, Spectrum

CELL = "R0 + L*s + 1/(1/R1 + Y*s^alpha)"
TRUTH = {"R0": 12, "L": 2e-6, "R1": 340, "Y": 4e-5, "alpha": 0.83}
F = np.geomspace(0.01, 1e5, 70)


def cell(p, f):
    s = 2j * np.pi * f
    return p[0] + p[1] * s + 1 / (1 / p[2] + p[3] * s ** p[4])


def noise(seed, count):
    return default_rng(seed).normal(size=(count, 2)) @ [1, 1j] / 2**0.5


def measured(seed=0, relative=0.01, constant=0.0, f=F):
    H = cell(list(TRUTH.values()), f)
    std = np.hypot(relative * abs(H), constant)
    return f, H + std * noise(seed, len(f)), std


def scores(fit, truth):
    return np.array([(fit.params[name] - value) / fit.stderr[name] for name, value in truth.items()])


@pytest.fixture(scope="module")
def model():
    return symgen.tf(CELL, input=True)


def test_estimates_errors_and_likelihood_are_those_of_least_squares(model):
    f, H, std = measured()
    start = np.array(list(TRUTH.values()))
    end = least_squares(lambda x: ((cell(x * start, f) - H) / std).view(float), np.ones(5), xtol=1e-14)
    variance = 2 * end.cost / 140
    errors = start * np.sqrt(np.linalg.inv(end.jac.T @ end.jac).diagonal() * variance)
    for factor in (1, 1000):  # only the ratios between the given errors count
        fit = model.fit(FrequencyResponse(f, H, factor * std))
        assert abs((fit.theta[:5] - end.x * start) / errors).max() < 0.01
        assert [fit.stderr[name] for name in TRUTH] == pytest.approx(errors, rel=1e-3)
        assert fit.loglike == pytest.approx(-np.log(2 * np.pi * np.e * variance * std**2).sum(), abs=1e-4)
        assert fit.names == list(TRUTH) and not fit.diagnostics


@pytest.mark.parametrize("relative, constant", [(0.01, 0), (0, 1), (0.005, 0.3)])
def test_errors_that_are_not_given_are_estimated(model, relative, constant):
    fits = [
        model.fit(FrequencyResponse(*measured(seed, relative, constant)[:2]), start=TRUTH)
        for seed in range(80)
    ]
    assert np.std([scores(fit, TRUTH) for fit in fits]) == pytest.approx(1, abs=0.12)
    known = model.fit(FrequencyResponse(*measured(0, relative, constant)))
    assert np.median([fit.stderr["R0"] for fit in fits]) == pytest.approx(known.stderr["R0"], rel=0.25)


def test_errors_allow_for_a_smoothed_sweep(model):
    f, found = np.geomspace(0.01, 1e5, 600), []
    for seed in range(25):
        H = cell(list(TRUTH.values()), f) * (1 + 0.01 * np.convolve(noise(seed, 607), np.ones(8), "valid"))
        found.append(scores(model.fit(FrequencyResponse(f, H), start=TRUTH), TRUTH))
    assert np.std(found) == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("seed", range(12))
def test_random_systems_of_any_scale_need_no_start(seed):
    g = default_rng(seed)
    rate, late = 10 ** g.uniform(-3, 9), seed % 2 == 1
    pairs = rate * 10 ** g.uniform(-1, 1, 2) * np.exp(1j * (np.pi / 2 + 10 ** g.uniform(-2, 0, 2)))
    zeros = rate * 10 ** g.uniform(-1, 1, 2) * g.choice([-1, 1], 2)
    s, delay = 1j * rate * np.geomspace(0.03, 30, 400), late * g.uniform(0.05, 0.5) / rate
    G = g.normal() * np.polyval(np.poly(zeros), s) / np.polyval(np.poly([*pairs, *pairs.conj()]), s)
    G *= np.exp(-delay * s)
    data = FrequencyResponse(s.imag / 2 / np.pi, G * (1 + 0.01 * noise(seed, 400)))
    fit = symgen.tf(poles=4, zeros=2, input=True, delay=late).fit(data)
    assert fit.frequency_response(data.f) == pytest.approx(G, rel=0.01, abs=0)


def test_unlike_arcs_find_their_places_and_like_ones_are_ordered():
    model = symgen.tf("R0 + 1/(1/R1 + C1*s) + 1/(1/R2 + C2*s) + 1/(1/R3 + Y*s^n)", input=True)
    s = 2j * np.pi * F
    for seed, rates in enumerate([(1, 100, 1e4), (1, 1e4, 100), (100, 1e4, 1)]):
        Z = 1 + 5 / (1 + s / rates[0]) + 3 / (1 + s / rates[1]) + 4 / (1 + (s / rates[2]) ** 0.9)
        fit = model.fit(FrequencyResponse(F, Z * (1 + 0.002 * noise(seed, 70))))
        assert abs(scores(fit, {"R1": 5, "R2": 3, "R3": 4, "n": 0.9})).max() < 4


def test_several_inputs_and_outputs_with_gaps_and_unequal_errors(tmp_path):
    (tmp_path / "two.toml").write_text(
        'outputs = ["p", "q"]\n[inputs]\nu1 = {}\nu2 = {}\n[equations]\n'
        'p = "a/(s + c)*u1 + b/(s + d)*u2"\nq = "e/(s + d)*u1 + 2/(s + c)*u2"\n'
        "[parameters]\na = {}\nb = {}\nc = {}\nd = {}\ne = {}\n"
    )
    f, truth = np.geomspace(0.01, 30, 90), {"a": 3, "b": -40, "c": 1.5, "d": 20, "e": 1e-3}
    s = 2j * np.pi * f
    H = np.array([[3 / (s + 1.5), -40 / (s + 20)], [1e-3 / (s + 20), 2 / (s + 1.5)]]).transpose(2, 0, 1)
    H = H * (1 + np.array([[0.001, 0.03], [0.01, 0.1]]) * noise(0, 360).reshape(H.shape))
    H[10:30, 0, 1] = np.nan
    fit = symgen.load(tmp_path / "two.toml").fit(FrequencyResponse(f, H))
    assert abs(scores(fit, truth)).max() < 3.5 and fit.stderr["a"] < 1e-3 and fit.observations == 680
    assert fit.frequency_response([1.0]).shape == (1, 2, 2)


def test_order_repeats_signs_and_a_point_at_zero_change_nothing(model):
    f, H, std = measured()
    plain = model.fit(FrequencyResponse(f, H, std))
    for data in (
        FrequencyResponse(f[::-1], H[::-1], std[::-1]),
        FrequencyResponse(-f, H.conj(), std),
        FrequencyResponse(np.r_[0, f], np.r_[0, H], np.r_[1, std]),
        [FrequencyResponse(f, H, std)] * 2,
    ):
        assert abs(scores(model.fit(data), {name: plain.params[name] for name in TRUTH})).max() < 0.02


def test_exact_data_and_a_static_point():
    f = np.array([0, 1, 2.0])
    fit = symgen.tf(poles=1, input=True).fit(FrequencyResponse(f, -2 / (2j * np.pi * f + 3)))
    assert (fit.params["c0"], fit.params["a0"], fit.observations) == pytest.approx((-2, 3, 6), rel=1e-7)
    assert not fit.diagnostics and "R_d" not in str(fit)


def test_outliers_are_named_and_can_be_left_out(model):
    f, H, _ = measured()
    H[[20, 45]] *= 1.5
    assert [item.code for item in model.fit(FrequencyResponse(f, H)).diagnostics] == ["outliers"]
    fit = model.fit(FrequencyResponse(f, H), loss="robust")
    assert fit.observations == 136 and abs(scores(fit, TRUTH)).max() < 3


@pytest.mark.parametrize(
    "options, error, words",
    [
        ({"band": (2e5, 3e5)}, DataError, "holds none"),
        ({"band": (1, 1.5)}, DataError, "too few points"),
        ({"criterion": "ipi"}, SpecError, "records in time"),
        ({"hold": "foh"}, SpecError, "records in time"),
        ({"dt": 0.1}, DataError, "takes no"),
    ],
)
def test_refusals(model, options, error, words):
    with pytest.raises(error, match=words):
        model.fit(FrequencyResponse(*measured()), **options)


def test_the_model_must_suit_the_data(model):
    with pytest.raises(SpecError, match="input=True"):
        symgen.load("oscillator").fit(FrequencyResponse(*measured()))
    with pytest.raises(SpecError, match="noise drives"):
        model.fit(Spectrum(F, F))


def peak(f, frequency=200, zeta=0.02):
    return 1 / ((1 - (f / frequency) ** 2) ** 2 + (2 * zeta * f / frequency) ** 2) + 0.5


@pytest.mark.parametrize("averages", [1, 20])
def test_a_spectrum_has_the_gamma_likelihood(averages):
    f, model = np.arange(0, 1000, 0.5), symgen.load("oscillator")
    density = peak(f) * default_rng(1).gamma(averages, 1 / averages, len(f))
    fit = model.fit(Spectrum(f, density, averages))
    expected = stats.gamma.logpdf(density[1:], averages, scale=fit.spectrum(f[1:]) / averages).sum()
    assert fit.loglike == pytest.approx(expected, abs=1e-5)
    assert (
        abs(scores(fit, {"frequency": 200, "zeta": 0.02, "gain": 0.5**0.5, "R_d": 0.5 * f[-1]})).max() < 3.5
    )
    for claimed in (None, 50 * averages):
        assert model.fit(Spectrum(f, density, claimed)).stderr["zeta"] == pytest.approx(
            fit.stderr["zeta"], rel=0.1
        )


def test_errors_allow_for_the_window_of_a_welch_spectrum():
    model, found, alarms = symgen.load("oscillator"), [], 0
    for seed in range(40):
        white = np.fft.rfft(default_rng(seed).normal(size=1 << 15))
        y = np.fft.irfft(white * np.sqrt(peak(np.fft.rfftfreq(1 << 15, 1e-3))))
        fit = model.fit(Spectrum(*signal.welch(y, 1e3, "blackman", 2048)), band=(5, 490))
        found.append(scores(fit, {"frequency": 200, "zeta": 0.02}))
        alarms += bool(fit.diagnostics)
    assert np.std(found) == pytest.approx(1, abs=0.22) and alarms < 4


def test_a_saved_or_pickled_fit_is_whole(model, tmp_path):
    data = FrequencyResponse(*measured())
    fit = model.fit(data, band=[(0, 10), (20, None)], fixed={"L": 2e-6})
    loaded, interval = symgen.load_fit(fit.save(tmp_path / "fit.json")), fit.profile("R1")
    assert interval == pytest.approx(fit.interval("R1"), rel=1e-3)
    assert loaded.profile("R1", data=data) == pytest.approx(interval)
    for other in loaded, pickle.loads(pickle.dumps(fit)):
        assert (str(other), other.to_dict()) == (str(fit), fit.to_dict())
        assert other.frequency_response(F) == pytest.approx(cell(fit.theta, F))


def test_the_real_jobs(shared):
    def read(name, **options):
        return symgen.read(shared / "data/frequency" / name, **options)

    data = read("eis_battery.csv", f=1, real=2, imag=3)
    f, Z = data.f[(arc := data.H[:, 0, 0].imag < 0)], data.H[arc, 0, 0]
    circuit = "R0 + R1/(1 + R1*C1*s) + 1/(C2*s + 1/(R2 + Rw/sqrt(tau*s)/tanh(sqrt(tau*s))))"
    fit = symgen.tf(circuit, input=True).fit(FrequencyResponse(f, Z, 1.0))
    assert len(f) == 57 and np.mean(abs(fit.frequency_response(f) - Z) ** 2) < 0.5e-3**2

    fit = symgen.tf("K/(1 + Q*(s/(2*pi*f0) + 2*pi*f0/s))", input=True).fit(
        read("bandpass_bode_waveforms.csv")
    )
    assert (fit.params["f0"], fit.params["Q"]) == pytest.approx((3384, 13), rel=0.005)

    fit = symgen.load("loudspeaker").fit(data := read("woofer_impedance.zma"))
    assert np.mean(abs(fit.frequency_response(data.f) / data.H[:, 0, 0] - 1) ** 2) < 0.02**2

    fit = symgen.load("oscillator").fit(read("afm_thermal.csv"), band=(114e3, 266e3))
    assert 179.7e3 < fit.params["frequency"] < 179.8e3 and 380 < fit.params["quality"] < 450


def test_a_point_at_zero_is_left_out_where_the_model_is_infinite():
    model, H = (
        symgen.tf("R + 1/(C*s)", input=True),
        (10 + 1 / (2e-3j * np.pi * F)) * (1 + 0.01 * noise(0, 70)),
    )
    fit = model.fit(FrequencyResponse(np.r_[0, F], np.r_[1e6, H]))
    assert fit.observations == 140 and abs(scores(fit, {"R": 10, "C": 1e-3})).max() < 3


@pytest.mark.parametrize("delay", [0.003, 0.01, 0.04])
def test_a_delay_inside_a_loop(delay):
    f = np.linspace(1, 1000, 500)
    H = 1.5 / (1 - 0.5 * np.exp(-2j * np.pi * f * delay)) * (1 + 0.01 * noise(0, 500))
    model = symgen.tf("K/(1 - r*exp(-T*s))", input=True)
    assert abs(scores(model.fit(FrequencyResponse(f, H)), {"K": 1.5, "r": 0.5, "T": delay})).max() < 3.5
    misfit = model.fit(FrequencyResponse(f, H), start={"K": 1.5, "r": 0.25, "T": 2 * delay}, max_iter=99)
    assert misfit.stderr["r"] > 0.005  # ripple that it leaves does not narrow the errors


def test_a_narrow_peak_in_a_raw_periodogram():
    f, model = np.arange(1, 16384) / 16.384, symgen.load("oscillator")
    for seed in range(25):
        fit = model.fit(Spectrum(f, peak(f, 140, 0.005) * default_rng(seed).exponential(size=len(f))))
        assert abs(scores(fit, {"frequency": 140, "zeta": 0.005})).max() < 4.5


def test_identify_finds_a_hold_and_marks_an_absent_pair():
    u, (b, a, _) = default_rng(0).normal(size=5000), signal.cont2discrete(([7200], [1, 6, 3600]), 0.005)
    y = signal.lfilter(b[0], a, u) + 0.05 * default_rng(1).normal(size=5000)
    fit, s = symgen.identify(y[999:], u[999:], dt=0.005, band=(2, 30)), 40j * np.pi
    assert fit.frequency_response(20) == pytest.approx(7200 / (s * s + 6 * s + 3600), rel=0.02)
    H = np.array([[1, np.nan], [2, -3]]) / (1 + 1j * F)[:, None, None] + 0.01 * noise(0, 280).reshape(
        70, 2, 2
    )
    assert symgen.identify(FrequencyResponse(F, H)).undetermined == ["g1_1_2"]
