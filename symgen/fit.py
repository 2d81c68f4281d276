"""The result of a fit, with everything that a user does to one."""

import os
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path as FilePath
from typing import Any

import numpy as np

from symgen import persistence
from symgen.errors import DataError, FitError, SpecError
from symgen.files import write
from symgen.fitting import band, driver, frequency
from symgen.fitting.options import Options, checked
from symgen.inference import intervals
from symgen.inference.blackbox import BlackBox
from symgen.inference.diagnostics import Diagnostic, diagnose
from symgen.inference.estimate import Estimate
from symgen.kernel.kernel import Kernel
from symgen.kernel.paths import SMOOTH, Path
from symgen.mdb import MDB, Record
from symgen.mdb.frequency import FrequencyResponse, Spectrum, joined
from symgen.mdb.runs import converted
from symgen.mdb.units import factor
from symgen.objectives.replay import Replay
from symgen.report import systems
from symgen.report.findings import (
    Findings,
    Origin,
    agreement,
    agreement_by_line,
    fitted_heads,
    heads,
    origin,
    record_units,
)
from symgen.report.layout import Summary
from symgen.report.scene import Scene, scene_of
from symgen.report.summary import summarise
from symgen.report.sweep import fitted_lines, lines_of
from symgen.spec.inline import whole


