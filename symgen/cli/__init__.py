"""The command line. Each command is the `command` of the module with its name, loaded only when it runs."""

import importlib
import sys
from typing import Any

import click

from symgen.errors import BuildError, FitError, SymgenError
from symgen.version import VERSION

COMMANDS = ("models", "derive", "generate", "simulate", "fit", "export", "track", "cable")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        return importlib.import_module(f"symgen.cli.{name}").command if name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (SymgenError, OSError, MemoryError) as error:
            click.echo(f"Error: {error or 'out of memory'}", err=True)
            sys.exit(1 if isinstance(error, (FitError, BuildError)) else 2)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, prog_name="symgen")
def main() -> None:
    """Identify continuous-time transfer functions from measured data.

    MODEL is a catalogue name, a .toml file, a formula in s, or `tf` with --poles and --zeros.
    The exit status is 0 when done, 1 if a fit failed and 2 for bad input.
    """
