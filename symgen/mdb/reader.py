"""From a file to a Record: check the options, open the file by its format, and choose the columns."""

import codecs
import importlib
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from symgen.errors import DataError, SymgenError
from symgen.mdb import choose
from symgen.mdb.assemble import assemble
from symgen.mdb.record import Record, interval
from symgen.mdb.table import Options, Table
from symgen.mdb.text import read_text

Columns = str | int | Sequence[str | int] | None

_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".asc")
_FORMATS = {
    ".npy": "binary.read_npy",
    ".npz": "binary.read_npz",
    ".mat": "binary.read_mat",
    ".wav": "binary.read_wav",
    ".lvm": "sheets.read_lvm",
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), "binary.read_hdf5"),
    **dict.fromkeys((".parquet", ".pq"), "binary.read_parquet"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), "sheets.read_workbook"),
}


def read(
    path: str | os.PathLike[str],
    y: Columns = None,
    u: Columns = None,
    t: str | int | None = None,
    dt: float | None = None,
    yerr: Columns = None,
    missing: Any = None,
    t_from: Any = None,
    t_to: Any = None,
    *,
    sheet: str | int | None = None,
    skip: int = 0,
    decimal: str | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
) -> Record:
    """Read one run from delimited text, .npy, .npz, .mat, HDF5, Parquet, WAV, a workbook or .lvm.

    Args:
        y, u, yerr: the outputs, inputs and standard deviations: a name, a number from 1, or a list.
            The output is found if only one column can be it.
        t, dt: the time column, or the interval. With neither, the file must make one of them clear.
        missing: a number or word, or a list of them, that stands for a missing value.
        t_from, t_to: keep the samples in this span, ends included: numbers, or dates if the file has dates.
        sheet: the sheet of a workbook or the segment of a .lvm file.
        skip: lines of text, or rows of a sheet, to pass over before looking for the table.
        decimal, date_format: the decimal mark and a `strptime` format, where the file leaves them open.
        encoding: of text that is not UTF-8.
    """
    if not isinstance(path, str | os.PathLike):
        raise DataError(f"read takes a path, not {type(path).__name__}; wrap arrays as Record(y, dt=...)")
    if t is not None and dt is not None:
        raise DataError("give the interval dt or the time column t, not both")
    options = format_options(missing, sheet, skip, decimal, date_format, encoding)
    dt = None if dt is None else interval(dt)
    path = Path(path).expanduser()
    try:
        table = _open(path.absolute(), options)  # which no library takes for a URL
        choice = choose.choose(table, y, u, t, yerr, dt is not None)
        record = assemble(table, choice, dt, options, (t_from, t_to))
    except DataError as error:
        raise DataError(f"{path}: {error}") from error.__cause__
    except OSError as error:
        raise DataError(f"{path}: {error.strerror or error}") from error
    record.source = f"{path.name}: {record.source}"
    return record


def data_files(source: str | os.PathLike[str]) -> list[Path]:
    """The file itself, or a folder's data files, with run2 before run10."""
    path = Path(source).expanduser()
    if not path.is_dir():
        return [path]
    files = [
        file
        for file in path.iterdir()
        if file.suffix.lower() in (*_TEXT_SUFFIXES, *_FORMATS)
        and not file.name.lower().startswith((".", "~$", "readme"))
        and file.is_file()
    ]
    if not files:
        raise DataError(f"{path}: the folder holds no data files ({' '.join((*_TEXT_SUFFIXES, *_FORMATS))})")
    return sorted(files, key=lambda file: (re.sub(r"\d+", lambda n: n[0].zfill(20), file.name), file.name))


def format_options(
    missing: Any = None,
    sheet: str | int | None = None,
    skip: int = 0,
    decimal: str | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
) -> Options:
    """Check the options that concern a file's format."""
    if isinstance(missing, str) or not isinstance(missing, Iterable):
        missing = [] if missing is None else [missing]
    words = frozenset(str(word).strip() for word in missing)
    if decimal not in (None, ".", ","):
        raise DataError(f"decimal must be '.' or ',', not {decimal!r}")
    if not isinstance(skip, int) or skip < 0:
        raise DataError(f"skip must be a number of lines, not {skip!r}")
    encoding = encoding or Options().encoding
    try:
        codecs.lookup(encoding)
    except LookupError as error:
        raise DataError(f"there is no encoding called '{encoding}'") from error
    return Options(words, sheet, skip, decimal, date_format, encoding, "" in words or None)


def _open(path: Path, options: Options) -> Table:
    if path.is_dir():
        raise DataError("this is a folder; MDB.open reads the files in one")
    suffix = path.suffix.lower()
    if suffix not in _FORMATS:
        try:
            return read_text(path, options)
        except UnicodeError as error:
            raise DataError(f"this is not {options.encoding} text: {error}") from error
    if not path.stat().st_size:
        raise DataError("the file is empty")
    module, function = _FORMATS[suffix].split(".")
    try:
        return getattr(importlib.import_module(f"symgen.mdb.{module}"), function)(path, options)
    except (SymgenError, MemoryError):
        raise
    except Exception as error:  # each library has its own errors for a damaged file
        raise DataError(f"this cannot be read as a {suffix} file: {error}") from error
