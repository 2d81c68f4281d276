"""Measurements by frequency: responses, power spectra, and the bands that select from them."""

import copy
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from symgen.errors import DataError, SpecError
from symgen.mdb.record import Labelled, labels, numbered

Bands = tuple[tuple[float, float], ...]
Names = str | Sequence[str] | None


class _Sweep(Labelled):
    """What a response and a spectrum share. `_BY_FREQUENCY` lists the arrays with a row for each point."""

    _BY_FREQUENCY: tuple[str, ...]
    f: np.ndarray
    outputs: int
    inputs: int = 0

    def __len__(self) -> int:
        return len(self.f)

    def within(self, band: Any) -> Self:
        """The points in `(low, high)`, ends included, or in any of a list of such bands."""
        keep = in_bands(self.f, bands(band))
        if keep.all():
            return self
        if not keep.any():
            raise DataError(
                f"band={band} holds none of the frequencies, which run from {self.f[0]:g} to {self.f[-1]:g}"
            )
        part = copy.copy(self)
        part._take(keep)
        if self.source:
            part.source = f"{len(part)} points of {self.source}"
        return part

    def __repr__(self) -> str:
        inputs = f" from {', '.join(self.input_names)}" if self.inputs else ""
        span = f"{self.f[0]:.6g} to {self.f[-1]:.6g}" + " Hz" * (self.time_unit == "s")
        return f"<{type(self).__name__} of {', '.join(self.names)}{inputs}: {len(self)} points, {span}>"

    def _take(self, rows: np.ndarray) -> None:
        for name in self._BY_FREQUENCY:
            if (values := getattr(self, name)) is not None:
                setattr(self, name, values[rows])


class FrequencyResponse(_Sweep):
    """A measured complex response `H` at the frequencies `f`, in cycles per unit of time.

    `H` is shaped (f,), (f, outputs) or (f, outputs, inputs), and NaN is a missing value. `std` is the root
    mean square of the complex error: one number, one for each frequency, or one for each value. The points
    may come in any order, and a repeated frequency is a repeated measurement. A point at a negative
    frequency is the conjugate of one at the positive frequency. The arrays are copied.

    Attributes:
        f: (points,), rising.
        H: (points, outputs, inputs).
        std: shaped like `H`, or None.
        units: the unit of each named output, where the file gave one.
        time_unit: "s" if `f` is known to be in Hz.
        source: one line on where the data came from; empty for arrays.
        reference: each port's impedance in ohms, for S parameters that state it.
    """

    _BY_FREQUENCY = ("f", "H", "std")
    std: np.ndarray | None = None
    reference: tuple[complex, ...] = ()

    def __init__(
        self, f: Any, H: Any, std: Any = None, *, names: Names = None, input_names: Names = None
    ) -> None:
        self.f, ordered = _frequencies(f)
        H = _numbers(H, "H")
        if H.dtype.kind != "c":
            raise DataError(
                "H is real, but a response is complex: from magnitudes and phases in radians, give "
                "magnitude * exp(1j * phase); a power density is a Spectrum"
            )
        _check_values(H, self.f, "H", "(f,), (f, outputs) or (f, outputs, inputs)", 3)
        self.H = H.astype(np.complex128, order="C").reshape(H.shape + (1,) * (3 - H.ndim))
        _, self.outputs, self.inputs = self.H.shape
        self.units = {}
        if std is not None:
            self.std = _positive(std, "std", ~np.isnan(self.H))
        if names is not None:
            self._names = labels(names, self.outputs, "names", "outputs")
        if input_names is not None:
            self._input_names = labels(input_names, self.inputs, "input_names", "inputs")
        if not ordered:
            self.H[self.f < 0] = self.H[self.f < 0].conj()
            self.f = abs(self.f)
            self._take(self.f.argsort(kind="stable"))


