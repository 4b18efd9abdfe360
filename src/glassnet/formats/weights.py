"""Weights without a graph: text dumps, npz files, and state dicts in safetensors."""

import io
import os
import re
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import numpy as np

from glassnet.data.readers.arrays import read_npy_header
from glassnet.data.table import listing
from glassnet.errors import FormatError, ShapeError
from glassnet.files import write_atomically
from glassnet.formats import READERS, load
from glassnet.formats.checks import blaming
from glassnet.tensors import read_tensors
from glassnet.training.model import Model

Arrays = Mapping[str, np.ndarray]

# PyTorch marks a wrapped module's names, and numbers a recurrent module's layers.
_PYTORCH_MARKS = re.compile(r"^(module\.|_orig_mod\.)+|_l0(?=(_reverse)?$)")


def save(model: Model, path: Path) -> None:
    if path.suffix.lower() == ".npz":
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            for name, array in model.params.items():
                with archive.open(f"{name}.npy", "w") as member:
                    np.save(member, array)
        write_atomically(path, content.getvalue())
        return
    path.mkdir(exist_ok=True)
    for name, array in model.params.items():
        lines = "".join(map("{:.9g}\n".format, array.ravel().tolist()))  # nine digits give every float32 back
        write_atomically(path / f"dump_{quote(name, safe='')}.txt", lines.encode())


def read_weights(source: Mapping[str, Any] | str | os.PathLike[str], params: Arrays) -> dict[str, Any]:
    """An array for each of `params`, from a mapping, a file, or a folder of text dumps."""
    if isinstance(source, Mapping):
        return _matched(source, params)
    path = Path(source)
    path.stat()
    if path.suffix.lower() in READERS.keys() - {".safetensors"}:
        return _matched(load(path).params, params)
    with blaming(path):
        if path.is_dir():
            files = {unquote(file.stem.removeprefix("dump_")): file for file in sorted(path.glob("*.txt"))}
            found = {name: _read_dump(file, name, params[name]) for name, file in _matched(files, params).items()}
        elif path.suffix.lower() == ".npz":
            found = _read_npz(path, params)
        elif path.suffix.lower() == ".safetensors":
            found = _matched(read_tensors(path.read_bytes())[0], params)
        else:
            raise FormatError(
                "expected a folder of text dumps, or a .safetensors, .npz, .onnx or .kan file; "
                "from PyTorch, save with safetensors.torch.save_file(net.state_dict(), path)"
            )
    return found


def _matched(found: Mapping[str, Any], params: Arrays) -> dict[str, Any]:
    """The entries that the model needs. Other layers' are left, so that a part can take weights from the whole."""
    named = {name if name in params else _PYTORCH_MARKS.sub("", str(name)): name for name in found}
    spare = [name for name in named if name not in params and not name.endswith(".num_batches_tracked")]
    if missing := [name for name in params if name not in named]:
        rest = f"it also holds {listing(spare)}; give the layers those names" if spare else "it holds no others"
        raise FormatError(f"found no weights named {listing(missing)}; {rest}")
    layers = {name.rpartition(".")[0] for name in params} - {""}
    if stray := [name for name in spare if name.rpartition(".")[0] in layers]:
        raise FormatError(f"the model's layers have no place for {listing(stray)}; build them as the saved ones were")
    return {name: found[named[name]] for name in params}


def _read_dump(file: Path, name: str, present: np.ndarray) -> np.ndarray:
    content = file.read_bytes()
    text = content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "replace")
    words = text.replace(",", " ").split()
    if len(words) != present.size:
        raise ShapeError(f"expected {present.size} numbers for {name} {present.shape}, got {len(words)} in {file.name}")
    try:
        return np.array(words, np.float64).reshape(present.shape)
    except ValueError as error:
        raise FormatError(f"expected only numbers in {file.name}: {error}") from None


def _read_npz(path: Path, params: Arrays) -> dict[str, Any]:
    try:
        with zipfile.ZipFile(path) as archive:
            members = _matched({name.removesuffix(".npy"): name for name in archive.namelist()}, params)
            return {name: _read_member(archive, member, name, params[name]) for name, member in members.items()}
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise FormatError(f"not a whole npz file ({error})") from None


def _read_member(archive: zipfile.ZipFile, member: str, name: str, present: np.ndarray) -> np.ndarray:
    """The header is checked first, so that nothing larger than the weight is unpacked."""
    with archive.open(member) as file:
        shape, _, dtype = read_npy_header(file)
        if shape != present.shape or dtype.kind not in "fiub":
            raise ShapeError(f"expected {name} to be numbers of shape {present.shape}, got {dtype} of shape {shape}")
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False)
