"""One pass of the Kalman filter and its sensitivities over some runs."""

from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from symgen.kernel import build
from symgen.kernel.descent import Compiled
from symgen.kernel.kernel import doubles, interruptible, scratch
from symgen.kernel.quadratic import Point

if TYPE_CHECKING:
    from symgen.objectives.time_domain import TimeObjective

MAX_THREADS = 64
LONG_CALL = 3e7  # about the nanoseconds from which a call runs where Ctrl-C can stop it


@lru_cache(maxsize=256)
def _array(kind: str, values: tuple[float, ...]) -> Any:
    return build.interface().new(kind, values) if values else build.interface().NULL


def problem_of(objective: "TimeObjective") -> tuple[Any, tuple[Any, ...]]:
    """The sg_problem, and what it points to."""
    ffi, runs, (free, lower, upper, _) = build.interface(), objective.runs, objective.box.c
    horizons, weights, blocks = objective.windows or ((), (), False)
    fields = (
        runs.c, len(runs.spans), objective.head, free, len(free), _array("int[]", objective.linear),
        objective.initial, _array("int[]", horizons), _array("double[]", weights), blocks,
        objective.box.c_scale, lower, upper, min(objective.threads, MAX_THREADS), objective.serial, 0,
        runs.offsets_of or ffi.NULL, runs.rounding if objective.rounded else ffi.NULL,
    )  # fmt: skip
    return ffi.new("sg_problem *", fields), fields


class Pass:
    """An objective as the kernel takes it. A call gives the criterion, and about the nanoseconds that it took."""

    def __init__(self, objective: "TimeObjective") -> None:
        library, states, runs = objective.kernel.library(), objective.kernel.facts.states, objective.runs
        self._problem, self._kept = problem, _ = problem_of(objective)
        self._evaluate, self._bytes = library.sg_evaluate, library.sg_workspace_bytes(problem.threads)
        size, spans = problem.free_count, len(runs.spans)
        each = spans * states * (size + states) * (1 if runs.regular else states)
        cost = (objective.head or runs.longest) * each
        self._shape, self._fixed_work = (size, states * spans), 3e4 + 20 * (size + states) * states**3
        self._long, self.compiled = cost > LONG_CALL, None
        if cost + self._fixed_work < LONG_CALL / 8:  # so that Ctrl-C is heard soon after a run of steps
            self.compiled = Compiled(self._evaluate, problem, self._bytes, objective.meter, self._fixed_work)

    def _unscaled(self) -> Any:
        problem = build.interface().new("sg_problem *", self._problem[0])
        problem.scale = build.interface().NULL
        return problem

    def _run(self, problem: Any, theta: np.ndarray) -> tuple[Point, float]:
        point, memory = Point(theta, *self._shape), scratch(self._bytes)
        if self._long:
            point.status = interruptible(partial(self._evaluate, problem, point.c, memory), problem)
        else:
            point.status = self._evaluate(problem, point.c, memory)
        if not point.status:
            point.value = point.c.value
        return point, point.c.work + self._fixed_work

    def __call__(self, theta: np.ndarray, rescale: bool) -> tuple[Point, float]:
        return self._run(self._problem if rescale else self._unscaled(), theta)

    def into(self, theta: np.ndarray, field: str, arrays: list[np.ndarray], head: int) -> tuple[Point, float]:
        """Also fill an array for each span with one of sg_run's optional outputs, from `head` samples or all."""
        problem, pointers = self._unscaled(), list(map(doubles, arrays))
        problem.runs = runs = build.interface().new("sg_run[]", list(self._kept[0]))
        problem.limit = head
        for run, pointer in zip(runs, pointers):
            setattr(run, field, pointer)
        return self._run(problem, theta)


def correlation_score(x: np.ndarray) -> float:
    """The largest |z| among tests of whiteness at short lags and on dyadic scales. This overwrites x."""
    return build.support().sg_colour(doubles(x), len(x))
