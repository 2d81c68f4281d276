"""The result of a fit, with everything that a user does to one."""

import os
from functools import cached_property
from pathlib import Path as FilePath
from typing import Any

import numpy as np

from symgen.errors import DataError
from symgen.estimate import intervals, response
from symgen.estimate.diagnostics import Diagnostic, diagnose
from symgen.estimate.paths import SMOOTH, Course, Path
from symgen.estimate.replay import course_of
from symgen.estimate.result import Estimate
from symgen.files import write
from symgen.kernel.kernel import STATIONARY
from symgen.mdb import MDB, Record
from symgen.report import saved, systems
from symgen.report.findings import Findings, agreement, heads, origin
from symgen.report.layout import Summary
from symgen.report.scene import Scene, scene_of
from symgen.report.summary import summarise
from symgen.spec.inline import whole


class Fit(Estimate):
    """Estimates by name with their errors. `data=` takes a Record, or the number (from 0) of a fitted run."""

    @property
    def poles(self) -> np.ndarray:
        """The poles of the transfer function, slowest first, in radians per unit of time."""
        return response.poles(self)

    @property
    def zeros(self) -> np.ndarray:
        """Its zeros; with several inputs or outputs, its transmission zeros."""
        return response.zeros(self)

    @property
    def noise_poles(self) -> np.ndarray:
        """The poles of a separate disturbance model, which the measured inputs do not excite."""
        return response.noise_poles(self)

    def frequency_response(self, f: Any) -> np.ndarray:
        """The complex response to the measured inputs, delays included, or else to the driving noise.

        `f` is in cycles per unit of time. Several inputs or outputs add the axes (outputs, inputs).
        """
        return response.frequency_response(self, f)

    def spectrum(self, f: Any) -> np.ndarray:
        """The one-sided density of the noise in the sampled output, as scipy.signal.welch estimates it.

        Aliasing and sample noise are included. Several outputs add an axis.
        """
        return response.spectrum(self, f)

    def response_band(self, f: Any, level: float = 0.95) -> response.Band:
        """Complex `low` and `high`, whose magnitudes bound the gain and whose angles bound the phase."""
        return response.response_band(self, f, level)

    def spectrum_band(self, f: Any, level: float = 0.95) -> response.Band:
        """`low` and `high` limits of the spectrum at each frequency."""
        return response.spectrum_band(self, f, level)

    @cached_property
    def diagnostics(self) -> list[Diagnostic]:
        """What speaks against this fit, each with a `code` and a `message`. Empty if nothing does."""
        return diagnose(self, self.data or None)

    @cached_property
    def findings(self) -> Findings:
        """All that the summary takes from the data. Once it has been read, it outlives them."""
        records = self.data or ()
        figures = agreement(self, heads(self, list(enumerate(records)))) if records else None
        return Findings(origin(self, records), figures, self.diagnostics)

    def interval(self, name: str, level: float = 0.95) -> tuple[float, float]:
        """The confidence interval that the standard error implies, for any name in `params`."""
        return intervals.interval(self, name, level)

    def profile(self, name: str, level: float = 0.95, data: Any = None) -> tuple[float, float]:
        """The profile-likelihood interval. A loaded fit needs `data`, the records that were fitted."""
        return intervals.profile(self, name, level, data)

    def summary(self) -> Summary:
        """The whole result as text, which a notebook shows as tables."""
        return summarise(self, self.findings)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def to_dict(self) -> dict[str, Any]:
        """The result as plain data for JSON, with None for whatever is not finite."""
        return saved.as_dict(self, self.findings)

    def save(self, path: str | os.PathLike[str]) -> FilePath:
        """Write JSON for `load_fit`, with the model but not the data. The file is never left half written."""
        return saved.save(self, self.findings, path)

    def _scene(self, data: Any, outputs: Any) -> Scene:
        if data is None:
            runs = list(enumerate(self.data or ()))
        elif isinstance(data, (MDB, list, tuple)):
            records = list(MDB(data))
            runs = list(enumerate(records) if len(records) == len(self.offsets) else map(self._run, records))
        else:
            runs = [self._run(data)]
        return scene_of(self, self.findings.origin, runs, outputs)

    def plot(self, data: Any = None, outputs: Any = None) -> Any:
        """A Matplotlib figure: data against model, spectrum or Bode plot, poles, residuals and convergence.

        `data` may also be several records. `outputs` lists names or numbers from 0; else the first four.
        """
        from symgen.report.figures import overview

        return overview(self._scene(data, outputs))

    def report(self, path: str | os.PathLike[str], data: Any = None, outputs: Any = None) -> FilePath:
        """Write one self-contained HTML page with the summary, the plots and the derivation."""
        from symgen.report.page import render

        return write(path, render(self._scene(data, outputs), self.summary(), data is not None))

    def to_control(self, pade: int | None = None) -> Any:
        """A python-control TransferFunction, or a StateSpace for several inputs or outputs.

        A delay needs `pade`: the order of its approximation, or 0 to leave it out.
        """
        return systems.to_control(self, pade)

    def to_scipy(self, pade: int | None = None) -> Any:
        """Like `to_control`, for scipy.signal."""
        return systems.to_scipy(self, pade)

    def export(self, folder: str | os.PathLike[str] = ".", **options: Any) -> list[FilePath]:
        """Write the fitted filter as standalone C, with the options of `symgen.export.export`."""
        from symgen.export import export

        return export(self, folder, **options)

    def _run(self, data: Record | int | None) -> tuple[int, Record]:
        """A record and the run whose offsets it gets: the first, if it is new."""
        runs = self.data or ()
        if isinstance(data, Record):
            run = next((k for k, record in enumerate(runs) if record is data), 0)
        elif not (data is None or isinstance(data, (int, np.integer))):
            raise DataError(f"data must be a symgen.Record or a run's number, not {type(data).__name__}")
        elif not runs:
            raise DataError("this fit holds no data: pass data=symgen.Record(...)")
        elif data is None and len(runs) > 1:
            raise DataError(f"this fit has {len(runs)} runs: pass data=, a Record or a run's number from 0")
        else:
            run = whole(0 if data is None else data, "data, unless it is a Record,", 0, len(runs) - 1)
            data = runs[run]
        return run, data

    def course(self, data: Record | int | None = None) -> Course:
        """The fitted model on a record. A new record gets the first run's offsets."""
        run, record = self._run(data)
        return course_of(self, record, run)

    def predict(self, horizon: int = 1, data: Record | int | None = None) -> Path:
        """Each sample as predicted `horizon` samples earlier. `std` includes the sample noise."""
        return self.course(data).estimate(self.start_mode, whole(horizon, "horizon", 1, 10**9))

    def filter(self, data: Record | int | None = None) -> Path:
        """The outputs without their sample noise, each from the samples up to and including it."""
        return self.course(data).estimate(self.start_mode, 0)

    def smooth(self, data: Record | int | None = None) -> Path:
        """The outputs without their sample noise, each from the whole record."""
        return self.course(data).estimate(self.start_mode, SMOOTH)

    def simulate(
        self, data: Record | int | None = None, seed: Any = None, noise: bool | None = None
    ) -> Record:
        """The model's output at the record's times, for its inputs and from its initial state.

        Noise is drawn if there is a `seed` or no measured input, unless `noise` says otherwise.
        """
        course = self.course(data)
        noise = seed is not None or not self.spec.inputs if noise is None else noise
        record = course.record[:]
        record.y = course.simulate(
            None if self.start_mode == STATIONARY else course.start(self.start_mode), seed, noise
        )
        record.source = ""
        return record


def load_fit(path: str | os.PathLike[str]) -> Fit:
    """Read a fit that `Fit.save` wrote. It holds no data, so whatever needs them takes `data=`."""
    fields, findings = saved.load(path)
    fit = Fit(**fields)
    vars(fit).update(findings=findings, diagnostics=findings.diagnostics)
    return fit
