"""Starts for a rational family from vector fits of a measured response or spectrum."""

import math
from collections.abc import Iterator

import numpy as np

from symgen.initialise.blackbox import Target
from symgen.initialise.family import Family
from symgen.initialise.outline import Outline
from symgen.initialise.rational import Poles, trimmed
from symgen.kernel.start import VectorFitter
from symgen.objectives.frequency import ResponseObjective, SpectrumObjective


def _spread(order: int, v: np.ndarray, chance: np.random.Generator | None) -> np.ndarray:
    """Damped pairs over the points, evenly or by chance, and a real pole if the order is odd."""
    count = (order + 1) // 2
    places = np.sort(chance.random(count)) if chance else (np.arange(count) + 0.5) / count
    sizes = v[(places * len(v)).astype(int)]
    poles = np.column_stack([sizes * (-0.1 + 1j), sizes * (-0.1 - 1j)]).ravel()
    poles[order - 1] = poles[order - 1] if order % 2 == 0 else -sizes[-1]
    return poles[:order].copy()


def _lags(v: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Delays to try: up to a little over the phase lag's slope at the top of the range in which it can be followed."""
    turns = np.nan_to_num(np.angle(np.nansum(values[1:] * values[:-1].conj(), axis=1)))
    top = int(np.argmax(np.append(np.convolve(abs(turns), np.ones(3), "same") > 7, True))) or len(turns)
    slopes = (-turns / (np.diff(v) + 1e-300))[max(top - 8, 0) : top]
    slope = max(np.sort(slopes)[len(slopes) // 2], 0) if len(slopes) else 0
    return np.unique(
        np.append(slope * np.linspace(0.1, 1.3, 8), np.maximum(slope + np.linspace(-2, 1, 10) / v[-1], 0))
    )


def from_poles(
    objective: ResponseObjective | SpectrumObjective, data: Outline, chance: np.random.Generator
) -> Iterator[np.ndarray]:
    """A spectrum is fitted with twice the poles, of which the stable half are the model's."""
    kernel, parameters, driven = (
        objective.kernel,
        objective.parameters,
        isinstance(objective, ResponseObjective),
    )
    if kernel.facts.obstacle or not (
        order := len((family := parameters.remembered(kernel, Family)).states[driven])
    ):
        return
    outputs, inputs = len(kernel.spec.outputs), len(kernel.spec.inputs)
    dt = objective.dt if isinstance(objective, SpectrumObjective) else 1 / (math.tau * data.f[-1])
    v, values = math.tau * dt * data.f, np.nan_to_num(data.values)
    weight = np.ascontiguousarray(np.nan_to_num(np.sqrt(data.weights) / abs(data.values), posinf=0).T)
    sizes = abs(values).max(axis=0).reshape(outputs, -1).max(axis=1) + 1e-300

    def fit(
        poles: np.ndarray, lag: float, rounds: int, stable: bool
    ) -> tuple[float, float, np.ndarray, np.ndarray]:
        Y, poles = np.ascontiguousarray(values.T * np.exp(1j * v * lag)), poles.copy()
        return (
            VectorFitter(v, np.ones((1, len(v)), complex), Y, weight)(poles, rounds, stable)[0],
            lag,
            poles,
            Y,
        )

    for turn in range(1000):
        first, stable = _spread(order * (2 - driven), v, chance if turn else None), driven and turn % 3 != 2
        lags = _lags(v, data.values) if family.late else np.zeros(1)
        if turn and family.late:  # a delay and an all-pass pair are much alike, so others get their chance
            lags = chance.choice(lags, 5) * np.exp(0.1 * chance.standard_normal(5))
        best = min((fit(first, lag, 6 + order, stable) for lag in lags), key=lambda fit: fit[0])
        for step in 0.4 / v[-1] * 0.5 ** np.arange(4 * bool(family.late)):
            nearby = (fit(best[2], max(best[1] + side * step, 0), 3, stable) for side in (-1, 1))
            best = min(best, *nearby, key=lambda fit: fit[0])
        _, lag, poles, Y = best
        found: Poles = [p for p in poles.tolist() if p.imag >= 0 and (driven or p.real < 0)]
        if not found or not np.isfinite(poles).all():
            return
        found = trimmed(sorted(found, key=abs, reverse=True), family.order(driven))[::-1]
        rate = math.exp(np.log(np.clip(abs(poles), v[0], v[-1])).mean())
        if turn:
            found = [found[k] for k in chance.permutation(len(found))]
        if driven:
            G, shares = Y.reshape(outputs, inputs, -1), weight / math.sqrt(data.weights.sum())
            flat, delays = np.ones((outputs, len(v))), np.full(inputs, lag * dt)
            target = Target(dt, v / dt, G, shares, delays, flat, np.zeros(len(v)), None)
        else:
            power = np.ascontiguousarray(values.T + sizes[:, None] * (values.T == 0)) / (2 * dt)
            shares = np.sqrt(data.weights.min(axis=1) / data.weights.sum()) / 10
            target = Target(dt, v / dt, None, None, None, power, shares, None)
        scales = sizes if driven else np.sqrt(sizes * rate / dt)
        theta = family.natural([rate / dt, *scales, *[1.0] * inputs])
        theta = family.within(theta * np.exp(chance.standard_normal(len(theta)) * bool(turn)))
        coefficients = family.coefficients(found, [], dt) if driven else family.coefficients([], found, dt)
        if family.match(theta, target, coefficients):
            yield np.append(theta, parameters.theta[len(theta) :])
        elif turn > 3:
            return
