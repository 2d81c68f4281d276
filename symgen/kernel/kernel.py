"""One model's compiled code, with arrays in and out."""

import math
import threading
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from symgen.errors import SpecError, suggest
from symgen.kernel import build
from symgen.spec.schema import Spec, number

if TYPE_CHECKING:
    from symgen.kernel.spectral import Spectral

OK, UNDEFINED, NOT_STATIONARY, NO_VARIANCE, NO_STEADY_STATE, STOPPED = range(6)
STATIONARY, CONSTANT, PREDICTOR = range(3)
REASONS = {
    UNDEFINED: "a coefficient is not finite, or a noise level or a delay is negative",
    NOT_STATIONARY: 'the model is not stable, so it has no stationary start; use initial="estimate"',
    NO_VARIANCE: "a sample has no variance; the model needs noise on each sample if times repeat or none drives it",
    NO_STEADY_STATE: "the Kalman filter has no steady state",
    STOPPED: "the computation was stopped",
}


class StateSpace(NamedTuple):
    """dx/dt = F x + B u(t - delays) + Gamma w,  y = H x + D u(t - delays) + v.

    w has the intensities Q and v the variances R. B and D have a column for each channel (facts.channels).
    """

    F: np.ndarray
    B: np.ndarray
    Gamma: np.ndarray
    H: np.ndarray
    D: np.ndarray
    Q: np.ndarray
    R: np.ndarray
    delays: np.ndarray


class _Shared:
    """What all specs with one structure have in common."""

    def __init__(self, spec: Spec) -> None:
        self.facts = build.facts_of(spec)
        self.libraries: dict[str, Any] = {}


_SHARED: dict[object, _Shared] = {}
_SCRATCH = threading.local()


def scratch(size: int, user: str = "kernel") -> Any:
    """This thread's workspace for one `user`, of at least `size` bytes. Untouched pages cost nothing."""
    if len(memory := getattr(_SCRATCH, user, ())) < size:
        setattr(_SCRATCH, user, memory := build.interface().from_buffer(np.empty(size, np.uint8)))
    return memory


def doubles(array: np.ndarray | None) -> Any:
    """A pointer to a contiguous float64 or complex128 array, which it keeps alive; NULL for None."""
    ffi = build.interface()
    return ffi.NULL if array is None else ffi.from_buffer("double[]", array)


def interruptible(call: Callable[[], int], problem: Any) -> int:
    """Make a long C call on another thread, so that Ctrl-C can stop it."""
    result: list[int] = []
    done = threading.Event()

    def work() -> None:
        try:
            result.append(call())
        finally:
            done.set()

    threading.Thread(target=work).start()
    try:
        done.wait()
    except BaseException:
        problem.stop = 1
        done.wait()
        problem.stop = 0
        raise
    return result[0]


def _split(flat: np.ndarray, shapes: list[tuple[int, ...]]) -> list[np.ndarray]:
    parts, at = [], 0
    for shape in shapes:
        size = math.prod(shape)
        parts.append(flat[..., at : at + size].reshape(flat.shape[:-1] + shape))
        at += size
    return parts


