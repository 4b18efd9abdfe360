"""Binary arrays: MNIST's IDX files, and NumPy's .npy and .npz."""

import io
import math
import re
import tokenize
import zipfile
import zlib
from collections.abc import Container
from pathlib import Path
from typing import IO

import numpy as np

from glassnet.data.digits import PIXELS
from glassnet.data.schema import Options
from glassnet.data.source import check_bytes, name_of, read_bytes
from glassnet.data.table import Column, Table, listing, numbered_rows
from glassnet.errors import DataError

IDX_START = b"\0\0"
NUMPY_STARTS = (b"\x93NUMPY", b"PK\x03\x04")

_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_IDX_IMAGES = re.compile(r".*?(?P<split>train|t10k|test)[-_]images[-_.]idx\d.*", re.IGNORECASE)
_INPUT_KEYS = ("x", "images", "inputs", "features", "data", "arr_0")
_TARGET_KEYS = ("y", "labels", "label", "targets", "target", "arr_1")


def find_idx_images(folder: Path, split: str) -> Path | None:
    """The images of one split, if the folder holds IDX files."""
    found = {path: _IDX_IMAGES.fullmatch(path.name) for path in sorted(folder.iterdir()) if path.is_file()}
    is_training = {path: match["split"].lower() == "train" for path, match in found.items() if match}
    if not is_training:
        return None
    wanted = [path for path in is_training if is_training[path] == (split == "train")]
    if len({_idx_key(path.name) for path in wanted}) != 1:
        names = listing(path.name for path in is_training)
        raise DataError(f"{folder}: expected one file of {split} images, found {names}; name the file itself")
    return wanted[0]


def read_idx(content: bytes, path: Path) -> Table:
    """An IDX file. One of images brings the labels that lie beside it."""
    array = _parse_idx(content, name_of(path))
    labels_key = _idx_key(path.name).replace("imagesidx3", "labelsidx1")
    if array.ndim == 3 and labels_key != _idx_key(path.name):
        for other in sorted(path.parent.iterdir()):
            if _idx_key(other.name) == labels_key and other.is_file():
                return _pair(array, _parse_idx(read_bytes(other), str(other)), "label", name_of(path))
    if array.ndim == 1:
        return Table(name_of(path), _columns(array, "label", name_of(path)))
    return Table(name_of(path), array=array)


def read_numpy(content: bytes, source: str, options: Options) -> Table:
    arrays = _parse_numpy(content, source)
    if len(arrays) == 1:
        (inputs,) = arrays.values()
    else:
        input_key = _find_key(arrays, _INPUT_KEYS, options.split)
        if input_key is None:
            raise DataError(f"{source}: expected arrays named x and y, found {listing(arrays) or 'none'}")
        inputs = arrays[input_key]
        target_key = _find_key(arrays, _TARGET_KEYS, options.split)
        # Beside x and x_test, a plain y belongs to x.
        if target_key and not ("test" in input_key and target_key in _TARGET_KEYS and holds_both_parts(content)):
            return _pair(inputs, arrays[target_key], "label" if "label" in target_key else "y", source)
    has_labels = bool(options.target) or inputs.shape[1:] == (PIXELS + 1,)
    if inputs.ndim == 1 or (inputs.ndim == 2 and has_labels):
        return Table(source, _columns(inputs, "", source), has_header=False, may_hold_targets=has_labels)
    return _pair(inputs, None, "", source)


def holds_both_parts(content: bytes) -> bool:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            names = set(map(_array_name, archive.namelist()))
    except (zipfile.BadZipFile, ValueError, RuntimeError):
        return False  # reading it will say what is wrong
    return len({_find_key(names, _INPUT_KEYS, split) for split in ("train", "test")} - {None}) == 2


def read_npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """The shape, whether the order is column-major, and the type."""
    npy = np.lib.format
    return (npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0)(file)


def _idx_key(name: str) -> str:
    """Copies of MNIST differ in punctuation, and in whether they are still gzipped."""
    return re.sub(r"[-_.]", "", name.lower().removesuffix(".gz"))


