"""What a fit's records say about it, as plain data that outlives them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from symgen.errors import DataError, SpecError
from symgen.estimate.diagnostics import Diagnostic
from symgen.estimate.paths import Course
from symgen.estimate.replay import course_of
from symgen.estimate.result import Estimate
from symgen.kernel.kernel import PREDICTOR, STATIONARY
from symgen.mdb import Record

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


def origin(estimate: Estimate, records: Sequence[Record]) -> Origin:
    """The records' own names for their columns, or else the model's."""
    spec = estimate.spec
    outputs, inputs = list(spec.outputs), [entry.name for entry in spec.inputs]
    if not records:
        return Origin([], outputs, inputs, {}, "", True)
    first = records[0]
    unnamed = Record(first.y[:1], None if first.u is None else first.u[:1], dt=1.0)
    return Origin(
        [record.source for record in records],
        outputs if first.names == unnamed.names else list(first.names),
        inputs if first.input_names == unnamed.input_names else list(first.input_names),
        dict(first.units),
        first.time_unit,
        all(record.even for record in records),
    )


def heads(estimate: Estimate, runs: Sequence[tuple[int, Record]]) -> list[Course]:
    """The model on as much of the start of each numbered run as can be examined in a moment."""
    left = min(max(EFFORT // estimate.kernel.facts.states**3, FEWEST_ROWS), MOST_ROWS)
    share, courses = max(left // len(runs), FEWEST_ROWS), []
    for run, record in runs[: MOST_ROWS // 500]:
        courses.append(course_of(estimate, record[:share], run))
        if (left := left - min(len(record), share)) <= 0:
            break
    return courses


def simulated(estimate: Estimate, course: Course) -> np.ndarray:
    """The response to the inputs and the initial state alone; NaN if it overflows."""
    mode = estimate.start_mode
    try:
        return course.simulate(None if mode == STATIONARY else course.start(mode), None, False)
    except SpecError:
        return np.full(course.record.y.shape, np.nan)


def _mean_squares(course: Course, errors: np.ndarray) -> np.ndarray:
    seen = ~np.isnan(course.record.y[-len(errors) :])
    return np.where(seen, errors**2, 0).sum(axis=0) / np.maximum(seen.sum(axis=0), 1)


def _errors(estimate: Estimate, course: Course) -> np.ndarray:
    """Mean squares by output of the simulation's error, and of the one-step error after the start-up."""
    kernel, problem, record = course.kernel, course.problem, course.record
    y, facts = record.y, kernel.facts
    if not facts.noises:  # no filter corrects the state, so the innovations are the simulation's errors
        problem.c.initial = estimate.start_mode
        variances = kernel.continuous(course.theta, record.dt).R
        variances = variances + (0 if record.yerr is None else record.yerr**2)
        errors = problem.residuals(course.theta, len(y))[0] * np.sqrt(variances)
        one_step = _mean_squares(course, errors)
        return np.array([one_step if record.inputs else one_step * np.nan, one_step])
    problem.c.initial = PREDICTOR
    steady = problem.runs.regular and record.outputs == 1
    if steady and not (point := problem.exactly_at(course.theta)).status:
        # The innovations have one variance throughout, which the likelihood gives away.
        count, squares = point.c.count, point.c.squares
        one_step = np.exp([(2 * point.value - squares) / count]) / (2 * math.pi) * squares / count
    else:
        errors = y - course.estimate(estimate.start_mode, 1).mean
        one_step = _mean_squares(course, errors[min(facts.states, len(y) // 2) :])
    simulation = (
        _mean_squares(course, y - simulated(estimate, course)) if record.inputs else one_step * np.nan
    )
    return np.array([simulation, one_step])


def agreement(estimate: Estimate, courses: Sequence[Course]) -> Agreement:
    """How closely the model follows these runs. Each run is measured about its own mean."""
    outputs = len(estimate.spec.outputs)
    squares, spread, samples = np.zeros((2, outputs)), np.zeros(outputs), 0
    with np.errstate(all="ignore"):
        for course in courses:
            counts = np.array(course.problem.runs.counts)
            try:
                squares += _errors(estimate, course) * counts
            except DataError:  # the head of this run is too empty to have an initial state
                continue
            spread += counts * course.problem.runs.variances
            samples += len(course.record)
        percent = 100 * (1 - np.sqrt(squares / spread))
    simulation, one_step = np.where(np.isfinite(percent), percent, np.nan).tolist()
    return Agreement(simulation, one_step, samples)
