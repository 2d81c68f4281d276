"""What the commands may replace, and that every file is written whole or not at all."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal

import symgen
from symgen import files
from symgen.cli import main
from symgen.mdb import text, write
from symgen.spec.files import CATALOGUE

SIMULATE = "simulate second_order c0=3 a0=9 a1=0.8 R_d=0.01 --dt 0.1 --samples 500 --seed 1"
WRITERS = {
    "fit.json": "fit second_order a.csv --save",
    "table.csv": "fit second_order a.csv b.csv --each --save",
    "page.html": "fit second_order a.csv --report",
    "drawn.csv": f"{SIMULATE} -o",
    "drawn.npy": f"{SIMULATE} -o",
    "drawn.npz": f"{SIMULATE} -o",
}


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def run(line):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def refused(line):
    before = contents()
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert (result.exit_code, result.stdout) == (2, "") and contents() == before
    return result.stderr


@pytest.fixture(autouse=True)
def record(tmp_path, monkeypatch):
    """Two recordings and a spec in the current folder."""
    monkeypatch.chdir(tmp_path)
    record = symgen.load("second_order").simulate({"c0": 3, "a0": 9, "a1": 0.8, "R_d": 0.01}, 500, 0.1, 1)
    write(record, "a.csv"), write(record, "b.csv")
    shutil.copy(CATALOGUE / "second_order.toml", "mine.toml")
    return record


@pytest.mark.parametrize("name", WRITERS)
def test_a_command_replaces_only_its_own_kind(name, record):
    line = f"{WRITERS[name]} {name}"
    if name.startswith("drawn"):
        write(record, name)  # the very same numbers, but not from the command
    else:
        shutil.copy("a.csv", name)
    assert "--force" in refused(line)
    run(f"{line} --force"), run(line)
    for other in set(WRITERS.values()) - {WRITERS[name]}:
        assert "--force" in refused(f"{other} {name}")


def test_a_forgotten_name_costs_no_recording(monkeypatch):
    monkeypatch.setattr(symgen.Model, "fit", None)  # the refusal comes before any work
    assert "not a batch table" in refused("fit second_order --each --save a.csv b.csv")
    assert "not a report" in refused("fit second_order --report a.csv b.csv")
    assert "not a saved fit" in refused("fit second_order --save mine.toml a.csv")


def test_no_force_replaces_an_input():
    (
        Path("soft.csv").symlink_to("a.csv"),
        os.link("a.csv", "hard.csv"),
        Path("spec.csv").symlink_to("mine.toml"),
    )
    for name in ("a.csv", "./soft.csv", "hard.csv", "mine.toml"):
        assert "inputs" in refused(f"fit mine.toml a.csv --force --save {name}")
    assert "inputs" in refused("fit mine.toml . --each --force --save b.csv")
    assert "inputs" in refused(f"{SIMULATE.replace('second_order', 'mine.toml')} --force -o spec.csv")


def test_two_outputs_need_two_files():
    Path("link").symlink_to("out"), Path("here").symlink_to(".")
    for name in ("out", "OUT", "link", "here/out"):
        assert "different files" in refused(f"fit second_order a.csv --force --save out --report {name}")


def test_a_table_in_the_folder_that_it_describes():
    run("fit second_order . --each --save table.csv"), run("fit second_order . --each --save table.csv")
    assert pd.read_csv("table.csv")["record"].tolist() == ["a.csv", "b.csv"]


@pytest.mark.parametrize("line", ["generate second_order", "export fit.json"])
def test_generated_c_is_forced_over_other_files(line):
    run("fit second_order a.csv --save fit.json")
    Path("second_order.h").write_text("mine")
    assert "--force" in refused(f"{line} -o .")
    run(f"{line} -o . --force"), run(f"{line} -o .")
    shutil.copy("fit.json", "second_order.c")
    assert "not be overwritten" in refused("export second_order.c -o . --force")


@pytest.mark.parametrize("polars_bytes", [0, text.POLARS_BYTES])
def test_other_programs_do_not_see_the_marks(record, monkeypatch, polars_bytes):
    monkeypatch.setattr(text, "POLARS_BYTES", polars_bytes)
    expected = np.c_[record.t, record.y]
    for name in ("s.csv", "s.npy", "s.npz"):
        run(f"{SIMULATE} -o {name}"), run(f"{SIMULATE} -o {name}")
        back = symgen.read(name)
        assert_array_equal(back.y, record.y)
        assert (back.t0, back.dt, back.even) == (0, 0.1, True)
    assert_array_equal(np.loadtxt("s.csv", delimiter=",", skiprows=1), expected)
    assert_allclose(pd.read_csv("s.csv")[["t", "y"]], expected)
    assert_array_equal(np.load("s.npy").tolist(), expected)
    with np.load("s.npz") as arrays, zipfile.ZipFile("s.npz") as archive:
        assert_array_equal(arrays["y"], record.y)
        assert archive.testzip() is None


def test_a_failed_write_leaves_the_old_file(record, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    fits, before = symgen.fit_many(symgen.load("second_order"), [record]), contents()
    monkeypatch.setattr(os, "fsync", full)
    for save in (fits.to_csv, fits[0].save, lambda path: write(record[:9], path)):
        with pytest.raises(symgen.DataError, match="No space"):
            save("a.csv")
    with pytest.raises(OSError):
        files.publish({Path("a.csv"): b"", Path("no/c.csv"): b"", Path("b.csv"): b""})
    assert contents() == before


def test_python_replaces_the_path_that_it_is_given(record):
    Path("link.csv").symlink_to("a.csv"), Path("a.csv").chmod(0o640)
    symgen.fit_many(symgen.load("second_order"), [record]).to_csv("link.csv")
    assert Path("a.csv").read_text().startswith("record,") and Path("a.csv").stat().st_mode & 0o777 == 0o640


def test_a_command_imports_nothing_from_the_current_folder():
    Path("click.py").write_text("raise SystemExit(9)")
    subprocess.run([sys.executable, "-m", "symgen", "--version"], check=True, capture_output=True)


def test_a_file_is_tracked_in_the_units_of_the_fit(record):
    for name, head, scale in (
        ("s", "t (s),y (V)", 1),
        ("ms", "t（ms）,y (mV)", 1000),
        ("amps", "t,y (A)", 1),
    ):
        rows = np.c_[record.t, record.y] * scale
        np.savetxt(f"{name}.csv", rows, delimiter=",", header=head, comments="", encoding="utf-8")
    run("fit second_order s.csv --save fit.json")
    ends = [run(f"track fit.json {name}.csv").stdout.split()[-1].split(",") for name in ("s", "ms")]
    assert_allclose(*np.array(ends, float), rtol=1e-6)
    assert "in A, but the fit has it in V" in refused("track fit.json amps.csv")
