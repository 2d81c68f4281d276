"""The search for the structure of measured responses: add poles while they pay, then drop what does not.

Structures compare by BIC. Where the residuals stay correlated along frequency they hold less evidence than
their number, and the price of a parameter rises by their colour, as in the quasi-likelihood BIC.
"""

import math
from collections.abc import Iterator

import numpy as np

from symgen.lti.fractions import HIGHEST_POWER, Fractions
from symgen.selection.proposals import arrival, at_peaks, relocated, skimmed, worth
from symgen.selection.trials import Fitter, Trial

EFFORT = 400_000  # over coefficients times frequencies, how many neighbours of a structure are fitted
FEW_POINTS = 2000  # a search on more than twice as many starts from one on so many
FAILED = 0.03  # of the data's power: what a model that plainly fails leaves unexplained
INSISTING = 5.0  # nats by which an unstable model must win


def _tries(fitter: Fitter, fractions: Fractions) -> int:
    return min(max(EFFORT // (fractions.size * fitter.H.size), 2), 10)


def _grown(fitter: Fitter, trial: Trial, stable: bool, most: int) -> list[Trial]:
    """Add pairs where the residuals peak, move all poles, and skim off the idle ones, until that stops paying."""
    path, least, wasted, idle = [trial], trial.score(), 0, False
    while wasted < (8 if trial.colour > 1 else 4) and (room := most - trial.fractions.order) > 0:
        fractions = trial.fractions
        pairs = min(1 + min(fractions.order // 6, 1 if idle else most), room // 2)
        poles = at_peaks(fitter.s, trial.residuals, max(pairs, 1))
        larger = fractions.with_poles([*fractions.poles, *(poles if pairs else [-abs(poles[0])])])
        if fitter.penalty(larger) == math.inf:
            break
        path.append(trial := fitter.refined(relocated(trial.responses, larger, stable), trial.responses, 3))
        smaller = skimmed(trial.responses, trial.fractions)
        if idle := smaller.order < larger.order and smaller.size > 0:
            path.append(fitter.refined(smaller, trial.responses, 3))
        best, wasted = min(path[-2:], key=Trial.score), wasted + larger.order - fractions.order
        if best.score() < least - fitter.price * len(fitter.H):
            trial, least = best, best.score()
            wasted = min(larger.order - best.fractions.order, 4 * (best.colour > 1))
    return path


def _neighbours(trial: Trial, count: int) -> Iterator[Fractions]:
    """With less of the `count` least useful poles, with something else for one outside the band, or other terms."""
    fractions, responses = trial.fractions, trial.responses
    # Within an octave, 1/s is much like -s.
    integrating = 0 < 2 * responses.s[0].imag < responses.highest and (trial.colour == 1 or count > 2)
    powers, allowed = set(fractions.powers), range(-HIGHEST_POWER * int(integrating), HIGHEST_POWER + 1)

    def changed(poles: list[complex], powers: set[int]) -> Fractions:
        return fractions.with_poles(poles)._replace(powers=tuple(p for p in allowed if p in powers))

    ranking = np.argsort(worth(responses, fractions))
    for rank, section in enumerate(ranking):
        own = np.arange(len(ranking)) == section
        others, poles = fractions.only(~own).poles.tolist(), fractions.only(own).poles.tolist()
        pair, above = section >= len(fractions.rates), abs(poles[0]) > responses.highest
        if rank < count:
            yield changed(others, powers)
            yield from (changed([*others, math.copysign(abs(p), p.real)], powers) for p in poles * int(pair))
        if above or abs(poles[0]) < responses.lowest:
            unused = [power for power in ((0, 1, 2) if above else (-1, -2)) if power not in powers]
            yield from (
                changed(others, powers | set(unused[: k + 1])) for k in range(min(len(unused), 1 + pair))
            )
        if above and (rank < count or fractions.delay is not None):
            yield changed(others, powers)._replace(delay=(fractions.delay or 0) + 1 / abs(poles[0]))
    swaps = [{old, new} for old in powers for new in allowed if new not in powers and count > 2]
    for change in [{power} for power in allowed] + [powers] * (len(powers) > 1) + swaps:
        yield fractions._replace(powers=tuple(sorted(powers ^ change)))
    yield changed([*fractions.poles, -2 * responses.highest], powers - {max(powers | {0})})
    if fractions.delay is not None:
        yield fractions._replace(delay=None)


def _pruned(fitter: Fitter, best: Trial, stable: bool, colour: float) -> Trial:
    """Move to a better neighbour for as long as there is one."""
    while True:
        best = fitter.settled(best, colour)
        responses, count = best.responses, _tries(fitter, best.fractions)
        options = [each for each in _neighbours(best, count) if fitter.penalty(each) < math.inf]
        promised = [fitter.foreseen(each, responses) + colour * fitter.penalty(each) for each in options]
        excess = np.array(promised) - best.value - colour * best.penalty
        for rank, k in enumerate(np.argsort(excess)[:count]):
            # One step foresees well what a further term gains, and only roughly what the loss of one costs.
            fractions, larger = options[k], options[k].size > best.fractions.size
            if excess[k] > (fitter.price if larger else fitter.count / 2 if rank >= 2 else math.inf):
                continue
            if count > 2 and fractions.delay is None and fractions.order != best.fractions.order:
                fractions = relocated(responses, fractions, stable)
            rival = best.score(colour) - colour * fitter.penalty(fractions)
            trial = fitter.refined(fractions, responses, 32, colour, rival)
            # A pole at 0 is not stable, and stands in too easily for a slow one if structure is left.
            standing_in = trial.fractions.integrators > best.fractions.integrators and trial.colour > 1
            if trial.score(colour) < best.score(colour) - fitter.tol and not standing_in:
                best = trial
                break
        else:
            return best


def _chosen(fitter: Fitter, path: list[Trial], stable: bool) -> Trial:
    """Prune the best of a path, at the price that the colour of the outcome's own residuals sets.

    If the limit on poles ended the growth, that colour only shows the want of more, and is ignored.
    """
    best, colour = min(path, key=Trial.score), 1.0
    cut_short = best.fractions.order >= max(trial.fractions.order for trial in path) - 2 >= 0
    while True:
        while not cut_short and best.colour > 1.2 * colour:
            colour = best.colour
            if (smaller := skimmed(best.responses, best.fractions, colour)).size:
                path.append(fitter.refined(smaller, best.responses, 3, colour))
            best = min(path, key=lambda trial: trial.score(colour))
        path.append(best := _pruned(fitter, best, stable, colour))
        if cut_short or best.colour <= 1.2 * colour:
            return best


def _margin(fitter: Fitter, best: Trial, other: Trial) -> float:
    """The nats by which `other` must win.

    Unstable poles can fit any ripple that is not causal, as a calibration leaves. So unless they make a much
    simpler model, or the stable one plainly fails, they must halve the errors, and again for each further pair.
    """
    if other.fractions.stable:
        return 0.0
    plain, more = fitter.plain, other.fractions.order - best.fractions.order
    failed = plain.at(best.fractions) > plain.value(FAILED * np.vdot(plain.weighted, plain.weighted).real)
    if failed or (other.fractions.order <= 0.6 * best.fractions.order and other.colour == 1):
        return INSISTING
    return fitter.count * math.log(2) * max(more / 2, 1)


def _challenged(fitter: Fitter, best: Trial, delays: list[float | None], stable: bool) -> Trial:
    """The better of `best` and what grows from nothing with one of these delays."""
    most = fitter.most if best.colour > 1 and not stable else best.fractions.order + 2 + 8 * (best.colour > 1)
    paths = [_grown(fitter, fitter.constant(delay), stable, min(most, fitter.most)) for delay in delays]
    path = min(paths, key=lambda path: min(map(Trial.score, path)))
    if min(map(Trial.score, path)) > best.score() + best.penalty + 4 * fitter.price:
        return best
    other = _chosen(fitter, path, stable)
    colour, margin = min(best.colour, other.colour), _margin(fitter, best, other)
    return other if other.score(colour) + margin < best.score(colour) else best


def _may_be_unstable(fitter: Fitter, best: Trial) -> bool:
    """An unstable pole leaves structure, or takes many stable ones to mimic, or shows once poles are set free."""
    if best.value < best.responses.value(0) + fitter.count:  # all is explained
        return False
    if (best.colour > 1 or best.fractions.order > 10) and _tries(fitter, best.fractions) > 2:
        return True
    free = relocated(best.responses, best.fractions, False, 2)
    gain = best.value - best.responses.at(free)
    return not free.stable and bool(gain > 0.1 * fitter.count * (best.colour > 1))


def search(fitter: Fitter) -> Trial:
    """The best structure, fitted. `fitter.trials` receives all that were tried."""
    if (step := len(fitter.s) // FEW_POINTS) > 1 and (thinned := fitter.thinned(step)):
        rough = search(thinned).fractions
        start = fitter.settled(fitter.refined(rough, fitter.plain, 0))
        return _chosen(fitter, _grown(fitter, start, rough.stable, fitter.most), rough.stable)
    best = _chosen(fitter, _grown(fitter, fitter.constant(), True, fitter.most), True)
    span, order = fitter.plain.span, best.fractions.order
    # A delay does the work of a pole for every three radians. The peak may lie a few radians after it.
    if (turn := arrival(fitter.s, fitter.H) * span) > (
        0.3 if _tries(fitter, best.fractions) > 2 else order / 3
    ):
        turns = [turn - less for less in (0, 3, 6) if turn > less]
        best = _challenged(fitter, best, [each / span for each in turns], True)
    if _may_be_unstable(fitter, best):
        delays = {None, best.fractions.delay, turn / span if turn > 3 else None}
        best = _challenged(fitter, best, sorted(delays, key=lambda delay: delay or 0), False)
    return best
