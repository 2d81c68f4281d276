"""Time symgen's readers beside the libraries' own, and the cost of making a Record.

Run `python benchmarks/readers.py [ROWS]`; the default is 1e7. It needs the test extra.
"""

import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import scipy.io
import scipy.io.wavfile

from symgen.mdb import Record, read, write


def show(label: str, call: Callable[[], object], number: int = 1, repeat: int = 3) -> None:
    seconds = min(timeit.repeat(call, number=number, repeat=repeat)) / number
    print(f"{label:52}{seconds * 1e3:12.4f} ms", flush=True)


def files(folder: Path, rows: int) -> None:
    y = np.random.default_rng(0).normal(size=rows)
    record, csv = Record(y, dt=0.125), folder / "a.csv"
    print(f"\n{rows} rows")
    show("write .csv", partial(write, record, csv), repeat=1)
    show("read .csv", partial(read, csv))
    show("  polars.read_csv", partial(pl.read_csv, csv))
    show("  pandas.read_csv", partial(pd.read_csv, csv), repeat=1)
    show("  numpy.loadtxt", partial(np.loadtxt, csv, delimiter=",", skiprows=1), repeat=1)

    write(record, folder / "a.npy")
    write(record, folder / "a.npz")
    scipy.io.savemat(folder / "a.mat", {"y": y, "dt": 0.125})
    scipy.io.wavfile.write(folder / "a.wav", 8, y)
    pl.DataFrame({"t": record.t, "y": y}).write_parquet(folder / "a.parquet")
    with h5py.File(folder / "a.h5", "w") as file:
        file["y"], file["dt"] = y, 0.125
    suffixes = ["npy", "npz", "mat", "wav", "parquet", "h5"]
    if rows <= 10**5:
        book = openpyxl.Workbook()
        for row in zip(record.t, y):
            book.active.append(row)
        book.save(folder / "a.xlsx")
        suffixes.append("xlsx")
        for label, code in (
            ("import numpy", "import numpy"),
            ("read .csv", f"import symgen.mdb as m; m.read({str(csv)!r})"),
        ):
            show(
                f"whole process: {label}",
                partial(subprocess.check_call, [sys.executable, "-c", code]),
                repeat=9,
            )
    for suffix in suffixes:
        show(f"read .{suffix}", partial(read, folder / f"a.{suffix}"))


def records(rows: int) -> None:
    y, rng, number = np.zeros(rows), np.random.default_rng(0), max(1, 10**6 // rows)
    print(f"\nRecord of {rows} samples")
    show("dt", partial(Record, y, dt=0.02), 1000)
    show("even times", partial(Record, y, t=np.arange(rows) * 0.02), number)
    show("dropped samples", partial(Record, y, t=rng.choice([1, 1, 1, 2], rows).cumsum() * 0.02), number)
    show("uneven times", partial(Record, y, t=rng.random(rows).cumsum()), number)


if __name__ == "__main__":
    large = int(float(sys.argv[1])) if len(sys.argv) > 1 else 10**7
    records(1000)
    records(large)
    for size in (10**4, large):
        with tempfile.TemporaryDirectory() as scratch:
            files(Path(scratch), size)
