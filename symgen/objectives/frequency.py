"""The likelihoods of measured frequency responses and of spectra."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from symgen.errors import DataError
from symgen.kernel.descent import Compiled
from symgen.kernel.kernel import Kernel
from symgen.kernel.quadratic import Box, Point
from symgen.kernel.spectral import LINEAR, LOGARITHMIC, MAGNITUDE, Sweep
from symgen.objectives.objective import Meter
from symgen.objectives.parameters import ParameterMap


def _shaped(values: Any, shape: tuple[int, ...], kind: type, what: str, spread: bool = False) -> np.ndarray:
    """A contiguous array of this shape. With `spread`, values of another shape are broadcast to it."""
    array: np.ndarray = np.asarray(values, kind)
    if array.shape != shape:
        if (
            not spread
            or array.ndim not in (0, len(shape))
            or any(a not in (1, b) for a, b in zip(array.shape, shape))
        ):
            raise DataError(f"{what} must have the shape {shape} for this model, not {array.shape}")
        array = np.broadcast_to(array, shape)
    return np.ascontiguousarray(array)


@dataclass(frozen=True, eq=False)
class _Swept:
    """What the two have in common. The arrays are not copied, and must not change."""

    kernel: Kernel
    parameters: ParameterMap
    f: np.ndarray

    @property
    def box(self) -> Box:
        return self.parameters.box

    @property
    def kinked(self) -> bool:
        return False

    @cached_property
    def _pass(self) -> tuple[Sweep, Meter]:
        raise NotImplementedError

    @property
    def compiled(self) -> Compiled | None:
        sweep, meter = self._pass
        return None if meter.progress else sweep.compiled

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_pass"}

    def but(self, **changes: Any) -> Self:
        """As dataclasses.replace, at a fifth of the cost."""
        other = object.__new__(type(self))
        vars(other).update(self.__getstate__(), **changes)
        return other

    def __call__(self, theta: np.ndarray, rescale: bool = True) -> Point:
        sweep, meter = self._pass
        point, work = sweep(theta)
        meter.add(work, point.value)
        return point


@dataclass(frozen=True, eq=False)
class ResponseObjective(_Swept):
    """Gaussian errors whose inverse variances are `weights`, up to a common factor that is concentrated out.

    A point's `squares` is the weighted sum of squared errors, with 1e-24 of the data's own so that exact data have
    an optimum.
    """

    H: np.ndarray  # (frequencies, outputs, inputs); NaN if missing
    weights: np.ndarray  # like H; 0 if missing
    meter: Meter
    # True makes the errors, which the weights apply to, log(G/H), and "magnitude" the real part of that.
    # Then an H of 0 counts as missing.
    logarithmic: bool | Literal["magnitude"] = False

    @cached_property
    def _pass(self) -> tuple[Sweep, Meter]:
        spectral, f = self.kernel.spectral, _shaped(self.f, (len(self.f),), float, "f")
        H = _shaped(self.H, (len(f), spectral.outputs, spectral.inputs), complex, "the responses")
        weights = _shaped(self.weights, H.shape, float, "the weights", True)
        residual = {False: LINEAR, True: LOGARITHMIC, "magnitude": MAGNITUDE}[self.logarithmic]
        return Sweep(spectral, self.box, self.meter, f, H, weights, residual), self.meter


@dataclass(frozen=True, eq=False)
class SpectrumObjective(_Swept):
    """Whittle's likelihood: each density P is a gamma variate about the model's S, with Fisher's information.

    A point's `squares` is the sum of averages * (P/S - 1)^2.
    """

    density: np.ndarray  # (frequencies, outputs), one-sided; missing unless it is above 0
    averages: np.ndarray  # (frequencies,)
    dt: float  # the noise on samples at this interval is the floor
    meter: Meter
    logarithmic: bool = (
        False  # least squares on log(S/P), weighted by the averages, with a concentrated variance
    )

    @cached_property
    def _pass(self) -> tuple[Sweep, Meter]:
        spectral, f = self.kernel.spectral, _shaped(self.f, (len(self.f),), float, "f")
        density = _shaped(self.density, (len(f), spectral.outputs), float, "the densities")
        averages = _shaped(self.averages, f.shape, float, "the averages", True)
        residual = LOGARITHMIC if self.logarithmic else LINEAR
        return Sweep(spectral, self.box, self.meter, f, density, averages, residual, self.dt), self.meter
