"""One model's compiled frequency kernel, with arrays in and out."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from symgen.errors import SpecError
from symgen.kernel import build
from symgen.kernel.descent import Compiled
from symgen.kernel.kernel import Kernel, StateSpace, doubles, scratch
from symgen.kernel.quadratic import Box, Point

if TYPE_CHECKING:
    from symgen.objectives.objective import Meter

LINEAR, LOGARITHMIC, MAGNITUDE = range(3)  # what a residual is
FIXED_WORK = 1e3
LONG_PASS = (
    4e6  # about the nanoseconds from which a descent returns to Python, and so hears Ctrl-C, at each step
)
_ANY_FREQUENCY = np.array([0.123456789])  # sample noise is the same at all


def _check(theta: np.ndarray, size: int) -> None:
    if len(theta) < size:
        raise SpecError(f"theta has {len(theta)} values, and needs {size}")


class Spectral:
    """f is in cycles per unit of time, and may be negative or 0. `free` lists distinct entries of theta.

    Along the first axis of each result are its value, then its derivatives by theta[free].
    """

    def __init__(self, kernel: Kernel) -> None:
        self._kernel, self.library = kernel, kernel.library("spectral")
        self.outputs, self.inputs = len(kernel.spec.outputs), len(kernel.spec.inputs)
        self.parameters = len(kernel.names)
        self.workspace_bytes: int = self.library.sg_spectral_bytes()

    def _theta(self, theta: np.ndarray) -> Any:
        _check(theta, self.parameters)
        return doubles(np.ascontiguousarray(theta, float))

    def _curves(
        self, call: Any, columns: int, theta: np.ndarray, f: Any, free: Sequence[int], *more: Any
    ) -> np.ndarray:
        f = np.ascontiguousarray(f, float)
        out = np.empty((1 + len(free), self.outputs, columns, f.size), complex)
        memory = scratch(self.workspace_bytes)
        call(self._theta(theta), doubles(f), f.size, list(free), len(free), *more, doubles(out), memory)
        return out

    def response(self, theta: np.ndarray, f: Any, free: Sequence[int] = ()) -> np.ndarray:
        """Complex (1 + len(free), outputs, inputs, frequencies)."""
        return self._curves(self.library.sg_response, self.inputs, theta, f, free)

    def density(self, theta: np.ndarray, f: Any, free: Sequence[int] = ()) -> np.ndarray:
        """The two-sided cross-spectral density G Q G^H of the noises that have an intensity and dynamics.

        It is complex (1 + len(free), outputs, outputs, frequencies).
        """
        return self._curves(self.library.sg_density, self.outputs, theta, f, free, (1, 0, 0))

    def floor(self, theta: np.ndarray, dt: float, free: Sequence[int] = ()) -> np.ndarray:
        """The covariance of the other noises on one sample, (1 + len(free), outputs, outputs)."""
        factors = 0, 1 / dt, 1
        return self._curves(self.library.sg_density, self.outputs, theta, _ANY_FREQUENCY, free, factors)[
            ..., 0
        ].real

    def one_sided(self, theta: np.ndarray, f: Any, free: Sequence[int] = (), *, dt: float) -> np.ndarray:
        """Each output's one-sided density, floor included, (1 + len(free), outputs, frequencies)."""
        both = self._curves(self.library.sg_density, self.outputs, theta, f, free, (2, 2, 2 * dt))
        return np.einsum("kjjf->kjf", both).real

    def derived(self, theta: np.ndarray) -> np.ndarray:
        """The derived quantities, then in each further row their derivatives by one parameter."""
        count = self.parameters
        out = np.empty((1 + count, len(self._kernel.derived_names)))
        self.library.sg_spectral_derived(
            self._theta(theta), count, doubles(out), scratch(self.workspace_bytes)
        )
        return out

    def continuous(self, theta: np.ndarray, dt: float, derivatives: bool = False) -> StateSpace:
        """As Kernel's, without its compilation."""
        return self._kernel.continuous(theta, dt, derivatives, "spectral")


class Sweep:
    """Measured responses, or with `dt` densities, as the kernel takes them. A call is one pass over them.

    The arrays are contiguous and of matching shapes, and are not copied.
    """

    def __init__(
        self, spectral: Spectral, box: Box, meter: "Meter", f: np.ndarray, values: np.ndarray, weights: np.ndarray,
        residual: int, dt: float | None = None,
    ) -> None:  # fmt: skip
        library, self._size, self._bytes = spectral.library, len(box.free), spectral.workspace_bytes
        self._entries = spectral.parameters
        arrays = doubles(f), doubles(values), doubles(weights)
        self._kept = len(f), *arrays, box.c[0], self._size, residual, dt is not None, dt or 0
        self._problem = build.interface().new("sg_sweep *", self._kept)
        library.sg_prepare(self._problem)
        self._evaluate = library.sg_fit_response if dt is None else library.sg_fit_spectrum
        brief = values.size * (20 + self._size**2 / 8) < LONG_PASS
        self.compiled = (
            Compiled(self._evaluate, self._problem, self._bytes, meter, FIXED_WORK) if brief else None
        )

    def __call__(self, theta: np.ndarray) -> tuple[Point, float]:
        """The criterion, and about the nanoseconds that it took."""
        _check(theta, self._entries)
        point = Point(theta, self._size)
        point.status = self._evaluate(self._problem, point.c, scratch(self._bytes))
        if not point.status:
            point.value = point.c.value
        return point, point.c.work + FIXED_WORK
