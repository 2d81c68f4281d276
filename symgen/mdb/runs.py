"""Several runs of one system, to be fitted together."""

import copy
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, overload

import numpy as np

from symgen.errors import DataError
from symgen.mdb.record import Record
from symgen.mdb.units import factor

Source = Record | str | os.PathLike[str]


class MDB(Sequence[Record]):
    """An immutable sequence of records, all with the same numbers of outputs and inputs.

    Each entry of `records` is a Record, a file or a folder of files. Files are opened by `read`,
    with `read_options`. Runs that state other units than the first to state one are converted to its.
    """

    def __init__(self, records: Source | Iterable[Source], **read_options: Any) -> None:
        sources = records if isinstance(records, Iterable) and not isinstance(records, str) else [records]
        self._records = tuple(record for source in sources for record in _open(source, read_options))
        if not self._records:
            raise DataError("an MDB needs at least one record")
        first = self._records[0]
        for number, record in enumerate(self._records, 1):
            if (record.outputs, record.inputs) != (first.outputs, first.inputs):
                raise DataError(
                    f"run {number} has {record.outputs} outputs and {record.inputs} inputs, but run 1 has "
                    f"{first.outputs} and {first.inputs}" + (f" ({record.source})" if record.source else "")
                )
        if len(self) > 1 and any(record.time_unit or record.units for record in self):
            spanned = any(read_options.get(end) is not None for end in ("t_from", "t_to"))
            wanted = [next(filter(None, units), "") for units in zip(*map(_units, self))]
            self._records = tuple(
                converted(run, wanted, f"run {k}", "an earlier run", spanned) for k, run in enumerate(self, 1)
            )

    @classmethod
    def open(cls, paths: Source | Iterable[Source], **read_options: Any) -> "MDB":
        """Read these files, or a folder's data files in the order of their names."""
        return cls(paths, **read_options)

    @overload
    def __getitem__(self, index: int) -> Record: ...
    @overload
    def __getitem__(self, index: slice) -> "MDB": ...
    def __getitem__(self, index: int | slice) -> "Record | MDB":
        return MDB(self._records[index]) if isinstance(index, slice) else self._records[index]

    def __len__(self) -> int:
        return len(self._records)

    def __iter__(self) -> Iterator[Record]:
        return iter(self._records)

    def __repr__(self) -> str:
        return f"<MDB of {len(self)} runs, {sum(map(len, self))} samples>"


def _units(record: Record) -> list[str]:
    """Of the time, the outputs and the inputs."""
    return [record.time_unit, *(record.units.get(name, "") for name in record.names + record.input_names)]


def converted(record: Record, wanted: list[str], what: str, other: str, spanned: bool = False) -> Record:
    """The record in the `wanted` units of time, outputs and inputs. An unstated unit agrees with any.

    `what` names it in messages, and `other` whatever has those units. `spanned` forbids a change of time.
    """
    names, changes = ("the time", *record.names, *record.input_names), []
    factors: list[float] = []
    for name, unit, target in zip(names, _units(record), wanted):
        scale = factor(unit, target) if unit and target and unit != target else 1.0
        if scale is None or (scale != 1 and spanned and not factors):
            cause = "one span cannot serve both" if scale else "there is no known conversion"
            raise DataError(
                f"{what} has {name} in {unit}, but {other} has it in {target}, and {cause}"
                + (f" ({record.source})" if record.source else "")
            )
        factors.append(scale)
        changes += [f"{name} converted from {unit} to {target}"] * (scale != 1)
    if not changes:
        return record
    record, (time, *signals) = copy.copy(record), factors
    of_y, of_u = np.split(signals, [record.outputs])
    for part, by in (("t0", time), ("dt", time), ("times", time), ("y", of_y), ("yerr", of_y), ("u", of_u)):
        if getattr(record, part) is not None and np.any(by != 1):
            setattr(record, part, getattr(record, part) * by)
    wanted = [target or unit for target, unit in zip(wanted, _units(record))]
    record.time_unit = wanted[0]
    record.units = {name: unit for name, unit in zip(names[1:], wanted[1:]) if unit}
    record.source = "; ".join(filter(None, [record.source, *changes]))
    return record


def _open(source: Any, read_options: dict[str, Any]) -> list[Record]:
    if isinstance(source, Record):
        return [source]
    if not isinstance(source, str | os.PathLike):
        raise DataError(
            f"an MDB holds Records or paths, not {type(source).__name__}; wrap arrays as Record(y, dt=...)"
        )
    from symgen.mdb.reader import data_files, read_record

    return [read_record(path, **read_options) for path in data_files(source)]
