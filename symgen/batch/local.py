"""All local cores: this process fits records, and a pool with a worker for each other core helps it.

A short fit is mostly Python, so threads would not help. The pool starts in the background and gets records
only once it is ready, so a small batch never waits for it.
"""

import atexit
import multiprocessing
import os
import pickle
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import suppress
from typing import Any

from symgen.batch.job import Batch
from symgen.fitting.options import CORES
from symgen.mdb import Record

PATIENCE = 0.05  # seconds that a process spends in batches before it starts a pool
IDLE = 120  # seconds after which an unused worker ends
CHUNK_SECONDS = 0.05
LARGEST_TRAY = 1 << 24  # bytes that are kept for the next chunk
HANDFUL = 4  # records that a worker unpacks at once, so that it reuses memory that is in its cache
ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")
SAFE_PATH = {"PYTHONSAFEPATH": "1"}  # or a new Python would import its first modules from the current folder


def _started() -> None:
    """Programs that a user's function runs in a worker find their modules as usual."""
    del os.environ["PYTHONSAFEPATH"]


def _start_trackers() -> None:
    """A pool comes with two more processes, which take no environment but this one's."""
    from multiprocessing import resource_tracker

    from loky.backend import resource_tracker as loky_tracker

    before = os.environ.get("PYTHONSAFEPATH")
    os.environ.update(SAFE_PATH)
    try:
        resource_tracker.ensure_running()
        loky_tracker.ensure_running()
    finally:
        if not before:
            del os.environ["PYTHONSAFEPATH"]


class _Tray:
    """A file in memory that carries Records to a worker, at a third of a pipe's cost. It needs Linux."""

    def __init__(self) -> None:
        self.file = os.fdopen(os.memfd_create("symgen"), "wb")
        self.path = f"/proc/{os.getpid()}/fd/{self.file.fileno()}"

    def load(self, records: list[Record]) -> None:
        self.file.seek(0)
        for first in range(0, len(records) + HANDFUL, HANDFUL):  # the last is empty
            pickle.dump(records[first : first + HANDFUL], self.file, 5)
        self.file.flush()

    def __getstate__(self) -> dict[str, str]:
        return {"path": self.path}

    def __iter__(self) -> Iterator[Record]:
        with open(self.path, "rb") as file:
            while records := pickle.load(file):
                yield from records


class _Pool:
    """The workers, kept between batches while this process's folder, path and environment stay the same."""

    def __init__(self) -> None:
        self.executor: Any = None
        self.setting: object = None
        self.patience = PATIENCE
        self.rate = 0.0  # this process's fits per second on the latest job
        self.in_use = threading.Lock()
        self.trays: list[_Tray] = []  # the free ones
        self.warm: tuple[object, float] = None, 0.0  # a job that every worker has loaded, and until when

    def open(self) -> Any:
        import loky

        setting = os.getcwd(), sys.path.copy(), [os.environ.get(name) for name in ("SYMGEN_CACHE", "CC")]
        if setting != self.setting:
            self.close()
            _start_trackers()
            self.executor = loky.ProcessPoolExecutor(
                CORES - 1, timeout=IDLE, env=ONE_THREAD | SAFE_PATH, initializer=_started
            )
            self.setting = setting
        return self.executor

    def close(self) -> None:
        executor, self.executor, self.setting, self.warm = self.executor, None, None, (None, 0.0)
        if executor:
            executor.shutdown(kill_workers=True)
        while self.trays:
            self.trays.pop().file.close()


POOL = _Pool()
atexit.register(POOL.close)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: vars(POOL).update(vars(_Pool())))


