"""Write a model's fitting kernels for use from C, with their headers, an example and the runtime."""

from pathlib import Path
from typing import Any

from symgen.codegen.literals import initialiser
from symgen.codegen.printer import identifier
from symgen.codegen.render import render
from symgen.codegen.routines import sizes
from symgen.codegen.runtime import PREFIX, included, self_contained
from symgen.codegen.source import banner, described, kernel_source, spectral_source
from symgen.export.folder import c_name, check, write
from symgen.spec.schema import INTERPOLATED, Parameter
from symgen.symbolic.derivation import Derivation


def _some_value(parameter: Parameter) -> float:
    given = parameter.start if parameter.fixed is None else parameter.fixed
    return min(max(1.0, parameter.min), parameter.max) if given is None else given


def _interface(*headers: str) -> str:
    return self_contained("".join(f'#include "{PREFIX}{header}"\n' for header in headers)).strip()


def _in_time(derivation: Derivation, holes: dict[str, Any]) -> dict[str, str]:
    spec, facts, name = derivation.spec, derivation.facts, holes["name"]
    offsets = [f"{output}_offset" for output in spec.outputs]
    names = [*(parameter.name for parameter in spec.parameters), *offsets]
    stationary = facts.noises and not spec.inputs and not facts.integrating
    holes = holes | {
        "interface": _interface("kernel.h"),
        "sizes": sizes(derivation),
        "names": "{" + ", ".join(f'"{identifier(word)}"' for word in names) + "}",
        "theta": initialiser([*map(_some_value, spec.parameters), *(0.0 for _ in offsets)]),
        "linear": initialiser([entry.hold in INTERPOLATED for entry in spec.inputs], "int"),
        "initial": "SG_STATIONARY" if stationary else "SG_PREDICTOR",
    }
    return {
        f"{name}.c": kernel_source(derivation),
        f"{name}.h": render("export/kernel.h.j2", **holes),
        f"{name}_example.c": render("export/example.c.j2", **holes),
    }


def kernel_files(derivation: Derivation) -> dict[str, str]:
    """Each file's text by its name. The first is the kernel in time or, if there is none, that in frequency."""
    spec, name, timed = derivation.spec, c_name(derivation.spec.name), not derivation.obstacle
    holes = banner(spec, described(spec), "generate") | {"name": name}
    interface = _interface("spectral.h") if timed else _interface("point.h", "spectral.h")
    files = (_in_time(derivation, holes) if timed else {}) | {
        f"{name}_frequency.c": spectral_source(derivation),
        f"{name}_frequency.h": render(
            "export/spectral.h.j2", spec=spec, timed=timed, interface=interface, **holes
        ),
    }
    opening = f"/* Part of symgen's runtime, which is the same for every model.\n * {holes['mark']}\n */\n\n"
    return files | {path: opening + text for path, text in included("".join(files.values())).items()}


def write_kernel(derivation: Derivation, folder: Path, force: bool = False) -> Path:
    """Returns the path of the kernel: NAME.c, or NAME_frequency.c for a model with no state-space form."""
    folder, name = folder.expanduser(), c_name(derivation.spec.name)
    tails = ["_frequency.c", "_frequency.h", *([] if derivation.obstacle else [".c", ".h", "_example.c"])]
    check(folder, [name + tail for tail in tails], "generate", force)
    return write(folder, kernel_files(derivation), "generate", force)[0]
