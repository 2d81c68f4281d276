"""The one estimator of measured responses: Fourier lines, summed against each input in bands."""

import math
from collections.abc import Sequence

import numpy as np

from symgen.errors import DataError
from symgen.lti.bins import RIDGE, TERMS, Bins, binned, cholesky, cross_spectra, power, terms_at
from symgen.lti.lines import fewest_lines, lines_of, stepped, windowed_power
from symgen.mdb import Record
from symgen.mdb.frequency import Bands, FrequencyResponse, Spectrum

MOST_POINTS = 4096
CLEAR = 64  # a value's square over its variance, which chance does not reach


def response_in_bands(Y: np.ndarray, U: np.ndarray, firsts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Least squares in each band: the response, (bands, outputs, inputs), and its variance under unit noise."""
    scale = np.maximum(np.abs(U).max(axis=1, keepdims=True), 1e-300)
    sums = cross_spectra(np.vstack([U / scale, Y]), U / scale, firsts).transpose(2, 0, 1)
    power = sums[:, : len(U)]
    ridge = np.eye(len(U)) * (1e-14 * np.trace(power, axis1=1, axis2=2)[:, None, None] + 1e-200)
    inverse = np.linalg.inv(power + ridge)
    return sums[:, len(U) :] @ inverse / scale.T, abs(inverse.diagonal(axis1=1, axis2=2)) / scale.T**2


def hold_response(angles: np.ndarray, linear: bool) -> np.ndarray:
    """What a hold does to an input, at frequencies in radians per sample."""
    half = angles / 2
    sinc = np.sin(half) / half
    return sinc * (sinc + 0j if linear else np.exp(-1j * half))


def _nodes(bins: Bins) -> np.ndarray:
    """(bins, 3): Gauss's nodes under the inputs' power, which fall on the excited lines if those are few."""
    drives = len(bins.run.U) + 1
    sums = bins.gram[:, : TERMS * drives, : TERMS * drives].real.reshape(-1, TERMS, drives, TERMS, drives)
    each = np.einsum("bikjk->bkij", sums)
    each = each / (each[..., :1, :1] + 1e-300)
    moments = each[:, :-1].sum(1) + 1e-9 * each[:, -1]
    # The fifth moment is not among the sums. That of a line at the centroid stands in for it.
    shifted = np.concatenate([moments[:, 1:], moments[:, 2:, [1, 2, 2]]], 1)
    inverse = np.linalg.inv(cholesky(moments))
    jacobi = inverse @ shifted @ inverse.mT
    jacobi[:, 2, 2] = jacobi[:, 0, 0]
    return np.linalg.eigvalsh(jacobi).clip(1 / bins.width[:, None] - 1, 1 - 1 / bins.width[:, None])


Points = tuple[np.ndarray, np.ndarray, np.ndarray]  # frequencies, values, and their variances or averages


def _polynomial(bins: Bins) -> Points:
    """The local polynomial method. The ends are fitted only where they show, as a lone pulse resembles them."""
    inputs, q = len(bins.run.U), bins.regressors
    ends, p = np.arange(inputs, q, inputs + 1), q - TERMS
    order = np.concatenate([np.delete(np.arange(q), ends), ends, np.arange(q, bins.gram.shape[1])])
    factor = cholesky(bins.gram[:, order][..., order])
    explained, left = power(factor[:, q:, p:q]).sum(2), power(factor[:, q:, q:]).sum(2)
    shown = explained * (bins.width - q)[:, None] > 3 * TERMS * left
    noise = (left + explained * ~shown) / (bins.width[:, None] - p - TERMS * shown)
    few = bins.narrow[1:-1]  # these borrow from their neighbours
    noise[1:-1][few] = np.maximum(noise[1:-1], np.sqrt(noise[2:] * noise[:-2]))[few]
    place = _nodes(bins)
    inverse = np.linalg.inv(factor[:, :q, :q])[..., :p].reshape(-1, q, TERMS, inputs)
    taps = np.einsum("bqti,bnt->bnqi", inverse, place[..., None] ** np.arange(TERMS))
    used = ((np.arange(q) < p) | shown[..., None])[:, None]
    parts = (factor[:, None, q:, :q] * used) @ taps, (noise[:, None, :, None] * used) @ power(taps)
    response, variance = (part.reshape(-1, *part.shape[2:]) for part in parts)
    return bins.frequency(place.T).T.ravel(), response, variance


def _rational(bins: Bins) -> Points:
    """The local rational method, with two poles, at every line of bins that a resonance may lie within."""
    run, q, width = bins.run, bins.regressors, bins.width[:, None]
    index = np.arange(width.max())
    inside, place, lines = index < width, (2 * index + 1) / width - 1, bins.first[:, None] + index % width
    terms = np.moveaxis(terms_at(run, lines, place) * inside, 0, -1)
    powers = place[..., None] ** np.arange(TERMS)
    Y = np.moveaxis(terms[..., q:], -1, 0)[..., None]
    regressors = np.concatenate([np.broadcast_to(terms[..., :q], (*Y.shape[:3], q)), -Y * powers[..., 1:]], 3)
    inverse = np.linalg.inv(cholesky(regressors.conj().mT @ regressors)).conj().mT
    solution = inverse @ ((regressors @ inverse).conj().mT @ Y)
    noise = power(Y - regressors @ solution).sum(2, keepdims=True) / (width - q - 2)[..., None]
    below = 1 + powers[..., 1:] @ solution[..., q:, :]
    response = powers @ solution[..., :q, 0].reshape(*Y.shape[:2], TERMS, -1)[..., :-1] / below
    rows = inverse[..., :q, :].reshape(*Y.shape[:2], TERMS, -1, q + 2)[..., :-1, :]
    taps = np.einsum("blt,obtik->oblik", powers, rows)
    taps -= response[..., None] * (powers[..., 1:] @ inverse[..., q:, :])[..., None, :]
    # The lines of a bin share four or so coefficients, so each counts for less than one point.
    variance = noise * power(taps).sum(-1) / power(below) * (width / 4)[..., None]
    return (
        lines[inside] / run.duration,
        response[:, inside].swapaxes(0, 1),
        variance[:, inside].swapaxes(0, 1),
    )


def _responses(bins: Bins, held: Sequence[bool]) -> list[Points]:
    bins = bins.chosen(bins.width > bins.regressors)
    if not len(bins.first):
        return []
    sharp = bins.narrow & bins.rough() & (bins.width > bins.regressors + 3)
    parts = [fit(bins.chosen(at)) for fit, at in ((_polynomial, ~sharp), (_rational, sharp)) if at.any()]
    holds = [
        np.where(held, hold_response(math.tau * bins.run.dt * f[:, None, None], False), 1) for f, *_ in parts
    ]
    return [(f, H / hold, variance / power(hold)) for (f, H, variance), hold in zip(parts, holds)]


def _densities(bins: Bins) -> list[Points]:
    """What the local polynomials leave of the outputs. A narrow bin gives a point for each line."""
    run, single = bins.run, bins.narrow
    single = single if bins.width[single].sum() < MOST_POINTS / 4 else single & bins.rough()
    (noise, freedom, _), k = bins.noise(), bins.chosen(single).lines()
    return [
        (bins.frequency()[~single], 2 * run.dt * noise[~single], freedom[~single]),
        (k / run.duration, 2 * run.dt * windowed_power(run.Y, k).T, np.full(len(k), 18 / 35)),
    ]


def _merged(f: np.ndarray, values: np.ndarray, weights: np.ndarray) -> Points:
    """Weighted means of neighbours, if the points are too many."""
    order, firsts = f.argsort(kind="stable"), np.arange(0, len(f), -(-len(f) // MOST_POINTS))
    share = weights.reshape(len(f), -1).sum(1)
    parts = f * share, share, values * weights, weights
    f, share, values, weights = (np.add.reduceat(part[order], firsts) for part in parts)
    return f / share, values / weights, weights


def _excited(f: np.ndarray, values: np.ndarray, variances: np.ndarray) -> Points:
    """Without the values where an input has no power: their errors dwarf the response where it is well measured."""
    sizes = power(values) + 1e-300
    clarity = np.minimum(sizes / (variances + 1e-300), 1e12)
    typical = np.exp((clarity * np.log(sizes)).sum(0) / clarity.sum(0))
    empty = (clarity < CLEAR) & (variances > typical / 4) & (clarity.max(0) > CLEAR)
    kept = ~empty.all((1, 2))
    return f[kept], np.where(empty, 0, values)[kept], variances[kept]


def from_bins(runs: Sequence[Bins], record: Record, held: Sequence[bool]) -> FrequencyResponse | Spectrum:
    """`record` gives the names, and `held` says for each input whether to divide out a hold."""
    parts = [
        part for bins in runs for part in (_responses(bins, held) if record.inputs else _densities(bins))
    ]
    if not parts:
        raise DataError(f"each band is too narrow: one needs {fewest_lines(record.inputs)} Fourier lines")
    f, values, errors = map(np.concatenate, zip(*parts))
    result: FrequencyResponse | Spectrum
    if record.inputs:
        f, values, errors = _excited(f, values, errors)
        f, values, weights = _merged(f, values, 1 / (errors + RIDGE**2 * power(values)).clip(1e-150, 1e150))
        result = FrequencyResponse(
            f, values, weights**-0.5, names=record.names, input_names=record.input_names
        )
    else:
        f, values, weights = _merged(f, values, errors[:, None])
        result = Spectrum(f, values, weights[:, 0], names=record.names)
    result.time_unit, result.source = record.time_unit, record.source
    return result


def measured(
    records: Sequence[Record], bands: Bands, hold: str | None = None
) -> FrequencyResponse | Spectrum:
    """The response to the inputs, with its errors, or else the outputs' spectra; free of the records' ends.

    A hold is divided out if `hold` is "zoh" or, with none given, if that input moves in steps.
    """
    columns = () if records[0].u is None else records[0].u.T
    held = [stepped(u) if hold in (None, "auto") else hold == "zoh" for u in columns]
    return from_bins(binned(lines_of(records, bands)[0]), records[0], held)
