"""Records from arrays and frames, the analysis of their times, and sets of runs."""

import datetime
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from symgen.errors import DataError
from symgen.mdb import MDB, Record, write

Y = np.arange(6.0)
INDEX = np.arange(70_000)  # longer than two of the blocks in which times are checked
KEPT = np.delete(INDEX, [3, 4, 500, *range(32_760, 40_000)])


def timed(t):
    return Record(np.zeros(len(t)), t=t)


def printed(t, form):
    return np.array([float(format(value, form)) for value in t])


@pytest.mark.parametrize("dtype", ["f8", "f4", "i2", "i4"])
def test_kernel_types_are_not_copied(dtype):
    data = np.arange(60, dtype=dtype).reshape(20, 3)
    record = Record(data[::2, 1], u=data[::-2, :2], yerr=data[::2, 2], dt=1)
    assert all(np.shares_memory(part, data) for part in (record.y, record.u, record.yerr))
    assert (record.y.shape, record.u.shape, record.input_names) == ((10, 1), (10, 2), ("u1", "u2"))


@pytest.mark.parametrize("dtype", [">f8", "i8", "u1", "f2", "O"])
def test_other_types_become_float64(dtype):
    record = Record(Y.astype(dtype), dt=datetime.timedelta(milliseconds=20))
    assert (record.y.dtype, record.dt) == (np.float64, 0.02)
    assert_array_equal(record.y[:, 0], Y)


def test_masks_and_errors():
    record = Record(np.ma.masked_equal([[1, 2], [3, 9], [5, 6]], 9), dt=1, yerr=[0.1, 0.2])
    assert_array_equal(record.y, [[1, 2], [3, np.nan], [5, 6]])
    assert_array_equal(record.yerr, [[0.1, 0.2]] * 3)
    assert_array_equal(Record(Y, dt=1, yerr=0.5).yerr, np.full((6, 1), 0.5))


@pytest.mark.parametrize(
    ("y", "options", "cause"),
    [
        (Y * 1j, {"dt": 1}, "complex"),
        (["1", "2"], {"dt": 1}, "text"),
        ([[1, 2], [3]], {"dt": 1}, "ragged"),
        (np.zeros((2, 2, 2)), {"dt": 1}, "shaped"),
        (np.zeros((1, 100)), {"dt": 1}, "transpose"),
        ([], {"dt": 1}, "empty"),
        (Y, {}, "give the interval"),
        (Y, {"dt": 1, "t": Y}, "not both"),
        *[(Y, {"dt": dt}, "dt must") for dt in (0, -1.0, np.nan, np.inf, "fast", [1, 2])],
        (Y, {"dt": 1, "u": Y[1:]}, "u has 5 samples"),
        (Y, {"t": Y[1:]}, "t has 5 samples"),
        (Y, {"dt": 1, "yerr": -Y}, r"yerr\[1\]"),
        (Y, {"dt": 1, "names": ["a", "b"]}, "2 entries"),
        (Y, {"t": [0, 1, 2, 4, 3, 5]}, r"backwards, but t\[4\]"),
        (Y, {"t": np.array([0, 1, 2, 4, 3, 5], "u8")}, r"backwards, but t\[4\]"),
        (Y, {"t": [0, 1, np.nan, 3, 4, 5]}, r"t\[2\] is nan"),
        (Y, {"t": np.array(["NaT", 1, 2, 3, 4, 5], "M8[s]")}, r"t\[0\] is NaT"),
        (Y, {"t": np.ones(6)}, "no interval"),
    ],
)
def test_bad_data_names_the_cause(y, options, cause):
    with pytest.raises(DataError, match=cause):
        Record(y, **options)


