"""Starts for a band, from the search that a measured response or spectrum gets."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from symgen.fitting.frequency import measurement_of
from symgen.fitting.options import Options
from symgen.initialise.outline import outline
from symgen.initialise.sweep_search import SweepSearch
from symgen.kernel.kernel import Kernel
from symgen.lti.bins import Bins
from symgen.lti.measured import from_bins
from symgen.mdb import Record
from symgen.mdb.frequency import FrequencyResponse, Spectrum
from symgen.objectives.band import BandObjective
from symgen.objectives.band_model import disturbed
from symgen.objectives.objective import Meter
from symgen.objectives.parameters import ParameterMap
from symgen.spec.schema import Noise


def _searched(
    kernel: Kernel,
    data: FrequencyResponse | Spectrum,
    dt: float,
    options: Options,
    start: np.ndarray,
    meter: Meter,
) -> tuple[list[np.ndarray], tuple[str, ...]]:
    """The parameters at the best optima, and the names of those that these data do not show."""
    measured, unused = measurement_of(kernel, data, dt, options)
    measured.values = np.where(measured.values == 0, np.nan, measured.values)  # no input excited these
    count, free = len(kernel.names), measured.parameters.free
    if not free:
        return [measured.parameters.theta[:count].copy()], unused
    variances = np.asarray(measured.given) * (1 if data.inputs else measured.values**2)
    hints = None if np.isnan(start[free]).all() else start[:count]
    search = SweepSearch(
        measured.objective(variances), outline(measured.f, measured.values, variances), hints
    )
    found = [theta[:count].copy() for theta in search.run()]
    meter.evaluations += search.meter.evaluations
    return found, unused


def _without_inputs(kernel: Kernel) -> Kernel:
    """The same parameters, with each input as a noise that is switched off."""
    if _without_inputs not in kernel.memo:
        silent = tuple(Noise(entry.name, "intensity", "0") for entry in kernel.spec.inputs)
        kernel.memo[_without_inputs] = Kernel(
            replace(kernel.spec, inputs=(), noises=kernel.spec.noises + silent)
        )
    return kernel.memo[_without_inputs]


def _left_over(runs: Sequence[Bins]) -> Spectrum:
    """The spectrum of what the inputs do not explain."""
    parts = [
        (bins.frequency(), 2 * bins.run.dt * noise, freedom)
        for bins in runs
        for noise, freedom, _ in [bins.noise()]
    ]
    return Spectrum(*map(np.concatenate, zip(*parts)))


def starts(
    kernel: Kernel, runs: Sequence[Bins], record: Record, held: list[bool], options: Options, start: np.ndarray,
    meter: Meter,
) -> list[np.ndarray]:  # fmt: skip
    """Whole thetas, the best first. `start` has the fixed values and the user's hints."""
    names, dt = kernel.names, runs[0].run.dt
    options = options._replace(
        fixed={name: value for name, value in (options.fixed or {}).items() if name in names},
        bounds={name: pair for name, pair in (options.bounds or {}).items() if name in names},
    )
    found, unused = _searched(kernel, from_bins(runs, record, held), dt, options, start, meter)
    noise = np.isin(names, unused)
    levels = np.where(np.isnan(start[: len(names)]), 1.0, start[: len(names)])
    if found and noise.any() and disturbed(kernel):
        fixed = {name: value for name, value in zip(names, found[0].tolist()) if name not in unused}
        rest = options._replace(fixed={**(options.fixed or {}), **fixed})
        levels = [*_searched(_without_inputs(kernel), _left_over(runs), dt, rest, start, meter)[0], levels][0]
    return [np.concatenate([np.where(noise, levels, theta), start[len(names) :]]) for theta in found]


def within_the_record(
    kernel: Kernel, parameters: ParameterMap, theta: np.ndarray, runs: Sequence[Bins]
) -> np.ndarray:
    """The lines cannot tell a delay from one that is longer by the record's duration, but only the shortest shows."""
    theta, duration = theta.copy(), max(bins.run.duration for bins in runs)
    for index, lower in zip(parameters.free, parameters.box.lower):
        if index in kernel.facts.delay_parameters and theta[index] >= duration:
            theta[index] = max(theta[index] % duration, lower)
    return theta


def with_signs(objective: BandObjective, theta: np.ndarray) -> np.ndarray:
    """Each output's own spectrum hides the signs of its gains. Change them while the cross-spectra fit better."""
    box = objective.box
    signed = [index for index, low, high in zip(box.free, box.lower, box.upper) if low < 0 < high]
    value, unchanged, turn = objective.value(theta), 0, 0
    while unchanged < len(signed):
        other, turn = theta.copy(), turn + 1
        other[signed[turn % len(signed)]] *= -1
        unchanged += 1
        if (lower := objective.value(other)) < value - 0.01:
            theta, value, unchanged = other, lower, 1
    return theta
