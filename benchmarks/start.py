"""How often the automatic start and order selection succeed.

    python benchmarks/start.py optimum  [--systems 200] [--seed 1000] [--cases modal-out-2,tf-in-6]
    python benchmarks/start.py orders   [--systems 60] [--apart 1.5]
    python benchmarks/start.py feedback [--systems 100]

optimum:  a fit with no start succeeds if its criterion ends within 1 nat of the one reached from the truth, or lower.
orders:   `identify` on well-excited systems of orders 1 to 6.
feedback: `identify` on closed-loop data with a coloured disturbance.

Records are simulated with SciPy. Times are processor times on one thread.
"""

import argparse
import time

import peers  # first, because it limits the numerical libraries to one thread

# isort: split
import numpy as np
from scipy import linalg, signal

import symgen

DT, SAMPLES = 0.02, 5000
CASES = [
    f"{family}-{kind}-{order}" for family in ("modal", "tf") for kind in ("out", "in") for order in (2, 4, 6)
]


def timed(call):
    began = time.process_time()
    return call(), time.process_time() - began


def roots(rng, count, sizes, zetas=(0.02, 0.7)):
    """Stable roots at the given sizes: each is a pair, or with probability 0.4 a real root."""
    result = []
    for size in sizes:
        if len(result) == count - 1 or (len(result) < count and rng.random() < 0.4):
            result.append(-size)
        elif len(result) < count:
            zeta = np.exp(rng.uniform(*np.log(zetas)))
            result += [size * (-zeta + sign * 1j * np.sqrt(1 - zeta**2)) for sign in (1, -1)]
    return np.array(result, complex)


def random_tf(rng, order, zeros, apart=1.0):
    """Poles and zeros from 0.3 to 8 Hz. A zero, or a pair of them, lies on either side."""
    while True:
        poles, top = (
            roots(rng, n, 2 * np.pi * np.exp(rng.uniform(*np.log([0.3, 8]), n))) for n in (order, zeros)
        )
        sizes = np.unique(abs(np.r_[poles, top]).round(9))
        if (sizes[1:] >= apart * sizes[:-1]).all():
            break
    for size in np.unique(abs(top).round(9)):
        top[abs(top).round(9) == size] *= rng.choice([-1, 1])
    return poles, top


def respond(numerator, denominator, rng, u=None):
    """The exact sampled response to a held input, or else to continuous white noise of unit intensity."""
    A, B, C, _ = signal.tf2ss(numerator, denominator)
    A, scale = linalg.matrix_balance(A, permute=False)
    B, C, n = linalg.solve(scale, B), C @ scale, len(A)
    F = linalg.expm(A * DT)
    if u is None:
        P = linalg.solve_continuous_lyapunov(A, -B @ B.T)
        E = linalg.expm(np.block([[-A, B @ B.T], [0 * A, A.T]]) * DT)
        kicks = rng.multivariate_normal(
            np.zeros(n), F @ E[:n, n:], SAMPLES, method="eigh", check_valid="ignore"
        )
        kicks[0] = rng.multivariate_normal(np.zeros(n), P, method="eigh", check_valid="ignore")
    else:
        kicks = np.outer(np.r_[0, u[:-1]], linalg.solve(A, (F - np.eye(n)) @ B))
    values, vectors = linalg.eig(F)
    modes = [signal.lfilter([1], [1, -z], drive) for z, drive in zip(values, linalg.solve(vectors, kicks.T))]
    return (C @ vectors @ modes)[0].real


