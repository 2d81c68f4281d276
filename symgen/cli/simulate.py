"""symgen simulate"""

from typing import Any

import click
import numpy as np

from symgen.cli.outputs import claim, force_option
from symgen.cli.shared import (
    assignments,
    channel_count,
    chosen_model,
    measured_input,
    model_arguments,
    spec_files,
)
from symgen.mdb.writer import writer
from symgen.spec.inline import whole


@click.command("simulate")
@model_arguments
@measured_input
@channel_count
@click.option(
    "--set", "theta", multiple=True, metavar="NAME=VALUE", callback=assignments, help="A parameter's value."
)
@click.argument("more", nargs=-1, metavar="[NAME=VALUE]...", callback=assignments)
@click.option("--dt", type=float, required=True, help="The sampling interval.")
@click.option("--samples", type=float, required=True)
@click.option("--seed", type=click.IntRange(0))
@click.option("-o", "--output", "path", required=True, metavar="FILE", help="A .csv, .npy or .npz file.")
@force_option
def command(
    measured: bool, channels: int, theta: dict[str, float], more: dict[str, float], dt: float, samples: float,
    seed: int | None, path: str, force: bool, **arguments: Any,
) -> None:  # fmt: skip
    """Draw a record from MODEL. Each measured input switches at random between -1 and 1."""
    claim({"simulated record": path}, spec_files(arguments["model"]), force)
    save = writer(path)
    model = chosen_model(arguments, measured, channels)
    count = whole(int(samples) if samples.is_integer() else samples, "--samples", 1, 10**10)
    generator, u = np.random.default_rng(seed), None
    if model.spec.inputs:
        u = np.repeat(generator.choice([-1.0, 1.0], (count // 5 + 1, len(model.spec.inputs))), 5, axis=0)[
            :count
        ]
    record = model.simulate(theta | more, count, dt, generator, u=u, hold=arguments["hold"])
    save(record, True)
