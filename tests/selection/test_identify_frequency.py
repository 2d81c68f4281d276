import json
import pickle

import numpy as np
import pytest
from scipy import signal

import symgen
from symgen import DataError, FrequencyResponse, SpecError

F = np.geomspace(0.3, 30, 120)
S = 2j * np.pi * F
PLANT = 400 / (S * S + 2 * S + 400) + 5 / (S + 5)


def noise(shape, seed=0):
    return np.random.default_rng(seed).normal(size=(*shape, 2)) @ [1, 1j] / 2**0.5


def identified(H, level=1e-3, f=F, seed=0, **options):
    return symgen.identify(FrequencyResponse(f, H * (1 + level * noise(H.shape, seed))), **options)


@pytest.fixture(scope="module")
def fit():
    return identified(PLANT)


@pytest.fixture(scope="module")
def network():
    random, f = np.random.default_rng(1), np.linspace(0.5e9, 4.5e9, 300)
    natural, zeta = 0.5e9 + 4e9 * (np.arange(30) + random.random(30)) / 30, random.uniform(0.005, 0.03, 30)
    x = 1j * f[:, None] / natural
    H = np.einsum("fk,kij->fij", 2 * zeta * x / (x * x + 2 * zeta * x + 1), random.normal(size=(30, 4, 4)))
    return symgen.identify(FrequencyResponse(f, H + 0.003 * noise(H.shape), 0.003)), f, H, natural


def test_the_order_and_values_of_a_small_system(fit):
    assert fit.names == ["corner1", "f1", "zeta1", "g1", "a1", "b1"]
    for name, truth in zip(fit.names, [5 / 2 / np.pi, 20 / 2 / np.pi, 0.05, 1, 1, 0]):
        assert abs(fit.params[name] - truth) < 4 * fit.stderr[name] < 0.01
    assert fit.poles == pytest.approx(
        sorted(np.roots([1, 7, 410, 2000]), key=lambda p: (abs(p), -p.imag)), 1e-3
    )
    assert fit.zeros == pytest.approx(sorted(np.roots([5, 410, 4000]), key=abs), 1e-2)
    assert fit.converged and not fit.diagnostics
    (chosen,) = (row for row in fit.candidates if row["chosen"])
    assert (chosen["poles"], chosen["zeros"], chosen["bic"]) == (3, 2, fit.bic)


def test_the_covariance_is_that_of_differenced_least_squares():
    def model(corner, f, zeta, L, g, a, b, d):
        x = 1j * F / f
        return (g / (1 + 1j * F / corner) + (a + b * x) / (x * x + 2 * zeta * x + 1) + d) * np.exp(-S * L)

    data = model(0.8, 3, 0.05, 0.03, 1, 1, 0.3, 0.2) + (std := 1e-3 * (1 + F / 10)) * noise(F.shape)
    fit = symgen.identify(FrequencyResponse(F, data, std))
    theta = np.array([fit.params[name] for name in fit.names])
    J = np.array([(model(*theta + step) - model(*theta - step)) / 2e-7 / std for step in 1e-7 * np.eye(8)])
    residuals = (data - model(*theta)) / std
    cov = np.linalg.inv((J @ J.conj().T).real) * np.mean(abs(residuals) ** 2) / 2
    size = np.sqrt(cov.diagonal())
    assert fit.cov / size / size[:, None] == pytest.approx(cov / size / size[:, None], abs=1e-3)
    assert abs(np.linalg.solve((J @ J.conj().T).real, (J @ residuals.conj()).real) / size).max() < 0.1
    gain = np.sqrt(np.einsum("if,ij,jf->f", slopes := (J * std / model(*theta)).real, cov, slopes))
    assert np.log(abs(fit.response_band(F).high / model(*theta))) == pytest.approx(1.96 * gain, 1e-2)
    assert fit.profile("f1") == pytest.approx(fit.interval("f1"), abs=0.1 * fit.stderr["f1"])


