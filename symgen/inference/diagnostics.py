"""Checks of a fit, in plain words."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from symgen.inference import line_checks
from symgen.inference.estimate import Estimate
from symgen.inference.snapshot import Excerpt
from symgen.inference.swept import Lines
from symgen.lti.series import critical, lagged, robust_scale, whitened
from symgen.objectives.replay import Replay
from symgen.spec.identifiability import listed
from symgen.spec.inline import whole

FEWEST = 20  # values of an output, below which its residuals are not judged
CHANCE = 0.005  # of a false alarm from each test, over all outputs, inputs and lags
SETTLING = 8  # samples at the start of a run, where the fitted initial state bends coloured residuals
NEAR_NYQUIST = 0.9
UNSEEN = 10  # |pole| * dt, from which a pole dies away between two samples
CANCELLING = 0.05  # the distance from a pole to a zero, over the pole's rate of decay


@dataclass(frozen=True)
class Diagnostic:
    """One thing that speaks against a fit. The manual's page on errors lists the codes."""

    code: str
    message: str

    def __str__(self) -> str:
        return self.message


class Correlations(NamedTuple):
    """Of the one-step residuals. Lags count samples, and at a positive one the input comes first."""

    lags: np.ndarray  # 0, 1, ..
    auto: np.ndarray  # (lags, outputs)
    cross_lags: np.ndarray  # .., -1, 0, 1, ..
    cross: np.ndarray | None  # (cross_lags, outputs, inputs)
    bound: float  # 95% of the correlations of white residuals are smaller


class _Series(NamedTuple):
    """Some records, end to end."""

    residuals: np.ndarray  # (samples, outputs), standardised; NaN if missing
    inputs: np.ndarray  # (samples, inputs), each record's about its mean
    joined: np.ndarray  # whether a sample follows the one before at about the usual interval, once settled


def _series(replays: Sequence[Replay]) -> _Series:
    pieces = []
    for replay in replays:
        record = replay.record
        inputs = np.empty((len(record), 0)) if record.u is None else record.u - record.u.mean(0, dtype=float)
        steps = np.zeros(len(record) - 1) if record.times is None else np.diff(record.times)
        joined = np.append(False, steps < 1.5 * record.dt) & (np.arange(len(record)) > SETTLING)
        pieces.append((replay.residuals(), inputs, joined))
    return _Series(*map(np.concatenate, zip(*pieces)))


def _unit(x: np.ndarray) -> np.ndarray:
    """Each column with a sum of squares of 1, and zeros for NaN."""
    x = np.where(np.isfinite(x), x, 0)
    size = np.sqrt(np.einsum("i...,i...->...", x, x))
    return x / np.where(size > 0, size, 1)


def correlations(replays: Sequence[Replay], lags: int = 25) -> Correlations:
    """The residuals' correlation with their own past and with each input, for up to `lags` samples."""
    series = _series(replays)
    lags = min(whole(lags, "lags", 1, 10**9), len(series.residuals) - 1)
    residuals, inputs = _unit(series.residuals), _unit(series.inputs)
    cross = lagged(residuals[:, :, None], inputs[:, None], lags) if inputs.size else None
    bound = critical(0.05) / math.sqrt(max(np.isfinite(series.residuals).sum(axis=0).min(), 1))
    auto = lagged(residuals, residuals, lags)[lags:]
    return Correlations(np.arange(lags + 1), auto, np.arange(-lags, lags + 1), cross, bound)