class Spectrum(_Sweep):
    """A one-sided power spectral `density` at the frequencies `f`, in cycles per unit of time.

    `density` is shaped (f,) or (f, outputs), and NaN is a missing value. `averages` is the number of
    independent periodograms in each point: one number, or one for each frequency. The points may come in
    any order. The arrays are copied.

    Attributes:
        f: (points,), rising.
        density: (points, outputs).
        averages: (points,), or None if unknown.
        units, time_unit, source: as a FrequencyResponse's.
    """

    _BY_FREQUENCY = ("f", "density", "averages")
    averages: np.ndarray | None = None

    def __init__(self, f: Any, density: Any, averages: Any = None, *, names: Names = None) -> None:
        self.f, ordered = _frequencies(f)
        if not ordered and self.f.min() < 0:
            raise DataError(
                "f has negative frequencies, but the density must be one-sided: "
                "to fold a two-sided one, keep f >= 0 and double the density above 0"
            )
        density = _numbers(density, "density")
        if density.dtype.kind == "c" and density.imag.any():
            raise DataError("density is complex, but a power density is real; a FrequencyResponse is complex")
        _check_values(density, self.f, "density", "(f,) or (f, outputs)", 2)
        self.density = density.real.astype(np.float64, order="C").reshape(len(density), -1)
        if np.count_nonzero(self.density < 0):
            row, column = np.argwhere(self.density < 0)[0]
            raise DataError(
                f"the density is {self.density[row, column]:g} at f = {self.f[row]:g}, but power is never "
                "negative; from decibels, give 10 ** (density / 10)"
            )
        self.outputs, self.units = self.density.shape[1], {}
        if averages is not None:
            self.averages = _positive(averages, "averages", ~np.isnan(self.density).all(axis=1))
        if names is not None:
            self._names = labels(names, self.outputs, "names", "outputs")
        if not ordered:
            self._take(self.f.argsort(kind="stable"))


def frequency_data(data: Any) -> FrequencyResponse | Spectrum | None:
    """The data if they are by frequency, also from python-control or scikit-rf, and otherwise None."""
    if isinstance(data, FrequencyResponse | Spectrum):
        return data
    for kind in type(data).__mro__:
        if kind.__name__ == "FrequencyResponseData" and kind.__module__.startswith("control."):
            H = data.frdata if hasattr(data, "frdata") else data.fresp
            return FrequencyResponse(data.omega / math.tau, np.moveaxis(H, -1, 0).astype(complex))
        if kind.__name__ == "Network" and kind.__module__.startswith("skrf."):
            return network(data.f, data.s, data.z0)
    return None


def joined(data: Any) -> FrequencyResponse | Spectrum | None:
    """As `frequency_data`, and a list of measurements of one system becomes one with all their points."""
    if not isinstance(data, list | tuple) or not data or (first := frequency_data(data[0])) is None:
        return frequency_data(data)
    sweeps, whole = [first, *map(frequency_data, data[1:])], copy.copy(first)
    for name in first._BY_FREQUENCY:
        arrays: list[Any] = [getattr(sweep, name, NotImplemented) for sweep in sweeps]
        if len({type(a) for a in arrays}) > 1 or len({np.shape(a)[1:] for a in arrays}) > 1:
            raise DataError(
                f"measurements that are fitted together must be of one kind, but they differ in {name}"
            )
        setattr(whole, name, None if arrays[0] is None else np.concatenate(arrays))
    if any(sweep and (sweep.units, sweep.time_unit) != (first.units, first.time_unit) for sweep in sweeps):
        raise DataError("measurements that are fitted together must be in the same units")
    whole._take(whole.f.argsort(kind="stable"))
    whole.source = "; ".join(sweep.source for sweep in sweeps if sweep and sweep.source)
    return whole


def network(
    f: np.ndarray, matrices: np.ndarray, z0: np.ndarray, output: str = "b", input: str = "a"
) -> FrequencyResponse:
    """The parameters of an n-port at frequencies in Hz, with the signals at each port named by a letter."""
    response = FrequencyResponse(f, matrices)
    response._names = numbered(output, response.outputs)
    response._input_names = numbered(input, response.inputs)
    response.time_unit = "s"
    response.reference = tuple(np.real_if_close(z0[0]).tolist()) if output == "b" else ()
    return response


