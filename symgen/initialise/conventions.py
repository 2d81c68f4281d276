"""Where several sets of parameters describe the same data, choose the conventional one.

That is the minimum-phase model, with positive signs where a sign does not show, and interchangeable sections in
order of increasing frequency. A start overrules the last two.
"""

import math
import re
from collections.abc import Callable, Iterator
from functools import cached_property, partial

import numpy as np

from symgen.initialise import formula
from symgen.initialise.probes import PROBES, generic_point, probed
from symgen.kernel.kernel import Kernel, StateSpace
from symgen.kernel.quadratic import Box
from symgen.lti.response import noise_paths
from symgen.lti.system import invariant_zeros, reaches
from symgen.objectives.objective import Fitted, LeastSquares
from symgen.objectives.parameters import ParameterMap
from symgen.optimise.trust_region import Descent, descend

NOTE = (
    "The output alone shows neither the sign of the gain nor the side of a zero: the signs and the "
    "minimum-phase model given here are conventions."
)
UNMIRRORED = (
    "The output alone shows neither the sign of the gain nor the side of a zero. A zero here lies in the right "
    "half-plane, and its mirror image would fit as well."
)
_NUMBERED = re.compile(r"(\D+)(\d+)(.*)")


def _zeros(model: StateSpace) -> Iterator[tuple[int, np.ndarray]]:
    """For each noise of a model with one output, the zeros of its path, if it has any."""
    for k, kept in enumerate((reaches(model.F) @ (model.Gamma != 0)).T):
        A, b, c = model.F[np.ix_(kept, kept)], model.Gamma[kept, k : k + 1], model.H[:, kept]
        if any((c @ np.linalg.matrix_power(A, power) @ b).any() for power in range(len(A) - 1)):
            yield k, invariant_zeros(A, b, c, np.zeros((1, 1)))


def _right(zeros: np.ndarray) -> np.ndarray:
    return zeros[zeros.real > 1e-6 * abs(zeros)]


