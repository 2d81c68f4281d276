"""Fit one model to many records, each on its own."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Executor, Future, as_completed
from contextlib import ExitStack, contextmanager
from typing import Any

from symgen.batch.job import Batch, Job, is_path
from symgen.batch.local import share
from symgen.batch.table import Fits
from symgen.errors import DataError, SpecError, optional
from symgen.mdb import Record
from symgen.mdb.frequency import frequency_data
from symgen.model import Model

CHUNKS = 256  # for an executor of unknown size: enough to keep it busy, and few enough to be cheap
LARGEST_CHUNK = 64


def fit_many(
    model: Model | Callable[..., Any],
    records: Iterable[Any] | str | os.PathLike[str],
    executor: Executor | None = None,
    *,
    scheduler: str | None = None,
    read: Mapping[str, Any] | None = None,
    **fit_options: Any,
) -> Fits:
    """One fit for each record, in order. Where a record fails, its error stands in its place.

    Args:
        model: a Model, or a function such as `symgen.identify` that takes a record and `fit_options`.
        records: Records, MDBs, FrequencyResponses, Spectra or paths; or one folder. A fit from a path does
            not keep its data.
        executor: any `concurrent.futures` executor. The default is all local cores.
        scheduler: the address of a Dask scheduler, in place of `executor`.
        read: the options of `symgen.read` for the paths, which the workers read.
        fit_options: as for `Model.fit`, but `threads` is 1 unless given.
    """
    if executor is not None and scheduler is not None:
        raise SpecError("give an executor or a scheduler's address, not both")
    if executor is not None and not isinstance(executor, Executor):
        raise SpecError(
            f"executor must be a concurrent.futures executor, not {type(executor).__name__}; "
            "for Dask pass client.get_executor(), or its address as scheduler="
        )
    job, items = Job(model, read or {}, fit_options), _listed(records)
    if items:
        job.expect(items[0])
    with ExitStack() as stack:
        if scheduler is not None:
            executor = stack.enter_context(_dask(scheduler))
        batch = Batch(job, items, stack.enter_context(_progress(len(items))))
        if executor is None:
            share(batch)
        else:
            _distribute(batch, executor)
    return Fits(batch.results, [_name(item, number) for number, item in enumerate(items, 1)])


def _listed(records: Any) -> list[Any]:
    if is_path(records):
        from symgen.mdb.reader import data_files

        return list(data_files(records))
    if isinstance(records, Record | Mapping) or not isinstance(records, Iterable) or frequency_data(records):
        raise DataError(f"records must be a list of Records or paths, not {type(records).__name__}")
    return list(records)


def _name(item: Any, number: int) -> str:
    return os.fspath(item) if is_path(item) else getattr(item, "source", "") or f"record {number}"


@contextmanager
def _progress(total: int) -> Iterator[Callable[[int], object]]:
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda count: None
        return
    from tqdm import tqdm

    with tqdm(total=total, unit="fit", leave=False, delay=0.3) as bar:
        yield bar.update


@contextmanager
def _dask(address: str) -> Iterator[Executor]:
    distributed = optional("distributed", "dask", "fitting on a Dask scheduler")
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, TypeError, ValueError) as error:
        raise SpecError(f"cannot reach a Dask scheduler at {address!r}: {error}") from error
    with client:
        yield client.get_executor(pure=False)


def _distribute(batch: Batch, executor: Executor) -> None:
    """Submit everything in chunks. A chunk that is lost as a whole goes again, one record at a time."""
    rows = range(len(batch.items))
    size = min(len(rows) // CHUNKS + 1, LARGEST_CHUNK)
    chunks = [rows[first : first + size] for first in rows[::size]]
    futures: dict[Future[list[Any]], range] = {}
    try:
        while chunks:
            for chunk in chunks:
                futures[batch.submit(executor, batch.part(chunk))] = chunk
            chunks = []
            for future in as_completed(futures):
                chunk = futures.pop(future)
                if error := batch.collect(future, chunk):
                    if len(chunk) == 1:
                        batch.store(chunk[0], error)
                    else:
                        chunks += [range(row, row + 1) for row in chunk]
    finally:
        for future in futures:
            future.cancel()
