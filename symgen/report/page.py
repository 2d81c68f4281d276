"""One HTML page with a fit's summary, plots and derivation, which needs no other file and no network."""

import base64

import jinja2

from symgen.inference.blackbox import BlackBox
from symgen.report import figures
from symgen.report.layout import Summary, printable
from symgen.report.mathml import chapters
from symgen.report.scene import Scene
from symgen.templates import FOLDER
from symgen.version import VERSION


def render(scene: Scene, summary: Summary, other_data: bool) -> str:
    """With `other_data`, the page says that the plots show data given after the fit."""
    plots = [(group, base64.b64encode(picture).decode()) for group, picture in figures.pictures(scene)]
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(FOLDER / "report"),
        undefined=jinja2.StrictUndefined,
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    remarks = [figures.omissions(scene)]
    if other_data:
        sources = "; ".join(filter(None, scene.origin.sources[:3]))
        remarks.append("The tables describe the fit. The plots show the data given for this page")
        remarks[-1] += f" ({printable(sources)})." if sources else "."
    spec, kernel = scene.estimate.spec, scene.estimate.kernel
    preface = "The compiled code was printed from these steps. T is the sampling interval."
    if black := isinstance(kernel, BlackBox):
        preface = "A sum of partial fractions is evaluated as it stands, so nothing was derived."
    elif kernel.facts.obstacle:
        preface = f"There are no poles and no discrete model, because {printable(kernel.facts.obstacle)}."
    return environment.get_template("page.html.j2").render(
        name=printable(spec.name),
        description=printable(spec.description),
        summary=summary._repr_html_(),
        remark=" ".join(remarks).strip(),
        plots=plots,
        chapters=[] if black else chapters(scene.estimate),
        preface=preface,
        version=VERSION,
    )
