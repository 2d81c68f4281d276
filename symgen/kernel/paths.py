"""Filter, predict, smooth and simulate one run."""

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from symgen.errors import DataError, SpecError
from symgen.kernel.criterion import LONG_CALL, problem_of
from symgen.kernel.kernel import (
    CONSTANT,
    NOT_STATIONARY,
    REASONS,
    STATIONARY,
    doubles,
    interruptible,
    scratch,
)

if TYPE_CHECKING:
    from symgen.objectives.time_domain import TimeObjective

SMOOTH = -1
DRAWS = 1 << 18  # normal draws made at a time


class Path(NamedTuple):
    """`mean` and `std` are (samples, outputs), and `states` is (samples, states)."""

    mean: np.ndarray
    std: np.ndarray
    states: np.ndarray


def estimated(objective: "TimeObjective", theta: np.ndarray, start: np.ndarray, horizon: int) -> Path:
    """The outputs from the samples up to `horizon` before each: 0 filters, and SMOOTH uses them all."""
    kernel, (problem, _kept) = objective.kernel, problem_of(objective)
    samples, outputs, states = objective.runs.longest, len(kernel.spec.outputs), kernel.facts.states
    path = Path(np.empty((samples, outputs)), np.empty((samples, outputs)), np.empty((samples, states)))
    trail = np.empty(samples * outputs * (states + 2) if horizon == SMOOTH else 0)
    arguments = doubles(theta), doubles(start), horizon, *map(doubles, (*path, trail))
    call = partial(kernel.library("paths").sg_estimate, problem, *arguments, scratch(kernel.workspace_bytes))
    long = samples * max(horizon, 1) * states**3 > LONG_CALL / 10
    if status := interruptible(call, problem) if long else call():
        raise DataError(f"cannot filter this record: {REASONS[status]}")
    return path


def simulated(
    objective: "TimeObjective", theta: np.ndarray, start: np.ndarray | None, noise: np.random.Generator | None
) -> np.ndarray:
    """Outputs at the run's times. With no `start`, the state is stationary if it can be, else at rest."""
    kernel, (problem, _kept) = objective.kernel, problem_of(objective)
    samples, outputs, states = objective.runs.longest, len(kernel.spec.outputs), kernel.facts.states
    y, state = np.empty((samples, outputs)), np.zeros(states) if start is None else np.array(start, float)
    problem.initial, step = STATIONARY if start is None else CONSTANT, DRAWS // (states + outputs)
    run = partial(kernel.library("paths").sg_simulate, problem, doubles(theta), doubles(state))
    for first in range(0, samples, step):
        part, memory = y[first : first + step], scratch(kernel.workspace_bytes)
        draws = noise.standard_normal((len(part), states + outputs)) if noise else None
        call = partial(run, first, first + len(part), doubles(draws), doubles(part), memory)
        if (status := call()) == NOT_STATIONARY:
            problem.initial = CONSTANT
            status = call()
        if status or not np.isfinite(part).all():
            raise SpecError(f"cannot simulate at these values: {REASONS.get(status, 'the output overflows')}")
    return y