class Kernel:
    """`theta` is always a float64 vector that starts with the spec's parameters, in order."""

    def __init__(self, spec: Spec) -> None:
        key = build.structure(spec)
        self._shared = _SHARED.get(key) or _SHARED.setdefault(key, _Shared(spec))
        self.spec, self.facts = spec, self._shared.facts
        self.names = [parameter.name for parameter in spec.parameters]
        self.derived_names = [entry.name for entry in spec.derived]
        self.memo: dict[object, Any] = {}  # what later stages work out once for this model

    def __reduce__(self) -> tuple[object, ...]:
        return Kernel, (self.spec,)

    def library(self, part: str = "fit") -> Any:
        if self.facts.obstacle and part != "spectral":
            raise SpecError(self.facts.obstacle)
        libraries = self._shared.libraries
        return libraries.get(part) or libraries.setdefault(part, build.library(self.spec, part))

    @cached_property
    def spectral(self) -> "Spectral":
        """The frequency kernel, which is compiled on its own."""
        from symgen.kernel.spectral import Spectral

        return Spectral(self)

    @cached_property
    def workspace_bytes(self) -> int:
        """Enough for any call on one thread."""
        return self.library().sg_workspace_bytes(1) + 512 * self.facts.states**2

    def entry_names(self, runs: int = 1) -> list[str]:
        """Of theta: the parameters, then y_offset for the first run and y_offset[k] for run k of the others."""
        labels = ["", *(f"[{run}]" for run in range(1, runs))]
        return self.names + [f"{y}_offset{label}" for label in labels for y in self.spec.outputs]

    def vector(self, values: Mapping[str, float]) -> np.ndarray:
        """Parameters, then offsets, from a user's values by name. Fixed parameters and offsets may be left out."""
        offsets = self.entry_names()[len(self.names) :]
        if not isinstance(values, Mapping):
            raise SpecError(f"give the parameters as a dict with the keys {', '.join(self.names)}")
        allowed = {*self.entry_names(len(values)), *self.derived_names}  # as in the params of any fit
        for name in values:
            if name not in allowed:
                raise SpecError(f"unknown parameter {name!r}; {suggest(name, self.names + offsets)}")
        known = {p.name: p.fixed for p in self.spec.parameters if p.fixed is not None} | dict.fromkeys(
            offsets, 0.0
        )
        known |= values
        if missing := [name for name in self.names if name not in known]:
            raise SpecError(f"no value is given for {', '.join(missing)}")
        return np.array([number(known[name], name) for name in self.names + offsets])

    @property
    def at_hand(self) -> str:
        """Of the two parts that both have the continuous model, the one that needs no further compilation."""
        loaded = self._shared.libraries
        return "spectral" if self.facts.obstacle or ("spectral" in loaded and "fit" not in loaded) else "fit"

    def continuous(
        self, theta: np.ndarray, dt: float, derivatives: bool = False, part: str = ""
    ) -> StateSpace:
        """With `derivatives`, each array gains a first axis: its value, then its derivative by each parameter."""
        if self.facts.obstacle:
            raise SpecError(self.facts.obstacle)
        n, r, c, w = self.facts.states, len(self.spec.outputs), len(self.facts.channels), self.facts.noises
        shapes: list[tuple[int, ...]] = [(n, n), (n, c), (n, w), (r, n), (r, c), (w,), (r,), (c,)]
        out = np.empty((1 + derivatives * len(self.names), sum(map(math.prod, shapes))))
        if (part := part or self.at_hand) == "spectral":
            call, size = self.library(part).sg_spectral_continuous, self.spectral.workspace_bytes
        else:
            call, size = self.library(part).sg_continuous, self.workspace_bytes
        call(doubles(theta), dt, len(out) - 1, doubles(out), scratch(size))
        return StateSpace(*_split(out if derivatives else out[0], shapes))

    def derived(self, theta: np.ndarray) -> np.ndarray:
        """The derived quantities, then in each further row their derivatives by one parameter."""
        if self.at_hand == "spectral":
            return self.spectral.derived(theta)
        out = np.empty((1 + len(self.names), len(self.derived_names)))
        self.library().sg_derived(doubles(theta), len(self.names), doubles(out))
        return out

    def transition(self, theta: np.ndarray, dt: float) -> np.ndarray:
        """Phi_d - I and Q_d, each with its derivatives as in `continuous`. NaN where the model is undefined."""
        out = np.full((1 + len(self.names), 2, self.facts.states, self.facts.states), np.nan)
        self.library().sg_transition(
            doubles(theta), dt, len(self.names), doubles(out), scratch(self.workspace_bytes)
        )
        return out.swapaxes(0, 1)

    def discretize(self, theta: np.ndarray, dt: float) -> dict[str, np.ndarray]:
        """The discrete model by name; along the first axis its value, then its derivative by each parameter."""
        n, r, p = self.facts.states, len(self.spec.outputs), sum(self.facts.indices)
        shapes: dict[str, tuple[int, ...]] = dict.fromkeys(("Phi_d", "Q_d", "L_d"), (n, n))
        shapes |= {"M": (p, n), "Phi_star": (p, p), "L_star": (p, n), "P_star": (p, p)}
        shapes |= {"K_star": (p, r) if r > 1 else (p,), "innovation_variance": (r, r) if r > 1 else ()}
        out = np.empty((1 + len(self.names), sum(map(math.prod, shapes.values()))))
        memory = scratch(self.workspace_bytes)
        if status := self.library("star").sg_discretize(
            doubles(theta), dt, len(self.names), doubles(out), memory
        ):
            raise SpecError(f"cannot discretise at these values: {REASONS[status]}")
        model = self.continuous(theta, dt, True, "star")._asdict()
        model["Gamma"] = model["Gamma"][..., 0] if self.facts.noises == 1 else model["Gamma"]
        return model | dict(zip(shapes, _split(out, list(shapes.values()))))
