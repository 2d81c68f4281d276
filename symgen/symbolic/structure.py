"""Facts that hold for almost all parameter values, found exactly at one random point modulo a prime."""

import random
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import sympy as sp

from symgen.errors import SpecError
from symgen.spec.facts import Facts
from symgen.spec.identifiability import PRIME, echelon, null_space
from symgen.spec.schema import Spec
from symgen.symbolic.continuous import Continuous
from symgen.symbolic.response import Responses
from symgen.symbolic.steps import Steps


class Jet(NamedTuple):
    """Residues, and their derivatives by the parameters' logarithms along a new first axis."""

    value: np.ndarray
    change: np.ndarray


class _Point:
    """Evaluates formulas at a random point. A function that is not rational gets a random value."""

    def __init__(self, steps: Steps) -> None:
        self.steps, self.random = steps, random.Random(1)
        self.none = np.zeros(len(steps.parameters), np.int64)
        self.known: dict[sp.Expr, tuple[int, np.ndarray]] = {}
        for row, symbol in zip(np.eye(len(self.none), dtype=np.int64), steps.parameters.values()):
            value = self.draw()
            self.known[symbol] = value, row * value
        self._drawn: dict[tuple[object, ...], int] = {}
        self._parameters = self.known.copy()
        self._symbols = [symbol for symbol, topic in steps.topic_of.items() if topic == "continuous"]
        self.move_to(self.draw())

    def move_to(self, s: int) -> None:
        self.known = self._parameters | {sp.Symbol("s"): (s, self.none)}
        for symbol in self._symbols:
            self.known[symbol] = self.at(self.steps.formula(symbol))

    def draw(self, *key: object) -> int:
        """A random residue, which is the same for the same `key`."""
        value = self.random.randrange(2, PRIME)
        return self._drawn.setdefault(key, value) if key else value

    def at(self, expr: sp.Expr) -> tuple[int, np.ndarray]:
        if expr not in self.known:
            try:
                self.known[expr] = self._evaluate(expr)
            except ValueError:
                raise SpecError(f"a coefficient divides by zero: {expr}") from None
        return self.known[expr]

    def _evaluate(self, expr: sp.Expr) -> tuple[int, np.ndarray]:
        if expr.is_Rational:
            return expr.p * pow(expr.q, -1, PRIME) % PRIME, self.none
        if expr.is_Pow and expr.base.is_Mul and not expr.exp.is_Integer:  # right but for a constant factor
            return self.at(
                sp.Mul(*(sp.Pow(x, expr.exp, evaluate=False) for x in expr.base.args), evaluate=False)
            )
        parts = [self.at(argument) for argument in expr.args]
        if expr.is_Add:
            return sum(v for v, _ in parts) % PRIME, sum((d for _, d in parts), self.none) % PRIME
        if expr.is_Mul:
            value, change = 1, self.none
            for v, d in parts:
                value, change = value * v % PRIME, (change * v + d * value) % PRIME
            return value, change
        if expr.is_Pow:
            (base, d_base), (exponent, d_exponent) = parts
            if expr.exp.is_Integer and (base or expr.exp < 0):
                value = pow(base, int(expr.exp), PRIME)
            else:
                value = self.draw(sp.Pow, base, exponent) if base else 0
            rate = exponent * pow(base or 1, -1, PRIME) % PRIME
            return value, (d_base * rate + d_exponent * self.draw(sp.log, base)) % PRIME * value % PRIME
        if not parts:
            return self.draw(expr), self.none
        ((argument, change),) = parts
        value = self.draw(expr.func, argument)
        known = {sp.exp: value, sp.log: pow(argument or 1, -1, PRIME)}
        return value, change * (known.get(expr.func) or self.draw(expr.func, argument, "slope")) % PRIME

    def matrix(self, matrix: sp.Matrix) -> Jet:
        jets = [self.at(entry) for entry in matrix]
        change = np.array([d for _, d in jets], np.int64).reshape(len(jets), len(self.none))
        value = np.array([v for v, _ in jets], np.int64).reshape(matrix.shape)
        return Jet(value, change.T.reshape(len(self.none), *matrix.shape))


