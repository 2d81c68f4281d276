"""The results of a batch, as a list and as a table."""

import csv
import io
import math
import os
from collections.abc import Iterable, Mapping
from typing import IO, Any

from symgen.errors import optional
from symgen.files import write
from symgen.fit import Fit
from symgen.mdb.units import factor

STATISTICS = ("samples", "criterion", "loglike", "aic", "bic")
OWN_COLUMNS = ("record", "converged", *STATISTICS, "time_unit", "units", "diagnostics", "error")
FORMULA_SIGNS = ("=", "+", "-", "@", "\t", "\r")


class Fits(list[Any]):
    """A Fit, or the error that prevented it, for each record. `names` says which record that was."""

    def __init__(self, results: Iterable[Any], names: Iterable[str]) -> None:
        super().__init__(results)
        self.names = list(names)

    @property
    def errors(self) -> dict[int, BaseException]:
        """The failures, by their index in this list."""
        return {index: result for index, result in enumerate(self) if isinstance(result, BaseException)}

    @property
    def mixed_units(self) -> str:
        """The units in which the records disagree, such as "s and ms"; empty if they agree."""
        stated: dict[int, list[str]] = {}
        for origin in (result.findings.origin for result in self if isinstance(result, Fit)):
            signals = (origin.units.get(name, "") for name in origin.outputs + origin.inputs)
            for place, unit in enumerate([origin.time_unit, *signals]):
                seen = stated.setdefault(place, [])
                if unit and all(factor(unit, other) != 1 for other in seen):
                    seen.append(unit)
        return "; ".join(" and ".join(seen) for seen in stated.values() if len(seen) > 1)

    def __repr__(self) -> str:
        return f"<Fits of {len(self)} records, {len(self.errors)} failed>"

    def _table(self) -> tuple[list[str], list[dict[str, Any]]]:
        rows = [{"record": name} | _row(result) for name, result in zip(self.names, self, strict=True)]
        values = dict.fromkeys(column for row in rows for column in row if column not in OWN_COLUMNS)
        return [*OWN_COLUMNS[:2], *values, *OWN_COLUMNS[2:]], rows

    def to_frame(self) -> Any:
        """A pandas DataFrame with a row for each record."""
        pandas = optional("pandas", "pandas", "a DataFrame")
        columns, rows = self._table()
        return pandas.DataFrame(rows, columns=columns)

    def to_csv(self, file: str | os.PathLike[str] | IO[str]) -> None:
        """Write the table. Text is quoted, and gains a leading ' if a spreadsheet would evaluate it."""
        if isinstance(file, str | os.PathLike):
            self.to_csv(text := io.StringIO())
            write(file, text.getvalue())
            return
        columns, rows = self._table()
        csv.writer(file, lineterminator="\n").writerow(map(_cell, columns))
        writer = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows([_cell(row.get(column, "")) for column in columns] for row in rows)


def _row(result: Any) -> dict[str, Any]:
    if isinstance(result, BaseException):
        return {"converged": False, "error": f"{type(result).__name__}: {result}"}
    row: dict[str, Any] = {"converged": True, "error": ""}
    if not isinstance(result, Fit):  # from a user's function
        return row | dict(result if isinstance(result, Mapping) else {"result": result})
    row |= {name: getattr(result, name) for name in STATISTICS}
    origin = result.findings.origin
    row["time_unit"] = origin.time_unit
    row["units"] = "; ".join(f"{name}: {unit}" for name, unit in origin.units.items())
    row["diagnostics"] = " ".join(dict.fromkeys(item.code for item in result.diagnostics))
    for name, value in result.params.items():
        column = name
        while column in row or f"{column}_stderr" in row or column in OWN_COLUMNS:
            column += "_"
        row[column], row[f"{column}_stderr"] = value, result.stderr[name]
    return row


def _cell(value: Any) -> Any:
    if isinstance(value, str) and (
        value.startswith(FORMULA_SIGNS) or value.lstrip().startswith(FORMULA_SIGNS)
    ):
        return f"'{value}"
    return "" if isinstance(value, float) and math.isnan(value) else value
