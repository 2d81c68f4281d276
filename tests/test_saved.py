"""Saved fits, the JSON dictionary and pickling."""

import json
import pickle
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest
from families import FAMILIES
from fitted_families import fitted
from scipy.signal import lfilter

import symgen

STORED = Path(__file__).with_name("saved_format_1.json")  # never rewrite it: a new format gets a new file


def strict(text):
    return json.loads(text, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))


def elaborate():
    """Two runs, a parameter on its bound, diagnostics, notes and candidates."""
    family = FAMILIES["own_noise_filter"]
    runs = [
        symgen.Record(*family.record(np.arange(300) * 0.1, seed), dt=0.1, names="level") for seed in (0, 1)
    ]
    runs[0].source, runs[0].time_unit, runs[0].units = "tank.csv", "min", {"level": "µm"}
    options = {"fixed": {"f0": np.float32(0.75)}, "bounds": {"tau": (0.6, np.inf), "K": (None, 9)}}
    fit = family.model.fit(runs, start=family.theta | {"tau": 0.7}, **options)
    tried = {"poles": 1, "zeros": 0, "delay": True, "disturbance": 1, "loglike": 1.0, "bic": 2.0}
    failed = tried | {"poles": 2, "loglike": None, "bic": None, "chosen": False, "error": "stuck"}
    return replace(fit, notes=("a note",), candidates=(tried | {"chosen": True, "error": None}, failed))


def test_every_field_survives(tmp_path):
    fit = elaborate()
    loaded = symgen.load_fit(fit.save(tmp_path / "fit.json"))
    assert strict((tmp_path / "fit.json").read_text())["stderr"]["tau"] is None
    for name in {field.name for field in fields(fit)} - {"kernel", "data", "snapshot"}:
        np.testing.assert_equal(getattr(loaded, name), getattr(fit, name), err_msg=name)
    assert loaded.spec == fit.spec and loaded.data is None and loaded.diagnostics == fit.diagnostics != []
    assert loaded.summary() == fit.summary()
    assert loaded.save(tmp_path / "again.json").read_text() == (tmp_path / "fit.json").read_text()
    assert (loaded.predict(data=fit.data[0]).mean == fit.predict(data=0).mean).all()
    assert loaded.profile("K", data=fit.data) == fit.profile("K")
    with pytest.raises(symgen.DataError, match="data="):
        loaded.predict()


def test_the_stored_file_still_opens():
    fit, stored = symgen.load_fit(STORED), json.loads(STORED.read_text())
    assert fit.params == stored["params"] and fit.loglike == stored["loglike"]
    assert fit.poles == pytest.approx([-1 / 0.6]) and fit.on_bound == ["tau"] and "tank.csv" in fit.summary()
    assert fit.settings["bounds"] == {"tau": (0.6, np.inf), "K": (None, 9)}


def test_the_dictionary():
    fit = fitted("order_4_with_zeros")
    table = strict(json.dumps(fit.to_dict()))
    assert table == fit.to_dict() and table["converged"] is True and table["diagnostics"] == []
    for name in ("criterion", "samples", "params", "stderr", "loglike", "bic", "names"):
        assert table[name] == getattr(fit, name)
    assert [complex(*pair) for pair in table["poles"]] == fit.poles.tolist()


def test_pickling():
    fit = fitted("second_order")
    copy, summary = pickle.loads(pickle.dumps((fit, fit.summary())))
    assert copy.to_dict() == fit.to_dict() and summary._repr_html_() == fit._repr_html_()
    assert (copy.predict().mean == fit.predict().mean).all()


def test_damage_is_named_or_harmless(tmp_path):
    stored, path = json.loads(STORED.read_text()), tmp_path / "fit.json"
    for key, value in stored.items():
        changes = [None, "x", -1, [], {}, [[1, "x"]], [None], 1e999]
        if value and isinstance(value, list):
            changes += [value[1:], value * 2]
        if isinstance(value, dict):
            changes += [value | {inner: wrong} for inner in value for wrong in (None, "x", [[]])]
        for table in [
            *(stored | {key: wrong} for wrong in changes),
            {k: stored[k] for k in stored if k != key},
        ]:
            path.write_text(json.dumps(table))
            try:
                fit = symgen.load_fit(path)
            except symgen.DataError as error:
                assert "fit.json" in str(error)
            else:
                assert fit.summary() and strict(json.dumps(fit.to_dict()))


@pytest.mark.parametrize(
    "content, words",
    [
        (b"", "empty"),
        (b"t,y\n1,2\n", "not a saved fit"),
        (b'{"converged": true}', "not a saved fit"),
        (b'{"kind": "symgen fit", "format": 1}', "'spec' is missing"),
        (b'{"kind": "symgen fit", "format": 99, "symgen": "9.0"}', "format 99.*9.0.*upgrade"),
        (b'{"\xff', "damaged"),
        (b'{"a":' + b"[" * 100_000, "damaged"),
        (STORED.read_bytes()[:900], "cut short"),
    ],
    ids=range(8),
)
def test_files_that_are_no_fit(tmp_path, content, words):
    (tmp_path / "fit.json").write_bytes(content)
    with pytest.raises(symgen.DataError, match=words):
        symgen.load_fit(tmp_path / "fit.json")


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    fit, path = fitted("second_order"), tmp_path / "fit.json"
    for act in (lambda: fit.save(tmp_path / "no" / "fit.json"), lambda: fit.save(tmp_path)):
        with pytest.raises(symgen.DataError, match="cannot write"):
            act()
    with pytest.raises(symgen.DataError, match="cannot read"):
        symgen.load_fit(path)

    def full(descriptor):
        raise OSError(28, "No space left on device")

    path.write_text("old")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(symgen.DataError, match="No space"):
        fit.save(path)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_a_weak_band_fit_keeps_its_profiled_intervals(tmp_path):
    y = lfilter([1], [1, -0.97], np.random.default_rng(0).normal(size=250))
    fit = symgen.load("first_order").fit(y, dt=1, band=(0, 0.4))
    loaded = symgen.load_fit(fit.save(tmp_path / "fit.json"))
    assert loaded.interval("corner") == fit.profile("corner") and str(loaded) == str(fit)


def test_a_stored_fit_in_frequency_opens():
    fit = symgen.load_fit(STORED.with_name("saved_format_2.json"))
    assert fit.frequency.bands == ((0, 5), (8, np.inf)) and "response: 28 points" in str(fit)
    assert fit.frequency_response(10 / 2 / np.pi) == pytest.approx(2 + 5 / (1 + 1j**0.8), rel=0.01)
