"""The model's response and spectrum with their bands, over estimates from the data."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from symgen.inference.estimate import Estimate
from symgen.objectives.replay import Replay
from symgen.report import spectra
from symgen.report.curves import DOTS, curve, log_limits, phase_band, phase_near, roots, with_resonances
from symgen.report.scene import COLOURS, DATA, ERROR, MODEL, Group, Scene, legend, literal

DRAWS = 40  # simulations behind the expected periodogram of scattered samples


def _grid(scene: Scene) -> np.ndarray:
    """From the length of the record to the Nyquist frequency, closer around each resonance."""
    estimate = scene.estimate
    spans = [np.ptp(replay.record.t) for replay in scene.replays]
    span = max(spans, default=estimate.samples / len(estimate.offsets) * estimate.dt)
    low, high = 1 / max(span, 20 * estimate.dt), 0.5 / estimate.dt
    found = roots(estimate)
    if len(corners := np.abs(found[found != 0]) / (2 * np.pi)) and not estimate.kernel.facts.integrating:
        low = min(max(low, corners.min() / 50), high / 100) if low < high / 100 else low
    return with_resonances(np.geomspace(low, high, 400), found)


def _unexplained(scene: Scene, output: int) -> list[np.ndarray]:
    """By run, the output less its simulation; the whole output where the model has no input."""
    return [
        replay.record.y[:, output] - (scene.simulations[run][:, output] if scene.inputs else 0.0)
        for run, replay in enumerate(scene.replays)
    ]


def _expected(estimate: Estimate, replay: Replay, output: int) -> np.ndarray:
    """Draws of the model's noise at a record's own times."""
    mean = replay.simulate() if estimate.spec.inputs else 0
    return np.transpose([(replay.simulate(True, seed) - mean)[:, output] for seed in range(DRAWS)])


def _measured_spectrum(axes: Any, scene: Scene, output: int) -> spectra.Points | None:
    """Scattered samples leak power between frequencies, so then the model is also drawn as they see it."""
    series, estimate = _unexplained(scene, output), scene.estimate
    parts = [
        values[rows]
        for replay, values in zip(scene.replays, series)
        for rows in spectra.stretches(replay.record, values, estimate.dt)
    ]
    counts = [int(np.isfinite(values).sum()) for values in series]
    long = [part for part in parts if len(part) >= min(256, max(counts) / 3)]
    if long and sum(map(len, long)) >= sum(counts) / 3:
        return spectra.periodogram(long, estimate.dt)
    if max(counts, default=0) < spectra.SHORTEST:
        return None
    replay, values = scene.replays[run := int(np.argmax(counts))], series[run]
    rows = np.flatnonzero(np.isfinite(values))[: spectra.SCATTERED_ROWS]
    if not np.ptp(t := replay.record.t[rows]):
        return None
    head = estimate.replay(replay.record[: rows[-1] + 1], run, 0)
    columns = np.column_stack([values[rows], _expected(estimate, head, output)[rows]])
    f, power, _ = spectra.scattered(t, columns, estimate.dt)
    axes.plot(f, power[:, 1:].mean(axis=1), "--", color=ERROR, linewidth=1, label="model at these times")
    return spectra.Points(f, power[:, 0])


def _spectrum(axes: Any, scene: Scene, f: np.ndarray, output: int) -> None:
    estimate, name = scene.estimate, scene.origin.outputs[output]
    value, *band = (
        a.reshape(len(f), -1)[:, output] for a in (estimate.spectrum(f), *estimate.spectrum_band(f))
    )
    shown = [value]
    if points := _measured_spectrum(axes, scene, output):
        axes.plot(points.f, points.values, color=DATA, label="data", **DOTS)
        shown.append(points.values[points.f >= f[0]])
    curve(axes, f, value, band, MODEL, "model, 95%")
    log_limits(axes, *shown)
    axes.set_title(f"{'Noise in' if scene.inputs else 'Spectrum of'} {literal(name, 24)}")
    axes.set_ylabel("power density")


def _measured_response(scene: Scene, output: int) -> spectra.Points | None:
    """The model plus the response that is left in its error, which leaks far less than the output's own."""
    estimate, parts = scene.estimate, []
    for replay, values in zip(scene.replays, _unexplained(scene, output)):
        record, seen = replay.record, np.isfinite(values)
        if (
            record.u is None
            or seen.sum() < spectra.SHORTEST
            or abs(record.dt / estimate.dt - 1) > spectra.JITTER
        ):
            continue
        t = record.t - record.t0
        even = np.arange(min(round(t[-1] / estimate.dt) + 1, 4 * len(t))) * estimate.dt
        inputs = np.transpose([np.interp(even, t, u) for u in record.u.T])
        if len(even) >= max(spectra.SHORTEST, 8 * record.inputs):
            parts.append((np.interp(even, t[seen], values[seen]), inputs))
    if not parts:
        return None
    f, rest, errors = spectra.transfer(parts, estimate.dt, list(estimate.holds.values()))
    model = estimate.frequency_response(f).reshape(len(f), -1, len(estimate.holds))[:, output]
    clear = errors < 0.3 * np.maximum(np.abs(model), np.abs(model + rest) / 4)
    return spectra.Points(f, np.where(clear, model + rest, np.nan))


