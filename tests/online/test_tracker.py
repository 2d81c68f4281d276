"""The online adaptive filter, in Python, on the command line and as exported C."""

import copy
import io
import pickle
import shutil
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from click.testing import CliRunner
from families import FAMILIES

import symgen
from symgen.cli import main

SECOND, DELAY = FAMILIES["second_order"], FAMILIES["interpolated_delay"]


def simulated(family, samples, seed=0, **changes):
    inputs = len(family.model.spec.inputs)
    u = np.random.default_rng(seed + 1).normal(size=(samples // 3 + 1, inputs)).repeat(3, 0)[:samples]
    hold = family.options.get("hold")
    return family.model.simulate(
        family.theta | changes, samples, family.dt, seed, u if inputs else None, hold=hold
    )


def started(family, factor=1.3, **options):
    """A tracker whose parameters start alternately too high and too low."""
    start = {key: value * factor ** (-1) ** k for k, (key, value) in enumerate(family.theta.items())}
    return family.model.tracker(start, family.dt, **family.options | options)


def course(tracker, y, key):
    """One quantity after every 100 samples."""
    return np.array([(tracker.update(chunk), tracker.params[key])[1] for chunk in y.reshape(-1, 100)])


def distance(tracker, fit):
    return max(abs(tracker.params[key] - fit.params[key]) / fit.stderr[key] for key in fit.names)


@pytest.mark.parametrize(
    ("name", "options"),
    [("second_order", {}), ("second_order", {"criterion": "ml"}), ("second_order", {"optimizer": "gradient"})]
    + [(name, {}) for name in ("interpolated_delay", "integrator", "dc_motor", "inertial_noise")],
)
def test_without_forgetting_it_ends_at_the_batch_fit(name, options):
    family = FAMILIES[name]
    record, tracker = simulated(family, 10**6), started(family, **options)
    record.y += 40  # an offset that the tracker is not told of
    tracker.update(record)
    fit = family.model.fit(record, start=family.theta, criterion=options.get("criterion"), **family.options)
    assert (tracker.names, tracker.criterion, tracker.samples) == (fit.names, fit.criterion, 10**6)
    assert distance(tracker, fit) < 2


def test_missing_samples_cause_no_bias():
    record, tracker = simulated(SECOND, 200_000), started(SECOND)
    record.y[np.random.default_rng(0).random(len(record)) < 0.2] = record.y[:100] = np.nan
    assert np.isfinite(tracker.update(record)).all()
    assert distance(tracker, SECOND.model.fit(record, start=SECOND.theta)) < 2


def changing(wn):
    """The oracle's second-order section, with one value of `wn` for each 100 samples."""
    rng, state, y = np.random.default_rng(0), np.zeros(2), []
    for value in wn:
        system = SECOND.system(SECOND.theta | {"a0": value**2, "a1": 0.3})
        Phi, Q, _, _ = system.step(SECOND.dt)
        for kick in rng.standard_normal((100, 2)) @ np.linalg.cholesky(Q).T:
            state = Phi @ state + kick
            y.append(system.C[0] @ state)
    return y + 0.1 * rng.standard_normal(len(y))


@pytest.mark.parametrize("wn", [np.linspace(3, 3.3, 1000), np.repeat([3, 3.3], 500)], ids=["drift", "step"])
def test_forgetting_follows_a_change_in_wn(wn):
    y = changing(wn)
    following, remembering = (course(started(SECOND, forgetting=f), y, "wn") / wn - 1 for f in (0.9995, 1))
    settled = np.r_[following[200:500], following[580:]]  # 4 memories after the step
    assert np.sqrt(np.mean(settled**2)) < 0.01 and np.abs(settled).max() < 0.03
    assert remembering[-1] < -0.03


@pytest.mark.parametrize("family", [SECOND, DELAY], ids=["second_order", "delay"])
def test_chunks_copies_and_pickles_change_nothing(family):
    record = simulated(family, 5000)
    record.y[[0, 40, 3000, 3001]] = np.nan
    whole, tracker = started(family, forgetting=0.999), started(family, forgetting=0.999)
    expected, found, first = whole.update(record), [], 0
    for k, size in enumerate([0, 1, 1, 37, 1, 128, 0, 1000, 3, 5000]):
        found.append(
            tracker.update(*(a if a is None else a[first : first + size] for a in (record.y, record.u)))
        )
        first += size
        tracker = pickle.loads(pickle.dumps(tracker)) if k % 2 else copy.copy(tracker)
    assert np.array_equal(np.vstack(found), expected)
    assert (tracker.params, tracker.samples) == (whole.params, 5000)


def test_single_samples_and_other_types():
    y = (1000 * simulated(SECOND, 200).y[:, 0]).astype(np.int16)
    whole, single = started(SECOND), started(SECOND)
    assert np.array_equal(whole.update(y), np.vstack([single.update(value) for value in y.tolist()]))
    assert started(FAMILIES["dc_motor"]).update([0.1, 2], 1.0).shape == (1, 2)


def test_memory_is_constant():
    tracker, y = started(SECOND), simulated(SECOND, 1000).y
    size = len(pickle.dumps(tracker))
    tracemalloc.start()
    for _ in range(1000):
        tracker.update(y)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 100_000 and len(pickle.dumps(tracker)) < size + 10


@pytest.mark.parametrize("family", [SECOND, DELAY], ids=["second_order", "delay"])
def test_with_all_fixed_it_is_the_kalman_filter(family):
    record = simulated(family, 2000)
    record.y[1500:1503] = np.nan
    fit = family.model.fit(record, fixed=family.theta, offset=False, criterion="ml", **family.options)
    assert family.model.tracker(fit).update(record)[1000:] == pytest.approx(
        fit.predict().mean[1000:], abs=1e-9
    )


def test_bounds_and_fixed_values_hold_and_come_with_a_fit():
    record, options = simulated(SECOND, 200_000), {"bounds": {"a1": (1, 2)}, "fixed": {"R_d": 0.011}}
    fit = SECOND.model.fit(record, start=SECOND.theta | {"a1": 1.5}, criterion="ml", **options)
    for tracker in (
        SECOND.model.tracker(SECOND.theta | {"a1": 1.5}, SECOND.dt, **options),
        SECOND.model.tracker(fit),
    ):
        a1 = course(tracker, record.y, "a1")
        assert a1.min() == 1 and a1.max() <= 2 and a1[-1] < 1.01 and tracker.params["R_d"] == 0.011
        assert abs(tracker.params["a0"] - fit.params["a0"]) < 2 * fit.stderr["a0"]


def test_it_stays_stable_where_no_bound_says_so():
    t = np.arange(20_000) * SECOND.dt
    y = np.exp(t / 200) * np.sin(3 * t) + 0.1 * np.random.default_rng(0).normal(size=len(t))
    a1 = course(started(SECOND, forgetting=0.995, bounds={"a1": (-5, 5)}), y, "a1")
    assert 0 < a1.min() < 0.01


@pytest.mark.parametrize("upset", ["outlier", "overflow", "stuck", "gap"])
def test_it_recovers(upset):
    y, tracker = simulated(SECOND, 200_000).y, started(SECOND, forgetting=0.9995)
    y[20_000 : 20_001 if upset[0] == "o" else 60_000] = {"outlier": 1e6, "overflow": 1e300, "stuck": 0}.get(
        upset, np.nan
    )
    wn = course(tracker, y, "wn")
    assert np.isfinite(wn).all() and wn[-300:] == pytest.approx(3, rel=0.08)
    assert tracker.params["R_d"] == pytest.approx(0.01, rel=0.2)


def test_an_input_that_rests_does_not_wind_it_up():
    u = simulated(DELAY, 300_000).u
    u[20_000:] = 0
    tracker = started(DELAY, forgetting=0.999)
    tracker.update(DELAY.model.simulate(DELAY.theta, dt=DELAY.dt, seed=0, u=u, hold="foh"))
    assert [tracker.params[key] for key in DELAY.theta] == pytest.approx(list(DELAY.theta.values()), rel=0.15)


@pytest.mark.parametrize(("family", "key"), [(SECOND, "R_d"), (DELAY, "K"), (DELAY, "L")])
def test_a_start_at_zero(family, key):
    tracker = family.model.tracker(family.theta | {key: 0}, family.dt, **family.options)
    tracker.update(simulated(family, 100_000))
    assert tracker.params[key] == pytest.approx(family.theta[key], rel=0.05)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"forgetting": 0}, "forgetting must be"),
        ({"forgetting": "1"}, "must be a number"),
        ({"dt": None}, "give the interval dt"),
        ({"evry": 3}, "did you mean 'every'"),
        ({"every": 0}, "every must be"),
        ({"start": {"a0": 1}}, "no value is given for c0"),
        ({"start": [1, 2]}, "as a dict"),
        ({"start": SECOND.theta | {"a1": -1}}, "outside its bounds"),
        ({"start": SECOND.theta | {"c0": 0, "R_d": 0}}, "cannot start"),
        ({"fixed": {"Q": None}}, "c0"),
    ],
)
def test_bad_settings(changes, message):
    with pytest.raises(symgen.SymgenError, match=message):
        SECOND.model.tracker(**{"start": SECOND.theta, "dt": 0.1} | changes)


