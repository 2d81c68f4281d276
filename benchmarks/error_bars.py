"""How often 95% intervals cover the truth, and how often a correct model raises a diagnostic.

    python benchmarks/error_bars.py [--runs 1000] [--seed 1] [--profile] [--cost] [CASE...]

Records come from the tests' hand-written state-space models, which share no code with symgen. Fits start at
the truth. (A file called coverage.py here would be imported by numba in place of the package of that name.)
"""

import argparse
import sys
import time
import timeit
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
from scipy.signal import lfilter

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from families import FAMILIES

import symgen
from symgen.inference.diagnostics import diagnose
from symgen.inference.intervals import interval, profile


def lag(pole, white=0.0):
    """A first-order disturbance of unit variance, plus white noise of this variance."""
    return lambda draw: lfilter([np.sqrt(1 - pole**2)], [1, -pole], draw(), axis=0) + white**0.5 * draw()


def resonance(draw):
    return lfilter([0.1], [1, -1.94 * np.cos(0.35), 0.97**2], draw(), axis=0) + 0.3 * draw()


def common(draw):
    """One disturbance on all outputs, and a little of their own."""
    return 0.9 * lag(0.9)(draw)[:, :1] + 0.19**0.5 * draw()


@dataclass
class Case:
    family: str
    samples: int = 4000
    options: dict = field(default_factory=dict)
    colour: object = None  # replaces the family's sample noise
    step: bool = False  # the input is one step
    missing: float = 0.0
    outliers: float = 0.0


NOISE_TERMS = ("R_d", "R_i", "R_omega", "e0", "f0")  # these have no true value under another disturbance
ML, IPI, OE = {"criterion": "ml"}, {"criterion": "ipi"}, "delay_of_2.4_samples"
CASES = {
    "ml": Case("second_order", options=ML),
    "ipi": Case("second_order"),
    "ipi_blocks": Case("second_order", options={"windows": "blocks"}),
    "ipi_horizon_10": Case("second_order", options={"horizon": 10}),
    "ipi_gaps": Case("second_order", options=IPI, missing=0.1),
    "ml_order_4": Case("order_4_with_zeros", options=ML),
    "ipi_order_4": Case("order_4_with_zeros"),
    "ml_two_outputs": Case("shared_factor_and_velocity"),
    "ipi_two_outputs": Case("shared_factor_and_velocity", options={"horizon": 3}),
    "ml_disturbance_model": Case("own_noise_filter"),
    "oe_white": Case(OE, 1000),
    "oe_white_short": Case(OE, 100),
    "oe_lag_0.1": Case(OE, 1000, colour=lag(0.1)),
    "oe_lag_0.9": Case(OE, 1000, colour=lag(0.9)),
    "oe_lag_0.98": Case(OE, colour=lag(0.98)),
    "oe_drift_under_white": Case(OE, colour=lag(0.99, white=4)),
    "oe_resonance": Case("interpolated_delay", 2000, colour=resonance),
    "oe_step": Case(OE, 1000, colour=lag(0.8), step=True),
    "oe_gaps": Case(OE, 2000, colour=lag(0.9), missing=0.2),
    "oe_two_outputs": Case("dc_motor", 2000, colour=common),
    "oe_ipi": Case(OE, 1000, {"horizon": 4}, lag(0.9)),
    "oe_ipi_blocks": Case(OE, 1000, {"horizon": 4, "windows": "blocks"}, lag(0.9)),
    "unmodelled_resonance": Case("own_noise_filter", 2000, colour=resonance),
    "robust_clean": Case("second_order", options={"loss": "robust"}),
    "robust_outliers": Case("second_order", options={"loss": "robust"}, outliers=0.03),
    "robust_oe_outliers": Case(OE, 1000, {"loss": "robust"}, outliers=0.1),
}


