"""The online adaptive Kalman filter."""

import threading
from collections.abc import Mapping
from typing import Any

import numpy as np

from symgen.errors import DataError
from symgen.inference.estimate import Estimate
from symgen.kernel.kernel import Kernel
from symgen.kernel.tracker import CompiledTracker
from symgen.mdb import Record, arrays
from symgen.online.settings import Settings, settings_for

WORK_PER_CALL = 1 << 20  # samples times states squared; Ctrl-C is heard between calls


def _rows(values: Any, columns: int, what: str) -> np.ndarray:
    """A chunk as (samples, columns). With several columns, a vector is one sample."""
    if np.isscalar(values) or getattr(values, "shape", None) == ():
        values = np.reshape(values, 1)
    if hasattr(values, "__len__") and not len(values):
        return np.empty((0, columns))
    if type(values) is np.ndarray and values.dtype == np.float64 and values.shape[1:] == (columns,):
        return values
    rows = arrays.channels(values, what).values
    if rows.shape == (columns, 1) and np.ndim(values) == 1:
        rows = rows.T
    if rows.shape[1] != columns:
        raise DataError(f"{what} must be shaped (samples, {columns}) for this model, not {np.shape(values)}")
    return rows


class Tracker:
    """Parameters that follow the samples as they arrive. Make one with `Model.tracker`.

    `start` is a dict of values, or a fit, which brings its interval, holds, criterion, bounds and fixed values.
    A sample's weight falls by the factor `forgetting` at each step, so 1 - 1/N remembers about N samples.

    Options: fixed, bounds, offset, hold, criterion and horizon, as in a fit; optimizer ("gauss-newton" or
    "gradient"); every (the samples between moves of the parameters).

    A tracker can be copied, and pickled for the same kind of processor.
    """

    def __init__(
        self,
        kernel: Kernel,
        start: Mapping[str, float] | Estimate,
        dt: float | None = None,
        forgetting: float = 1.0,
        **options: Any,
    ) -> None:
        self._open(kernel, settings_for(kernel, start, dt, forgetting, options))

    def _open(self, kernel: Kernel, settings: Settings) -> None:
        self.kernel, self.settings, self.samples = kernel, settings, 0
        self._keys = kernel.entry_names() + kernel.derived_names
        self._compiled, self._lock = CompiledTracker(kernel.spec, vars(settings)), threading.Lock()

    @property
    def names(self) -> list[str]:
        """The parameters and offsets that move."""
        return [self._keys[k] for k in self.settings.free]

    @property
    def criterion(self) -> str:
        return "ipi" if self.settings.window > 1 else "ml"

    @property
    def params(self) -> dict[str, float]:
        """The present parameters, offsets and derived quantities."""
        with self._lock:
            return dict(zip(self._keys, self._compiled.values(len(self._keys))))

    def update(self, y: Any, u: Any = None) -> np.ndarray:
        """Take the next samples: one, an array with time along axis 0, or an evenly sampled Record.

        NaN is a missing output. Returns each output as it was predicted a sample earlier, (samples, outputs).
        """
        y, u = self._checked(y, u)
        predicted, step = np.empty(y.shape), max(1, WORK_PER_CALL // self.kernel.facts.states**2)
        with self._lock:
            for first in range(0, len(y), step):
                parts = [np.ascontiguousarray(a[first : first + step], float) for a in (y, u, predicted)]
                self.samples += len(parts[0])
                self._compiled.update(*parts)
        return predicted

    def _checked(self, y: Any, u: Any) -> tuple[np.ndarray, np.ndarray]:
        spec, dt = self.kernel.spec, self.settings.dt
        if isinstance(y, Record):
            if u is not None:
                raise DataError("a Record brings its own u; do not give it again")
            if not y.even or y.yerr is not None:
                raise DataError(
                    "the tracker needs even sampling and takes no yerr; write a dropped sample as NaN"
                )
            if abs(y.dt / dt - 1) > 1e-3:
                raise DataError(f"the record's interval is {y.dt:g}, but the tracker's is {dt:g}")
            y, u = y.y, y.u
        if (u is None) == bool(spec.inputs):
            cure = "give u" if spec.inputs else "u cannot be used"
            raise DataError(f"the model has {len(spec.inputs)} measured input(s): {cure}")
        y = _rows(y, len(spec.outputs), "y")
        u = np.empty((len(y), 0)) if u is None else _rows(u, len(spec.inputs), "u")
        if len(u) != len(y):
            raise DataError(f"u has {len(u)} samples but y has {len(y)}")
        for bad, problem in (
            (np.isinf(y), "y is infinite at sample {}; a missing output is written as NaN"),
            (~np.isfinite(u), "u is not finite at sample {}, but only outputs may be missing"),
        ):
            if bad.any():
                raise DataError(problem.format(self.samples + bad.any(axis=1).argmax()))
        return y, u

    def __getstate__(self) -> tuple[object, ...]:
        with self._lock:
            return self.kernel, self.settings, self.samples, self._compiled.memory.tobytes()

    def __setstate__(self, state: tuple[Kernel, Settings, int, bytes]) -> None:
        kernel, settings, samples, memory = state
        self._open(kernel, settings)
        if len(memory) != len(self._compiled.memory):
            raise DataError("this tracker was saved on another kind of processor, or by another release")
        self.samples, self._compiled.memory[:] = samples, np.frombuffer(memory, np.uint8)

    def __repr__(self) -> str:
        params = self.params
        values = ", ".join(f"{name} = {params[name]:.6g}" for name in self.names)
        return f"<Tracker of {self.kernel.spec.name} after {self.samples} samples: {values}>"
