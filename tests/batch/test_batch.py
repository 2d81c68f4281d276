import csv
import io
import json
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from click.testing import CliRunner

import symgen
from symgen.batch import local
from symgen.cli import main

TRUTH = {"gain": 1.0, "wn": 6.0, "zeta": 0.2, "R_d": 0.05}
START = {"gain": 1.3, "wn": 5.0, "zeta": 0.3, "R_d": 0.1}
several_cores = pytest.mark.skipif(local.CORES < 2, reason="one core has no pool")


@pytest.fixture(scope="module")
def model():
    return symgen.load("oscillator")


@pytest.fixture(scope="module")
def records(model):
    return [model.simulate(TRUTH, n=1000, dt=0.05, seed=seed) for seed in range(1000)]


@pytest.fixture(scope="module")
def serial(model, records):
    return [model.fit(record, start=START, threads=1) for record in records]


def assert_equal(fits, expected, records):
    assert len(fits) == len(expected)
    for fit, other, record in zip(fits, expected, records):
        assert (fit.params, fit.stderr, fit.loglike) == (other.params, other.stderr, other.loglike)
        assert fit.data == (record,) and fit.spec == other.spec


def with_a_worker(function, folder):
    """A function that holds this process back until a worker has taken a record."""
    parent, mark = os.getpid(), folder / "a worker ran"

    def wrapped(item):
        if os.getpid() != parent:
            mark.touch()
        end = time.monotonic() + 30
        while not mark.exists():
            assert time.monotonic() < end
            time.sleep(0.01)
        return function(item, os.getpid() != parent)

    return wrapped


def test_results_are_in_order_and_equal_single_fits(model, records, serial):
    assert_equal(symgen.fit_many(model, records, start=START), serial, records)
    with ThreadPoolExecutor(2) as pool:
        assert_equal(symgen.fit_many(model, iter(records), pool, start=START), serial, records)
    assert symgen.fit_many(model, []) == []


def test_arrays_take_their_interval_from_the_options(model, records, serial):
    fits = symgen.fit_many(model, [record.y for record in records[:3]], dt=0.05, start=START)
    assert [fit.params for fit in fits] == [fit.params for fit in serial[:3]]


@several_cores
def test_the_pool_fits_a_model_as_this_process_does(model, records, serial, monkeypatch):
    def idle(sharing):
        end = time.monotonic() + 30
        while sharing.waiting and time.monotonic() < end:
            sharing.fitted_here += 50
            time.sleep(0.01)

    monkeypatch.setattr(local._Sharing, "work", idle)
    for _ in range(2):
        fits = symgen.fit_many(model, records, start=START)
        assert_equal(fits, serial, records)
        assert fits[0].kernel is model.kernel


@several_cores
def test_workers_return_whole_fits_and_errors(model, records, serial, tmp_path):
    def fit(record, away):
        return model.fit(record, start=START, threads=1)

    assert_equal(symgen.fit_many(with_a_worker(fit, tmp_path), records[:50]), serial[:50], records)

    def fail(record, away):
        raise symgen.FitError("no", {"wn": 1.0})

    (tmp_path / "a worker ran").unlink()
    errors = symgen.fit_many(with_a_worker(fail, tmp_path), records[:4])
    assert [error.last for error in errors] == [{"wn": 1.0}] * 4


@several_cores
def test_a_record_that_kills_its_worker_loses_no_other(tmp_path):
    def square(number, away):
        if away and number in (0, 1):
            os.kill(os.getpid(), signal.SIGKILL)
        return number**2

    results = symgen.fit_many(with_a_worker(square, tmp_path), range(30))
    assert results.errors and set(results.errors) <= {0, 1} and results[2:] == [k**2 for k in range(2, 30)]
    assert all(isinstance(error, BrokenExecutor) for error in results.errors.values())


@several_cores
def test_what_cannot_be_pickled_is_done_here(tmp_path):
    results = symgen.fit_many(with_a_worker(lambda number, away: threading.Lock(), tmp_path), range(4))
    assert not results.errors and all(hasattr(lock, "acquire") for lock in results)
    lock = threading.Lock()
    assert symgen.fit_many(lambda number: lock.locked(), range(3)) == [False] * 3


