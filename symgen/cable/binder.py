"""Crosstalk between the lines of a binder, and the precoder that cancels it."""

from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np

from symgen.batch import fit_many
from symgen.cable.channel import Channel, fit_channel, on_grid
from symgen.cable.checks import not_negative
from symgen.cable.tones import LEAST_TONES, Tones, measure
from symgen.errors import DataError, FitError
from symgen.mdb import Record

QUIET = 0.01  # the most that another input may have of the excited one's variance


@dataclass(frozen=True, repr=False)
class Binder:
    """`channels[o][i]` is the path from input i to output o, or None if it is silent. `band` was excited."""

    channels: tuple[tuple[Channel | None, ...], ...]
    band: tuple[float, float]

    def __repr__(self) -> str:
        return f"<Binder of {len(self.channels)} lines, {self.band[0]:g} to {self.band[1]:g} Hz>"

    def response(self, f: Any) -> np.ndarray:
        """The channel matrix H, shaped f.shape + (outputs, inputs)."""
        f, (low, high) = not_negative(f, "f"), self.band
        if (outside := (f < low) | (f > high)).any():
            raise DataError(f"the experiments cover {low:g} to {high:g} Hz, but not {f[outside][0]:g} Hz")
        matrix = np.array([[path.response(f) if path else 0j * f for path in row] for row in self.channels])
        return np.moveaxis(matrix, (0, 1), (-2, -1))

    def precoder(self, f: Any) -> np.ndarray:
        """The zero-forcing precoder at each frequency."""
        return precoder(self.response(f))


def _square(matrices: Any, what: str) -> np.ndarray:
    array = np.asarray(matrices)
    if array.dtype.kind not in "iufc" or array.ndim < 2 or array.shape[-1] != array.shape[-2]:
        raise DataError(f"{what} must be numbers shaped (..., lines, lines), not {array.shape}")
    if not np.isfinite(array).all():
        raise DataError(f"{what} has a missing or infinite entry")
    return array


def precoder(H: Any) -> np.ndarray:
    """P = inverse(inverse(diag(H)) H) for each matrix, so that H P = diag(H)."""
    H = _square(H, "H")
    direct = H.diagonal(axis1=-2, axis2=-1)
    if (singular := (np.linalg.slogdet(H).sign == 0) | (direct == 0).any(axis=-1)).any():
        where = np.argwhere(singular)[0].tolist() if singular.ndim else ""
        raise DataError(f"H{where} is singular or has a zero on its diagonal, so it has no precoder")
    return np.linalg.inv(H / direct[..., None])


def residual_crosstalk(H: Any, P: Any = None) -> np.ndarray:
    """The crosstalk power over the direct power at each output of H P, shaped (..., lines)."""
    power = np.abs(_square(H, "H") if P is None else _square(H, "H") @ _square(P, "P")) ** 2
    return (power * (1 - np.eye(power.shape[-1]))).sum(axis=-1) / power.diagonal(axis1=-2, axis2=-1)


def _experiment(record: Any, line: int, lines: int, symbol: int | None, prefix: int) -> Tones:
    what, column = f"experiment {line + 1}", 0
    if isinstance(record, Record) and record.u is not None and record.inputs > 1:
        if record.inputs != lines:
            raise DataError(f"{what} has {record.inputs} inputs: give the excited one, or all {lines}")
        column, variances = line, record.u.var(axis=0)
        if np.delete(variances, line).max() > QUIET * variances[line]:
            raise DataError(f"{what} must excite line {line + 1} and no other")
    tones = on_grid(measure(record, what, symbol, prefix, column))
    if record.outputs != lines:
        raise DataError(
            f"{what} has {record.outputs} outputs, but there are {lines} experiments: excite each line in "
            "turn, and record all of them each time"
        )
    if len(tones.f) < LEAST_TONES:
        raise DataError(f"{what} excites {len(tones.f)} tones, but a fit needs at least {LEAST_TONES}")
    if record.y[:, line].min() == record.y[:, line].max():
        raise DataError(f"in {what}, the output of line {line + 1} never moves")
    return tones


def fit_binder(
    experiments: Iterable[Record],
    *,
    symbol: int | None = None,
    prefix: int = 0,
    executor: Executor | None = None,
) -> Binder:
    """The N x N channel from N records: in the i-th, u drives line i alone and y has all N far ends.

    `symbol` and `prefix` are as for `fit_line`. The N^2 paths are fitted by `fit_many`, on `executor`.
    """
    records = list(experiments) if isinstance(experiments, Iterable) else []
    if not (lines := len(records)):
        raise DataError("give a list of Records: one experiment for each line")
    measured = [_experiment(record, line, lines, symbol, prefix) for line, record in enumerate(records)]
    # One step beyond the last tones reaches DC and the Nyquist tone, which cannot be measured.
    low = max(max(tones.f[0] - 1.5 * tones.spacing for tones in measured), 0)
    high = min(tones.f[-1] + 1.5 * tones.spacing for tones in measured)
    if low >= high:
        raise DataError("the experiments excite no band in common")
    paths = [tones._replace(response=tones.response[:, [row]]) for row in range(lines) for tones in measured]
    fits = fit_many(fit_channel, paths, executor)
    for index, error in fits.errors.items():
        if not isinstance(error, FitError):
            raise error
        output, line = divmod(index, lines)
        raise FitError(f"the path from line {line + 1} to line {output + 1} cannot be fitted: {error}")
    rows = tuple(tuple(fits[first : first + lines]) for first in range(0, len(fits), lines))
    return Binder(rows, (float(low), float(high)))
