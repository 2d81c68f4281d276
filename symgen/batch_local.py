"""All local cores: this process fits records, and a pool with a worker for each other core helps it.

A short fit is mostly Python, so threads would not help. The pool starts in the background and gets records
only once it is ready, so a small batch never waits for it.
"""

import atexit
import multiprocessing
import os
import sys
import threading
import time
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from typing import Any

from symgen.batch_job import Batch
from symgen.estimate.options import CORES

PATIENCE = 0.05  # seconds that a process spends in batches before it starts a pool
IDLE = 120  # seconds after which an unused worker ends
CHUNK_SECONDS = 0.05
ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class _Pool:
    """The workers, kept between batches while this process's folder, path and environment stay the same."""

    def __init__(self) -> None:
        self.executor: Any = None
        self.setting: object = None
        self.patience = PATIENCE
        self.in_use = threading.Lock()

    def open(self) -> Any:
        import loky

        setting = os.getcwd(), sys.path.copy(), [os.environ.get(name) for name in ("SYMGEN_CACHE", "CC")]
        if setting != self.setting:
            self.close()
            self.executor = loky.ProcessPoolExecutor(CORES - 1, timeout=IDLE, env=ONE_THREAD)
            self.setting = setting
        return self.executor

    def close(self) -> None:
        executor, self.executor, self.setting = self.executor, None, None
        if executor:
            executor.shutdown(kill_workers=True)


POOL = _Pool()
atexit.register(POOL.close)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: vars(POOL).update(vars(_Pool())))


class _Sharing:
    """One batch, whose records go in order to whoever is free."""

    def __init__(self, batch: Batch) -> None:
        self.batch, self.waiting, self.lock = batch, range(len(batch.items)), threading.Lock()
        self.began, self.fitted_here = time.perf_counter(), 0
        self.away: dict[Future[Any], range] = {}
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
        rate = self.fitted_here / (time.perf_counter() - self.began)
        return max(min(len(self.waiting) // (2 * CORES), int(rate * CHUNK_SECONDS)), 1)

    def feed(self) -> None:
        """Keep the workers busy. Each starts with an empty chunk, which loads its kernel."""
        batch, away = self.batch, self.away
        if wait([self.finished], max(POOL.patience, 0)).done or not isinstance(batch.packed, bytes):
            return
        try:
            ready, starting = 0, {batch.submit(POOL.open(), range(0)) for _ in range(CORES - 1)}
        except (OSError, NotImplementedError):  # this system allows no pool
            return
        while away or (starting and self.waiting):
            watched = [*away, *starting] if away else [*starting, self.finished]
            for future in wait(watched, return_when=FIRST_COMPLETED).done - {self.finished}:
                rows = away.pop(future, range(0))
                error = batch.collect(future, rows)
                ready += future in starting and not error
                starting.discard(future)
                if error:
                    self.lost += rows
                if isinstance(error, BrokenExecutor):
                    self.lost += [row for rows in away.values() for row in rows]
                    away.clear()
                    POOL.close()
                    return self.feed() if ready and self.waiting else None
            # While fits are short, each worker has its next chunk at hand.
            while (
                (size := self._chunk_size())
                and len(away) < ready * min(size, 2)
                and (rows := self.take(size))
            ):
                away[batch.submit(POOL.executor, rows)] = rows

    def recover(self) -> None:
        """Give each record of a lost chunk a second try, alone, in case it is what killed the worker."""
        batch = self.batch
        for row in self.lost:
            rows = range(row, row + 1)
            error = batch.collect(batch.submit(POOL.open(), rows), rows)
            if isinstance(error, BrokenExecutor):
                POOL.close()
                batch.store(row, error)
            elif error:  # the record or its result cannot be pickled
                batch.store(row, batch.job(batch.items[row]))


def share(batch: Batch) -> None:
    """Fill in the batch's results."""
    if batch.job.kernel and batch.items:
        batch.job.kernel.library()  # once, for all the workers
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
