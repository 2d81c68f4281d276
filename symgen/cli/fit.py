"""symgen fit"""

import json
import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import click

import symgen
from symgen.cli.outputs import claim, force_option, is_kind, same_file
from symgen.cli.reading import Data, file_options, take_reading, together
from symgen.cli.shared import (
    MODEL_OPTIONS,
    assignments,
    chosen_model,
    hold_option,
    model_arguments_but_hold,
    named_model,
    spec_files,
    stacked,
)
from symgen.errors import DataError, SpecError
from symgen.files import replacing
from symgen.fit import Fit
from symgen.fitting.options import CHOICES
from symgen.mdb.reader import data_files, read
from symgen.model import Model
from symgen.spec.files import CATALOGUE


def _span(text: str) -> tuple[float | None, float | None]:
    low, high = (float(end) if end.strip() else None for end in text.split(":"))
    return low, high


def _bands(_: click.Context, __: click.Parameter, words: tuple[str, ...]) -> list[tuple[float, float]] | None:
    try:
        spans = list(map(_span, words))
    except ValueError:
        raise click.BadParameter("give two frequencies as LOW:HIGH; an empty side is open") from None
    return [(low or 0.0, math.inf if high is None else high) for low, high in spans] or None


def _bounds(_: click.Context, __: click.Parameter, words: tuple[str, ...]) -> dict[str, Any]:
    bounds = {}
    for word in words:
        name, _equals, span = word.partition("=")
        try:
            bounds[name.strip()] = _span(span)
        except ValueError:
            raise click.BadParameter(f"{word!r} is not NAME=MIN:MAX") from None
    return bounds


def _choice(name: str, words: str) -> Any:
    return click.option(f"--{name}", type=click.Choice(CHOICES[name], False), help=words)


_fit_options = stacked(
    click.option("--start", multiple=True, metavar="NAME=VALUE", callback=assignments, help="A hint."),
    click.option(
        "--fix", "fixed", multiple=True, metavar="NAME=VALUE", callback=assignments, help="Or NAME=free."
    ),
    click.option("--bound", "bounds", multiple=True, metavar="NAME=MIN:MAX", callback=_bounds),
    click.option(
        "--band", multiple=True, metavar="LOW:HIGH", callback=_bands, help="Fit only these frequencies."
    ),
    _choice("criterion", "By default IPI in its own setting, and ML elsewhere."),
    _choice("optimizer", "[gauss-newton]"),
    _choice("initial", "How the record starts [auto]."),
    _choice("windows", "For IPI [sliding]."),
    click.option("--horizon", type=int, help="For IPI: the samples in a window."),
    click.option("--loss", metavar="squared|robust", help="Robust withstands outliers."),
    click.option("--no-offset", is_flag=True, help="Fit no constant offset."),
    click.option("--tol", type=float, help="Stop when a step promises fewer nats."),
    click.option("--max-iter", type=int),
    click.option("--threads", type=int),
)


@contextmanager
def _progress() -> Iterator[Any]:
    """A count of passes that appears on a terminal once a fit has taken a second."""
    if not sys.stderr.isatty():
        yield None
        return
    from tqdm import tqdm

    with tqdm(desc="fitting", unit=" passes", delay=1, leave=False) as bar:
        yield lambda _: bar.update()


def _paths(files: tuple[str, ...]) -> list[Path]:
    named = [
        CATALOGUE / "sunspots.csv" if name == "sunspots" and not Path(name).exists() else name
        for name in files
    ]
    return [path for name in named for path in data_files(name)]


def _model_for(given: dict[str, Any], path: Path, reading: dict[str, Any]) -> tuple[Model, Data | None]:
    """The model, and the first file's data if it can be read.

    Unless columns are chosen, those named like the model's signals serve (`reading` gains them), and a file
    with a column named u, or a frequency response, gives a formula its measured input.
    """
    model = chosen_model(given, False) if named_model(given["model"]) else None
    if model:
        names: dict[str, Any] = {
            "y": list(model.spec.outputs),
            "u": [entry.name for entry in model.spec.inputs] or None,
        }
        with suppress(DataError):
            record = read(path, **names | reading)
            reading |= names | reading
            return model, record
    try:
        first = read(path, **reading)
    except DataError:  # it is reported when the file's turn comes
        first = None
    measured = bool(reading.keys() & {"u", "real", "magnitude", "response"}) or bool(first and first.inputs)
    return model or chosen_model(
        given, measured, first.outputs if first else len(reading.get("y", "y"))
    ), first


