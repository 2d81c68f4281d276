"""Several runs of one system, to be fitted together."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, overload

from symgen.errors import DataError
from symgen.mdb.record import Record

Source = Record | str | os.PathLike[str]


class MDB(Sequence[Record]):
    """An immutable sequence of records, all with the same numbers of outputs and inputs.

    Each entry of `records` is a Record, a file or a folder of files. Files are opened by `read`,
    with `read_options`.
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


def _open(source: Any, read_options: dict[str, Any]) -> list[Record]:
    if isinstance(source, Record):
        return [source]
    if not isinstance(source, str | os.PathLike):
        raise DataError(
            f"an MDB holds Records or paths, not {type(source).__name__}; wrap arrays as Record(y, dt=...)"
        )
    from symgen.mdb.reader import data_files, read

    return [read(path, **read_options) for path in data_files(source)]
