"""What can be done with a fit of a measured response or spectrum: its plots, its page and its other uses."""

import json
import pickle
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pytest
from click.testing import CliRunner
from markup import MARKUP, Page
from numpy.testing import assert_allclose
from scipy import signal

import symgen
from symgen.cli import main

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")

F = np.geomspace(0.05, 50, 90)
BANDS = [(0.05, 0.5), (0.8, 50)]
W, ZETA = 2 * np.pi * 3.1, 1e-4


def resonance(f):
    s = 2j * np.pi * f
    return 400 / (s**2 + 2 * ZETA * W * s + W**2)


def arc(f):
    return 12 + 1 / (1 / 340 + 4e-4 * (2j * np.pi * f) ** 0.8)


def noisy(values):
    return values * (1 + 1e-4 * (np.random.default_rng(0).normal(size=(*values.shape, 2)) @ [1, 1j]))


@cache
def measured(kind):
    if kind == "spectrum":
        f = np.linspace(20, 50, 600)
        density = 1 / abs(1 - (f / 31) ** 2 + 0.02j * f / 31) ** 2 + 0.5
        data = symgen.Spectrum(f, density * np.random.default_rng(0).gamma(50, 1 / 50, 600), 50)
        data.units, data.time_unit = {"y": "m^2/Hz"}, "s"
        return data
    return symgen.FrequencyResponse(F, noisy({"rational": resonance, "arc": arc}[kind](F)))


@cache
def model(kind):
    if kind == "spectrum":
        return symgen.load("oscillator")
    formula = "R0 + 1/(1/R1 + Y*s^alpha)" if kind == "arc" else "K/(s^2 + a*s + b)"
    return symgen.tf(formula, input=True)


@cache
def fitted(kind):
    return model(kind).fit(measured(kind), band=BANDS if kind == "rational" else None, progress=lambda _: 0)


@pytest.fixture(autouse=True)
def closed():
    yield
    plt.close("all")


@pytest.fixture(params=["fresh", "loaded", "pickled"])
def copied(request, tmp_path):
    return {
        "fresh": fitted,
        "loaded": lambda kind: symgen.load_fit(fitted(kind).save(tmp_path / "fit.json")),
        "pickled": lambda kind: pickle.loads(pickle.dumps(fitted(kind))),
    }[request.param]


def panels(figure):
    return {axes.get_title("left") or axes.get_ylabel(): axes for axes in figure.axes}


def test_the_curve_resolves_a_peak_between_the_points_and_leaves_gaps_open():
    drawn = panels(fitted("rational").plot())
    dots, line = drawn["Response of y"].lines
    f, gain = line.get_data()
    assert_allclose(dots.get_ydata(), abs(resonance(dots.get_xdata())), rtol=1e-3)
    assert np.nanmax(gain) == pytest.approx(400 / (2 * ZETA * W**2), rel=0.05)
    assert (np.isnan(gain) == ((f > 0.5) & (f < 0.8))).all() and np.isnan(gain).any()
    assert_allclose(drawn["phase (degrees)"].lines[1].get_ydata()[[0, -1]], [0, -180], atol=0.1)
    assert (drawn["Response of y"].get_xscale(), drawn["Nyquist plot"].get_ylabel()) == ("log", "Im")
    assert "Poles and zeros" in drawn


def test_an_impedance_has_minus_im_upwards_and_no_poles():
    drawn = panels(fitted("arc").plot())
    plane = drawn["Nyquist plot"]
    assert (plane.get_ylabel(), plane.get_aspect()) == ("-Im", 1) and "Poles and zeros" not in drawn
    assert_allclose(plane.lines[0].get_xydata() @ [1, -1j], arc(F), rtol=1e-3)


def test_a_narrow_spectrum_has_a_linear_frequency_axis():
    axes = panels(fitted("spectrum").plot())["Spectrum of y"]
    assert (axes.get_xscale(), axes.get_yscale(), axes.get_xlim()) == ("linear", "log", (20, 50))


@pytest.mark.parametrize("kind", ["rational", "arc", "spectrum"])
def test_a_loaded_fit_with_and_without_data(kind, tmp_path):
    loaded = symgen.load_fit(fitted(kind).save(tmp_path / "fit.json"))
    assert "Standardised residuals" not in panels(loaded.plot())
    own, given = (
        np.concatenate([line.get_ydata() for line in panels(figure)["Standardised residuals"].lines])
        for figure in (fitted(kind).plot(), loaded.plot(measured(kind)))
    )
    assert_allclose(given, own, atol=0.2)
    assert np.std(own) == pytest.approx(1, abs=0.1)
    with pytest.raises(symgen.DataError, match=r"input\(s\), but this"):
        loaded.plot(measured("arc" if kind == "spectrum" else "spectrum"))


