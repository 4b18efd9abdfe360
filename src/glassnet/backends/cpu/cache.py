"""Compiled code on disk. Whatever is wrong with an entry or the folder makes a miss, never an error."""

import contextlib
import hashlib
import os
from collections.abc import Callable
from pathlib import Path

import platformdirs

from glassnet.files import write_atomically

MOST_BYTES = 256 * 2**20
DIGEST = 32


def folder() -> Path:
    return Path(os.environ.get("GLASSNET_CACHE") or platformdirs.user_cache_dir("glassnet")) / "code"


def cached(key: str, make: Callable[[], bytes]) -> bytes:
    name = hashlib.sha256(key.encode()).digest()
    path = folder() / name.hex()
    with contextlib.suppress(OSError):
        content = path.read_bytes() if _is_private(path.parent) else b""
        if content[:DIGEST] == hashlib.sha256(name + content[DIGEST:]).digest():
            with contextlib.suppress(OSError):
                path.touch()
            return content[DIGEST:]
    code = make()
    with contextlib.suppress(OSError):
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        if _is_private(path.parent):
            write_atomically(path, hashlib.sha256(name + code).digest() + code)
            if name[0] < 16:  # now and then is enough, and listing the folder takes longer than some compiles
                trim(path.parent, MOST_BYTES)
    return code


def _is_private(path: Path) -> bool:
    """Entries are run as code, so nobody else may have written them."""
    status = path.stat()
    return not hasattr(os, "getuid") or (status.st_uid == os.getuid() and not status.st_mode & 0o022)


def trim(path: Path, most_bytes: int) -> None:
    """Remove the entries that have gone unused the longest."""
    for entry in sorted(os.scandir(path), key=lambda entry: -entry.stat().st_mtime):
        most_bytes -= entry.stat().st_size
        if most_bytes < 0:
            Path(entry).unlink(missing_ok=True)
