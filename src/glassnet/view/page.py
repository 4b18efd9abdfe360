"""Self-contained HTML: the JavaScript modules, their style and their data in one string."""

import base64
import hashlib
import html
import json
import re
import zlib
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

_IMPORT = re.compile(r'^import \{[^}]*\} from "(?:\./)?([\w./]+)\.js";\n', re.MULTILINE)


@cache
def bundle(*entries: str) -> str:
    """Modules of js/ with all that they import, as one module. Their top-level names must differ."""
    sources: dict[str, str] = {}

    def add(name: str) -> None:
        source = _read(f"{name}.js")
        for imported in _IMPORT.findall(source):
            if imported not in sources:
                add(imported)
        sources[name] = _IMPORT.sub("", source)

    for entry in entries:
        add(entry)
    return "".join(sources.values())


def encode(view: str, spec: dict[str, Any]) -> str:
    """The JSON that js/mount.js reads. Arrays are compressed, and equal ones are stored once."""
    tensors: dict[str, dict[str, Any]] = {}

    def refer(array: np.ndarray | np.generic) -> Any:
        if isinstance(array, np.generic):
            return array.item()
        content = array.tobytes()
        key = hashlib.sha256(content + f"{array.dtype}{array.shape}".encode()).hexdigest()[:16]
        if key not in tensors:
            packed = base64.b64encode(zlib.compress(content, 1)).decode()
            tensors[key] = {"dtype": array.dtype.name, "shape": array.shape, "packed": packed}
        return {"$tensor": key}

    described = json.dumps(spec, default=refer, allow_nan=False)
    style = "".join(_read(name) for name in dict.fromkeys(["figure.css", f"{view}.css"]))
    # With no "<" in it, a user's text cannot end the script element that holds it.
    return json.dumps({"spec": described, "tensors": tensors, "style": style}).replace("<", "\\u003c")


def fragment(view: str, spec: dict[str, Any]) -> str:
    """HTML for a notebook's output or a page's body, drawn by js/`view`.js."""
    code = bundle("mount", view)
    # A notebook may hold outputs of several versions, and an element's name can be defined only once.
    tag = f"glassnet-{view}-{hashlib.sha256(code.encode()).hexdigest()[:8]}"
    return (
        f'<{tag} style="display:block"><script type="application/json">{encode(view, spec)}</script>'
        f"This picture needs JavaScript. In Jupyter, trust the notebook or run the cell.</{tag}>"
        f'<script type="module">{code}\ndefineElement("{tag}", {view}View);</script>'
    )


def document(view: str, title: str, spec: dict[str, Any]) -> bytes:
    """A whole page, whose policy forbids every request."""
    page = _read("page.html").replace("{title}", html.escape(title))
    head, _, tail = page.rpartition("{body}")
    return (head + fragment(view, spec) + tail).encode(errors="replace")


def _read(name: str) -> str:
    return (Path(__file__).parent / "js" / name).read_text(encoding="utf-8")
