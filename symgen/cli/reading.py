"""The options of `symgen fit` that say how to read its files, and the reading of them."""

import inspect
from pathlib import Path
from typing import Any

import click

from symgen.cli.shared import column_options, stacked
from symgen.errors import DataError
from symgen.mdb import MDB, FrequencyResponse, Record, Spectrum
from symgen.mdb.reader import read
from symgen.mdb.units import factor

Data = Record | FrequencyResponse | Spectrum

_FREQUENCY_COLUMNS = {
    "real": "A response's real part.",
    "imag": "Its imaginary part.",
    "magnitude": "A response's magnitude.",
    "phase": "Its phase.",
    "response": "A response, as complex numbers.",
    "std": "A response's standard deviation.",
    "density": "A spectrum's density.",
}
_UNITS = {
    "f": "Hz|kHz|rad/s|...",
    "magnitude": "dB|linear",
    "phase": "deg|rad",
    "density": "power|amplitude|dB",
}

file_options = stacked(
    column_options,
    click.option("--yerr", multiple=True, metavar="COL", help="Each sample's standard deviation."),
    click.option("--from", "t_from", metavar="TIME", help="Use samples from this time on."),
    click.option("--to", "t_to", metavar="TIME", help="Use samples up to this time."),
    click.option("--f", metavar="COL", help="The frequencies of a response or a spectrum."),
    *(
        click.option(f"--{name}", multiple=True, metavar="COL", help=words)
        for name, words in _FREQUENCY_COLUMNS.items()
    ),
    click.option("--averages", type=float, help="The number of averages in a spectrum."),
    *(
        click.option(f"--{name}-unit", metavar=units, help="If the file leaves it open.")
        for name, units in _UNITS.items()
    ),
    click.option(
        "--sheet", help="A workbook's sheet, a .lvm segment, an LTspice step or a kind of UFF data."
    ),
    click.option("--skip", type=int, help="Lines to pass over before looking for the table."),
    click.option(
        "--decimal", type=click.Choice([".", ","]), help="The decimal mark, if the file leaves it open."
    ),
    click.option("--date-format", metavar="FORMAT", help="As for strptime, if the file leaves it open."),
    click.option("--encoding", help="Of text that is not UTF-8."),
)


def take_reading(given: dict[str, Any]) -> dict[str, Any]:
    """Take the options of `read` out of a command's arguments."""
    names = list(inspect.signature(read).parameters)[1:]
    return {
        name: list(x) if isinstance(x, tuple) else x
        for name in names
        if (x := given.pop(name)) not in (None, ())
    }


def together(paths: list[Path], first: Data | None, reading: dict[str, Any]) -> MDB | Data | list[Data]:
    """The files as the data of one fit. `first` is the first file's, if that is read already."""
    first = first or read(paths[0], **reading)
    if isinstance(first, Record):
        return MDB([first, *paths[1:]], **reading)
    sweeps = [first, *(read(path, **reading) for path in paths[1:])]
    stated: dict[int, str] = {}
    for path, sweep in zip(paths, sweeps):
        if type(sweep) is not type(first):
            kinds = f"{type(sweep).__name__}, but {paths[0]} a {type(first).__name__}"
            raise DataError(f"{path} holds a {kinds}; fit them apart, with --each")
        for place, unit in enumerate([sweep.time_unit, *map(sweep.units.get, sweep.names)]):
            if unit and factor(unit, stated.setdefault(place, unit)) != 1:
                raise DataError(f"{path} is in {unit}, but an earlier file in {stated[place]}; convert one")
    return sweeps if paths[1:] else first
