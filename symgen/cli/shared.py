"""Arguments that several commands take."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from symgen.errors import SpecError
from symgen.model import Model, load, modal, tf
from symgen.spec.inline import SENSORS
from symgen.spec.schema import HOLDS

Decorator = Callable[[Callable[..., Any]], Any]
MODEL_OPTIONS = ("poles", "zeros", "delay", "disturbance", "modes", "sensor")


def stacked(*decorators: Decorator) -> Decorator:
    def apply(function: Callable[..., Any]) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


model_arguments_but_hold = stacked(
    click.argument("model"),
    click.option("--poles", type=int, help="With `tf`: the order of the denominator."),
    click.option("--zeros", type=int, help="With `tf`: the order of the numerator."),
    click.option("--delay", is_flag=True, help="With `tf`: a delay L on the input."),
    click.option(
        "--disturbance", metavar="ORDER|input", help="With `tf` or a formula: a model of coloured noise."
    ),
    click.option("--modes", type=int, help="With `modal`: the number of modes."),
    click.option(
        "--sensor", type=click.Choice(SENSORS, False), help="With `modal`: what it measures [displacement]."
    ),
)


def hold_option(*holds: str) -> Decorator:
    return click.option(
        "--hold", type=click.Choice(holds, False), help="How inputs move between samples [auto]."
    )


model_arguments = stacked(model_arguments_but_hold, hold_option(*HOLDS))
measured_input = click.option(
    "--input", "--u", "measured", is_flag=True, help="With `tf` or a formula: a measured input drives it."
)
channel_count = click.option("--channels", type=int, default=1, help="With `modal`: the number of outputs.")

column_options = stacked(
    click.option(
        "--y", multiple=True, metavar="COL", help="An output: a column's name, or its number from 1."
    ),
    click.option("--u", multiple=True, metavar="COL", help="A measured input."),
    click.option("--t", metavar="COL", help="The sample times."),
    click.option("--dt", type=float, help="The sampling interval."),
    click.option("--missing", multiple=True, metavar="VALUE", help="A value that marks a missing sample."),
)


def assignments(_: click.Context, option: click.Parameter, words: tuple[str, ...]) -> dict[str, Any]:
    """NAME=VALUE words as a dict. For --fix, NAME=free gives None."""
    values: dict[str, Any] = {}
    for word in words:
        name, _equals, value = (part.strip() for part in word.partition("="))
        try:
            values[name] = None if value == "free" and option.name == "fixed" else float(value)
        except ValueError:
            raise click.BadParameter(f"{word!r} is not NAME=NUMBER") from None
    return values


def named_model(text: str) -> bool:
    """Whether MODEL stands for a spec file, in the catalogue or not."""
    return text not in ("tf", "modal") and (text.isidentifier() or Path(text).suffix.lower() == ".toml")


def spec_files(text: str) -> list[str]:
    """The file that MODEL names, if it does."""
    return [text] if named_model(text) and Path(text).exists() else []


def chosen_model(arguments: dict[str, Any], measured: bool, channels: int = 1) -> Model:
    """The model that `model_arguments` describe. It takes those out of `arguments`, except the hold."""
    text, poles, zeros, delay, disturbance, modes, sensor = map(arguments.pop, ("model", *MODEL_OPTIONS))
    hold = arguments["hold"] if arguments["hold"] in HOLDS else "auto"  # any other is an option of the fit
    disturbance = int(disturbance) if disturbance and disturbance.isdecimal() else disturbance
    if text != "tf" and (poles is not None or zeros is not None or delay):
        raise SpecError("--poles, --zeros and --delay go with the model `tf`")
    if (text == "modal") != (modes is not None) or (sensor and text != "modal"):
        raise SpecError("the model `modal` needs --modes, and only it takes --modes and --sensor")
    if text == "tf":
        if poles is None:
            raise SpecError("the model `tf` needs --poles here")
        return tf(poles=poles, zeros=zeros, input=measured, delay=delay, hold=hold, disturbance=disturbance)
    if text != "modal" and not named_model(text):
        return tf(text, input=measured, hold=hold, disturbance=disturbance)
    if disturbance:
        raise SpecError("--disturbance goes with `tf` or a formula")
    if text == "modal":
        return modal(modes, channels, input=measured, hold=hold, sensor=sensor or "displacement")
    return load(text)