@pytest.mark.parametrize(
    ("t", "dt"),
    [
        (INDEX * 0.1, 0.1),
        (np.cumsum(np.full(70_000, 0.1)), 0.1),
        (1.7e9 + INDEX * 1e-3, 1e-3),
        (1.7e9 + INDEX * 1e-3 - 1.7e9, 1e-3),
        ((INDEX * 0.1).astype("f4"), 0.1),
        ((INDEX * 0.1).astype("f4").astype("f8"), 0.1),
        (np.round(INDEX / 300, 3), 1 / 300),
        (printed(INDEX[:9000] / 7 - 50, ".6g"), 1 / 7),
        (np.datetime64("2024-01-01", "ns") + np.round(INDEX / 0.06).astype("m8[ms]"), 1 / 60),
    ],
)
def test_rounded_stamps_are_even(t, dt):
    record = timed(t)
    assert record.even and record.times is None and record.ticks is None
    assert record.dt == pytest.approx(dt, rel=5e-6)


@pytest.mark.parametrize("t", [KEPT, KEPT * 0.02 + 1.7e9, np.round(KEPT / 60, 3), KEPT.astype("m8[ms]")])
def test_dropped_samples_lie_on_a_grid(t):
    record = timed(t)
    assert_array_equal(record.ticks, KEPT)
    assert record.dt == pytest.approx(record.times[-1] / KEPT[-1])
    assert record[600:900].even
    assert_array_equal(record[2:5].ticks, [0, 3, 4])


def test_jitter_drift_and_repeats_stay_uneven():
    rng = np.random.default_rng(0)
    drifting = np.cumsum(np.repeat([0.010, 0.011], 500)).round(3)
    for t in (
        Y * 3 + rng.uniform(0, 0.01, 6),
        drifting,
        [0, 0.3, 0.5, 0.9],
        [0, 1, 1, 1, 1, 2],
        [0, 1e-9, 1, 2],
    ):
        record = timed(t)
        steps = np.diff(t)
        assert record.ticks is None
        assert_array_equal(record.times, np.subtract(t, t[0]))
        assert record.dt == pytest.approx(np.median(steps[steps > 0]))


def test_integer_epochs_are_subtracted_exactly():
    offsets = np.array([0, 1, 50, 77, 1000])
    assert_array_equal(timed(1_700_000_000_000_000_001 + offsets).times, offsets)
    assert_array_equal(
        timed(np.datetime64("2024-05-05", "ns") + offsets.astype("m8[ns]")).times, offsets / 1e9
    )


@pytest.mark.parametrize("timing", [{"dt": 0.5}, {"t": Y**1.5 + 3}])
def test_slices_and_pickles(timing):
    record = Record(Y, u=-Y, yerr=1.0, names="volts", **timing)
    for rows in (slice(2, 5), slice(1, None, 2)):
        assert np.shares_memory(record[rows].y, Y)
        part = pickle.loads(pickle.dumps(record[rows]))
        assert_allclose(part.t, record.t[rows])
        assert_array_equal(part.u[:, 0], -Y[rows])
        assert part.names == ("volts",)


def test_pandas():
    pd = pytest.importorskip("pandas")
    when = pd.date_range("2024-03-31", periods=6, freq="h", tz="Europe/Berlin")  # across a clock change
    frame = pd.DataFrame({"a": Y, "b": pd.array([1, None, 3, 4, 5, 6], "Int64")}, index=when)
    for data in (frame, frame.reset_index()):
        record = Record(data)
        assert (record.names, record.dt, record.even, record.t0) == (
            ("a", "b"),
            3600,
            True,
            when[0].timestamp(),
        )
        assert np.isnan(record.y[1, 1])
    assert Record(frame["a"], u=frame["b"]).input_names == ("b",)
    assert Record(Y, t=when).dt == Record(Y, t=list(when)).dt == Record(Y, t=when - when[0]).dt == 3600
    with pytest.raises(DataError, match="column 'c' of y holds text"):
        Record(frame.assign(c="x"))


def test_polars():
    pl = pytest.importorskip("polars")
    frame = pl.DataFrame({"when": np.arange(3).astype("M8[ms]"), "a": [1, None, 3]})
    for record in (Record(frame), Record(frame["a"], t=frame["when"])):
        assert (record.names, record.dt) == (("a",), 0.001)
        assert_array_equal(record.y[:, 0], [1, np.nan, 3])