class _Sharing:
    """One batch, whose records go in order to whoever is free."""

    def __init__(self, batch: Batch) -> None:
        self.batch, self.waiting, self.lock = batch, range(len(batch.items)), threading.Lock()
        self.began, self.fitted_here = time.perf_counter(), 0
        self.away: dict[Future[Any], tuple[range, object]] = {}
        self.by_tray = hasattr(os, "memfd_create")
        self.lost: list[int] = []
        self.finished: Future[Any] = Future()  # this process has no record left to take

    def take(self, count: int) -> range:
        with self.lock:
            rows, self.waiting = self.waiting[:count], self.waiting[count:]
        return rows

    def work(self) -> None:
        batch = self.batch
        while rows := self.take(1):
            batch.store(rows[0], batch.job(batch.items[rows[0]]))
            self.fitted_here += 1

    def _chunk_size(self) -> int:
        """Large while much is left, to make transfers cheap, and small at the end, to finish together."""
        if self.fitted_here:
            POOL.rate = self.fitted_here / (time.perf_counter() - self.began)
        return max(min(len(self.waiting) // (2 * CORES), int(POOL.rate * CHUNK_SECONDS)), 1)

    def _send(self, rows: range) -> None:
        items: Any = self.batch.part(rows)
        if self.by_tray and all(type(item) is Record for item in items):
            with suppress(OSError, TypeError, AttributeError, pickle.PicklingError):  # the pipe serves too
                tray = POOL.trays.pop() if POOL.trays else _Tray()
                tray.load(items)
                items = tray
        self.away[self.batch.submit(POOL.executor, items)] = rows, items

    def _receive(self, future: Future[Any]) -> BaseException | None:
        rows, items = self.away.pop(future)
        if error := self.batch.collect(future, rows):
            self.lost += rows
            self.by_tray = False
        if isinstance(items, _Tray):
            if error or items.file.tell() > LARGEST_TRAY:
                items.file.close()
            else:
                POOL.trays.append(items)
        return error

    def feed(self) -> None:
        """Keep the workers busy. A new job starts with an empty chunk for each, which loads its kernel."""
        batch, away = self.batch, self.away
        if wait([self.finished], max(POOL.patience, 0)).done or not isinstance(batch.packed, bytes):
            return
        try:
            executor = POOL.open()
        except (OSError, NotImplementedError):  # this system allows no pool
            return
        ready = CORES - 1 if POOL.warm[0] == batch.packed and time.monotonic() < POOL.warm[1] else 0
        POOL.rate = POOL.rate if ready else 0.0
        starting = {batch.submit(executor, []) for _ in range(CORES - 1 - ready)}
        while True:
            # While fits are short, each worker has its next chunk at hand.
            while len(away) < ready * min(size := self._chunk_size(), 2) and (rows := self.take(size)):
                self._send(rows)
            if not (away or (starting and self.waiting)):
                break
            watched = [*away, *starting] if away else [*starting, self.finished]
            for future in wait(watched, return_when=FIRST_COMPLETED).done - {self.finished}:
                error = self._receive(future) if future in away else batch.collect(future, range(0))
                ready += future in starting and not error
                starting.discard(future)
                if isinstance(error, BrokenExecutor):
                    for other in list(away):
                        self._receive(other)
                    POOL.close()
                    return self.feed() if ready and self.waiting else None
        if ready == CORES - 1 and self.fitted_here < len(batch.items):
            POOL.warm = batch.packed, time.monotonic() + IDLE / 2

    def recover(self) -> None:
        """Give each record of a lost chunk a second try, alone, in case it is what killed the worker."""
        batch = self.batch
        for row in self.lost:
            rows = range(row, row + 1)
            error = batch.collect(batch.submit(POOL.open(), batch.part(rows)), rows)
            if isinstance(error, BrokenExecutor):
                POOL.close()
                batch.store(row, error)
            elif error:  # the record or its result cannot be pickled
                batch.store(row, batch.job(batch.items[row]))


def share(batch: Batch) -> None:
    """Fill in the batch's results."""
    if batch.items:
        batch.job.load()  # once, for all the workers
    sharing = _Sharing(batch)
    alone = CORES == 1 or len(batch.items) < 2 or multiprocessing.current_process().daemon
    if alone or not POOL.in_use.acquire(blocking=False):
        return sharing.work()
    feeder = threading.Thread(target=sharing.feed, daemon=True)
    try:
        feeder.start()
        try:
            sharing.work()
        finally:
            sharing.take(len(batch.items))
            sharing.finished.set_result(None)
        feeder.join()
        sharing.recover()
    except BaseException:
        POOL.close()
        raise
    finally:
        POOL.patience -= time.perf_counter() - sharing.began
        POOL.in_use.release()