def _parse_idx(content: bytes, source: str) -> np.ndarray:
    code, rank = content[2:4].ljust(2, b"\0")
    start = 4 + 4 * rank
    if content[:2] != IDX_START or code not in _IDX_TYPES or not 1 <= rank <= 8 or len(content) < start:
        raise DataError(f"{source}: expected an IDX header, got {content[:8].hex(' ')}")
    shape = tuple(np.frombuffer(content, ">u4", rank, 4).tolist())
    return _view(content, start, shape, np.dtype(_IDX_TYPES[code]), source).reshape(shape)


def _parse_numpy(content: bytes, source: str) -> dict[str, np.ndarray]:
    try:
        if not content.startswith(b"PK"):
            return {"x": _parse_npy(content, source)}
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            check_bytes(sum(entry.file_size for entry in archive.infolist()), source)
            names = archive.namelist()
            return {_array_name(name): _parse_npy(archive.read(name), source) for name in names}
    except DataError:
        raise
    except (ValueError, EOFError, RuntimeError, tokenize.TokenError, zipfile.BadZipFile, zlib.error) as error:
        raise DataError(f"{source}: expected a NumPy file, but it is damaged or of another kind ({error})") from None


def _array_name(member: str) -> str:
    return Path(member).stem.lower()


def _parse_npy(content: bytes, source: str) -> np.ndarray:
    """`np.load` would allocate whatever the header claims before it looked at the file's size."""
    file = io.BytesIO(content)
    shape, column_major, dtype = read_npy_header(file)
    if dtype.kind not in "biufUS":
        raise DataError(f"{source}: expected numbers or text, got {dtype}; save the array as float32")
    return _view(content, file.tell(), shape, dtype, source).reshape(shape, order="F" if column_major else "C")


def _view(content: bytes, start: int, shape: tuple[int, ...], dtype: np.dtype, source: str) -> np.ndarray:
    expected, found = math.prod(shape) * dtype.itemsize, len(content) - start
    if expected != found:
        raise DataError(f"{source}: shape {shape} needs {expected:,} bytes, got {found:,}; it is damaged or cut short")
    if not expected:
        raise DataError(f"{source}: expected samples, got an empty array of shape {shape}")
    return np.frombuffer(content, dtype, offset=start).reshape(-1)


def _find_key(arrays: Container[str], stems: tuple[str, ...], split: str) -> str | None:
    keys = (key for stem in stems for key in (f"{stem}_{split}", f"{split}_{stem}", stem))
    return next((key for key in keys if key in arrays), None)


def _pair(inputs: np.ndarray, targets: np.ndarray | None, name: str, source: str) -> Table:
    if inputs.ndim == 0 or inputs.dtype.kind in "US":
        raise DataError(f"{source}: expected rows of numbers, got {inputs.dtype} of shape {inputs.shape}")
    inputs = inputs[:, None] if inputs.ndim == 1 else inputs
    if targets is None:
        return Table(source, array=inputs)
    if targets.shape[:1] != inputs.shape[:1]:
        raise DataError(f"{source}: has {len(inputs):,} samples, but targets of shape {targets.shape}")
    one_a_step = inputs.ndim == 3 and targets.shape[:2] == inputs.shape[:2] and inputs.dtype != np.uint8
    if targets.ndim > 2 and not (one_a_step and targets.ndim == 3):
        raise DataError(f"{source}: expected targets for each sample or each step, got shape {targets.shape}")
    if one_a_step and targets.ndim == 2:
        targets = targets[..., None]
    return Table(source, _columns(targets, name, source), array=inputs)


def _columns(array: np.ndarray, name: str, source: str) -> list[Column]:
    """One column for each position on the last axis."""
    parts = array[None] if array.ndim == 1 else np.moveaxis(array, -1, 0)
    names = [name] if name and len(parts) == 1 else [f"{name}{i + 1}" for i in range(len(parts))]
    place = numbered_rows(source)
    if array.dtype.kind in "US":
        return [Column.of_text(name, part.astype(str).tolist(), place) for name, part in zip(names, parts)]
    return [
        Column(name, part.astype(np.uint8) if part.dtype == bool else part, place) for name, part in zip(names, parts)
    ]
