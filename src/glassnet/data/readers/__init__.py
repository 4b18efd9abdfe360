"""Choosing the reader for a file, a folder or a data set's name."""

import os
import re
from pathlib import Path

from glassnet.data.readers import arrays, datasets, fasta
from glassnet.data.schema import Options, Schema
from glassnet.data.source import STANDARD_INPUT, entries_of, format_suffix, name_of, read_bytes
from glassnet.data.table import Table, listing
from glassnet.errors import DataError

Source = str | os.PathLike[str]

IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm"}
_IMAGE_STARTS = (b"\x89PNG", b"\xff\xd8\xff")
_PART_WORDS = ({"train", "training"}, {"test", "testing"}, {"val", "valid", "validation"})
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
    if parts := _find_parts(path):
        return read_table(parts[options.split], options, schema)

    from glassnet.data.readers.images import read_image_folder

    return read_image_folder(path, options, schema)


def has_parts(source: Source) -> bool:
    """Whether it is a folder or a .npz with a training and a test part, each of the user's making."""
    path = Path(source).expanduser()
    if path.is_dir():
        return not arrays.find_idx_images(path, "test") and bool(_find_parts(path))
    return format_suffix(path) == ".npz" and path.is_file() and arrays.holds_both_parts(read_bytes(path))


def _find_parts(folder: Path) -> dict[str, Path]:
    """Entries such as train/ and mnist_test.csv. A validation part serves where there is no test part."""
    entries = entries_of(folder)
    words = {entry: set(re.split(r"[\W_]", entry.name.lower())) for entry in entries}
    train, test, validation = ([entry for entry in entries if part & words[entry]] for part in _PART_WORDS)
    folders = {entry for entry in entries if entry.is_dir()}
    has_others = not folders <= {*train, *test, *validation}
    # Beside train/, a train.txt or train.csv only lists or labels it.
    first, second = ([entry for entry in part if entry.is_dir()] or part for part in (train, test or validation))
    if len(first) == len(second) == 1 and first != second:
        # Classes may have such words in their names too, as train_ticket/ and test_tubes/ have.
        named_alike = (words[first[0]] ^ words[second[0]]) <= set().union(*_PART_WORDS)
        if test:
            are_parts = named_alike or not has_others or any(x.is_file() or _holds_folders(x) for x in first + second)
        else:
            are_parts = named_alike and (not has_others or _holds_folders(first[0]))
        if are_parts:
            return {"train": first[0], "test": second[0]}
    if not has_others and any(entry.name.lower() in _PART_WORDS[0] for entry in folders):
        names = listing(sorted(entry.name for entry in folders))
        raise DataError(f"{folder}: expected one training and one test part, found {names}; name the part's folder")
    return {}


def _holds_folders(path: Path) -> bool:
    return path.is_dir() and any(entry.is_dir() for entry in path.iterdir())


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

    return read_delimited(content, source, options, schema, knd=suffix == ".knd")
