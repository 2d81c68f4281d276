"""Measure the online tracker: its accuracy, its response to change, its memory and its speed.

Run `python benchmarks/tracker.py [SEEDS]`; the default is 20.
"""

import resource
import sys
import time

import numpy as np

import symgen

OSCILLATOR = {"gain": 1.0, "wn": 1.0, "zeta": 0.2, "R_d": 0.0125}
DELAY = {"K": 1.2, "wn": 1.0, "zeta": 0.3, "L": 0.7, "R_d": 1e-3}
MODES = {"wn1": 0.4, "zeta1": 0.05, "shape1_1": 1, "wn2": 1, "zeta2": 0.1, "shape2_1": 0.7}
MODES |= {"wn3": 2.2, "zeta3": 0.04, "shape3_1": 0.5, "R1": 0.01}


def simulated(
    model: symgen.Model, theta: dict[str, float], dt: float, samples: int, seed: int
) -> symgen.Record:
    levels = np.random.default_rng([1, seed]).normal(size=samples // 5 + 1)
    return model.simulate(
        theta, samples, dt, seed, u=levels.repeat(5)[:samples] if model.spec.inputs else None
    )


def against_the_batch_fit(seeds: int) -> None:
    print(f"No forgetting, 1e6 samples, {seeds} records, each parameter starting up to 2 times off.")
    print("Distance from the batch fit in its standard errors, for the worst parameter:")
    for name, theta, dt in [
        ("oscillator", OSCILLATOR, 0.5),
        ("oscillator", OSCILLATOR | {"R_d": 1.25}, 0.5),
        ("oscillator", OSCILLATOR | {"zeta": 0.01}, 0.3),
        ("oscillator", OSCILLATOR, 0.01),
        ("second_order_delay", DELAY, 0.3),
    ]:
        model, worst = symgen.load(name), []
        for seed in range(seeds):
            record, rng = simulated(model, theta, dt, 10**6, seed), np.random.default_rng([2, seed])
            tracker = model.tracker(
                {key: value * 2 ** rng.uniform(-1, 1) for key, value in theta.items()}, dt
            )
            tracker.update(record)
            fit, params = model.fit(record, start=theta, threads=1), tracker.params
            worst.append(max(abs(params[key] - fit.params[key]) / fit.stderr[key] for key in fit.names))
        label = f"{name}, wn*dt = {dt}, zeta = {theta['zeta']}, R_d = {theta['R_d']}"
        print(f"  {label:62} median {np.median(worst):.2f}, largest {max(worst):.2f}", flush=True)


def changing(wn: np.ndarray, dt: float, seed: int) -> np.ndarray:
    """An oscillator with zeta = 0.05 and one value of `wn` for each 100 samples."""
    model, rng, state, y = symgen.load("oscillator"), np.random.default_rng(seed), np.zeros(2), []
    for value in wn:
        discrete = model.discretize(OSCILLATOR | {"wn": value, "zeta": 0.05}, dt)
        for kick in rng.standard_normal((100, 2)) @ discrete.L_d.T:
            state = discrete.Phi_d @ state + kick
            y.append(state[0])
    return np.array(y) + OSCILLATOR["R_d"] ** 0.5 * rng.standard_normal(len(y))


def following() -> None:
    print("With forgetting, wn*dt = 0.5, zeta = 0.05. Errors are of wn, over 2e5 samples:")
    courses = np.linspace(1, 1.1, 2000), np.repeat([1, 1.1], 1000), np.repeat([1, 1.5], 1000)
    records = [changing(wn, 0.5, seed) for seed, wn in enumerate(courses)]
    for memory in (500, 2000, 10_000):
        errors = []
        for wn, y in zip(courses, records):
            tracker = symgen.load("oscillator").tracker(OSCILLATOR | {"zeta": 0.05}, 0.5, 1 - 1 / memory)
            found = [(tracker.update(chunk), tracker.params["wn"])[1] for chunk in y.reshape(-1, 100)]
            errors.append(found - wn)
        drift = np.sqrt(np.mean((errors[0] / courses[0])[200:] ** 2))
        delays = [
            100 * (1 + np.argmax(e[1000:] > -0.1 * np.ptp(wn))) for e, wn in zip(errors[1:], courses[1:])
        ]
        print(
            f"  forgetting = 1 - 1/{memory:<6} rms error on a 10% drift {drift:.2%}; samples to cover 90% "
            f"of a 10% step {delays[0]}, of a 50% step {delays[1]}"
        )


def chunks_and_memory() -> None:
    model = symgen.load("oscillator")
    y = simulated(model, OSCILLATOR, 0.5, 100_000, 0).y
    ends, seconds = [], []
    for size in (1, 7, 1000, len(y)):
        tracker, began = model.tracker(OSCILLATOR, 0.5, 0.9999), time.process_time()
        for first in range(0, len(y), size):
            tracker.update(y[first : first + size])
        ends.append(tracker.params)
        seconds.append(time.process_time() - began)
    print(f"Chunks of 1, 7, 1000 and 1e5 samples end with the same bits: {all(e == ends[0] for e in ends)}")
    print(f"A call with one sample takes {seconds[0] / len(y) * 1e6:.1f} microseconds.")
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for _ in range(1000):
        tracker.update(y)
    grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    print(f"Over 1e8 more samples the process's peak memory grew by {grown} KiB.")


def speed() -> None:
    print("Million samples a second, on one core:")
    for label, model, theta, options in [
        ("order 2, IPI", symgen.load("oscillator"), OSCILLATOR, {}),
        ("order 2, ML", symgen.load("oscillator"), OSCILLATOR, {"criterion": "ml"}),
        ("order 2, forgetting = 0.999", symgen.load("oscillator"), OSCILLATOR, {"forgetting": 0.999}),
        ("order 2, forgetting = 0.99", symgen.load("oscillator"), OSCILLATOR, {"forgetting": 0.99}),
        ("order 2 with an input and a delay", symgen.load("second_order_delay"), DELAY, {}),
        ("order 6, IPI", symgen.modal(3), MODES, {}),
    ]:
        record, rates = simulated(model, theta, 0.5, 2 * 10**6, 0), []
        for _ in range(3):
            tracker, began = model.tracker(theta, 0.5, **options), time.process_time()
            tracker.update(record)
            rates.append(len(record) / (time.process_time() - began) / 1e6)
        print(f"  {label:40}{max(rates):6.1f}", flush=True)


if __name__ == "__main__":
    chunks_and_memory()  # first, while the peak memory is still its own
    speed()
    following()
    against_the_batch_fit(int(sys.argv[1]) if len(sys.argv) > 1 else 20)