@pytest.mark.parametrize(
    ("H", "poles"),
    [
        (0.77 * (1 + S / 97 + (S / 140) ** 2), 0),
        (1 + S / 100 + 5 / S, 1),
        (1 / S**2 + 1 / (S * S + S + 400), 4),
        (1 / (S + 10) ** 2, 2),
        (1e-60 / (S + 5), 1),
    ],
)
@pytest.mark.parametrize("level", [0, 1e-3])
def test_terms_for_what_lies_outside_the_band(H, poles, level):
    fit = identified(H, level)
    assert len(fit.poles) == poles and "L" not in fit.params
    assert fit.frequency_response(F) == pytest.approx(H, rel=2 * level + 1e-7, abs=0)
    system = fit.to_scipy()
    assert np.polyval(system.num, S) / np.polyval(system.den, S) == pytest.approx(
        fit.frequency_response(F), abs=0, rel=1e-6
    )


def test_a_delay():
    fit = identified(PLANT * np.exp(-0.1 * S))
    assert len(fit.poles) == 3 and abs(fit.params["L"] - 0.1) < 4 * fit.stderr["L"] < 1e-4
    with pytest.raises(SpecError, match="pade"):
        fit.to_scipy()
    assert signal.freqresp(fit.to_scipy(pade=10), [5])[1] == pytest.approx(
        fit.frequency_response(2.5 / np.pi)
    )


def test_unstable_only_if_the_data_insist():
    fit = identified(400 / (S * S - 2 * S + 400) + 5 / (S + 5))
    assert fit.params["zeta1"] == pytest.approx(-0.05, 0.01) and "unstable" in fit.notes[-1]
    ripple = 1 + 0.003 * np.exp(0.1 * S)  # which is not causal
    assert (identified(PLANT * ripple).poles.real < 0).all()


def test_noise_is_not_fitted():
    assert [len(identified(1 + 0 * S, 0.3, seed=seed).poles) for seed in range(5)] == [0] * 5


def test_a_quartz_crystal():
    s = 2j * np.pi * (f := np.linspace(9.9995e6, 10.0025e6, 401))
    inductance = 1 / (2e7 * np.pi) ** 2 / 20e-15
    fit = identified(5e-12 * s + 1 / (12 + inductance * s + 1 / (20e-15 * s)), f=f)
    assert len(fit.poles) == 2 and fit.params["f1"] == pytest.approx(1e7, abs=0.1)
    assert fit.params["zeta1"] == pytest.approx(6 / inductance / (2e7 * np.pi), 1e-3)


def test_many_points_over_eight_decades():
    x = 1j * (f := np.geomspace(1e-2, 1e6, 10_000))[:, None] / [0.1, 300, 1e5]
    fit = identified((1 / (x * x + 0.05 * x + 1)).sum(axis=1), 0.01, f)
    assert abs(fit.poles[::2]) / 2 / np.pi == pytest.approx([0.1, 300, 1e5], 1e-3)


def test_sixty_poles_on_sixteen_responses(network):
    fit, f, H, natural = network
    assert abs(fit.poles[::2]) / 2 / np.pi == pytest.approx(natural, 1e-3)
    assert np.sqrt(np.mean(abs(fit.frequency_response(f) - H) ** 2)) < 0.0012
    assert len(str(fit).splitlines()) < 70
    system, s = fit.to_scipy(), 2j * np.pi * f[7]
    response = system.C @ np.linalg.solve(s * np.eye(len(system.A)) - system.A, system.B) + system.D
    assert response == pytest.approx(fit.frequency_response(f[7]))
    with pytest.raises(SpecError, match="no zeros in common"):
        _ = fit.zeros


def test_missing_values_a_dead_response_and_a_point_at_zero():
    s = 2j * np.pi * (f := np.linspace(0, 10, 60))
    H = np.outer(1 / (s * s + 3 * s + 400), [1, 0, -2])
    H[5:9, 0] = np.nan
    fit = identified(H, f=f, band=[(0, 3), (3.5, 9)])
    assert len(fit.poles) == 2 and fit.frequency_response(0).ravel() == pytest.approx(
        [1 / 400, 0, -1 / 200], 0.01
    )


def test_the_limit_on_poles_is_noted():
    fit = identified(PLANT, max_poles=2)
    assert len(fit.poles) == 2 and "max_poles" in fit.notes[0]


