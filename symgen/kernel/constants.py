"""The numbers of a fitted filter, as the kernel's own code finds them."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from symgen.errors import SpecError
from symgen.kernel import build
from symgen.kernel.kernel import REASONS, UNDEFINED, Kernel, doubles, scratch
from symgen.spec.schema import INTERPOLATED

if TYPE_CHECKING:
    from symgen.symbolic.derivation import Derivation

LONGEST_DELAY = 10**6  # samples


class Constants(NamedTuple):
    """The fields of sg_constants. The last four have a row for each input sample that acts on a step."""

    E: np.ndarray
    H: np.ndarray
    R: np.ndarray
    noise: np.ndarray
    start: np.ndarray
    K: np.ndarray
    S: np.ndarray
    input: np.ndarray
    age: np.ndarray
    state: np.ndarray
    output: np.ndarray

    def scaled(self, scale: np.ndarray) -> "Constants":
        """The same filter for states that are multiplied by `scale`."""
        rows = scale[:, None]
        return self._replace(
            E=rows * self.E / scale,
            H=self.H / scale,
            noise=rows * self.noise,
            start=rows * self.start,
            K=self.K * scale,
            state=self.state * scale,
        )

    def natural_scale(self) -> np.ndarray:
        """Powers of 2 that put the states in the outputs' units, so that they stay within float's range."""
        seen, rows = np.zeros(len(self.E)), self.H * np.sqrt(self.S[0] / self.S)[:, None]
        for _ in self.E:
            seen, rows = np.maximum(seen, np.abs(rows).max(axis=0)), rows @ self.E / 2
        return 2.0 ** np.round(np.log2(np.where(seen > 0, seen, 1)))


def longest_delay(kernel: Kernel, theta: np.ndarray, dt: float) -> int:
    """In whole samples."""
    samples = kernel.continuous(theta, dt).delays.max() / dt if any(kernel.facts.delayed) else 0
    if not samples >= 0:
        raise SpecError(f"there is no filter at these values: {REASONS[UNDEFINED]}")
    if samples > LONGEST_DELAY:
        raise SpecError(f"a delay is {samples:.3g} samples long, and the limit is {LONGEST_DELAY}")
    return math.ceil(samples)


def constants_of(
    kernel: Kernel, derivation: "Derivation", theta: np.ndarray, dt: float, holds: Sequence[str], initial: int
) -> Constants:
    """`theta` ends in the offsets, and `initial` says which covariance the filter starts with."""
    from symgen.codegen.companions import constants_source

    key = build.structure(kernel.spec), "constants"
    code = build.load(key, lambda: constants_source(derivation), False, "export")
    n, r, taps = kernel.facts.states, len(kernel.spec.outputs), 3 * len(kernel.facts.channels)
    shapes = [(n, n), (r, n), r, (n, n), (n, n), (r, n), r, taps, taps, (taps, n), (taps, r)]
    found = Constants(*(np.zeros(shape) for shape in shapes))  # type: ignore[call-overload]
    quiet = np.zeros((longest_delay(kernel, theta, dt) + 5, len(holds)))
    if status := code.sg_find_constants(
        doubles(theta),
        dt,
        [hold in INTERPOLATED for hold in holds],
        initial,
        doubles(quiet),
        len(quiet),
        build.interface("export").new("sg_constants *", [doubles(array) for array in found]),
        scratch(code.sg_constants_bytes()),
    ):
        raise SpecError(f"there is no filter at these values: {REASONS[status]}")
    acts = found.state.any(axis=1) | found.output.any(axis=1)
    return found._replace(
        input=found.input[acts].astype(int),
        age=found.age[acts].astype(int),
        state=found.state[acts],
        output=found.output[acts],
    )
