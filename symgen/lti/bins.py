"""Fourier lines, summed in bins that are no wider than the features in them."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from symgen.lti.lines import Lines, fewest_lines

TERMS = 3  # of the polynomials that stand for the responses and the ends within a bin
MOST_BINS = 768
CHUNK = 1 << 14  # lines at a time, which stay in the cache
RIDGE = 1e-13


def cross_spectra(signals: np.ndarray, inputs: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    """(signals, inputs, bands), from rows of lines. `firsts` has the line at which each band begins."""
    if len(signals) * len(inputs) * signals.shape[1] < 1000 * len(firsts):
        return np.add.reduceat(signals[:, None] * inputs.conj(), firsts, 2)
    parts = map(slice, firsts, [*firsts[1:], None])
    return np.stack([signals[:, part] @ inputs[:, part].conj().T for part in parts], 2)


def cholesky(gram: np.ndarray) -> np.ndarray:
    """Of a stack of matrices that may be singular."""
    diagonal = RIDGE * gram.diagonal(axis1=-2, axis2=-1).real + 1e-280
    return np.linalg.cholesky(gram + diagonal[..., None] * np.eye(gram.shape[-1]))


def power(values: np.ndarray) -> np.ndarray:
    return values.real**2 + values.imag**2


def terms_at(run: Lines, lines: np.ndarray, place: np.ndarray) -> np.ndarray:
    """The inputs and a 1 for the ends, times each power of the place in a bin, then the outputs."""
    drives = len(run.U) + 1
    terms = np.empty((TERMS * drives + len(run.Y), *lines.shape), complex)
    terms[: drives - 1], terms[drives - 1], terms[TERMS * drives :] = (
        run.U.take(lines, 1),
        1,
        run.Y.take(lines, 1),
    )
    for k in range(drives, TERMS * drives, drives):
        np.multiply(terms[k - drives : k], place, out=terms[k : k + drives])
    return terms


def _sums(run: Lines, first: np.ndarray, count: np.ndarray) -> np.ndarray:
    parts = []
    for chunk in np.split(np.arange(len(first)), 1 + np.flatnonzero(np.diff(count.cumsum() // CHUNK))):
        n = count[chunk]
        firsts, index = n.cumsum() - n, np.arange(n.sum())
        place = (index - np.repeat(firsts + (n - 1) / 2, n)) * np.repeat(2 / n, n)
        terms = terms_at(run, index + np.repeat(first[chunk] - firsts, n), place)
        parts.append(cross_spectra(terms, terms, firsts).transpose(2, 0, 1))
    return np.concatenate(parts)


class Bins(NamedTuple):
    """A run's lines in bins, with all that a fit needs of them if responses and ends are quadratic in each.

    The place in a bin runs from -1 to 1.
    """

    run: Lines
    first: np.ndarray
    width: np.ndarray
    gram: np.ndarray  # (bins, terms, terms): the sums of the products of `terms_at`

    @property
    def regressors(self) -> int:
        return TERMS * (len(self.run.U) + 1)

    @property
    def narrow(self) -> np.ndarray:
        """The bins that cannot be split."""
        return self.width < 2 * fewest_lines(len(self.run.U))

    def frequency(self, place: np.ndarray | float = 0.0) -> np.ndarray:
        """With the bins along the last axis."""
        return (self.first + (self.width - 1 + place * self.width) / 2) / self.run.duration

    def chosen(self, which: np.ndarray) -> "Bins":
        return Bins(self.run, self.first[which], self.width[which], self.gram[which])

    def lines(self) -> np.ndarray:
        return np.arange(self.width.sum()) + np.repeat(
            self.first - self.width.cumsum() + self.width, self.width
        )

    def noise(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The variance that the polynomials leave, (bins, outputs); its averages; what their last terms explain."""
        q, freedom = self.regressors, np.maximum(self.width - self.regressors, 1)
        parts = power(cholesky(self.gram)[:, q:])
        return parts[..., q:].sum(2) / freedom[:, None], freedom, parts[..., q - q // TERMS : q].sum(2)

    def rough(self) -> np.ndarray:
        """Where a response or the ends bend, or the noise's level changes, beyond chance and enough to matter."""
        (noise, freedom, bend), drives = self.noise(), len(self.run.U) + 1
        total = self.gram.diagonal(axis1=1, axis2=2).real[:, self.regressors :]
        bent = ((bend > (2 * drives + 8) * noise) & (bend > 1e-9 * total)).any(1)
        steps, spread = np.diff(np.log(noise), axis=0), 1 / freedom[:, None]
        jumps = (steps**2 > np.maximum(16 * (spread[1:] + spread[:-1]), 0.2**2)).any(1)
        peaks = (np.diff(steps, axis=0) ** 2 > 16 * (spread[2:] + 4 * spread[1:-1] + spread[:-2]) + 1e-3).any(
            1
        )
        bent[1:] |= jumps
        bent[:-1] |= jumps
        bent[1:-1] |= peaks
        return bent

    def refined(self, coarse: Callable[["Bins"], np.ndarray], most: int) -> "Bins":
        """Split the bins that are `coarse` until none is, or there are `most`. The strongest go first."""
        bins = self
        while (
            len(split := np.flatnonzero(coarse(bins) & ~bins.narrow)) and (room := most - len(bins.first)) > 2
        ):
            split = split[np.argsort(-bins.gram[split, -1, -1].real / bins.width[split])[: room // 3]]
            parts = np.minimum(bins.width[split] // fewest_lines(len(bins.run.U)), 4)[:, None]
            edges = (
                bins.first[split, None] + bins.width[split, None] * np.minimum(np.arange(5), parts) // parts
            )
            first, width = edges[:, :-1][np.diff(edges) > 0], np.diff(edges)[np.diff(edges) > 0]
            new = first, width, _sums(bins.run, first, width)
            joined = [np.concatenate([np.delete(old, split, 0), more]) for old, more in zip(bins[1:], new)]
            bins = Bins(bins.run, *joined).chosen(joined[0].argsort())
        return bins


def binned(runs: Sequence[Lines]) -> list[Bins]:
    """Bins no wider than the features in them."""
    total, result = sum(run.size for run in runs), []
    for run in runs:
        fewest, firsts, widths = fewest_lines(len(run.U)), [], []
        widest = int(min(total / 48, 6 * math.sqrt(total), run.size / 8))
        for first, end in run.spans:
            while first < end:
                width = max(min(widest, first // 4), fewest)
                firsts.append(first)
                widths.append(width if end - first - width >= fewest else end - first)
                first += widths[-1]
        edges = np.array(firsts), np.array(widths)
        most = max(MOST_BINS * run.size // total, 2 * len(firsts))
        result.append(Bins(run, *edges, _sums(run, *edges)).refined(Bins.rough, most))
    return result
