"""Filter, predict, smooth and simulate one record."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from symgen.errors import DataError, SpecError
from symgen.estimate.plan import plan_for
from symgen.estimate.problem import LONG_CALL, Problem
from symgen.estimate.runs import Runs
from symgen.kernel import build
from symgen.kernel.kernel import (
    CONSTANT,
    NOT_STATIONARY,
    REASONS,
    STATIONARY,
    Kernel,
    doubles,
    interruptible,
    scratch,
)
from symgen.mdb import Record

SMOOTH = -1
DRAWS = 1 << 18  # normal draws made at a time


class Path(NamedTuple):
    """`mean` and `std` are (samples, outputs), and `states` is (samples, states)."""

    mean: np.ndarray
    std: np.ndarray
    states: np.ndarray


class Course:
    """A model with values, on one record. `theta` ends in that record's offsets."""

    def __init__(
        self, kernel: Kernel, theta: np.ndarray, record: Record, holds: Sequence[str], measured: bool = True
    ) -> None:
        self.kernel, self.theta, self.record = kernel, np.ascontiguousarray(theta), record
        self.problem = Problem(kernel, Runs(kernel.spec, [record], measured), plan_for(kernel, 1))
        self.problem.c.free_count = 0
        self.problem.linear[0 : len(holds)] = [hold == "foh" for hold in holds]

    def start(self, mode: int) -> np.ndarray:
        """The initial state that suits the record."""
        self.problem.c.initial = mode
        if mode == STATIONARY:
            return np.zeros(self.kernel.facts.states)
        point = self.problem.exactly_at(self.theta)
        if point.status:
            raise DataError(f"cannot find this record's initial state: {point.reason}")
        return point.states

    def estimate(self, mode: int, horizon: int) -> Path:
        """The outputs from the samples up to `horizon` before each: 0 filters, and SMOOTH uses them all."""
        start, (samples, outputs), states = self.start(mode), self.record.y.shape, self.kernel.facts.states
        path = Path(np.empty((samples, outputs)), np.empty((samples, outputs)), np.empty((samples, states)))
        trail = np.empty(samples * outputs * (states + 2) if horizon == SMOOTH else 0)
        arrays = map(doubles, (*path, trail))
        memory, c = scratch(self.kernel.workspace_bytes), self.problem.c
        call = partial(
            self.kernel.library("paths").sg_estimate,
            c,
            doubles(self.theta),
            doubles(start),
            horizon,
            *arrays,
            memory,
        )
        if (
            status := interruptible(call, c)
            if samples * max(horizon, 1) * states**3 > LONG_CALL / 10
            else call()
        ):
            raise DataError(f"cannot filter this record: {REASONS[status]}")
        return path

    def simulate(self, start: np.ndarray | None, seed: Any, noise: bool) -> np.ndarray:
        """Outputs at the record's times. With no `start`, the state is stationary if it can be, else at rest."""
        (samples, outputs), states, c = self.record.y.shape, self.kernel.facts.states, self.problem.c
        try:
            generator = np.random.default_rng(seed)
        except (TypeError, ValueError):
            raise SpecError(f"the seed must be a whole number that is not negative, not {seed!r}") from None
        y, state = np.empty((samples, outputs)), np.zeros(states) if start is None else np.array(start, float)
        c.initial, step = STATIONARY if start is None else CONSTANT, DRAWS // (states + outputs)
        run = partial(self.kernel.library("paths").sg_simulate, c, doubles(self.theta), doubles(state))
        for first in range(0, samples, step):
            part = y[first : first + step]
            draws = (
                doubles(generator.standard_normal((len(part), states + outputs)))
                if noise
                else build.interface().NULL
            )
            call = partial(
                run, first, first + len(part), draws, doubles(part), scratch(self.kernel.workspace_bytes)
            )
            if (status := call()) == NOT_STATIONARY:
                c.initial = CONSTANT
                status = call()
            if status or not np.isfinite(part).all():
                raise SpecError(
                    f"cannot simulate at these values: {REASONS.get(status, 'the output overflows')}"
                )
        return y
