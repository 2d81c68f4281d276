"""Vector fitting of equations Y = G U in frequency, and sets of poles.

Poles are in radians per sample. The fit itself runs in the bilinear variable 2 tanh(s/2), in which a sampled
system is rational.
"""

import cmath
import math
from typing import NamedTuple

import numpy as np

from symgen.kernel.start import VectorFitter

Poles = list[complex]  # a pair is listed once, with a positive imaginary part
FASTEST = 6.0


def order_of(poles: Poles) -> int:
    return sum(2 if pole.imag else 1 for pole in poles)


def mirrored(poles: Poles) -> Poles:
    """All in the left half-plane."""
    return [complex(-abs(pole.real), pole.imag) for pole in poles]


def trimmed(poles: Poles, order: int) -> Poles:
    """The first poles, up to this order. A pair that does not fit leaves one real pole."""
    kept = []
    for pole in poles:
        if order > 0:
            kept.append(complex(-abs(pole)) if pole.imag and order == 1 else pole)
            order -= 2 if pole.imag else 1
    return kept


def spread(order: int, slowest: float, fastest: float) -> Poles:
    """Damped pairs at even steps in the logarithm of frequency."""
    count = (order + 1) // 2
    sizes = (slowest * (fastest / slowest) ** ((k + 0.5) / count) for k in range(count))
    return trimmed([size * (-0.3 + 1j) for size in sizes][::-1], order)


def _bilinear(poles: Poles) -> list[complex]:
    result = []
    for pole in poles:
        v = 2 * cmath.tanh(complex(pole.real or -1e-9, min(pole.imag, 3.1)) / 2)
        result += [v, v.conjugate()] if pole.imag and v.imag else [complex(v.real)] * order_of([pole])
    return result


def _continuous(v: complex) -> complex:
    """A pole on the negative axis of z has no continuous twin, and counts as a fast one."""
    s = cmath.log((2 + v) / (2 - v + 1e-12) + 1e-12)
    if not v.imag and abs(v) > 2:
        return complex(-min(max(-s.real, 2), FASTEST))
    return complex(max(s.real, -FASTEST), s.imag if v.imag else 0)


class Rational(NamedTuple):
    cost: float  # the sum of the logarithms of `squares`
    poles: Poles
    response: np.ndarray  # (outputs, inputs, rows)
    squares: np.ndarray  # each output's weighted residual


class Equations:
    """U is (inputs, rows), and Y and `weight` are (outputs, rows). `angles` are in radians per sample."""

    def __init__(self, angles: np.ndarray, U: np.ndarray, Y: np.ndarray, weight: np.ndarray) -> None:
        self.angles, self.U, self.Y, self.weight = angles, U, Y, weight
        self._fitter = VectorFitter(2 * np.tan(angles / 2), U, Y, weight)

    def fit(self, poles: Poles, rounds: int = 12, stable: bool = True) -> Rational:
        """Start from these poles. With no rounds they stay, and only the numerators are fitted."""
        cost, response, squares = self._fitter(v := np.array(_bilinear(poles), complex), rounds, stable)
        if rounds and cost < math.inf:
            poles = [_continuous(pole) for pole in v.tolist() if pole.imag >= 0]
        return Rational(cost, poles, response, squares)

    def fit_order(self, order: int, stable: bool = True) -> Rational:
        return self.fit(spread(order, 3 * float(self.angles[0]), 2.0), 8 + 2 * order, stable)

    def pruned(self, fit: Rational, order: int, stable: bool = True) -> Rational:
        """Drop the poles that matter least, one at a time, down to this order."""
        while (excess := order_of(fit.poles) - order) > 0:
            trials = []
            for k, pole in enumerate(fit.poles):
                others = fit.poles[:k] + fit.poles[k + 1 :]
                trials.append(self.fit(trimmed([*others, pole], order) if excess == 1 else others, 2, stable))
            fit = min(trials, key=lambda trial: trial.cost)
        return self.fit(fit.poles, 6, stable)
