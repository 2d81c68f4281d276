"""The accuracy of symgen.cable, on simulations that share no code with it.

python benchmarks/cables.py [lumped] [real] [short] [two_port] [binder] [--trials N]
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from cable_simulations import (
    BOUNDS,
    DB_PER_KM,
    SECTION,
    SYMBOL,
    F,
    awg26,
    binder_figures,
    binder_records,
    coverage,
    gamma_of,
    piece_record,
    scattering,
    section_record,
    wire_elements,
    wire_gamma,
)

import symgen
from symgen import cable


def row(values, form):
    return " / ".join(format(value, form) for value in values)


def lumped(trials):
    truth = DB_PER_KM * gamma_of(F, *SECTION).real
    print(f"10 m lumped section, {trials} records; true {row(truth, '.2f')} dB/km at 0.1 / 1 / 2 MHz")
    for name, bound in BOUNDS.items():
        model = symgen.load(name)
        fits = (model.fit(section_record(bool(model.spec.inputs), seed)) for seed in range(trials))
        results = [cable.from_fit(fit, 10, "lumped").attenuation(F) for fit in fits]
        rms = np.sqrt(np.mean([(result.value - truth) ** 2 for result in results], axis=0))
        print(
            f"  {name:20} rms {row(rms, '.4f')} dB = {row(rms / bound, '.2f')} x bound;"
            f" 95% bands cover {row(coverage(results, truth), '.0%')}"
        )


def real(trials):
    truth = DB_PER_KM * awg26(F).real
    print(f"Real 26 AWG, 262144 samples, {trials} records; true {row(truth, '.2f')} dB/km at 0.1 / 1 / 2 MHz")
    for length, snr, periodic in [
        (10, 60, 1),
        (30, 40, 1),
        (100, 40, 1),
        (100, 40, 0),
        (300, 40, 0),
        (1000, 40, 1),
    ]:
        records = (piece_record(length, seed, snr, periodic) for seed in range(trials))
        results = [cable.fit_line(record, length).attenuation(F) for record in records]
        errors = 100 * np.array([result.value / truth - 1 for result in results])
        print(
            f"  {length:4} m, {snr} dB, {'multisine' if periodic else 'noise':9}"
            f" rms {row(np.sqrt(np.mean(errors**2, axis=0)), '.3f')} %, worst {np.abs(errors).max():.2f} %;"
            f" 95% bands cover {row(coverage(results, truth), '.0%')}"
        )


def short(trials):
    print(f"Round wires with the exact skin effect and a loss tangent of 0.01, 40 dB, {trials} records")
    for rate, n, f in [(4.416e6, 2**18, F), (64e6, 2**15, np.array([1e6, 5e6, 2e7]))]:
        for length in (10, 30):
            truth = DB_PER_KM * wire_gamma(f).real
            records = (piece_record(length, seed, rate=rate, n=n, gamma=wire_gamma) for seed in range(trials))
            results = [cable.fit_line(record, length).attenuation(f) for record in records]
            rms = 100 * np.sqrt(np.mean([(result.value / truth - 1) ** 2 for result in results], axis=0))
            print(
                f"  {length} m, {n} samples at {rate / 1e6:g} MHz: rms {row(rms, '.3f')} % at"
                f" {row(f / 1e6, 'g')} MHz; 95% bands cover {row(coverage(results, truth), '.0%')}"
            )


def two_port(trials):
    f, at = np.geomspace(1e4, 1e8, 401), np.array([1e5, 1e6, 1e7])
    print(f"S parameters of those wires, 401 points, noise 0.001, {trials} sweeps; at 0.1 / 1 / 10 MHz")
    for length in (10, 30, 300):
        sweeps = (symgen.FrequencyResponse(f, scattering(f, length, seed)) for seed in range(trials))
        results = [cable.fit_line(sweep, length, reference=50).elements(at) for sweep in sweeps]
        for name, truth in wire_elements(at).items():
            own = [result[name] for result in results]
            rms = 100 * np.sqrt(np.mean([(result.value / truth - 1) ** 2 for result in own], axis=0))
            print(f"  {length:3} m, {name}: rms {row(rms, '.3f')} %; cover {coverage(own, truth).mean():.0%}")


def binder(trials):
    print(f"8 lines of 300 m, 16 symbols, 40 dB, {trials} binders; crosstalk in dB")
    for excitation, symbol in [("multisine", SYMBOL), ("multisine", None), ("noise", None)]:
        began = time.perf_counter()
        cases = (binder_records(seed, excitation=excitation) for seed in range(trials))
        figures = np.array([binder_figures(*case, symbol=symbol) for case in cases])
        (none, theirs, ours), least = figures.mean(axis=0), np.min(figures[:, 1] - figures[:, 2])
        print(
            f"  {excitation:9} symbol={symbol}: no precoder {none:.1f}, per tone {theirs:.1f},"
            f" symgen {ours:.1f}; gain {theirs - ours:.1f} (least {least:.1f});"
            f" {(time.perf_counter() - began) / trials:.1f} s a binder"
        )


if __name__ == "__main__":
    parts = {
        "lumped": (lumped, 300),
        "real": (real, 40),
        "short": (short, 40),
        "two_port": (two_port, 40),
        "binder": (binder, 3),
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--trials", type=int)
    options = parser.parse_args()
    for name in options.parts or parts:
        run, trials = parts[name]
        run(options.trials or trials)
