"""What the command writes: notes, scores, and text that must stay text in a terminal or a spreadsheet."""

import json
import math
import re
import sys
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from glassnet.errors import GlassnetError

_CONTROLS = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_FORMULA = re.compile(r"(?![-+]\d+(\.\d*)?([eE][-+]?\d+)?\Z)(\s*[-=+@]|\t)")


def printable(text: str) -> str:
    """Names come from files, and a terminal would obey control characters in them."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def spreadsheet_text(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula, and shows it as text after an apostrophe."""
    return "'" * bool(_FORMULA.match(text)) + printable(text)


def note(text: str) -> None:
    print(printable(text), file=sys.stderr)


def print_scores(scores: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        finite = {key: None if isinstance(v, float) and not math.isfinite(v) else v for key, v in scores.items()}
        print(json.dumps(finite))
        return
    floats = {key: value for key, value in scores.items() if isinstance(value, float)}
    for key, value in floats.items():
        text = f"{value:.2%}" if key.endswith("accuracy") else f"{value:.0f}" if 1e3 < value < 1e12 else f"{value:.4g}"
        print(printable(f"{key:{max(map(len, floats))}}  {text}"))


def check_writable(path: Path, suffixes: Collection[str], hint: str = "") -> None:
    """Fail before the work, not after it."""
    if path.suffix.lower() not in suffixes:
        raise GlassnetError(f"cannot write {path}: expected a name that ends in {' or '.join(suffixes)}{hint}")
    if path.is_dir():
        raise GlassnetError(f"cannot write {path}: it is a folder")
    try:
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise GlassnetError(f"cannot write {path}: {error.strerror}: {path.parent}") from None
