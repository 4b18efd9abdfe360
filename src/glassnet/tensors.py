"""The arrays and the metadata of a safetensors file."""

import json

import numpy as np
import safetensors

from glassnet.errors import FormatError

_TYPES = {"BOOL": "?", "BF16": "<u2"} | {
    f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "FIU" for size in (1, 2, 4, 8) if (kind, size) != ("F", 1)
}


def read_tensors(content: bytes) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    try:
        entries = safetensors.deserialize(content)
    except safetensors.SafetensorError as error:
        raise FormatError(f"not a whole safetensors file ({error})") from None
    arrays = {}
    for name, entry in entries:
        if entry["dtype"] not in _TYPES:
            raise FormatError(f"{name} has the type {entry['dtype']}; save it as float32")
        array = np.frombuffer(entry["data"], _TYPES[entry["dtype"]])
        if entry["dtype"] == "BF16":  # the upper half of a float32, which NumPy has no type for
            array = (array.astype(np.uint32) << 16).view(np.float32)
        arrays[name] = array.reshape(entry["shape"])
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    return arrays, header.get("__metadata__") or {}