def tf_record(rng, poles, zeros, measured, noise, held=5):
    """y, u and the true parameters. The signal has unit variance, and the noise the deviation `noise`."""
    u = np.repeat(rng.choice([-1.0, 1.0], SAMPLES // held), held) if measured else None
    denominator = np.poly(poles).real
    y = respond(np.atleast_1d(np.poly(zeros).real), denominator, rng, u)
    shown = zeros if measured else -abs(zeros.real) + 1j * zeros.imag
    truth = {f"c{k}": c / y.std() for k, c in enumerate(np.atleast_1d(np.poly(shown).real)[::-1])}
    truth |= {f"a{k}": a for k, a in enumerate(denominator[:0:-1])} | {"R_d": noise**2}
    return y / y.std() + noise * rng.standard_normal(SAMPLES), u, truth


def modal_truth(theta, measured):
    rows, deviation = peers.unpack(theta)
    truth = {"R1": deviation**2}
    for k, (wn, zeta, gain) in enumerate(rows, 1):
        shape = gain if measured else gain * np.sqrt(wn / (4 * zeta))
        truth |= {f"wn{k}": wn, f"zeta{k}": zeta, f"shape{k}_1": shape}
    return truth


def case(name, seed):
    """A model, a record and the true parameters."""
    family, kind, order = name.split("-")
    order, measured = int(order), kind == "in"
    if family == "modal":
        _, y, u, theta = peers.random_case(order // 2, measured, seed)
        return (
            symgen.modal(order // 2, input=measured),
            symgen.Record(y, u, dt=DT),
            modal_truth(theta, measured),
        )
    rng = np.random.default_rng([order, measured, seed])
    zeros = int(rng.integers(order))
    y, u, truth = tf_record(rng, *random_tf(rng, order, zeros), measured, 0.1)
    return symgen.tf(poles=order, zeros=zeros, input=measured), symgen.Record(y, u, dt=DT), truth


def reached(model, record, **options):
    """A fit's criterion and its value; for a fit that was refused, the value where it ended."""
    try:
        fit = model.fit(record, threads=1, **options)
    except symgen.SymgenError as error:
        criterion = options.get("criterion", "ml" if record.inputs else "ipi")
        cost = model.objective(record, criterion=criterion)
        value = cost([error.last[name] for name in cost.names]).value
        return criterion, value if criterion == "ml" else len(record) / 2 * np.log(value), True
    return fit.criterion, fit.history[-1], False


def optimum(options):
    print("case          successes  refused  median ms  worst ms  failed seeds (nats above)")
    for name in options.cases.split(","):
        failures, seconds, models, refusals = [], [], {}, 0
        for seed in range(options.seed, options.seed + options.systems):
            model, record, truth = case(name, seed)
            model = models.setdefault(model.name, model)
            model.kernel.library()
            (criterion, value, refused), spent = timed(lambda: reached(model, record))  # noqa: B023
            # A limit on the iterations switches off any further start.
            gap = value - reached(model, record, start=truth, max_iter=300, criterion=criterion)[1]
            failures += [f"{seed} ({'refused, ' * refused}{gap:.1f})"] * (refused or not gap < 1)
            seconds, refusals = [*seconds, 1e3 * spent], refusals + refused
        count, times = f"{options.systems - len(failures)}/{options.systems}", np.quantile(seconds, [0.5, 1])
        print(f"{name:14}{count:>9}{refusals:9}{times[0]:11.1f}{times[1]:10.0f} ", *failures, flush=True)


def well_excited(rng, order, measured, apart):
    """Poles and zeros a ratio `apart` in size, a white input, and noise 15 dB under the signal at every pole."""
    zeros = int(rng.integers(order))
    poles, top = random_tf(rng, order, zeros, apart)
    omega = np.linspace(0, np.pi / DT, 4000)
    gain = abs(signal.freqs_zpk(top, poles, 1, np.r_[2 * abs(np.r_[poles, top]).max(), abs(poles), omega])[1])
    noise = min(gain[: 1 + order].min() / np.sqrt(np.mean(gain[1 + order :] ** 2)) * 10 ** (-15 / 20), 0.1)
    return tf_record(rng, poles, top, measured, noise, held=1)[:2], zeros


def orders(options):
    print("kind  true order  whole structure  median s  misses (seed: true, chosen)")
    for measured in (False, True):
        right, whole, seconds, misses = 0, 0, [], []
        for seed in range(options.seed, options.seed + options.systems):
            order = 1 + seed % 6
            (y, u), zeros = well_excited(
                np.random.default_rng([measured, seed]), order, measured, options.apart
            )
            fit, spent = timed(lambda: symgen.identify(y, u=u, dt=DT, threads=1))  # noqa: B023
            row = next(row for row in fit.candidates if row["chosen"])
            chosen = row["poles"], row["zeros"], int(row["delay"]), row["disturbance"]
            right, whole = right + (chosen[0] == order), whole + (chosen == (order, zeros, 0, 0))
            seconds.append(spent)
            misses += [f"{seed}: {order, zeros} {chosen}"] * (chosen[0] != order)
        kind, count = "in" if measured else "out", options.systems
        print(f"{kind:4}{right:8}/{count}{whole:13}/{count}{np.median(seconds):10.2f} ", *misses, flush=True)


def closed_loop(rng):
    """16/(s^2 + 3 s + 8) under sampled proportional control, with a first-order disturbance at its output."""
    F, G, C, *_ = signal.cont2discrete(signal.tf2ss([16], [1, 3, 8]), DT)
    pole = np.exp(-2 * DT)
    noise = signal.lfilter([0.5 * np.sqrt(1 - pole**2)], [1, -pole], rng.standard_normal(SAMPLES))
    noise += 0.03 * rng.standard_normal(SAMPLES)
    setpoint = np.repeat(rng.choice([-1.0, 1.0], SAMPLES // 25), 25)
    x, y, u = np.zeros(2), np.zeros(SAMPLES), np.zeros(SAMPLES)
    for k in range(SAMPLES):
        y[k] = C[0] @ x + noise[k]
        u[k] = setpoint[k] - 1.5 * y[k]
        x = F @ x + G[:, 0] * u[k]
    return y, u


def feedback(options):
    truth, plain = {"c0": 16, "a0": 8, "a1": 3}, symgen.tf(poles=2, zeros=0, input=True, hold="zoh")
    rows = {"identify": [], "output error": []}
    for seed in range(options.seed, options.seed + options.systems):
        y, u = closed_loop(np.random.default_rng(seed))
        fit = symgen.identify(y, u=u, dt=DT, threads=1)
        rows["identify"] += [fit.params] * (len(fit.poles) == 2 and not len(fit.zeros))
        rows["output error"].append(plain.fit(y, u=u, dt=DT, threads=1).params)
    for label, fits in rows.items():
        errors = 100 * np.array(
            [[params[name] / value - 1 for name, value in truth.items()] for params in fits]
        )
        cells = zip(truth, errors.mean(axis=0), errors.std(axis=0) / np.sqrt(len(fits)))
        text = ", ".join(f"{name} {mean:+.2f} +- {error:.2f}" for name, mean, error in cells)
        print(f"{label}: the true plant's form in {len(fits)}/{options.systems}; bias in %: {text}")


if __name__ == "__main__":
    experiments = {run.__name__: run for run in (optimum, orders, feedback)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("experiment", choices=experiments)
    parser.add_argument("--systems", type=int)
    parser.add_argument("--seed", type=int, default=1000, help="the first one")
    parser.add_argument("--cases", default=",".join(CASES))
    parser.add_argument("--apart", type=float, default=1.5)
    arguments = parser.parse_args()
    arguments.systems = (
        arguments.systems or {"optimum": 200, "orders": 60, "feedback": 100}[arguments.experiment]
    )
    experiments[arguments.experiment](arguments)
