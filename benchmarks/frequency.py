"""Fits of measured responses and spectra.

    python benchmarks/frequency.py speed
    python benchmarks/frequency.py optimum  [--systems 100] [--seed 0] [--kinds circuit,rational,spectrum]
    python benchmarks/frequency.py coverage [--systems 100] [--seed 0] [--kinds ...]

speed:    on one thread, against SciPy from the same start, and with no start against impedance.py with its start.
optimum:  a fit with no start succeeds if it ends within 1 nat of the fit from the truth, or above it.
coverage: how many 95% intervals of those fits hold the truth.
"""

import argparse
import sys
import time
from pathlib import Path

import peers  # noqa: F401  first, because it limits the numerical libraries to one thread

# isort: split
import numpy as np
import sweeps
from common import best_time, heading, row, shown
from scipy.optimize import least_squares

import symgen

BATTERY = Path(__file__).resolve().parents[2] / "shared/data/frequency/eis_battery.csv"


def randles(p, s):
    """The response, and its derivatives."""
    power = s ** p[4]
    arc = 1 / (1 / p[2] + p[3] * power)
    slope = -(arc**2) * power
    return p[0] + p[1] * s + arc, [1 + 0 * s, s, (arc / p[2]) ** 2, slope, slope * p[3] * np.log(s)]


def two_modes(p, s):
    total, slopes = 0, []
    for gain, wn, zeta in p.reshape(2, 3):
        inverse = 1 / (s * s + 2 * zeta * wn * s + wn * wn)
        mode = gain * wn * wn * inverse
        total = total + mode
        slopes += [mode / gain, mode * (2 / wn - 2 * (zeta * s + wn) * inverse), -2 * wn * s * mode * inverse]
    return total, slopes


MODES = " + ".join(f"g{k}*w{k}^2/(s^2 + 2*z{k}*w{k}*s + w{k}^2)" for k in (1, 2))
WORKLOADS = {
    "Randles": (randles, "R0 + L*s + 1/(1/R1 + Y*s^alpha)", [12, 2e-6, 340, 4e-5, 0.83], (0.01, 1e5)),
    "Two modes": (two_modes, MODES, [1, 30, 0.15, 0.4, 200, 0.1], (0.5, 100)),
}


def by_scipy(function, f, H, std, start, method):
    """With an analytic Jacobian; and the errors. "trf" is SciPy's default, and "lm" its fastest on few points."""
    s, weight, last = 2j * np.pi * f, 1 / std, [None, None]

    def residuals(p):
        value, slopes = function(p, s)
        last[:] = p.copy(), slopes
        return ((value - H) * weight).view(float)

    def jacobian(p):
        slopes = last[1] if (last[0] == p).all() else function(p, s)[1]
        return (np.array(slopes) * weight).view(float).T

    end = least_squares(residuals, start, jacobian, method=method, x_scale="jac")
    return end.x, np.sqrt(np.linalg.inv(end.jac.T @ end.jac).diagonal() * 2 * end.cost / len(end.fun))