def test_the_page_of_a_model_without_states_is_whole_and_text_stays_text(tmp_path):
    data = symgen.FrequencyResponse(F, noisy(arc(F)), names="$\\frac{$")
    data.source, data.units = MARKUP, {"$\\frac{$": "$^$"}
    page = Page(model("arc").fit(data).report(tmp_path / "fit.html").read_text(encoding="utf-8"))
    tags = [tag for tag, _ in page.tags]
    assert tags.count("img") == 2 and "math" in tags and "script" not in tags
    assert "no poles and no discrete model" in page.text and MARKUP[:-5] in page.text


def test_a_matrix_of_responses(tmp_path):
    lines = ['outputs = ["y1", "y2", "y3"]', "[inputs]", "u1 = {}", "u2 = {}", "[equations]"]
    lines += [f'y{j} = "({j}*u1 + u2) * K*exp(-sqrt(a*s)) + v{j}"' for j in (1, 2, 3)]
    lines += ["[noise]", *(f'v{j} = {{ variance = "r" }}' for j in (1, 2, 3))]
    lines += ["[parameters]", "K = {}", "a = { min = 0 }", "r = { min = 0 }"]
    (tmp_path / "m.toml").write_text("\n".join(lines))
    H = np.exp(-np.sqrt(0.2j * np.pi * F))[:, None, None] * [[1, 1], [2, 1], [3, 1]]
    H[:, 1, 1] = np.nan
    data = symgen.FrequencyResponse(F, noisy(H))
    fit = symgen.load(tmp_path / "m.toml").fit(data, start={"K": 1, "a": 0.1})
    dots, line = panels(fit.plot())["Magnitude y3 / u1"].lines
    assert_allclose([dots.get_ydata()[0], line.get_ydata()[0]], abs(H[0, 2, 0]), rtol=1e-3)
    chosen = [title for title in panels(fit.plot(outputs="y2")) if title.startswith("Response")]
    assert chosen == ["Response of y2 / u1", "Response of y2 / u2"]


def test_uses_of_a_response(copied, tmp_path):
    fit, t = copied("rational"), np.arange(200) * 0.01
    u = np.r_[0, np.sin(7 * t[1:])]
    record = symgen.Record(0 * t, u, dt=0.01)
    assert_allclose(fit.to_scipy().freqresp(2 * np.pi * F)[1], resonance(F), rtol=2e-3)
    assert_allclose(abs(fit.poles), W, rtol=1e-4)
    expected = signal.lsim(([400], [1, 2 * ZETA * W, W**2]), u, t, interp=False)[1]
    assert_allclose(fit.simulate(record).y[:, 0], expected, atol=2e-3)
    assert_allclose(fit.profile("K", data=measured("rational")), fit.interval("K"), rtol=1e-6)
    for use in (
        lambda: fit.predict(1, record),
        lambda: fit.smooth(record),
        lambda: fit.simulate(record, seed=0),
        lambda: fit.spectrum(F),
        lambda: fit.spectrum_band(F),
        lambda: fit.plot(record),
        lambda: fit.export(tmp_path / "c"),
        lambda: fit.interval(fit.unmeasured[0]),
        lambda: model("rational").tracker(fit, 0.01),
    ):
        with pytest.raises(symgen.SpecError, match="says nothing"):
            use()
    with pytest.raises(symgen.DataError, match="no record in time"):
        fit.simulate()


def test_a_response_with_its_noise_given_is_a_filter(tmp_path):
    noise = dict.fromkeys(fitted("rational").unmeasured, 0.04)
    fit = model("rational").fit(measured("rational"), fixed=noise)
    path = fit.predict(1, symgen.Record(np.zeros(50), np.zeros(50), dt=0.01))
    assert_allclose(path.std, 0.2)
    with pytest.raises(symgen.SpecError, match="no sampling interval"):
        fit.export(tmp_path)


def test_what_needs_states_says_so(copied, tmp_path):
    fit, record = copied("arc"), symgen.Record(np.zeros(50), np.ones(50), dt=0.01)
    low, high = fit.response_band(F, 0.99999)
    assert ((abs(low) < abs(arc(F))) & (abs(arc(F)) < abs(high))).all()
    assert fit.to_dict()["poles"] == []
    for use in (
        lambda: fit.poles,
        lambda: fit.zeros,
        fit.to_scipy,
        fit.filter,
        lambda: fit.simulate(record),
        lambda: fit.plot(record),
        lambda: fit.export(tmp_path / "c"),
        lambda: model("arc").tracker(fit),
    ):
        with pytest.raises(symgen.SpecError, match="state-space form"):
            use()


