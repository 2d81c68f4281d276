"""What a band's optimum says besides its parameters: the offsets, and the residuals by frequency."""

import math

import numpy as np

from symgen.inference.swept import Lines
from symgen.lti import lines
from symgen.lti.bins import power
from symgen.objectives.band import BandObjective, Regression
from symgen.objectives.band_model import predicted

LOW_LINES = 16


def offsets(objective: BandObjective, theta: np.ndarray, cov: np.ndarray, run: lines.Lines) -> np.ndarray:
    """Their values and standard errors, from the line at 0. The next few lines show the ends and the noise there."""
    kernel, count = objective.kernel, min(LOW_LINES + objective.kernel.facts.states, (run.samples + 1) // 2)
    f = np.maximum(np.arange(count), 1e-9) / run.duration
    model = predicted(kernel, theta, objective.box.free, f, run.dt, objective.sampling)
    driven = (model.response * run.U[:, :count]).sum(2) / math.sqrt(run.samples)
    rest, result = run.Y[:, :count] / math.sqrt(run.samples) - driven[0], []
    for k, values in enumerate(rest):
        ends = (
            model.motion.dynamic.T @ model.motion.value[k] * model.phase
            if model.motion and len(run.U)
            else []
        )
        regressors = np.array([f < 0.5 / run.duration, *ends], complex).view(float).T
        inverse = np.linalg.pinv(regressors / (np.linalg.norm(regressors, axis=0) + 1e-300), 1e-4)[0]
        left = values.view(float) - regressors @ np.linalg.lstsq(regressors, values.view(float), 1e-8)[0]
        slopes = np.ascontiguousarray(driven[1:, k]).view(float) @ inverse
        variance = 2 * np.mean(left[2:10] ** 2) * (inverse @ inverse) + slopes @ cov @ slopes
        result.append((inverse @ values.view(float), math.sqrt(abs(variance))))
    return np.array(result)


def _responses(run: Regression) -> tuple[np.ndarray, ...]:
    rows, variances = run.rows, run.covariance.diagonal().real.T[:, None]
    U = np.array([rows.spread(np.ones(len(rows.nodes)), k) for k in range(len(rows.run.U))])
    cross, excitation = rows.total(run.plain_errors() * U.conj()), rows.total(power(U))
    excitation = np.where(excitation > 1e-20 * excitation.max(), excitation, np.nan)
    model = rows.mean(run.model.response[0])
    return model + cross / excitation, model, cross / np.sqrt(excitation * variances)


def _densities(run: Regression) -> tuple[np.ndarray, ...]:
    """The cube root makes a mean of few squares nearly normal (Wilson and Hilferty)."""
    rows, variances, freedom = run.rows, run.covariance.diagonal().real.T, np.maximum(run.freedom(), 0.1)
    ratios, model = (
        rows.total(power(run.plain_errors()[:, 0])) / freedom / variances,
        2 * rows.run.dt * variances,
    )
    averages = rows.counts
    return model * ratios, model, 3 * np.sqrt(averages) * (np.cbrt(ratios) - 1 + 1 / (9 * averages))


@np.errstate(all="ignore")
def by_frequency(objective: BandObjective, theta: np.ndarray, names: list[str]) -> Lines:
    """A point for each line or bin, without the records' ends. A response includes any hold."""
    runs = [objective.regression(part, theta, []) for part in objective.parts]
    f = np.concatenate([run.rows.f for run in runs])
    parts = zip(*map(_responses if objective.sampling.holds else _densities, runs))
    columns = (np.concatenate(part, -1).reshape(len(names), -1).T[f.argsort()] for part in parts)
    return Lines(np.sort(f), names, *columns)
