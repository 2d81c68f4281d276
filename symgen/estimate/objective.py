"""The criterion as a function, for other optimisers and for samplers."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from symgen.errors import SpecError
from symgen.estimate import choices
from symgen.estimate.fitter import may_be_stationary
from symgen.estimate.fitting import bind
from symgen.estimate.options import Options
from symgen.estimate.plan import known_names
from symgen.kernel.kernel import CONSTANT, PREDICTOR, STATIONARY, Kernel
from symgen.mdb import Record
from symgen.spec.schema import number


class Cost(NamedTuple):
    """`value` is infinite, and the rest zero, where the model is undefined."""

    value: float
    gradient: np.ndarray
    gauss_newton: np.ndarray


class Objective:
    """Minus the exact log-likelihood or, for IPI, the mean of |eps|^2 (43). Use one object for each thread."""

    def __init__(self, kernel: Kernel, records: Sequence[Record], options: Options) -> None:
        self._arguments = kernel, records, options
        self.problem = problem = bind(kernel, records, options)
        self.names = problem.plan.free_names.copy()
        self._stationary = may_be_stationary(kernel, options)
        problem.rescale(False)
        choices.set_holds(problem, options.hold)
        if options.criterion == "ipi":
            problem.use_ipi(options.horizon, options.windows == "blocks")

    def __reduce__(self) -> tuple[object, ...]:
        return Objective, self._arguments

    def _vector(self, theta: Any) -> np.ndarray:
        plan = self.problem.plan
        full = plan.theta.copy()
        if isinstance(theta, Mapping):
            given = known_names(theta, plan.names + self.problem.kernel.derived_names, "theta")
            if missing := [name for name in self.names[: plan.parameters] if name not in given]:
                raise SpecError(f"no value is given for {', '.join(missing)}")
            return np.array(
                [number(given.get(name, old), name) for name, old in zip(plan.names, np.nan_to_num(full))]
            )
        if np.shape(theta) != (len(self.names),):
            raise SpecError(f"theta must be a dict or a vector of {', '.join(self.names)}")
        full[plan.free] = theta
        return full

    def __call__(self, theta: Mapping[str, float] | Sequence[float] | np.ndarray) -> Cost:
        problem, full = self.problem, self._vector(theta)
        if self._stationary and not problem.horizons:
            problem.c.initial = STATIONARY
        else:
            problem.c.initial = CONSTANT if choices.known_exactly(problem, full) else PREDICTOR
        point = problem.at(full)
        if point.status:
            return Cost(math.inf, np.zeros(len(self.names)), np.zeros((len(self.names),) * 2))
        if not problem.horizons:
            return Cost(point.value, point.gradient, point.matrices[0])
        mean = math.exp(2 * point.value / point.c.count)
        return Cost(
            mean, point.gradient * (2 * mean / point.c.count), point.matrices[0] * (2 * mean / point.c.count)
        )
