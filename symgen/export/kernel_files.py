"""Write a model's fitting kernel for use from C, with its header, an example and the runtime."""

from pathlib import Path

from symgen.codegen.literals import initialiser
from symgen.codegen.printer import identifier
from symgen.codegen.render import render
from symgen.codegen.routines import sizes
from symgen.codegen.runtime import PREFIX, included, self_contained
from symgen.codegen.source import banner, described, kernel_source
from symgen.export.folder import c_name, check, write
from symgen.spec.schema import Parameter
from symgen.symbolic.derivation import Derivation


def _some_value(parameter: Parameter) -> float:
    given = parameter.start if parameter.fixed is None else parameter.fixed
    return min(max(1.0, parameter.min), parameter.max) if given is None else given


def kernel_files(derivation: Derivation) -> dict[str, str]:
    """Each file's text by its name, the kernel first."""
    spec, facts, name = derivation.spec, derivation.facts, c_name(derivation.spec.name)
    offsets = [f"{output}_offset" for output in spec.outputs]
    names = [*(parameter.name for parameter in spec.parameters), *offsets]
    stationary = facts.noises and not spec.inputs and not facts.integrating
    holes = banner(spec, described(spec), "generate") | {
        "name": name,
        "interface": self_contained(f'#include "{PREFIX}kernel.h"\n').strip(),
        "sizes": sizes(derivation),
        "names": "{" + ", ".join(f'"{identifier(word)}"' for word in names) + "}",
        "theta": initialiser([*map(_some_value, spec.parameters), *(0.0 for _ in offsets)]),
        "linear": initialiser([entry.hold == "foh" for entry in spec.inputs], "int"),
        "initial": "SG_STATIONARY" if stationary else "SG_PREDICTOR",
    }
    source = kernel_source(derivation)
    opening = f"/* Part of symgen's runtime, which is the same for every model.\n * {holes['mark']}\n */\n\n"
    return {
        f"{name}.c": source,
        f"{name}.h": render("export/kernel.h.j2", **holes),
        f"{name}_example.c": render("export/example.c.j2", **holes),
        **{path: opening + text for path, text in included(source).items()},
    }


def write_kernel(derivation: Derivation, folder: Path, force: bool = False) -> Path:
    """Returns the path of the kernel, NAME.c."""
    folder, name = folder.expanduser(), c_name(derivation.spec.name)
    check(folder, [f"{name}.c", f"{name}.h", f"{name}_example.c"], "generate", force)
    return write(folder, kernel_files(derivation), "generate", force)[0]