def _colour(x: np.ndarray, chance: float, what: str = "samples") -> str | None:
    """The evidence that x is not white: Ljung and Box's test, then lag 1 of ever longer block sums."""
    count, x = len(x), _unit(x)
    lags = np.arange(1, min(20, count // 5) + 1)
    auto = np.array([x[k:] @ x[:-k] for k in lags])
    spread = 2 / (9 * len(lags))  # Wilson and Hilferty's approximation of chi-square
    limit = len(lags) * (1 - spread + critical(2 * chance) * math.sqrt(spread)) ** 3
    worst = int(np.abs(auto).argmax())
    scales = max((count // 16).bit_length(), 1)
    single = critical(chance / (len(lags) + scales))
    if count * (count + 2) * (auto**2 @ (1 / (count - lags))) > limit or auto[worst] ** 2 * count > single**2:
        return (
            f"their correlation is {auto[worst]:.2g} at lag {worst + 1}, "
            f"where chance gives about {1 / math.sqrt(count):.1g}"
        )
    for scale in range(1, scales):
        x = _unit(x[:-1:2] + x[1::2])
        if abs(slow := x[1:] @ x[:-1]) * math.sqrt(len(x)) > single:
            return f"their means over {1 << scale} {what} have a correlation of {slow:.2g} with the next"
    return None


def _outliers(
    fresh: np.ndarray, name: str, chance: float, robust: bool, where: Callable[[int], str]
) -> Iterator[Diagnostic]:
    seen = fresh[fresh != 0]
    if len(seen) < FEWEST:
        return
    size = np.abs(fresh) / robust_scale(seen)
    limit = critical(chance / len(seen), 0.7 * len(seen))
    if len(wild := np.flatnonzero(size > limit)):
        places = 1 + int((np.diff(wild) > 3).sum())  # one outlier also spoils the next predictions
        worst = int(size.argmax())
        first = int(wild[wild >= worst - 3][0])
        cure = (
            "The robust loss kept them, so they look like jumps in the system rather than faulty samples."
            if robust
            else 'If they are faults of measurement, fit with loss="robust" or set them to NaN.'
        )
        yield Diagnostic(
            "outliers",
            f"{name} has outliers in {places} place{'s' * (places > 1)}, the worst {size.max():.3g} standard "
            f"deviations off at {where(first)}. {cure}",
        )


def _against_input(
    fresh: np.ndarray, u: np.ndarray, names: tuple[str, str], chance: float, modelled: bool, white: bool
) -> Iterator[Diagnostic]:
    """`fresh` is white, so each correlation is normal under independence, whatever the input is like."""
    seen, fresh = fresh != 0, _unit(fresh)
    lags, count = min(len(u) // 5, 100), int(seen.sum())
    both = _unit(np.array([u, whitened(u)]).T)
    cross = lagged(fresh[:, None], both, lags)
    if count == len(u):
        scores = np.abs(cross) * math.sqrt(count)
    else:
        scores = np.abs(cross) / np.sqrt(
            np.maximum(lagged(seen[:, None] / count, both**2, lags), 1e-9 / count)
        )
    feedback = False
    # Each product is weighed by its own size, so that the misfit before a few steps cannot pass for feedback.
    for lag, kind in np.argwhere(scores[lags - 1 :: -1][:20] > (limit := critical(chance / 40))):
        products = fresh[: -lag - 1] * both[lag + 1 :, kind]
        if feedback := products.sum() ** 2 > limit**2 * (products @ products):
            cure = (
                "The fit holds only if its disturbance model is right, so check that the residuals are white."
                if modelled
                else 'That biases a fit with no disturbance model: add one, as in disturbance=1 or "input".'
            )
            yield Diagnostic(
                "feedback",
                f"Input {names[1]} follows the residuals of {names[0]} (correlation {products.sum():.2g}, "
                f"{lag + 1} sample{'s' * bool(lag)} later), so the data seem recorded under feedback. {cure}",
            )
            break
    past = scores[lags + feedback :]  # feedback explains lag 0
    if past.max() > critical(chance / past.size):
        lag, kind = np.unravel_index(past.argmax(), past.shape)
        cure = (
            "Try more poles or zeros, a delay or the other hold."
            if lag + feedback
            else "At lag 0 that suggests a direct feedthrough, the other hold, or feedback."
        ) + " A disturbance model may be enough, as it sharpens the estimate." * (not white and not modelled)
        yield Diagnostic(
            "input_correlation",
            f"The residuals of {names[0]} are correlated with input {names[1]}: "
            f"{cross[lags + feedback + lag, kind]:.2g} at lag {lag + feedback}, where chance gives about "
            f"{1 / math.sqrt(count):.1g}. {cure}",
        )


def _exact(estimate: Estimate, excerpts: Sequence[Excerpt]) -> bool:
    """Whether the model reproduces the data so closely that the residuals are only rounding."""
    values = np.concatenate([part.record.y[:: len(part.record) // 500 + 1] for part in excerpts]).astype(
        float
    )
    sizes = np.fmax.reduce(values) - np.fmin.reduce(values)
    deviation = -estimate.loglike / estimate.observations - math.log(2 * math.pi * math.e) / 2
    return bool((sizes > 0).all() and deviation < np.log(1e-9 * sizes).mean())


def _of_residuals(estimate: Estimate, excerpts: Sequence[Excerpt]) -> Iterator[Diagnostic]:
    if _exact(estimate, excerpts):
        return
    replays = [estimate.replay(part.record, part.run, part.lead) for part in excerpts]
    series, first, robust = _series(replays), excerpts[0].record, estimate.settings.get("loss") == "robust"

    def where(row: int) -> str:
        ends = np.cumsum([len(replay.record) for replay in replays])
        part = excerpts[k := int(np.searchsorted(ends, row, "right"))]
        row += part.first + len(part.record) - ends[k]
        return f"sample {row}" + f" of run {part.run}" * (len(estimate.offsets) > 1)

    chance, modelled = CHANCE / first.outputs, estimate.kernel.facts.noises > 0
    cure = (
        "Try more poles or a disturbance model; the system may also be nonlinear."
        if first.inputs
        else "The model misses part of the spectrum, so its errors are unreliable: try more poles or zeros."
    )
    for name, residuals in zip(first.names, series.residuals.T):
        if (seen := np.isfinite(residuals)).sum() < FEWEST or not residuals[seen].any():
            continue
        fresh = np.zeros(len(residuals))
        fresh[seen] = whitened(residuals[seen])
        evidence = _colour(residuals[seen], chance)
        # Coloured residuals are free to jump across a gap.
        judged = fresh * (series.joined & np.roll(seen, 1)) if evidence else np.nan_to_num(residuals)
        yield from _outliers(judged, name, chance, robust, where)
        if evidence:
            yield Diagnostic("not_white", f"The residuals of {name} are not white: {evidence}. {cure}")
        for source, u in zip(first.input_names, series.inputs.T):
            yield from _against_input(fresh, u, (name, source), chance / first.inputs, modelled, not evidence)


def _of_lines(lines: Lines) -> Iterator[Diagnostic]:
    """The residuals of a fit by frequency. A window ties a spectrum's neighbours, so every fourth is judged."""
    chance, cure = (
        CHANCE / len(lines.names),
        "Add what the model lacks there, or leave that part out with band=.",
    )
    uneven, wild = [], []
    for name, measured, model, residuals in zip(lines.names, *(part.T for part in lines[2:])):
        seen = ~np.isnan(residuals)
        if seen.sum() < FEWEST // 2 or np.allclose(measured[seen], model[seen], 1e-9, 0):
            continue
        f, residuals = lines.f[seen], residuals[seen]
        apart = residuals if np.iscomplexobj(residuals) or len(f) < 4 * FEWEST else residuals[::4]
        if evidence := _colour(line_checks.parts(apart[:, None]).T.ravel(), chance, "points"):
            width = max(len(f) // 32, 2)
            sums = abs(np.add.reduceat(residuals, np.arange(0, len(f), width)))
            place = f[min(int(sums.argmax()) * width + width // 2, len(f) - 1)]
            uneven.append((sums.max(), name, f"{evidence}. The misfit is worst near f = {place:.4g}"))
        if (outlying := line_checks.wild(residuals))[0].any() and not evidence:
            size = outlying[1]
            wild.append(
                (size.max(), name, f"{outlying[0].sum()} in all, the worst at f = {f[size.argmax()]:.6g}")
            )
    for code, found, words, advice in (
        ("not_white", uneven, "are correlated from one frequency to the next", cure),
        ("outliers", wild, "have outliers", 'Leave them out with band=, or fit with loss="robust".'),
    ):
        if found:
            _, name, evidence = max(found)
            others = f" (and {len(found) - 1} more)" * (len(found) > 1)
            yield Diagnostic(code, f"The residuals of {name}{others} {words}: {evidence}. {advice}")


def _text(root: complex) -> str:
    return f"{root.real:.4g}" + (f" ± {abs(root.imag):.4g}j" if root.imag else "")


def _all_poles(estimate: Estimate) -> np.ndarray:
    separate = estimate.spec.inputs and estimate.kernel.facts.noises
    return np.append(estimate.poles, estimate.noise_poles) if separate else estimate.poles


def _estimated(estimate: Estimate, pole: complex) -> bool:
    """Whether a pole depends on the free parameters, unlike an integrator or a lag that the user fixed."""
    theta = estimate.theta.copy()
    for k, name in enumerate(estimate.kernel.names):
        theta[k] *= 1 + (name in estimate.names) * 0.01 * math.sqrt(k + 2)
    moved = _all_poles(replace(estimate, theta=theta))
    if estimate.kernel.facts.integrating and abs(pole) <= 1e-7 * np.abs(moved).max():
        return False
    return bool(pole == 0 or np.abs(moved - pole).min() > 1e-7 * abs(pole))


def _of_poles(estimate: Estimate) -> Iterator[Diagnostic]:
    nyquist, duration = math.pi / estimate.dt, 0.0
    for record in estimate.data or ():
        duration = max(duration, len(record) * record.dt if record.times is None else record.times[-1])
        step = record.dt
        if record.times is not None and record.ticks is None:  # the closest samples resolve faster poles
            steps = np.diff(record.times[:10_000])
            step = float(np.sort(steps[steps > 0])[np.count_nonzero(steps) // 10]) if steps.any() else step
        nyquist = max(nyquist, math.pi / step)
    for pole in (pole for pole in dict.fromkeys(_all_poles(estimate).tolist()) if pole.imag >= 0):
        if abs(pole) > NEAR_NYQUIST * nyquist and _estimated(estimate, pole):
            yield Diagnostic(
                "fast_pole",
                f"The pole at {_text(pole)} is at {abs(pole) / nyquist:.3g} times the Nyquist frequency, "
                "so the samples barely show it. Sample faster, or fix or remove it.",
            )
        if duration > 0 and abs(pole) * duration < 1 and _estimated(estimate, pole):
            yield Diagnostic(
                "slow_pole",
                f"The pole at {_text(pole)} is slower than the record, which lasts "
                f"{abs(pole) * duration:.2g} of its time constant. Record for longer, or use an integrator.",
            )


def _cancellations(estimate: Estimate) -> Iterator[Diagnostic]:
    roots = estimate.zeros
    for pole in dict.fromkeys(estimate.poles.tolist()) if len(roots) else ():
        distances = np.abs(roots - pole)
        if pole.imag >= 0 and distances.min() < CANCELLING * abs(pole.real) and _estimated(estimate, pole):
            yield Diagnostic(
                "cancellation",
                f"The pole at {_text(pole)} nearly cancels the zero at {_text(roots[distances.argmin()])}, "
                "so neither is well determined. Try one pole and one zero fewer.",
            )


def runaway(estimate: Estimate) -> str:
    """A sentence, if a pole has left the range that the samples show."""
    if estimate.frequency or (fastest := abs(_all_poles(estimate)).max(initial=0)) * estimate.dt < UNSEEN:
        return ""
    return f" A pole of size {fastest:.3g} is too fast for these samples to show, so a lower order may do."


def _of_optimum(estimate: Estimate) -> Iterator[Diagnostic]:
    if not estimate.converged:
        words = (
            f"The fit did not converge: {estimate.outcome.value}. These are its last values, not estimates."
        )
        yield Diagnostic("not_converged", words + runaway(estimate))
    if names := estimate.undetermined:
        known = [
            f"{name} = {value:.5g} ± {error:.2g}" for name, (value, error) in estimate.combinations.items()
        ]
        shown = names if len(names) <= 8 else [*names[:7], f"{len(names) - 7} more"]
        words = f"These data do not determine {listed(shown)}" + (
            f", only {listed(known[:8])}" if known else ""
        )
        words += ". The other errors hold all the same. To settle it, fix a value, simplify the model or record more"
        words += ', or try criterion="ml".' if estimate.criterion == "ipi" else "."
        yield Diagnostic("undetermined", words + runaway(estimate))


def diagnose(estimate: Estimate) -> list[Diagnostic]:
    """What speaks against the fit. If it holds no data, only the checks that need none are made."""
    if swept := estimate.frequency:
        found = [*_of_optimum(estimate), *(_of_lines(swept.lines()) if swept.lines else ())]
        return found if estimate.kernel.facts.obstacle else [*found, *_cancellations(estimate)]
    residuals = _of_residuals(estimate, estimate.snapshot.excerpts) if estimate.snapshot else ()
    return [*_of_optimum(estimate), *residuals, *_of_poles(estimate), *_cancellations(estimate)]
