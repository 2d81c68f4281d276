"""identify on frequency responses: against scikit-rf's auto_fit, how often the order is right, and the time.

python benchmarks/orders.py [peers] [orders] [points] [--count N] [--file network.s4p ...]

Times are CPU time on one thread.
"""

import argparse
import time
import warnings
from pathlib import Path

import peers  # noqa: F401  first, because it limits the numerical libraries to one thread

# isort: split
import numpy as np
from common import heading, row, shown

import symgen

SHIPPED = "ring slot measured.s1p", "ro,1.s1p", "ring slot.s2p", "ntwk1.s2p", "line.s2p"
KINDS = {
    "modes": "a sum of modes",
    "factors": "poles and real zeros",
    "ports": "2 to 9 responses",
    "wide": "8 decades",
    "delay": "a delay of 0.5 to 30 radians",
    "unstable": "one unstable mode",
    "exact": "no noise",
}


def timed(call, repeats=3):
    times = []
    while len(times) < repeats and sum(times) < 3:
        began, result = time.process_time(), call()
        times.append(time.process_time() - began)
    return min(times), result


def noise(random, shape):
    return random.normal(size=(*shape, 2)) @ [1, 1j] / 2**0.5


def multiport(ports, pairs, points, seed):
    """A reciprocal network whose modes have residues of rank one, with noise of 0.001."""
    random, f = np.random.default_rng(seed), np.linspace(0.5e9, 4.5e9, points)
    natural = 0.5e9 + 4e9 * (np.arange(pairs) + random.random(pairs)) / pairs
    x, zeta = 1j * f[:, None] / natural, 10 ** random.uniform(-2.3, -1.3, pairs)
    shapes = random.normal(size=(pairs, ports)) / ports**0.5
    S = np.einsum("fk,ki,kj->fij", 2 * zeta * x / (x * x + 2 * zeta * x + 1), shapes, shapes) - np.eye(ports)
    return f, S + 1e-3 * noise(random, S.shape)


def against(files):
    import skrf
    from skrf.vectorFitting import VectorFitting

    def auto_fit(network):
        (peer := VectorFitting(network)).auto_fit()
        return peer

    networks = {path.name: skrf.Network(path) for path in map(Path, files) if path.exists()}
    for seed, size in enumerate([(2, 10, 201), (3, 20, 301), (4, 30, 401), (6, 15, 401)]):
        f, S = multiport(*size, seed)
        networks[f"random, {size[0]} ports, {2 * size[1]} poles"] = skrf.Network(f=f, s=S, f_unit="Hz")
    networks |= {name: skrf.Network(Path(skrf.data.pwd) / name) for name in SHIPPED}
    heading(
        "Against auto_fit",
        "Network",
        "Weights",
        "Poles",
        "Stable",
        "Error",
        "Time",
        "auto_fit: poles",
        "Error",
        "Time",
        "Speed-up",
    )
    for name, network in networks.items():
        with warnings.catch_warnings(action="ignore"):
            theirs, peer = timed(lambda network=network: auto_fit(network))
        rival = peer.get_model_order(peer.poles), f"{peer.get_rms_error():.3g}", shown(theirs)
        for weights, std in ("equal", 1), ("estimated", None):
            data = symgen.FrequencyResponse(network.f, network.s, std)
            ours, fit = timed(lambda data=data: symgen.identify(data))
            errors = fit.frequency_response(network.f).reshape(network.s.shape) - network.s
            error, stable = np.sqrt((abs(errors) ** 2).mean(axis=0).sum()), (fit.poles.real < 0).all()
            row(
                name,
                weights,
                len(fit.poles),
                stable,
                f"{error:.3g}",
                shown(ours),
                *rival,
                f"{theirs / ours:.2g}",
            )


