"""Structures drawn at random, through every filter, both criteria, the export and the tracker, against the oracle.

A few seeds run by default. SYMGEN_STRUCTURES=300 runs the first 300, and SYMGEN_STRUCTURES=40:60 a range.
`pytest -s` prints every error beside its tolerance.
"""

import ctypes
import os
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import oracle
import pytest
from structures import SAMPLINGS, Structure

import symgen
from symgen.spec.schema import from_table

CHOSEN = [
    11,  # every parameter fixed, and a zero in the right half-plane
    33,  # direct terms on several channels, mixed holds, and white noise that reaches the output directly
    146,  # a direct term whose delay is whole samples but for rounding
    246,  # an integrator that no noise reaches, in series with a lag that noise drives
]
WANTED = os.environ.get("SYMGEN_STRUCTURES")
SEEDS = range(*map(int, WANTED.split(":"))) if WANTED else CHOSEN

# The oracle factors covariances whose condition reaches about 1e6, and rounds intervals to 13 digits. That leaves
# it about 10 digits, of a criterion or of an output of size 1.
DIGITS = 1e-9
# Where the start is estimated, symgen solves normal equations with a ridge of 1e-13, and their condition reaches
# 1e7. The criteria are stationary in that error, but the paths are not.
START_DIGITS = 1e-6

DRIVER = """
#include "f.h"
void run(long samples, const double *start, const double *y, const double *u, double (*out)[6][f_OUTPUTS]) {
    f_filter filter;
    f_steady steady;
    f_init(&filter, start), f_steady_init(&steady, start);
    for (long i = 0; i + 3 < samples; i++, y += f_OUTPUTS, u += f_INPUTS) {
        f_step(&filter, y, u, out[i][0], out[i][1]), f_steady_step(&steady, y, u, out[i][4]);
        f_predict(&filter, 3, u ? u + f_INPUTS : 0, out[i + 3][2], out[i + 3][3]);
        f_steady_predict(&steady, 3, u ? u + f_INPUTS : 0, out[i + 3][5]);
    }
}
"""


@pytest.fixture(scope="module", params=SEEDS)
def case(request):
    structure = Structure(request.param)
    structure.model = symgen.Model(from_table(structure.table, "random"))
    return structure


def generator(case, *words):
    print(f"\nseed {case.seed}, dt {case.dt}: {case.table['equations']}, {case.holds}, {case.theta}")
    return np.random.default_rng([case.seed, *"".join(words).encode()])


def agree(what, found, wanted, tolerance):
    error = np.max(np.abs(np.subtract(found, wanted)))
    print(f"{what}: error {error:.1e} of {tolerance:.1e}")
    assert error <= tolerance, what


def record(run):
    return symgen.Record(run.y, u=run.u, yerr=run.yerr, **({"dt": run.dt} if run.even else {"t": run.t}))


