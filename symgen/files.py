"""Writing files so that each is either whole or as it was."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from symgen.errors import DataError


@contextmanager
def _draft(path: Path) -> Iterator[BinaryIO]:
    draft = path.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def publish(files: Mapping[Path, bytes]) -> None:
    """Write all the files before any takes its name, the first first. A link is replaced, not followed."""
    with ExitStack() as stack:
        for path, content in reversed(list(files.items())):
            file = stack.enter_context(_draft(path))
            file.write(content)
            file.flush()


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """The new content of a file that the user named. A link is followed, and a file keeps its permissions."""
    try:
        target = Path(os.path.realpath(Path(path).expanduser()))
        if os.path.lexists(target) and not target.is_file():
            raise OSError("it is a folder or a device")
        with _draft(target) as file:
            if target.exists():
                os.fchmod(file.fileno(), target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise DataError(f"{path}: cannot write the file: {error.strerror or error}") from None


def write(path: str | os.PathLike[str], text: str) -> Path:
    with replacing(path) as file:
        file.write(text.encode(errors="backslashreplace"))
    return Path(path).expanduser()
