"""Random circuits, rational systems and spectra, measured by frequency. Nothing here uses symgen's numerics."""

from typing import NamedTuple

import numpy as np
from start import roots

import symgen


class Case(NamedTuple):
    label: str
    model: symgen.Model
    truth: dict
    data: object


def between(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def noisy(rng, f, H):
    """With an error in proportion to the response, a constant one, or both."""
    relative, constant = between(rng, 0.002, 0.02), between(rng, 0.002, 0.02) * np.median(abs(H))
    shares = [(1, 0), (0, 1), (1, 0.3)][rng.integers(3)]
    std = np.hypot(shares[0] * relative * abs(H), shares[1] * constant)
    return symgen.FrequencyResponse(f, H + std * (rng.normal(size=(len(f), 2)) @ [1, 1j]) / 2**0.5)


def circuit(rng):
    """A resistor, perhaps a lead's inductance, and one to three arcs, of which the slowest may have diffusion."""
    low = between(rng, 1e-3, 1)
    f = np.geomspace(low, low * 1e7, rng.integers(50, 90))
    s, size, arcs = 2j * np.pi * f, between(rng, 1e-2, 1e5), int(rng.integers(1, 4))
    rates = abs(s[0]) * 10 ** (1.5 + 4.5 * (np.arange(arcs) + rng.uniform(0.2, 0.8, arcs)) / arcs)
    truth, text, Z, nested = {}, "", 0, rng.random() < 0.4
    for k, rate in enumerate(rates, 1):
        truth[f"R{k}"] = R = size * between(rng, 0.3, 3)
        branch, value = f"R{k}", R + 0 * s
        diffusion = rng.integers(4) if k == 1 else 0
        if diffusion == 1:
            truth["W"] = R * (abs(s[0]) * between(rng, 1, 10)) ** 0.5
            branch, value = "R1 + W/sqrt(s)", value + truth["W"] / s**0.5
        elif diffusion:
            truth |= {"Rw": R * between(rng, 0.5, 3), "tau": 1 / abs(s[0]) / between(rng, 2, 8)}
            x = (truth["tau"] * s) ** 0.5
            value = value + truth["Rw"] / x * (np.tanh(x) if diffusion == 2 else 1 / np.tanh(x))
            branch = f"R1 + Rw/sqrt(tau*s) {'*/'[diffusion - 2]} tanh(sqrt(tau*s))"
        if nested and text:
            branch, value, text, Z = f"{branch} + {text}", value + Z, "", 0
        power = rng.uniform(0.65, 0.95) if rng.random() < 0.5 else 1
        truth |= {f"C{k}": 1 / R / rate**power} | ({f"n{k}": power} if power < 1 else {})
        arc = f"1/(1/({branch}) + C{k}*s{f'^n{k}' * (power < 1)})"
        text, Z = f"{text} + {arc}" if text else arc, Z + 1 / (1 / value + truth[f"C{k}"] * s**power)
    truth["R0"] = size * between(rng, 0.05, 1)
    text, Z = "R0 + " + text, Z + truth["R0"]
    if rng.random() < 0.4:
        truth["L"] = truth["R0"] / abs(s[-1]) * between(rng, 0.3, 3)
        text, Z = text + " + L*s", Z + truth["L"] * s
    return Case(text, symgen.tf(text, input=True), truth, noisy(rng, f, Z))


def rational(rng):
    """One to six poles over two decades, zeros on either side, and sometimes a delay."""
    order, centre, late = int(rng.integers(1, 7)), between(rng, 1e-2, 1e8), bool(rng.random() < 0.25)
    zeros = int(rng.integers(max(order - 2, 0), order + 1) if rng.random() < 0.7 else 0)
    poles, top = (roots(rng, n, centre * 10 ** rng.uniform(-1, 1, n), (0.01, 0.7)) for n in (order, zeros))
    top = top * (-1 if rng.random() < 0.25 else 1)
    points = rng.integers(100, 800)
    w = centre * (np.geomspace(0.03, 30, points) if rng.random() < 0.6 else np.linspace(0.02, 15, points))
    a, c = np.poly(poles).real, np.atleast_1d(np.poly(top).real)
    c = c * rng.choice([-1, 1]) * between(rng, 1e-3, 1e3) * a[-1] / c[-1]
    truth = {f"a{k}": x for k, x in enumerate(a[:0:-1])} | {f"c{k}": x for k, x in enumerate(c[::-1])}
    truth |= {"L": between(rng, 1, 30) / w[-1]} if late else {}
    H = np.polyval(c, 1j * w) / np.polyval(a, 1j * w) * np.exp(-1j * w * truth.get("L", 0))
    model = symgen.tf(poles=order, zeros=zeros, input=True, delay=late)
    return Case(f"{order} poles, {zeros} zeros{', delay' * late}", model, truth, noisy(rng, w / 2 / np.pi, H))


def spectrum(rng):
    """One to three thermal peaks over a floor, with 1 to 100 averages."""
    count, top, averages = int(rng.integers(1, 4)), between(rng, 1, 1e6), int(between(rng, 1, 100))
    f = np.linspace(0, top, rng.integers(1000, 8000))[1:]
    s, truth, level = 2j * np.pi * f, {}, between(rng, 1e-24, 1)
    density = np.full(len(f), level)
    for k in range(1, count + 1):
        wn, zeta = abs(s[-1]) * 0.8 * (k - rng.uniform(0, 0.7)) / count, between(rng, 0.005, 0.1)
        shape = (level * between(rng, 30, 3000) * zeta * wn / 2) ** 0.5
        density += 8 * zeta / wn * abs(shape * wn**2 / (s * s + 2 * zeta * wn * s + wn**2)) ** 2
        truth |= {f"wn{k}": wn, f"zeta{k}": zeta, f"shape{k}_1": shape}
    density *= rng.gamma(averages, 1 / averages, len(f))
    data = symgen.Spectrum(f, density, averages if rng.random() < 0.5 else None)
    return Case(f"{count} peaks", symgen.modal(count), truth | {"R1": level * top}, data)
