"""symgen generate"""

from pathlib import Path
from typing import Any

import click

from symgen.cli.outputs import force_option
from symgen.cli.shared import channel_count, chosen_model, measured_input, model_arguments


@click.command("generate")
@model_arguments
@measured_input
@channel_count
@click.option("-o", "--output", "folder", required=True, metavar="FOLDER")
@force_option
def command(measured: bool, channels: int, folder: str, force: bool, **arguments: Any) -> None:
    """Write MODEL's kernels as C, with their headers and an example."""
    from symgen.export.kernel_files import write_kernel
    from symgen.symbolic.derivation import Derivation

    click.echo(
        write_kernel(Derivation(chosen_model(arguments, measured, channels).spec), Path(folder), force)
    )
