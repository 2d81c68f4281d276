"""Screening for the robust loss: samples that their neighbours and the model contradict count as missing."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from symgen.inference.estimate import Estimate
from symgen.kernel.paths import SMOOTH
from symgen.lti.series import critical, robust_scale
from symgen.mdb import Record

WINDOW = 15  # samples in the running median
GROSS = 6  # deviations from it at which a sample is kept out of the first fit
FALSE_ALARMS = 0.1  # the good samples of each output that are expected to be rejected, however many there are
LEAST_NOISE = 1e-5  # of the one-step variance, so that a sample can be told from its own smoothed value
SWEEPS = 12  # of screening, with one model
SUSPECT = 0.15  # a share of rejections that speaks of a misfit

Masks = list[np.ndarray]  # for each run, (samples, outputs): True where a sample is rejected


def _quantum(x: np.ndarray) -> float:
    """The finest step between the values of a signal, which rounding may have moved it by."""
    steps = np.diff(np.unique(x[np.isfinite(x)][:: len(x) // 20_000 + 1].astype(float)))
    return float(steps.min()) if len(steps) > 2 else 0.0


def gross(y: np.ndarray) -> np.ndarray:
    """Hampel's test, which needs no model. It protects the first fit, which may readmit these samples."""
    mask = np.zeros(y.shape, bool)
    for j, column in enumerate(y.T):
        rows = np.flatnonzero(np.isfinite(column))
        if len(rows) < 2 * WINDOW:
            continue
        x, half = column[rows].astype(float), WINDOW // 2
        floor = max(robust_scale(np.diff(x)), _quantum(x))
        windows = sliding_window_view(np.pad(x, half, "reflect"), WINDOW)
        for first in range(0, len(x), 1 << 16):
            part = np.sort(windows[(span := slice(first, first + (1 << 16)))], axis=1)
            scale = np.maximum((part[:, -4] - part[:, 3]) / 1.35, floor)  # from the quartiles
            mask[rows[span], j] = np.abs(x[span] - part[:, half]) > GROSS * scale
    return mask


def without(record: Record, mask: np.ndarray) -> Record:
    if not mask.any():
        return record
    kept = record[:]
    kept.y = np.where(mask, np.nan, record.y)
    return kept


def _deletion_residuals(
    estimate: Estimate, run: int, record: Record, mask: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """How far each sample lies from what the other kept samples say of it: as measured, and in deviations."""
    kernel, kept = estimate.kernel, without(record, mask)[:]
    given = 0 if record.yerr is None else np.nan_to_num(record.yerr) ** 2.0
    noise = kernel.continuous(estimate.theta, record.dt).R + given
    if kernel.facts.noises:
        ahead = estimate.replay(kept[:2000], run, 0).estimate(1).std
        if (lack := np.maximum(LEAST_NOISE * np.median(ahead, axis=0) ** 2 - noise, 0)).any():
            noise, kept.yerr = noise + lack, np.broadcast_to(np.sqrt(given + lack), mask.shape)
    replay = estimate.replay(kept, run)
    mean, deviation = (
        np.pad(a, [(replay.first, 0), (0, 0)], constant_values=np.nan) for a in replay.estimate(SMOOTH)[:2]
    )
    variance = noise + np.where(mask, 1, -1) * deviation**2  # a kept sample draws the smoother to itself
    variance, distance = np.where(variance > 0, variance, np.inf), np.abs(record.y - mean)
    return distance * np.where(mask, 1, noise / variance), distance / np.sqrt(variance)


def _worst_nearby(size: np.ndarray, reach: int) -> np.ndarray:
    """Where a sample is the largest of those within `reach` rows, in any output."""
    rows = np.pad(size.max(axis=1), reach)
    return size >= sliding_window_view(rows, 2 * reach + 1).max(axis=1)[:, None]


def screened(estimate: Estimate, records: Sequence[Record], masks: Masks) -> Masks:
    """The rejections that this model calls for.

    Under a noise model an outlier makes its neighbours look wrong too, so each sweep takes only the worst.
    """
    facts = estimate.kernel.facts
    quanta = [np.array([_quantum(column) for column in record.y.T]) for record in records]
    for _ in range(SWEEPS):
        distances, sizes = zip(
            *(_deletion_residuals(estimate, run, *pair) for run, pair in enumerate(zip(records, masks)))
        )
        limits = []
        for column in np.concatenate(sizes).T:
            seen = column[np.isfinite(column)]
            limits.append(robust_scale(seen) * critical(FALSE_ALARMS / len(seen), 0.7 * len(seen)))
        before = masks
        masks = [
            (size > limits) & (far > 2 * quantum) for size, far, quantum in zip(sizes, distances, quanta)
        ]
        for size, mask, old in zip(sizes, masks, before) if facts.noises else ():
            mask &= old | _worst_nearby(np.where(mask & ~old, size, 0), facts.states + 1)
        if all(map(np.array_equal, before, masks)):
            break
    return masks


def cleaned(estimate: Estimate, records: Sequence[Record]) -> list[Record]:
    """The records as a robust fit sees them, with NaN for what it rejects."""
    return list(map(without, records, screened(estimate, records, [gross(r.y) for r in records])))


def note(masks: Masks, kept: int) -> str:
    count = sum(int(mask.sum()) for mask in masks)
    if not count:
        return "The robust loss found no outliers."
    places = [
        f"{row}" + f" of run {run}" * (len(masks) > 1)
        for run, mask in enumerate(masks)
        for row in np.flatnonzero(mask.any(axis=1))[:6]
    ]
    share = count / (count + kept)
    return (
        f"The robust loss left out {count} of {count + kept} values ({100 * share:.2g}%) as outliers, at "
        f"sample{'s' * (len(places) > 1)} {', '.join(places[:5])}{' and others' * (len(places) > 5)}; "
        "they are NaN in fit.data."
    ) + " So many may mean that the model is wrong." * (share > SUSPECT)