def test_saving_and_pickling(fit, tmp_path):
    path = fit.save(tmp_path / "fit.json")
    for copy in symgen.load_fit(path), pickle.loads(pickle.dumps(fit)):
        assert str(copy) == str(fit) and copy.to_dict() == fit.to_dict()
        assert (copy.response_band(F).low == fit.response_band(F).low).all()
    table = json.loads(path.read_text())
    for damage in {"powers": [7]}, {"pairs": 10**9}, {"unstable": [5]}, {"reals": 2}, {"inputs": 0}:
        path.write_text(json.dumps(table | {"fractions": table["fractions"] | damage}))
        with pytest.raises(DataError, match="damaged"):
            symgen.load_fit(path)


def test_the_report(fit, tmp_path):
    pytest.importorskip("matplotlib")
    assert "zeta1" in fit.report(tmp_path / "fit.html").read_text(encoding="utf-8")


def test_what_cannot_apply_says_so(fit, tmp_path):
    for call in fit.predict, fit.simulate, lambda: fit.export(tmp_path, dt=0.1):
        with pytest.raises(SpecError, match="only in frequency"):
            call()
    with pytest.raises(SpecError, match="noise"):
        fit.spectrum(F)


@pytest.mark.parametrize(
    ("f", "H", "options", "words"),
    [
        (F[:2], PLANT[:2], {}, "too few points"),
        (F, 0 * PLANT, {}, "0 everywhere"),
        (np.geomspace(1, 1e13, 120), PLANT, {}, "12 decades"),
        (F, np.ones((120, 20, 20), complex), {}, "400 responses"),
        (F, PLANT, {"max_poles": 201}, "max_poles"),
        (F, PLANT, {"fixed": {"f1": 3}}, "no fixed"),
        (F, PLANT, {"hold": "zoh"}, "records in time"),
    ],
)
def test_refusals(f, H, options, words):
    with pytest.raises((DataError, SpecError), match=words):
        symgen.identify(FrequencyResponse(f, H), **options)


def test_a_band_of_a_record_with_two_inputs():
    random, s = np.random.default_rng(0), 2j * np.pi * np.fft.rfftfreq(20_000, 0.01)
    u = random.normal(size=(20_000, 2))
    y = np.fft.irfft(np.fft.rfft(u @ [1, -0.5]) * 400 / (s * s + 4 * s + 400)) + 0.01 * random.normal(
        size=20_000
    )
    fit = symgen.identify(y[500:], u[500:], dt=0.01, band=(0.5, 20))
    assert len(fit.poles) == 2 and [fit.params["f1"], fit.params["zeta1"]] == pytest.approx(
        [10 / np.pi, 0.1], 0.01
    )


def test_a_spectrum_and_a_band_without_an_input():
    random, f = np.random.default_rng(0), np.linspace(0.1, 50, 500)
    density = (1 / (1 + (f / 3) ** 2) + 1e-3) * random.gamma(50, 1 / 50, 500)
    fit = symgen.identify(symgen.Spectrum(f, density, 50), max_poles=2)
    assert fit.poles == pytest.approx([-6 * np.pi], 0.05) and len(fit.candidates) > 1
    y = signal.lfilter([1], [1, -np.exp(-0.006 * np.pi)], random.normal(size=100_000))
    assert symgen.identify(y, dt=1e-3, band=(0.3, 50), max_poles=1).poles == pytest.approx([-6 * np.pi], 0.1)


def test_a_measured_band_pass_filter(shared):
    fit = symgen.identify(symgen.read(shared / "data/frequency/bandpass_bode_waveforms.csv"))
    assert [fit.params["f1"], 0.5 / fit.params["zeta1"]] == pytest.approx(
        [3384, 13], 0.005
    ) and "f2" not in fit.params


def test_a_measured_four_port(shared):
    pytest.importorskip("skrf")
    data = symgen.read(shared / "data/frequency/network_4port_e5071b.s4p")
    fit = symgen.identify(FrequencyResponse(data.f, data.H, 1))
    assert len(fit.poles) <= 60 and (fit.poles.real < 0).all()
    assert np.sqrt((abs(fit.frequency_response(data.f) - data.H) ** 2).mean(axis=0).sum()) <= 0.0059
