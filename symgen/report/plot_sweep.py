"""A model against a measurement by frequency: Bode and Nyquist plots, spectra and residuals."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from symgen.report.curves import DOTS, curve, log_limits, phase_band, phase_near
from symgen.report.scene import COLOURS, DATA, GUIDE, MODEL, Group, Scene, legend, literal

FEW = 4  # entries of a response that each get a row; more are drawn as matrices
MARGIN = 1.3
PALE = "#909090"  # for data so dense that they would hide the model


class Entry(NamedTuple):
    """One output's spectrum, or its response to one input."""

    column: int
    output: str
    input: str
    name: str  # as a label


def _entries(scene: Scene) -> list[Entry]:
    outputs, inputs = scene.origin.outputs, scene.origin.inputs if len(scene.inputs) > 1 else [""]
    return [
        Entry(
            j * len(inputs) + k,
            outputs[j],
            scene.origin.inputs[k] if scene.inputs else "",
            " / ".join(literal(name, 14 if inputs[1:] else 24) for name in (outputs[j], inputs[k]) if name),
        )
        for j in scene.outputs
        for k in scene.inputs or [0]
    ]


def _dots(axes: Any, x: np.ndarray, y: np.ndarray, colour: str = DATA, label: str = "data") -> None:
    """The more there are, the smaller and paler, and the narrower the axes, the smaller."""
    size = np.interp(np.log10(len(x)), [2, 3, 5], [5, 3, 1]) * (0.6 if len(axes.figure.axes) > 12 else 1)
    style = DOTS | {"markersize": size + 1, "markeredgewidth": 0, "rasterized": len(x) > 5000}
    colour = PALE if colour == DATA and len(x) > 1500 else colour
    axes.plot(x, y, color=colour, label=label, alpha=0.5 if len(x) > 5000 else None, **style)


def _legend(axes: Any, **options: Any) -> None:
    legend(axes, **options)
    for handle in axes.get_legend().legend_handles:
        handle.set(markersize=7, alpha=1)


def _unit(scene: Scene, entry: Entry) -> str:
    unit = scene.origin.units.get(entry.output)
    return f" ({literal(unit, 16)})" if unit else ""


def _size(axes: Any, scene: Scene, entry: Entry) -> None:
    """A magnitude or a density."""
    curves, lines = scene.curves, scene.lines
    value, *band = (abs(a[:, entry.column]) for a in (curves.value, curves.low, curves.high))
    shown = [value]
    if lines:
        _dots(axes, lines.f, measured := abs(lines.measured[:, entry.column]))
        shown.append(measured[lines.f > 0])
        if (shown[1] > 0).any():  # the depth of a notch that the data do not reach is of no interest
            shown[0] = np.maximum(value, shown[1][shown[1] > 0].min() / 10)
    curve(axes, curves.f, value, band, MODEL, "model, 95%", curves.scale)
    log_limits(axes, *shown, margin=MARGIN)
    axes.set_ylabel(("magnitude" if scene.inputs else "power density") + _unit(scene, entry))


def _phase(axes: Any, scene: Scene, entry: Entry) -> None:
    curves, lines = scene.curves, scene.lines
    value, high, angle = (a[:, entry.column] for a in (curves.value, curves.high, curves.angle))
    shown = [angle]
    if lines and (drawn := np.isfinite(angle)).any():
        near = np.interp(lines.f, curves.f[drawn], angle[drawn])
        shown.append(phase_near(lines.measured[:, entry.column], near))
        _dots(axes, lines.f, shown[1])
    curve(axes, curves.f, angle, phase_band(angle, value, high), MODEL, "model, 95%", curves.scale)
    if np.isfinite(angles := np.concatenate(shown)).any():
        low, top = np.nanmin(angles), np.nanmax(angles)
        axes.set_ylim(low - (room := max(0.08 * (top - low), 1)), top + room)
        if top - low > 90:
            step = 45 * 2 ** np.ceil(np.log2((top - low) / 225))
            axes.set_yticks(step * np.arange(np.ceil((low - room) / step), (top + room) / step))
    axes.set_ylabel("phase (degrees)")


def _impedance(scene: Scene, entry: Entry) -> bool:
    """By its unit or its names; without those, a passive response from a model with a resistance."""
    if unit := scene.origin.units.get(entry.output):
        return bool(re.fullmatch(r".?(ohms?|ω)([ *·.]?c?m.{0,2})?|.?v/.?a", unit, re.IGNORECASE))
    if re.fullmatch(r"(Z\d*|[Ii]mpedance) .*|v\d* i\d*", f"{entry.output} {entry.input}"):
        return True
    resistive = any(re.fullmatch(r"R_?\w{0,3}", name) for name in scene.estimate.kernel.names)
    return resistive and not (scene.curves.value[:, entry.column].real < 0).any()


