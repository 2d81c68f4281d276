"""Fits in a band: how often their intervals cover the truth, and their time against the FFT's.

python benchmarks/bands.py [coverage | speed] [--trials N] [--only WORD]

The simulator shares no code with symgen. Point samples come from SciPy's matrix exponential, and anti-aliased
ones from a grid 16 times finer, through a linear-phase filter. Every record is cut from a longer one.
"""

import argparse
import time
from typing import NamedTuple

import numpy as np
from scipy import linalg, signal

import symgen

FINE = 16
ANTI_ALIAS = signal.firwin(60 * FINE + 1, 0.92 / FINE, window=("kaiser", 9))  # flat to 0.41 of the rate


def stepwise(system, u, step, delay=0.0):
    """The response to an input that is held for each `step`. The delay is a whole number of them."""
    b, a, _ = signal.cont2discrete(system, step)
    return signal.lfilter(np.r_[np.zeros(round(delay / step)), b[0]], a, u)


def point_samples(system, n, generator):
    """Of the response to white noise of unit intensity, at unit intervals."""
    A, B, C, _ = signal.tf2ss(*system)
    Phi, P = linalg.expm(A), linalg.solve_continuous_lyapunov(A, -B @ B.T)
    root = linalg.cholesky(P - Phi @ P @ Phi.T, lower=True)
    filters = (signal.ss2tf(Phi, root, C, np.zeros((1, len(A))), k) for k in range(len(A)))
    return sum(signal.lfilter(b[0], a, generator.normal(size=n)) for b, a in filters)


def recorded(fine):
    return signal.resample_poly(fine, 1, FINE, window=ANTI_ALIAS)


class Case(NamedTuple):
    """Time is in samples."""

    system: str
    drive: str  # "noise", "held" or "smooth"
    decays: float  # the record's length in decay times
    filtered: bool = False
    noise: str = "white"  # or "red", or "hum" for drift and a tone outside the band
    options: dict | None = None


# A family, its true values, the transfer function, its decay time and its delay.
SYSTEMS = {
    "lag": ("K/(tau*s + 1)", {"K": 2.0, "tau": 40.0}, ([2.0], [40, 1]), 40, 0),
    "delayed lag": (
        "K*exp(-L*s)/(tau*s + 1)",
        {"K": 2.0, "tau": 40.0, "L": 3.25},
        ([2.0], [40, 1]),
        40,
        3.25,
    ),
    "mode": (
        "K*wn^2/(s^2 + 2*zeta*wn*s + wn^2)",
        {"K": 2.0, "wn": 1.0, "zeta": 0.01},
        ([2.0], [1, 0.02, 1]),
        100,
        0,
    ),
}
WITHOUT_INPUT = {"lag": ("first_order", {"tau": 40.0}), "mode": ("oscillator", {"wn": 1.0, "zeta": 0.01})}
CASES = [
    *(
        Case(system, "noise", decays, filtered)
        for system in ("lag", "mode")
        for decays in (5, 100)
        for filtered in (False, True)
    ),
    *(
        Case(system, drive, decays, drive == "smooth", noise)
        for system, decays, noise in [("lag", 5, "white"), ("mode", 5, "white"), ("delayed lag", 5, "white")]
        + [("lag", 5, "red"), ("mode", 5, "red"), ("delayed lag", 100, "red")]
        for drive in ("held", "smooth")
    ),
    Case("mode", "noise", 100, False, "hum", {"band": (0.05, 0.25)}),
    Case("mode", "smooth", 20, True, "hum", {"band": (0.05, 0.25)}),
    Case("mode", "noise", 100, True, options={"hold": "bandlimited"}),
    Case("mode", "smooth", 20, True, options={"hold": "bandlimited"}),
]


