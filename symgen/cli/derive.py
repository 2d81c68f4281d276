"""symgen derive"""

from typing import Any

import click

from symgen.cli.shared import channel_count, chosen_model, measured_input, model_arguments


@click.command("derive")
@model_arguments
@measured_input
@channel_count
@click.option("--format", "style", type=click.Choice(["text", "latex", "markdown"], False), default="text")
@click.option("--full", is_flag=True, help="List every entry and derivative, even above three states.")
def command(measured: bool, channels: int, style: str, full: bool, **arguments: Any) -> None:
    """Show MODEL's exact discrete form and frequency response, step by step."""
    click.echo(chosen_model(arguments, measured, channels).derive().format(style, full), nl=False)
