"""What the start needs to know of any family: its blocks of poles and the units of its parameters."""

import math
from typing import NamedTuple

import numpy as np

from symgen.initialise.blackbox import Target
from symgen.initialise.dimensions import Dimensions
from symgen.initialise.probes import PROBES, generic_point, probed
from symgen.initialise.rational import Poles
from symgen.kernel.kernel import Kernel, StateSpace
from symgen.kernel.start import Matcher
from symgen.lti.system import reaches
from symgen.objectives.parameters import ParameterMap

STEP = 1e-4


class Block(NamedTuple):
    """States that feed each other, so that they share their poles."""

    states: list[int]
    order: int  # its poles, apart from those at 0
    driven: bool  # by a measured input


def blocks_of(model: StateSpace, sampled: list[int]) -> list[Block]:
    reach = reaches(model.F)
    driven = reach @ (model.B != 0).any(axis=1)
    result = []
    for first, row in enumerate(reach & reach.T):
        states = np.flatnonzero(row).tolist()
        if states[0] == first and first not in sampled:
            F = np.nan_to_num(model.F[np.ix_(states, states)], posinf=1, neginf=-1)
            order = int(np.linalg.matrix_rank(F)) if len(states) > 1 else int(F.any())
            result.append(Block(states, order, bool(driven[first])))
    return result


def _features(kernel: Kernel, theta: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Logarithms of all that data could show, in the units `scales`: a rate, each output's and each input's."""
    facts, outputs = kernel.facts, len(kernel.spec.outputs)
    rate, y, u = scales[0], scales[1 : 1 + outputs], scales[1 + outputs :]
    model = kernel.continuous(theta, 1 / rate)
    G, noise = probed(kernel, model, PROBES * rate)
    F = np.nan_to_num(model.F, posinf=1, neginf=-1) / (PROBES[:, None, None] * rate)
    poles = np.linalg.slogdet(np.eye(facts.states) - F).logabsdet
    G, noise = G / y[:, None] * u[facts.channels], noise / y[:, None] * math.sqrt(rate)
    parts = G.ravel(), noise.ravel(), model.R / y**2, model.delays * rate
    return np.concatenate([np.log(abs(np.concatenate(parts)) + 1e-300), poles])


class Family:
    """A kernel under one parameter map. `reference` is a generic point whose parameters are all near 1."""

    def __init__(self, kernel: Kernel, parameters: ParameterMap) -> None:
        count, facts = len(kernel.names), kernel.facts
        self.free = parameters.moving
        self.lower, self.upper = (
            parameters.box.lower[: len(self.free)],
            parameters.box.upper[: len(self.free)],
        )
        self.fixed = parameters.theta[:count].copy()
        self.fixed[self.free] = np.nan
        self.reference = generic_point(kernel, parameters)
        model = kernel.continuous(self.reference, 1.0)
        self.blocks = blocks_of(model, facts.sampled)
        direct = (model.D != 0) @ np.eye(len(kernel.spec.inputs), dtype=bool)[facts.channels]
        self.direct = direct if direct.any() else None  # (outputs, inputs): where there is feedthrough
        self.states = {
            driven: [state for block in self.blocks if block.driven == driven for state in block.states]
            for driven in (True, False)
        }
        moving = np.count_nonzero(kernel.continuous(self.reference, 1.0, True).delays[1:][self.free], axis=0)
        self.late = sorted({k for k, moves in zip(facts.channels, moving) if moves})  # of unknown delay
        self.signed = [k for k, low, high in zip(self.free, self.lower, self.upper) if low < 0 < high]
        self._find_units(kernel)
        straight = [k in self.signed or k in facts.delay_parameters for k in self.free]
        states = [block.states for block in self.blocks]
        self._matcher = Matcher(kernel, states, self.free, straight, np.array([self.lower, self.upper]))

    def _find_units(self, kernel: Kernel) -> None:
        """Dimensional analysis by differences: the power of each scale in each parameter, and the symmetries."""
        count, ones = len(self.reference), np.ones(1 + len(kernel.spec.outputs) + len(kernel.spec.inputs))

        def features(move: np.ndarray) -> np.ndarray:
            return _features(kernel, self.reference * np.exp(move[:count]), ones * np.exp(move[count:]))

        moves = STEP * np.eye(count + len(ones))
        slopes = np.nan_to_num([(features(move) - features(-move)) / (2 * STEP) for move in moves]).T
        self._dimensions = Dimensions(slopes, self.reference, self.fixed)
        # A parameter that is no product of powers, such as a logarithm, has no unit and stays near 1.
        base = features(0 * moves[0])
        trial = np.concatenate([self._dimensions.powers[:, 0], ones * (np.arange(len(ones)) == 0)])
        self.dimensional = bool(np.abs(np.nan_to_num(features(trial) - base, nan=9)).max() < 0.1)

    def natural(self, scales: list[float]) -> np.ndarray:
        """The parameters of a model whose poles, outputs and inputs have about these sizes."""
        return self.within(self._dimensions.scaled(self._dimensions.powers @ np.log(scales)))

    def within(self, theta: np.ndarray) -> np.ndarray:
        """With the fixed values, and inside the bounds."""
        result = self.fixed.copy()
        result[self.free] = np.minimum(np.maximum(theta[self.free], self.lower), self.upper)
        return result

    def order(self, driven: bool) -> int:
        """The poles, apart from those at 0, of the blocks that an input drives, or of the others."""
        return sum(block.order for block in self.blocks if block.driven == driven)

    def coefficients(self, driven: Poles, others: Poles, dt: float) -> np.ndarray:
        """Deal the poles out to the blocks, in order, and give each block's polynomial."""
        pools, result = {True: list(driven), False: list(others)}, []
        for block in self.blocks:
            pool, polynomial = pools[block.driven], [1.0]
            while (room := block.order + 1 - len(polynomial)) > 0:
                fitting = [pole for pole in pool if room > 1 or not pole.imag]
                if room == 1 and block.order == 1 and pool:
                    fitting = pool
                pole = (fitting or pool or [-1 + 0j])[0]
                if pole in pool:
                    pool.remove(pole)
                if pole.imag and room == 1:
                    pool.insert(0, complex(-1.5 * abs(pole)))
                    pole = complex(-abs(pole) / 1.5)
                a, b = (-2 * pole.real / dt, abs(pole / dt) ** 2) if pole.imag else (-pole.real / dt, 0)
                shifted = zip([*polynomial, 0, 0], [0, *polynomial, 0], [0, 0, *polynomial])
                polynomial = [x + a * y + b * z for x, y, z in shifted][: None if pole.imag else -1]
            result += polynomial[1:] + [0.0] * (len(block.states) - block.order)
        return np.array(result)

    def match(
        self,
        theta: np.ndarray,
        target: Target,
        coefficients: np.ndarray | None,
        release: bool = True,
        hints: np.ndarray | None = None,
    ) -> bool:
        """Move theta until the family resembles the target. False if it is undefined there."""
        return self._matcher(theta, target.dt, target.omega, (*target[2:], coefficients, hints), release)
