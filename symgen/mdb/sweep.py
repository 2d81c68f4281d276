"""A table's chosen columns, made into a FrequencyResponse or a Spectrum in units that are never guessed."""

import math
import re
from typing import Any, NamedTuple

import numpy as np

from symgen.errors import DataError
from symgen.mdb import arrays, choose, headings
from symgen.mdb.assemble import without_sentinels
from symgen.mdb.frequency import FrequencyResponse, Spectrum
from symgen.mdb.sweep_columns import FORMS, roles
from symgen.mdb.table import Options, Table
from symgen.mdb.units import factor


class Units(NamedTuple):
    """The user's answers, which override the headings."""

    f_unit: str | None = None
    magnitude_unit: str | None = None
    phase_unit: str | None = None
    density_unit: str | None = None


def assemble_sweep(
    table: Table, columns: dict[str, Any], units: Units, averages: Any, options: Options
) -> FrequencyResponse | Spectrum:
    """`columns` holds the user's choice, or None, for `f`, `std` and each role in FORMS."""
    chosen = roles(table, columns)
    form = next(form for form in FORMS if form[0] in chosen)
    for name, unit in zip(units._fields[1:], units[1:]):
        if unit is not None and name.removesuffix("_unit") not in form:
            raise DataError(f"{name} does not apply: the data are read as {' and '.join(form)}")
    sweep = _Sweep(table, chosen, units, options)
    outputs = list(zip(*(chosen[role] for role in form)))
    values = np.stack([getattr(sweep, form[0])(*indices) for indices in outputs], axis=1)
    names = _names(table, chosen[form[0]], paired=len(form) > 1)
    data: FrequencyResponse | Spectrum
    if form == ("density",):
        if "std" in chosen:
            raise DataError("a spectrum takes no std; give its number of averages")
        data = Spectrum(sweep.f, values, averages, names=names)
    else:
        if averages is not None:
            raise DataError("averages goes with a density; a response takes std")
        data = FrequencyResponse(sweep.f, values, sweep.std(len(outputs)), names=names)
    data.time_unit = sweep.time_unit
    data.units = {name: unit for name, k in zip(data.names, chosen[form[0]]) if (unit := sweep.units.get(k))}
    parts = [
        f"{role} {choose.describe(table, chosen[role])}" for role in ("f", *form, "std") if role in chosen
    ]
    data.source = "; ".join([*parts, f"{len(data)} rows", *dict.fromkeys(table.notes)])
    return data


def _names(table: Table, indices: list[int], paired: bool) -> tuple[str, ...] | None:
    """The signals that the headings name, such as Z in 'Re(Z)', if that tells them apart."""
    columns = [table.columns[k] for k in indices]
    if not paired:
        whole = [c.heading if c.heading.startswith(f"{c.name}(") else c.name for c in columns]
        return tuple(whole) if all(whole) and len(set(whole)) == len(whole) else None
    names = []
    for column in columns:
        signal = headings.parse(column).signal
        spelled = re.search(r"[\W_]*".join(map(re.escape, signal.split())), column.heading, re.IGNORECASE)
        names.append(re.sub(r"\W+", " ", spelled[0]) if spelled else signal)
    return tuple(names) if all(names) and len(set(names)) == len(names) else None