def _times(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """A matrix product modulo PRIME, in halves that floating point multiplies exactly."""
    halves = [[(x >> 16).astype(float), (x & 0xFFFF).astype(float)] for x in (a, b)]
    (hh, hl), (lh, ll) = ([(x @ y).astype(np.int64) % PRIME for y in halves[1]] for x in halves[0])
    return (2 * hh + ((hl + lh) << 16) + ll) % PRIME  # 2^32 = 2


def _responses(s: int, F: Jet, B: Jet, left: np.ndarray, H: Jet) -> tuple[Jet, np.ndarray]:
    """left H (s I - F)^-1 B for a row `left`, and the derivative of log det(s I - F)."""
    n = len(F.value)
    inverse = echelon(np.hstack([s * np.eye(n, dtype=np.int64) - F.value, np.eye(n, dtype=np.int64)]))[0][
        :, n:
    ]
    states, seen = _times(inverse, B.value), _times(_times(left, H.value), inverse)
    change = _times((_times(left, H.change) + _times(seen, F.change)) % PRIME, states) + _times(
        seen, B.change
    )
    poles = (F.change * inverse.T % PRIME).sum(axis=(1, 2))
    return Jet(_times(seen, B.value)[0], change[:, 0] % PRIME), poles % PRIME


def _unseen(rows: list[list[int]], probe: Callable[[], list[list[int]]], count: int) -> np.ndarray:
    """The changes that neither `rows` nor random probes can see. Probing ends when two in a row add nothing."""
    basis, rank, idle = np.array(rows, np.int64).reshape(-1, count + 1), -1, 0
    while idle < 2:
        basis = echelon(np.vstack([basis, np.array(probe(), np.int64)]))[0]
        rank, idle = len(basis), idle + 1 if len(basis) == rank else 0
    return null_space(basis.reshape(-1, count + 1))


def _spectrum(G: Jet, mirror: Jet, Q: Jet) -> list[int]:
    """How the sum of G(s) Q G(-s) over the noises changes with the parameters, and against the noise scale."""
    both = G.value * mirror.value % PRIME
    cross = (G.change * mirror.value + mirror.change * G.value) % PRIME
    spectrum = _times(cross, Q.value)[:, 0] + _times(Q.change[..., 0], both[:, None])[:, 0]
    return [*spectrum, -_times(both[None], Q.value)[0, 0]]


def _symmetries(point: _Point, model: Continuous, F: Jet, H: Jet) -> np.ndarray:
    """The changes of parameters and noise scale that keep the responses, spectra and poles."""
    count, c = len(point.none), len(model.channels)
    B, D = point.matrix(model.B.row_join(model.Gamma)), point.matrix(model.D)
    Q = point.matrix(sp.Matrix(len(model.intensities), 1, model.intensities))
    delays = point.matrix(sp.Matrix(c, 1, [channel.delay for channel in model.channels]))

    def probe() -> list[list[int]]:
        s = point.draw()
        left, right = (np.array([[point.draw() for _ in model.R]]) for _ in range(2))
        G, poles = _responses(s, F, B, left, H)
        mirror, _ = _responses(PRIME - s, F, B, right, H)
        gains = (G.value[:c] + _times(left, D.value)[0]) % PRIME
        changes = G.change[:, :c] + _times(left, D.change)[:, 0] - delays.change[..., 0] * (gains * s % PRIME)
        spectrum = _spectrum(
            Jet(G.value[c:], G.change[:, c:]), Jet(mirror.value[c:], mirror.change[:, c:]), Q
        )
        return [[*poles, 0], spectrum, *([*row, 0] for row in changes.T)]

    return _unseen([[*point.at(R)[1], -point.at(R)[0]] for R in model.R], probe, count)


def _indices(F: np.ndarray, H: np.ndarray) -> list[int]:
    """Take the rows H_j F^k in order of k, for as long as each adds to the rank."""
    if len(H) == 1:
        return [len(F)]
    rows = [H]
    for _ in range(len(F) - 1):
        rows.append(_times(rows[-1], F))
    return np.bincount(np.array(echelon(np.vstack(rows).T)[1], int) % len(H), minlength=len(H)).tolist()


def examine(spec: Spec, steps: Steps, model: Continuous) -> Facts:
    point = _Point(steps)
    F, H = point.matrix(model.F), point.matrix(model.H)
    for state in model.sampled:  # stands for a pole that belongs to no parameter
        F.value[state, state] = point.draw()
    resting = null_space(F.value)
    levels = _times(H.value, resting.T)
    free_levels = echelon(np.hstack([levels, np.eye(len(levels), dtype=np.int64)]))[1]
    inputs = [entry.name for entry in spec.inputs]
    delays = sum((point.at(channel.delay)[1] for channel in model.channels), point.none)
    return Facts(
        states=model.F.rows,
        sampled=list(model.sampled),
        channels=[inputs.index(channel.name) for channel in model.channels],
        delayed=[channel.delay != 0 for channel in model.channels],
        noises=model.Gamma.cols,
        indices=_indices(F.value, H.value),
        integrating=len(resting) > 0,
        offsets=[len(resting) + j in free_levels for j in range(len(levels))],
        delay_parameters=np.flatnonzero(delays).tolist(),
        symmetries=_symmetries(point, model, F, H).tolist(),
    )


def examine_responses(model: Responses, obstacle: str) -> Facts:
    """For a spec with no state-space form, from its responses and spectra alone."""
    spec, point = model.spec, _Point(model.steps)
    outputs, inputs = len(spec.outputs), len(spec.inputs)
    Q = point.matrix(sp.Matrix(len(model.levels), 1, model.levels))
    delays = sum(
        (point.at(L)[1] for L in model.delays(model.to_inputs.row_join(model.to_noises))), point.none
    )

    def mixed(paths: sp.Matrix) -> Jet:
        """A random combination of the outputs."""
        weights, jet = np.array([[point.draw() for _ in range(outputs)]]), point.matrix(paths)
        return Jet(_times(weights, jet.value)[0], _times(weights, jet.change)[:, 0])

    def probe() -> list[list[int]]:
        point.move_to(s := point.draw())
        G, noises = mixed(model.to_inputs), mixed(model.to_noises)
        point.move_to(PRIME - s)
        return [_spectrum(noises, mixed(model.to_noises), Q), *([*row, 0] for row in G.change.T)]

    return Facts(
        states=0,
        sampled=[],
        channels=list(range(inputs)),
        delayed=[bool(model.delays(model.to_inputs[:, k])) for k in range(inputs)],
        noises=sum(model.filtered),
        indices=[0] * outputs,
        integrating=False,
        offsets=[True] * outputs,
        delay_parameters=np.flatnonzero(delays).tolist(),
        symmetries=_unseen([], probe, len(point.none)).tolist(),
        obstacle=obstacle,
    )
