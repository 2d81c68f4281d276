"""The plots and the HTML page."""

import base64
import sys
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pytest
from families import FAMILIES
from fitted_families import fitted, twin_response, twin_spectrum
from markup import MARKUP, Page, marked_up

import symgen

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


@pytest.fixture(autouse=True)
def closed():
    yield
    plt.close("all")


def panels(figure):
    return {axes.get_title("left"): axes for axes in figure.axes}


def dots(axes):
    x, y = next(line for line in axes.lines if line.get_linestyle() == "None").get_data()
    return x[np.isfinite(y)], y[np.isfinite(y)]


def test_the_dots_show_the_data_even_under_a_wrong_model():
    fit, family = fitted("own_noise_filter"), FAMILIES["own_noise_filter"]
    wrong = replace(fit, theta=fit.kernel.vector(fit.params | {"K": 1.2, "tau": 0.3}))
    drawn = panels(wrong.plot())
    (f, gain), (_, phase) = dots(drawn["Gain to y"]), dots(drawn["Phase"])
    error = gain * np.exp(1j * np.radians(phase)) / twin_response(family.system(), f) - 1
    assert len(f) > 30 and np.median(abs(error)) < 0.1
    assert {"Noise in y", "Residuals against input", "Poles and zeros", "Convergence"} < set(drawn)


def test_the_periodogram_has_the_scale_of_the_spectrum():
    family, drawn = FAMILIES["two_channels"], panels(fitted("two_channels").plot(outputs=["y2"]))
    f, power = dots(drawn["Spectrum of y2"])
    assert np.mean(power / twin_spectrum(family.system(), f, family.dt)[:, 1]) == pytest.approx(1, abs=0.12)
    assert "Spectrum of y1" not in drawn


@pytest.mark.parametrize("name", ["second_order", "building"])
@pytest.mark.parametrize("kind", ["uneven", "gaps", "runs", "tiny"])
def test_awkward_records(name, kind):
    family, rng = FAMILIES[name], np.random.default_rng(0)
    t = np.cumsum(rng.exponential(0.1, 150)) if kind == "uneven" else np.arange(450) * 0.1
    y, u = family.record(t)
    if kind == "gaps":
        y[::3] = y[100:200] = np.nan
    record = symgen.Record(y, u, t=t, yerr=0.01 if kind == "uneven" else None)
    data = {"runs": [record[:100], record[100:]], "tiny": record[:6]}.get(kind, record)
    figure = fitted(name).plot(data)
    figure.draw_without_rendering()
    labels = {line.get_label() for axes in figure.axes for line in axes.lines}
    assert ("model at these times" in labels) == (kind in ("uneven", "gaps"))


def test_a_long_record_is_cut_but_keeps_its_spikes():
    y = np.random.default_rng(0).normal(size=300_000)
    y[54_321] = 99
    axes = fitted("second_order").plot(symgen.Record(y, dt=0.1)).axes[0]
    assert "first 100000 of 300000" in axes.get_title("left") and axes.get_ylim()[1] > 99


def test_the_page_is_whole_and_text_stays_text(tmp_path):
    fit = marked_up(fitted("feedthrough"))
    fit.plot().draw_without_rendering()
    plt.close("all")
    page = Page(fit.report(tmp_path / "fit.html").read_text(encoding="utf-8"))
    links = [value for _, given in page.tags for key, value in given.items() if key in ("src", "href")]
    pictures = [base64.b64decode(link.split(",")[1]) for link in links if link.startswith("data:image")]
    assert all(link.startswith(("data:", "#")) for link in links) and not plt.get_fignums()
    assert [picture[1:4] for picture in pictures] == [b"PNG"] * 3
    tags = {tag for tag, _ in page.tags}
    assert {"math", "mtable", "table"} <= tags and "script" not in tags
    assert MARKUP[:-5] in page.text and "Transition matrix" in page.text and f"{fit.loglike:.3f}" in page.text


def test_a_loaded_fit(tmp_path):
    fit = fitted("second_order")
    loaded = symgen.load_fit(fit.save(tmp_path / "fit.json"))
    assert set(panels(loaded.plot())) == {"Spectrum of y", "Poles and zeros", "Convergence"}
    assert "holds no data" in loaded.report(tmp_path / "fit.html").read_text(encoding="utf-8")
    assert set(panels(loaded.plot(fit.data[0]))) == set(panels(fit.plot()))


def test_bad_arguments(monkeypatch):
    fit = fitted("two_channels")
    with pytest.raises(symgen.SpecError, match="unknown output 'z'"):
        fit.plot(outputs="z")
    with pytest.raises(symgen.DataError, match="2 output"):
        fit.plot(fitted("second_order").data[0])
    with pytest.raises(symgen.SymgenError, match="Record"):
        fit.plot(np.zeros((9, 2)))
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(symgen.SymgenError, match="'plot' extra"):
        fit.plot()