class Symmetries:
    """The changes that leave a family's data as they are, each confirmed at a generic point."""

    def __init__(self, kernel: Kernel, parameters: ParameterMap) -> None:
        self.kernel, self.free = kernel, parameters.moving
        self.bounds = dict(zip(self.free, zip(parameters.box.lower.tolist(), parameters.box.upper.tolist())))
        self.signed = [k for k, (low, high) in self.bounds.items() if low < 0 < high]
        self.point, self._parameters = generic_point(kernel, parameters), parameters

    def _shown(self, theta: np.ndarray) -> np.ndarray:
        if self.kernel.facts.obstacle:
            return formula.curves(self.kernel, theta, formula.PROBES, 1.0, [])
        model = self.kernel.continuous(theta, 1.0)
        G, noise = probed(self.kernel, model)
        G = G * np.exp(-PROBES[:, None, None] * model.delays)
        G = G @ np.eye(len(self.kernel.spec.inputs))[self.kernel.facts.channels]
        return np.concatenate([G.ravel(), (noise @ noise.conj().transpose(0, 2, 1)).ravel(), model.R])

    def _holds(self, theta: np.ndarray) -> bool:
        return bool(np.allclose(self._shown(theta), self._shown(self.point), 1e-9, 1e-12))

    def _changed(self, indices: list[int], factor: float) -> np.ndarray:
        theta = self.point.copy()
        theta[indices] *= factor
        return theta

    def _paths(self, theta: np.ndarray) -> np.ndarray:
        return probed(self.kernel, self.kernel.continuous(theta, 1.0))[1]

    @cached_property
    def signs(self) -> list[list[int]]:
        """Groups of parameters that can change sign together: single ones, pairs, or the gains on one noise."""
        groups = [[k] for k in self.signed if self._holds(self._changed([k], -1))]
        if len(rest := [k for k in self.signed if [k] not in groups]) <= 6:  # as wn and zeta
            groups += [[j, k] for k in rest for j in rest if j < k and self._holds(self._changed([j, k], -1))]
        if self.kernel.facts.obstacle or not (self.signed and self.kernel.facts.noises):
            return groups
        paths, F = self._paths(self.point), self.kernel.continuous(self.point, 1.0, True).F
        gains: dict[bytes, list[int]] = {}
        for k in self.signed:
            if [k] not in groups and not np.diagonal(reaches(F[0]) @ (F[1 + k] != 0)).any():
                moved = ~np.isclose(self._paths(self._changed([k], 2)), paths, 1e-9, 1e-12)
                gains.setdefault(moved.any(axis=(0, 1)).tobytes(), []).append(k)
        return groups + [group for group in gains.values() if self._holds(self._changed(group, -1))]

    @cached_property
    def sections(self) -> np.ndarray:
        """A row of parameters for each interchangeable section. Their names differ in their first number."""
        levels = {noise.level for noise in self.kernel.spec.noises if noise.kind == "variance"}
        numbered: dict[int, dict[tuple[str, str], int]] = {}
        for k in self.free:
            if (match := _NUMBERED.fullmatch(self.kernel.names[k])) and match[0] not in levels:
                numbered.setdefault(int(match[2]), {})[match[1], match[3]] = k
        members = [numbered[number] for number in sorted(numbered)]
        rows = max(
            (self._like_the_first(members[k:]) for k in range(min(len(members), 3))), key=len, default=[]
        )
        return np.array(rows if len(rows) > 1 else [], int)

    def _like_the_first(self, members: list[dict[tuple[str, str], int]]) -> list[list[int]]:
        rows: list[list[int]] = []
        for member in members:
            row = [member[stem] for stem in members[0] if stem in member]
            first, swapped = rows[0] if rows else row, self.point.copy()
            if [self.bounds[k] for k in row] == [self.bounds[k] for k in first]:
                swapped[first], swapped[row] = self.point[row], self.point[first]
                rows += [row] * self._holds(swapped)
        return rows

    @cached_property
    def rates(self) -> np.ndarray:
        """For each parameter of a section, the power of it in the product of the poles."""
        if self.kernel.facts.obstacle:  # or in the simplest product that is a rate
            powers = self._parameters.remembered(self.kernel, formula.Formula).dimensions.powers
            return np.linalg.pinv(powers[self.sections[0]].round(3), 1e-3)[0]

        def size(theta: np.ndarray) -> float:
            return float(np.log(abs(np.linalg.eigvals(self.kernel.continuous(theta, 1.0).F)) + 1e-9).sum())

        return np.round([size(self._changed([k], math.e)) - size(self.point) for k in self.sections[0]], 3)

    @cached_property
    def mirrors(self) -> bool:
        """Whether a zero of an output-only family can lie in the right half-plane."""
        if self.kernel.spec.inputs or len(self.kernel.spec.outputs) > 1 or self.kernel.facts.obstacle:
            return False
        model = self.kernel.continuous(self.point, 1.0)
        paths = [zeros for _, zeros in _zeros(model)] if np.isfinite(model.F).all() else []
        return any(len(zeros) > 2 or len(_right(zeros)) or self.signed for zeros in paths)


@np.errstate(all="ignore")
def minimum_phase(symmetries: Symmetries, theta: np.ndarray, dt: float) -> np.ndarray | None:
    """theta with its zeros in the left half-plane, or None if the family cannot have them there."""
    kernel, free = symmetries.kernel, symmetries.free
    model = kernel.continuous(theta, dt)
    paths = dict(_zeros(model))
    if not any(len(_right(zeros)) for zeros in paths.values()):
        return theta
    if not free:
        return None
    sizes = abs(np.concatenate([*paths.values(), np.linalg.eigvals(model.F)]))
    s = np.outer(sizes[sizes > 0], [0.3 + 0.7j, 0.2 + 1.4j]).ravel()
    lower, upper = np.array([symmetries.bounds[k] for k in free]).T
    box = Box(len(theta), free, lower, upper, np.ones(len(free)))

    def shown(values: np.ndarray) -> np.ndarray:
        """Each noise's path and the sample noise: (s, value and slopes, noises + 1)."""
        moved = StateSpace(*(a[[0, *np.add(free, 1)]] for a in kernel.continuous(values, dt, True)))
        paths = noise_paths(moved, kernel.facts.sampled, s)[:, :, 0]
        return np.concatenate([paths, np.broadcast_to(moved.R, (len(s), *moved.R.shape))], axis=2)

    def misfit(wanted: np.ndarray, values: np.ndarray) -> np.ndarray:
        columns = shown(values)
        columns[:, :1] -= wanted
        return np.nan_to_num(columns / np.where(wanted != 0, abs(wanted), np.inf)).mT.reshape(
            -1, 1 + len(free)
        )

    for sign in (1, -1):  # keep the gain at high frequencies, or the static one
        wanted = shown(theta)[:, :1]
        for k, zeros in paths.items():
            wanted[:, 0, k] *= np.prod(
                sign * (s[:, None] + _right(zeros).conj()) / (s[:, None] - _right(zeros)), 1
            )
        objective = LeastSquares(box, partial(misfit, wanted))
        if (end := descend(objective, objective(theta), 1e-16, 20 + len(free))).value < 1e-12:
            return end.theta
    return None


