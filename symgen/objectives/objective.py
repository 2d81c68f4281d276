"""All that the optimiser and the profiles know of a criterion."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from symgen.kernel.kernel import Kernel
from symgen.kernel.quadratic import Box, Point
from symgen.objectives.parameters import ParameterMap


class Objective(Protocol):
    """A frozen function of theta. A choice between two holds, say, is a choice between two objectives.

    One that is a single call of C may also have `compiled`, so that a descent need not return to Python.
    """

    @property
    def box(self) -> Box:
        """The free entries of theta."""

    @property
    def kinked(self) -> bool:
        """Whether the gradient may jump."""

    def __call__(self, theta: np.ndarray, rescale: bool = True) -> Point:
        """The value, gradient and information. With `rescale`, the point may have a better noise scale."""


class Likelihood(Objective, Protocol):
    """A criterion of a model's parameters on some data."""

    @property
    def kernel(self) -> Kernel: ...

    @property
    def parameters(self) -> ParameterMap: ...

    @property
    def meter(self) -> "Meter": ...


Fitted = TypeVar("Fitted", bound=Likelihood)


class LeastSquares(NamedTuple):
    """Half a sum of squares. `residuals` gives a column of them, then their slopes by the free entries.

    If it is `concentrated`, it is in nats: minus the log-likelihood at the best common variance of the residuals.
    """

    box: Box
    residuals: Callable[[np.ndarray], np.ndarray]
    concentrated: bool = False
    kinked: bool = False

    def __call__(self, theta: np.ndarray, rescale: bool = True) -> Point:
        columns = self.residuals(theta)
        gram = (columns.conj().T @ columns).real
        count, value = len(columns) * (1 + np.iscomplexobj(columns)), gram[0, 0] / 2
        if self.concentrated:
            variance = gram[0, 0] / count + 1e-28 * (theta[self.box.free] ** 2 @ gram.diagonal()[1:]) / count
            value, gram = count / 2 * np.log(variance), gram / variance
        return Point.of(theta, value, gram[0, 1:], gram[1:, 1:], count)


class Penalised(NamedTuple):
    """Another objective, with a quantity drawn to a target. A miss by `slack` costs half a nat."""

    objective: Objective
    quantity: Callable[
        [np.ndarray], tuple[float, np.ndarray]
    ]  # its value, and its slopes by the free entries
    target: float
    slack: float

    @property
    def box(self) -> Box:
        return self.objective.box

    @property
    def kinked(self) -> bool:
        return self.objective.kinked

    def __call__(self, theta: np.ndarray, rescale: bool = True) -> Point:
        if (point := self.objective(theta, False)).status:
            return point
        value, slope = self.quantity(theta)
        excess, slope = (value - self.target) / self.slack, slope / self.slack
        gradient, information = point.gradient + excess * slope, point.information + np.outer(slope, slope)
        return Point.of(theta, point.value + excess * excess / 2, gradient, information, point.count)


class Meter:
    """Counts the passes of one fit and their work: about nanoseconds, but counted, so that fits repeat."""

    __slots__ = ("evaluations", "progress", "work")

    def __init__(self, progress: Callable[[float], object] | None = None) -> None:
        self.evaluations, self.work, self.progress = 0, 0.0, progress

    def add(self, work: float, value: float) -> None:
        self.evaluations += 1
        self.work += work
        if self.progress:
            self.progress(value)
