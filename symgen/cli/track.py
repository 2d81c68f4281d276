"""symgen track"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import click
import numpy as np

from symgen.cli.shared import MODEL_OPTIONS, assignments, chosen_model, column_options, model_arguments
from symgen.errors import DataError, SpecError
from symgen.fit import Fit, load_fit
from symgen.mdb import Record, pipe
from symgen.mdb.reader import read_record
from symgen.mdb.record import numbered
from symgen.mdb.runs import converted
from symgen.model import Model
from symgen.online.tracker import Tracker
from symgen.report.findings import record_units
from symgen.spec.schema import Spec

Chunk = tuple[np.ndarray, np.ndarray | None]


def _from_file(spec: Spec, path: str, reading: dict[str, Any], fit: Fit | None) -> Record:
    """Where nothing else is chosen, the model's own names and the fit's interval serve."""
    names: dict[str, Any] = {"y": list(spec.outputs), "u": [entry.name for entry in spec.inputs]}
    timings: list[dict[str, Any]] = [{}]
    if fit and "t" not in reading and not (fit.frequency and fit.frequency.kind == "response"):
        timings.append({"dt": fit.dt})
    *attempts, last = (columns | timing | reading for timing in timings for columns in (names, {}))
    for attempt in attempts:
        with suppress(DataError):
            return read_record(path, **attempt)
    return read_record(path, **last)


def _places(spec: Spec, names: Sequence[str]) -> list[int]:
    """Where the outputs and inputs are, among the columns of a stream for which none were chosen."""
    own = [*spec.outputs, *(entry.name for entry in spec.inputs)]
    for wanted in own, [*numbered("y", len(spec.outputs)), *numbered("u", len(spec.inputs))]:
        if set(wanted) <= set(names):
            return [names.index(name) for name in wanted]
    signals = [k for k, name in enumerate(names) if name.lower() not in ("t", "time")]
    if len(signals) != 1 or len(own) != 1:
        raise DataError(f"choose with --y and --u among the columns of standard input: {', '.join(names)}")
    return signals


def _from_pipe(spec: Spec, reading: dict[str, Any]) -> Iterator[Chunk]:
    y, u = reading.get("y", ()), reading.get("u", ())
    if (y or u) and (len(y), len(u)) != (len(spec.outputs), len(spec.inputs)):
        raise DataError(f"the model needs {len(spec.outputs)} --y and {len(spec.inputs)} --u")
    for rows in pipe.stream([*y, *u] or None, missing=reading.get("missing")):
        values = rows.values if y else rows.values[:, _places(spec, rows.names)]
        yield values[:, : len(spec.outputs)], values[:, len(spec.outputs) :] if spec.inputs else None


def _follow(tracker: Tracker, chunks: Iterable[Chunk], stride: int, origin: float) -> None:
    """Print a row after every `stride` samples, and after the last."""
    names = [*tracker.names, *tracker.kernel.derived_names]

    def report() -> None:
        params, time = tracker.params, origin + (tracker.samples - 1) * tracker.settings.dt
        if tracker.samples <= stride:
            click.echo(",".join(["samples", "t", *names]))
        click.echo(f"{tracker.samples},{time:.15g}," + ",".join(f"{params[name]:.10g}" for name in names))

    for y, u in chunks:
        first = 0
        while first < len(y):
            part = slice(first, first + stride - tracker.samples % stride)
            tracker.update(y[part], None if u is None else u[part])
            first = part.stop
            if not tracker.samples % stride:
                report()
    if not tracker.samples:
        raise DataError("standard input holds no samples")
    if tracker.samples % stride:
        report()


@click.command("track")
@model_arguments
@click.argument("path", metavar="[FILE]", default="-")
@column_options
@click.option("--start", multiple=True, metavar="NAME=VALUE", callback=assignments, help="A starting value.")
@click.option(
    "--fix", "fixed", multiple=True, metavar="NAME=VALUE", callback=assignments, help="Or NAME=free."
)
@click.option("--forgetting", type=float, default=1.0, help="1 - 1/N remembers N samples [1: all of them].")
@click.option("--criterion", type=click.Choice(["ipi", "ml"], False), help="As for a fit.")
@click.option("--optimizer", type=click.Choice(["gauss-newton", "gradient"], False), help="[gauss-newton]")
@click.option("--every", type=int, help="Samples between moves of the parameters.")
@click.option("--stride", type=click.IntRange(1), default=1000, help="Samples between printed rows [1000].")
def command(path: str, start: dict[str, float], stride: int, **given: Any) -> None:
    """Follow MODEL's parameters through FILE, or standard input, and print them as CSV.

    MODEL may be a saved FIT.json, which is then the start. Otherwise give each parameter with --start.
    """
    reading = {key: given.pop(key) for key in ("y", "u", "t", "dt", "missing")}
    reading = {key: value for key, value in reading.items() if value not in (None, ())}
    options = {key: given.pop(key) for key in ("fixed", "forgetting", "criterion", "optimizer", "every")}
    fit = load_fit(given["model"]) if given["model"].lower().endswith(".json") else None
    if fit and (start or any(given[key] not in (None, False) for key in MODEL_OPTIONS)):
        raise SpecError("a saved fit brings its own model and start; --fix can still set a value")
    if fit:
        fit.require_filter("the tracker")
    model = Model(fit.spec) if fit else chosen_model(given, "u" in reading, max(1, len(reading.get("y", ()))))
    chunks: Iterable[Chunk]
    if path == "-":
        if "t" in reading:
            raise DataError("standard input must be evenly sampled: give its interval with --dt, not --t")
        chunks, dt, origin = _from_pipe(model.spec, reading), reading.get("dt"), 0.0
    else:
        record = _from_file(model.spec, path, reading, fit)
        if fit and (record.outputs, record.inputs) == (len(fit.spec.outputs), len(fit.spec.inputs)):
            record = converted(record, record_units(fit, fit.findings.origin), path, "the fit")
        if not record.even:
            raise DataError(f"{path} is unevenly sampled, which the tracker cannot follow")
        chunks, dt, origin = [(record.y, record.u)], record.dt, record.t0
    _follow(model.tracker(fit or start, dt, hold=given["hold"], **options), chunks, stride, origin)
