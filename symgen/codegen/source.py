"""The C source of one model's kernel."""

from collections.abc import Collection

from symgen.codegen.printer import comment
from symgen.codegen.render import render
from symgen.codegen.routines import holes
from symgen.spec.schema import Spec
from symgen.symbolic.derivation import Derivation

PARTS = ("fit", "paths", "star")


def described(spec: Spec) -> list[str]:
    """The model and the order of its arrays, as lines that are safe inside a C comment."""

    def with_unit(name: str, unit: str) -> str:
        return f"{name} [{unit}]" if unit else name

    lines = [f"{equation.name} = {equation.text}" for equation in spec.equations]
    lines += [f"{noise.name} has {noise.kind} {noise.level}" for noise in spec.noises]
    lines += ["", *(f"theta[{k}]: {with_unit(p.name, p.unit)}" for k, p in enumerate(spec.parameters))]
    lines += [f"column {k} of y: {name}" for k, name in enumerate(spec.outputs)]
    lines += [f"column {k} of u: {with_unit(u.name, u.unit)}" for k, u in enumerate(spec.inputs)]
    lines += [f"derived[{k}]: {with_unit(d.name, d.unit)} = {d.text}" for k, d in enumerate(spec.derived)]
    return [comment(line) for line in lines]


def kernel_source(derivation: Derivation, parts: Collection[str] = PARTS) -> str:
    """One self-contained C file. `parts` chooses among the criterion, the paths and the standard form."""
    spec = derivation.spec
    title = comment(f"{spec.name}: {spec.description}" if spec.description else spec.name)
    return render(
        "kernel.c.j2", title=title, summary=described(spec), parts=parts, **holes(derivation, parts)
    )
