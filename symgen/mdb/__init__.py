"""The measurement database: records, sets of runs, and the files they come from."""

from symgen.mdb.record import Record
from symgen.mdb.runs import MDB

__all__ = ["MDB", "Record"]
