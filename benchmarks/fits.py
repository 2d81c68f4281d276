"""Whole fits, with default options and standard errors, beside the peers on one thread."""

import tempfile
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import peers
from common import best_time, by_name, drawn, heading, row, shown, sum_of_modes

SIZES = {"W1": 7, "W2": 6, "W3a": 6, "W3b": 6, "W4": 5}  # the largest power of ten
PACKAGES = ("celerite2", "celerite2_jax", "statsmodels", "sippy_n4sid", "sippy_armax", "sippy_oe", "casadi")


def _ours(data, truth, times, start, **options):
    """The time of a fit, and whether it ended within 1 nat of its own criterion's optimum from the truth."""
    _, y, u = data
    model = sum_of_modes(len(truth) // 3, u is not None)
    start = None if start is None else by_name(model, start)
    seconds, fit = best_time(lambda: model.fit(y, u=u, **times, start=start, threads=1, **options))
    best = model.fit(y, u=u, **times, start=by_name(model, truth), criterion=fit.criterion)
    return seconds, fit.history[-1] < best.history[-1] + 1


def _theirs(data, truth, start):
    """The same for the fastest hand-written peer that reached the optimum, or else the fastest."""
    even = np.allclose(np.diff(data[0][:50]), data[0][1] - data[0][0])
    fits = (
        (peers.fit_numba_gn, peers.fit_scipy_gn)[: 1 + (len(data[1]) <= 10**5)]
        if even
        else (peers.fit_numba_kalman,)
    )
    best = peers.optimum(*data, truth)
    results = [best_time(lambda fit=fit: fit(*data, len(truth) // 3, start)) for fit in fits]
    missed, seconds = min((not peers.gap(data, estimate, best) < 1, seconds) for seconds, estimate in results)
    return seconds, not missed


def _cells(pairs):
    """The median times, the median and least ratio, and how many of each side's fits reached the optimum."""
    ours, theirs = np.array(pairs).transpose(1, 2, 0)
    ratios = theirs[0] / ours[0]
    reached = f"{ours[1].sum():.0f}, {theirs[1].sum():.0f} of {len(pairs)}"
    return (
        shown(np.median(ours[0])),
        shown(np.median(theirs[0])),
        f"{np.median(ratios):.1f} ({ratios.min():.1f})",
        reached,
    )


def hand_written(seed, systems, guided=True, workloads=tuple(SIZES)):
    title = "the same start, 30% off" if guided else "no start on either side"
    heading(
        f"Hand-written peers, {title}", "Workload", "N", "symgen", "Peer", "Ratio (least)", "At the optimum"
    )
    for workload in workloads:
        for samples in (
            (10**power for power in range(3, SIZES[workload] + 1)) if guided or workload != "W4" else ()
        ):
            cases = [drawn(workload, samples, seed + k) for k in range(systems)]
            starts = [peers.off_start(truth) if guided else None for _, truth, _ in cases]
            theirs = [_theirs(data, truth, start) for (data, truth, _), start in zip(cases, starts)]
            for criterion in [None] + ["ml"] * (guided and workload == "W1" and samples >= 10**6):
                ours = [_ours(*case, start, criterion=criterion) for case, start in zip(cases, starts)]
                row(
                    workload + (", ML" if criterion else ""),
                    f"{samples:.0e}",
                    *_cells(list(zip(ours, theirs))),
                )


def many_short(seed):
    heading("W5: 200 records of 2000 samples, one core", "symgen", "numba_gn", "Ratio")
    model, cases = sum_of_modes(1, False), [drawn("W1", 2000, seed + k) for k in range(200)]
    starts = [peers.off_start(truth) for _, truth, _ in cases]
    named = [by_name(model, start) for start in starts]
    ours, _ = best_time(
        lambda: [model.fit(d[1], **times, start=s, threads=1) for (d, _, times), s in zip(cases, named)]
    )
    theirs, _ = best_time(lambda: [peers.fit_numba_gn(*d, 1, s) for (d, _, _), s in zip(cases, starts)])
    row(f"{200 / ours:.0f} fits/s", f"{200 / theirs:.0f} fits/s", f"{theirs / ours:.1f}")


def packages(seed, limit):
    """Each package runs in a process of its own. CasADi is a toolkit, so it is shown but is not "fastest"."""
    heading("Ready-made packages", "Workload", "N", "symgen", "Fastest package", "Ratio", "Others")
    with tempfile.TemporaryDirectory() as folder:
        path, options = Path(folder, "data.npz"), SimpleNamespace(limit=limit)
        for workload in SIZES:
            for samples in (10**3, 10**5):
                data, truth, times = drawn(workload, samples, seed)
                peers.save(path, t=data[0], y=data[1], u=data[2], truth=truth)
                ours, best, found = (
                    _ours(data, truth, times, peers.off_start(truth))[0],
                    peers.optimum(*data, truth),
                    {},
                )
                for name in (name for name in PACKAGES if workload in peers.PEERS[name].workloads.split()):
                    result = peers.run_worker("speed", name, path, options)
                    estimate = result.get("fit") or result.get("auto")
                    missed = estimate and max(peers.pole_errors(estimate, best) / np.array([5, 30])) > 1
                    found[name] = result.get("fit_s") or result.get("auto_s") or np.inf, bool(missed)
                words = {
                    k: f"{k} {shown(s) if s < np.inf else 'did not finish'}{' (missed)' * m}"
                    for k, (s, m) in found.items()
                }
                first = min((name for name in found if name != "casadi"), key=lambda name: found[name][0])
                ratio = f"{found[first][0] / ours:.0f}" if found[first][0] < np.inf else "-"
                row(
                    workload,
                    f"{samples:.0e}",
                    shown(ours),
                    words.pop(first),
                    ratio,
                    "; ".join(words.values()),
                )


warnings.simplefilter("ignore", RuntimeWarning)  # the peers overflow on their way