def test_runs_must_match():
    runs = MDB([Record(Y, dt=1), Record(Y[:3], dt=2)])
    assert [len(run) for run in pickle.loads(pickle.dumps(runs))] == [6, 3]
    assert runs[1:][0].dt == 2
    for records, cause in (([], "at least one"), ([Y], "Records"), ([*runs, Record(Y, u=Y, dt=1)], "run 3")):
        with pytest.raises(DataError, match=cause):
            MDB(records)


def test_a_small_text_file_imports_nothing_heavy(tmp_path):
    (tmp_path / "a.csv").write_text("t,y\n0,1\n1,3\n")
    code = "import sys, symgen.mdb; symgen.mdb.read('a.csv'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()
    assert not {"pandas", "polars", "scipy", "h5py"} & set(loaded)


def stated(time_unit="", y="", u="", **timing):
    record = Record(np.arange(4.0), np.ones(4, np.int16), yerr=0.5, **timing or {"dt": 2.0})
    record.time_unit, record.units = time_unit, {name: unit for name, unit in (("y", y), ("u", u)) if unit}
    return record


@pytest.mark.parametrize(
    ("unit", "seconds"),
    [("sec", 1), ("Seconds", 1), ("ms", 1e-3), ("msec", 1e-3), ("Milliseconds", 1e-3), ("µs", 1e-6)]
    + [("us", 1e-6), ("min", 60), ("h", 3600), ("hrs", 3600), ("d", 86400), ("days", 86400)],
)
def test_runs_take_the_first_unit_of_time(unit, seconds):
    t = np.array([1, 2, 4, 7.3])
    plain, first, other = stated(), stated("s"), stated(unit, t=t)
    runs = MDB([plain, first, other])
    assert runs[0] is plain and runs[1] is first
    assert_allclose(runs[2].t, t * seconds)
    assert runs[2].dt == pytest.approx(other.dt * seconds) and runs[2].y is other.y
    assert_allclose(other.t, t)


def test_runs_take_the_first_units_of_their_signals():
    run = MDB([stated(y="V", u="m/s"), stated(y="mV", u="km/s")])[1]
    assert_allclose(np.c_[run.y, run.yerr, run.u][2], [2e-3, 5e-4, 1e3])
    assert run.units == {"y": "V", "u": "m/s"} and "y converted from mV to V" in run.source
    alike = [stated(y="Volts", u="°C"), stated(y="V", u="degC")]
    assert list(MDB(alike)) == alike


@pytest.mark.parametrize(
    ("part", "first", "second"),
    [
        ("time_unit", "s", "frames"),
        ("y", "V", "A"),
        ("u", "°C", "K"),
        ("y", "m^2", "mm^2"),
        ("y", "mS", "MS"),
    ],
)
def test_units_with_no_conversion_are_refused(part, first, second):
    with pytest.raises(DataError) as raised:
        MDB([stated(**{part: first}), stated(**{part: second})])
    assert f"in {second}, but an earlier run has it in {first}," in str(raised.value)


def test_every_way_to_state_a_unit_of_time(tmp_path):
    heads = {"a": "time (ms),y", "b": "time_s,y", "c": "Sample rate: 2 Hz\ny"}
    for name, step in (("a", 500), ("b", 0.5), ("c", None)):
        rows = [f"{k * step}," + str(k % 3) if step else str(k % 3) for k in range(9)]
        (tmp_path / f"{name}.csv").write_text("\n".join([heads[name], *rows]))
    write(Record(np.arange(9.0), dt=datetime.timedelta(seconds=0.5)), tmp_path / "d.npz")
    dated = Record(np.arange(9.0), t=np.datetime64("2024-01-01", "ms") + 500 * np.arange(9))
    assert [(run.dt, run.time_unit) for run in MDB([tmp_path, dated])] == [(500, "ms")] * 5
    with pytest.raises(DataError, match="one span"):
        MDB(tmp_path, t_to=2000)