def records(case, runs, generator):
    """Records of one input, each with its own noise. They are simulated side by side, in batches."""
    family = FAMILIES[case.family]
    system, t = family.system(), np.arange(case.samples) * family.dt
    u = family.record(t)[1]
    if case.step:
        u = (t > t[-1] / 4)[:, None] * 1.0
    clean, deviations = system.response(t, u), np.sqrt(np.diag(system.R))
    F, Q, _, _ = system.step(family.dt)
    for first in range(0, runs, 100):
        count, zero = min(100, runs - first), np.zeros(len(F))
        x = generator.multivariate_normal(zero, Q, (len(t), count), method="eigh")
        x[0] = 0 if family.free_start else generator.multivariate_normal(zero, system.stationary(), count)
        for k in range(1, len(t)):
            x[k] += x[k - 1] @ F.T
        for states in x.swapaxes(0, 1):

            def draw():
                return generator.standard_normal((len(t) + 1000, len(deviations)))

            y = (
                clean
                + states @ system.C.T
                + deviations * (case.colour(draw) if case.colour else draw())[1000:]
            )
            wild = generator.random(y.shape) < case.outliers
            y += wild * y.std(axis=0) * generator.uniform(2, 10, y.shape)
            y[generator.random(y.shape) < case.missing] = np.nan
            yield symgen.Record(y, u, dt=family.dt)


def measure(case, runs, seed, bounds):
    family = FAMILIES[case.family]
    model, kernel = family.model, family.model.kernel
    truth = family.theta | {f"{output}_offset": 0.0 for output in model.spec.outputs}
    truth |= zip(kernel.derived_names, kernel.derived(kernel.vector(family.theta))[0])
    if case.colour:
        truth = {name: value for name, value in truth.items() if name not in NOISE_TERMS}
    covered, alarms, failures = Counter(dict.fromkeys(truth, 0)), Counter(), 0
    for record in records(case, runs, np.random.default_rng(seed)):
        try:
            fit = model.fit(record, start=family.theta, threads=1, **family.options | case.options)
        except symgen.FitError:
            failures += 1
            continue
        for name, value in truth.items():
            low, high = bounds(fit, name)
            covered[name] += bool(low <= value <= high)
        codes = {found.code for found in fit.diagnostics}
        alarms.update(codes | {"any"} if codes else ())
    return covered, alarms, failures


def cost():
    """The processor time of an output-error fit, and of what the statistics add to it."""
    family, generator = FAMILIES[OE], np.random.default_rng(0)

    def fit(record, **options):
        return family.model.fit(record, start=family.theta | {"tau": 0.7}, hold="zoh", threads=1, **options)

    def milliseconds(call, *arguments, **options):
        count = max(100_000 // samples, 1)
        times = timeit.repeat(partial(call, *arguments, **options), timer=time.process_time, number=count)
        return f"{1e3 * min(times) / count:.3f}"

    print("ms: samples, fit without the pretest, white fit, coloured fit, robust fit, diagnostics")
    for samples in (10**3, 10**4, 10**6):
        u = np.repeat(generator.normal(size=samples // 4), 4)
        white = family.model.simulate(family.theta, u=u, dt=family.dt, seed=3)
        assert not fit(white).notes, "this record is one of the few white ones that fail the pretest"
        drift = lfilter([0.03], [1, -0.9], generator.normal(size=white.y.shape), axis=0)
        with mock.patch("symgen.inference.covariance.coloured_spread", lambda *_: None):
            row = [milliseconds(fit, white)]
        row += milliseconds(fit, white), milliseconds(fit, symgen.Record(white.y + drift, u, dt=family.dt))
        print(
            samples,
            *row,
            milliseconds(fit, white, loss="robust"),
            milliseconds(diagnose, fit(white)),
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--profile", action="store_true", help="measure profile-likelihood intervals")
    parser.add_argument("--cost", action="store_true", help="measure time instead")
    given = parser.parse_args()
    if given.cost:
        return cost()
    for name in given.cases or CASES:
        began = time.process_time()
        seed = [given.seed, list(CASES).index(name)]
        covered, alarms, failures = measure(
            CASES[name], given.runs, seed, profile if given.profile else interval
        )
        shares = {key: 100 * count / given.runs for key, count in covered.items()}
        print(f"{name}: {min(shares.values()):.1f} to {max(shares.values()):.1f}% covered", end="")
        print(f", {failures} failed, {time.process_time() - began:.0f} s")
        print("    covered:", ", ".join(f"{key} {share:.1f}" for key, share in shares.items()))
        print(
            "    diagnostics:",
            ", ".join(f"{k} {100 * n / given.runs:.1f}" for k, n in alarms.items()),
            flush=True,
        )


if __name__ == "__main__":
    main()