def speed():
    heading(
        "From one start, 10% off",
        "Model",
        "Frequencies",
        "symgen",
        "Against trf",
        "Against lm",
        "Without `std`",
        "No start",
    )
    for name, (function, text, truth, span) in WORKLOADS.items():
        model, rng, truth = symgen.tf(text, input=True), np.random.default_rng(0), np.array(truth)
        for points in (100, 1000, 10_000, 100_000):
            f = np.geomspace(*span, points)
            std = 0.01 * abs(H := function(truth, 2j * np.pi * f)[0])
            H = H + std * (rng.normal(size=(points, 2)) @ [1, 1j])
            start = truth * (1 + 0.1 * (-1) ** np.arange(len(truth)))
            named = dict(zip(model.parameters, start))
            usual, _ = best_time(lambda: by_scipy(function, f, H, std, start, "trf"))
            peer, (values, errors) = best_time(lambda: by_scipy(function, f, H, std, start, "lm"))
            own, fit = best_time(lambda: model.fit(symgen.FrequencyResponse(f, H, std), start=named))
            assert (abs(fit.theta[: len(truth)] - values) < 0.02 * errors).all()
            others = (
                best_time(lambda: model.fit(symgen.FrequencyResponse(f, H), start=s))[0]
                for s in (named, None)
            )
            row(name, points, shown(own), f"{usual / own:.1f}x", f"{peer / own:.1f}x", *map(shown, others))
    if not BATTERY.exists():
        return
    from impedance.models.circuits import CustomCircuit

    f, real, imag = np.loadtxt(BATTERY, delimiter=",").T
    f, Z = f[imag < 0], (real + 1j * imag)[imag < 0]
    guess = [0.01, 0.01, 100, 0.01, 0.05, 100, 1]
    peer, circuit = best_time(
        lambda: CustomCircuit("R0-p(R1,C1)-p(R2-Wo1,C2)", initial_guess=guess).fit(f, Z), 1
    )
    model = symgen.tf(
        "R0 + R1/(1 + R1*C1*s) + 1/(C2*s + 1/(R2 + Rw/sqrt(tau*s)/tanh(sqrt(tau*s))))", input=True
    )
    own, fit = best_time(lambda: model.fit(symgen.FrequencyResponse(f, Z, 1.0)), 1)
    misfits = (
        1e3 * np.sqrt(np.mean(abs(G - Z) ** 2)) for G in (circuit.predict(f), fit.frequency_response(f))
    )
    heading(
        "A battery's impedance", "impedance.py, with a start", "symgen, with none", "Ratio", "Residuals (mΩ)"
    )
    row(shown(peer), shown(own), f"{peer / own:.1f}x", " and ".join(f"{x:.3f}" for x in misfits))


def fits(kind, arguments):
    """Each case, its fit with no start or else None, and the seconds that took once compiled."""
    for seed in range(arguments.seed, arguments.seed + arguments.systems):
        case = getattr(sweeps, kind)(np.random.default_rng(seed))
        try:
            guided = case.model.fit(case.data, start=case.truth, max_iter=500)
        except symgen.FitError as error:
            guided = error.fit
        began = time.process_time()
        try:
            fit = case.model.fit(case.data)
        except symgen.FitError:
            fit = None
        yield seed, case, guided, fit, time.process_time() - began


def optimum(arguments):
    heading("With no start", "Systems", "Reach the optimum", "Median time", "Longest")
    for kind in arguments.kinds.split(","):
        reached, times = 0, []
        for seed, case, guided, fit, seconds in fits(kind, arguments):
            gap = np.inf if fit is None else guided.loglike - fit.loglike
            if kind == "spectrum" and fit:  # each has its own estimate of the averages
                gap = fit.frequency.objective(fit.theta).value - fit.frequency.objective(guided.theta).value
            reached += gap < 1
            times.append(seconds)
            if not gap < 1:
                print(f"{kind} {seed}, {case.label}: {gap:.3g} nats short", file=sys.stderr)
        row(kind, f"{reached} of {len(times)}", shown(np.median(times)), shown(max(times)))


def coverage(arguments):
    heading("95% intervals", "Systems", "Intervals", "Hold the truth", "Fits with a diagnostic")
    for kind in arguments.kinds.split(","):
        held, flagged = [], []
        for _, case, fit, _, _ in fits(kind, arguments):
            intervals = {name: fit.interval(name) for name in case.truth}
            held += [
                not (case.truth[name] < low or case.truth[name] > high)
                for name, (low, high) in intervals.items()
            ]
            flagged.append(any(item.code != "cancellation" for item in fit.diagnostics))
        row(kind, len(held), f"{np.mean(held):.1%}", f"{np.mean(flagged):.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", choices=["speed", "optimum", "coverage"])
    parser.add_argument("--systems", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--kinds", default="circuit,rational,spectrum")
    arguments = parser.parse_args()
    speed() if arguments.table == "speed" else globals()[arguments.table](arguments)
