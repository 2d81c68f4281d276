"""Which files a command may write: new ones, and those of the same kind that symgen wrote."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import click

from symgen.errors import SpecError
from symgen.mdb.writer import FIRST_TIME, TRAILER

force_option = click.option("--force", is_flag=True, help="Replace files that this command did not write.")

_ENDS = 1 << 20  # bytes at each end of a file in which its mark may lie
_MARKS = {
    "saved fit": rb'\A\{\s*"kind": "symgen fit",',
    "batch table": rb'\Arecord,converged,[^\n]*,loglike,aic,bic,[^\n]*error\n"',
    "report": rb"<footer>Written by symgen \S+</footer>\s*</body>\s*</html>\s*\Z",
    "plot": rb"(?s)\A\x89PNG.{0,200}tEXtSoftware\x00symgen",
    "simulated record": rb"\At,[^\n]*\n%b,|%b\Z" % (re.escape(FIRST_TIME.encode()), TRAILER),
}


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))


def same_file(first: str | Path, second: str | Path) -> bool:
    a, b = _real(first), _real(second)
    return a.samefile(b) if a.exists() and b.exists() else a == b


def is_kind(path: str | Path, kind: str) -> bool:
    if not _real(path).is_file():
        return False
    with _real(path).open("rb") as file:
        head = file.read(_ENDS)
        file.seek(max(len(head), file.seek(0, os.SEEK_END) - _ENDS))
        return bool(re.search(_MARKS[kind], head + file.read()))


def claim(outputs: Mapping[str, str | None], inputs: Iterable[str | Path], force: bool) -> None:
    """Refuse the outputs, given by kind, whose writing would fail or lose something."""
    inputs, taken = list(inputs), dict[str, str]()
    for kind, name in outputs.items():
        if name is None:
            continue
        path = _real(name)
        if not path.parent.is_dir():
            raise SpecError(f"cannot write {name}: its folder does not exist")
        if not os.access(path.parent, os.W_OK):
            raise SpecError(f"cannot write {name}: its folder is read-only")
        if os.path.lexists(path) and not path.is_file():
            raise SpecError(f"cannot write {name!r}: it is a folder or a device")
        if any(same_file(path, source) for source in inputs):
            raise SpecError(f"{name} is one of this command's inputs; it will not be overwritten")
        for other, its in taken.items():
            if same_file(path, its) or str(path).casefold() == str(_real(its)).casefold():
                raise SpecError(f"the {other} ({its}) and the {kind} ({name}) need different files")
        if path.exists() and path.stat().st_size and not force and not is_kind(path, kind):
            raise SpecError(
                f"{name} exists and is not a {kind} that symgen wrote; "
                f"give the {kind} another name, or replace the file with --force"
            )
        taken[kind] = name
