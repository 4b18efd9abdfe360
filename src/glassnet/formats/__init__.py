"""Saving, loading and conversion. A file's suffix names its format."""

from __future__ import annotations

import importlib
import inspect
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from glassnet.errors import FormatError, GlassnetError

if TYPE_CHECKING:
    from glassnet.graph.node import Node
    from glassnet.training.model import Loss, Model

# Each module has `load(path) -> Model`, or `save(model, path, **options)`.
READERS = {".safetensors": "native", ".kan": "kann.network", ".onnx": "onnx.reader"}
WRITERS = {
    ".safetensors": "native",
    ".onnx": "onnx.writer",
    ".o": "object_file",
    ".wasm": "wasm",
    ".npz": "weights",
    "/": "weights",
}


def load(
    path: str | os.PathLike[str], backend: str | None = None, threads: int | None = None, *, loss: Loss = None
) -> Model:
    """Open a saved model, with `loss` in place of its own if given. No code of the file's author is run."""
    from glassnet.formats.checks import blaming

    module = _module(path, Path(path).suffix, READERS, "open")
    with blaming(path):
        model = module.load(Path(path))
    if loss is not None:
        model = rebuilt(model, model.outputs[0] if model.single_output else model.outputs, loss)
    return model.use(backend, threads)


def rebuilt(model: Model, outputs: Node | list[Node], loss: Loss) -> Model:
    """The model with other outputs of its graph and another loss. It shares the weights, and keeps all else."""
    engine = model.engine
    other = type(model)(model.features, outputs, loss, engine.seed, engine.backend, engine.threads)
    other.metadata, other.frozen = model.metadata, model.frozen & set(other.params)
    other.steps, other.epochs = model.steps, model.epochs
    return other


def save(model: Model, path: str | os.PathLike[str], **options: Any) -> None:
    is_folder = os.fspath(path).endswith(("/", os.sep)) or (Path(path).is_dir() and not Path(path).suffix)
    write = _module(path, "/" if is_folder else Path(path).suffix, WRITERS, "write").save
    known = list(inspect.signature(write).parameters)[2:]
    if unknown := [name for name in options if name not in known]:
        raise GlassnetError(f"the format of {path} has no option {unknown[0]!r}; it has {', '.join(known) or 'none'}")
    write(model, Path(path), **options)


def _module(path: str | os.PathLike[str], suffix: str, modules: dict[str, str], verb: str) -> Any:
    if suffix.lower() not in modules:
        raise FormatError(f"cannot {verb} {path}: expected a name that ends in one of {' '.join(modules)}")
    try:
        return importlib.import_module(f"glassnet.formats.{modules[suffix.lower()]}")
    except ModuleNotFoundError as error:
        if error.name != "onnx":
            raise
        raise GlassnetError(f'cannot {verb} {path} without ONNX; run: pip install "glassnet[onnx]"') from None
