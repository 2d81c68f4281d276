"""Cables whose elements are known: the lumped section, the uniform line and the standard gauges."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from symgen.cable.checks import ends, not_negative, positive
from symgen.errors import SpecError, suggest

DECIBELS = 20 / math.log(10)  # in a neper
Element = float | Callable[[np.ndarray], Any]


class Elements(NamedTuple):
    """Per metre: ohms, henries, siemens and farads."""

    R: Any
    L: Any
    G: Any
    C: Any

    @classmethod
    def of(cls, f: np.ndarray, Z: np.ndarray, Y: np.ndarray) -> "Elements":
        return cls(Z.real, Z.imag / (2 * np.pi * f), Y.real, Y.imag / (2 * np.pi * f))

    def immittances(self, f: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The series impedance Z and the shunt admittance Y."""
        return self.R + 2j * np.pi * f * self.L, self.G + 2j * np.pi * f * self.C


def log_insertion(Z: Any, Y: Any, length: float, source: Any, load: Any) -> np.ndarray:
    """The logarithm of H: the load's voltage with the line over that without it. None is a matched end.

    H = (ZS + ZL) / ((ZS + ZL) cosh(gamma l) + (Zc + ZS ZL / Zc) sinh(gamma l)), in a form that holds for
    an open end, at DC, and where cosh would overflow.
    """
    x = np.sqrt(Z * Y) * length
    if source is None or load is None:
        return -x
    with np.errstate(all="ignore"):
        source, load = ends(source, load)
        open_end = np.isinf(load)
        mismatch = np.where(open_end, source * Y, (Z + source * load * Y) / (source + load))
        sinh_ratio = np.where(x == 0, 1, -np.expm1(-2 * x) / (2 * x))
    return -x - np.log((1 + np.exp(-2 * x)) / 2 + mismatch * length * sinh_ratio)


@dataclass(frozen=True)
class Section:
    """A series R and L followed by a shunt G and C, in ohms, henries, siemens and farads."""

    R: float
    L: float
    G: float
    C: float

    def __post_init__(self) -> None:
        not_negative([self.R, self.G], "R and G")
        positive(self.L, "L")
        positive(self.C, "C")

    def two_port(self, f: Any) -> np.ndarray:
        """[[A, B], [C, D]] on the last two axes, with [V1, I1] = [[A, B], [C, D]] [V2, I2]."""
        Z, Y = Elements(self.R, self.L, self.G, self.C).immittances(not_negative(f, "f"))
        return np.stack([1 + Z * Y, Z, Y, np.ones_like(Z)], axis=-1).reshape(*np.shape(Z), 2, 2)

    def transfer(self, f: Any, source: Any = 0.0, load: Any = math.inf) -> np.ndarray:
        """The load's voltage over the source's, for these impedances."""
        (A, B), (C, _) = np.moveaxis(self.two_port(f), (-2, -1), (0, 1))
        source, load = ends(source, load)
        with np.errstate(all="ignore"):
            return np.where(
                np.isinf(load), 1 / (A + source * C), load / ((A + source * C) * load + source + B)
            )[()]

    @property
    def coefficients(self) -> dict[str, float]:
        """c0, a0 and a1 of the open-ended section, c0 / (s^2 + a1 s + a0)."""
        c0 = 1 / (self.L * self.C)
        return {"c0": c0, "a0": (1 + self.R * self.G) * c0, "a1": self.R / self.L + self.G / self.C}


@dataclass(frozen=True)
class Cable:
    """A uniform line. Each element is per metre: a number, or a function of the frequency in hertz."""

    R: Element
    L: Element
    G: Element
    C: Element

    def __post_init__(self) -> None:
        self.elements(1.0)

    def elements(self, f: Any) -> Elements:
        """R, L, G and C per metre, each shaped like `f`."""
        f = not_negative(f, "f")
        return Elements(
            *(not_negative(e(f) if callable(e) else e, name) + 0 * f for name, e in vars(self).items())
        )

    def _immittances(self, f: Any) -> tuple[np.ndarray, np.ndarray]:
        return self.elements(f).immittances(np.asarray(f, float))

    def impedance(self, f: Any) -> np.ndarray:
        """The characteristic impedance Zc."""
        Z, Y = self._immittances(f)
        with np.errstate(all="ignore"):
            return np.where(Y == 0, np.inf, np.sqrt(np.divide(Z, Y)))[()]

    def gamma(self, f: Any) -> np.ndarray:
        """The propagation constant: nepers, plus j times radians, per metre."""
        Z, Y = self._immittances(f)
        return np.sqrt(Z * Y)

    def transfer(self, f: Any, length: float, source: Any = None, load: Any = None) -> np.ndarray:
        """H(f, l), the insertion ratio between these impedances; exp(-gamma l) if an end is left matched."""
        return np.exp(log_insertion(*self._immittances(f), positive(length, "length"), source, load))

    def attenuation(self, f: Any, length: float = 1000.0) -> np.ndarray:
        """The loss of a matched line, in dB."""
        return DECIBELS * positive(length, "length") * self.gamma(f).real

    def section(self, length: float, f: float = 0.0) -> Section:
        """`length` metres as one lumped section, with the elements that the cable has at `f`."""
        return Section(*(float(value) * positive(length, "length") for value in self.elements(f)))


class _Gauge(NamedTuple):
    """The usual curve fits to a twisted pair, per kilometre and with f in hertz."""

    r0c: float
    ac: float
    l0: float
    linf: float
    fm: float
    b: float
    c: float
    g0: float
    ge: float

    def resistance(self, f: np.ndarray) -> np.ndarray:
        return (self.r0c**4 + self.ac * f**2) ** 0.25 / 1000

    def inductance(self, f: np.ndarray) -> np.ndarray:
        x = (f / self.fm) ** self.b
        return (self.l0 + self.linf * x) / (1 + x) / 1000

    def conductance(self, f: np.ndarray) -> np.ndarray:
        return self.g0 * f**self.ge / 1000


GAUGES = {
    "26awg": _Gauge(
        286.17578, 0.14769620, 675.36888e-6, 488.95186e-6, 806338.63, 0.92930728, 49e-9, 43e-9, 0.70
    ),
    "24awg": _Gauge(
        174.55888, 0.053073481, 617.295e-6, 478.97099e-6, 553760.63, 1.1529766, 50e-9, 234.87476e-15, 1.38
    ),
}


def standard(name: str) -> Cable:
    """The standard twisted pair "26awg" or "24awg"."""
    gauge = GAUGES.get(str(name).lower().replace(" ", ""))
    if gauge is None:
        raise SpecError(f"unknown cable {name!r}; {suggest(name, GAUGES)}")
    return Cable(gauge.resistance, gauge.inductance, gauge.conductance, gauge.c / 1000)
