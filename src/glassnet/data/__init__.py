"""Readers and data sets."""

import gzip
import os
from pathlib import Path

import numpy as np

from glassnet.errors import DataError


def read(source: str | os.PathLike[str], *, split: str = "train") -> tuple[np.ndarray, np.ndarray]:
    """Images in 0..1, shaped (n, 1, height, width), and integer labels, from an IDX folder."""
    folder = Path(__file__).with_name("mnist_sample") if source == "mnist-sample" else Path(source)
    prefix = "train" if split == "train" else "t10k"
    images, labels = (_read_idx(folder, f"{prefix}-{kind}*") for kind in ("images", "labels"))
    return images[:, None] / np.float32(255), labels.astype(np.int64)


def _read_idx(folder: Path, pattern: str) -> np.ndarray:
    path = min(folder.glob(pattern), default=None)
    if path is None:
        raise DataError(f"{folder}: expected a file named {pattern}")
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    shape = np.frombuffer(content, ">u4", content[3], 4)
    return np.frombuffer(content, np.uint8, offset=4 + 4 * len(shape)).reshape(shape)
