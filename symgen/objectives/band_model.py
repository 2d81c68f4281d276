"""What a model says of a record's Fourier lines: the response, the noise's covariance, and the shapes of the ends.

Arrays have frequency last and, unless noted, the value and then the derivatives first.
"""

import math
from typing import NamedTuple

import numpy as np

from symgen.kernel.kernel import Kernel, StateSpace
from symgen.lti.measured import hold_response
from symgen.lti.response import solve

IMAGES = 12  # on each side, where no state space gives their sum exactly
# The last images stand for all further ones, as if those fell with the square of frequency.
_WEIGHTS = np.array([IMAGES + 0.5, *[1] * (2 * IMAGES - 1), IMAGES + 0.5])
FAR = 1e3  # times the sampling rate: where a response is only its feedthrough
DEFECTIVE = 1e5  # a condition of the eigenvectors beyond which they are not used


class Sampling(NamedTuple):
    """How the samples relate to the signals."""

    aliased: bool  # point samples, as opposed to those behind an anti-alias filter
    holds: tuple[str, ...]  # by input: "zoh", "foh" or, unless aliased, "bandlimited"


def times(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The matrix product at each frequency: (..., i, k, f) and (..., k, j, f)."""
    if not 0 < a.shape[-2] <= 3:
        return np.moveaxis(np.moveaxis(a, -1, -3) @ np.moveaxis(b, -1, -3), -3, -1)
    result = a[..., :1, :] * b[..., :1, :, :]
    for k in range(1, a.shape[-2]):
        result += a[..., k : k + 1, :] * b[..., k : k + 1, :, :]
    return result


def adjoint(a: np.ndarray) -> np.ndarray:
    return a.conj().swapaxes(-2, -3)


def _applied(matrices: np.ndarray, a: np.ndarray) -> np.ndarray:
    """Constant real matrices (..., i, k) times (k, j, f)."""
    flat = np.ascontiguousarray(a, complex).reshape(len(a), math.prod(a.shape[1:])).view(float)
    return (matrices @ flat).view(complex).reshape(matrices.shape[:-1] + a.shape[1:])


class Motion:
    """H (s - F)^-1, the free motion from each state. Only products with its derivatives are ever formed."""

    def __init__(self, F: np.ndarray, H: np.ndarray, s: np.ndarray, dynamic: list[int]) -> None:
        self.F, self.H, n = F, H, F.shape[1]
        self.dynamic = np.eye(n)[:, dynamic]  # picks the states that outlast one sample
        poles, right = np.linalg.eig(F[0])
        left = np.linalg.inv(right) if np.linalg.det(right) else np.full_like(right, DEFECTIVE)
        if (abs(right) @ abs(left)).trace() < DEFECTIVE:
            self.resolvent = (right[:, None] * left.T) @ (1 / (s - poles[:, None]))
        else:
            self.resolvent = np.moveaxis(solve(s[:, None, None] * np.eye(n) - F[0], np.eye(n)), 0, -1)
        self.value = _applied(H[0], self.resolvent)

    def slopes(self, states: np.ndarray) -> np.ndarray:
        """The derivatives, times `states` (states, columns, f)."""
        moved = times(self.resolvent, states)
        return _applied(self.H[1:], moved) + times(self.value, _applied(self.F[1:], moved))

    def pulled(self, weights: np.ndarray) -> np.ndarray:
        """The real part of the derivatives' sum under `weights` (outputs, states, f)."""
        back = times(weights, self.resolvent.swapaxes(0, 1))
        by_F = np.tensordot(self.value, back, ([0, 2], [0, 2]))
        return (self.H[1:] * back.sum(2).real).sum((1, 2)) + (self.F[1:] * by_F.real).sum((1, 2))


class Prediction(NamedTuple):
    response: np.ndarray  # (layers, outputs, inputs, f)
    noise: (
        np.ndarray | None
    )  # (layers, outputs, outputs, f): on a line, besides the floor; None if there is none
    motion: Motion | None  # the ends are this, times `phase`, times a real vector of states
    phase: np.ndarray | float


def _dynamic(kernel: Kernel) -> list[int]:
    return [k for k in range(kernel.facts.states) if k not in kernel.facts.sampled]


def _exponential(matrices: np.ndarray) -> np.ndarray:
    """With its derivatives, by a complex step."""
    from scipy.linalg import expm

    if len(matrices) == 1:
        return expm(matrices)
    step = 1e-20 / (abs(matrices[1:]).max((1, 2), keepdims=True) + 1e-100)
    result = expm(matrices[0] + 1j * step * matrices[1:])
    return np.concatenate([result[:1].real, result.imag / step])


def _held(model: StateSpace, k: int, linear: bool, motion: Motion, dt: float, w: np.ndarray) -> np.ndarray:
    """The exact response to channel k at w = z - 1. The input's level and slope join the states."""
    layers, outputs, n = model.H.shape
    M = np.zeros((layers, n + 2, n + 2))
    M[:, :n, :n], M[:, :n, n], M[0, n, n + 1] = model.F * dt, model.B[..., k] * dt, 1
    delay = model.delays[:, k] / dt
    whole = math.ceil(delay[0] - 1e-9)
    drive = np.stack([np.ones_like(w), w * linear])[:, None]
    forced = _applied(_exponential(M)[:, :n, n:], drive)
    forced[1:] += _applied(motion.F[1:], state := times(motion.resolvent, forced[0]))
    seen = np.concatenate([model.H, model.D[..., k, None], np.zeros((layers, outputs, 1))], 2)
    if delay.any():  # the output is read between two samples
        partial = M * (whole - delay[0])
        partial[1:] -= M[0] * delay[1:, None, None]
        onward = _exponential(partial)
        seen = np.concatenate([seen[:1] @ onward[0], seen[1:] @ onward[0] + seen[0] @ onward[1:]])
    result = _applied(seen, np.concatenate([state, drive]))
    result[1:] += times(_applied(seen[0, :, :n], motion.resolvent), forced[1:])
    return result[:, :, 0] * (1 + w) ** -whole


def _sampled(
    kernel: Kernel, theta: np.ndarray, free: list[int], f: np.ndarray, dt: float, holds: tuple[str, ...]
) -> Prediction:
    """The exact discrete model."""
    layers, w = [0, *(1 + k for k in free)], np.expm1(2j * np.pi * dt * f)
    model = StateSpace(*(part[layers] for part in kernel.continuous(theta, dt, True)))
    E, Q = kernel.transition(theta, dt)[:, layers]
    motion, noise = Motion(E, model.H, w, _dynamic(kernel)), None
    response = np.zeros((len(layers), model.H.shape[1], len(holds), len(f)), complex)
    for channel, k in enumerate(kernel.facts.channels):
        response[:, :, k] += _held(model, channel, holds[k] == "foh", motion, dt, w)
    if kernel.facts.noises:
        driven = _applied(Q, adjoint(motion.value))
        noise, cross = times(motion.value, driven), motion.slopes(driven[0])
        noise[1:] += cross + adjoint(cross)
        noise += (model.R[:, None] * np.eye(model.R.shape[1]) - kernel.spectral.floor(theta, dt, free))[
            ..., None
        ]
    return Prediction(response, noise, motion, 1 + w)


def _holds(holds: tuple[str, ...], angles: np.ndarray) -> np.ndarray:
    each = [
        np.ones_like(angles) if hold == "bandlimited" else hold_response(angles, hold == "foh")
        for hold in holds
    ]
    return np.reshape(each, (len(holds), len(angles)))


def disturbed(kernel: Kernel) -> bool:
    """Whether the model says how its noise is coloured."""
    return kernel.facts.noises > 0


def predicted(
    kernel: Kernel, theta: np.ndarray, free: list[int], f: np.ndarray, dt: float, sampling: Sampling
) -> Prediction:
    """Raises LinAlgError where the model is undefined."""
    spectral, facts = kernel.spectral, kernel.facts
    if sampling.aliased and not facts.obstacle:
        return _sampled(kernel, theta, free, f, dt, sampling.holds)
    response = np.zeros((1 + len(free), len(kernel.spec.outputs), len(sampling.holds), len(f)), complex)
    noise = np.zeros(1)
    for m in range(-IMAGES, IMAGES + 1) if sampling.aliased else [0]:
        weight, image = _WEIGHTS[IMAGES + m], f + m / dt
        if sampling.holds:
            response += spectral.response(theta, image, free) * (
                weight * _holds(sampling.holds, math.tau * dt * image)
            )
        if disturbed(kernel):
            noise = noise + spectral.density(theta, image, free) * (weight / dt)
    if sampling.aliased and sampling.holds:  # the images meet a jump halfway, and a sample sees all of it
        shifts, weights = np.arange(-IMAGES, IMAGES + 1)[:, None] / dt, _WEIGHTS[:, None]
        every = _holds(sampling.holds, math.tau * dt * (f + shifts).ravel()).reshape(-1, len(shifts), len(f))
        response += np.nan_to_num(spectral.response(theta, [FAR / dt], free).real) * (
            1 - (every * weights).sum(1)
        )
    motion = None
    if not facts.obstacle and (dynamic := _dynamic(kernel)):
        layers, model = [0, *(1 + k for k in free)], spectral.continuous(theta, dt, True)
        F, H = model.F[np.ix_(layers, dynamic, dynamic)], model.H[layers][..., dynamic]
        motion = Motion(F, H, 2j * np.pi * f, list(range(len(dynamic))))
    return Prediction(response, noise if disturbed(kernel) else None, motion, 1.0)
