"""symgen generate"""

from typing import Any

import click

from symgen.cli.shared import channel_count, chosen_model, measured_input, model_arguments


@click.command("generate")
@model_arguments
@measured_input
@channel_count
@click.option("-o", "--output", "folder", required=True, metavar="FOLDER")
def command(measured: bool, channels: int, folder: str, **arguments: Any) -> None:
    """Write MODEL's kernel as C, with its header and an example."""
    click.echo(chosen_model(arguments, measured, channels).generate(folder))