def _each(
    model: Any, paths: list[Path], reading: dict[str, Any], as_json: bool, table: str | None, **options: Any
) -> None:
    fits = symgen.fit_many(model, paths, read=reading, **options)
    if as_json:
        rows = [
            fit.to_dict() if isinstance(fit, Fit) else {"converged": False, "error": str(fit)} for fit in fits
        ]
        click.echo(
            json.dumps(
                {"fits": [{"file": str(path)} | row for path, row in zip(paths, rows)]}, allow_nan=False
            )
        )
    if table or not as_json:
        fits.to_csv(table or sys.stdout)
    if mixed := fits.mixed_units:
        click.echo(f"Warning: each fit is in its own file's units, and these differ: {mixed}", err=True)
    failed = [(path, fit) for path, fit in zip(paths, fits) if not isinstance(fit, Fit)]
    for path, error in failed:
        click.echo(f"Error: {path}: {str(error).removeprefix(f'{path}: ')}", err=True)
    if failed:
        sys.exit(2 if all(isinstance(error, ValueError) for _, error in failed) else 1)


@click.command("fit")
@model_arguments_but_hold
@hold_option(*CHOICES["hold"])
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@file_options
@_fit_options
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object and nothing else.")
@click.option("--save", metavar="FIT.json", help="Save the fit; with --each, the table as CSV.")
@click.option("--report", metavar="FILE.html", help="Write a page with plots and the derivation.")
@click.option("--plot", metavar="FILE.png", help="Write the plots as one picture.")
@click.option("--each", is_flag=True, help="Fit the files one by one, not together, and print a CSV table.")
@click.option("--scheduler", metavar="ADDRESS", help="With --each: a Dask scheduler to run on.")
@force_option
def command(
    files: tuple[str, ...],
    as_json: bool,
    save: str | None,
    report: str | None,
    plot: str | None,
    each: bool,
    no_offset: bool,
    force: bool,
    **given: Any,
) -> None:
    """Fit MODEL to recordings, frequency responses or spectra. `tf` alone chooses the orders.

    A FILE may be a folder, or `sunspots` for the yearly sunspot numbers that ship with symgen.
    """
    reading = take_reading(given)
    paths = _paths(files)
    if each and save and is_kind(save, "batch table"):  # a folder or *.csv takes in the last run's table
        paths = [path for path in paths if not same_file(path, save)] or paths
    outputs = {"batch table" if each else "saved fit": save, "report": report, "plot": plot}
    claim(outputs, [*paths, *spec_files(given["model"])], force)
    if (given["scheduler"] and not each) or ((report or plot) and each):
        raise SpecError("--scheduler needs --each, and --report cannot go with it, nor can --plot")
    if plot and Path(plot).suffix.lower() != ".png":
        raise SpecError(f"--plot writes a PNG, so {plot} must end in .png")
    model: Any
    first = None
    if given["model"] == "tf" and given["poles"] is None:
        if any(given[name] is not None and given[name] is not False for name in MODEL_OPTIONS):
            raise SpecError("give --poles too, or no orders at all to have them chosen")
        model = symgen.identify
        given = {name: value for name, value in given.items() if name not in ("model", "delay")}
    else:
        model, first = _model_for(given, paths[0], reading)
    options = {name: value for name, value in given.items() if value not in (None, {})}
    options |= {"offset": False} if no_offset else {}
    if each:
        _each(model, paths, reading, as_json, save, **options)
        return
    runs = together(paths, first, reading)
    with _progress() as progress:
        fit = getattr(model, "fit", model)(runs, **options, progress=progress)
    if save:
        fit.save(save)
    click.echo(json.dumps(fit.to_dict(), allow_nan=False) if as_json else fit.summary())
    if report:
        fit.report(report)
    if plot:
        with replacing(plot) as file:
            fit.plot().savefig(file, format="png", dpi=150, metadata={"Software": "symgen"})
