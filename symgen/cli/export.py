"""symgen export"""

from pathlib import Path
from typing import Any

import click

from symgen.cli.outputs import force_option, same_file
from symgen.errors import SpecError
from symgen.export import export
from symgen.fit import load_fit


@click.command("export")
@click.argument("path", metavar="FIT.json")
@click.option("-o", "--output", "folder", required=True, metavar="FOLDER")
@click.option("--name", help="Of the files and the C functions [the model's].")
@click.option(
    "--precision", type=click.Choice(["double", "float"], False), default="double", show_default=True
)
@click.option("--dt", type=float, help="The interval at which the filter will run [the fit's].")
@click.option("--tracker", is_flag=True, help="Add the online adaptive filter, which needs GCC or Clang.")
@click.option("--forgetting", type=float, help="With --tracker: 1 - 1/N remembers N samples [1].")
@click.option("--every", type=int, help="With --tracker: samples between moves of the parameters.")
@force_option
def command(path: str, folder: str, **options: Any) -> None:
    """Write a saved fit's Kalman filter as C, with a self-test that `make check` runs."""
    sources = (file for pattern in ("*.[ch]", "*.mk") for file in Path(folder).expanduser().glob(pattern))
    if any(same_file(path, file) for file in sources):
        raise SpecError(f"{path} is named like a file of the export; it will not be overwritten")
    for written in export(load_fit(path), folder, **options):
        click.echo(written)
