"""Binary formats: NumPy, MATLAB, HDF5, Parquet and WAV. Arrays are mapped where the format allows."""

import warnings
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from symgen.errors import DataError, optional
from symgen.mdb import metadata
from symgen.mdb.table import Column, Options, Table, refusal

_MOST_CHANNELS = 1024  # a wider matrix is an image or the like, not a recording


class _Stored:
    """An array in a file: its shape and type now, and its values when they are first wanted."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype, load: Any) -> None:
        self.shape, self.dtype, self.load = shape, dtype, cache(load)


def read_npy(path: Path, options: Options) -> Table:
    return _table({"": np.lib.format.open_memmap(path, mode="r")})


def read_npz(path: Path, options: Options) -> Table:
    with open(path, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        arrays = dict(archive)
    if "symgen_names" not in arrays:
        return _table(arrays)
    headings = iter(arrays["symgen_names"].tolist())
    table = Table(
        [], float(arrays["dt"]) if "dt" in arrays else None, "'dt' in the file", float(arrays["t0"])
    )
    table.time_unit = str(arrays.get("time_unit", ""))
    for role in ("t", "u", "y", "yerr"):
        for values in np.atleast_2d(arrays[role].T) if role in arrays else ():
            table.roles.setdefault(role, []).append(len(table.columns))
            table.columns.append(Column(next(headings), values))
    return table


def read_mat(path: Path, options: Options) -> Table:
    import scipy.io

    if scipy.io.matlab.matfile_version(str(path))[0] == 2:
        return read_hdf5(path, options)
    return _table(dict(_leaves(scipy.io.loadmat(path, simplify_cells=True), "")))


def _leaves(struct: dict[str, Any], prefix: str) -> Iterator[tuple[str, np.ndarray]]:
    for name, value in struct.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{name}/")
        elif isinstance(value, np.ndarray | int | float) and not name.startswith("__"):
            yield prefix + name, np.asarray(value)


def read_hdf5(path: Path, options: Options) -> Table:
    h5py = optional("h5py", "hdf5", "reading HDF5 or MATLAB v7.3")
    arrays: dict[str, Any] = {}

    def load(name: str) -> np.ndarray:
        with h5py.File(path, "r") as file:
            data = file[name]
            offset = data.id.get_offset()
            if offset is None or data.dtype.kind not in "fiu" or offset % data.dtype.itemsize:
                return data[()]
            return np.memmap(path, data.dtype, "r", offset, data.shape)

    def visit(name: str, item: Any) -> None:
        if name.startswith("#") or item.attrs.get("MATLAB_class") in (b"char", "char"):
            return
        arrays.update({f"{name}/{k}": np.asarray(v) for k, v in item.attrs.items() if np.size(v) == 1})
        if not isinstance(item, h5py.Dataset):
            return
        if need := _outside_need(h5py, item):  # even a virtual data set's shape can open other files
            arrays[name] = _Stored((2,), np.dtype(float), refusal(f"the data set '{name}' {need}"))
        elif item.shape is not None:
            arrays[name] = _Stored(item.shape, item.dtype, partial(load, name))

    with h5py.File(path, "r") as file:
        visit("", file)
        file.visititems(visit)  # by hard links only, so never into another file
    return _table(arrays)


def _outside_need(h5py: Any, data: Any) -> str:
    """Why reading this data set would take more than its own file, if it would."""
    layout = data.id.get_create_plist()
    if layout.get_layout() == h5py.h5d.VIRTUAL or layout.get_external_count():
        return "is virtual or kept in other files, which are not opened; read the file that holds its values"
    for code in (layout.get_filter(k)[0] for k in range(layout.get_nfilters())):
        try:
            h5py.h5z.get_filter_info(code)  # unlike filter_avail, this loads no plug-in
        except RuntimeError:
            return f"needs a plug-in for filter {code}; import hdf5plugin first, or repack the file with gzip"
    return ""


def read_parquet(path: Path, options: Options) -> Table:
    pl = optional("polars", "polars", "reading Parquet")
    frame = pl.scan_parquet(path, glob=False, hive_partitioning=False)

    def load(index: int, name: str) -> np.ndarray:
        try:
            series = frame.select(pl.nth(index)).collect().to_series()
        except pl.exceptions.PolarsError as error:
            raise DataError(f"column '{name}' cannot be read: {error}") from error
        return (series.cast(pl.Duration("ns")) if series.dtype == pl.Time else series).to_numpy()

    columns = []
    for index, (name, dtype) in enumerate(frame.collect_schema().items()):
        kind = "time" if dtype.is_temporal() else "number" if dtype.is_numeric() else "text"
        columns.append(Column(name, partial(load, index, name), kind))
    return Table(columns)


def read_wav(path: Path, options: Options) -> Table:
    from scipy.io import wavfile

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Chunk .* not understood")
        try:
            rate, data = wavfile.read(path, mmap=True)
        except ValueError:  # 24-bit samples cannot be mapped
            rate, data = wavfile.read(path)
    columns = [Column("", values) for values in np.atleast_2d(data.T)]
    return Table(columns, 1 / rate, f"{rate} Hz in the header", time_unit="s")


def _table(arrays: dict[str, Any]) -> Table:
    """Vectors become columns, a matrix gives one for each channel, and a scalar may state the interval."""
    columns, facts = [], []
    for name, array in arrays.items():
        load = array.load if isinstance(array, _Stored) else partial(np.asarray, array)
        shape = [size for size in array.shape if size != 1]
        kind = "time" if array.dtype.kind in "mM" else "number"
        if array.dtype.names and len(shape) == 1:
            for field in array.dtype.names:
                part = _Stored(
                    array.shape + array.dtype[field].shape,
                    array.dtype[field].base,
                    partial(_field, load, field),
                )
                columns += _table({f"{name}/{field}".lstrip("/"): part}).columns
        elif array.dtype.kind not in "fiubcmM" or 0 in shape:
            continue
        elif not shape and array.dtype.kind in "fiu":
            facts.append((name.rpartition("/")[2], float(load().item()), ""))
        elif len(shape) == 1:
            columns.append(Column(name, partial(_channel, load, None), kind))
        elif len(shape) == 2 and min(shape) <= _MOST_CHANNELS:
            for k in range(min(shape)):
                columns.append(
                    Column(name and f"{name}[{k + 1}]", partial(_channel, load, k), kind, group=name)
                )
    if not columns:
        found = ", ".join(
            f"{name} {array.dtype} {array.shape}".strip() for name, array in list(arrays.items())[:10]
        )
        raise DataError(f"there is no vector or matrix of numbers; found {found or 'nothing'}")
    dt, name, unit = metadata.stated_interval(facts)
    return Table(columns, dt, f"'{name}' in the file", time_unit=unit)


def _field(load: Any, name: str) -> np.ndarray:
    return load()[name]


def _channel(load: Any, index: int | None) -> np.ndarray:
    """One channel. Time runs along the longer axis, since MATLAB and HDF5 files use either."""
    values = np.asarray(load()).squeeze()
    if index is None:
        return values
    return values[:, index] if values.shape[0] >= values.shape[1] else values[index]
