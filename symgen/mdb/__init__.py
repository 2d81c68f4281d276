"""The measurement database: records, sets of runs, and the files they come from."""

import importlib
from typing import TYPE_CHECKING, Any

from symgen.mdb.frequency import FrequencyResponse, Spectrum
from symgen.mdb.record import Record
from symgen.mdb.runs import MDB

if TYPE_CHECKING:
    from symgen.mdb.pipe import stream
    from symgen.mdb.reader import read
    from symgen.mdb.writer import write

__all__ = ["MDB", "FrequencyResponse", "Record", "Spectrum", "read", "stream", "write"]

_LAZY = {"read": "reader", "stream": "pipe", "write": "writer"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)
