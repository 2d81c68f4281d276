"""Find the C compiler and run it."""

import importlib.util
import os
import shlex
import shutil
import sys
from functools import cache
from pathlib import Path

from symgen.errors import BuildError
from symgen.files import publish
from symgen.kernel.cache import digest, directory

_HELP = (
    "Install gcc or clang (Debian and Ubuntu: apt install gcc; Fedora: dnf install gcc; macOS: xcode-select "
    "--install), or install symgen with its 'compiler' extra, or name a compiler in CC."
)


def _command() -> list[str]:
    if chosen := shlex.split(os.environ.get("CC", "")):
        if found := shutil.which(chosen[0]):
            return [found, *chosen[1:]]
        raise BuildError(f"the C compiler {chosen[0]!r}, named by CC, was not found. {_HELP}")
    for name in ("cc", "gcc", "clang"):
        if found := shutil.which(name):
            return [found]
    if importlib.util.find_spec("ziglang"):
        return [sys.executable, "-m", "ziglang", "cc"]
    raise BuildError(f"no C compiler was found. {_HELP}")


def command(optimise: bool) -> list[str]:
    """The compiler and its flags. SYMGEN_CFLAGS replaces those that choose the processor."""
    x86 = os.uname().machine in ("x86_64", "amd64")
    target = os.environ.get(
        "SYMGEN_CFLAGS", "-march=native -mprefer-vector-width=512" if x86 else "-mcpu=native"
    )
    common = [
        "-O2" if optimise else "-O0",
        "-ffp-contract=fast",
        "-fno-math-errno",
        "-fPIC",
        "-shared",
        "-pthread",
    ]
    return [*_command(), *common, *shlex.split(target)]


@cache
def _processor() -> str:
    try:
        with open("/proc/cpuinfo") as file:
            lines = file.read(8192).split("\n\n")[0].splitlines()
    except OSError:
        return os.uname().nodename  # with no list of features, the cache serves one machine
    return "".join(line for line in lines if line.startswith(("model", "flags", "Features", "CPU part")))


def identity(arguments: list[str]) -> tuple[object, ...]:
    """What, besides the source, decides the library that `arguments` builds."""
    program = os.stat(arguments[0])
    return arguments, program.st_size, program.st_mtime_ns, sys.platform, os.uname().machine, _processor()


def compiled(source: str, arguments: list[str]) -> bytes:
    import subprocess
    import tempfile

    with tempfile.TemporaryDirectory(dir=directory(), prefix="build-") as folder:
        Path(folder, "kernel.c").write_bytes(source.encode())
        full = [*arguments, "kernel.c", "-o", "kernel.so", "-lm"]
        done = subprocess.run(full, cwd=folder, capture_output=True, text=True, errors="replace")
        if done.returncode == 0 and Path(folder, "kernel.so").exists():
            return Path(folder, "kernel.so").read_bytes()
    kept = directory() / f"failed-{digest(source.encode())}.c"
    publish({kept: source.encode()})
    raise BuildError(
        f"the C compiler failed: {shlex.join(full)}\n{done.stderr[-2000:]}\nThe source is kept as {kept}"
    )