def runs_of(case, rng, sampling, initial="estimate"):
    if sampling == "runs":
        intervals = case.dt * rng.permutation([1, 1, rng.choice([0.6, 2])])
        kinds = rng.choice(["even", "even", *SAMPLINGS], 3)
        return [
            case.run(rng, kind, rng.integers(45, 60), dt, initial=initial)
            for kind, dt in zip(kinds, intervals)
        ]
    if sampling == "stretches":
        return [case.run(rng, "gaps", 1100)]
    samples = rng.integers(50, 400 // len(case.outputs) if sampling == "even" else 70)
    return [case.run(rng, sampling, samples, initial=initial)]


def initial_for(case, rng):
    return "stationary" if case.stable and rng.random() < (0.3 if case.holds else 0.7) else "estimate"


def spread_of(system, run):
    """The covariance of an estimated start: none, unless the likelihood would then be unbounded."""
    return 0.0 if np.diag(system.R).all() or run.yerr is not None else system.steady()


def offset_names(case, k):
    return [f"{name}_offset" + (f"[{k}]" if k else "") for name in case.outputs]


def check_criterion(case, rng, runs, dense, scale, **options):
    """`dense` takes each run with its twin and offsets. `scale` is the criterion's size, given its value."""
    runs = [replace(run, y=run.y + run.offset) for run in runs]
    cost = case.model.objective(symgen.MDB([record(run) for run in runs]), **options)
    theta = dict(case.theta)
    for k, run in enumerate(runs):
        theta |= {
            name: level + 0.05 for name, level in zip(offset_names(case, k), run.offset) if name in cost.names
        }

    def value(values):
        levels = [[values.get(name, 0) for name in offset_names(case, k)] for k in range(len(runs))]
        return dense([(run, case.system(values, run.dt), np.array(at)) for run, at in zip(runs, levels)])

    found, wanted = cost(theta), value(theta)
    size = scale(wanted)
    agree("value", found.value / size, wanted / size, DIGITS)
    # One direction at random shows an error in any entry. Delays get their own, with a short step, since the
    # criterion has a kink wherever a delayed sample meets another. At a whole number of samples it sits on one.
    smooth = {name: 3e-4 * abs(theta[name]) for name in cost.names if name not in case.delays}
    late = {name: 1e-6 * case.dt for name in cost.names if case.delays.get(name) is False}
    for what, steps, order in ("gradient", smooth, 4), ("gradient by delays", late, 2):
        if steps:
            move = {name: step * rng.choice([-1, 1]) * rng.uniform(0.5, 1) for name, step in steps.items()}
            parts = found.gradient * [move.get(name, 0) for name in cost.names] / size

            def along(point, move=move):
                return value(theta | {name: theta[name] + point["h"] * step for name, step in move.items()})

            slope = oracle.gradient(along, {"h": 0}, ["h"], [1], order)[0] / size
            # The differences keep the rounding of the oracle that does not cancel, and their own truncation.
            agree(what, parts.sum(), slope, 1e-3 * DIGITS + 1e-6 * np.abs(parts).sum())


# Stretches of several outputs are too large for a dense covariance; test_long_records covers them.
@pytest.mark.parametrize(
    ("case", "sampling"),
    [(seed, sampling) for seed in SEEDS for sampling in [*SAMPLINGS, "runs"]]
    + [(seed, "stretches") for seed in SEEDS if len(Structure(seed).outputs) == 1],
    indirect=["case"],
)
def test_likelihood(case, sampling):
    rng = generator(case, sampling)
    initial = initial_for(case, rng)
    runs = runs_of(case, rng, sampling, initial)
    if not case.sample_noise:  # one start serves all runs
        runs = [run for run in runs if (run.yerr is None) == (runs[0].yerr is None)]

    def dense(parts):
        return -sum(
            system.loglike(run.t, run.y, run.u, at, initial == "stationary", run.yerr, spread_of(system, run))
            for run, system, at in parts
        )

    values = sum(run.y.size for run in runs)
    check_criterion(
        case, rng, runs, dense, lambda value: values + abs(value), criterion="ml", initial=initial
    )


@pytest.mark.parametrize("kind", ["default", "longer", "blocks", "any"])
def test_ipi(case, kind):
    rng = generator(case, kind)
    runs = runs_of(case, rng, str(rng.choice([*SAMPLINGS[1:], "runs", "runs"])) if kind == "any" else "even")
    blocks = kind == "blocks" or (kind == "any" and rng.random() < 0.3)
    longer = kind == "longer" or (kind != "default" and rng.random() < 0.5)
    horizon = case.states + int(rng.integers(1, 5)) if longer else None
    horizons = [horizon or max(index, 1) for index in case.system().indices()]
    if blocks:  # they end with the record; a fast mode's start would be lost in many samples before the first
        runs = [run.head(len(run.t) - len(run.t) % max(horizons) // 2 * 2) for run in runs]
    centred = np.vstack([run.y - np.nanmean(run.y, axis=0) for run in runs])
    weights = 1 / np.nanmean(centred**2, axis=0) if len(horizons) > 1 else np.ones(1)

    def dense(parts):
        sums = [
            system.ipi(run.t, run.y, run.u, at, horizons, weights, blocks, run.yerr)
            for run, system, at in parts
        ]
        return np.divide(*np.sum(sums, axis=0))

    windows = "blocks" if blocks else "sliding"
    check_criterion(case, rng, runs, dense, abs, criterion="ipi", horizon=horizon, windows=windows)


@pytest.mark.parametrize("sampling", ["even", "gaps"])
def test_long_records(case, sampling):
    """Steady stretches and threads, against one pass of the time-varying filter, which a yerr of 0 calls for."""
    rng = generator(case, sampling)
    run, initial = case.run(rng, "even", 500), initial_for(case, rng)

    def cost(samples, threads, **options):
        y, u = (a if a is None else np.resize(a, (samples, a.shape[1])) for a in (run.y, run.u))
        if sampling == "gaps":
            y[np.random.default_rng(case.seed).integers(20, samples, 5), 0] = np.nan
        return case.model.objective(y, u, dt=run.dt, threads=threads, initial=initial, **options)(case.theta)

    def compare(what, found, wanted):
        agree(what, found.value / wanted.value, 1, DIGITS)
        size = np.sqrt(np.diag(wanted.gauss_newton) * abs(wanted.value)) + np.abs(wanted.gradient) + 1e-6
        kept = [not case.delays.get(name) for name in names]  # on a kink, either side's slope is right
        agree(f"{what}, gradient", ((found.gradient - wanted.gradient) / size)[kept], 0, 10 * DIGITS)

    names = case.model.objective(record(run)).names
    if case.sample_noise or initial == "stationary":
        compare("varying", cost(9000, 3), cost(9000, 1, yerr=0.0))
        compare("varying threads", cost(9000, 3, yerr=0.0), cost(9000, 1, yerr=0.0))
    enough = 5_000_000 // (case.states * (case.states + 1)) if len(case.outputs) == 1 else 30_000
    enough = min(enough, 450_000) if case.stable else 30_000
    compare("threads", cost(enough, 3), cost(enough, 1))


@pytest.mark.parametrize("sampling", ["even", "ticks", "uneven"])
@pytest.mark.parametrize("case", [seed for seed in SEEDS if Structure(seed).holds], indirect=True)
def test_simulation(case, sampling):
    run = case.run(generator(case, sampling), sampling, 80)
    silent = case.theta | {level: 0.0 for _, level in case.noises.values()}
    found = case.model.simulate(silent, u=run.u, **({"dt": run.dt} if run.even else {"t": run.t}))
    agree("simulation", found.y, case.system().response(run.t, run.u), DIGITS)


def held_fit(case, run, initial):
    """A fit that keeps the true parameters and offsets."""
    names = offset_names(case, 0)
    run.y += run.offset
    fixed = case.theta | dict(zip(names, run.offset))
    return case.model.fit(record(run), fixed=fixed, criterion="ml", initial=initial)


def conditional(case, run, initial, lag):
    """The oracle's mean and variance. A prediction includes the sample noise."""
    system = case.system(dt=run.dt)
    start, spread = initial == "stationary", spread_of(system, run)
    mean, variance = system.conditional(run.t, run.y, run.u, run.offset, lag, start, run.yerr, spread)
    return mean, variance + (lag > 0) * (np.diag(system.R) + (0 if run.yerr is None else run.yerr**2))


@pytest.mark.parametrize("sampling", SAMPLINGS)
def test_paths(case, sampling):
    rng = generator(case, sampling)
    initial = initial_for(case, rng)
    run = case.run(rng, sampling, 100, quiet_start=True, initial=initial)
    fit = held_fit(case, run, initial)
    for path, lag in (fit.filter(), 0), (fit.predict(), 1), (fit.predict(4), 4), (fit.smooth(), -len(run.t)):
        mean, variance = conditional(case, run, initial, lag)
        agree("path", path.mean, mean, DIGITS if initial == "stationary" else START_DIGITS)
        agree("path's variance", path.std**2, variance, DIGITS)


@pytest.mark.skipif(not shutil.which("cc"), reason="needs cc")
def test_export(case, tmp_path):
    rng = generator(case)
    initial = initial_for(case, rng)
    run = case.run(rng, "even", 100, quiet_start=True)
    fit = held_fit(case, run, initial)
    fit.export(tmp_path, name="f")
    (tmp_path / "driver.c").write_text(DRIVER)
    subprocess.run(
        ["cc", "-shared", "-fPIC", "driver.c", "f.c", "-o", "f.so", "-lm"], cwd=tmp_path, check=True
    )
    library = ctypes.CDLL(str(tmp_path / "f.so"))

    def exported(run):
        start, out = fit.predict(data=record(run)).states[0], np.zeros((len(run.t), 6, len(case.outputs)))
        arrays = [a if a is None else np.ascontiguousarray(a) for a in (start, run.y, run.u, out)]
        library.run(
            ctypes.c_long(len(out)), *(a if a is None else ctypes.c_void_p(a.ctypes.data) for a in arrays)
        )
        return out[3:-3].swapaxes(0, 1)

    tolerance = DIGITS if initial == "stationary" else START_DIGITS
    gappy = replace(run, y=run.y.copy())
    gappy.y[20:][rng.random(run.y[20:].shape) < 0.15] = np.nan
    found = exported(gappy)
    for k, lag in (0, 0), (2, 3):
        mean, variance = conditional(case, gappy, initial, lag)
        agree("square-root form", found[k], mean[3:-3], tolerance)
        agree("square-root form's variance", found[k + 1] ** 2, variance[3:-3], DIGITS)
    found, system = exported(run), case.system()
    for k, lag in (4, 0), (5, 3):  # the steady form is exact for a start with the steady covariance
        known = initial == "stationary"
        mean, _ = system.conditional(
            run.t, run.y, run.u, run.offset, lag, False, None, system.steady(), known
        )
        agree("steady form", found[k], mean[3:-3], tolerance)


def test_tracker_predicts(case):
    run, system = case.run(generator(case), "even", 400, quiet_start=True), case.system()
    theta = case.theta | dict(zip(offset_names(case, 0), run.offset))

    def predicted(y):
        return case.model.tracker(theta, run.dt, fixed=theta, criterion="ml").update(
            y, run.u[: len(y)] if case.holds else None
        )

    # The first samples find the offsets, and then the filter starts afresh. Until then it follows a start from rest.
    clean = (system.response(run.t, run.u) + run.offset)[: 32 + 4 * case.states]
    agree("tracker without noise", predicted(clean), clean, DIGITS)
    # Its start is a wide prior of its own, so it equals the oracle's filter only as far as both have forgotten theirs.
    run.y += run.offset
    run.y[[350, 370, 371], 0] = np.nan
    if (left := 10 * system.forgetting() ** 270) < 1e-3:
        agree(
            "tracker", predicted(run.y)[340:], conditional(case, run, "estimate", 1)[0][340:], DIGITS + left
        )


def test_tracker_stays_near_the_truth(case):
    rng = generator(case)
    run = case.run(rng, "even", 6000, quiet_start=True)
    # A young tracker lets its first samples fade, and is worth a batch fit of about a quarter of them.
    cost = case.model.objective(record(run.head(1500)), offset=False)
    information, kept = cost(case.theta).gauss_newton, []
    for k in rng.permutation(len(cost.names)):  # up to four parameters that the record shows to 5%
        block = information[np.ix_([*kept, k], [*kept, k])]
        sizes = np.abs([case.theta[cost.names[j]] for j in [*kept, k]])
        shown = np.linalg.eigvalsh(block * np.outer(sizes, sizes))[0] > 0.05**-2
        if shown and len(kept) < 4 and not case.delays.get(cost.names[k]):
            kept.append(k)
    if not kept:  # nothing can be tracked; of the chosen seeds, only where every parameter is fixed
        assert WANTED or not cost.names
        return
    names = [cost.names[k] for k in kept]
    fixed = {name: value for name, value in case.theta.items() if name not in names}
    tracker = case.model.tracker(case.theta, run.dt, fixed=fixed, offset=False, criterion="ml")
    tracker.update(run.y, run.u)
    errors = np.sqrt(np.diag(np.linalg.inv(information[np.ix_(kept, kept)])))
    agree("tracked", [(tracker.params[name] - case.theta[name]) for name in names] / errors, 0, 4.5)
