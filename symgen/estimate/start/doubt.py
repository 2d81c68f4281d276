"""Reasons to think that an optimum may not be the best one."""

import math

import numpy as np

from symgen.estimate.optimise import Descent
from symgen.estimate.problem import Problem
from symgen.estimate.series import lagged
from symgen.kernel import build
from symgen.kernel.kernel import PREDICTOR, STATIONARY, doubles

HEAD = 1 << 14  # samples whose residuals are looked at
COLOURED = 3.8  # standard deviations
ECHO = 4096  # samples that are compared with the input
FOLLOWS = 6  # standard deviations
SHORT = 40  # measured values for each unknown


def residuals(problem: Problem, theta: np.ndarray) -> np.ndarray:
    """(outputs, samples) for the heads of the runs, one after another, with 0 where a value is missing."""
    samples = min(problem.c.limit or HEAD, max(HEAD // len(problem.runs.records), 256))
    runs = problem.residuals(theta, samples)
    result = np.ascontiguousarray((runs[0] if len(runs) == 1 else np.concatenate(runs)).T)
    return result if problem.runs.regular else np.nan_to_num(result)


def coloured(problem: Problem, theta: np.ndarray) -> bool:
    colour = build.support().sg_colour
    return any(colour(doubles(row), len(row)) > COLOURED for row in residuals(problem, theta))


def follows_input(problem: Problem, theta: np.ndarray) -> bool:
    """Whether the first run's residuals follow the past input. With a white input, a wrong delay leaves them white."""
    record = problem.runs.records[0]
    errors = np.nan_to_num(problem.residuals(theta, min(problem.c.limit or ECHO, ECHO))[0])
    u = np.asarray(record.u)[: len(errors)].astype(float)
    u = u - u.mean(axis=0)
    cross = lagged(errors[:, :, None], u[:, None], lags := len(u) // 4)[lags + 1 :]
    return bool(
        (cross**2 * len(u) > FOLLOWS**2 * np.outer((errors**2).sum(axis=0), (u**2).sum(axis=0))).any()
    )


def _periodogram(problem: Problem, theta: np.ndarray) -> np.ndarray:
    return (abs(np.fft.rfft(np.nan_to_num(residuals(problem, theta)))[:, 1:]) ** 2).sum(axis=0)


def unexplained(problem: Problem, theta: np.ndarray) -> float:
    """About the nats that one more mode could gain: those of the band where the residuals have most excess power."""
    total = np.cumsum(_periodogram(problem, theta))
    widths = 2 ** np.arange(max(len(total).bit_length() - 2, 0))
    ratios = np.array([(total[w:] - total[:-w]).max() for w in widths]) / widths * (len(total) / total[-1])
    return float((widths * (ratios - 1 - np.log(ratios))).max(initial=0)) * len(problem.kernel.spec.outputs)


def peaks(problem: Problem, theta: np.ndarray) -> list[float]:
    """Frequencies, in radians per sample, at which the residuals have most power, over bands of several widths."""
    power = _periodogram(problem, theta)
    total, result = np.cumsum(power - power.mean()), []
    for width in (2, 6, 18, 54):
        if width < len(total):
            excess = total[width:] - total[:-width]
            result.append(min((int(excess.argmax()) + 1.5 + width / 2) * math.pi / len(power), 3.0))
    return result


def looseness(problem: Problem, best: Descent) -> float:
    """The largest relative standard error among the parameters that shape the dynamics.

    A pole that the fit has wasted, instead of giving it to a weak mode, shows as a loose parameter.
    """
    plan, point, size = problem.plan, best.point, len(problem.plan.free)
    if point.c.count < SHORT * size:
        return math.inf
    problem.pressed[0:size] = [0] * size
    covariance = np.empty((size, size))
    if not build.support().sg_covariance(problem.region, point.c, 0, doubles(covariance)) < 1e12:
        return math.inf
    values, delays = point.theta.tolist(), problem.kernel.facts.delay_parameters
    scale = [0.0] * size if plan.scale is None else plan.scale.tolist()
    several = len(problem.kernel.spec.outputs) > 1
    worst = 0.0
    for k, index, variance in zip(range(plan.parameters), plan.free, covariance.diagonal().tolist()):
        if scale[k] != 1 and index not in delays and not (several and plan.power[k] == 1):
            worst = max(worst, math.sqrt(abs(variance)) / (abs(values[index]) or 1e-300))
    return worst


def illusory(problem: Problem, descent: Descent) -> bool:
    """Whether a stationary likelihood exceeds that of a free start, which only rounding at wild values can do."""
    if problem.c.initial != STATIONARY or problem.horizons:
        return False
    problem.c.initial = PREDICTOR
    free = problem.at(descent.point.theta)
    problem.c.initial = STATIONARY
    return not free.value < descent.point.value + 10 * len(free.states)


def aliased(problem: Problem, descent: Descent) -> bool:
    """Whether evenly sampled data are fitted with a pole beyond the Nyquist frequency."""
    records = problem.runs.records
    if problem.kernel.facts.states < 2 or descent.point.status:
        return False
    if not all(record.even or record.ticks is not None for record in records):
        return False
    dt = min(record.dt for record in records)
    F = problem.kernel.continuous(descent.point.theta, dt).F
    if len(F) == 2:
        (a, b), (c, d) = (F * dt).tolist()
        return -b * c - (a - d) * (a - d) / 4 > math.pi**2
    return bool(np.linalg.eigvals(F).imag.max() * dt > math.pi)