def record_of(case, generator):
    _, _, system, decay, delay = SYSTEMS[case.system]
    n, u = round(case.decays * decay), None
    total = n + 12 * decay + 100
    if case.drive == "held":
        u = np.repeat(generator.normal(size=total // 2 + 1), 2)[:total]
        y = stepwise(system, np.repeat(u, 4), 1 / 4, delay)[::4]
    elif case.drive == "smooth":
        fine = signal.resample_poly(generator.normal(size=total), FINE, 1, window=ANTI_ALIAS)
        held = stepwise(system, fine, 1 / FINE, delay)  # the mean of two undoes the fine hold's half step
        u, y = recorded((fine + np.roll(fine, 1)) / 2), recorded(held)
    elif case.filtered:
        y = recorded(stepwise(system, generator.normal(size=total * FINE) * FINE**0.5, 1 / FINE))
    else:
        y = point_samples(system, total, generator)
    size = {"lag": 0.3, "delayed lag": 0.3, "mode": 10}[case.system]
    noise = 0.1 * size * generator.normal(size=total)
    if case.noise == "red":
        noise = signal.lfilter([0.5], [1, -0.85], noise)
    if case.noise == "hum":
        k = np.arange(total)
        noise += size * (30 * np.sin(2 * np.pi * generator.uniform(0.26, 0.3) * k) + 100 * (k / total) ** 2)
    rows = slice(-n - 50, -50)
    return symgen.Record((y + noise + 3)[rows], None if u is None else u[rows], dt=1.0)


def coverage(trials, only):
    print(
        "| System | Input | Decay times | Samples | Noise | Options | Failed | Covered, % (mean error / stderr) |"
    )
    print("|" + " --- |" * 8)
    for number, case in enumerate(CASES):
        options = case.options or {"band": (0, 0.4)}
        label = case.system, case.drive, case.decays, "filtered" if case.filtered else "point", case.noise
        if only not in (title := " | ".join(map(str, (*label, options)))):
            continue
        if case.drive == "noise":
            name, truth = WITHOUT_INPUT[case.system]
            model = symgen.load(name)
        else:
            formula, truth = SYSTEMS[case.system][:2]
            model = symgen.tf(formula, input=True)
        hits, errors = [], []
        for trial in range(trials):
            try:
                fit = model.fit(record_of(case, np.random.default_rng([number, trial])), **options)
            except symgen.FitError:
                continue
            ends = {name: fit.interval(name) for name in truth}
            hits.append([ends[name][0] <= value <= ends[name][1] for name, value in truth.items()])
            errors.append([(fit.params[name] - value) / fit.stderr[name] for name, value in truth.items()])
        cells = zip(truth, 100 * np.sum(hits, 0) / trials, np.nanmean(errors, 0))
        shares = ", ".join(f"{name} {share:.1f} ({error:+.2f})" for name, share, error in cells)
        print(f"| {title} | {trials - len(hits)} | {shares} |", flush=True)
    print(
        f"\nA failed fit counts as a miss. Chance moves each share by {100 * (0.0475 / trials) ** 0.5:.1f} (1 sigma)."
    )


def cpu_time(call, repeats):
    times = []
    for _ in range(repeats):
        began = time.process_time()
        call()
        times.append(time.process_time() - began)
    return min(times)


def speed():
    print("| Samples | Input | Band | Fit, ms | rfft of the channels, ms | Ratio |\n|" + " --- |" * 6)
    generator, (formula, _, system, _, _) = np.random.default_rng(0), SYSTEMS["mode"]
    for n in (1000, 100_000, 10_000_000):
        u, noise = generator.normal(size=(2, n))
        jobs = [
            (symgen.load("oscillator"), [point_samples(system, n, generator) + noise]),
            (symgen.tf(formula, input=True), [stepwise(system, u, 1.0) + noise, u]),
        ]
        for (model, channels), band in ((job, band) for job in jobs for band in [(0, None), (0.14, 0.18)]):
            repeats = 3 if n > 10**6 else 10
            fit = cpu_time(lambda: model.fit(*channels, dt=1.0, band=band, threads=1), repeats)  # noqa: B023
            fft = sum(cpu_time(lambda x=x: np.fft.rfft(x), repeats) for x in channels)
            row = n, len(channels) > 1, band, f"{fit * 1e3:.1f}", f"{fft * 1e3:.3g}", f"{fit / fft:.2f}"
            print("| " + " | ".join(map(str, row)) + " |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", nargs="?", choices=["coverage", "speed"])
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--only", default="", help="the cases whose row has this text")
    arguments = parser.parse_args()
    if arguments.part != "speed":
        coverage(arguments.trials, arguments.only)
    if arguments.part != "coverage":
        speed()
