"""A model as a WebAssembly module that describes itself, and the JavaScript that loads one."""

from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from glassnet.backends.cpu.standalone import standalone
from glassnet.data.schema import shared_entries
from glassnet.files import write_atomically
from glassnet.formats.functions import LONGEST, functions_of, programs
from glassnet.formats.native import as_json
from glassnet.graph.node import Node
from glassnet.graph.program import by_rows
from glassnet.graph.sizes import Size, product
from glassnet.nn.define import whole
from glassnet.training.model import Model

TRIPLE = "wasm32-unknown-unknown"


def save(model: Model, path: Path, time: int = LONGEST) -> None:
    write_atomically(path, module(model, time=time))
    write_atomically(path.with_suffix(".mjs"), loader().encode())


def loader() -> str:
    return files("glassnet.formats").joinpath("loader.js").read_text("utf-8")


def module(model: Model, outputs: Sequence[Node] | None = None, time: int = LONGEST) -> bytes:
    """Its `predict` gives `outputs`, which may be any of the model's nodes, or else the predictions."""
    functions = functions_of(model, outputs)
    shortest = functions["predict"].shortest
    built = standalone(programs(functions), TRIPLE, None, whole(time, "time", shortest))
    names = [model.name_of(y) for y in (model.outputs if outputs is None else outputs)]
    description = {
        "dataBytes": built.data_bytes,
        "workspaceBytes": built.workspace_bytes,
        "times": [shortest, int(time)],
        "single": outputs is None and model.single_output,
        "metadata": shared_entries(model.metadata),
        "functions": {
            verb: {
                "inputs": list(map(_port, map(model.name_of, model.features), function.program.inputs)),
                "outputs": list(map(_port, names, function.program.outputs)),
                "seeded": function.seeded,
            }
            for verb, function in functions.items()
        },
    }
    return built.code + _custom_section("glassnet", as_json(description).encode())


def _port(name: str, node: Node) -> dict[str, Any]:
    size = Size() * product(node.shape)
    dims = node.shape[by_rows(node) :]
    shape = [dim if isinstance(dim, int) else None if dim.lengths else dim.scale for dim in dims]
    return {"name": name, "dtype": node.dtype, "shape": shape, "scale": size.scale, "lengths": size.lengths}


def _custom_section(name: str, content: bytes) -> bytes:
    body = bytes([len(name)]) + name.encode() + content
    size = bytes((len(body) >> shift) & 0x7F | 0x80 * (shift < 28) for shift in range(0, 35, 7))  # as LEB128
    return b"\0" + size + body
