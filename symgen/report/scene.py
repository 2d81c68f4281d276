"""What the plots share: the fit, the part of the data that is drawn, and a style."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from symgen.errors import SpecError, suggest
from symgen.inference.estimate import Estimate
from symgen.inference.swept import Lines
from symgen.objectives.replay import Replay
from symgen.report.findings import Origin, simulated
from symgen.report.layout import printable
from symgen.report.sweep import Curves, curves_of

MOST_SIGNALS = 4  # outputs, or inputs, that are drawn unless others are asked for
DATA, MODEL, ERROR, GUIDE = "#4d4d4d", "#0072b2", "#d55e00", "#b0b0b0"
COLOURS = (MODEL, ERROR, "#009e73", "#cc79a7")
STYLE = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-3, 5),
    "axes.formatter.offset_threshold": 6,
    "legend.fontsize": 8,
    "legend.edgecolor": "none",
    "lines.linewidth": 1.2,
    "text.usetex": False,
    "text.parse_math": True,
}


class Group(NamedTuple):
    """Plots that belong together. `draw` fills a figure that is `height` inches tall."""

    title: str
    caption: str
    height: float
    draw: Callable[[Any], None]


def literal(text: str, most: int = 40) -> str:
    """A user's text as a label that Matplotlib neither typesets nor leaves out of a legend."""
    text = printable(text if len(text) <= most else text[: most - 3] + "...").replace("$", r"\$")
    return " " + text if text.startswith("_") else text


def legend(axes: Any, **options: Any) -> None:
    """Above the axes, where it hides no data."""
    if labels := axes.get_legend_handles_labels()[1]:
        place = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0, "ncols": len(labels)}
        axes.legend(**place | {"columnspacing": 1, "handlelength": 1.4, "handletextpad": 0.4} | options)


@dataclass(frozen=True)
class Scene:
    estimate: Estimate  # with the interval and the offsets of the runs that are drawn
    origin: Origin
    replays: list[Replay]  # the head of each run; none for a fit without data
    samples: int  # in the whole records
    outputs: list[int]
    lines: Lines | None = None  # in place of the replays, for data by frequency

    @property
    def by_frequency(self) -> bool:
        return not self.replays and bool(self.lines or self.estimate.frequency)

    @cached_property
    def curves(self) -> Curves:
        return curves_of(self.estimate, self.lines)

    @cached_property
    def simulations(self) -> list[np.ndarray]:
        return [simulated(replay) for replay in self.replays]

    @property
    def inputs(self) -> range:
        return range(min(len(self.origin.inputs), MOST_SIGNALS))

    def label(self, name: str) -> str:
        unit = self.origin.units.get(name)
        return literal(name, 24) + (f" ({literal(unit, 12)})" if unit else "")

    def per_time(self, what: str) -> str:
        """Such as "cycles per day"."""
        text = f"{what} per {literal(self.origin.time_unit) or 'unit of time'}"
        return {"cycles per s": "Hz", "rad per s": "rad/s"}.get(text, text)


def _chosen(names: list[str], outputs: Any) -> list[int]:
    if outputs is None:
        return list(range(min(len(names), MOST_SIGNALS)))
    wanted = list(outputs) if isinstance(outputs, (list, tuple, range)) and outputs else [outputs]
    for entry in wanted:
        if entry not in (*names, *range(len(names))):
            raise SpecError(f"unknown output {entry!r}; give a number from 0, or {suggest(entry, names)}")
    return [names.index(entry) if isinstance(entry, str) else int(entry) for entry in wanted]


def scene_of(
    estimate: Estimate,
    names: Origin,
    replays: list[Replay],
    samples: int,
    outputs: Any,
    lines: Lines | None = None,
) -> Scene:
    if replays:  # an estimate of just these runs
        offsets = [replay.theta[len(estimate.kernel.names) :] for replay in replays[1:]]
        estimate = replace(
            estimate, dt=replays[0].record.dt, theta=np.concatenate([replays[0].theta, *offsets])
        )
    return Scene(estimate, names, replays, samples, _chosen(names.outputs, outputs), lines)
