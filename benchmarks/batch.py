"""Fits per second on many short records (workload W5), against a hand-written numba loop.

    python benchmarks/batch.py [--sizes 200,5000] [--rounds 9] [--no-start]

Each record has 2000 samples of one mode, and every fit starts 30% off. Times are wall-clock medians over
interleaved rounds, with the kernel compiled and the pool started. Run it on an idle machine.
"""

import argparse
import time

import peers  # first, because it limits the numerical libraries to one thread

# isort: split
import loky
import numpy as np

import symgen
from symgen.fitting.options import CORES


def start_of(truth):
    wn, zeta, gain, sd = np.exp(peers.off_start(truth)).tolist()
    return {"wn": wn, "zeta": zeta, "gain": gain, "R_d": sd**2}


def unshared(model, records, start, count):
    """Fits per second on this core, with nothing to send or receive."""
    began = time.perf_counter()
    fits = [model.fit(records[k % len(records)], start=start, threads=1) for k in range(count)]
    return len(fits) / (time.perf_counter() - began)


def ceiling(model, records, start):
    """What the machine allows: the rate of one independent process on each core, over that of one alone."""
    with loky.ProcessPoolExecutor(CORES) as pool:

        def rate(processes):
            futures = [pool.submit(unshared, model, records[:200], start, 3000) for _ in range(processes)]
            return sum(future.result() for future in futures)

        rate(CORES)
        return np.median([rate(CORES) / rate(1) for _ in range(3)])


def measure(size, rounds, guided):
    cases = [peers.simulate(n=2000, seed=seed, **peers.WORKLOADS["W1"][0]) for seed in range(size)]
    t, _, _, truth = cases[0]
    records = [symgen.Record(y, dt=float(t[1] - t[0])) for _, y, _, _ in cases]
    model, start, peer_start = symgen.load("oscillator"), start_of(truth), peers.off_start(truth)
    if not guided:
        start = peer_start = None
    contenders = {
        "numba_gn, 1 core": lambda: [peers.fit_numba_gn(*case[:3], 1, peer_start) for case in cases[:200]],
        "symgen, 1 core": lambda: [model.fit(record, start=start, threads=1) for record in records],
        f"symgen, {CORES} cores": lambda: symgen.fit_many(model, records, start=start),
    }
    for run in contenders.values():
        end = time.perf_counter() + 1.5
        while run() and time.perf_counter() < end:
            pass
    rates, results = {name: [] for name in contenders}, {}
    for _ in range(rounds):
        for name, run in contenders.items():
            results.pop(name, None)
            began = time.perf_counter()
            results[name] = run()
            rates[name].append(len(results[name]) / (time.perf_counter() - began))
    peer, one, many = (np.median(values) for values in rates.values())
    theirs, serial, parallel = results.values()
    print(f"{size} records")
    for name, values in rates.items():
        print(f"  {name:18} {np.median(values):7.0f} fits/s  ({min(values):.0f} to {max(values):.0f})")
    print(f"  1 core / numba_gn  {one / peer:7.2f}x\n  {CORES} cores / 1 core   {many / one:7.2f}x")
    print(f"  {CORES} unrelated processes / 1: {ceiling(model, records, start):.2f}x")
    apart = max(abs(fit.params["wn"] - row["wn"][0]) / fit.stderr["wn"] for fit, row in zip(serial, theirs))
    same = sum(a.params == b.params for a, b in zip(serial, parallel))
    print(f"  {same} parallel fits equal the serial ones; wn is within {apart:.2f} std. errors of numba_gn's")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sizes", default="200,5000")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--no-start", action="store_true")
    options = parser.parse_args()
    for size in map(int, options.sizes.split(",")):
        measure(size, options.rounds, not options.no_start)
