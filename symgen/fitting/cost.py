"""The criterion as a function, for other optimisers and for samplers."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from symgen.errors import SpecError
from symgen.fitting.driver import objective_for
from symgen.fitting.options import Options
from symgen.initialise.choices import known_exactly
from symgen.kernel.kernel import CONSTANT, PREDICTOR, STATIONARY, Kernel
from symgen.mdb import Record
from symgen.objectives.parameters import known_names
from symgen.spec.schema import number


class Cost(NamedTuple):
    """`value` is infinite, and the rest zero, where the model is undefined."""

    value: float
    gradient: np.ndarray
    gauss_newton: np.ndarray


class CostFunction:
    """Minus the exact log-likelihood or, for IPI, the mean of |eps|^2 (43)."""

    def __init__(self, kernel: Kernel, records: Sequence[Record], options: Options) -> None:
        self._arguments, objective = (kernel, records, options), objective_for(kernel, records, options)
        if options.criterion == "ipi":
            objective = objective.with_ipi(options.horizon, options.windows == "blocks").but(
                initial=PREDICTOR
            )
        objective.meter.progress = options.progress
        self.objective, self.names = objective.but(rounded=False), objective.parameters.free_names.copy()

    def __reduce__(self) -> tuple[object, ...]:
        return CostFunction, self._arguments

    def _vector(self, theta: Any) -> np.ndarray:
        parameters = self.objective.parameters
        full = parameters.theta.copy()
        if isinstance(theta, Mapping):
            given = known_names(theta, parameters.names + self.objective.kernel.derived_names, "theta")
            if missing := [name for name in self.names[: parameters.shared] if name not in given]:
                raise SpecError(f"no value is given for {', '.join(missing)}")
            return np.array(
                [
                    number(given.get(name, old), name)
                    for name, old in zip(parameters.names, np.nan_to_num(full))
                ]
            )
        if np.shape(theta) != (len(self.names),):
            raise SpecError(f"theta must be a dict or a vector of {', '.join(self.names)}")
        full[parameters.free] = theta
        return full

    def __call__(self, theta: Mapping[str, float] | Sequence[float] | np.ndarray) -> Cost:
        objective, full = self.objective, self._vector(theta)
        if objective.initial != STATIONARY and known_exactly(objective, full):
            objective = objective.but(initial=CONSTANT)
        if (point := objective(full, False)).status:
            return Cost(math.inf, np.zeros(len(self.names)), np.zeros((len(self.names),) * 2))
        if not objective.windows:
            return Cost(point.value, point.gradient, point.information)
        mean = math.exp(2 * point.value / point.count)
        return Cost(
            mean, point.gradient * (2 * mean / point.count), point.information * (2 * mean / point.count)
        )
