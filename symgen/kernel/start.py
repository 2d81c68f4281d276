"""The compiled part of the automatic start, which serves every model."""

import math
from collections.abc import Sequence

import numpy as np

from symgen.kernel import build
from symgen.kernel.kernel import Kernel, doubles, scratch


class VectorFitter:
    """Equations Y = G U at the bilinear frequencies v. U is (inputs, rows), and Y and `weight` (outputs, rows)."""

    def __init__(self, v: np.ndarray, U: np.ndarray, Y: np.ndarray, weight: np.ndarray) -> None:
        self._shape, self._pointers = (len(Y), *U.shape), [doubles(array) for array in (v, U, Y, weight)]
        self._c = build.interface("start").new("sg_equations *", (len(v), len(U), len(Y), *self._pointers))

    def __call__(self, poles: np.ndarray, rounds: int, stable: bool) -> tuple[float, np.ndarray, np.ndarray]:
        """The cost, G and each output's squares, as sg_rational gives them. `poles` receives the result."""
        library = build.common("start")
        response, squares = np.empty(self._shape, complex), np.empty(self._shape[0])
        memory = scratch(library.sg_rational_bytes(self._c, len(poles)), "start")
        arrays = map(doubles, (poles, response, squares))
        return library.sg_rational(self._c, len(poles), rounds, stable, *arrays, memory), response, squares


class Matcher:
    """Moves a family's free parameters until it resembles a target. The arguments are those of sg_family."""

    def __init__(
        self, kernel: Kernel, blocks: list[list[int]], free: list[int], signed: list[bool], bounds: np.ndarray
    ) -> None:
        ffi, spec, facts, self._kernel = build.interface("start"), kernel.spec, kernel.facts, kernel
        sampled = [k in facts.sampled for k in range(facts.states)]
        lists = facts.channels, sampled, list(map(len, blocks)), sum(blocks, []), free, signed
        self._kept = kept = [ffi.new("int[]", each) for each in lists] + list(map(doubles, bounds))
        fields = (
            *(ffi.NULL, ffi.NULL, len(kernel.names), len(kernel.derived_names)),
            *(facts.states, len(spec.outputs), len(spec.inputs), len(facts.channels), facts.noises),
            *(*kept[:2], len(blocks), *kept[2:4], len(free), *kept[4:]),
        )
        self._c = ffi.new("sg_family *", fields)
        self._bytes = build.common("start").sg_match_bytes(self._c)

    def __call__(
        self,
        theta: np.ndarray,
        dt: float,
        omega: np.ndarray,
        curves: Sequence[np.ndarray | None],
        release: bool,
    ) -> bool:
        """`curves` are the rest of sg_target. This moves theta, and is False if the model is undefined there."""
        pointers = [doubles(array) for array in (omega, *curves)]
        target = build.interface("start").new("sg_target *", (len(omega), dt, *pointers))
        kernel, family = self._kernel, self._c
        if curves[-1] is None and kernel.at_hand == "spectral":  # only hints need the derived quantities
            family.continuous, size = (
                kernel.spectral.library.sg_spectral_continuous,
                kernel.spectral.workspace_bytes,
            )
        else:
            library, size = kernel.library(), kernel.workspace_bytes
            family.continuous, family.derived = library.sg_continuous, library.sg_derived
        memory = scratch(self._bytes, "start"), scratch(size)
        return build.common("start").sg_match(self._c, target, release, doubles(theta), *memory) < math.inf
