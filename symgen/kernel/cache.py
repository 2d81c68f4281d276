"""A cache of built files that needs no lock.

An entry is named after the hash of its content, and a small pointer file maps a key to it. Both are renamed
into place whole. A reader checks the hash, so a damaged entry is simply built again.
"""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path

from symgen.errors import BuildError
from symgen.files import publish


def directory() -> Path:
    if chosen := os.environ.get("SYMGEN_CACHE"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_cache_path("symgen")


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def cached(key: object, suffix: str, build: Callable[[], bytes], again: bool = False) -> Path:
    """The file that `build` makes for `key`. With `again`, it is built even if it is there."""
    folder = directory()
    pointer = folder / f"{digest(repr((key, suffix)).encode())}.key"
    try:
        path = folder / (bytes.fromhex(pointer.read_text()).hex() + suffix)
        if not again and digest(path.read_bytes()) == path.stem:
            return path
    except (OSError, ValueError):
        pass
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        content = build()
        path = folder / (digest(content) + suffix)
        publish({path: content, pointer: path.stem.encode()})
    except OSError as error:
        raise BuildError(
            f"cannot write to the cache {folder}: {error}; set SYMGEN_CACHE to a folder"
        ) from None
    return path
