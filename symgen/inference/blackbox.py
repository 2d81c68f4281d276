"""A sum of partial fractions that stands in for a compiled kernel, at any order and with no derivation."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from symgen.errors import SpecError
from symgen.kernel.kernel import Kernel
from symgen.lti.fractions import Fractions
from symgen.lti.system import System, eigenvalues, invariant_zeros
from symgen.mdb.record import numbered
from symgen.objectives.parameters import MAX_UNKNOWNS
from symgen.spec.facts import Facts
from symgen.spec.schema import Formula, Input, Parameter, Spec

NAME = "partial fractions"
OBSTACLE = (
    "a model that identify chose from a frequency response can be used only in frequency: for more, take "
    "its to_control() or to_scipy(), or fit tf(poles=, zeros=, input=True) of that order"
)
POWERS = {-2: ("e2", "/s^2"), -1: ("e1", "/s"), 0: ("d0", ""), 1: ("d1", "*s"), 2: ("d2", "*s^2")}


def _formula(reals: int, pairs: int, powers: Sequence[int], delay: bool) -> str:
    parts = [f"[g/(1 + s/(2*pi*corner)), {reals} of them]"] * bool(reals)
    parts += [f"[(a + b*x)/(x^2 + 2*zeta*x + 1) with x = s/(2*pi*f), {pairs} of them]"] * bool(pairs)
    parts += ["".join(POWERS[power]) for power in powers]
    return f"({' + '.join(parts)}){' * exp(-L*s)' * delay} * u".replace(", 1 of them", "")


class BlackBox(Kernel):
    """theta has the poles in cycles per unit of time, any delay, and then each response's coefficients.

    It is its own frequency kernel. `unstable` lists the sections, real poles first, that are.
    """

    def __init__(
        self, reals: int, pairs: int, powers: Sequence[int], delay: bool, unstable: Sequence[int], outputs: int,
        inputs: int,
    ) -> None:  # fmt: skip
        self.structure = {
            "reals": reals, "pairs": pairs, "powers": list(powers), "delay": delay, "unstable": list(unstable),
            "outputs": outputs, "inputs": inputs,
        }  # fmt: skip
        self._like = Fractions(
            np.ones(reals), np.ones(pairs), np.ones(pairs), tuple(powers), 0.0 if delay else None
        )
        self.shape, self.shared = (outputs, inputs), len(self._like.values)
        self.units = np.where(
            np.arange(self.shared) < reals + pairs, math.tau, 1
        )  # of the values, over theta's

        def named(letters: str, count: int) -> list[str]:
            return [f"{letters}{k + 1}" for k in range(count)]

        names = named("corner", reals) + named("f", pairs) + named("zeta", pairs) + ["L"] * delay
        negative = {names[k + pairs * (k >= reals)] for k in unstable}
        units = ["Hz"] * (reals + pairs) + [""] * pairs + ["s"]
        parameters = [
            Parameter(name, -math.inf if name in negative else 0, unit=unit)
            for name, unit in zip(names, units)
        ]
        terms = named("g", reals) + named("a", pairs) + named("b", pairs) + [POWERS[k][0] for k in powers]
        entries = [f"_{i + 1}_{j + 1}" for i, j in np.ndindex(self.shape)] if outputs * inputs > 1 else [""]
        parameters += [Parameter(term + entry) for entry in entries for term in terms]
        sources = tuple(Input(name) for name in numbered("u", inputs))
        equation = Formula("y", _formula(reals, pairs, powers, delay))
        words = "Responses with common poles, as sums of partial fractions"
        self.spec = Spec(NAME, words, numbered("y", outputs), sources, (equation,), (), tuple(parameters), ())
        self.facts = Facts(
            0, [], list(range(inputs)), [delay] * inputs, 0, [0] * outputs, self._like.integrators > 0,
            [False] * outputs, [self.shared - 1] * delay, [], OBSTACLE,
        )  # fmt: skip
        self.names, self.derived_names, self.memo = [each.name for each in parameters], [], {}

    @classmethod
    def of(cls, fractions: Fractions, outputs: int, inputs: int) -> "BlackBox":
        unstable = np.flatnonzero(np.append(fractions.rates, fractions.damping) < 0).tolist()
        sizes = len(fractions.rates), len(fractions.natural)
        return cls(*sizes, fractions.powers, fractions.delay is not None, unstable, outputs, inputs)

    @staticmethod
    def possible(
        reals: int, pairs: int, powers: list[int], delay: bool, unstable: list[int], outputs: int, inputs: int
    ) -> bool:
        """Whether a saved structure is one."""
        return (
            min(reals, pairs, outputs - 1, inputs - 1) >= 0
            and 0 < (reals + 2 * pairs + len(powers)) * outputs * inputs <= MAX_UNKNOWNS
            and powers == sorted(POWERS.keys() & powers)
            and all(0 <= k < reals + pairs for k in unstable)
        )

    def __reduce__(self) -> tuple[object, ...]:
        return BlackBox, tuple(self.structure.values())

    def library(self, part: str = "fit") -> Any:
        raise SpecError(OBSTACLE)

    @property
    def spectral(self) -> Any:  # type: ignore[override]
        return self

    def continuous(self, *arguments: Any, **options: Any) -> Any:
        raise SpecError(OBSTACLE)

    def one_sided(self, *arguments: Any, **options: Any) -> np.ndarray:
        raise SpecError("a model of a frequency response has no noise, and so no spectrum")

    def parts(self, theta: np.ndarray) -> tuple[Fractions, np.ndarray]:
        """The fractions, and their coefficients, (responses, terms)."""
        coefficients = theta[self.shared : len(self.names)].reshape(-1, self._like.size)
        return self._like.at(theta[: self.shared] * self.units), coefficients

    def response(self, theta: np.ndarray, f: Any, free: Sequence[int] = ()) -> np.ndarray:
        """Complex (1 + len(free), outputs, inputs, frequencies): the value, then its derivatives."""
        (fractions, coefficients), s = self.parts(theta), 2j * np.pi * np.ravel(f)
        terms = fractions.terms(s)
        curves = np.zeros((1 + len(self.names) * bool(len(free)), len(coefficients), len(s)), complex)
        curves[0] = coefficients @ terms
        for k, own in enumerate(coefficients if len(free) else ()):
            curves[1 : 1 + self.shared, k] = fractions.derivatives(own, terms, s) * self.units[:, None]
            curves[1 + self.shared + k * len(own) :][: len(own), k] = terms
        curves = curves[[0, *(1 + k for k in free)]] * np.exp(-s * (fractions.delay or 0))
        return curves.reshape(len(curves), *self.shape, len(s))

    @property
    def excess(self) -> int:
        """The power of s by which the responses rise without end."""
        return max([0, *self._like.powers])

    def system(self, theta: np.ndarray) -> System:
        """Of the responses over s^excess. Each input has its own copy of the poles."""
        fractions, coefficients = self.parts(theta)
        order, chain = fractions.order, fractions.integrators + self.excess
        # The last states and then the input are the true input times the powers of s, from the lowest up.
        matrix, true = np.zeros((order + chain, order + chain + 1)), order + fractions.integrators
        matrix[:order, :order], matrix[:order, true] = fractions.realisation()
        matrix[order:, order + 1 :] = np.eye(chain)
        rows = np.zeros((*self.shape, order + chain + 1))
        rows[..., [*range(order), *(true + k for k in fractions.powers)]] = coefficients.reshape(
            *self.shape, -1
        )
        each = np.eye(self.shape[1])
        parts = np.kron(each, matrix[:, :-1]), np.kron(each, matrix[:, -1:])
        parts += (
            rows[..., :-1].reshape(len(rows), -1),
            rows[..., -1],
            each.diagonal() * (fractions.delay or 0),
        )  # type: ignore[assignment]
        A, B, C, D, delays = (part[None] for part in parts)
        return System(A, B, C, D, delays, each, np.empty((0, 0)))

    def poles(self, theta: np.ndarray) -> np.ndarray:
        """The common poles, each once."""
        fractions = self.parts(theta)[0]
        half = fractions.poles
        return eigenvalues(np.diag([*half, *half[half.imag != 0].conj(), *[0j] * fractions.integrators]))

    def zeros(self, theta: np.ndarray) -> np.ndarray:
        if self.shape != (1, 1):
            raise SpecError(
                "responses that only share their poles have no zeros in common: identify one of them alone"
            )
        return invariant_zeros(*(part[0] for part in self.system(theta)[:4]))
