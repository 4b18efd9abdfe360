"""The bytes of a file or of standard input, unpacked if they are gzipped."""

import gzip
import io
import sys
import zlib
from pathlib import Path

from glassnet.errors import DataError

STANDARD_INPUT = Path("-")
MAX_FILE_BYTES = 2**31
MAX_VALUES = 2**31


def name_of(path: Path) -> str:
    return "standard input" if path == STANDARD_INPUT else str(path)


def entries_of(folder: Path) -> list[Path]:
    """In order, and without what operating systems leave behind."""
    return [entry for entry in sorted(folder.iterdir()) if not entry.name.startswith((".", "__MACOSX"))]


def format_suffix(path: Path) -> str:
    """The suffix that tells the format: ".csv" for "a.CSV.gz"."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_bytes(path: Path) -> bytes:
    source = name_of(path)
    if path == STANDARD_INPUT:
        content = sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
    else:
        check_bytes(path.stat().st_size, source)
        content = path.read_bytes()
    if content.startswith(b"\x1f\x8b"):
        content = _unpack(content, source)
    check_bytes(len(content), source)
    if not content or content.isspace():
        raise DataError(f"{source}: expected data, but the file is empty")
    return content


def decode(content: bytes, source: str) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DataError(f"{source}, line {line}: expected UTF-8 text; save the file as UTF-8") from None


def check_bytes(size: int, source: str) -> None:
    if size > MAX_FILE_BYTES:
        raise DataError(f"{source}: holds more than the limit of {MAX_FILE_BYTES:,} bytes; use a part of it")


def check_values(count: int, source: str) -> None:
    if count > MAX_VALUES:
        raise DataError(
            f"{source}: would make {count:,} input values, and the limit is {MAX_VALUES:,}; use a part of it"
        )


def _unpack(packed: bytes, source: str) -> bytes:
    unpacked = io.BytesIO()
    try:
        with gzip.open(io.BytesIO(packed)) as file:
            while piece := file.read(2**22):
                check_bytes(unpacked.tell() + len(piece), source)
                unpacked.write(piece)
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"{source}: the gzip data is damaged or cut short ({error})") from None
    return unpacked.getvalue()