def _nyquist(axes: Any, scene: Scene, entry: Entry) -> None:
    sign, value = -1 if _impedance(scene, entry) else 1, scene.curves.value[:, entry.column]
    if scene.lines:
        measured = scene.lines.measured[:, entry.column]
        _dots(axes, measured.real, sign * measured.imag)
        if largest := np.fmax.reduce(abs(measured), initial=0):  # a spike between lines would hide the data
            value = np.where(abs(value) > 10 * largest, np.nan, value)
    axes.plot(value.real, sign * value.imag, color=MODEL, linewidth=1, zorder=3)
    axes.set_aspect("equal", adjustable="datalim")
    axes.grid(color=GUIDE, linewidth=0.4, alpha=0.5)
    axes.locator_params(nbins=4)
    unit = _unit(scene, entry)
    axes.set(xlabel=f"Re{unit}", ylabel=f"{'-' * (sign < 0)}Im{unit}")


def _frequency_axis(axes: Any, scene: Scene, labelled: bool = True) -> None:
    axes.tick_params(which="minor", labelbottom=False)
    axes.tick_params(labelbottom=labelled)
    axes.xaxis.get_offset_text().set_visible(labelled)
    axes.set_xlabel(f"frequency ({scene.per_time('cycles')})" * labelled)


def _rows(scene: Scene, entries: list[Entry], figure: Any) -> None:
    """For each entry a Bode plot, with the Nyquist plot beside it."""
    cells = figure.add_gridspec(
        2 * len(entries), 2, width_ratios=[1.8, 1], height_ratios=[3, 2] * len(entries)
    )
    for k, entry in enumerate(entries):
        gain = figure.add_subplot(cells[2 * k, 0])
        phase = figure.add_subplot(cells[2 * k + 1, 0], sharex=gain)
        plane = figure.add_subplot(cells[2 * k : 2 * k + 2, 1])
        for axes, draw in ((gain, _size), (phase, _phase), (plane, _nyquist)):
            draw(axes, scene, entry)
        gain.set_title(f"Response of {entry.name}")
        _frequency_axis(gain, scene, False)
        _frequency_axis(phase, scene)
        plane.set_title("Nyquist plot")
        figure.align_ylabels([gain, phase])
        if not k:
            _legend(gain)


def _matrix(
    scene: Scene, entries: list[Entry], title: str, draw: Callable[[Any, Scene, Entry], None], figure: Any
) -> None:
    """A row for each output and a column for each input. Several spectra fill two columns."""
    columns = len(scene.inputs) if len(scene.inputs) > 1 else min(len(entries), 2)
    grid = figure.subplots(-(-len(entries) // columns), columns, squeeze=False)
    for k, (axes, entry) in enumerate(zip(grid.flat, entries)):
        draw(axes, scene, entry)
        lowest = k + columns >= len(entries)
        axes.set_title(f"{title} {entry.name}")
        if k % columns:
            axes.set_ylabel("")
        if not lowest:
            axes.set_xlabel("")
        if draw is not _nyquist:
            _frequency_axis(axes, scene, lowest)
        if columns > 2:
            axes.tick_params(which="both", labelsize=7.5)
            if draw is not _size or np.ptp(np.log10(axes.get_ylim())) > 2:
                axes.minorticks_off()
    for axes in grid.flat[len(entries) :]:
        axes.set_axis_off()
    if not scene.inputs:
        _legend(grid[0, 0])


def residuals(axes: Any, scene: Scene) -> None:
    """Complex ones are drawn as two parts, each of unit variance."""
    assert scene.lines
    f, entries = scene.lines.f, _entries(scene)
    values = scene.lines.residuals[:, [entry.column for entry in entries]].T
    parts = np.sqrt(2) * np.array([values.real, values.imag]) if np.iscomplexobj(values) else values[None]
    if 1 < len(entries) <= len(COLOURS):
        series = [(entry.name, parts[:, k]) for k, entry in enumerate(entries)]
    else:
        series = list(zip(("real", "imaginary"), parts))
    axes.axhspan(-2, 2, color=GUIDE, alpha=0.35, linewidth=0)
    for (label, rows), colour in zip(series, COLOURS):
        _dots(axes, np.tile(f, len(rows)), rows.ravel(), colour, label)
    if len(series) > 1:
        _legend(axes, ncols=2, handletextpad=0, columnspacing=0.4, fontsize=7)
    axes.set(xscale=scene.curves.scale, xlim=scene.curves.f[[0, -1]], title="Standardised residuals")
    _frequency_axis(axes, scene)


def groups(scene: Scene) -> Iterator[Group]:
    entries = _entries(scene)
    caption = "Lines are the model, with a 95% band at each frequency."
    caption += " Dots are the data." * bool(scene.lines)
    if not scene.inputs:
        height = 0.8 + 2.6 * ((len(entries) + 1) // 2)
        yield Group("Spectrum", caption, height, partial(_matrix, scene, entries, "Spectrum of", _size))
    elif len(entries) <= FEW:
        height = 1.3 + 2.8 * len(entries)
        yield Group("Frequency response", caption, height, partial(_rows, scene, entries))
    else:
        height = 0.5 + 1.5 * len(entries) / max(len(scene.inputs), 2)
        for title, draw in (("Magnitude", _size), ("Phase", _phase), ("Nyquist", _nyquist)):
            words = "The axes of each plot have one scale." if draw is _nyquist else caption
            yield Group(title, words, height, partial(_matrix, scene, entries, title, draw))
