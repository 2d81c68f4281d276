"""One run of an experiment: outputs, inputs and the times at which they were sampled."""

import copy
import datetime
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from symgen.errors import DataError
from symgen.mdb import arrays, clock


class Labelled:
    """The names, units and origin of any measurement, which says how many `outputs` and `inputs` it has."""

    outputs: Any
    inputs: Any
    source: str = ""
    time_unit: str = ""
    units: dict[str, str]
    _names: tuple[str, ...] | None = None
    _input_names: tuple[str, ...] | None = None

    @property
    def names(self) -> tuple[str, ...]:
        """The outputs' names: `y`, or `y1`, `y2`..., unless others were given."""
        return self._names or numbered("y", self.outputs)

    @property
    def input_names(self) -> tuple[str, ...]:
        """The inputs' names: `u`, or `u1`, `u2`..., unless others were given."""
        return self._input_names or numbered("u", self.inputs)

    @property
    def entries(self) -> list[str]:
        """A name for each curve: the output's, or `output/input` if there are several inputs."""
        return (
            list(self.names)
            if self.inputs < 2
            else [f"{y}/{u}" for y in self.names for u in self.input_names]
        )


class Record(Labelled):
    """Measured outputs `y`, with any inputs `u`, sampled every `dt` or at the times `t`.

    Time runs along axis 0 and NaN is a missing output. `yerr` is a standard deviation for all samples,
    for each output, or for each sample. `names` names the outputs. A pandas or Polars `y` brings its
    names, and its times (in seconds) if it has a datetime index or column. Arrays of float64, float32,
    int16 or int32 are kept as they are, not copied, and the values of `y` and `u` are not inspected.

    Attributes:
        y: (samples, outputs).
        u: (samples, inputs), or None.
        yerr: shaped like `y`, or None.
        dt: the interval if `even`, the grid's step if there are `ticks`, or else the median interval.
        t0: the time of the first sample.
        times: float64 times measured from the first sample, or None if `even`.
        ticks: each sample's int64 index on an even grid from which some were dropped, or None.
        units: the unit of each named output or input, where the file gave one.
        time_unit: the unit of time, where the file gave one.
        source: one line on where the record came from; empty for arrays.
    """

    y: np.ndarray
    dt: float
    u: np.ndarray | None = None
    yerr: np.ndarray | None = None
    t0: float = 0.0
    times: np.ndarray | None = None
    ticks: np.ndarray | None = None

    def __init__(
        self,
        y: Any,
        u: Any = None,
        t: Any = None,
        dt: Any = None,
        yerr: Any = None,
        names: str | Sequence[str] | None = None,
        *,
        input_names: str | Sequence[str] | None = None,
    ) -> None:
        stamps = None
        if type(y) is np.ndarray:
            self.y = arrays.matrix(y, "y")
        else:
            self.y, self._names, stamps = arrays.channels(y, "y")
        self.units = {}
        if u is not None:
            self.u, self._input_names, input_stamps = arrays.channels(u, "u")
            self._check_length(self.u, "u")
            if stamps is not None and input_stamps is not None and not np.array_equal(stamps, input_stamps):
                raise DataError("y and u have different time stamps; join them into one frame first")
        if yerr is not None:
            self.yerr = self._errors(yerr)
        if names is not None:
            self._names = labels(names, self.y.shape[1], "names", "outputs")
        if input_names is not None:
            self._input_names = labels(input_names, self.inputs, "input_names", "inputs")

        if dt is not None:
            if t is not None:
                raise DataError("give the interval dt or the times t, not both")
            self.dt = dt if type(dt) is float and 0 < dt < math.inf else interval(dt)
            if type(dt) is not float and isinstance(dt, datetime.timedelta | np.timedelta64):
                self.time_unit = "s"
        elif t is None and stamps is None:
            raise DataError("the sample times are unknown: give the interval dt or the times t")
        else:
            if not isinstance(t, clock.Clock):
                stamps = arrays.stamps(stamps if t is None else t)
                self._check_length(stamps, "t")
                t = clock.analyse(stamps)
                self.time_unit = "s" if stamps.dtype.kind in "mM" else ""
            self.t0, self.dt, self.times, self.ticks = t

    @property
    def even(self) -> bool:
        """Whether the samples are evenly spaced, with none dropped."""
        return self.times is None

    @property
    def t(self) -> np.ndarray:
        """The time of every sample."""
        return self.t0 + (np.arange(len(self)) * self.dt if self.times is None else self.times)

    @property
    def outputs(self) -> int:
        """The number of outputs."""
        return self.y.shape[1]

    @property
    def inputs(self) -> int:
        """The number of measured inputs."""
        return 0 if self.u is None else self.u.shape[1]

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: slice) -> "Record":
        """Some of the samples, sharing their values with this record."""
        if not isinstance(rows, slice):
            raise TypeError("a Record takes a slice, as in record[100:200]; its values are in .y")
        start, _, step = rows.indices(len(self))
        part = copy.copy(self)
        part.y = self.y[rows]
        if step < 0 or not len(part):
            raise DataError(f"that slice leaves none of the {len(self)} samples in order of time")
        part.u = None if self.u is None else self.u[rows]
        part.yerr = None if self.yerr is None else self.yerr[rows]
        if self.source and len(part) < len(self):
            part.source = f"{len(part)} samples of {self.source}"
        if self.times is None:
            part.t0, part.dt = self.t0 + start * self.dt, step * self.dt
            return part
        part.t0 = self.t0 + float(self.times[start])
        part.times = self.times[rows] - self.times[start] if start else np.ascontiguousarray(self.times[rows])
        if self.ticks is not None:
            part.ticks = self.ticks[rows] - self.ticks[start]
            if part.ticks[-1] == len(part) - 1:
                part.times = part.ticks = None
        elif step > 1 and part.times[-1] > 0:
            _, part.dt, part.times, part.ticks = clock.analyse(part.times)
        return part

    def __repr__(self) -> str:
        inputs = f" from {', '.join(self.input_names)}" if self.inputs else ""
        spacing = "every" if self.even else "uneven, typically every"
        return f"<Record of {', '.join(self.names)}{inputs}: {len(self)} samples, {spacing} {self.dt:.6g}>"

    def _check_length(self, values: np.ndarray, what: str) -> None:
        if len(values) != len(self.y):
            raise DataError(f"{what} has {len(values)} samples but y has {len(self.y)}")

    def _errors(self, yerr: Any) -> np.ndarray:
        errors = arrays.channels(
            [yerr] if np.isscalar(yerr) or getattr(yerr, "ndim", 1) == 0 else yerr, "yerr"
        )[0]
        if errors.shape == (self.outputs, 1) and len(self) != self.outputs:
            errors = errors.T
        if len(errors) != 1:
            self._check_length(errors, "yerr")
        if errors.shape[1] not in (1, self.outputs):
            raise DataError(f"yerr has {errors.shape[1]} columns but y has {self.outputs}")
        full = np.broadcast_to(errors, self.y.shape)
        if not (errors.min() >= 0 and errors.max() < math.inf):
            bad = ~((full >= 0) & (full < math.inf) | np.isnan(self.y))
            if bad.any():
                row, column = np.argwhere(bad)[0]
                raise DataError(
                    f"yerr is a standard deviation, finite and not negative, "
                    f"but yerr[{row}] is {full[row, column]}"
                )
        return full


def interval(dt: Any) -> float:
    """A sampling interval as a positive float; a timedelta gives seconds."""
    try:
        if isinstance(dt, datetime.timedelta | np.timedelta64):
            dt = np.timedelta64(getattr(dt, "asm8", dt)) / np.timedelta64(1, "s")
        value = float(dt) if np.ndim(dt) == 0 and not np.iscomplexobj(dt) else math.nan
    except (TypeError, ValueError, OverflowError):
        value = math.nan
    if not 0 < value < math.inf:
        raise DataError(f"dt must be one positive number, not {dt!r:.60}")
    return value


def numbered(letter: str, count: int) -> tuple[str, ...]:
    return (letter,) if count == 1 else tuple(f"{letter}{k + 1}" for k in range(count))


def labels(names: str | Sequence[str], count: int, what: str, of: str) -> tuple[str, ...]:
    given = (names,) if isinstance(names, str) else tuple(map(str, names))
    if len(given) != count:
        raise DataError(f"{what} has {len(given)} entries for {count} {of}")
    return given
