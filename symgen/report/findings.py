"""What a fit's records say about it, as plain data that outlives them."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from symgen.errors import DataError, SpecError
from symgen.inference.diagnostics import Diagnostic
from symgen.inference.estimate import Estimate
from symgen.inference.swept import Lines
from symgen.kernel.kernel import PREDICTOR
from symgen.mdb import Record
from symgen.mdb.frequency import FrequencyResponse, Spectrum
from symgen.mdb.record import numbered
from symgen.objectives.replay import Replay
from symgen.objectives.time_domain import rows_within

MOST_ROWS = 100_000
FEWEST_ROWS = 2000  # of a run, if it has that many
EFFORT = 20_000_000  # rows times states cubed, which is what a time-varying filter costs


class Origin(NamedTuple):
    """Where the data came from, and what their columns are called."""

    sources: list[str]  # by run; empty for arrays
    outputs: list[str]
    inputs: list[str]
    units: dict[str, str]
    time_unit: str
    even: bool


class Agreement(NamedTuple):
    """By output, 100 (1 - |y - model| / |y - mean y|) over `samples` rows; NaN where that has no meaning."""

    simulation: list[float]
    one_step: list[float]
    samples: int


class Findings(NamedTuple):
    origin: Origin
    agreement: Agreement | None  # None if the residuals were never seen
    diagnostics: list[Diagnostic]


def origin(estimate: Estimate, records: Sequence[Record | FrequencyResponse | Spectrum]) -> Origin:
    """The records' own names for their columns, or else the model's."""
    spec = estimate.spec
    outputs, inputs = list(spec.outputs), [entry.name for entry in spec.inputs]
    if not records:
        return Origin([], outputs, inputs, {}, "", True)
    first = records[0]
    return Origin(
        [record.source for record in records],
        outputs if first.names == numbered("y", first.outputs) else list(first.names),
        inputs if first.input_names == numbered("u", first.inputs) else list(first.input_names),
        dict(first.units),
        first.time_unit,
        all(record.even for record in records if isinstance(record, Record)),
    )


def record_units(estimate: Estimate, own: Origin) -> list[str]:
    """The units of time, outputs and inputs that a record must be in to suit a fit of data from `own`."""
    units = [own.units.get(name, "") for name in own.outputs + own.inputs]
    if estimate.frequency and estimate.frequency.kind != "band":  # these are of a ratio, or of a density
        found = (re.fullmatch(r"\(?(.+?)\)?(?:\^2|²)/Hz", unit) for unit in units)
        units = [density[1] if density else "" for density in found]
    return [own.time_unit, *units]


def heads(estimate: Estimate, runs: Sequence[tuple[int, Record]]) -> list[Replay]:
    """The model on as much of the start of each numbered run as can be examined in a moment."""
    left = min(max(EFFORT // estimate.kernel.facts.states**3, FEWEST_ROWS), MOST_ROWS)
    share, replays = max(left // len(runs), FEWEST_ROWS), []
    for run, record in runs[: MOST_ROWS // 500]:
        replays.append(estimate.replay(record[: share + rows_within(record, estimate.lead)], run))
        if (left := left - min(len(record), share)) <= 0:
            break
    return replays


def fitted_heads(estimate: Estimate) -> list[Replay]:
    """Likewise for the fit's own copy of its data."""
    excerpts = estimate.snapshot.excerpts if estimate.snapshot else ()
    runs = {part.run: part.record for part in reversed(excerpts)}  # each run's head comes first
    return heads(estimate, sorted(runs.items())) if runs else []


def simulated(replay: Replay) -> np.ndarray:
    """The response to the inputs and the initial state alone; NaN if it overflows."""
    try:
        return replay.simulate()
    except SpecError:
        return np.full(replay.record.y.shape, np.nan)


def _mean_squares(replay: Replay, errors: np.ndarray) -> np.ndarray:
    seen = ~np.isnan(replay.record.y[-len(errors) :])
    return np.where(seen, errors**2, 0).sum(axis=0) / np.maximum(seen.sum(axis=0), 1)


def _errors(estimate: Estimate, replay: Replay) -> np.ndarray:
    """Mean squares by output of the simulation's error, and of the one-step error after the start-up."""
    kernel, objective, record = estimate.kernel, replay.objective, replay.record
    y, facts = record.y, kernel.facts
    if not facts.noises:  # no filter corrects the state, so the innovations are the simulation's errors
        variances = kernel.continuous(replay.theta, record.dt).R
        variances = variances + (0 if record.yerr is None else record.yerr**2)
        errors = replay.residuals() * np.sqrt(variances)
        one_step = _mean_squares(replay, errors)
        return np.array([one_step if record.inputs else one_step * np.nan, one_step])
    steady = objective.runs.regular and record.outputs == 1
    if steady and not (point := objective.but(initial=PREDICTOR)(replay.theta, False)).status:
        # The innovations have one variance throughout, which the likelihood gives away.
        count, squares = point.count, point.squares
        one_step = np.exp([(2 * point.value - squares) / count]) / (2 * math.pi) * squares / count
    else:
        errors = y - replay.estimate(1).mean
        one_step = _mean_squares(replay, errors[min(facts.states, len(y) // 2) :])
    simulation = _mean_squares(replay, y - simulated(replay)) if record.inputs else one_step * np.nan
    return np.array([simulation, one_step])


def agreement(estimate: Estimate, replays: Sequence[Replay]) -> Agreement:
    """How closely the model follows these runs. Each run is measured about its own mean."""
    outputs = len(estimate.spec.outputs)
    squares, spread, samples = np.zeros((2, outputs)), np.zeros(outputs), 0
    with np.errstate(all="ignore"):
        for replay in replays:
            counts = np.isfinite(replay.record.y).sum(axis=0)
            try:
                squares += _errors(estimate, replay) * counts
            except DataError:  # the head of this run is too empty to have an initial state
                continue
            spread += counts * replay.objective.runs.variances
            samples += replay.first + len(replay.record)
        percent = 100 * (1 - np.sqrt(squares / spread))
    simulation, one_step = np.where(np.isfinite(percent), percent, np.nan).tolist()
    return Agreement(simulation, one_step, samples)


def agreement_by_line(lines: Lines) -> Agreement:
    """Of a response, over all its entries: as `simulation`, 100 (1 - |H - model| / |H|). A density has none."""
    with np.errstate(all="ignore"):
        ratio = np.nansum(abs(lines.measured - lines.model) ** 2) / np.nansum(abs(lines.measured) ** 2)
    percent = 100 * (1 - math.sqrt(ratio)) if np.iscomplexobj(lines.measured) else math.nan
    return Agreement([percent], [math.nan], len(lines.f))
