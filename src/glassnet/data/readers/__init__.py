"""Choosing the reader for a file, a folder or a data set's name."""

import os
import re
from pathlib import Path

from glassnet.data.readers import arrays, datasets, fasta
from glassnet.data.schema import Options, Schema
from glassnet.data.source import STANDARD_INPUT, format_suffix, name_of, read_bytes
from glassnet.data.table import Table
from glassnet.errors import DataError

Source = str | os.PathLike[str]

IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm"}
_IMAGE_STARTS = (b"\x89PNG", b"\xff\xd8\xff")
_NOT_TABLES = {".xlsx", ".xls", ".ods", ".parquet", ".json", ".jsonl", ".zip", ".pkl", ".pt", ".safetensors"}


def read_table(source: Source, options: Options, schema: Schema) -> Table:
    path = Path(source).expanduser()
    if str(source) in datasets.NAMES and not path.exists():
        return datasets.read_dataset(str(source), options.split)
    if path != STANDARD_INPUT and not path.exists():
        raise DataError(f"{path}: expected a file, a folder or a data set ({', '.join(datasets.NAMES)})")
    if not path.is_dir():
        return _read_file(path, options, schema)
    if images := arrays.find_idx_images(path, options.split):
        return _read_file(images, options, schema)
    if part := _find_part(path, options.split):
        return read_table(part, options, schema)

    from glassnet.data.readers.images import read_image_folder

    return read_image_folder(path, options, schema)


def _find_part(folder: Path, split: str) -> Path | None:
    """The entry for one split in a folder that has both, such as train/ or mnist_test.csv."""
    words = {entry: re.split(r"[\W_]", entry.name.lower()) for entry in folder.iterdir()}
    parts = {part: [entry for entry in words if {part, f"{part}ing"} & set(words[entry])] for part in ("train", "test")}
    return parts[split][0] if all(len(entries) == 1 for entries in parts.values()) else None


def _read_file(path: Path, options: Options, schema: Schema) -> Table:
    source, suffix = name_of(path), format_suffix(path)
    if suffix in _NOT_TABLES:
        raise DataError(f"{source}: {suffix} files cannot be read as data; save it as CSV or .npz")
    content = read_bytes(path)
    if content.startswith(arrays.IDX_START):
        return arrays.read_idx(content, path)
    if content.startswith(arrays.NUMPY_STARTS) or suffix in (".npy", ".npz"):
        return arrays.read_numpy(content, source, options)
    if fasta.START.match(content) or suffix in fasta.SUFFIXES:
        return fasta.read_fasta(content, source)
    if content.startswith(_IMAGE_STARTS) or suffix in IMAGE_SUFFIXES:
        from glassnet.data.readers.images import read_image

        return read_image(content, source, options, schema)

    from glassnet.data.readers.delimited import read_delimited

    names = [*(options.target or ()), *options.ignore, *schema.layout]
    return read_delimited(content, source, options.header, names, knd=suffix == ".knd")
