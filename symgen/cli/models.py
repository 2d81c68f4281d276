"""symgen models"""

import click

from symgen.spec.files import catalogue, read_spec


@click.command("models")
def command() -> None:
    """List the catalogue of model families."""
    for spec in map(read_spec, catalogue()):
        click.echo(f"{spec.name:22}{spec.description}")
        parameters = (p.name if p.fixed is None else f"{p.name} = {p.fixed:g}" for p in spec.parameters)
        click.echo(f"{'':22}parameters: {', '.join(parameters)}")
    click.echo(f"{'tf':22}Any transfer function, with --poles N --zeros M; alone, `fit` chooses the orders")
    click.echo(f"{'modal':22}A sum of damped modes on one or more channels, with --modes N")
