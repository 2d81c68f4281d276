"""A fit's plots, as one Matplotlib figure or as pictures."""

import io
from collections.abc import Iterator
from typing import Any

from symgen.errors import optional
from symgen.report import plot_checks, plot_frequency, plot_sweep, plot_time
from symgen.report.scene import STYLE, Group, Scene, literal

WIDTH = 10  # inches


def _groups(scene: Scene) -> list[Group]:
    modules = (plot_sweep,) if scene.by_frequency else (plot_time, plot_frequency)
    return [group for module in (*modules, plot_checks) for group in module.groups(scene)]


def omissions(scene: Scene) -> str:
    """What the plots leave out."""
    if not (scene.replays or scene.lines):
        return "This fit holds no data; pass data= to compare them with the model."
    shown, outputs = len(scene.outputs), len(scene.origin.outputs)
    words = f"{shown} of the {outputs} outputs are drawn; outputs= chooses others." * (shown < outputs)
    shown, inputs = len(scene.inputs), len(scene.origin.inputs)
    return (words + f" The first {shown} of the {inputs} inputs are drawn." * (shown < inputs)).strip()


def overview(scene: Scene) -> Any:
    pyplot, groups = optional("matplotlib.pyplot", "plot", "plotting"), _groups(scene)
    heights = [group.height for group in groups]
    with pyplot.rc_context(STYLE):
        figure = pyplot.figure(figsize=(WIDTH, sum(heights) + 0.3), layout="constrained")
        try:
            figure.suptitle(f"Fit of {literal(scene.estimate.spec.name)}. {omissions(scene)}".strip(" ."))
            for group, part in zip(groups, figure.subfigures(len(groups), height_ratios=heights)):
                group.draw(part)
        except BaseException:
            pyplot.close(figure)
            raise
    return figure


def pictures(scene: Scene) -> Iterator[tuple[Group, bytes]]:
    """Each group of plots as a PNG. No window opens, whatever the backend."""
    figures = optional("matplotlib.figure", "plot", "a report")
    styles = optional("matplotlib.style", "plot", "a report")
    for group in _groups(scene):
        with styles.context(["default", STYLE]), io.BytesIO() as file:
            figure = figures.Figure(figsize=(WIDTH, group.height), layout="constrained")
            group.draw(figure)
            figure.savefig(file, format="png", dpi=150, metadata={"Software": None})
            picture = file.getvalue()
        yield group, picture