@pytest.mark.parametrize(
    ("y", "u", "message"),
    [
        ([1, 2], None, "give u"),
        ([1, 2], [1], "u has 1 samples"),
        ([1, np.inf], [1, 1], "infinite at sample 1"),
        ([1, 2], [np.nan, 1], "not finite at sample 0"),
        (np.ones((5, 2)), np.ones(5), r"shaped \(samples, 1\)"),
        ("12", [1], "text"),
        (symgen.Record([1, 2], [1, 2], dt=1), None, "interval is 1"),
        (symgen.Record([1, 2, 3], [1, 2, 3], t=[0, 0.1, 0.37]), None, "even sampling"),
    ],
)
def test_bad_samples_leave_it_as_it_was(y, u, message):
    tracker = started(DELAY)
    with pytest.raises(symgen.DataError, match=message):
        tracker.update(y, u)
    assert tracker.samples == 0


def test_a_warm_tracker_needs_no_sympy():
    started(SECOND)
    code = f"""import sys, symgen
symgen.load("second_order").tracker({SECOND.theta}, 0.1).update([1.0, 2.0])
assert not {{"sympy", "jinja2"}} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_command_on_a_file_and_on_standard_input(tmp_path):
    record, path, saved = simulated(DELAY, 2500), tmp_path / "run.csv", str(tmp_path / "fit.json")
    table = np.column_stack([record.t, record.u, record.y])
    np.savetxt(path, table, "%.17g", ",", header="t,u,y", comments="")
    fit = DELAY.model.fit(record, start=DELAY.theta, hold="foh")
    fit.save(saved)
    tracker = DELAY.model.tracker(fit, forgetting=0.999)
    tracker.update(record)
    starts = [word for key in DELAY.theta for word in ("--start", f"{key}={fit.params[key]!r}")]
    starts += ["--start", f"y_offset={fit.params['y_offset']!r}", "--hold", "foh"]
    for words in (
        [saved, str(path)],
        [saved],
        [saved, "-", "--y", "3", "--u", "u"],
        ["second_order_delay", str(path), *starts],
        ["second_order_delay", "--dt", "0.1", *starts],
    ):
        result = CliRunner().invoke(main, ["track", *words, "--forgetting", "0.999"], path.read_bytes())
        assert result.exit_code == 0, result.output
        rows = np.genfromtxt(io.StringIO(result.stdout), delimiter=",", names=True)
        assert rows["samples"].tolist() == [1000, 2000, 2500] and rows["t"][-1] == pytest.approx(249.9)
        assert {key: rows[key][-1] for key in tracker.params} == pytest.approx(tracker.params, rel=1e-7)
    for words, given, message in (
        (["second_order_delay", *starts], path.read_bytes(), "give the interval"),
        (["second_order_delay", str(path)], b"", "no value is given"),
        ([saved], b"a,b\n1,2\n3,4\n", "choose with --y"),
        ([saved, "--y", "1"], b"1,2\n", "needs 1 --y and 1 --u"),
        ([saved, "--start", "K=1"], b"", "brings its own"),
        ([saved], b"", "Error"),
    ):
        result = CliRunner().invoke(main, ["track", *words], given)
        assert result.exit_code == 2 and message in result.output


@pytest.mark.parametrize(("name", "compiler"), [("second_order", "gcc"), ("interpolated_delay", "clang")])
def test_the_exported_tracker_under_sanitizers(name, compiler, tmp_path):
    if not (shutil.which(compiler) and shutil.which("make")):
        pytest.skip(f"needs {compiler} and make")
    family = FAMILIES[name]
    fit = family.model.fit(simulated(family, 2000), start=family.theta, **family.options)
    fit.export(tmp_path, tracker=True, forgetting=0.999)
    flags = "CFLAGS=-Wall -Wextra -Werror -fsanitize=address,undefined -fno-sanitize-recover=all"
    done = subprocess.run(
        ["make", "check", f"CC={compiler}", flags], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0 and "tracker: passed" in done.stdout, done.stdout + done.stderr
