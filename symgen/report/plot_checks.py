"""Poles and zeros, the residuals' correlations, and the optimiser's progress."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from symgen.inference.diagnostics import Correlations, correlations
from symgen.report import plot_sweep
from symgen.report.curves import roots as all_roots
from symgen.report.scene import COLOURS, DATA, ERROR, GUIDE, MODEL, Group, Scene, literal

WIDE = 100  # a ratio of sizes from which an axis is logarithmic away from 0


def _roots(axes: Any, scene: Scene) -> None:
    kinds = [
        ("poles", {"marker": "x", "color": MODEL}),
        ("zeros", {"marker": "o", "color": ERROR, "fillstyle": "none"}),
        ("noise poles", {"marker": "+", "color": DATA}),
    ]
    found = list(scene.estimate.roots().values())
    axes.axhline(0, color=GUIDE, linewidth=0.6)
    axes.axvline(0, color=GUIDE, linewidth=0.6)
    for roots, (label, style) in zip(found, kinds):
        if len(roots):
            axes.plot(roots.real, roots.imag, linestyle="none", markeredgewidth=1.4, label=label, **style)
    everything = np.concatenate(found)
    for axis, parts in (("x", everything.real), ("y", everything.imag)):
        sizes = np.abs(parts[parts != 0])
        largest = sizes.max() if len(sizes) else np.abs(everything).max(initial=0) or 1
        low, high = (
            1.25 * min(parts.min(initial=0), -0.15 * largest),
            1.25 * parts.max(initial=0.15 * largest),
        )
        if len(sizes) and largest > WIDE * sizes.min():
            linear = 10 ** np.floor(np.log10(max(sizes.min(), 1e-9 * largest)))
            getattr(axes, f"set_{axis}scale")("symlog", linthresh=linear)
            getattr(axes, f"{axis}axis").get_major_locator().set_params(numticks=4)
            low, high = 3 * parts.min(initial=-linear / 3), 3 * parts.max(initial=linear / 3)
        else:
            axes.locator_params(axis, nbins=4)
        axes.set(**{f"{axis}lim": (low, high)})
    if not everything.imag.any():
        axes.set_yticks([0], ["0"])
    if sum(len(roots) > 0 for roots in found) > 1:
        axes.legend(handletextpad=0.1)
    axes.set(title="Poles and zeros", xlabel=f"real ({scene.per_time('rad')})", ylabel="imaginary")


def _correlations(axes: Any, lags: np.ndarray, curves: dict[str, np.ndarray], bound: float) -> None:
    axes.axhspan(-bound, bound, color=GUIDE, alpha=0.35, linewidth=0)
    axes.axhline(0, color=GUIDE, linewidth=0.6)
    for k, (label, values) in enumerate(curves.items()):
        colour = COLOURS[k % len(COLOURS)]
        axes.plot(
            lags,
            values,
            ".-" if len(curves) > 1 else ".",
            color=colour,
            markersize=4,
            linewidth=0.6,
            label=label,
        )
        if len(curves) == 1:
            axes.vlines(lags, 0, values, color=colour, linewidth=0.7)
    if len(curves) > 1:
        axes.legend(handlelength=1, handletextpad=0.3, fontsize=7)
    axes.locator_params("x", integer=True)
    axes.set_xlabel("lag (samples)")


def _against_inputs(axes: Any, scene: Scene, found: Correlations, cross: np.ndarray) -> None:
    """Of many pairs, those with the strongest correlation."""
    pairs = [(output, index) for output in scene.outputs for index in range(cross.shape[2])]
    pairs = sorted(sorted(pairs, key=lambda pair: -np.abs(cross[:, *pair]).max())[: len(COLOURS)])
    outputs, inputs = ([literal(name, 12) for name in names] for names in scene.origin[1:3])
    curves = {f"{outputs[j]}, " * (len(scene.outputs) > 1) + inputs[k]: cross[:, j, k] for j, k in pairs}
    _correlations(axes, found.cross_lags, curves, found.bound)
    axes.set_title("Residuals against input")


def _convergence(axes: Any, scene: Scene) -> None:
    history = np.array(scene.estimate.history)
    excess = history[:-1] - history[-1]
    if len(steps := np.flatnonzero(np.isfinite(excess) & (excess > 0))):
        axes.semilogy(steps, excess[steps], ".-", color=MODEL)
        axes.set(xlim=(-0.4, len(history) - 0.6), ylim=(excess[steps].min() / 5, excess[steps].max() * 5))
        axes.tick_params(which="minor", labelleft=False)
        axes.locator_params("x", integer=True, nbins=5)
    else:
        axes.text(0.5, 0.5, "the last stage began\nat the optimum", ha="center", va="center", color=DATA)
        axes.set(xticks=[], yticks=[])
    axes.set(title="Convergence", xlabel="iteration", ylabel="nats above the optimum")


def _draw(scene: Scene, figure: Any) -> None:
    row = figure.subplots(1, 2 + bool(scene.replays) * (1 + bool(scene.inputs)))
    _roots(row[0], scene)
    _convergence(row[-1], scene)
    if scene.replays:
        found = correlations(scene.replays)
        curves = {literal(scene.origin.outputs[j], 12): found.auto[1:, j] for j in scene.outputs}
        _correlations(row[1], found.lags[1:], curves, found.bound)
        row[1].set_title("Residual autocorrelation")
        if found.cross is not None:
            _against_inputs(row[2], scene, found, found.cross)


def _draw_by_frequency(scene: Scene, figure: Any) -> None:
    panels = [(plot_sweep.residuals, 2.2)] * bool(scene.lines)
    panels += [(_roots, 1.2)] * bool(len(all_roots(scene.estimate))) + [(_convergence, 1)]
    row = figure.subplots(1, len(panels), squeeze=False, width_ratios=[width for _, width in panels])[0]
    for axes, (draw, _) in zip(row, panels):
        draw(axes, scene)


def groups(scene: Scene) -> Iterator[Group]:
    if scene.by_frequency:
        caption = "If the model is right, about 95% of the residuals lie in the grey band, in no pattern."
        yield Group("Checks", caption * bool(scene.lines), 2.6, partial(_draw_by_frequency, scene))
        return
    caption = "If the model is right, 95% of the one-step residuals' correlations lie in the grey band."
    caption += " At a positive lag the input comes first." * bool(scene.inputs)
    yield Group("Checks", caption * bool(scene.replays), 2.6, partial(_draw, scene))
