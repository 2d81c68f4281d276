"""A measurement's response at each excited frequency; a recording's by least squares on its transform."""

import os
from typing import Any, NamedTuple

import numpy as np

from symgen.cable.checks import positive
from symgen.errors import DataError, SpecError
from symgen.lti.measured import cross_spectra
from symgen.mdb import FrequencyResponse, Record, Spectrum
from symgen.mdb.frequency import joined
from symgen.mdb.reader import read
from symgen.spec.inline import whole

EXCITED = 1e-4  # of the strongest tone's power
RESOLUTION = 0.001  # a recorded line's tones that are relatively closer are merged
LEAST_TONES = 8


class Tones(NamedTuple):
    f: np.ndarray
    response: np.ndarray  # (tones, outputs)
    power: np.ndarray  # of the input; under white noise the response's variance is inversely proportional
    spacing: float  # of the transform

    def merged(self, group: np.ndarray) -> "Tones":
        """One weighted mean for each run of equal values in `group`."""
        first = np.unique(group, return_index=True)[1]
        power = np.add.reduceat(self.power, first)
        response = np.add.reduceat(self.response * self.power[:, None], first) / power[:, None]
        return Tones(np.add.reduceat(self.f * self.power, first) / power, response, power, self.spacing)


def measure(record: Any, what: str, symbol: int | None = None, prefix: int = 0, column: int = 0) -> Tones:
    """The response to one input. Each `symbol` is transformed by itself, without its cyclic `prefix`.

    The transients at the ends of a record that is not periodic act as a little more noise.
    """
    if not isinstance(record, Record):
        raise DataError(f"{what} must be a symgen.Record(y, u=, dt=), not {type(record).__name__}")
    if record.u is None:
        raise DataError(
            f"{what} has no measured input u. The output alone shows neither phase nor sign, so record the "
            "excitation too"
        )
    if not record.even:
        raise DataError(f"{what} must be evenly sampled, with no sample dropped")
    signals = np.column_stack([record.u[:, column], record.y]).astype(float, copy=False)
    if not np.isfinite(signals).all():
        row = np.argwhere(~np.isfinite(signals))[0, 0]
        raise DataError(f"{what} has a missing or infinite value at sample {row}; take a stretch without one")
    if symbol is None and prefix:
        raise SpecError("a cyclic prefix needs the length of a symbol: give symbol= too")
    size = len(record) if symbol is None else whole(symbol, "symbol", 3, len(record))
    stride = size + whole(prefix, "prefix", 0, len(record) - size)
    symbols = signals[: len(signals) // stride * stride].reshape(-1, stride, signals.shape[1])[:, prefix:]
    if size < 3 or not np.ptp(symbols[..., 0], axis=1).any():
        raise DataError(f"the input of {what} never moves")
    spectra = np.fft.rfft(symbols, axis=1)[:, 1 : (size + 1) // 2]  # DC and the Nyquist tone have no phase
    lines = spectra.T.reshape(signals.shape[1], -1)
    cross = cross_spectra(lines, lines[:1], np.arange(0, lines.shape[1], len(spectra)))[:, 0].T
    power, spacing = cross[:, 0].real, 1 / (size * record.dt)
    kept = np.flatnonzero(power > EXCITED * power.max())
    if not len(kept):
        raise DataError(f"the input of {what} has no tone below the Nyquist frequency")
    return Tones(
        (kept + 1) * spacing, cross[kept, 1:] / power[kept, None], power[kept] / power.max(), spacing
    )


def line_tones(data: Any, symbol: int | None, prefix: int, ohms: float | None) -> tuple[Tones, float | None]:
    """The response of an open-ended piece; or a two-port's reflection and transmission, with its ports' ohms."""
    data = read(data) if isinstance(data, str | os.PathLike) else data
    sweep = joined(data)
    two_port = isinstance(sweep, FrequencyResponse) and sweep.H.shape[1:] == (2, 2)
    if ohms is not None and not two_port:
        raise SpecError("reference goes with the four S parameters of a two-port")
    if isinstance(sweep, Spectrum):
        raise DataError("a Spectrum has no phase; a line needs a FrequencyResponse or a Record")
    if sweep is None:
        tones = measure(data, "the record", symbol, prefix)
        if (data.outputs, data.inputs) != (1, 1):
            raise DataError(f"a line has one input and one output, not {data.inputs} and {data.outputs}")
        return tones.merged(np.floor(np.log(tones.f) / RESOLUTION)), None
    if symbol is not None or prefix:
        raise SpecError("symbol and prefix belong to records in time, not to a FrequencyResponse")
    H = sweep.H.reshape(len(sweep), -1)
    if two_port:
        if ohms is None and len(set(sweep.reference)) != 1:
            raise DataError("a two-port must be S parameters, with one impedance at both ports: reference=")
        ohms = positive(sweep.reference[0] if ohms is None else ohms, "reference")
        H = np.where(np.isnan(H), H[:, ::-1], H)
        H = (H[:, :2] + H[:, :1:-1]) / 2  # a uniform line is the same from both ends
    elif H.shape[1] > 1 or sweep.reference:
        raise DataError(
            f"a line shows in all four S parameters of a two-port, or in the voltage at its open end; not in {sweep}"
        )
    kept = (sweep.f > 0) & (abs(H[:, -1]) > 0) & ~np.isnan(H[:, 0])
    variance = np.ones(len(H)) if sweep.std is None else np.fmax.reduce(sweep.std, axis=(1, 2)) ** 2
    return Tones(sweep.f[kept], H[kept], 1 / variance[kept], 0), ohms
