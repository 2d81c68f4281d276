"""The route from a spec to a loaded library: derive, print, compile, load. Each result is cached."""

import importlib.util
import json
import re
import runpy
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import _cffi_backend

from symgen.codegen.runtime import PREFIX, self_contained
from symgen.errors import BuildError
from symgen.kernel import compiler
from symgen.kernel.cache import cached, digest
from symgen.spec.facts import Facts
from symgen.spec.schema import Spec
from symgen.templates import FOLDER

if TYPE_CHECKING:
    from symgen.symbolic.derivation import Derivation

_LOCK = threading.RLock()
# The headers of each interface, among the templates.
_HEADERS = {
    "": ("runtime/point.h", "runtime/kernel.h", "runtime/spectral.h", "runtime/support.h"),
    "start": ("runtime/start/start.h",),
    "export": ("export/constants.h", "export/tracker_api.h"),
}
_INTERFACES: dict[str, Any] = {}


def fingerprint(files: Iterable[Path]) -> str:
    return digest(b"\0".join(path.read_bytes() for path in files))


@cache
def _templates() -> str:
    folders = ("", "runtime", "runtime/start", "export")
    files = (path for folder in folders for path in (FOLDER / folder).iterdir())
    return fingerprint(sorted(path for path in files if path.suffix in (".j2", ".c", ".h")))


@cache
def _generator() -> str:
    """A fingerprint of all that turns a spec into C, SymPy's release included."""
    package = Path(__file__).parents[1]
    files = [
        path for stage in ("spec", "symbolic", "codegen") for path in sorted((package / stage).glob("*.py"))
    ]
    sympy = importlib.util.find_spec("sympy")
    files += [Path(sympy.origin).with_name("release.py")] if sympy and sympy.origin else []
    return fingerprint(files) + _templates()


def structure(spec: Spec) -> tuple[object, ...]:
    """The part of a spec that the compiled code depends on."""
    formulas = [
        tuple((entry.name, entry.text) for entry in group) for group in (spec.equations, spec.derived)
    ]
    inputs = tuple((entry.name, entry.hold == "zoh") for entry in spec.inputs)
    return spec.outputs, inputs, spec.noises, tuple(entry.name for entry in spec.parameters), *formulas


@lru_cache(maxsize=8)
def _derivation(spec: Spec) -> "Derivation":
    from symgen.symbolic.derivation import Derivation

    return Derivation(spec)


def facts_of(spec: Spec) -> Facts:
    def examine() -> bytes:
        with _LOCK:
            return json.dumps(vars(_derivation(spec).facts)).encode()

    return Facts(**json.loads(cached((_generator(), structure(spec)), ".json", examine).read_bytes()))


def _declared(folder: str) -> Any:
    def declare() -> bytes:
        import contextlib
        import io

        import cffi

        builder, module = cffi.FFI(), io.StringIO()
        text = "".join((FOLDER / path).read_text() for path in _HEADERS[folder])
        builder.cdef(re.sub(r"(?m)^#(include|pragma).*", "", text))
        builder.set_source("interface", None)
        with contextlib.redirect_stdout(io.StringIO()):
            builder.emit_python_code(module)
        return module.getvalue().encode()

    key = _templates(), folder, _cffi_backend.__version__
    return runpy.run_path(str(cached(key, ".py", declare)))["ffi"]


def interface(folder: str = "") -> Any:
    """cffi's view of the kernel's headers, or those of "start" or "export". It is cached because parsing C is slow."""
    return _INTERFACES.get(folder) or _INTERFACES.setdefault(folder, _declared(folder))


def load(key: object, source: Callable[[], str], optimise: bool = True, folder: str = "") -> Any:
    """The library compiled from `source()`, which is called only if the cache has nothing for `key`.

    `folder` names its interface.
    """
    arguments = compiler.command(optimise)
    key = _generator(), folder, key, compiler.identity(arguments)
    for again in (False, True):
        path = cached(key, ".so", lambda: compiler.compiled(self_contained(source()), arguments), again)
        try:
            return interface(folder).dlopen(str(path))
        except OSError as error:
            problem = error
    raise BuildError(f"cannot load the compiled kernel: {problem}; SYMGEN_CACHE must allow programs to run")


@cache
def common(folder: str) -> Any:
    """The library that serves every model: "start", or with no name the support."""
    path = f"{folder}/{folder}.c" if folder else "support.c"
    return load("common", lambda: f'#include "{PREFIX}{path}"\n', folder=folder)


support = partial(common, "")


def library(spec: Spec, part: str) -> Any:
    """One part of a model's kernel: "fit", "paths", "star" or "spectral"."""

    def prepare() -> None:
        with suppress(BuildError):  # the kernel's own build reports it
            support()

    beside = threading.Thread(target=prepare)

    def source() -> str:
        with _LOCK:
            from symgen.codegen.source import kernel_source, spectral_source

            derivation = _derivation(spec)
            text = spectral_source(derivation) if part == "spectral" else kernel_source(derivation, [part])
        if not beside.ident:
            beside.start()
        return text

    try:
        return load((structure(spec), part), source, optimise=part != "star")
    finally:
        if beside.ident:
            beside.join()
