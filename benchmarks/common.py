"""Timing, tables and workloads that the benchmarks share."""

import time

import numpy as np
import peers

import symgen
from symgen.spec.schema import from_table


def best_time(call, budget=0.2):
    """The shortest wall time of a warm call, and its result."""
    began = time.perf_counter()
    result = call()
    if (first := time.perf_counter() - began) > 20 * budget + 10:
        return first, result
    times, end = [], time.perf_counter() + budget
    while not times or time.perf_counter() < end:
        began = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - began)
    return min(times), result


def shown(seconds):
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def heading(title, *columns):
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def sum_of_modes(modes, measured):
    """The family that the peers fit, with its parameters in their order."""
    sections = [
        f"g{k}*wn{k}^2/(s^2 + 2*z{k}*wn{k}*s + wn{k}^2)*{'u' if measured else f'w{k}'}" for k in range(modes)
    ]
    noise = {} if measured else {f"w{k}": {"intensity": 1} for k in range(modes)}
    table = {
        "inputs": {"u": {"hold": "zoh"}} if measured else {},
        "equations": {"y": " + ".join([*sections, "v"])},
        "noise": noise | {"v": {"variance": "sd^2"}},
        "parameters": {f"{name}{k}": {"min": 0} for k in range(modes) for name in ("wn", "z", "g")}
        | {"sd": {"min": 0}},
    }
    return symgen.Model(from_table(table, "modes"))


def by_name(model, log_theta):
    return dict(zip(model.parameters, np.exp(log_theta).tolist()))


def drawn(workload, samples, seed):
    """A workload's record, with every frequency, damping and gain moved at random by up to a quarter."""
    setting = peers.WORKLOADS[workload][0]
    system = np.array(setting["system"])
    system *= np.random.default_rng([seed, samples]).uniform(0.8, 1.25, system.shape)
    t, y, u, truth = peers.simulate(**setting | {"system": system}, n=samples, seed=seed)
    return (t, y, u), truth, {"t": t} if "keep" in setting else {"dt": setting["T"]}
