"""What a user's options say about where a fit starts and stops."""

import math
from collections.abc import Sequence

import numpy as np

from symgen.errors import SpecError
from symgen.fitting.options import Options
from symgen.initialise import thresholds
from symgen.kernel.kernel import Kernel
from symgen.objectives.objective import Fitted
from symgen.objectives.parameters import ParameterMap, known_names
from symgen.optimise.trust_region import Descent
from symgen.spec.schema import number


def tolerance(options: Options, count: float) -> float:
    """In nats, for so many measured values."""
    return options.tol or min(max(1e-9 * count, 1e-6), 1e-3)


def given_start(
    kernel: Kernel, parameters: ParameterMap, options: Options, means: Sequence[float] = ()
) -> list[float]:
    """theta from the fixed values and the starts, with the `means` for free offsets; NaN where there is none."""
    box, values, count = parameters.box, parameters.theta.tolist(), len(kernel.names)
    start = known_names(options.start or {}, parameters.names + kernel.derived_names, "start")
    for index, name, low, high in zip(
        box.free, parameters.free_names, box.lower.tolist(), box.upper.tolist()
    ):
        if name in start:
            value = values[index] = number(start[name], f"the start of {name}")
            if not low <= value <= high or math.isinf(value):
                raise SpecError(f"the start of {name}, {value:g}, is outside its bounds ({low:g}, {high:g})")
        elif index >= count or not math.isnan(values[index]):
            values[index] = min(max(means[index - count] if index >= count else values[index], low), high)
    return values


def hints_of(kernel: Kernel, parameters: ParameterMap, options: Options) -> np.ndarray | None:
    """The starts of the free parameters and the derived quantities, NaN where there is none; or None."""
    start = options.start or {}
    hints = [math.nan] * len(kernel.names)
    for index in parameters.moving:
        hints[index] = float(start.get(kernel.names[index], parameters.theta[index]))
    for name in kernel.derived_names:
        hints.append(number(start[name], f"the start of {name}") if name in start else math.nan)
    return None if all(map(math.isnan, hints)) else np.array(hints)


def confirms(given: Descent[Fitted], start: np.ndarray) -> bool:
    """Whether a fit from a full start ended near it, noise levels and offsets aside."""
    box, ends, starts = given.objective.box, given.theta.tolist(), start.tolist()
    levels, factor = (box.power if box.scale is None else box.scale).tolist(), thresholds.NEAR_START
    for k, index in enumerate(given.objective.parameters.moving):
        near = starts[index] and 1 / factor < ends[index] / starts[index] < factor
        if not (near or (levels[k] == 1 and box.lower[k] >= 0)):
            return False
    return given.converged