def test_a_spectrum_gives_a_model_of_the_samples(copied):
    fit, data = copied("spectrum"), measured("spectrum")
    y = fit.simulate(symgen.Record(np.zeros(100_000), dt=0.01), seed=0).y[:, 0]
    f, density = signal.welch(y, 100, nperseg=2000)
    assert np.mean(density[500:750] / fit.spectrum(f[500:750])) == pytest.approx(1, abs=0.06)
    assert np.mean(data.density[:, 0] / fit.spectrum(data.f)) == pytest.approx(1, abs=0.02)
    record = symgen.Record(1e3 * y[:500], dt=0.01)
    record.units = {"y": "mm"}
    assert_allclose(fit.filter(record).mean, fit.filter(symgen.Record(y[:500], dt=0.01)).mean, atol=1e-9)


def test_the_command_line(tmp_path):
    Z, files = noisy(arc(F)), [str(tmp_path / name) for name in ("a.csv", "b.csv")]
    for name in files:
        np.savetxt(name, np.c_[F, Z.real, Z.imag], delimiter=",", header="f (Hz),Re Z,Im Z", comments="")
    command = ["fit", "R0 + 1/(1/R1 + Y*s^alpha)", "--band", "0.1:", "--json"]
    saved, page = tmp_path / "fit.json", tmp_path / "fit.html"
    one = CliRunner().invoke(main, [*command, files[0], "--save", str(saved), "--report", str(page)])
    assert one.exit_code == 0, one.output
    assert json.loads(one.stdout)["params"]["alpha"] == pytest.approx(0.8, rel=1e-3)
    assert symgen.load_fit(saved).frequency.span[0] >= 0.1 and "data:image/png" in page.read_text()
    for _ in range(2):  # the second replaces the first one's picture
        assert not CliRunner().invoke(main, [*command, *files, "--plot", str(tmp_path / "a.png")]).exit_code
    assert (tmp_path / "a.png").read_bytes()[1:4] == b"PNG"


def test_the_page_of_an_identified_response(tmp_path):
    fit = symgen.identify(symgen.FrequencyResponse(F, noisy(np.c_[resonance(F), resonance(F) + 1])))
    assert len(panels(fit.plot(outputs=1))["Poles and zeros"].lines[-1].get_xdata()) == 2
    assert "nothing was derived" in fit.report(tmp_path / "fit.html").read_text(encoding="utf-8")
    refused = CliRunner().invoke(main, ["track", str(fit.save(tmp_path / "fit.json")), "-"])
    assert "only in frequency" in refused.output


def test_a_band_is_drawn_without_its_hold_and_a_loaded_one_takes_records(tmp_path):
    rng, t = np.random.default_rng(0), np.arange(2000) * 0.05
    u = rng.normal(size=2000)
    y = signal.lsim(([50], [1, 4, 25]), u, t, interp=False)[1] + 1e-3 * rng.normal(size=2000)
    record = symgen.Record(y, u, dt=0.05)
    fit = model("rational").fit(record, band=(0.1, 5))
    loaded = symgen.load_fit(fit.save(tmp_path / "fit.json"))
    for figure in fit.plot(), loaded.plot(record):
        f, phase = panels(figure)["phase (degrees)"].lines[0].get_data()
        exact = np.angle(signal.freqs([50], [1, 4, 25], 2 * np.pi * f)[1], deg=True)
        assert np.median(abs(phase - exact)) < 1  # the hold alone would make it 20


def test_a_profile_refuses_other_data():
    other = symgen.FrequencyResponse(F, noisy(2 * arc(F)))
    for data in other, symgen.Record(F, F, dt=1):
        with pytest.raises(symgen.DataError, match="these are others"):
            fitted("arc").profile("R0", data=data)


def test_an_integrating_spectrum_filters_a_record():
    density = (1 / (2 * np.pi * F) ** 2 + 1e-4) * np.random.default_rng(0).gamma(400, 1 / 400, len(F))
    y = 50 + np.random.default_rng(1).normal(size=2000).cumsum() * 0.005**0.5
    y += np.random.default_rng(2).normal(size=2000) * 0.005**0.5
    path = symgen.tf("1/s").fit(symgen.Spectrum(F, density)).predict(1, symgen.Record(y, dt=0.01))
    assert np.std((y - path.mean[:, 0]) / path.std[:, 0]) == pytest.approx(1, abs=0.06)
