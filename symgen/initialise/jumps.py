"""Delays at which a criterion jumps.

A held input that reaches an output through no state shows there only at the next sample. So between two whole
numbers of samples the criterion is smooth, and across one it jumps: each such cell is a problem of its own.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from symgen.initialise.probes import generic_point
from symgen.kernel.kernel import Kernel
from symgen.kernel.quadratic import Box
from symgen.objectives.parameters import ParameterMap
from symgen.objectives.time_domain import TimeObjective

EDGE = 1e-6  # of a sample


def _direct(kernel: Kernel, parameters: ParameterMap) -> list[tuple[int, int]]:
    """Each free parameter that is the delay of a feedthrough, with its input."""
    model = kernel.continuous(generic_point(kernel, parameters), 1.0, True)
    return [
        (int(slopes.argmax()), source)
        for source, direct, slopes in zip(kernel.facts.channels, model.D[0].T, model.delays[1:].T)
        if direct.any() and slopes.max() == abs(slopes).sum() == 1 and slopes.argmax() in parameters.moving
    ]


def jumping(objective: TimeObjective) -> list[int]:
    """Those of held inputs, in theta."""
    if not objective.kinked or not (direct := objective.parameters.remembered(objective.kernel, _direct)):
        return []
    gridded = all(
        r.dt == objective.dt and (r.times is None or r.ticks is not None) for r in objective.runs.records
    )
    return sorted({index for index, source in direct if gridded and not objective.linear[source]})


def _cell(delay: float, dt: float) -> int:
    return math.ceil(delay / dt - EDGE / 2)


def in_cells(objective: TimeObjective, theta: np.ndarray, delays: list[int]) -> TimeObjective:
    """With these delays bound to the cells that they are in. A delay of 0 is a cell too."""
    box, dt = objective.box, objective.dt
    lower, upper = box.lower.copy(), box.upper.copy()
    for index in delays:
        k, cell = box.free.index(index), _cell(theta[index], dt)
        lower[k] = min(max(lower[k], (cell - 1 + EDGE) * dt), theta[index])
        upper[k] = max(min(upper[k], cell * dt), theta[index])
    narrow = Box(box.size, box.free, lower, upper, box.power, box.scale)
    return objective.but(parameters=replace(objective.parameters, box=narrow, kinked=False))


def neighbours(objective: TimeObjective, theta: np.ndarray) -> Iterator[np.ndarray]:
    """theta with one such delay in the middle of the cell on either side."""
    box = objective.box
    for index in jumping(objective):
        for shift in (-1.5, 0.5):
            moved, k = theta.copy(), box.free.index(index)
            moved[index] = np.clip(
                (_cell(theta[index], objective.dt) + shift) * objective.dt, box.lower[k], box.upper[k]
            )
            yield moved
