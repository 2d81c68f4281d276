"""One HTML page with a fit's summary, plots and derivation, which needs no other file and no network."""

import base64

import jinja2

from symgen.report import figures
from symgen.report.layout import Summary, printable
from symgen.report.mathml import chapters
from symgen.report.scene import Scene
from symgen.templates import FOLDER
from symgen.version import VERSION


def render(scene: Scene, summary: Summary, other_data: bool) -> str:
    """With `other_data`, the page says that the plots show records given after the fit."""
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
    spec = scene.estimate.spec
    return environment.get_template("page.html.j2").render(
        name=printable(spec.name),
        description=printable(spec.description),
        summary=summary._repr_html_(),
        remark=" ".join(remarks).strip(),
        plots=plots,
        chapters=chapters(scene.estimate),
        obstacle=scene.estimate.kernel.facts.obstacle,
        version=VERSION,
    )
