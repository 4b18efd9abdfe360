"""Weights without a graph."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from glassnet.errors import FormatError


def read_weights(
    source: Mapping[str, Any] | str | os.PathLike[str], params: Mapping[str, np.ndarray]
) -> dict[str, Any]:
    """An array for each of `params`, from a mapping, a safetensors file, or a folder of text dumps."""
    if isinstance(source, Mapping):
        found = dict(source)
    elif Path(source).is_dir():
        files = {name: Path(source, f"dump_{name}.txt") for name in params}
        found = {name: np.loadtxt(file).reshape(params[name].shape) for name, file in files.items() if file.exists()}
    else:
        found = safetensors.numpy.load_file(source)
    if missing := [name for name in params if name not in found]:
        raise FormatError(f"expected weights for {', '.join(missing)}, got only {', '.join(found) or 'none'}")
    return {name: found[name] for name in params}
