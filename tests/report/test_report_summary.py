"""The summary: what it says, what it costs and what it imports."""

import subprocess
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from families import FAMILIES
from fitted_families import fitted
from markup import MARKUP, Page, marked_up

import symgen


def row(summary, name):
    return next(line.split()[1:] for line in summary.splitlines() if line.split()[:1] == [name])


def test_the_table_holds_the_estimates():
    fit = fitted("second_order")
    summary = fit.summary()
    assert str(fit) == repr(fit) == repr(summary) == summary
    for name in ("a0", "a1", "y_offset", "zeta"):
        value, error, low, high = map(float, row(summary, name)[:4])
        assert (value, low, high) == pytest.approx((fit.params[name], *fit.interval(name)), rel=1e-4)
        assert error == pytest.approx(fit.stderr[name], rel=1e-2)
    assert row(summary, "Q")[:2] == ["1", "fixed"] and row(summary, "a0")[-1] == "1/s^2"
    assert float(row(summary, "pole")[0]) == pytest.approx(fit.poles[0].real, rel=1e-4)
    for text in (
        f"{fit.loglike:.3f}",
        f"{fit.aic:.2f}",
        f"{fit.bic:.2f}",
        "ipi",
        "stationary",
        "1500 samples",
    ):
        assert text in summary
    assert "One-step fit" in summary and "Simulation fit" not in summary
    assert max(map(len, summary.splitlines())) <= 100


def test_bounds_notes_diagnostics_and_candidates():
    family = FAMILIES["second_order"]
    y = fitted("second_order").data[0].y
    fit = family.model.fit(y, dt=family.dt, start=family.theta | {"a1": 5}, bounds={"a1": (4, 9)})
    tried = {"zeros": 0, "delay": False, "disturbance": None, "chosen": False, "error": None}
    candidates = (
        tried | {"poles": 1, "loglike": -9.0, "bic": 30.0},
        tried | {"poles": 3, "loglike": np.nan, "bic": None, "error": "did not converge"},
        tried | {"poles": 2, "loglike": -1.0, "bic": 12.5, "chosen": True},
    )
    summary = replace(fit, notes=("a note",), candidates=candidates).summary()
    assert row(summary, "a1")[:3] == ["4", "on", "bound"] and "nan" not in summary.split()
    assert "a note" in summary and "not white" in summary
    assert row(summary, "2")[-3:] == ["12.50", "0.00", "chosen"] and row(summary, "1")[-1] == "17.50"
    assert summary.index("chosen") < summary.index("17.50") < summary.index("did not converge")


@pytest.mark.parametrize(
    "name", ["second_order", "two_channels", "feedthrough", "own_noise_filter", "building"]
)
def test_fit_percentages(name):
    fit = fitted(name)
    y, u, figures = fit.data[0].y, fit.data[0].u, fit.to_dict()["fit_percent"]

    def percent(errors):
        return 100 * (1 - errors.std(axis=0, mean=np.zeros((1, 1))) / y.std(axis=0))

    assert figures["one_step"] == pytest.approx(percent((y - fit.predict().mean)[4:]), abs=0.1)
    if u is None:
        assert figures["simulation"] == [None] * y.shape[1]
    else:  # the oracle starts from rest, as these records do; the fit estimates the start
        simulated = FAMILIES[name].system(fit.params).response(fit.data[0].t, u) + fit.offsets
        assert figures["simulation"] == pytest.approx(percent(y - simulated), abs=0.5)


def test_a_fit_without_data_does_not_claim_clean_residuals():
    summary = replace(fitted("second_order"), data=None, snapshot=None).summary()
    assert "not checked" in summary and "No check" not in summary and "One-step" not in summary


def test_text_stays_text():
    fit = marked_up(fitted("second_order"))
    page = Page(fit._repr_html_())
    assert "script" not in {tag for tag, _ in page.tags} and MARKUP[:-5] in page.text
    assert "\x1b" not in fit.summary()


def test_a_huge_record_costs_little():
    family = FAMILIES["second_order"]
    y = np.tile(family.model.simulate(family.theta, 10**6, family.dt, 0).y.astype(np.float32), (30, 1))
    tracemalloc.start()
    summary = family.model.fit(y, dt=family.dt, start=family.theta).summary()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6 and "first 100000 samples" in summary


def test_a_summary_imports_nothing_heavy(tmp_path):
    fit = fitted("second_order")
    np.save(tmp_path / "y.npy", fit.data[0].y)
    code = f"""
import sys, numpy, symgen
fit = symgen.load("second_order").fit(numpy.load("y.npy"), dt=0.1, start={FAMILIES["second_order"].theta})
fit.summary()._repr_html_(), fit.save("fit.json"), symgen.load_fit("fit.json").summary()
assert not (heavy := {{"scipy", "matplotlib", "sympy", "jinja2"}} & set(sys.modules)), heavy
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


def test_a_buffer_may_be_filled_again_after_a_fit():
    model = symgen.load("oscillator")
    y = model.simulate({"gain": 1, "wn": 6, "zeta": 0.1, "R_d": 0.05}, n=2000, dt=0.02, seed=1).y
    wanted, fit = str(model.fit(y, dt=0.02)), model.fit(y, dt=0.02)
    y[:] = 0
    assert str(fit) == wanted
