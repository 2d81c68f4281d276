"""The work of a batch: fitting one record, and carrying chunks of records to a worker and back."""

import inspect
import os
import pickle
import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import CancelledError, Executor, Future
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any

import symgen.mdb
from symgen.errors import SpecError, SymgenError, suggest
from symgen.fit import Fit
from symgen.fitting.options import checked
from symgen.inference import snapshot
from symgen.mdb import Record
from symgen.mdb.frequency import frequency_data
from symgen.model import Model

DATA_KEYWORDS = ("u", "t", "dt", "yerr")
LARGEST_PEEK = 1 << 20  # bytes of a file that is read twice, to see whether it is by frequency


def is_path(item: Any) -> bool:
    return type(item) is not Record and isinstance(item, str | os.PathLike)


def _takes_threads(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind_partial(threads=1)
    except (TypeError, ValueError):
        return False
    return True


class Job:
    """What is done to every record."""

    def __init__(self, model: Any, read: Mapping[str, Any], options: dict[str, Any]) -> None:
        if isinstance(model, Model):
            checked({name: value for name, value in options.items() if name not in DATA_KEYWORDS})
        elif not callable(model):
            raise SpecError(f"model must be a Model, as from symgen.load, or a function, not {model!r:.60}")
        for name in read:
            known = list(inspect.signature(symgen.mdb.read).parameters)[1:]
            if name not in known:
                raise SpecError(f"unknown option {name!r} in read; {suggest(name, known)}")
        self.kernel = model.kernel if isinstance(model, Model) else None
        self.function = model.fit if isinstance(model, Model) else model
        self.part = "fit"
        self.read, self.options = dict(read), dict(options)
        if options.get("threads") is None and (self.kernel or _takes_threads(model)):
            self.options["threads"] = 1

    def expect(self, item: Any) -> None:
        """Note which kernel items like this one need. A wrong guess costs only a needless compile."""
        if self.kernel:
            with suppress(OSError, SymgenError):  # it is reported when the file's turn comes
                if is_path(item) and os.path.getsize(item) < LARGEST_PEEK:
                    item = symgen.mdb.read(item, **self.read)
                self.part = "spectral" if frequency_data(item) else self.part

    def load(self) -> None:
        """Compile or load the kernel ahead of the first fit."""
        if self.kernel:
            self.kernel.library("spectral" if self.kernel.facts.obstacle else self.part)

    def __call__(self, item: Any) -> Any:
        """The fit or the error. Neither keeps a file's data, so that memory does not grow with the files."""
        try:
            if not is_path(item):
                return self.function(item, **self.options)
            result = self.function(symgen.mdb.read(item, **self.read), **self.options)
            if isinstance(result, Fit):
                result.findings  # noqa: B018 - the residuals are examined while the data are at hand
        except Exception as error:
            error.__cause__ = error.__context__ = None
            return error.with_traceback(None)
        if isinstance(result, Fit):
            vars(result).update(
                data=None, snapshot=None, frequency=result.frequency and result.frequency.saved()
            )
        return result

    def strip(self, result: Any, item: Any) -> Any:
        """Take out of a fit what the caller already has."""
        if isinstance(result, Fit):
            fields = vars(result)
            if result.kernel is self.kernel:
                del fields["kernel"]
            if isinstance(item, Record) and result.data and len(result.data) == 1 and result.data[0] is item:
                whole = result.snapshot and result.snapshot.sums is None
                fields.update(data=(), snapshot=None if whole else result.snapshot)
        return result

    def restore(self, result: Any, item: Any) -> Any:
        """Undo `strip`."""
        if isinstance(result, Fit):
            fields = vars(result)
            fields.setdefault("kernel", self.kernel)
            if result.data == ():
                fields.update(data=(item,), snapshot=result.snapshot or snapshot.whole([item], result.lead))
        return result


@lru_cache(maxsize=4)
def unpacked(job: bytes) -> Job:
    """A worker keeps its jobs, and so its kernels, from one chunk to the next."""
    return pickle.loads(job)


class Chunk:
    """Some records with their job. It is one object, so that no executor looks inside it."""

    def __init__(self, job: bytes | Job, items: Iterable[Any]) -> None:
        self.job, self.items = job, items

    def __call__(self) -> list[Any]:
        job = unpacked(self.job) if isinstance(self.job, bytes) else self.job
        job.load()
        return [job.strip(job(item), item) for item in self.items]


class Batch:
    """The records, and the places for their results."""

    def __init__(self, job: Job, items: list[Any], advance: Callable[[int], object]) -> None:
        self.job, self.items, self.advance = job, items, advance
        self.results: list[Any] = [None] * len(items)
        self._lock = threading.Lock()

    @cached_property
    def packed(self) -> bytes | Job:
        """The job as it travels. One that cannot be pickled still serves threads."""
        import cloudpickle

        try:
            return cloudpickle.dumps(self.job)
        except (TypeError, pickle.PicklingError):
            return self.job

    def part(self, rows: range) -> list[Any]:
        return self.items[rows.start : rows.stop]

    def store(self, row: int, result: Any) -> None:
        self.results[row] = result
        with self._lock:
            self.advance(1)

    def submit(self, executor: Executor, items: Iterable[Any]) -> Future[list[Any]]:
        """If the executor refuses the items, the future holds its reason."""
        try:
            return executor.submit(_run, Chunk(self.packed, items))
        except (RuntimeError, OSError, TypeError, pickle.PicklingError) as error:
            refused: Future[list[Any]] = Future()
            refused.set_exception(error)
            return refused

    def collect(self, future: Future[list[Any]], rows: range) -> BaseException | None:
        """Store a finished chunk, or return the error that lost it."""
        if error := CancelledError("the executor cancelled it") if future.cancelled() else future.exception():
            return error
        for row, result in zip(rows, future.result()):
            self.store(row, self.job.restore(result, self.items[row]))
        return None


def _run(chunk: Chunk) -> list[Any]:
    return chunk()
