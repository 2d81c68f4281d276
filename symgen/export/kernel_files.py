"""Write a model's fitting kernel for use from C, with its header and an example."""

from pathlib import Path

from symgen.codegen.printer import identifier
from symgen.codegen.render import render
from symgen.codegen.source import described, kernel_source
from symgen.export.folder import c_name, check, write
from symgen.export.literals import banner, initialiser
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
        "sizes": {
            "PARAMETERS": (len(spec.parameters), "in theta, fixed ones included"),
            "DERIVED": (len(spec.derived), "derived quantities"),
            "STATES": (facts.states, "the length of x"),
            "OUTPUTS": (len(spec.outputs), "columns of y"),
            "INPUTS": (len(spec.inputs), "columns of u"),
            "CHANNELS": (len(facts.channels), "pairs of an input and a delay: columns of B and D"),
            "NOISES": (facts.noises, "white noises that drive the states: columns of Gamma"),
            "STAR": (sum(facts.indices), "states of the standard observable form: rows of M"),
        },
        "names": "{" + ", ".join(f'"{identifier(word)}"' for word in names) + "}",
        "theta": initialiser([*map(_some_value, spec.parameters), *(0.0 for _ in offsets)]),
        "linear": initialiser([entry.hold == "foh" for entry in spec.inputs], "int"),
        "initial": "SG_STATIONARY" if stationary else "SG_PREDICTOR",
    }
    return {
        f"{name}.c": kernel_source(derivation),
        f"{name}.h": render("export/kernel.h.j2", **holes),
        f"{name}_example.c": render("export/example.c.j2", **holes),
    }


def write_kernel(derivation: Derivation, folder: Path, force: bool = False) -> Path:
    """Returns the path of the kernel, NAME.c."""
    folder, name = folder.expanduser(), c_name(derivation.spec.name)
    check(folder, [f"{name}.c", f"{name}.h", f"{name}_example.c"], "generate", force)
    return write(folder, kernel_files(derivation), "generate", force)[0]
