"""A run's state, and its file: the model's own safetensors, with all that training needs to go on."""

from __future__ import annotations

import json
import os
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import safetensors.numpy

from glassnet.errors import FormatError, GlassnetError
from glassnet.files import write_atomically
from glassnet.graph.body import Body
from glassnet.graph.cell import Cell
from glassnet.graph.node import Node
from glassnet.graph.primitive import literal
from glassnet.graph.program import everything
from glassnet.tensors import read_tensors

if TYPE_CHECKING:
    from glassnet.training.model import Model

VERSION = 2
CHECKSUMS = ("data", "validation", "the network's checksum")  # version 1 took them of parts only
PREFIX = "__checkpoint__"
GROUPS = ("moments", "best", "states", "tallies")


class RunState(NamedTuple):
    notes: dict[str, Any]  # as JSON can hold them
    arrays: dict[str, dict[str, np.ndarray]]  # "weights" and each of GROUPS, by name


class Checkpoint:
    """With no path, it keeps nothing."""

    def __init__(self, path: str | os.PathLike[str] | None, resume: bool) -> None:
        if resume and path is None:
            raise GlassnetError('resume=True needs the file to go on from, such as checkpoint="run.safetensors"')
        self.path, self.resume = None if path is None else Path(path), resume
        if self.path and self.path.suffix.lower() != ".safetensors":
            raise GlassnetError(f"expected the checkpoint's name to end in .safetensors, got {self.path}")

    def write(self, model: Model, state: RunState) -> None:
        assert self.path
        tensors, metadata = read_tensors(bytes(model))
        tensors |= {f"{PREFIX}/{group}/{key}": x for group in GROUPS for key, x in state.arrays[group].items()}
        metadata[PREFIX] = json.dumps({"version": VERSION, **state.notes})
        write_atomically(self.path, safetensors.numpy.save(tensors, metadata))

    def read(self, model: Model, settings: Mapping[str, Any]) -> RunState | None:
        """The state to go on from, if there is one. A file that cannot be written is reported before any work."""
        if not self.path:
            return None
        if not self.path.exists():
            if not os.access(self.path.parent, os.W_OK):
                raise GlassnetError(f"cannot write the checkpoint {self.path}; its folder must exist and be writable")
            return None
        if not self.resume:
            raise GlassnetError(f"the checkpoint {self.path} exists; resume from it, or delete it to start again")
        content = self.path.read_bytes()
        try:
            tensors, metadata = read_tensors(content)
            notes = json.loads(metadata[PREFIX])
            version, saved, latest = notes["version"], dict(notes["settings"]), dict(notes.get("latest", {}))
        except (ValueError, LookupError, TypeError, RecursionError):
            raise FormatError(f"{self.path} is not a whole checkpoint; name another file, or delete it") from None
        if version == 1:
            saved |= {key: settings[key] for key in CHECKSUMS if key in settings}
            if _constants(tensors) != _constants(read_tensors(bytes(model))[0]):
                saved["the network's checksum"] = "that of other constants"
        elif version != VERSION:
            raise FormatError(f"{self.path} has version {version}, and this glassnet reads {VERSION}; upgrade")
        # A call may bring the very objects that the run's callbacks have changed.
        mine = {key: settings.get(key) for key in latest if latest[key] == settings.get(key)}
        if difference := differing(saved | mine, settings):
            raise GlassnetError(f"{self.path} belongs to another run: {difference}; repeat that call, or start again")
        arrays = {group: _within(tensors, f"{PREFIX}/{group}/") for group in GROUPS}
        return RunState(notes | {"settings": saved}, arrays | {"weights": tensors})


def network_checksum(model: Model) -> int:
    """Of its operators with their options, its constants and its losses, in whatever order they were built."""

    def described(node: Node) -> str:
        attrs = {key: value for key, value in node.attrs.items() if not isinstance(value, Body | Cell)}
        shown = zlib.crc32(attrs["value"].tobytes()) if node.op is literal else sorted(attrs.items())
        return repr((model.name_of(node), node.shape, shown, [model.name_of(x) for x in node.inputs]))

    losses = [cost if isinstance(cost, str | None) else described(cost) for cost in model.losses]
    return zlib.crc32(repr([sorted(map(described, everything(model.nodes))), losses]).encode())


def differing(expected: Mapping[str, Any], got: Mapping[str, Any]) -> str | None:
    for key in [*expected, *got]:
        if expected.get(key) != got.get(key):
            return f"expected {key} to be {expected.get(key)}, got {got.get(key)}"
    return None


def _constants(tensors: Mapping[str, np.ndarray]) -> list[bytes]:
    return sorted(array.tobytes() for array in _within(tensors, "__constant__").values())


def _within(tensors: Mapping[str, np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    return {key.removeprefix(prefix): array for key, array in tensors.items() if key.startswith(prefix)}
