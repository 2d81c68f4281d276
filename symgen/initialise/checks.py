"""Reasons to think that an optimum may not be the best one."""

import math
from functools import cached_property

import numpy as np

from symgen.initialise import thresholds
from symgen.kernel.criterion import correlation_score
from symgen.kernel.kernel import PREDICTOR, STATIONARY
from symgen.kernel.quadratic import Region
from symgen.lti.series import lagged
from symgen.objectives.time_domain import TimeObjective
from symgen.optimise.trust_region import Descent


class Residuals:
    """Those of the heads of the runs at an optimum, one run after another, with 0 where a value is missing."""

    def __init__(self, descent: Descent[TimeObjective]) -> None:
        objective, most = descent.objective, thresholds.CHECKED_SAMPLES
        samples = min(objective.head or most, max(most // len(objective.runs.spans), 256))
        self.runs, parts = objective.runs, objective.residuals(descent.theta, samples)
        self.parts = parts if self.runs.regular else [np.nan_to_num(part) for part in parts]

    def coloured(self) -> bool:
        rows = np.concatenate([part.T for part in self.parts], axis=1)
        return any(correlation_score(np.ascontiguousarray(row)) > thresholds.COLOURED for row in rows)

    def follow_input(self) -> bool:
        """Whether the first run's follow the past input. With a white input, a wrong delay leaves them white."""
        errors = self.parts[0][: thresholds.ECHO_SAMPLES]
        u = np.asarray(self.runs.records[0].u)[self.runs.spans[0].first :][: len(errors)].astype(float)
        u = u - u.mean(axis=0)
        cross = lagged(errors[:, :, None], u[:, None], lags := len(u) // 4)[lags + 1 :]
        chance = np.outer((errors**2).sum(axis=0), (u**2).sum(axis=0)) / len(u)
        return bool((cross**2 > thresholds.FOLLOWS_INPUT**2 * chance).any())

    @cached_property
    def periodogram(self) -> np.ndarray:
        return (abs(np.fft.rfft(np.concatenate(self.parts), axis=0)[1:]) ** 2).sum(axis=1)

    def unexplained(self) -> float:
        """About the nats that one more mode could gain: those of the band with most excess power."""
        total = np.cumsum(self.periodogram)
        widths = 2 ** np.arange(max(len(total).bit_length() - 2, 0))
        ratios = (
            np.array([(total[w:] - total[:-w]).max() for w in widths]) / widths * (len(total) / total[-1])
        )
        return float((widths * (ratios - 1 - np.log(ratios))).max(initial=0)) * self.parts[0].shape[1]

    def peaks(self) -> list[float]:
        """Frequencies, in radians per sample, at which they have most power, over bands of several widths."""
        total, result = np.cumsum(self.periodogram - self.periodogram.mean()), []
        for width in (2, 6, 18, 54):
            if width < len(total):
                excess = total[width:] - total[:-width]
                result.append(min((int(excess.argmax()) + 1.5 + width / 2) * math.pi / len(total), 3.0))
        return result


def largest_relative_error(best: Descent[TimeObjective]) -> float:
    """Among the parameters that shape the dynamics.

    A pole that the fit has wasted, instead of giving it to a weak mode, shows as a loose parameter.
    """
    kernel, box = best.objective.kernel, best.objective.box
    covariance, inflation = Region(box).inverse(best.point)
    if best.point.count < thresholds.VALUES_PER_UNKNOWN * len(box.free) or not inflation < 1e12:
        return math.inf
    values, several, worst = best.theta.tolist(), len(kernel.spec.outputs) > 1, 0.0
    scale = [0.0] * len(box.free) if box.scale is None else box.scale.tolist()
    for k, (index, variance) in enumerate(
        zip(best.objective.parameters.moving, covariance.diagonal().tolist())
    ):
        if (
            scale[k] != 1
            and index not in kernel.facts.delay_parameters
            and not (several and box.power[k] == 1)
        ):
            worst = max(worst, math.sqrt(abs(variance)) / (abs(values[index]) or 1e-300))
    return worst


def lost_to_rounding(descent: Descent[TimeObjective]) -> bool:
    """Whether a stationary likelihood exceeds that of a free start, which only rounding at wild values can do."""
    if descent.objective.initial != STATIONARY or descent.objective.windows:
        return False
    free = descent.objective.but(initial=PREDICTOR)(descent.theta)
    return not free.value < descent.value + 10 * len(free.states)


def aliased(descent: Descent[TimeObjective]) -> bool:
    """Whether evenly sampled data are fitted with a pole beyond the Nyquist frequency."""
    kernel, records = descent.objective.kernel, descent.objective.runs.records
    if kernel.facts.states < 2 or descent.point.status:
        return False
    if not all(record.even or record.ticks is not None for record in records):
        return False
    dt = min(record.dt for record in records)
    F = kernel.continuous(descent.theta, dt).F
    if len(F) == 2:
        (a, b), (c, d) = (F * dt).tolist()
        return -b * c - (a - d) * (a - d) / 4 > math.pi**2
    return bool(np.linalg.eigvals(F).imag.max() * dt > math.pi)
