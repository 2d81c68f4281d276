"""The data against the model, in time."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from symgen.lti.series import deviations
from symgen.mdb import Record
from symgen.objectives.replay import Replay
from symgen.report.scene import COLOURS, DATA, ERROR, GUIDE, MODEL, Group, Scene, legend, literal

SPARSE = 400  # samples that can be told apart across the page
DETAIL = 120  # samples in the close-up
BUCKETS = 1200


class Trace(NamedTuple):
    """The runs end to end, with a row of NaN between them."""

    t: np.ndarray
    y: np.ndarray
    model: np.ndarray
    margin: np.ndarray  # of a one-step prediction, at 95%; NaN for a simulation
    yerr: np.ndarray
    u: np.ndarray

    @property
    def sparse(self) -> bool:
        return np.isfinite(self.y).any(axis=1).sum() <= SPARSE and len(self.t) <= 2 * BUCKETS


def _simulates(scene: Scene) -> bool:
    """Whether the simulation means anything: there is an input, and the response to it does not run away."""
    return bool(scene.inputs) and all(
        np.isfinite(model).all() and np.ptp(model) <= 100 * np.ptp(np.nan_to_num(replay.record.y * 1.0))
        for replay, model in zip(scene.replays, scene.simulations)
    )


def _filled(scene: Scene, run: int) -> Replay:
    """A run with missing samples put into its gaps, so that the prediction is drawn there as it is."""
    record = scene.replays[run].record
    if record.even or record.inputs or scene.samples > SPARSE or not np.ptp(t := record.t - record.t0):
        return scene.replays[run]
    extra = np.setdiff1d(np.linspace(0, t[-1], SPARSE * 2 // len(scene.replays) + 2), t)
    rows = np.searchsorted(t, extra)
    y = np.insert(record.y.astype(float), rows, np.nan, axis=0)
    yerr = None if record.yerr is None else np.insert(record.yerr, rows, 0, axis=0)
    filled = Record(y, t=np.insert(t, rows, extra), yerr=yerr)
    filled.t0 = record.t0
    return scene.estimate.replay(filled, run)


def _trace(scene: Scene, simulate: bool) -> Trace:
    pieces, end = [], 0.0
    for run in range(len(scene.replays)):
        replay = _filled(scene, run)
        record = replay.record
        blank = np.full(record.y.shape, np.nan)
        if simulate:
            model, margin = scene.simulations[run], blank
        else:
            model, std, _ = replay.estimate(1)
            margin = deviations(0.95) * std
        t = record.t if len(scene.replays) == 1 else record.t - record.t0 + end
        end = t[-1] + record.dt
        yerr, u = blank if record.yerr is None else record.yerr, blank if record.u is None else record.u
        columns = t, record.y, model, margin, yerr, u
        pieces += [[np.full((1, *a.shape[1:]), np.nan) for a in columns], columns]
    return Trace(*(np.concatenate(parts)[1:] for parts in zip(*pieces)))


def _line(axes: Any, t: np.ndarray, values: np.ndarray, **style: Any) -> None:
    """A long series is drawn by its extremes in each bucket, so that no spike is lost."""
    if len(t) > 2 * BUCKETS:
        edges = np.linspace(0, len(t), BUCKETS, endpoint=False).astype(int)
        low, high = (end.reduceat(values, edges) for end in (np.fmin, np.fmax))
        style.pop("drawstyle", None)
        axes.fill_between(np.fmin.reduceat(t, edges), low, high, **style)
    else:
        axes.plot(t, values, **style)


def _compare(axes: Any, trace: Trace, output: int, name: str) -> None:
    t, (y, model, margin, yerr) = trace.t, (a[:, output] for a in trace[1:5])
    if not trace.sparse:
        _line(axes, t, y, color=DATA, linewidth=0.7, label="data")
        _line(axes, t, model, color=MODEL, linewidth=0.9, alpha=0.8, label=name)
        return
    errors = None if np.isnan(yerr).all() else np.where(np.isnan(y), 0, np.nan_to_num(yerr))
    axes.errorbar(t, y, errors, fmt=".", color=DATA, markersize=4, elinewidth=0.6, label="data", zorder=3)
    axes.plot(t, model, color=MODEL, label=name)
    if np.isfinite(margin).any():
        axes.fill_between(
            t, model - margin, model + margin, color=MODEL, alpha=0.18, linewidth=0, label="95%"
        )


def _liveliest(trace: Trace, output: int) -> slice:
    """A short stretch around the model's largest move after the start-up."""
    moves = np.nan_to_num(np.abs(np.diff(trace.model[:, output])))
    moves[:10] = moves[np.isnan(trace.y[1:, output])] = 0
    first = min(max(int(moves.argmax()) - DETAIL // 3, 0), len(trace.t) - DETAIL)
    return slice(first, first + DETAIL)


def _inputs(axes: Any, scene: Scene, trace: Trace, index: int) -> None:
    held = list(scene.estimate.holds.values())[index] == "zoh"
    style = {"color": COLOURS[2], "linewidth": 0.8, "drawstyle": "steps-post" if held else "default"}
    _line(axes, trace.t, trace.u[:, index], **style)


def _draw(scene: Scene, simulate: bool, heights: list[float], figure: Any) -> None:
    trace, name = _trace(scene, simulate), "simulation" if simulate else "one-step prediction"
    views = [trace]
    if not trace.sparse:
        rows = _liveliest(trace, scene.outputs[0])
        views.append(Trace(*(a[rows] for a in trace)))
    grid = figure.subplots(
        len(heights), len(views), sharex="col", squeeze=False, height_ratios=heights,
        width_ratios=[2.3, 1][: len(views)],
    )  # fmt: skip
    unit = f" ({literal(scene.origin.time_unit)})" if scene.origin.time_unit else ""
    for column, view in zip(grid.T, views):
        for k, output in enumerate(scene.outputs):
            _compare(column[2 * k], view, output, name)
            errors = (view.y - view.model)[:, output]
            column[2 * k + 1].axhline(0, color=GUIDE, linewidth=0.6)
            marks = {"marker": ".", "markersize": 3, "linestyle": "none"} if view.sparse else {}
            _line(column[2 * k + 1], view.t, errors, color=ERROR, linewidth=0.7, **marks)
        for index in scene.inputs:
            _inputs(column[2 * len(scene.outputs) + index], scene, view, index)
        column[-1].set_xlabel(f"time{unit}" + ", runs end to end" * (len(scene.replays) > 1))
        column[-1].locator_params("x", nbins=8 if view is trace else 4)
    labels = [
        text for output in scene.outputs for text in (scene.label(scene.origin.outputs[output]), "error")
    ]
    labels += [literal(scene.origin.inputs[index], 12) for index in scene.inputs]
    for axes, label in zip(grid[:, 0], labels):
        axes.set_ylabel(label)
        axes.margins(x=0.01)
        for gap in np.flatnonzero(np.isnan(trace.t)):
            axes.axvline(trace.t[gap + 1], color=GUIDE, linewidth=0.8)
    shown = sum(replay.first + len(replay.record) for replay in scene.replays)
    part = f": first {shown} of {scene.samples} samples" * (shown < scene.samples)
    grid[0, 0].set_title(f"Data and model{part}")
    legend(grid[0, 0])
    figure.align_ylabels(grid[:, 0])
    if len(views) > 1:
        grid[0, 1].set_title("Close-up")
        grid[0, 0].axvspan(np.nanmin(views[1].t), np.nanmax(views[1].t), color=GUIDE, alpha=0.3, linewidth=0)


def groups(scene: Scene) -> Iterator[Group]:
    if not scene.replays:
        return
    simulate = _simulates(scene)
    heights = [1.9 if len(scene.outputs) == 1 else 1.2, 0.6] * len(scene.outputs) + [0.6] * len(scene.inputs)
    caption = (
        "The simulation uses only the input and the initial state."
        if simulate
        else "Each prediction uses the samples before it."
    )
    yield Group("Data and model", caption, sum(heights) + 0.9, partial(_draw, scene, simulate, heights))