def bands(band: Any) -> Bands:
    """Check `band=`: `(low, high)` or a list of them, with None for an open end.

    The result rises, with overlaps merged. None is every frequency.
    """
    if band is None:
        return ((0.0, math.inf),)
    try:
        pairs = [band] if len(band) == 2 and not hasattr(band[0], "__len__") else list(band)
        if any(isinstance(pair, str) for pair in pairs):
            raise TypeError
        ends = [(float(low or 0), math.inf if high is None else float(high)) for low, high in pairs]
    except (TypeError, ValueError, LookupError):
        raise SpecError(f"band must be (low, high) or a list of such pairs, not {band!r:.80}") from None
    if not ends:
        raise SpecError("band is an empty list; leave it out to use every frequency")
    merged: list[tuple[float, float]] = []
    for low, high in sorted(ends):
        if not 0 <= low < high:
            cause = "is reversed" if low > high else "is empty" if low == high else "is not two frequencies"
            raise SpecError(f"the band ({low:g}, {high:g}) {cause}: give (low, high) with 0 <= low < high")
        if merged and low <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(high, merged[-1][1]))
        else:
            merged.append((low, high))
    return tuple(merged)


def in_bands(f: np.ndarray, bands: Bands) -> np.ndarray:
    """Which frequencies lie in any of the bands, ends included."""
    inside = np.zeros(np.shape(f), bool)
    for low, high in bands:
        inside |= (f >= low) & (f <= high)
    return inside


def _numbers(data: Any, what: str) -> np.ndarray:
    try:
        values = np.asarray(data)
    except ValueError:
        raise DataError(f"{what} is ragged: its rows differ in length") from None
    if values.dtype.kind not in "fiuc":
        raise DataError(f"{what} must hold numbers, with NaN for a missing one, not {data!r:.60}")
    if isinstance(data, np.ndarray) and hasattr(data, "mask"):
        return np.where(data.mask, np.nan, values)
    return values


def _frequencies(data: Any) -> tuple[np.ndarray, bool]:
    """A copy, and whether it already rises from zero or above."""
    values = _numbers(data, "f")
    if values.dtype.kind == "c":
        raise DataError("f is complex: the frequencies come first, in cycles per unit of time")
    if values.ndim == 2 and 1 in values.shape:
        values = values.ravel()
    if values.ndim != 1 or not values.size:
        raise DataError(f"f must be a vector of frequencies, not shaped {values.shape}")
    f = values.astype(np.float64)
    if f[0] >= 0 and f[-1] < math.inf and np.count_nonzero(f[1:] >= f[:-1]) == len(f) - 1:
        return f, True
    if not np.isfinite(f).all():
        row = np.isfinite(f).argmin()
        raise DataError(f"every frequency must be finite, but f[{row}] is {f[row]}")
    return f, False


def _check_values(values: np.ndarray, f: np.ndarray, what: str, shapes: str, axes: int) -> None:
    if not 1 <= values.ndim <= axes or len(values) != len(f) or not values.size:
        hint = "; frequency runs along axis 0" if len(f) in values.shape[1:] else ""
        raise DataError(f"{what} must be shaped {shapes} for {len(f)} frequencies, not {values.shape}{hint}")
    if np.count_nonzero(np.isfinite(values)) < values.size:
        if np.isinf(values).any():
            at = f[np.argwhere(np.isinf(values))[0, 0]]
            raise DataError(f"{what} is infinite at f = {at:g}; leave that point out, or mark it with NaN")
        if np.isnan(values).all():
            raise DataError(f"every value of {what} is missing")


def _positive(data: Any, what: str, used: np.ndarray) -> np.ndarray:
    """One number, or an array that starts with the frequency axis, spread to the shape of `used`."""
    values, full = _numbers(data, what), np.empty(used.shape)
    if values.dtype.kind == "c":
        raise DataError(f"{what} is complex; give positive real numbers")
    try:
        full[...] = values.reshape(values.shape + (1,) * (used.ndim - values.ndim))
    except ValueError:
        like = f", or shaped {used.shape}" if used.ndim > 1 else ""
        raise DataError(
            f"{what} must be one number or one for each of {len(used)} frequencies{like}, not {values.shape}"
        ) from None
    bad = used & ~((full > 0) & (full < math.inf))
    if np.count_nonzero(bad):
        raise DataError(
            f"{what} must be positive and finite, but {what}[{np.argwhere(bad)[0, 0]}] is {full[bad][0]:g}"
        )
    return full
