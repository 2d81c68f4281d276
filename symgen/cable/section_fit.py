"""The line behind a fitted transfer function."""

import math
from typing import Any

import numpy as np

from symgen.cable.checks import not_negative, positive
from symgen.cable.ladder import ladder_spec
from symgen.cable.line_fit import fit_line
from symgen.cable.measured import MeasuredLine, Propagation, error_factor
from symgen.errors import FitError, SpecError
from symgen.fit import Fit

KINDS = ("lumped", "distributed")
AGREEMENT = 0.01  # how far a fit's loss and phase may lie from the recording's, beyond the noise


def from_fit(fit: Fit, length: float, kind: str, band: tuple[float, float] | None = None) -> MeasuredLine:
    """The line of which `length` metres, open at the far end, were fitted. The gain at DC is taken to be 1.

    Args:
        kind: "lumped" for a circuit of one section or a ladder of them, or "distributed" for a real piece.
        band: the frequencies in hertz that the fit holds for. A lumped fit holds for all. A distributed one
            holds where it agrees with `fit_line` on its own recording; without that, `band` must be given.
    """
    if not isinstance(fit, Fit) or len(fit.spec.outputs) != 1 or len(fit.spec.inputs) > 1:
        raise SpecError("give the fit of a section: a Fit with one output and at most one input")
    if kind not in KINDS:
        raise SpecError(f'kind is "lumped" (a circuit) or "distributed" (a real piece of line), not {kind!r}')
    length = positive(length, "length")
    if kind == "distributed" and band is None:
        return _where_confirmed(fit, length)
    propagation = _lumped(fit, length) if kind == "lumped" else _distributed(fit, length)
    low, high = (0.0, math.inf) if band is None else _limits(band)

    def limited(f: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gamma, errors = propagation(f)
        return np.where((f >= low) & (f <= high), gamma, np.nan), errors

    return MeasuredLine(limited, (low, high))


def _limits(band: Any) -> list[float]:
    limits = not_negative(band, "band")
    if limits.shape != (2,) or limits[0] >= limits[1]:
        raise SpecError(f"band is (lowest, highest) in hertz, not {band!r:.60}")
    return limits.tolist()


def _inverse_response(fit: Fit, f: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """T(0) / T(f) and its errors. Dividing by T(0) ties c0 to a0 in a model that leaves the gain free."""
    curves = fit.response_curves(np.append(0.0, f))
    response, jacobian, free = curves[..., 0], curves[..., 1:], curves.shape[-1] - 1
    if response.ndim > 1 or not 0 < abs(response[0]) < math.inf:
        raise SpecError("a section has one source and a finite gain at DC, but this model does not")
    ratio, slopes = response[0] / response[1:], jacobian / response[:, None]
    return ratio, ratio[:, None] * (slopes[0] - slopes[1:]) @ error_factor(fit.cov)[:free]


def _lumped(fit: Fit, length: float) -> Propagation:
    """In each section (gamma dl)^2 = Z Y = (s^2 + a1 s) / a0, which for a single one is 1/T - 1."""
    poles = fit.poles
    sections = max(len(poles) // 2, 1)
    if fit.spec.equations == ladder_spec(sections, bool(fit.spec.inputs)).equations:
        a0, a1 = fit.params["a0"], fit.params["a1"]
        wn = math.sqrt(a0)
        at_wn = -1 + 1j * a1 / wn
        slopes = {"a0": -at_wn / a0, "a1": 1j / wn}
        changes = np.array([slopes.get(name, 0) for name in fit.names]) @ error_factor(fit.cov)
    elif len(poles) == 2 and not len(fit.zeros) and not fit.kernel.continuous(fit.theta, fit.dt).delays.any():
        wn = math.sqrt(abs(poles.prod())) / 2
        (ratio,), (changes,) = _inverse_response(fit, np.array([wn / (2 * np.pi)]))
        at_wn = ratio - 1
    else:
        raise SpecError(
            "a lumped fit is of a ladder, or has two poles, no zero and no delay, as cable_section"
        )

    def propagation(f: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x = 2 * np.pi * f[:, None] / wn
        gamma = np.sqrt(at_wn.real * x**2 + 1j * at_wn.imag * x)
        errors = (changes.real * x**2 + 1j * changes.imag * x) / (2 * np.where(x > 0, gamma, 1))
        return gamma[:, 0] * sections / length, errors * sections / length

    return propagation


def _distributed(fit: Fit, length: float) -> Propagation:
    """gamma l = arccosh(1/T). Each pole pair below f adds half a turn, which picks the branch."""
    poles = fit.poles

    def propagation(f: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ratio, changes = _inverse_response(fit, f)
        gamma = np.arccosh(ratio)
        lag = np.angle(1 - 2j * np.pi * f[:, None] / poles).sum(axis=1)
        gamma += 2j * np.pi * np.round((lag - gamma.imag) / (2 * np.pi))
        return gamma / length, changes / np.where(gamma == 0, 1, np.sinh(gamma))[:, None] / length

    return propagation


def _where_confirmed(fit: Fit, length: float) -> MeasuredLine:
    if not fit.spec.inputs or not fit.data:
        raise SpecError(
            "a real line's R and L vary with frequency, so a fit holds in one band. With no recorded input "
            "to check it against, give band=(lowest, highest) in hertz"
        )
    fitted, reference = _distributed(fit, length), fit_line(fit.records()[0], length)

    def propagation(f: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (gamma, errors), (seen, noise) = fitted(f), reference.propagation(f)
        gap = gamma - seen
        for part in (np.real, np.imag):
            allowed = AGREEMENT * part(seen) + 2 * np.linalg.norm(part(noise), axis=1)
            gamma = np.where(np.abs(part(gap)) <= allowed, gamma, np.nan)
        # The fit's own errors know nothing of its bias, which the gap measures as well as the noise allows.
        return gamma, np.column_stack([errors, noise, gap])

    grid = np.geomspace(*reference.band, 2000)
    supported = grid[np.isfinite(propagation(grid)[0])]
    if not len(supported):
        raise FitError("the fit agrees with its recording at no frequency; use fit_line for a real line")
    return MeasuredLine(propagation, (float(supported[0]), float(supported[-1])))
