"""Whether a delayed input may be taken to have kept its first value before the record."""

import math

import numpy as np

from symgen.initialise.choices import Optimum
from symgen.objectives.time_domain import rows_within

HEAD = 4096  # samples on which the worth of that assumption is judged
DECISIVE = (
    10  # times the information, in some direction, that the assumption gives where the rest gives little
)


def longest_delay(best: Optimum) -> float:
    kernel = best.objective.kernel
    return (
        float(kernel.continuous(best.theta, best.objective.dt).delays.max())
        if any(kernel.facts.delayed)
        else 0
    )


def moved_before(best: Optimum, delay: float, lead: float) -> bool:
    """Whether the outputs contradict that the inputs kept their first values before the records.

    Those within a delay of the start are the ones that could. The initial state spreads their misfit a little.
    """
    objective, states = best.objective, best.objective.kernel.facts.states
    if delay <= lead or best.point.status:
        return False
    spans, records = objective.runs.spans, objective.runs.records
    counts = [rows_within(record, delay) - span.first + states for record, span in zip(records, spans)]
    parts = objective.residuals(best.theta, 4 * max(counts) + 256)
    early, late = (
        np.concatenate([part[rows].ravel() for part, count in zip(parts, counts) for rows in [cut(count)]])
        for cut in (slice, lambda count: slice(count, None))
    )
    early, late = early[np.isfinite(early)], late[np.isfinite(late)]
    if len(late) < 10 + 2 * (len(objective.box.free) + states * len(spans)):
        return False
    chance = len(early) + 4 * math.sqrt(2 * len(early) * (1 + len(early) / len(late))) + 8
    return bool(early @ early > chance * max(late @ late / len(late), 0.25))


def rests_on_the_past(best: Optimum, delay: float, lead: float) -> bool:
    """Whether an input is moving as a record starts, and some estimate hangs on its having been at rest till then.

    A steady sine or a ramp is so: it leaves a ridge, which only that false corner would break.
    """
    objective, runs = best.objective, best.objective.runs
    if delay <= lead or best.point.status or objective.windows or not objective.box.free:
        return False
    if not any(np.diff(np.asarray(record.u)[:3], axis=0).all(axis=0).any() for record in runs.records):
        return False
    firsts = [min(rows_within(record, delay + record.dt), len(record) - 1) for record in runs.records]
    lasts = [min(first + HEAD, span.last) for first, span in zip(firsts, runs.spans)]
    whole, later = (
        objective.within(
            [
                span._replace(first=max(span.first, cut * first), last=last)
                for span, first, last in zip(runs.spans, firsts, lasts)
            ]
        )(best.theta, False)
        for cut in (0, 1)
    )
    if whole.status or later.status or not (sizes := whole.information.diagonal()).all():
        return False
    ridge = np.diag(1e-12 * sizes)
    return bool(
        np.linalg.solve(later.information + ridge, whole.information + ridge).trace()
        > DECISIVE + 2 * len(sizes)
    )
