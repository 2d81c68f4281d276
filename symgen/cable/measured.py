"""A line known from measurements: its propagation constant, and what follows from it, with error bands."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from symgen.cable.checks import not_negative, positive
from symgen.cable.line import DECIBELS, Elements, log_insertion
from symgen.errors import DataError, IdentifiabilityError, SpecError
from symgen.lti.series import deviations

STEP = 1e-3  # of a standard error, for derivatives
# From frequencies (n,) to gamma (n,), NaN where unsupported, and its change (n, k) with k independent errors
Propagation = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class Banded(NamedTuple):
    """A value with its pointwise confidence limits."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray


def error_factor(cov: np.ndarray) -> np.ndarray:
    """A matrix whose product with its transpose is `cov`, whatever the units of the parameters."""
    unit = np.sqrt(np.where(cov.diagonal() > 0, cov.diagonal(), 1))
    values, vectors = np.linalg.eigh(cov / unit / unit[:, None])
    return unit[:, None] * vectors * np.sqrt(np.maximum(values, 0))


class _Known(NamedTuple):
    """What the caller knows of the elements. Gamma fixes only the product of Z and Y."""

    R: Any = None
    L: Any = None
    G: Any = None
    C: Any = None

    def elements(self, f: np.ndarray, gamma: np.ndarray, Y: Any) -> Elements:
        """Y is the shunt admittance, or NaN if that was not measured."""
        given = [name for name in "RLC" if getattr(self, name) is not None]
        if not (given or self.G is not None or np.isnan(Y).any()):
            return Elements.of(f, gamma**2 / Y, Y)
        if not given:
            raise IdentifiabilityError(
                "voltages determine gamma, but not Zc or a single element: give one of R, L and C, per metre"
            )
        if len(given) > 1 or (self.G is not None and self.C is None):
            raise SpecError("give just one of R, L and C; G may go with C")
        known, w = not_negative(getattr(self, given[0]), given[0]), 2 * np.pi * f
        if not (known.all() and f.all()):
            raise SpecError(f"{given[0]} and f must be above zero to give the elements")
        G, product = not_negative(0 if self.G is None else self.G, "G"), gamma**2
        C = (
            known
            if given == ["C"]
            else (product.imag / w if given == ["R"] else -product.real / w**2) / known
        )
        return Elements.of(f, product / (G + 1j * w * C), G + 1j * w * C)


def _known(values: dict[str, Any]) -> _Known:
    if unknown := set(values) - set(_Known._fields):
        raise SpecError(f"unknown option {min(unknown)!r}; the known element is R=, L= or C=, per metre")
    return _Known(**values)


@dataclass(frozen=True)
class MeasuredLine:
    """From `from_fit` or `fit_line`. `band` spans the supported frequencies; there may be gaps inside it.

    Every result is a Banded at the confidence `level`. Where a method takes `**known`, that is one of
    R=, L= and C= per metre, taken as exact. G counts as zero unless it is given along with C.
    A two-port needs none of them.
    """

    propagation: Propagation = field(repr=False)
    band: tuple[float, float]
    # A two-port's Y (n, 1 + k), followed by its change with the same errors as gamma's
    shunt: Callable[[np.ndarray], np.ndarray] | None = field(default=None, repr=False)

    def supports(self, f: Any) -> np.ndarray:
        """Whether the measurement gives a value at each frequency."""
        f = not_negative(f, "f")
        return np.isfinite(self.propagation(f.ravel())[0]).reshape(f.shape)[()]

    def _banded(self, f: Any, level: float, quantity: Callable[..., Any]) -> Banded:
        """The delta method on the real and the imaginary part of quantity(f, gamma, Y)."""
        f, width = not_negative(f, "f"), deviations(level)
        gamma, errors = self.propagation(f.ravel())
        if np.isnan(gamma).any():
            raise DataError(
                f"the measurement gives no value at {f.ravel()[np.isnan(gamma)][0]:g} Hz: it supports "
                f"frequencies between {self.band[0]:g} and {self.band[1]:g} Hz, and .supports(f) says which"
            )
        gamma = np.column_stack([gamma, errors])
        both = np.array([gamma, self.shunt(f.ravel()) if self.shunt else gamma * np.nan])
        centre, *steps = np.moveaxis(both, -1, 0).reshape(gamma.shape[1], 2, *f.shape)
        value = quantity(f, *centre)
        changes = np.array([quantity(f, *(centre + STEP * step)) - value for step in steps]) / STEP
        spread = np.linalg.norm(changes.real, axis=0)
        if np.iscomplexobj(value):
            spread = spread + 1j * np.linalg.norm(changes.imag, axis=0)
        return Banded(value[()], value - width * spread, value + width * spread)

    def gamma(self, f: Any, level: float = 0.95) -> Banded:
        """The propagation constant per metre. The limits bound its real and its imaginary part."""
        return self._banded(f, level, lambda f, gamma, Y: gamma)

    def attenuation(self, f: Any, length: float = 1000.0, level: float = 0.95) -> Banded:
        """The loss of a matched line, in dB."""
        scale = DECIBELS * positive(length, "length")
        return self._banded(f, level, lambda f, gamma, Y: scale * gamma.real)

    def transfer(
        self, f: Any, length: float, source: Any = None, load: Any = None, level: float = 0.95, **known: Any
    ) -> Banded:
        """H(f, l), as `Cable.transfer`. The limits bound its gain and its phase.

        Ends that are not matched need a known element, except an ideal source (0) with an open end (inf).
        """
        length, given = positive(length, "length"), _known(known)
        matched = source is None or load is None
        free = matched or (not np.any(source) and bool(np.all(load == math.inf)))

        def logarithm(f: np.ndarray, gamma: np.ndarray, Y: Any) -> np.ndarray:
            Z, Y = (gamma**2, 1) if free else given.elements(f, gamma, Y).immittances(f)
            return -gamma * length if matched else log_insertion(Z, Y, length, source, load)

        return Banded(*map(np.exp, self._banded(f, level, logarithm)))

    def impedance(self, f: Any, level: float = 0.95, **known: Any) -> Banded:
        """The characteristic impedance Zc. The limits bound its real and its imaginary part."""
        given = _known(known)
        return self._banded(
            f, level, lambda f, gamma, Y: gamma / given.elements(f, gamma, Y).immittances(f)[1]
        )

    def elements(self, f: Any, level: float = 0.95, **known: Any) -> dict[str, Banded]:
        """R, L and C per metre; and G, which only a two-port measures."""
        given = _known(known)
        both = self._banded(f, level, lambda *point: np.array(given.elements(*point)))
        names = "RLGC" if self.shunt and not known else "RLC"
        return {name: Banded(*(part["RLGC".index(name)] for part in both)) for name in names}
