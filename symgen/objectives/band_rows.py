"""One run's lines as the rows of a regression, and the fixed shapes that take up whatever leaks into its bands."""

import math
from functools import cached_property

import numpy as np

from symgen.lti.bins import TERMS, Bins, cholesky, power
from symgen.lti.lines import Lines

NODES = np.sqrt([0.6, 0, 0.6]) * [-1, 0, 1]  # Gauss's, in a bin
WEIGHTS = np.array([5, 8, 5]) / 18
LAGRANGE = np.linalg.inv(NODES[:, None] ** np.arange(TERMS))  # from values at the nodes to coefficients
STANDS_OUT = 30  # times the power at a band's edge, for a tone beyond it
MOST_TONES = 3  # beyond each edge
MOST_SHAPES = 96


class Rows:
    """A cell is one line, or a wide bin. A bin has three nodes, and a few rows with the same sums as its lines.

    Along each of those last axes the lines come first.
    """

    def __init__(self, bins: Bins) -> None:
        self.bins, self.run, q = bins, bins.run, bins.regressors
        lines, wide = bins.chosen(bins.narrow).lines(), bins.chosen(~bins.narrow)
        factor, single = cholesky(wide.gram).transpose(1, 2, 0), lines / self.run.duration
        self.lines, self._shape = len(lines), factor.shape[1:]
        self.f = np.concatenate([single, wide.frequency()])  # by cell
        self.counts = np.concatenate([np.ones(len(lines)), wide.width])
        self.nodes = np.concatenate([single, wide.frequency(NODES[:, None]).ravel()])
        self.cell = np.concatenate(
            [np.arange(len(lines)), len(lines) + np.indices(self._shape)[1].ravel()]
        )  # by row
        self.y = self._joined(self.run.Y[:, lines], factor[q:])
        self._drives = np.vstack([self.run.U[:, lines], np.ones(len(lines))])
        self._taps = np.einsum("tn,tdrb->dnrb", LAGRANGE, factor[:q].reshape(TERMS, q // TERMS, *self._shape))

    @staticmethod
    def _joined(lines: np.ndarray, bins: np.ndarray) -> np.ndarray:
        return np.concatenate([lines, bins.reshape(*bins.shape[:-2], math.prod(bins.shape[-2:]))], -1)

    def _parts(self, values: np.ndarray, each: int) -> tuple[np.ndarray, np.ndarray]:
        return values[..., : self.lines], values[..., self.lines :].reshape(
            *values.shape[:-1], each, self._shape[1]
        )

    def spread(self, values: np.ndarray, drive: int = -1) -> np.ndarray:
        """From nodes to rows: a response to one input or, by default, a shape of the ends."""
        lines, bins = self._parts(values, TERMS)
        rows = sum(bins[..., k, None, :] * taps for k, taps in enumerate(self._taps[drive]))
        return self._joined(lines * self._drives[drive], np.asarray(rows))

    def gathered(self, values: np.ndarray) -> np.ndarray:
        """The transpose of `spread` for the ends."""
        lines, bins = self._parts(values, self._shape[0])
        return self._joined(lines, (bins[..., None, :, :] * self._taps[-1]).sum(-2))

    def mean(self, values: np.ndarray) -> np.ndarray:
        """From nodes to cells."""
        lines, bins = self._parts(values, TERMS)
        return np.concatenate([lines, WEIGHTS @ bins], -1)

    def total(self, values: np.ndarray) -> np.ndarray:
        """From rows to cells."""
        lines, bins = self._parts(values, self._shape[0])
        return np.concatenate([lines, bins.sum(-2)], -1)

    @cached_property
    def levels(self) -> np.ndarray:
        """Each output's mean power on a line."""
        return power(self.y).sum(1) / self.run.size

    def polynomials(self, terms: int) -> np.ndarray:
        """At the nodes: Chebyshev's across the bands, times 1 and times j."""
        low, high = self.nodes.min(), self.nodes.max()
        real = np.polynomial.chebyshev.chebvander((2 * self.nodes - low - high) / (high - low), terms - 1).T
        return (real[:, None] * np.array([[1], [1j]])).reshape(2 * terms, -1)

    def remainder(self, delay: float, poles: np.ndarray, tones: list[float]) -> np.ndarray:
        """(shapes, rows), orthonormal under real coefficients: the ends of all that the model's states lack.

        That is drift, tones outside the bands, real `poles`, inputs still within a `delay`, and a smooth rest.
        """
        run, z = self.run, np.exp(-2j * np.pi * self.run.dt * self.nodes)
        first, end = run.spans[0][0], run.spans[-1][1]
        terms = 1 + sum(run.size >= least for least in (32, 128, 1024))
        terms += math.ceil(1.6 * delay * (end - first) / run.duration)
        drift = [(1 - z) ** -(k + 1) for k in range(min(first // 2, terms, 3) * (end > 1.5 * first))]
        shapes = drift + [1 / (1 - z * math.exp(pole * run.dt)) for pole in poles]
        for order in (1, 2):
            for tone in tones:
                up, down = ((1 - z * np.exp(side * math.tau * tone * run.dt)) ** -order for side in (1j, -1j))
                shapes += [up + down, 1j * (up - down)]
        most = min(run.size // 2, MOST_SHAPES)
        smooth = self.polynomials(min(terms, most // 2)) * np.exp(-1j * np.pi * delay * self.nodes)
        columns = self.spread(np.array([*smooth[:2], *shapes, *smooth[2:]][:most]))
        return np.ascontiguousarray(np.linalg.qr(columns.view(float).T)[0].T).view(complex)


def _beyond(run: Lines, edge: int, stop: int, level: np.ndarray, noise: np.ndarray) -> list[float]:
    """The tones between a band's last line and the line `stop`."""
    low, high = (edge + 1, stop) if stop > edge else (stop + 1, edge)
    found: list[float] = []
    for Y, total, quiet in zip(run.Y, level, noise):
        k = low + np.flatnonzero(power(Y[low:high]) > STANDS_OUT * total)
        k = k[(abs(Y[k]) >= abs(Y[k + 1])) & (abs(Y[k]) >= abs(Y[k - 1]))]
        leak = power(Y[k] / (np.pi * (k - edge))) / quiet
        while len(found) < MOST_TONES:
            for tone in found:
                leak[abs(k - tone) < 1 + 0.2 * abs(tone - edge)] = 0
            if leak.max(initial=0) < 0.05:
                break
            before, peak, after = Y[(line := k[leak.argmax()]) - 1 : line + 2]
            found.append(line + np.clip(((before - after) / (2 * peak - before - after)).real, -0.5, 0.5))
    return found


def tones(bins: Bins) -> list[float]:
    """The frequencies of peaks outside the bands that are strong enough to leak into them."""
    run, noise = bins.run, bins.noise()[0]
    levels = bins.gram.diagonal(axis1=1, axis2=2).real[:, bins.regressors :] / bins.width[:, None]
    limits = [1, *(line for span in run.spans for line in span), run.Y.shape[1] - 1]
    found: list[float] = []
    for k, (first, end) in enumerate(run.spans):
        for edge, stop in ((first, limits[2 * k] - (k > 0)), (end - 1, limits[2 * k + 3])):
            at = bins.first.searchsorted(edge, "right") - 1
            level = np.minimum(levels[at], np.median(levels[max(at - 8, 0) : at + 9], 0))
            if (stop > edge) == (edge > first):
                new = _beyond(run, edge, stop, level, noise[at])
                found += [line for line in new if all(abs(line - other) > 1 for other in found)]
    return [line / run.duration for line in found]
