"""Lists, arrays and data frames, turned into the arrays that the kernel reads."""

import datetime
from typing import Any, NamedTuple

import numpy as np

from symgen.errors import DataError

KERNEL_TYPES = frozenset(np.dtype(kind) for kind in (np.float64, np.float32, np.int16, np.int32))
# More channels than this, with fewer samples than channels, is a transposed array.
_MANY_CHANNELS = 16


class Channels(NamedTuple):
    """Values shaped (samples, channels), with the names and time stamps that a data frame brought."""

    values: np.ndarray
    names: tuple[str, ...] | None = None
    stamps: np.ndarray | None = None


def channels(data: Any, what: str) -> Channels:
    """Take any table of real numbers. `what` names it in messages."""
    if not _library(data):
        return Channels(matrix(data, what))
    columns = _frame_columns(data)
    clocks = [(name, values) for name, values in columns if values.dtype.kind in "mM"]
    signals = [(name, values) for name, values in columns if values.dtype.kind not in "mM"]
    if len(clocks) > 1:
        listed = ", ".join(name for name, _ in clocks)
        raise DataError(f"{what} has several time columns ({listed}); keep one")
    if not signals:
        raise DataError(f"{what} has no column of numbers")
    parts = [matrix(values, f"column '{name}' of {what}" if name else what) for name, values in signals]
    stamps = clocks[0][1] if clocks else None
    if stamps is None and _library(data) == "pandas":
        index = _series_values(data.index)
        stamps = index if index.dtype.kind in "mM" else None
    names = tuple(name for name, _ in signals)
    return Channels(parts[0] if len(parts) == 1 else np.hstack(parts), names if all(names) else None, stamps)


def matrix(data: Any, what: str) -> np.ndarray:
    """A (samples, channels) array of one of the kernel's types: a view wherever that is possible."""
    values = data if type(data) is np.ndarray else _array(data, what)
    if values.dtype not in KERNEL_TYPES or not values.flags.aligned:
        values = _floats(values, what)
    if values.ndim == 1:
        values = values[:, None]
    elif values.ndim != 2:
        raise DataError(f"{what} must be shaped (samples,) or (samples, channels), not {values.shape}")
    elif values.shape[1] > max(len(values), _MANY_CHANNELS) and len(values):
        raise DataError(f"{what} is shaped {values.shape}, but time runs along axis 0; transpose it")
    if not values.size:
        raise DataError(f"{what} is empty")
    return values


def stamps(data: Any) -> np.ndarray:
    """A vector of times as floats, integers, datetime64 or timedelta64, with every digit kept."""
    if _library(data):
        columns = _frame_columns(data)
        if len(columns) != 1:
            raise DataError(f"t must be one column, not {len(columns)}")
        data = columns[0][1]
    values = _array(data, "t")
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise DataError(f"t must be a vector with a time for each sample, not shaped {values.shape}")
    if values.dtype == object and len(values):
        if all(isinstance(value, datetime.date) for value in values):
            return np.array([naive(value) for value in values], "datetime64[us]")
        if all(isinstance(value, datetime.timedelta) for value in values):
            return values.astype("timedelta64[us]")
    return values if values.dtype.kind in "fiumM" else _floats(values, "t")


def naive(moment: datetime.date) -> datetime.date:
    """The moment without a time zone, in UTC if it had one."""
    if isinstance(moment, datetime.datetime) and moment.tzinfo:
        return moment.astimezone(datetime.UTC).replace(tzinfo=None)
    return moment


def _library(data: Any) -> str:
    package = type(data).__module__.partition(".")[0]
    return package if package in ("pandas", "polars") and hasattr(data, "to_numpy") else ""


def _frame_columns(data: Any) -> list[tuple[str, np.ndarray]]:
    if not hasattr(data, "columns"):
        series = [data]
    elif _library(data) == "polars":
        series = data.get_columns()
    else:
        series = [column for _, column in data.items()]
    labels = [getattr(column, "name", "") for column in series]
    return [(name if isinstance(name, str) else "", _series_values(c)) for name, c in zip(labels, series)]


def _series_values(series: Any) -> np.ndarray:
    if _library(series) == "polars" or isinstance(series.dtype, np.dtype):
        return series.to_numpy()
    if series.dtype.kind in "mM":
        return series.to_numpy(dtype=f"{series.dtype.kind}8[ns]")
    if series.dtype.kind in "fiub":
        return series.to_numpy(dtype=float, na_value=np.nan)
    if series.dtype.name.startswith("period"):
        return series.array.to_timestamp().to_numpy()
    return series.to_numpy()


def _array(data: Any, what: str) -> np.ndarray:
    if isinstance(data, np.ndarray) and hasattr(data, "mask"):
        if np.ma.is_masked(data):
            return np.where(data.mask, np.nan, _floats(np.ma.getdata(data), what))
        return np.ma.getdata(data)
    if isinstance(data, str):
        raise DataError(f"{what} is the text '{data[:60]}', not numbers; symgen.read opens a file")
    try:
        return np.asarray(data)
    except ValueError as error:
        raise DataError(f"{what} is ragged: its rows differ in length") from error


def _floats(values: np.ndarray, what: str) -> np.ndarray:
    kind = values.dtype.kind
    if kind == "c":
        raise DataError(f"{what} is complex; give its real and imaginary parts as separate channels")
    if kind in "US" or (kind == "O" and any(isinstance(value, str | bytes) for value in values.flat)):
        raise DataError(f"{what} holds text, not numbers")
    if kind not in "fiubO":
        raise DataError(f"{what} must hold real numbers, not {values.dtype}")
    try:
        return values.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise DataError(f"{what} must hold real numbers in rows of one length: {error}") from error
