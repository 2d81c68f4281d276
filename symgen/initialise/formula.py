"""Starts for any formula in s, rational or not: each parameter gets the size that its units suggest."""

import math
import re

import numpy as np

from symgen.initialise.dimensions import Dimensions
from symgen.initialise.outline import Outline
from symgen.initialise.probes import generic_point
from symgen.kernel.kernel import Kernel
from symgen.kernel.quadratic import Box
from symgen.objectives.parameters import ParameterMap
from symgen.spec.expression import Node, parse

PROBES = np.geomspace(0.02, 0.9, 24) / math.pi
STEP = 1e-5
WAVES = {"exp", "cosh", "sinh", "tanh", "coth", "cos", "sin", "tan"}


def _nodes(node: Node) -> list[Node]:
    return [node, *(inner for part in node.parts for inner in _nodes(part))]


def curves(kernel: Kernel, theta: np.ndarray, f: np.ndarray, dt: float, free: list[int]) -> np.ndarray:
    """The responses, or without an input the densities, as (1 + len(free), frequencies, columns)."""
    spectral = kernel.spectral
    values = (
        spectral.response(theta, f, free) if spectral.inputs else spectral.one_sided(theta, f, free, dt=dt)
    )
    return values.reshape(len(values), -1, len(f)).mT


def ripple(f: np.ndarray, values: np.ndarray) -> float:
    """The delay of the strongest echo in these values' magnitudes, (frequencies, columns), from their cepstrum."""
    levels = np.nan_to_num(np.log(abs(values)), posinf=0, neginf=0).mean(axis=1)
    levels = levels - np.polyval(np.polyfit(np.sqrt(f / f[-1]), levels, 2), np.sqrt(f / f[-1]))
    cepstrum = abs(np.fft.rfft(np.interp(np.linspace(0, f[-1], 2048), f, levels) * np.hanning(2048), 16384))
    return (12 + int(cepstrum[12:].argmax())) / 8 / f[-1]


class Formula:
    """A kernel under one parameter map, as a response or a spectrum shows it. Vectors are by parameter."""

    def __init__(self, kernel: Kernel, parameters: ParameterMap) -> None:
        count, spec, self._box = len(kernel.names), kernel.spec, parameters.box
        self.free, self._theta, self._inputs = parameters.moving, parameters.theta, len(spec.inputs)
        nodes = [node for equation in spec.equations for node in _nodes(parse(equation.text))]
        raised = {name for node in nodes if node.kind == "power" for name in node.parts[-1].names()}
        self.exponents = np.isin(kernel.names, list(raised))
        self._numbers = np.array([(re.findall(r"\d+", name) or [name])[0] for name in kernel.names])
        self.waves = any(node.kind == "call" and node.name in WAVES for node in nodes)
        self.signed = [
            k for k, low, high in zip(self.free, self._box.lower, self._box.upper) if low < 0 < high
        ]
        fixed = parameters.theta[:count].copy()
        fixed[self.free] = np.nan
        reference = generic_point(kernel, parameters)
        reference[self.exponents] = self.within(np.full(count, 0.75))[:count][self.exponents]
        slopes, columns = self._slopes(kernel, reference)
        slopes[:, :count] *= ~self.exponents
        self.dimensions = Dimensions(slopes, reference, np.where(self.exponents, np.nan, fixed))
        self._columns = np.linalg.pinv(columns)  # from the size of each column to those of the signals
        powers = self.dimensions.powers
        self._pure = abs(powers).max(axis=1) < 1e-3
        # A change of sign in these changes that of an output's or input's responses, and nothing else.
        gains = (np.flatnonzero(np.round(abs(column)) % 2 == 1).tolist() for column in powers.T[1:])
        self.flips = [[k] for k in self.signed] + [g for g in gains if len(g) > 1 and {*g} <= {*self.signed}]

    def _slopes(self, kernel: Kernel, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As Dimensions takes them; and which signals' units each column has."""
        outputs, inputs = len(kernel.spec.outputs), self._inputs
        rows = np.repeat(np.eye(outputs), inputs or 1, axis=0)
        columns = np.hstack([rows, -np.tile(np.eye(inputs), (outputs, 1))]) if inputs else rows
        value, *slopes = curves(kernel, theta, PROBES, 1.0, list(range(len(theta))))
        faster, slower = (curves(kernel, theta, PROBES * r, 1 / r, [])[0] for r in (1 + STEP, 1 / (1 + STEP)))
        by_rate = (faster - slower) / (2 * math.log1p(STEP))
        relative = np.dstack([*(np.array(slopes) * theta[:, None, None]), by_rate]) / value[..., None]
        both = np.concatenate([relative, np.broadcast_to(-columns, (len(PROBES), *columns.shape))], axis=2)
        both = np.nan_to_num(both[np.isfinite(both).all(axis=2)])
        return np.concatenate([both.real, both.imag, np.zeros((1, both.shape[1]))]), columns

    def alike(self, first: int, second: int) -> bool:
        """Whether two parameters have about the same units, as a capacitance and a constant-phase element have."""
        return bool(abs(self.dimensions.powers[first] - self.dimensions.powers[second]).max() < 0.4)

    def section(self, index: int) -> np.ndarray:
        """Which parameters have the same first number in their names as this one, as those of one mode or arc do."""
        return self._numbers == self._numbers[index]

    def within(self, values: np.ndarray) -> np.ndarray:
        """Whole thetas: with the fixed values, and inside the bounds."""
        theta = np.tile(self._theta, (*values.shape[:-1], 1))
        theta[..., self.free] = np.clip(values[..., self.free], self._box.lower, self._box.upper)
        return theta

    def draws(
        self, data: Outline, count: int, chance: np.random.Generator, aim: np.ndarray | None = None
    ) -> np.ndarray:
        """Thetas in which each parameter would matter at some point of the data. `aim` weighs the points."""
        levels = np.log(abs(data.values))
        levels = np.where(np.isfinite(levels), levels, 0)
        levels += (levels == 0) * levels.sum(axis=0) / np.maximum(np.count_nonzero(levels, axis=0), 1)
        rates, size = np.log(math.tau * data.f), len(self._pure)
        units = np.column_stack([rates, levels @ self._columns.T])
        mean = levels.mean(axis=1)
        peaks = abs(mean - np.interp(rates, rates[[0, -1]], mean[[0, -1]])) ** 2
        measures = (
            [np.diff(rates, prepend=rates[0]), np.ones(len(rates)), peaks, peaks**3] if aim is None else [aim]
        )
        likely = np.cumsum(sum(part / (part.sum() + 1e-300) for part in measures))
        points = np.searchsorted(likely, chance.random((count, size)) * likely[-1])
        points = np.where(chance.random((count, size)) < chance.random((count, 1)), points[:, :1], points)
        shift = (units[points] * self.dimensions.powers).sum(axis=2)
        spread = np.where(self._pure, 1.5, 0.4) * ~self.exponents + 0.1
        theta = self.dimensions.scaled(shift + spread * chance.standard_normal(shift.shape))
        return self.within(np.where(self.exponents, np.minimum(theta, 0.97), theta))

    def by_ratio(self, theta: np.ndarray) -> Box:
        """The box in which no parameter changes its sign, and each moves by ratios."""
        box, values = self._box, theta[self.free]
        lower = np.where(values > 0, np.maximum(box.lower, 0), box.lower)
        upper = np.where(values < 0, np.minimum(box.upper, 0), box.upper)
        upper = np.where(self.exponents[self.free] & (values < 1), np.minimum(upper, 1.2), upper)
        return Box(box.size, self.free, lower, upper, values <= 0)
