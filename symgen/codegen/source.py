"""The C source of one model's kernel."""

from collections.abc import Collection, Iterable
from typing import Any

from symgen.codegen.printer import comment
from symgen.codegen.render import mark, render
from symgen.codegen.routines import holes
from symgen.codegen.spectral import spectral_holes
from symgen.spec.schema import Spec
from symgen.symbolic.derivation import Derivation

PARTS = ("fit", "paths", "star")


def described(spec: Spec) -> list[str]:
    """The model and the order of its arrays."""

    def with_unit(name: str, unit: str) -> str:
        return f"{name} [{unit}]" if unit else name

    lines = [f"{equation.name} = {equation.text}" for equation in spec.equations]
    lines += [f"{noise.name} has {noise.kind} {noise.level}" for noise in spec.noises]
    lines += ["", *(f"theta[{k}]: {with_unit(p.name, p.unit)}" for k, p in enumerate(spec.parameters))]
    lines += [f"column {k} of y: {name}" for k, name in enumerate(spec.outputs)]
    lines += [f"column {k} of u: {with_unit(u.name, u.unit)}" for k, u in enumerate(spec.inputs)]
    return lines + [
        f"derived[{k}]: {with_unit(d.name, d.unit)} = {d.text}" for k, d in enumerate(spec.derived)
    ]


def banner(spec: Spec, summary: Iterable[str], command: str) -> dict[str, Any]:
    """The holes of a file's opening comment."""
    title = f"{spec.name}: {spec.description}" if spec.description else spec.name
    return {"title": comment(title), "summary": list(map(comment, summary)), "mark": mark(command)}


def kernel_source(derivation: Derivation, parts: Collection[str] = PARTS) -> str:
    """The model's own file. It includes the `parts` of the runtime: the criterion, paths and standard form."""
    opening = banner(derivation.spec, described(derivation.spec), "generate")
    return render("kernel.c.j2", parts=parts, **opening, **holes(derivation, "star" in parts))


def spectral_source(derivation: Derivation) -> str:
    """The model's frequency kernel, which needs no state-space form."""
    opening = banner(derivation.spec, described(derivation.spec), "generate")
    return render("spectral.c.j2", **opening, **spectral_holes(derivation))
