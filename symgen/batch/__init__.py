"""Many records, each fitted on its own: on the local cores or through an executor."""

from symgen.batch.many import fit_many

__all__ = ["fit_many"]
