"""Partial fractions with real coefficients, which responses with common poles are combinations of."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

HIGHEST_POWER = 2  # of s, and of 1/s
CLOSE = 2.0  # two real poles within this ratio stay one pair, which is smooth where they meet


class Fractions(NamedTuple):
    """The terms 1/(1 + s/rate), then 1/q and x/q with x = s/natural and q = x^2 + 2 damping x + 1, then s^power.

    A negative rate or damping is unstable. `delay` multiplies the whole sum, and is None if there is none.
    """

    rates: np.ndarray = np.empty(0)
    natural: np.ndarray = np.empty(0)
    damping: np.ndarray = np.empty(0)
    powers: tuple[int, ...] = ()
    delay: float | None = None

    @property
    def order(self) -> int:
        return len(self.rates) + 2 * len(self.natural)

    @property
    def size(self) -> int:
        """The number of terms."""
        return self.order + len(self.powers)

    @property
    def integrators(self) -> int:
        return -min([0, *self.powers])

    @property
    def structure(self) -> tuple[object, ...]:
        return self.order, self.powers, self.delay is None, self.stable

    @property
    def stable(self) -> bool:
        return bool((self.rates > 0).all() and (self.damping > 0).all())

    @property
    def values(self) -> np.ndarray:
        """All that enters nonlinearly."""
        return np.concatenate(
            [self.rates, self.natural, self.damping, [] if self.delay is None else [self.delay]]
        )

    def at(self, values: np.ndarray) -> "Fractions":
        """The same structure with other `values`."""
        reals, middle = len(self.rates), self.order - len(self.natural)
        delay = None if self.delay is None else float(values[self.order])
        return Fractions(
            values[:reals], values[reals:middle], values[middle : self.order], self.powers, delay
        )

    @property
    def poles(self) -> np.ndarray:
        """A complex pair is listed once, with a positive imaginary part."""
        spread = np.sqrt(self.damping**2 - 1 + 0j)
        first, second = self.natural * (spread - self.damping), -self.natural * (spread + self.damping)
        return np.concatenate([-self.rates, first, second[abs(self.damping) >= 1]])

    def only(self, kept: np.ndarray) -> "Fractions":
        """With the sections, which are the real poles and then the pairs, that this mask marks."""
        reals, pairs = np.split(kept, [len(self.rates)])
        return self._replace(
            rates=self.rates[reals], natural=self.natural[pairs], damping=self.damping[pairs]
        )

    def with_poles(self, poles: Iterable[complex]) -> "Fractions":
        """Listed as in `poles`. Each kind comes out slowest first."""
        poles = list(map(complex, poles))
        pairs = [(abs(pole), -pole.real / abs(pole)) for pole in poles if pole.imag]
        rates: list[float] = []
        for rate in sorted((-pole.real for pole in poles if not pole.imag), key=abs):
            if rates and 0 < rate / rates[-1] < CLOSE:
                natural = (rate * rates[-1]) ** 0.5
                pairs.append((natural, (rate + rates.pop()) / natural / 2))
            else:
                rates.append(rate)
        naturals, dampings = np.reshape(sorted(pairs), (-1, 2)).T
        return self._replace(rates=np.array(rates), natural=naturals, damping=dampings)

    def terms(self, s: np.ndarray) -> np.ndarray:
        """(size, frequencies), on the imaginary axis."""
        result, reals, pairs = np.empty((self.size, len(s)), complex), len(self.rates), len(self.natural)
        result[:reals] = 1 / (1 + s / self.rates[:, None])
        ratio = s.imag / self.natural[:, None]
        first = result[reals : reals + pairs]
        first.real, first.imag = (1 - ratio) * (1 + ratio), -2 * self.damping[:, None] * ratio
        first *= 1 / (first.real**2 + first.imag**2)
        np.multiply(first, 1j * ratio, out=result[reals + pairs : self.order])
        for row, power in zip(result[self.order :], self.powers):
            row[:] = s**power
        return result

    def squared(self, terms: np.ndarray) -> np.ndarray:
        """The poles' terms over their denominators once more. With the terms, these span all derivatives."""
        reals, middle = len(self.rates), self.order - len(self.natural)
        return terms[: self.order] * terms[np.r_[:middle, reals:middle]]

    def slopes(self, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each response's derivatives by the poles' values, as combinations of `squared` and of the terms.

        `coefficients` is (responses, size), and the results are (responses, order, order).
        """
        reals, middle, order = len(self.rates), self.order - len(self.natural), self.order
        squared, plain = np.zeros((2, len(coefficients), order, order))
        r, a, b = np.arange(reals), np.arange(reals, middle), np.arange(middle, order)
        plain[:, r, r] = coefficients[:, r] / self.rates
        squared[:, r, r] = -plain[:, r, r]
        first, second, zeta = coefficients[:, a], coefficients[:, b], self.damping
        mixed = first - 2 * zeta * second
        squared[:, b, a], squared[:, b, b], plain[:, b, a] = 2 * second, -2 * mixed, -2 * second
        squared[:, a, a] = -2 * (first - zeta * second) / self.natural
        squared[:, a, b] = -2 * (second + zeta * mixed) / self.natural
        plain[:, a, a], plain[:, a, b] = -2 * (zeta * second - first) / self.natural, second / self.natural
        return squared, plain

    def derivatives(self, coefficients: np.ndarray, terms: np.ndarray, s: np.ndarray) -> np.ndarray:
        """Of one response by `values`, without the delay's factor."""
        (squared,), (plain,) = self.slopes(coefficients[None])
        rows = (squared @ self.squared(terms).view(float) + plain @ terms[: self.order].view(float)).view(
            complex
        )
        return rows if self.delay is None else np.vstack([rows, -s * (coefficients @ terms)])

    def realisation(self) -> tuple[np.ndarray, np.ndarray]:
        """A and b, whose states are the poles' terms."""
        reals, middle, order = len(self.rates), self.order - len(self.natural), self.order
        r, a, b = np.arange(reals), np.arange(reals, middle), np.arange(middle, order)
        A = np.zeros((order, order))
        A[r, r], A[b, b] = -self.rates, -2 * self.damping * self.natural
        A[a, b], A[b, a] = self.natural, -self.natural
        return A, np.concatenate([self.rates, 0 * self.natural, self.natural])
