"""A criterion's quadratic model at one point, and the bounded steps on it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from symgen.kernel import build
from symgen.kernel.kernel import NO_VARIANCE, REASONS, UNDEFINED, doubles

LOWER, LOOSE, UPPER, INERT = range(-1, 3)  # what holds a free entry back; an inert one has no effect


class Point:
    """A criterion at one theta, with its derivatives by the free entries. Nothing changes it once it is made.

    `value` is in nats, and infinite where the model is undefined; `status` then says why.
    """

    __slots__ = ("_memory", "_pointer", "_size", "c", "status", "theta", "value")

    def __init__(self, theta: np.ndarray, size: int, states: int = 0) -> None:
        ffi, entries = build.interface(), len(theta)
        self._memory, self._size = np.empty(entries + size * (2 + 3 * size) + states), size
        self._pointer = at = ffi.from_buffer("double[]", self._memory)
        self.c = ffi.new("sg_point *", (at, at + entries, at + (entries + 2 * size), at + (len(at) - states)))
        self.theta = self._memory[:entries]
        self.theta[:] = theta
        self.value, self.status = math.inf, UNDEFINED

    @classmethod
    def of(
        cls, theta: np.ndarray, value: float, gradient: np.ndarray, information: np.ndarray, count: float
    ) -> "Point":
        point = cls(theta, len(gradient))
        point.gradient[:], point.information[:], point.c.count = gradient, information, count
        if math.isfinite(value + gradient.sum() + information.trace()):
            point.value, point.status, point.c.value, point.c.loglike = value, 0, value, -value
        return point

    def blank(self) -> "Point":
        """Room for another point of the same criterion."""
        return Point(
            self.theta, self._size, len(self._memory) - len(self.theta) - self._size * (2 + 3 * self._size)
        )

    def settled(self) -> "Point":
        """Once C has filled it in."""
        self.value = self.c.value
        self.status = UNDEFINED * (self.value == math.inf)
        return self

    def _matrix(self, k: int) -> np.ndarray:
        first = len(self.theta) + self._size * (2 + k * self._size)
        return self._memory[first : first + self._size**2].reshape(self._size, self._size)

    @property
    def gradient(self) -> np.ndarray:
        return self._memory[len(self.theta) : len(self.theta) + self._size]

    @property
    def information(self) -> np.ndarray:
        """The Gauss-Newton matrix."""
        return self._matrix(0)

    @property
    def spread(self) -> np.ndarray | None:
        """The covariance of IPI's gradient, where the kernel found it in passing."""
        return self._matrix(1) if self.c.has_spread else None

    @property
    def states(self) -> np.ndarray:
        """The initial states of all spans, one after another."""
        return self._memory[len(self.theta) + self._size * (2 + 3 * self._size) :]

    count = property(lambda self: self.c.count, doc="The number of measured values.")
    loglike = property(lambda self: self.c.loglike, doc="NaN if IPI could not give it in passing.")
    squares = property(lambda self: self.c.squares, doc="The sum of squared standardised innovations.")
    start_misfit = property(lambda self: self.c.start_misfit, doc="For IPI, the chi-square of the start.")
    loudest = property(lambda self: tuple(self.c.loudest), doc="The span and row of the largest innovations.")

    @property
    def reason(self) -> str:
        located = self.status == NO_VARIANCE and self.c.failed >= 0
        return REASONS[self.status] + f" (sample {self.c.failed})" * located


class Box:
    """Which entries of theta are free, and by free entry their bounds and how they move.

    Steps are straight in theta^power, with 0 for the logarithm. `scale` has the exponents by which the free
    entries multiply all noise together, if they can.
    """

    def __init__(
        self, size: int, free: list[int], lower: Any, upper: Any, power: Any, scale: Any = None
    ) -> None:
        self.size, self.free = size, free
        self.lower, self.upper, self.power = (np.array(values, float) for values in (lower, upper, power))
        self.scale = None if scale is None else np.array(scale, float)
        self.c = build.interface().new("int[]", free), *map(doubles, (self.lower, self.upper, self.power))
        self.c_scale = doubles(self.scale)

    def __reduce__(self) -> tuple[object, ...]:
        return Box, (self.size, self.free, self.lower, self.upper, self.power, self.scale)


class Region:
    """Steps within a box. Each call leaves in `active` what held the entries back."""

    def __init__(self, box: Box) -> None:
        ffi, count = build.interface(), len(box.free)
        self._support, self._active = build.support(), ffi.new("int[]", count)
        self._room = ffi.new("double[]", (count + 7) * count)
        self._c = ffi.new("sg_region *", (count, box.size, *box.c, self._room, 0, self._active))

    @property
    def active(self) -> tuple[int, ...]:
        return tuple(self._active)

    def gain(self, point: Point) -> float:
        """The nats that a full step promises, within the bounds."""
        return self._support.sg_gain(self._c, point.c)

    def full_step(self, point: Point) -> np.ndarray:
        """Where an undamped step ends."""
        self._support.sg_step(self._c, point.c, math.inf, doubles(theta := np.empty(len(point.theta))))
        return theta

    def inverse(self, point: Point, active: Sequence[int] = ()) -> tuple[np.ndarray, float]:
        """Of the information on the loose entries, with zeros elsewhere; and the largest variance inflation."""
        self._active[0 : self._c.count] = active or [LOOSE] * self._c.count
        result = np.empty((self._c.count,) * 2)
        return result, self._support.sg_inverse(self._c, point.c, doubles(result))