def _bode(gain: Any, phase: Any, scene: Scene, f: np.ndarray, output: int) -> None:
    estimate, points, shown = scene.estimate, _measured_response(scene, output), []
    system = estimate.system
    curves = [
        a.reshape(len(f), -1, len(estimate.holds))[:, output]
        for a in (estimate.frequency_response(f), *estimate.response_band(f))
    ]
    for index in (index for index in scene.inputs if curves[0][:, index].any()):
        value, low, high = (a[:, index] for a in curves)
        colour, alone = COLOURS[index], len(scene.inputs) == 1
        curve(gain, f, abs(value), (abs(low), abs(high)), colour, literal(scene.origin.inputs[index], 12))
        # A delay may turn the phase faster than the grid follows, so it is unwrapped without it.
        lag = 2 * np.pi * f * system.delays[0][system.gather[:, index] > 0].max()
        angle = np.degrees(np.unwrap(np.angle(value * np.exp(1j * lag))) - lag)
        curve(phase, f, angle, phase_band(angle, value, high), colour, "model, 95%" if alone else "")
        shown.append(abs(value))
        if points:
            measured = points.values[:, index]
            turned = phase_near(measured, np.interp(points.f, f, angle))
            gain.plot(points.f, abs(measured), color=DATA if alone else colour, **DOTS)
            phase.plot(points.f, turned, color=DATA if alone else colour, **DOTS)
            shown.append(abs(measured))
    if shown:
        log_limits(gain, *shown)
    name = literal(scene.origin.outputs[output], 20)
    gain.set(title=f"Gain to {name}", ylabel="ratio")
    phase.set(title="Phase", ylabel="degrees")
    if len(scene.inputs) > 1 and shown:
        gain.legend(title="from", title_fontsize=8)


def _draw(scene: Scene, shape: tuple[int, int], figure: Any) -> None:
    f, grid = _grid(scene), figure.subplots(*shape, squeeze=False)
    for k, output in enumerate(scene.outputs):
        if scene.inputs:
            _bode(grid[k, 0], grid[k, 1], scene, f, output)
        _spectrum(grid[k, 2] if scene.inputs else grid.flat[k], scene, f, output)
    if scene.inputs:
        grid[0, 2].legend()
    else:
        legend(grid[0, 0]) if grid.size == 1 else grid[0, 0].legend()
        for axes in grid.flat[len(scene.outputs) :]:
            axes.set_axis_off()
    for axes in grid.flat:
        axes.tick_params(which="minor", labelbottom=False)
    for axes in grid[-1]:
        axes.set_xlabel(f"frequency ({scene.per_time('cycles')})")


def groups(scene: Scene) -> Iterator[Group]:
    count, caption = len(scene.outputs), "Lines are the model, with a 95% band at each frequency."
    if scene.replays:
        caption += " Dots are estimates from the data in narrow bands"
        caption += (
            "; those of the response are left out where the input is too weak." if scene.inputs else "."
        )
        if not all(replay.objective.runs.regular for replay in scene.replays):
            caption += " Gaps and uneven times move power between frequencies; a dashed line allows for that."
    shape = (count, 3) if scene.inputs else ((count + 1) // 2, min(count, 2))
    title = "Frequency response and noise" if scene.inputs else "Spectrum"
    yield Group(title, caption, 2.3 * shape[0] + 0.5, partial(_draw, scene, shape))