class _Sweep:
    """The rows that have a frequency, with a method for each form that gives one output's values."""

    def __init__(self, table: Table, chosen: dict[str, list[int]], given: Units, options: Options) -> None:
        self.table, self.chosen, self.given = table, chosen, given
        self.units: dict[int, str] = {}
        axis = chosen["f"][0]
        used = [k for indices in chosen.values() for k in indices]
        self.columns = {k: without_sentinels(table.columns[k].values, options) for k in used}
        for k, values in self.columns.items():
            if len(values) != len(self.columns[axis]):
                raise DataError(
                    f"{self._name(k)} has {len(values)} rows but the frequency has {len(self.columns[axis])}"
                )
        self.rows = np.arange(len(self.columns[axis]))
        blank = [values != values for values in self.columns.values()]
        if table.columns[axis].heading == "freq/Hz":  # EC-Lab writes zeros between its sweeps
            blank = [values == 0 for values in self.columns.values()]
        self.rows = self.rows[~np.all(blank, axis=0)]
        f = self._real(axis)
        self._require(np.isfinite(f), axis, "is not a frequency")
        self.hertz, self.time_unit = self._frequency_unit(axis)
        self.f = f * self.hertz

    def response(self, k: int) -> np.ndarray:
        if self.columns[k].dtype.kind != "c":
            raise DataError(f"{self._name(k)} is not complex; give real and imag, or magnitude and phase")
        return self.columns[k][self.rows]

    def real(self, real: int, imag: int) -> np.ndarray:
        unit, other = (headings.value_unit(self.table.columns[k]) for k in (real, imag))
        for k in (real, imag):
            text = headings.text_of(self.table.columns[k])
            if headings.magnitude_unit(text) == "dB" or headings.parse(self.table.columns[k]).role == "phase":
                raise DataError(f"{self._name(k)} is no real or imaginary part; give magnitude and phase")
        self.units[real] = unit
        scale = factor(other, unit) if unit and other else 1
        if not scale and all(re.search("(?i)ohm|ω", each) for each in (unit, other)):
            raise DataError(f"the real part is in {unit} but the imaginary part in {other}")
        return self._signed(real) + 1j * (scale or 1) * self._signed(imag)

    def magnitude(self, magnitude: int, phase: int) -> np.ndarray:
        return self._modulus(magnitude) * np.exp(1j * self._radians(phase))

    def density(self, k: int) -> np.ndarray:
        column, values, given = self.table.columns[k], self._real(k), self.given.density_unit
        unit, width = headings.density_unit(str(given or headings.text_of(column)))
        stated = column.unit or headings.magnitude_unit(column.heading)
        if not (given or stated) and unit in ("", "power"):
            unit = self._proved(k, "dB") if (values < 0).any() else "power"
        unclear = not (given or width) and (self.hertz != 1 or stated.lower() not in ("", "db"))
        if not unit or unclear:
            raise self._ask(k, "density_unit", "'power' (as V^2/Hz), 'amplitude' (as V/sqrt(Hz)) or 'dB'")
        if unit != "dB":
            self._require(~(values < 0), k, "is negative; if it is in decibels, give density_unit as 'dB'")
        if unit == "power" and width == 1:
            self.units[k] = column.unit
        power = 10 ** (values / 10) if unit == "dB" else values**2 if unit == "amplitude" else values
        return power / (width or 1)

    def std(self, outputs: int) -> np.ndarray | None:
        indices = self.chosen.get("std", [])
        if len(indices) not in (0, 1, outputs):
            raise DataError(f"std lists {len(indices)} columns for {outputs} outputs")
        for k in indices:
            text = headings.text_of(self.table.columns[k])
            if headings.magnitude_unit(text) == "dB" or headings.phase_unit(text) or "%" in text:
                raise DataError(
                    f"std is the complex error in the response's own unit, unlike {self._name(k)}"
                )
        return np.stack([self._real(k) for k in indices], axis=1) if indices else None

    def _frequency_unit(self, k: int) -> tuple[float, str]:
        """What turns the column into cycles, and the unit of time that these are per."""
        column = self.table.columns[k]
        unit = str(self.given.f_unit or headings.frequency_unit(column))
        if headings.is_logarithm(column):
            raise DataError(f"{self._name(k)} holds logarithms; the frequencies themselves are needed")
        if not unit:
            angular = headings.is_angular(column)
            self.table.notes += ["angular frequencies divided by 2 pi"] * angular
            return 1 / math.tau if angular else 1.0, ""
        if per := re.fullmatch(r"(?:1/|cycles(?:/| per ))(\w+)", unit):
            return 1 / math.tau if unit[0] == "1" and headings.is_angular(column) else 1.0, per[1]
        if not (hertz := headings.hertz_in(unit)):
            raise self._ask(k, "f_unit", "'mHz', 'Hz', 'kHz', 'MHz', 'GHz', 'rad/s', 'rpm' or like '1/day'")
        self.table.notes += [f"{unit} converted to Hz"] * (hertz != 1)
        return hertz, "s"

    def _modulus(self, k: int) -> np.ndarray:
        column, values, given = self.table.columns[k], self._real(k, -math.inf), self.given.magnitude_unit
        unit = headings.magnitude_unit(str(given or headings.text_of(column)))
        if not (given or headings.value_unit(column) or unit == "dB") and (values < 0).any():
            unit = "" if headings.is_logarithm(column) else self._proved(k, "dB")
        if not unit:
            raise self._ask(k, "magnitude_unit", "'dB' or 'linear'")
        if unit == "dB":
            with np.errstate(over="ignore"):
                return 10 ** (values / 20)
        self._require(~(values < 0), k, "is negative; if it is in decibels, give magnitude_unit as 'dB'")
        self.units[k] = headings.value_unit(column)
        return values

    def _radians(self, k: int) -> np.ndarray:
        values, given = self._signed(k), self.given.phase_unit
        unit = headings.phase_unit(str(given or headings.text_of(self.table.columns[k])))
        if not (unit or given or headings.value_unit(self.table.columns[k])):
            # Radians are either wrapped, and so small, or unwrapped, and so free of large steps.
            ordered = values[self.f.argsort()]
            ordered = ordered[np.isfinite(ordered)]
            if (abs(ordered) > 1.01 * math.tau).any() and (abs(np.diff(ordered)) > 1.01 * math.pi).any():
                unit = self._proved(k, "deg")
        if not unit:
            raise self._ask(k, "phase_unit", "'deg' or 'rad'")
        return np.radians(values) if unit == "deg" else values

    def _signed(self, k: int) -> np.ndarray:
        negated = headings.parse(self.table.columns[k]).negated
        self.table.notes += [f"{self._name(k)} negated"] * negated
        return -self._real(k) if negated else self._real(k)

    def _real(self, k: int, allowed: float = 0.0) -> np.ndarray:
        """A column's values. `allowed` is an infinity that may stand among them."""
        values = self.columns[k][self.rows]
        if values.dtype.kind == "c" and not values.imag.any():
            values = values.real
        values = arrays.matrix(values, self._name(k))[:, 0].astype(float)
        self._require(
            ~np.isinf(values) | (values == allowed), k, "is infinite; correct it, or name it as missing"
        )
        return values

    def _require(self, good: np.ndarray, k: int, fault: str) -> None:
        if not good.all():
            row = int(self.rows[good.argmin()])
            raise DataError(f"{self.table.where(row)}, {self._name(k)}: {self.columns[k][row]} {fault}")

    def _proved(self, k: int, unit: str) -> str:
        self.table.notes.append(f"{self._name(k)} is in {unit}, as its values show")
        return unit

    def _ask(self, k: int, option: str, answers: str) -> DataError:
        given = getattr(self.given, option)
        cause = f"{given!r} is not a known unit" if given else f"the unit of {self._name(k)} is unclear"
        return DataError(f"{cause}; give {option} as {answers}")

    def _name(self, k: int) -> str:
        return f"column {choose.describe(self.table, [k])}"
