"""Whether a record is aliased, how its inputs move between samples, and how far up its lines can be trusted."""

import math
from collections.abc import Sequence

import numpy as np

from symgen.initialise.choices import stated_holds
from symgen.kernel.kernel import Kernel
from symgen.lti.lines import Lines, stepped, windowed_power
from symgen.mdb import Record
from symgen.objectives.band_model import Sampling, disturbed

BANDLIMITED = "bandlimited"
# Of the sampling rate. A filter is flat up to the first; up to the second, it still keeps out what would alias.
FLAT, UNALIASED = 0.4, 0.44
CLIFF, CLIFF_WIDTH = 30, 1.3  # a filter's edge: power falls so many times within this ratio of frequencies


def _levels(run: Lines, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Frequencies in cycles per sample, and each row's power in equal cells that begin there."""
    last = (run.samples - 1) // 2
    cells = min(max(last // 8, 1), 64)
    k = np.linspace(1, last, cells * min(last // cells, 64)).astype(int)
    return k[:: len(k) // cells] / run.samples, windowed_power(X, k).reshape(len(X), cells, -1).mean(2)


def roll_off(run: Lines) -> float:
    """The frequency above which some output falls off a cliff and never recovers; infinite if none does."""
    f, levels = _levels(run, run.Y)
    beyond = np.maximum.accumulate(levels[:, ::-1], 1)[:, ::-1]
    for k in np.flatnonzero((f > 0.05) & (f * CLIFF_WIDTH <= f[-1])):
        below = levels[:, f.searchsorted(0.6 * f[k]) : k + 1].min(1)
        depths, later = below[:, None] / beyond, f.searchsorted(f[k] * CLIFF_WIDTH)
        if (depth := depths[depths[:, later].argmax()])[later] > CLIFF:
            brink, foot = f[depth.searchsorted([CLIFF / 10, CLIFF])]
            # A gentle filter starts to droop well before it falls.
            return (brink - (f[1] - f[0]) - 1.5 * max(foot - brink - 0.02, 0)) / run.dt
    return math.inf


def trusted(kernel: Kernel, run: Lines) -> float:
    """The top of the band behind an anti-alias filter. The same filter on inputs and outputs cancels."""
    return min(FLAT / run.dt, roll_off(run)) if disturbed(kernel) else UNALIASED / run.dt


def _filtered(run: Lines) -> bool:
    """Whether the power of the inputs, or else of the outputs, has sunk by the Nyquist frequency."""
    f, levels = _levels(run, run.U if len(run.U) else run.Y)
    passed = levels[:, (f >= 0.25) & (f < FLAT)]
    smooth = 1e-2 * levels.mean(1) * bool(len(run.U))  # a held input keeps more than this
    return bool(passed.size and (levels[:, -1] < np.maximum(0.2 * passed.mean(1), smooth)).all())


def bandlimited(kernel: Kernel, hold: str | None) -> bool:
    """Whether that is given, as opposed to found."""
    return BANDLIMITED in (hold, *stated_holds(kernel, hold))


def samplings(kernel: Kernel, records: Sequence[Record], run: Lines, hold: str | None) -> list[Sampling]:
    """Those that the holds and the inputs' shapes leave open, with the most plausible first."""
    holds = [
        "zoh" if given == "auto" and any(stepped(np.asarray(record.u)[:, k]) for record in records) else given
        for k, given in enumerate(stated_holds(kernel, hold))
    ]

    def assuming(other: str) -> Sampling:
        return Sampling(other != BANDLIMITED, tuple(other if each == "auto" else each for each in holds))

    if bandlimited(kernel, hold):
        return [assuming(BANDLIMITED)]
    if kernel.facts.obstacle and set(stated_holds(kernel, hold) or [hold or "auto"]) == {"auto"}:
        # An improper response has no sum of images, so even steps leave the choice to the likelihood.
        smooth = Sampling(False, (BANDLIMITED,) * len(holds))
        return [assuming("zoh"), smooth] if "zoh" in holds else [smooth, assuming("zoh")]
    if "auto" not in holds and (holds or hold not in (None, "auto")):
        return [assuming("zoh")]
    order = [BANDLIMITED, "foh", "zoh"] if _filtered(run) else ["zoh", "foh", BANDLIMITED]
    return list(dict.fromkeys(map(assuming, order)))


def note(found: Sampling, lead: float) -> str:
    """`lead` is by how many nats the likelihood prefers what was found to the next best."""
    held = {"zoh": "held", "foh": "interpolated"}
    manner = " and ".join(dict.fromkeys(held[hold] for hold in found.holds if hold in held))
    what = "point samples, with aliasing" + f" and with inputs {manner}" * bool(manner)
    why = "as the likelihood shows" if lead > 3 else "though the likelihood can hardly tell; hold= decides it"
    return f"The record was taken as {what if found.aliased else 'anti-aliased and band-limited'}, {why}."
