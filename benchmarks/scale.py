"""Long records: the cost against reading the data once, threads, gaps, and a memory-mapped file."""

import signal
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from common import best_time, by_name, drawn, heading, row, shown, sum_of_modes

import symgen

THETA = {"gain": 1, "wn": 6.3, "zeta": 0.1, "R_d": 0.15}
START = {"gain": 1.3, "wn": 4.4, "zeta": 0.13, "R_d": 0.1}
MAPPED = """
import sys, time, symgen
model, record = symgen.load("oscillator"), symgen.read(sys.argv[1], dt=0.02)
print(flush=True)
while True:
    began = time.perf_counter()
    model.fit(record).summary()
    own = next(line.split()[1] for line in open("/proc/self/status") if line.startswith("RssAnon"))
    print(time.perf_counter() - began, int(own) / 1024, flush=True)
"""


def against_a_sum(seed):
    heading(
        "Order 2, one thread, against numpy.sum",
        "N",
        "numpy.sum",
        "Criterion",
        "One pass",
        "Whole fit",
        "With no start",
    )
    model = symgen.load("oscillator")
    y = model.simulate(THETA, n=10**8, dt=0.02, seed=seed).y[:, 0]
    total, _ = best_time(y.sum)
    for criterion in ("ipi", "ml"):
        options = {"dt": 0.02, "threads": 1, "criterion": criterion}
        cost = model.objective(y, **options)
        calls = (
            partial(cost, THETA),
            partial(model.fit, y, **options, start=START),
            partial(model.fit, y, **options),
        )
        row("1e+08", shown(total), criterion, *(f"{best_time(call)[0] / total:.2f} sums" for call in calls))

    heading("Ten gaps in 1e7 samples, one thread", "Complete", "With gaps", "Ratio")
    whole, gappy = y[: 10**7], y[: 10**7].copy()
    for first in np.random.default_rng(seed).integers(0, 10**7, 10):
        gappy[first : first + 100] = np.nan
    times = [
        best_time(lambda d=d: model.fit(d, dt=0.02, start=START, threads=1), 1)[0] for d in (whole, gappy)
    ]
    row(*map(shown, times), f"{times[1] / times[0]:.2f}")


def threads(seed):
    heading("Whole fits on two threads", "Workload", "N", "One", "Two", "Ratio")
    for workload, samples in ("W1", 10**7), ("W2", 10**7), ("W3b", 10**7), ("W4", 10**6):
        (_, y, u), truth, times = drawn(workload, samples, seed)
        model, record = sum_of_modes(len(truth) // 3, u is not None), symgen.Record(y, u, **times)
        start = by_name(model, truth + 0.02)
        one, two = (best_time(lambda k=k: model.fit(record, start=start, threads=k), 1)[0] for k in (1, 2))  # noqa: B023
        row(workload, f"{samples:.0e}", shown(one), shown(two), f"{one / two:.2f}")


def mapped_file(seed):
    heading(
        "A memory-mapped .npy, fitted with no start and summarised",
        "N",
        "Time",
        "Memory beside the map",
        "Ctrl-C",
    )
    model = symgen.load("oscillator")
    with tempfile.TemporaryDirectory() as folder:
        for samples in (5 * 10**7, 5 * 10**8):
            path = Path(folder, "long.npy")
            y = np.lib.format.open_memmap(path, "w+", float, (samples,))
            piece = model.simulate(THETA, n=10**7, dt=0.02, seed=seed).y[:, 0]
            for k, part in enumerate(y.reshape(-1, len(piece))):
                part[:] = piece[:: (-1) ** k]  # a stationary Gaussian record has the same law backwards
            del y, part
            with subprocess.Popen(
                [sys.executable, "-c", MAPPED, path], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
            ) as child:
                seconds, megabytes = map(float, [child.stdout.readline() for _ in range(3)][-1].split())
                time.sleep(seconds / 2)
                began = time.perf_counter()
                child.send_signal(signal.SIGINT)
                child.wait()
                row(
                    f"{samples:.0e}",
                    shown(seconds),
                    f"{megabytes:.0f} MB",
                    shown(time.perf_counter() - began),
                )