class Fit(Estimate):
    """Estimates by name with their errors. `data=` takes a Record, or the number (from 0) of a fitted run."""

    @classmethod
    def of(cls, estimate: Estimate, **known: Any) -> "Fit":
        """`known` has values for the properties that would otherwise come from the data."""
        fit = object.__new__(cls)
        vars(fit).update(vars(estimate), **known)
        return fit

    @cached_property
    def diagnostics(self) -> list[Diagnostic]:
        """What speaks against this fit, each with a `code` and a `message`. Empty if nothing does."""
        return diagnose(self)

    @cached_property
    def findings(self) -> Findings:
        """All that the summary takes from the data. Once it has been read, it outlives them."""
        if swept := self.frequency:
            figures = agreement_by_line(swept.lines()) if swept.lines else None
        else:
            figures = agreement(self, fitted_heads(self)) if self.snapshot else None
        sources = [swept.data] if swept and swept.data else self.data or ()
        return Findings(origin(self, sources), figures, self.diagnostics)

    def _require_shown(self, name: str) -> None:
        if isinstance(name, str) and name in self.unmeasured:
            raise SpecError(f"a response says nothing of the noise, so {name} was not estimated")

    def interval(self, name: str, level: float = 0.95) -> tuple[float, float]:
        """The confidence interval that the standard error implies, for any name in `params`."""
        self._require_shown(name)
        return intervals.interval(self, name, level)

    def profile(self, name: str, level: float = 0.95, data: Any = None) -> tuple[float, float]:
        """The profile-likelihood interval. A loaded fit needs `data`, the records that were fitted."""
        self._require_shown(name)
        records = None if data is None or joined(data) else list(map(self._in_own_units, MDB(data)))
        if isinstance(self.kernel, BlackBox) and (
            data is not None or not (self.frequency and self.frequency.objective)
        ):
            raise DataError(
                "only the fit that identify returned has a profile, with no data=: run identify again"
            )
        if self.frequency and data is not None:
            given = {key: self.settings.get(key) for key in ("fixed", "bounds", "offset", "hold", "loss")}
            options = checked(given | {"band": self.frequency.bands, "start": self.params})
            other = DataError("a profile needs the data that were fitted, and these are others")
            if (records is None) == (self.frequency.kind == "band"):
                raise other
            again = fitted(self.kernel, joined(data) or records or (), options)
            if any(abs(again.params[key] - self.params[key]) > self.stderr[key] / 4 for key in self.names):
                raise other
            return again.profile(name, level)
        return intervals.profile(self, name, level, records)

    def summary(self) -> Summary:
        """The whole result as text, which a notebook shows as tables."""
        return summarise(self, self.findings)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def to_dict(self) -> dict[str, Any]:
        """The result as plain data for JSON, with None for whatever is not finite."""
        return persistence.as_dict(self, self.findings)

    def save(self, path: str | os.PathLike[str]) -> FilePath:
        """Write JSON for `load_fit`, with the model but not the data. The file is never left half written."""
        return persistence.save(self, self.findings, path)

    def _scene(self, data: Any, outputs: Any) -> Scene:
        if data is None and self.frequency:
            return scene_of(self, self.findings.origin, [], self.samples, outputs, fitted_lines(self))
        if data is None:
            return scene_of(self, self.findings.origin, fitted_heads(self), self.samples, outputs)
        if sweep := joined(data):
            return scene_of(self, self._named_like(sweep), [], len(sweep), outputs, lines_of(self, sweep))
        records = list(MDB(data)) if isinstance(data, (MDB, list, tuple)) else [data]
        if self.frequency and self.frequency.kind == "band":
            records = [self._run(record)[1] for record in records]
            fixed = {name: self.params[name] for name in self.kernel.names}
            given = {"fixed": fixed, "band": self.frequency.bands, "hold": self.settings.get("hold")}
            lines = fitted_lines(fitted(self.kernel, records, checked(given)))
            return scene_of(self, origin(self, records), [], sum(map(len, records)), outputs, lines)
        self.require_filter("a plot against a record")
        runs = list(map(self._run, records))
        if len(runs) == len(self.offsets):
            runs = [(run, record) for run, (_, record) in enumerate(runs)]
        names, samples = origin(self, [record for _, record in runs]), sum(len(record) for _, record in runs)
        return scene_of(self, names, heads(self, runs), samples, outputs)

    def _named_like(self, sweep: FrequencyResponse | Spectrum) -> Origin:
        """Its names, once it is known to be in the fit's units."""
        own, given = self.findings.origin, origin(self, [sweep])
        pairs = [(own.units.get(a), given.units.get(b)) for a, b in zip(own.outputs, given.outputs)]
        for ours, theirs in [
            (own.time_unit, given.time_unit),
            *pairs * bool(self.frequency and not self.data),
        ]:
            if ours and theirs and factor(theirs, ours) != 1:
                raise DataError(f"the data are in {theirs}, but the fit is in {ours}")
        return given._replace(time_unit=given.time_unit or own.time_unit)

    def plot(self, data: Any = None, outputs: Any = None) -> Any:
        """A Matplotlib figure: data against model, spectrum or Bode plot, poles, residuals and convergence.

        `data` may also be several records, a FrequencyResponse or a Spectrum. `outputs` lists names or numbers
        from 0; else the first four.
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

    def _in_own_units(self, record: Record) -> Record:
        if not (record.time_unit or record.units):
            return record
        own = origin(self, self.data) if self.data else self.findings.origin
        return converted(record, record_units(self, own), "the record", "the fit")

    def _run(self, data: Record | int | None) -> tuple[int, Record]:
        """A record and the run whose offsets it gets: the first, if it is new."""
        runs = self.data or ()
        if isinstance(data, Record):
            return next((k for k, record in enumerate(runs) if record is data), 0), self._in_own_units(data)
        if not (data is None or isinstance(data, (int, np.integer))):
            raise DataError(f"data must be a symgen.Record or a run's number, not {type(data).__name__}")
        if not runs:
            held = "record in time" if self.frequency else "data"
            raise DataError(f"this fit holds no {held}: pass data=symgen.Record(...)")
        if data is None and len(runs) > 1:
            raise DataError(f"this fit has {len(runs)} runs: pass data=, a Record or a run's number from 0")
        run = whole(0 if data is None else data, "data, unless it is a Record,", 0, len(runs) - 1)
        return run, self.records()[run]

    def _along(self, run: int, record: Record, arrays: Callable[[Replay], Sequence[np.ndarray]]) -> Any:
        """Outputs that the fit left out are modelled as if the inputs had kept their first values before."""
        result = arrays(self.replay(record, run, 0))
        if self.lead:
            for whole_record, part in zip(result, arrays(later := self.replay(record, run))):
                whole_record[later.first :] = part
        return result

    def _path(self, data: Record | int | None, horizon: int) -> Path:
        self.require_filter("a Kalman filter")
        return self._along(*self._run(data), lambda replay: replay.estimate(horizon))

    def predict(self, horizon: int = 1, data: Record | int | None = None) -> Path:
        """Each sample as predicted `horizon` samples earlier. `std` includes the sample noise."""
        return self._path(data, whole(horizon, "horizon", 1, 10**9))

    def filter(self, data: Record | int | None = None) -> Path:
        """The outputs without their sample noise, each from the samples up to and including it."""
        return self._path(data, 0)

    def smooth(self, data: Record | int | None = None) -> Path:
        """The outputs without their sample noise, each from the whole record."""
        return self._path(data, SMOOTH)

    def simulate(
        self, data: Record | int | None = None, seed: Any = None, noise: bool | None = None
    ) -> Record:
        """The model's output at the record's times, for its inputs and from its initial state.

        Noise is drawn if there is a `seed` or no measured input, unless `noise` says otherwise.
        """
        self.require_states()
        run, record = self._run(data)
        drawn, result = seed is not None or not self.spec.inputs if noise is None else noise, record[:]
        if drawn:
            self.require_noise("a simulation with noise")
        (result.y,), result.source = (
            self._along(run, record, lambda replay: [replay.simulate(drawn, seed)]),
            "",
        )
        return result


def fitted(
    kernel: Kernel, data: Sequence[Record] | FrequencyResponse | Spectrum, options: Options, lead: float = 0.0
) -> Fit:
    try:
        if isinstance(data, FrequencyResponse | Spectrum):
            return Fit.of(frequency.estimate(kernel, data, options))
        if band.applies(kernel, options):
            return Fit.of(band.estimate(kernel, data, options))
        method = driver.robust_estimate if options.loss == "robust" else driver.estimate
        return Fit.of(method(kernel, data, options, lead))
    except FitError as error:
        error.fit = error.fit and Fit.of(error.fit)
        raise


def load_fit(path: str | os.PathLike[str]) -> Fit:
    """Read a fit that `Fit.save` wrote. It holds no data, so whatever needs them takes `data=`."""
    estimate, findings = persistence.load(path)
    return Fit.of(estimate, findings=findings, diagnostics=findings.diagnostics)
