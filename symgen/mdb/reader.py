"""From a file to its data: check the options, open the file by its format, and choose the columns."""

import codecs
import importlib
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from symgen.errors import DataError, SymgenError
from symgen.mdb import choose, headings
from symgen.mdb.assemble import assemble
from symgen.mdb.frequency import FrequencyResponse, Spectrum
from symgen.mdb.record import Record, interval
from symgen.mdb.sweep_columns import HOW, holds_sweep
from symgen.mdb.table import Column, Options, Table
from symgen.mdb.text import read_text

Columns = str | int | Sequence[str | int] | None

_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".asc", ".dta", ".mpt", ".z")
_FORMATS = {
    ".npy": "binary.read_npy",
    ".npz": "binary.read_npz",
    ".mat": "binary.read_mat",
    ".wav": "binary.read_wav",
    ".lvm": "sheets.read_lvm",
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), "binary.read_hdf5"),
    **dict.fromkeys((".parquet", ".pq"), "binary.read_parquet"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), "sheets.read_workbook"),
    **dict.fromkeys((".zma", ".frd"), "text.read_loudspeaker"),
    **dict.fromkeys((".sNp", ".ts"), "analysers.read_touchstone"),
    **dict.fromkeys((".uff", ".unv", ".uf"), "analysers.read_uff"),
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
    f: str | int | None = None,
    real: Columns = None,
    imag: Columns = None,
    magnitude: Columns = None,
    phase: Columns = None,
    response: Columns = None,
    density: Columns = None,
    std: Columns = None,
    averages: float | None = None,
    f_unit: str | None = None,
    magnitude_unit: str | None = None,
    phase_unit: str | None = None,
    density_unit: str | None = None,
    sheet: str | int | None = None,
    skip: int = 0,
    decimal: str | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
) -> Record | FrequencyResponse | Spectrum:
    """Read one run from delimited text, .npy, .npz, .mat, HDF5, Parquet, WAV, a workbook, .lvm,
    Touchstone or UFF. Data by frequency give a FrequencyResponse or a Spectrum.

    Args:
        y, u, yerr: the outputs, inputs and standard deviations: a name, a number from 1, or a list.
            The output is found if only one column can be it. In Touchstone and UFF, y and u choose ports.
        t, dt: the time column, or the interval. With neither, the file must make one of them clear.
        missing: a number or word, or a list of them, that stands for a missing value.
        t_from, t_to: keep the samples in this span, ends included: numbers, or dates if the file has dates.
        f: the column of frequencies, if its heading does not show it.
        real, imag, magnitude, phase, response, density: the columns of a response in one of three forms
            (`response` is complex), or of a spectrum. A list gives several outputs.
        std, averages: the columns of a response's errors; the number of averages in a spectrum.
        f_unit, magnitude_unit, phase_unit, density_unit: where the file leaves them open: "Hz", "kHz",
            "rad/s"...; "dB" or "linear"; "deg" or "rad"; "power", "amplitude" or "dB".
        sheet: the sheet of a workbook, the segment of a .lvm file, the step of an LTspice export, or
            "response", "spectrum" or "time" in a universal file.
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
    timed = {"t": t, "dt": dt, "yerr": yerr, "t_from": t_from, "t_to": t_to}
    columns: dict[str, Any] = {"f": f, "real": real, "imag": imag, "magnitude": magnitude, "phase": phase}
    columns |= {"response": response, "density": density, "std": std}
    units = {"f_unit": f_unit, "magnitude_unit": magnitude_unit}
    units |= {"phase_unit": phase_unit, "density_unit": density_unit}
    swept = columns | units | {"averages": averages}
    data: Record | FrequencyResponse | Spectrum
    try:
        table = _open(path.absolute(), options)  # which no library takes for a URL
        if isinstance(table, FrequencyResponse):
            _refuse(timed | swept, "the format lays out this response; y and u choose its outputs and inputs")
            data = _ports(table, y, u)
        elif any(x is not None for x in swept.values()) or (t is dt is None and holds_sweep(table, [y, u])):
            _refuse(timed | {"y": y, "u": u}, f"these data are by frequency; choose the columns of {HOW}")
            from symgen.mdb.sweep import Units, assemble_sweep

            data = assemble_sweep(table, columns, Units(**units), averages, options)
        else:
            choice = choose.choose(table, y, u, t, yerr, dt is not None)
            if choice.t is not None and headings.claim_to_frequency(table.columns[choice.t]) == 2:
                raise DataError(f"column {choose.describe(table, [choice.t])} is not a time; give it as f")
            data = assemble(table, choice, dt, options, (t_from, t_to))
    except DataError as error:
        raise DataError(f"{path}: {error}") from error.__cause__
    except OSError as error:
        raise DataError(f"{path}: {error.strerror or error}") from error
    data.source = f"{path.name}: {data.source}"
    return data


def read_record(path: str | os.PathLike[str], **options: Any) -> Record:
    """As `read`, where only a record in time will do."""
    data = read(path, **options)
    if not isinstance(data, Record):
        raise DataError(f"{path}: this holds a {type(data).__name__}, but a record in time is needed here")
    return data


def data_files(source: str | os.PathLike[str]) -> list[Path]:
    """The file itself, or a folder's data files, with run2 before run10."""
    path = Path(source).expanduser()
    if not path.is_dir():
        return [path]
    files = [
        file
        for file in path.iterdir()
        if _suffix(file) in (*_TEXT_SUFFIXES, *_FORMATS)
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


def _refuse(options: dict[str, Any], reason: str) -> None:
    for name, value in options.items():
        if value is not None:
            raise DataError(f"{name} does not apply: {reason}")


def _ports(whole: FrequencyResponse, y: Columns, u: Columns) -> FrequencyResponse:
    """The chosen outputs and inputs of a response that has no `std`."""
    rows, columns = (
        choose.named(Table([Column(name, whole.f) for name in names]), given) or list(range(len(names)))
        for names, given in ((whole.names, y), (whole.input_names, u))
    )
    names, input_names = [whole.names[k] for k in rows], [whole.input_names[k] for k in columns]
    part = FrequencyResponse(whole.f, whole.H[:, rows][:, :, columns], names=names, input_names=input_names)
    part.source, part.time_unit = whole.source, whole.time_unit
    part.reference = whole.reference
    part.units = {name: unit for name, unit in whole.units.items() if name in names}
    return part


def _suffix(path: Path) -> str:
    return re.sub(r"^\.[syzgh]\d+p$", ".sNp", path.suffix.lower())


def _open(path: Path, options: Options) -> Table | FrequencyResponse:
    if path.is_dir():
        raise DataError("this is a folder; MDB.open reads the files in one")
    suffix = _suffix(path)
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
