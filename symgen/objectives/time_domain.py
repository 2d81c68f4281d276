"""The exact likelihood, and IPI, of records in time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from symgen.errors import DataError, SpecError
from symgen.kernel.criterion import Pass
from symgen.kernel.descent import Compiled
from symgen.kernel.kernel import PREDICTOR, STATIONARY, Kernel
from symgen.kernel.quadratic import Box, Point
from symgen.kernel.runs import Runs, Span
from symgen.mdb import Record
from symgen.objectives.objective import Meter
from symgen.objectives.parameters import ParameterMap

MAX_HORIZON = 700  # summed over the outputs


class Windows(NamedTuple):
    """IPI's windows: each output's length and, if there are several, its weight."""

    horizons: tuple[int, ...]
    weights: tuple[float, ...]
    blocks: bool  # adjacent as in (43), not one at every sample


@dataclass(frozen=True, eq=False)
class TimeObjective:
    kernel: Kernel
    runs: Runs  # which parts of which records
    parameters: ParameterMap
    linear: tuple[bool, ...]  # by input: interpolated between samples, not held
    meter: Meter
    initial: int = PREDICTOR
    windows: Windows | None = None  # None for the likelihood
    head: int = 0  # only this many samples of each span count; 0 for all
    threads: int = 1
    rounded: bool = False  # residuals are never taken to be smaller than rounding
    serial: bool = False  # the plain time-varying filter runs alone, as a check

    @property
    def box(self) -> Box:
        return self.parameters.box

    @property
    def kinked(self) -> bool:
        return self.parameters.kinked

    @property
    def dt(self) -> float:
        return self.runs.records[0].dt

    @cached_property
    def _pass(self) -> Pass:
        return Pass(self)

    @property
    def compiled(self) -> Compiled | None:
        return None if self.meter.progress else self._pass.compiled

    def but(self, **changes: Any) -> "TimeObjective":
        """As dataclasses.replace, at a fifth of the cost."""
        other = object.__new__(TimeObjective)
        vars(other).update(vars(self), **changes)
        vars(other).pop("_pass", None)
        return other

    def __call__(self, theta: np.ndarray, rescale: bool = True) -> Point:
        point, work = self._pass(theta, rescale)
        self.meter.add(work, point.value)
        return point

    def with_ipi(self, horizon: int | None = None, blocks: bool = False) -> "TimeObjective":
        """Each output's window is its observability index, unless a `horizon` is given."""
        horizons = tuple(horizon or max(index, 1) for index in self.kernel.facts.indices)
        if sum(horizons) > MAX_HORIZON:
            raise SpecError(f"the outputs' horizons add up to more than {MAX_HORIZON}, the limit")
        if max(horizons) > self.runs.longest:
            raise SpecError(f"the record is shorter than the horizon of {max(horizons)} samples")
        weights = tuple(1 / (v or 1) for v in self.runs.variances) if len(horizons) > 1 else ()
        return self.but(windows=Windows(horizons, weights, blocks))

    def with_other_holds(self, inputs: Sequence[int]) -> "TimeObjective":
        return self.but(linear=tuple(linear ^ (k in inputs) for k, linear in enumerate(self.linear)))

    def within(self, spans: Sequence[Span]) -> "TimeObjective":
        """On parts of the records. None of them can start from a state that is known exactly."""
        if spans is self.runs.spans:
            return self
        initial = STATIONARY if self.initial == STATIONARY else PREDICTOR
        return self.but(runs=self.runs.within(spans), initial=initial, head=0)

    @property
    def rows_per_sample(self) -> int:
        return sum(self.windows.horizons) if self.windows else len(self.kernel.spec.outputs)

    def _collected(
        self, theta: np.ndarray, field: str, head: int, rows: int, columns: int
    ) -> list[np.ndarray]:
        arrays = [np.zeros((min(head or span.rows, span.rows) * rows, columns)) for span in self.runs.spans]
        point, work = self._pass.into(theta, field, arrays, head)
        self.meter.add(work, point.value)
        return arrays

    def residuals(self, theta: np.ndarray, head: int = 0) -> list[np.ndarray]:
        """For each span, or its `head`, the standardised innovations, (samples, outputs); NaN if missing."""
        return self._collected(theta, "residuals", head, 1, len(self.kernel.spec.outputs))

    def rows(self, theta: np.ndarray) -> list[np.ndarray]:
        """For each span, a row for each weighted residual, in order of time.

        The columns are the residual, then its derivatives by the free parameters, by all the run's offsets and by
        the initial state. The likelihood has a row for each output, zero if missing; IPI has sum(horizons) rows
        for each window, and zeros after the last.
        """
        width = 1 + self.parameters.shared + len(self.kernel.spec.outputs) + self.kernel.facts.states
        return self._collected(theta, "rows", self.head, self.rows_per_sample, width)


def rows_within(record: Record, duration: float) -> int:
    """How many samples lie less than `duration` after the first."""
    if record.times is not None:
        return int(np.searchsorted(record.times, duration))
    return min(math.ceil(duration / record.dt - 1e-9), len(record))


def runs_of(
    kernel: Kernel, records: Sequence[Record], lead: float = 0, threads: int = 1, scan_outputs: bool = True
) -> Runs:
    """The records, checked against the model. For the first `lead` of its time, each supplies only its inputs."""
    outputs, inputs = len(kernel.spec.outputs), len(kernel.spec.inputs)
    for record in records:
        if record.outputs != outputs:
            raise DataError(
                f"the model has {outputs} output(s) but the record has {record.outputs}; time runs along axis 0"
            )
        if record.inputs != inputs:
            cure = "give u" if inputs else "use a model with a measured input, as in tf(..., input=True)"
            raise DataError(f"the model has {inputs} input(s) but the record has {record.inputs}: {cure}")
    runs = Runs(records, threads, scan_outputs)
    if not lead:
        return runs
    firsts = (min(rows_within(record, lead), len(record) - 1) for record in records)
    return runs.within([span._replace(first=first) for span, first in zip(runs.spans, firsts)])
