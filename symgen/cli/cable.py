"""symgen cable"""

from typing import Any

import click
import numpy as np

from symgen.cable import fit_line
from symgen.cli.reading import file_options, take_reading
from symgen.mdb.reader import read

UNITS = {"loss": "dB/km", "R": "ohm/m", "L": "H/m", "G": "S/m", "C": "F/m"}
ROWS = 12


@click.command("cable")
@click.argument("path", metavar="FILE")
@click.option("--length", type=float, required=True, help="Of the measured piece, in metres.")
@click.option(
    "--at", type=float, multiple=True, metavar="HZ", help="A frequency to report [across the band]."
)
@click.option("--capacitance", type=float, metavar="F/m", help="With an open end, this gives R and L.")
@click.option(
    "--reference", type=float, metavar="OHMS", help="The ports' impedance, if the file states none."
)
@click.option("--symbol", type=int, help="The samples in a multisine's period or a DMT symbol.")
@click.option("--prefix", type=int, default=0, help="The samples in the cyclic prefix before each symbol.")
@file_options
def command(path: str, length: float, at: tuple[float, ...], capacitance: float | None, **given: Any) -> None:
    """A line's loss, R, L, G and C by frequency, as CSV with the half-widths of 95% bands.

    FILE holds the S parameters of a piece as a two-port; or the voltage at its open far end and that at its
    near end, as a response or as a record in time.
    """
    line = fit_line(read(path, **take_reading(given)), length, **given)
    f = np.array(at) if at else (grid := np.geomspace(*line.band, ROWS))[line.supports(grid)]
    results = {"loss": line.attenuation(f)}
    if capacitance is not None:
        results |= line.elements(f, C=capacitance)
    elif line.shunt:
        results |= line.elements(f)
    else:
        click.echo("An open end does not show R and L alone: give --capacitance for them.", err=True)
    click.echo(",".join(["f (Hz)", *(f"{name} ({UNITS[name]}),{name} +-" for name in results)]))
    for row, frequency in enumerate(f):
        cells = (f"{value[row]:.6g},{high[row] - value[row]:.2g}" for value, _, high in results.values())
        click.echo(",".join([f"{frequency:.6g}", *cells]))
