"""The trust-region loop, which runs in C, and calls a compiled criterion without returning to Python."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from symgen.kernel import build
from symgen.kernel.kernel import scratch
from symgen.kernel.quadratic import Box, Point, Region

if TYPE_CHECKING:
    from symgen.objectives.objective import Meter

CONVERGED, PAUSED, STALLED, EVALUATE = range(4)


class Compiled(NamedTuple):
    """An objective as C can call it."""

    criterion: Any  # with the signature of sg_evaluate
    problem: Any
    workspace: int  # bytes
    meter: "Meter"
    fixed_work: float  # of a call, beside what the criterion counts


class Walk(Region):
    """A descent under way. `point` is the best so far, and `model` the quadratic model that steps are taken on."""

    def __init__(
        self, box: Box, evaluate: Callable[[np.ndarray], Point], compiled: Compiled | None, point: Point,
        tol: float, radius: float,
    ) -> None:  # fmt: skip
        super().__init__(box)
        self._evaluate, self._compiled, self.history = evaluate, compiled, [point.value]
        self.point = self.model = self.trial = point
        self._buffers = point.blank(), point.blank()
        fields = point.c, self._buffers[0].c, self._buffers[1].c, point.c, tol, radius, self.gain(point)
        self._state = build.interface().new("sg_descent *", fields)

    iteration = property(lambda self: self._state.iteration)
    promise = property(lambda self: self._state.gain, doc="Of a full step on the model, in nats.")
    slack = property(lambda self: self._state.slack, doc="How far the model lies below the point.")

    def use(self, model: Point, slack: float = 0, radius: float = 0) -> None:
        """Step on another model, until a step is accepted, within at least this radius."""
        state, self.model = self._state, model
        state.model, state.slack, state.gain = model.c, slack, self.gain(model) + slack
        state.radius = max(state.radius, radius)

    def advance(self, until: float, watched: bool) -> tuple[int, bool]:
        """Go on up to an iteration or, if `watched`, a rejected `trial`. Returns why it stopped, and if at one."""
        ffi, state, compiled, before = build.interface(), self._state, self._compiled, self._state.iteration
        state.watched, state.work, until = watched, 0, int(min(until, before + 32))
        if not compiled:
            evaluated = False
            while (event := self._call(until, evaluated, ffi.NULL, ffi.NULL, ffi.NULL)) == EVALUATE:
                self.trial, evaluated = self._evaluate(self._buffers[0].theta), True
                self.trial.c.value, state.trial = self.trial.value, self.trial.c
            return event, bool(state.rejected)
        criterion = ffi.cast("sg_criterion", compiled.criterion)
        event = self._call(until, False, criterion, compiled.problem, scratch(compiled.workspace))
        compiled.meter.evaluations += state.iteration - before
        compiled.meter.work += state.work + (state.iteration - before) * compiled.fixed_work
        return event, bool(state.rejected)

    def _call(self, *arguments: Any) -> int:
        state = self._state
        event = self._support.sg_descend(self._c, state, *arguments)
        if self._compiled and state.rejected:
            self.trial = self._buffers[state.trial == self._buffers[1].c].settled()
        if state.steps:
            self.history.extend(state.history[0 : state.steps])
            best = (
                self._buffers[state.point == self._buffers[1].c].settled() if self._compiled else self.trial
            )
            self.point = self.model = best
        return event
