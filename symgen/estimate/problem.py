"""A kernel, some runs and a plan, bound together so that an evaluation is one C call."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from symgen.errors import SpecError
from symgen.estimate.options import MAX_HORIZON
from symgen.estimate.plan import Plan
from symgen.estimate.runs import Runs
from symgen.kernel import build
from symgen.kernel.kernel import NO_VARIANCE, PREDICTOR, REASONS, Kernel, interruptible, scratch

MAX_THREADS = 64
UNSEEN = 10  # |pole| * dt, from which a pole dies away between two samples
LONG_CALL = 3e7  # about the nanoseconds from which a call runs where Ctrl-C can stop it


class Point:
    """The criterion at one theta. `c` is the sg_point; `value` is infinite where the model is undefined."""

    __slots__ = ("_memory", "_pointer", "_size", "c", "status", "theta", "value")

    def __init__(self, entries: int, size: int, states: int) -> None:
        ffi = build.interface()
        self._memory, self._size = np.empty(entries + size * (2 + 3 * size) + states), size
        self._pointer = at = ffi.from_buffer("double[]", self._memory)
        self.c = ffi.new("sg_point *", (at, at + entries, at + (entries + 2 * size), at + (len(at) - states)))
        self.theta = self._memory[:entries]
        self.value, self.status = math.inf, 0

    @property
    def gradient(self) -> np.ndarray:
        return self._memory[len(self.theta) :][: self._size]

    @property
    def matrices(self) -> np.ndarray:
        """The Gauss-Newton matrix and, for IPI, the covariance of the gradient."""
        size = self._size
        return self._memory[len(self.theta) + 2 * size :][: 2 * size * size].reshape(2, size, size)

    @property
    def states(self) -> np.ndarray:
        """The initial states of all runs, one after another."""
        return self._memory[len(self.theta) + self._size * (2 + 3 * self._size) :]

    @property
    def reason(self) -> str:
        return REASONS[self.status] + (
            f" (sample {self.c.failed})" if self.status == NO_VARIANCE and self.c.failed >= 0 else ""
        )


class Problem:
    """`c` is the sg_problem. Callers set its `initial` (PREDICTOR at first), `limit` and `linear` directly."""

    def __init__(self, kernel: Kernel, runs: Runs, plan: Plan, threads: int = 1) -> None:
        ffi, size = build.interface(), len(plan.free)
        self.kernel, self.runs, self.plan = kernel, runs, plan
        self.evaluations, self.work = 0, 0.0  # the work is about in nanoseconds, but counted, not timed
        self.notes: list[str] = []  # what estimation found that a reader of the fit should know
        self.progress: Callable[[float], object] | None = None
        free, lower, upper, power, scale = plan.c
        self.linear = ffi.new("int[]", [entry.hold == "foh" for entry in kernel.spec.inputs])
        self.c = c = ffi.new(
            "sg_problem *", (runs.c, len(runs.records), 0, free, size, self.linear, PREDICTOR)
        )
        c.scale, c.lower, c.upper, c.threads = scale, lower, upper, min(threads, MAX_THREADS)
        self._room, self.pressed = ffi.new("double[]", (size + 7) * size), ffi.new("int[]", size)
        self.region = ffi.new(
            "sg_region *", (size, len(plan.names), free, lower, upper, power, self._room, 0, self.pressed)
        )
        library, states = kernel.library(), kernel.facts.states
        self._evaluate, self._bytes = library.sg_evaluate, library.sg_workspace_bytes(c.threads)
        self._shape = len(plan.names), size, states * len(runs.records)
        self._cost = len(runs.records) * states * (size + states) * (1 if runs.regular else states)
        self._fixed = 3e4 + 20 * (size + states) * states**3
        self.horizons: list[int] | None = None

    def use_likelihood(self) -> None:
        self.horizons, self.c.horizons = None, build.interface().NULL

    def use_ipi(self, horizon: int | None = None, blocks: bool = False) -> None:
        """Each output's window is its observability index, unless a `horizon` is given."""
        ffi = build.interface()
        self.horizons = [horizon or max(index, 1) for index in self.kernel.facts.indices]
        if sum(self.horizons) > MAX_HORIZON:
            raise SpecError(f"the outputs' horizons add up to more than {MAX_HORIZON}, the limit")
        if max(self.horizons) > self.runs.longest:
            raise SpecError(f"the record is shorter than the horizon of {max(self.horizons)} samples")
        self._horizons = self.c.horizons = ffi.new("int[]", self.horizons)
        self.c.blocks = blocks
        if len(self.horizons) > 1:
            self._weights = self.c.weights = ffi.new("double[]", [1 / (v or 1) for v in self.runs.variances])

    def rescale(self, on: bool) -> None:
        """Whether an evaluation also moves theta to the best noise scale, where the plan allows one."""
        self.c.scale = self.plan.c[4] if on else build.interface().NULL

    def point(self) -> Point:
        return Point(*self._shape)

    def update(self, point: Point) -> float:
        """Evaluate the criterion at point.theta."""
        c = self.c
        if (c.limit or self.runs.longest) * self._cost < LONG_CALL:
            point.status = self._evaluate(c, point.c, scratch(self._bytes))
        else:
            point.status = interruptible(partial(self._evaluate, c, point.c, scratch(self._bytes)), c)
        point.value = math.inf if point.status else point.c.value
        self.evaluations += 1
        self.work += point.c.work + self._fixed
        if self.progress:
            self.progress(point.value)
        return point.value

    def at(self, theta: np.ndarray) -> Point:
        point = Point(*self._shape)
        point.theta[:] = theta
        self.update(point)
        return point

    def exactly_at(self, theta: np.ndarray) -> Point:
        """Like `at`, but the noise scale stays as given."""
        scale = self.c.scale
        self.rescale(False)
        try:
            return self.at(theta)
        finally:
            self.c.scale = scale

    def runaway(self, theta: np.ndarray) -> str:
        """A sentence for the message of a failed fit, if a pole has left the range that the samples show."""
        dt = self.runs.records[0].dt
        F = self.kernel.continuous(theta, dt).F
        if not np.isfinite(F).all() or (fastest := abs(np.linalg.eigvals(F)).max(initial=0)) * dt < UNSEEN:
            return ""
        return (
            f". A pole of size {fastest:.3g} is too fast for these samples to show, so a lower order may do"
        )

    def _collect(
        self, field: str, theta: np.ndarray, samples: int, shape: Callable[[int], tuple[int, int]]
    ) -> list[np.ndarray]:
        ffi, limit = build.interface(), self.c.limit
        arrays = [np.zeros(shape(min(samples, len(record)))) for record in self.runs.records]
        pointers = [ffi.from_buffer("double[]", array) for array in arrays]
        self.c.limit = samples
        try:
            for run, pointer in zip(self.runs.c, pointers):
                setattr(run, field, pointer)
            self.exactly_at(theta)
        finally:
            self.c.limit = limit
            for run in self.runs.c:
                setattr(run, field, ffi.NULL)
        return arrays

    def residuals(self, theta: np.ndarray, samples: int) -> list[np.ndarray]:
        """For the first `samples` of each run, the standardised innovations, (samples, outputs); NaN if missing."""
        return self._collect(
            "residuals", theta, samples, lambda count: (count, len(self.kernel.spec.outputs))
        )

    def rows(self, theta: np.ndarray, samples: int) -> list[np.ndarray]:
        """For the first `samples` of each run, a row for each weighted residual, in order of time.

        The columns are the residual, then its derivatives by the free parameters, by all the run's offsets and by
        its initial state. The likelihood has a row for each output, zero if missing; IPI has sum(horizons) rows
        for each window, and zeros after the last.
        """
        outputs = len(self.kernel.spec.outputs)
        each, width = (
            sum(self.horizons or [outputs]),
            1 + self.plan.parameters + outputs + self.kernel.facts.states,
        )
        return self._collect("rows", theta, samples, lambda count: (count * each, width))
