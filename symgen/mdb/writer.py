"""Saving a record so that `read` gets it back."""

import csv
import io
import os
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import numpy as np

from symgen.errors import DataError
from symgen.files import replacing
from symgen.mdb import text
from symgen.mdb.record import Record, numbered

_BATCH_ROWS = 1 << 14
_BYTES_PER_VALUE = 60  # weighs writing against reading, to judge when importing Polars pays
# The marks of a simulated record change nothing that any program reads. In text it is the spelling of the
# first time, which is zero. In the other formats it follows the data, and is too short to pass for a row.
FIRST_TIME, TRAILER = "0.0e-0000", b"symgen simulate"


def write(record: Record, path: str | os.PathLike[str]) -> None:
    """Save as .csv, .npy (named fields) or .npz: times, inputs, outputs, errors, with every digit.

    The file is replaced whole or not at all.
    """
    writer(path)(record, False)


def writer(path: str | os.PathLike[str]) -> Callable[[Record, bool], None]:
    """What saves a record at this path, with or without the mark of a simulation."""
    fill = {".csv": _write_csv, ".npy": _write_npy, ".npz": _write_npz}.get(Path(path).suffix.lower())
    if not fill:
        raise DataError(f"{path}: a record is saved as .csv, .npy or .npz")

    def save(record: Record, simulated: bool) -> None:
        with replacing(path) as file:
            fill(record, file, simulated)

    return save


def _headings(record: Record) -> list[str]:
    errors = () if record.yerr is None else numbered("yerr", record.outputs)
    units = {"t": record.time_unit, **record.units}
    headings: list[str] = []
    for name in ("t", *record.input_names, *record.names, *errors):
        unit = units.get(name)
        while name in headings:
            name += "_"
        headings.append(" ".join((f"{name} ({unit})" if unit else name).split()))
    return headings


def _columns(record: Record) -> list[np.ndarray]:
    blocks = [block for block in (record.u, record.y, record.yerr) if block is not None]
    return [record.t, *(column for block in blocks for column in block.T)]


def _write_csv(record: Record, file: BinaryIO, simulated: bool) -> None:
    header = io.StringIO()
    # The apostrophe keeps a spreadsheet from taking a name for a formula.
    names = ["'" + name if name.startswith(tuple("=+-@")) else name for name in _headings(record)]
    csv.writer(header, lineterminator="\n").writerow(names)
    file.write(header.getvalue().encode())
    columns = [c.astype(np.float64) if c.dtype == np.float32 else c for c in _columns(record)]
    if simulated and record.t0 == 0:
        file.write((",".join([FIRST_TIME, *(repr(c[0].item()) for c in columns[1:])]) + "\n").encode())
        columns = [column[1:] for column in columns]
    if len(record) * len(columns) * _BYTES_PER_VALUE > text.POLARS_BYTES and text.has_polars():
        import polars as pl

        pl.DataFrame({str(k): c for k, c in enumerate(columns)}).write_csv(file, include_header=False)
        return
    for start in range(0, len(columns[0]), _BATCH_ROWS):
        texts = [map(repr, column[start : start + _BATCH_ROWS].tolist()) for column in columns]
        file.write(("\n".join(map(",".join, zip(*texts))) + "\n").encode())


def _write_npy(record: Record, file: BinaryIO, simulated: bool) -> None:
    columns = _columns(record)
    rows = np.empty(len(record), [(name, np.float64) for name in _headings(record)])
    for name, column in zip(rows.dtype.names or (), columns):
        rows[name] = column
    np.save(file, rows)
    file.write(TRAILER * simulated)


def _write_npz(record: Record, file: BinaryIO, simulated: bool) -> None:
    timing = {"dt": record.dt} if record.even else {"t": record.t}
    names = _headings(record)[1 if record.even else 0 :]
    arrays: dict = {
        "u": record.u,
        "y": record.y,
        "yerr": record.yerr,
        "t0": record.t0,
        "symgen_names": names,
        "time_unit": record.time_unit or None,
        **timing,
    }
    np.savez(file, **{name: values for name, values in arrays.items() if values is not None})
    if simulated:  # as the archive's comment, whose length is in its last two bytes
        file.seek(-2, os.SEEK_END)
        file.write(len(TRAILER).to_bytes(2, "little") + TRAILER)
