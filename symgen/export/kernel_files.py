"""Write a model's fitting kernel for use from C."""

from pathlib import Path

from symgen.codegen.printer import identifier
from symgen.codegen.source import kernel_source
from symgen.kernel.cache import publish
from symgen.symbolic.derivation import Derivation


def write_kernel(derivation: Derivation, folder: Path) -> Path:
    path, source = folder / f"{identifier(derivation.spec.name)}.c", kernel_source(derivation)
    folder.mkdir(parents=True, exist_ok=True)
    publish(path, source.encode())
    return path