def system(kind, seed):
    """Data from 1 to 8 poles, with 0.03 to 1% of noise, constant or proportional, and stated or not.

    Also the true response, order, pairs (frequency, damping) and delay.
    """
    random, decades = np.random.default_rng(seed), 8 if kind == "wide" else 3
    order = int(random.integers(1, 9))
    pairs = int(random.integers(order // 2 + 1))
    count = order - pairs
    places = (random.permutation(count) + random.uniform(0.2, 0.8, count)) / count
    natural, zeta = 10 ** (0.3 + places * (decades - 0.6)), 10 ** random.uniform(-1.7, -0.15, count)
    f = np.geomspace(1, 10**decades, random.choice([100, 200, 400]))
    x, paired = 1j * f[:, None] / natural, np.arange(count) < pairs
    sign = np.where((np.arange(count) == 0) & (kind == "unstable"), -1, 1)
    below = np.where(paired, x * x + 2 * sign * zeta * x + 1, 1 + sign * x)
    if kind == "factors":
        zeros = [z for z in 10 ** random.uniform(0, 3, 50) if abs(np.log(z / natural)).min() > 0.15]
        zeros = zeros[: random.integers(max(order - 4, 0), order)]
        H = np.prod(1 + 1j * f[:, None] / zeros, axis=1, keepdims=True) / below.prod(axis=1, keepdims=True)
    else:
        shape = count, random.choice([2, 4, 9]) if kind == "ports" else 1
        sizes, angles = random.uniform(0.5, 2, shape), random.uniform(0, 2 * np.pi, shape)
        H = (2 * zeta * x * paired / below) @ (sizes * np.sin(angles))
        H += (1 / below) @ (
            sizes * np.where(paired[:, None], 2 * zeta[:, None] * np.cos(angles), np.sign(np.cos(angles)))
        )
    delay = 10 ** random.uniform(-0.3, 1.5) / (2 * np.pi * f[-1]) * (kind == "delay")
    H *= np.exp(-2j * np.pi * f * delay)[:, None]
    std = 10 ** random.uniform(-3.5, -2) * (abs(H) if seed % 2 or kind == "factors" else np.ones(H.shape))
    if kind == "exact":
        data = symgen.FrequencyResponse(f, H)
    else:
        data = symgen.FrequencyResponse(f, H + std * noise(random, H.shape), std if seed % 4 < 2 else None)
    return data, H, std, order, sorted(zip(natural[:pairs], zeta[:pairs])), delay


def orders(count):
    heading(
        f"{count} random systems of each kind", "Kind", "Right order", "Too few", "Too many", "Delay wrongly in or out",
        "Worst error over the noise", "95% intervals cover", "Time",
    )  # fmt: skip
    for kind, words in KINDS.items():
        misses, delays, errors, covered, began = [], 0, [], [], time.process_time()
        for seed in range(count):
            data, H, std, order, pairs, delay = system(kind, seed)
            fit = symgen.identify(data)
            misses.append(len(fit.poles) - order)
            delays += ("L" in fit.params) != bool(delay)
            errors.append(
                np.sqrt(np.mean(abs((fit.frequency_response(data.f).reshape(H.shape) - H) / std) ** 2))
            )
            found = [
                name[1:] for name in fit.params if name[0] == "f" and abs(fit.params[f"zeta{name[1:]}"]) < 0.9
            ]
            for k, (natural, zeta) in (
                zip(found, pairs) if not misses[-1] and len(found) == len(pairs) else ()
            ):
                for name, truth in (
                    (f"f{k}", natural),
                    (f"zeta{k}", np.copysign(zeta, fit.params[f"zeta{k}"])),
                ):
                    low, high = fit.interval(name)
                    covered.append(low <= truth <= high)
        cover = "" if kind == "exact" else f"{np.mean(covered):.1%} of {len(covered)}"
        counts = (int(np.sum(np.sign(misses) == side)) for side in (0, -1, 1))
        row(words, *counts, delays, f"{max(errors):.2g}", cover, shown((time.process_time() - began) / count))


def points():
    heading("9 poles over 8 decades", "Points", "Poles found", "Time")
    for count in 1000, 10_000, 100_000, 1_000_000:
        f = np.geomspace(1e-2, 1e6, count)
        x = 1j * f[:, None] / [0.1, 30, 2e3, 1e5]
        H = (0.1 / (x * x + 0.05 * x + 1)).sum(axis=1) + 1 / (1 + 1j * f)
        data = symgen.FrequencyResponse(f, H * (1 + 0.01 * noise(np.random.default_rng(0), H.shape)))
        seconds, fit = timed(lambda data=data: symgen.identify(data))
        row(count, len(fit.poles), shown(seconds))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["peers", "orders", "points"])
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument(
        "--file", action="append", default=[], help="a Touchstone file; skipped if it is absent"
    )
    given = parser.parse_args()
    parts = {"peers": lambda: against(given.file), "orders": lambda: orders(given.count), "points": points}
    for part in given.parts:
        parts[part]()