def _order(symmetries: Symmetries, theta: np.ndarray, hints: np.ndarray | None) -> list[int]:
    """Which fitted section each place gets: the nearest one to its start, or else the slowest that is left."""
    sections, kernel = symmetries.sections, symmetries.kernel
    left = np.argsort(np.log(abs(theta[sections]) + 1e-300) @ symmetries.rates, kind="stable").tolist()
    placed: dict[int, int] = {}
    if hints is not None:
        weights = np.ones(len(hints))
        weights[sections] = 0.01 + abs(symmetries.rates)

        def gap(place: np.ndarray, section: np.ndarray) -> float:
            moved = theta[: len(kernel.names)].copy()
            moved[place] = theta[section]
            values = np.concatenate([moved, kernel.derived(moved)[0]])
            return float(np.nansum(weights * np.log(abs(values / hints) + 1e-9).clip(max=20) ** 2))

        gaps = np.array([[gap(place, section) for section in sections] for place in sections])
        stakes = np.ptp(gaps, axis=1)
        for place in np.argsort(-stakes, kind="stable")[: np.count_nonzero(stakes)].tolist():
            placed[place] = left.pop(int(gaps[place, left].argmin()))
    return [placed[place] if place in placed else left.pop(0) for place in range(len(sections))]


@np.errstate(all="ignore")
def _arranged(symmetries: Symmetries, theta: np.ndarray, hints: np.ndarray | None) -> np.ndarray:
    theta = theta.copy()
    if len(sections := symmetries.sections):
        theta[sections] = theta[sections[_order(symmetries, theta, hints)]]
    for group in symmetries.signs:
        hinted = [] if hints is None else [(k, hints[k]) for k in group if abs(hints[k]) > 0]
        first, sign = max(hinted, key=lambda pair: abs(pair[1]), default=(group[0], 1))
        if theta[first] * sign < 0:
            theta[group] *= -1
    return theta


def conventional(
    best: Descent[Fitted], solve: Callable[..., Descent[Fitted]],
    hints: Callable[[], np.ndarray | None], searched: bool,
) -> tuple[Descent[Fitted], tuple[str, ...]]:  # fmt: skip
    """The same optimum in conventional form, and any note on that. `searched`: the fit has left its starts."""
    kernel, theta = best.objective.kernel, best.theta
    notes = (NOTE,) if not kernel.spec.inputs and kernel.facts.noises else ()
    if not (notes or searched):
        return best, notes
    symmetries = best.objective.parameters.remembered(kernel, Symmetries)
    if symmetries.mirrors:
        mirrored = minimum_phase(symmetries, theta, getattr(best.objective, "dt", 1.0))
        theta, notes = (theta, (UNMIRRORED,)) if mirrored is None else (mirrored, notes)
    if not searched and theta is best.theta:
        return best, notes
    if ((theta := _arranged(symmetries, theta, hints())) == best.theta).all():
        return best, notes
    moved = solve(best.objective, theta)
    return moved.after(best) if moved.converged and moved.value < best.value + 0.05 else best, notes
