"""The plain C that is the same for every model, as files beside a model's own or joined with it into one."""

import re
from pathlib import Path

from symgen.templates import FOLDER

RUNTIME, PREFIX = FOLDER / "runtime", "symgen_runtime/"


def _joined(source: str, prefix: str, folder: Path, found: dict[Path, str]) -> str:
    def contents(line: re.Match[str]) -> str:
        path = (folder / line[1]).resolve()
        if path in found:
            return ""
        found[path] = path.read_text()
        return _joined(found[path].replace("#pragma once\n", ""), "", path.parent, found) + "\n"

    return re.sub(rf'^#include "{prefix}(.+?)".*\n', contents, source, flags=re.MULTILINE)


def self_contained(source: str) -> str:
    """`source` with the runtime's files in place of the lines that include them."""
    return _joined(source, PREFIX, RUNTIME, {})


def included(source: str) -> dict[str, str]:
    """The runtime's files that `source` needs, by their paths from its own folder."""
    found: dict[Path, str] = {}
    _joined(source, PREFIX, RUNTIME, found)
    return {PREFIX + path.name: text for path, text in sorted(found.items())}