@several_cores
def test_a_script_needs_no_main_guard(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import os, time, symgen\n"
        "print('ran')\n"
        "def where(_):\n"
        "    open(f'{os.getpid()}.pid', 'w').close()\n"
        "    while sum(name.endswith('.pid') for name in os.listdir()) < 2:\n"
        "        time.sleep(0.01)\n"
        "    return os.getpid()\n"
        "print(len(set(symgen.fit_many(where, range(2)))))\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, cwd=tmp_path, timeout=60)
    assert (done.stdout, done.stderr) == ("ran\n2\n", "")


def test_bad_files_and_records_stand_in_place(model, records, serial, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savetxt("=1+1.csv", records[0].y, header="volts", comments="")
    (tmp_path / "007").write_text("not a table")
    items = ["=1+1.csv", "007", "missing.csv", symgen.Record(np.zeros(50), dt=0.05), records[4], None]
    fits = symgen.fit_many(model, items, read={"y": "volts", "dt": 0.05}, start=START)
    assert list(fits.errors) == [1, 2, 3, 5]
    assert fits[0].params == serial[0].params and fits[0].data is None
    assert fits[4].params == serial[4].params

    fits.to_csv("table.csv")
    text = io.StringIO()
    fits.to_csv(text)
    assert (tmp_path / "table.csv").read_text() == text.getvalue()
    assert '\n"007",' in text.getvalue()
    rows = list(csv.DictReader(io.StringIO(text.getvalue())))
    assert [row["record"] for row in rows[:4]] == ["'=1+1.csv", "007", "missing.csv", "record 4"]
    assert float(rows[4]["wn_stderr"]) == serial[4].stderr["wn"]
    assert rows[2]["wn"] == "" and "missing.csv" in rows[2]["error"]
    frame = fits.to_frame()
    assert frame["record"].tolist()[:2] == ["=1+1.csv", "007"]
    assert frame["converged"].tolist() == [True, False, False, False, True, False]
    assert frame["wn"][4] == serial[4].params["wn"]


def test_a_refusing_executor_gives_its_reason_for_each_record(model, records):
    with ThreadPoolExecutor(1) as pool:
        pass
    assert [type(error) for error in symgen.fit_many(model, records[:2], pool)] == [RuntimeError] * 2


def test_mistakes_that_concern_every_record_are_raised(model, records):
    for arguments, message in [
        ({"strat": START}, "did you mean 'start'"),
        ({"read": {"colum": 1}}, "unknown option 'colum' in read"),
        ({"executor": "tcp://127.0.0.1:1"}, "scheduler="),
        ({"executor": ThreadPoolExecutor(1), "scheduler": "x"}, "not both"),
    ]:
        with pytest.raises(symgen.SpecError, match=message):
            symgen.fit_many(model, records, **arguments)
    with pytest.raises(symgen.SpecError, match="must be a Model"):
        symgen.fit_many("oscillator", records)
    with pytest.raises(symgen.DataError, match="list of Records"):
        symgen.fit_many(model, records[0])


def test_progress_shows_on_a_terminal_only(capsys, monkeypatch):
    symgen.fit_many(time.sleep, [0.35])
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    symgen.fit_many(time.sleep, [0.35])
    assert "1/1" in capsys.readouterr().err


def test_dask_equals_local_even_if_a_worker_is_killed(model, records, serial, tmp_path):
    distributed = pytest.importorskip("distributed")
    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, processes=True, host="127.0.0.1", scheduler_port=0,
        dashboard_address=None, scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=tmp_path, silence_logs=50,
    )  # fmt: skip
    fatal, mark = records[500].y[0, 0], tmp_path / "killed"

    def fit_or_die(record, **options):
        if record.y[0, 0] == fatal and not mark.exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return model.fit(record, **options)

    with cluster:
        for subject in (model, fit_or_die):
            fits = symgen.fit_many(subject, records, scheduler=cluster.scheduler_address, start=START)
            assert_equal(fits, serial, records)
    assert mark.exists()


def test_the_table_has_diagnostics_and_units(model, records, tmp_path):
    spiked = records[0].y.copy()
    spiked[500] = 99
    for name, y, step, head in (("a", records[0].y, 0.05, "t (s),y (V)"), ("b", spiked, 50, "t (ms),y (mV)")):
        np.savetxt(
            tmp_path / f"{name}.csv", np.c_[np.arange(1000) * step, y], "%.9g", ",", header=head, comments=""
        )
    for items in (tmp_path, [symgen.read(tmp_path / name) for name in ("a.csv", "b.csv")]):
        fits = symgen.fit_many(model, items)
        frame = fits.to_frame()
        assert frame["diagnostics"][0] == "" and "outliers" in frame["diagnostics"][1].split()
        assert frame[["time_unit", "units"]].values.tolist() == [["s", "y: V"], ["ms", "y: mV"]]
        assert fits.mixed_units == "s and ms; V and mV"
    done = CliRunner().invoke(main, ["fit", "oscillator", str(tmp_path), "--each", "--json"])
    good, bad = json.loads(done.stdout)["fits"]
    assert not good["diagnostics"] and "outliers" in [item["code"] for item in bad["diagnostics"]]
    assert "s and ms" in done.stderr
    assert [good["units"]["wn"], bad["units"]["wn"]] == ["rad/s", "rad/ms"]
    assert "kHz" in str(fits[1]) and " Hz" not in str(fits[1])


@several_cores
def test_workers_import_nothing_from_the_current_folder(tmp_path):
    (data := tmp_path / "data").mkdir()
    for name in ("loky", "multiprocessing", "signal"):
        (data / f"{name}.py").write_text("open('ran', 'w')")
    (script := tmp_path / "script.py").write_text(
        "import os, time, symgen\n"
        "def where(_):\n"
        "    open(f'{os.getpid()}.pid', 'w').close()\n"
        "    while sum(name.endswith('.pid') for name in os.listdir()) < 2 and not os.path.exists('ran'):\n"
        "        time.sleep(0.01)\n"
        "symgen.fit_many(where, range(2))\n"
        "assert 'PYTHONSAFEPATH' not in os.environ\n"
    )
    subprocess.run([sys.executable, script], cwd=data, timeout=60, check=True)
    assert not (data / "ran").exists()
