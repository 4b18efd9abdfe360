"""Saving, loading and conversion. A file's suffix names its format."""

from __future__ import annotations

import importlib
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from glassnet.errors import FormatError, GlassnetError

if TYPE_CHECKING:
    from glassnet.training.model import Model

# Each module has `load(path) -> Model`, or `save(model, path, **options)`.
READERS = {".safetensors": "native"}
WRITERS = {".safetensors": "native"}


def load(path: str | os.PathLike[str], backend: str | None = None, threads: int | None = None) -> Model:
    """Open a saved model. No code of the file's author is needed, and none is run."""
    module = _module(Path(path), READERS, "open")
    try:
        model = module.load(Path(path))
    except GlassnetError as error:
        raise FormatError(f"{path}: {error}") from None
    return model.use(backend, threads)


def save(model: Model, path: str | os.PathLike[str], **options: Any) -> None:
    _module(Path(path), WRITERS, "write").save(model, Path(path), **options)


def _module(path: Path, modules: dict[str, str], verb: str) -> Any:
    if path.suffix.lower() not in modules:
        raise FormatError(f"cannot {verb} {path}: expected a name that ends in {' or '.join(modules)}")
    return importlib.import_module(f"glassnet.formats.{modules[path.suffix.lower()]}")
