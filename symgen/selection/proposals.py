"""Proposals for the poles and the delay of responses."""

import math

import numpy as np

from symgen.lti.fractions import Fractions
from symgen.objectives.projection import Responses, orthonormal

MOST_BINS = 1 << 16


def _relocation(responses: Responses, fractions: Fractions, stable: bool) -> tuple[float, Fractions]:
    """The criterion at these poles, and the next ones by relaxed vector fitting.

    Those are the zeros of the sigma, a combination of 1 and the poles' terms, that makes sigma H most nearly a
    combination of the terms.
    """
    terms, order = fractions.terms(responses.s), fractions.order
    sigma = np.vstack([terms[:order], np.ones(len(responses.s))])
    size = np.linalg.norm(responses.weighted, axis=0)
    back = orthonormal((sigma * size).view(float))[1]
    sigma, left, squares = (back @ sigma.view(float)).view(complex), np.eye(order + 1), 0.0
    for each in responses.solved(fractions, terms):
        squares += np.vdot(each.residuals, each.residuals)
        for data in each.data.view(complex).swapaxes(0, 1):
            inside = (each.Q @ (data[:, None] * sigma).view(float).mT).reshape(-1, order + 1)
            left -= inside.T @ inside
    values, vectors = np.linalg.eigh(left)
    sigma = vectors @ (sigma.real.sum(axis=1) @ vectors / np.maximum(values, 1e-14)) @ back
    A, b = fractions.realisation()
    direct = math.copysign(max(abs(sigma[-1]), 1e-12 * abs(sigma).max()), sigma[-1])
    zeros = np.linalg.eigvals(A - np.outer(b, sigma[:-1] / direct))
    zeros = zeros[zeros.imag >= 0] - 1e-12 * responses.lowest
    moved = fractions.with_poles(-abs(zeros.real) + 1j * zeros.imag if stable else zeros)
    return responses.value(squares), responses.confined(moved)


def relocated(responses: Responses, fractions: Fractions, stable: bool, rounds: int = 5) -> Fractions:
    """The best poles that some rounds of vector fitting pass through."""
    best = fractions = responses.confined(fractions)
    least = last = math.inf
    for _ in range(rounds + 1 if fractions.order else 0):
        value, moved = _relocation(responses, fractions, stable)
        if value < least:
            best, least = fractions, value
        if abs(last - value) < 0.05 * responses.count:
            break
        fractions, last = moved, value
    return best


class _Elimination:
    """The linear fit at fixed poles, from which sections are taken away one by one."""

    def __init__(self, responses: Responses, fractions: Fractions) -> None:
        parts = [
            (each.T.mT @ each.T, each.coefficients, np.vdot(each.residuals, each.residuals))
            for each in responses.solved(fractions, fractions.terms(responses.s))
        ]
        inverses, coefficients, squares = zip(*parts)
        self.inverse, self.coefficients = np.vstack(inverses), np.vstack(coefficients)
        self.variance = responses.variance(sum(squares))
        self.first = np.arange(fractions.order - len(fractions.natural))
        self.paired = self.first >= len(fractions.rates)
        self.second = self.first + self.paired * len(fractions.natural)

    def worth(self) -> np.ndarray:
        """By section, the nats that its removal would cost for each term."""
        a, b, inverse = self.first, self.second, self.inverse[:, None]
        x, y, lean = (
            self.coefficients[..., a],
            self.coefficients[..., b],
            inverse[..., a, b] / inverse[..., a, a],
        )
        rest = (y - lean * x) ** 2 / abs(inverse[..., b, b] - lean * inverse[..., a, b])
        squares = x**2 / abs(inverse[..., a, a]) + np.where(self.paired, rest, 0)
        return np.nan_to_num(squares.sum(axis=(0, 1)) / self.variance / 2 / (1 + self.paired), nan=np.inf)

    def remove(self, section: int) -> None:
        for row in {self.first[section], self.second[section]}:
            share = self.inverse[:, row : row + 1] / self.inverse[:, row, row, None, None]
            self.coefficients = self.coefficients - self.coefficients[..., row, None] * share
            self.inverse = self.inverse - self.inverse[..., row, None] * share


def worth(responses: Responses, fractions: Fractions) -> np.ndarray:
    return _Elimination(responses, fractions).worth()


def skimmed(responses: Responses, fractions: Fractions, colour: float = 1.0) -> Fractions:
    """Without the sections that do not earn their price in BIC, even if the others stay where they are."""
    fit, price = _Elimination(responses, fractions), (len(responses.H) + 1) * math.log(responses.count) / 2
    kept = np.ones(len(fit.first), bool)
    while (costs := np.where(kept, fit.worth(), np.inf)).min(initial=np.inf) < colour * price:
        fit.remove(section := int(costs.argmin()))
        kept[section] = False
    return fractions.only(kept)


def at_peaks(s: np.ndarray, residuals: np.ndarray, count: int) -> list[complex]:
    """Resonances that cover the runs of frequencies, of any length, where weighted residuals add up most."""
    sums, omega, runs = np.cumsum(np.pad(residuals, [(0, 0), (1, 0)]), axis=1), s.imag, []
    for length in (2**k for k in range(max(len(s) // 2, 1).bit_length())):
        firsts = np.arange(0, len(s) - length + 1, max(length // 2, 1))
        power = (abs(sums[:, firsts + length] - sums[:, firsts]) ** 2).sum(axis=0) / length
        runs.append([power, firsts, firsts + length])
    (power, firsts, ends), poles = np.hstack(runs), []
    for _ in range(count):
        first, end = int(firsts[best := power.argmax()]), int(ends[best])
        low, high = omega[max(first - 1, 0)], omega[min(end, len(s) - 1)]
        centre = omega[(first + end) // 2] or high / 2 or omega[-1] / 2
        poles.append(complex(-min(max((high - low) / 4, 1e-9 * centre), centre), centre))
        power[(firsts < end) & (ends > first)] *= 0.1 / count
    return poles


def arrival(s: np.ndarray, H: np.ndarray) -> float:
    """The earliest time at which a response, reduced to its phase, has the peak of its impulse response."""
    omega = s.imag - s.imag[0]
    steps = np.gradient(omega)
    longest = min(np.pi / np.median(steps[steps > 0]), MOST_BINS / 16 / omega[-1])
    longest = min(longest, 8 * len(s) / omega[-1])
    bins = np.rint(omega * longest * 2).astype(int)  # which errs by a quarter of a radian at most
    size = 1 << int(16 * bins[-1]).bit_length()
    times, found = np.arange(size) * 4 * np.pi * longest / size, []
    for row in np.exp(1j * np.angle(H)) * (H != 0):
        # Where neighbouring points turn by unrelated angles, the phase is noise.
        coherence = abs(np.convolve(row[1:] * row[:-1].conj(), np.ones(10) / 10)[4:-4])
        row *= steps * np.maximum(coherence - 0.5, 0) ** 2
        lines = np.bincount(bins, row.real) + 1j * np.bincount(bins, row.imag)
        found.append(times[abs(np.fft.ifft(lines, size)[times <= longest]).argmax()])
    return float(min(found))
