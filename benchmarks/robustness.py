"""Fit random models to random records, ill-conditioned ones included. Each must end in a fit or a SymgenError.

python benchmarks/robustness.py [CASES] [FIRST_SEED]
"""

import collections
import faulthandler
import json
import sys
import time
import traceback
import warnings

import numpy as np

import symgen
from symgen.spec.files import catalogue


def models():
    found = [model for model in map(symgen.load, catalogue()) if not model.kernel.facts.obstacle]
    found += [symgen.tf(poles=n, zeros=m) for n, m in ((2, 1), (3, 0), (4, 3), (6, 2))]
    found += [
        symgen.tf(poles=n, zeros=m, input=True, delay=n % 2 == 1) for n, m in ((1, 1), (2, 1), (3, 0), (4, 2))
    ]
    found += [symgen.tf(poles=2, input=True, disturbance=kind) for kind in (1, "input")]
    found += [symgen.tf("K/((a*s + 1)*(b*s + 1))", input=measured) for measured in (False, True)]
    return [*found, symgen.modal(2), symgen.modal(2, 2)]


def times(rng, samples):
    dt = 10 ** rng.uniform(-2.5, 0.7)
    kind = rng.choice(["even", "even", "even", "jitter", "bursts"])
    if kind == "even":
        return {"dt": dt}
    steps = rng.uniform(0.9, 1.1, samples) if kind == "jitter" else rng.exponential(1, samples) ** 4
    return {"t": np.cumsum(steps * dt) + rng.choice([0, 1.7e9])}


def record(rng, model):
    """Data from the model at wild values, or from no model at all, then damaged."""
    samples, spread = int(10 ** rng.uniform(0.5, 3.7)), rng.choice([0.3, 1, 3])
    when, inputs = times(rng, samples), len(model.spec.inputs)
    u = (
        np.repeat(rng.normal(size=(samples, inputs)), rng.choice([1, 5, samples // 2 + 1]), 0)[:samples]
        if inputs
        else None
    )
    theta = {name: 10 ** rng.normal(-2 * name.startswith("R_"), spread) for name in model.parameters}
    try:
        y = model.simulate(theta, n=samples, u=u, seed=rng, **when).y
    except symgen.SymgenError:
        y = rng.normal(size=(samples, len(model.spec.outputs)))
    ramp = np.arange(samples)[:, None] + 0 * y
    y = [
        rng.normal(size=y.shape),
        rng.normal(size=y.shape).cumsum(0),
        np.sin(ramp),
        ramp,
        np.round(y),
        *[y] * 7,
    ][rng.integers(12)]
    with np.errstate(over="ignore"):
        y = y * 10 ** rng.choice([0.0, 0, 0, -12, 12]) + rng.choice([0, 0, 1e3])
    if rng.random() < 0.2:
        y[rng.random(y.shape) < rng.choice([0.01, 0.6])] = np.nan
    if rng.random() < 0.1:
        y[rng.integers(samples)] += 1e6
    return {"y": y, "u": u, "yerr": 10 ** rng.normal(-1, 1) if rng.random() < 0.1 else None, **when}, theta


def outcome(seed, family):
    rng = np.random.default_rng(seed)
    model = family[rng.integers(len(family))]
    data, theta = record(rng, model)
    options = [{}, {}, {"start": theta}, {"start": theta}, {"criterion": "ipi"}, {"criterion": "ml"}][
        rng.integers(6)
    ]
    try:
        fit = model.fit(**data, **options, threads=1)
        json.dumps(fit.to_dict(), allow_nan=False)
        fit.summary()
        errors = [fit.stderr[name] for name in fit.names if name not in fit.on_bound]
        sound = (
            np.isfinite([*fit.theta, fit.loglike, *errors]).all() and np.isfinite(fit.predict().mean).all()
        )
    except symgen.SymgenError as error:
        return type(error).__name__
    return "fit" if sound else "NaN"


def main(cases=2000, first=0):
    warnings.simplefilter("error")
    family, counts, slowest = models(), collections.Counter(), (0, 0)
    for seed in range(first, first + cases):
        faulthandler.dump_traceback_later(300, exit=True)
        began = time.process_time()
        try:
            result = outcome(seed, family)
        except Exception as error:
            result, place = "crash", traceback.extract_tb(error.__traceback__)[-1]
            print(f"seed {seed}: {error!r} at {place.filename}:{place.lineno}", flush=True)
        if result == "NaN":
            print(f"seed {seed}: NaN", flush=True)
        counts[result] += 1
        slowest = max(slowest, (time.process_time() - began, seed))
    faulthandler.cancel_dump_traceback_later()
    print(f"{dict(counts)}; the slowest took {slowest[0]:.1f} s (seed {slowest[1]})")
    return bool(counts["crash"] or counts["NaN"])


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
