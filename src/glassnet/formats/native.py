"""glassnet's own file: safetensors, with the graph of named operators as JSON in its metadata."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from glassnet.errors import FormatError, GlassnetError
from glassnet.files import write_atomically
from glassnet.graph.body import Body
from glassnet.graph.cell import Cell
from glassnet.graph.node import BOOL, FLOAT, INT, Label, Node, Op, Type, topological
from glassnet.graph.operator import Operator
from glassnet.graph.primitive import constant, input_, literal, param, parameter, placeholder, result
from glassnet.graph.sizes import Size
from glassnet.training.model import Model

VERSION = 1
MOST_NODES = 100_000
MOST_ELEMENTS = 2**31 - 1  # in one sample of any node


def save(model: Model, path: Path) -> None:
    write_atomically(path, dumps(model))


def load(path: Path) -> Model:
    return loads(path.read_bytes())


def dumps(model: Model) -> bytes:
    writer = _Writer(model)
    numbers: dict[Node, int] = {}
    description = {
        "version": VERSION,
        "nodes": writer.nodes(model.nodes, numbers),
        "layers": [[label.kind, name] for label, name in model.layer_names.items()],
        "inputs": [numbers[x] for x in model.inputs],
        "outputs": numbers[model.outputs[0]] if model.single_output else [numbers[y] for y in model.outputs],
        "losses": [numbers[cost] if isinstance(cost, Node) else cost for cost in model.losses],
        "frozen": sorted(model.frozen),
        "seed": model.engine.seed,
        "steps": model.steps,
        "epochs": model.epochs,
        "metadata": model.metadata,
    }
    try:
        text = json.dumps(description, separators=(",", ":"))
    except TypeError as error:
        raise GlassnetError(f"model.metadata must hold only what JSON can: {error}") from None
    return safetensors.numpy.save({**model.params, **writer.constants}, {"glassnet": text})


def loads(content: bytes) -> Model:
    try:
        tensors = safetensors.numpy.load(content)
    except (safetensors.SafetensorError, KeyError) as error:
        raise FormatError(f"not a whole safetensors file ({error})") from None
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    if "glassnet" not in (header.get("__metadata__") or {}):
        raise FormatError("it holds weights but no graph; build the model, then call model.load_weights on it")
    try:
        return _model(json.loads(header["__metadata__"]["glassnet"]), tensors)
    except GlassnetError:
        raise
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        AssertionError,
        ArithmeticError,
        RecursionError,
    ) as error:
        raise FormatError(f"its graph is damaged ({type(error).__name__}: {error})") from None


def _model(description: Mapping[str, Any], tensors: Mapping[str, np.ndarray]) -> Model:
    if description["version"] != VERSION:
        raise FormatError(f"it has format version {description['version']}, and this glassnet reads {VERSION}; upgrade")
    nodes = _Reader([Label(str(kind), str(name)) for kind, name in description["layers"]], tensors).nodes(
        description["nodes"]
    )
    outputs = description["outputs"]
    model = Model(
        [nodes[number] for number in description["inputs"]],
        nodes[outputs] if isinstance(outputs, int) else [nodes[number] for number in outputs],
        [nodes[cost] if isinstance(cost, int) else cost for cost in description["losses"]],
        description["seed"],
    )
    model.frozen, model.metadata = (
        set(description["frozen"]) & set(model.params),
        dict(description["metadata"]),
    )
    model.steps, model.epochs = abs(int(description["steps"])), abs(int(description["epochs"]))
    return model


class _Writer:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.layers = {label: number for number, label in enumerate(model.layer_names)}
        self.constants: dict[str, np.ndarray] = {}

    def nodes(self, order: Sequence[Node], numbers: dict[Node, int]) -> list[dict[str, Any]]:
        entries = []
        for node in order:
            numbers[node] = len(numbers)
            entry = {"op": node.op.name, **self.details(node)}
            if node.inputs:
                entry["inputs"] = [numbers[x] for x in node.inputs]
            if node.label:
                entry["layer"] = self.layers[node.label]
            entries.append(entry)
        return entries

    def details(self, node: Node) -> dict[str, Any]:
        if node.op is input_:
            return {"shape": self.value(node.shape), "dtype": node.dtype}
        if node.op is param:
            return {"tensor": self.model.name_of(node), "role": node.attrs["cell"].role}
        if node.op is literal:
            name = f"__constant__.{len(self.constants)}"
            self.constants[name] = node.attrs["value"]
            return {"op": "constant", "tensor": name}
        return {"attrs": {name: self.value(value) for name, value in node.attrs.items()}}

    def value(self, value: Any) -> Any:
        """An attribute as JSON. Whatever JSON lacks becomes an object with a single key."""
        if isinstance(value, tuple):
            return [self.value(item) for item in value]
        if isinstance(value, Size):
            return {"size": [value.scale, value.batches, value.lengths]}
        if isinstance(value, slice):
            return {"slice": [value.start, value.stop, value.step]}
        if isinstance(value, Body):
            numbers: dict[Node, int] = {}
            nodes = self.nodes([*value.inputs, *topological(value.outputs, value.inputs)], numbers)
            return {"body": [nodes, len(value.inputs), [numbers[y] for y in value.outputs]]}
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": repr(value)}
        return {"ellipsis": None} if value is ... else value


class _Reader:
    """Builds each node as a user would, so that every operator checks its operands and options."""

    def __init__(self, labels: Sequence[Label], tensors: Mapping[str, np.ndarray]) -> None:
        self.labels, self.tensors, self.count = labels, tensors, 0

    def nodes(self, entries: Sequence[Mapping[str, Any]]) -> list[Node]:
        self.count += len(entries)
        if self.count > MOST_NODES:
            raise FormatError(f"its graph has more than {MOST_NODES:,} nodes, which is the limit")
        nodes: list[Node] = []
        for entry in entries:
            node = self.node(entry, [nodes[number] for number in entry.get("inputs", ())])
            sizes = [dim.scale if isinstance(dim, Size) else dim for dim in node.shape]
            if not all(type(size) is int and size > 0 for size in sizes) or math.prod(sizes) > MOST_ELEMENTS:
                raise FormatError(f"a node has the shape {node.shape}; the limit is {MOST_ELEMENTS:,} elements")
            nodes.append(node.labelled(self.labels[entry["layer"]]) if "layer" in entry else node)
        return nodes

    def node(self, entry: Mapping[str, Any], inputs: list[Node]) -> Node:
        name = entry["op"]
        if name == "input" and entry["dtype"] in (FLOAT, INT, BOOL):
            return placeholder(Type(self.value(entry["shape"]), entry["dtype"]))
        if name == "constant":
            return constant(self.tensors[entry["tensor"]])
        if name == "param":
            weight = self.tensors[entry["tensor"]]
            cell = Cell(weight.shape, role=str(entry["role"]))
            cell.value = weight
            return parameter(cell)
        op = result if name == "result" else Op.public.get(name)
        if not isinstance(op, Op):
            raise FormatError(f"it uses the operator {name!r}, which this glassnet lacks; upgrade")
        attrs = {key: self.value(value) for key, value in entry["attrs"].items()}
        if isinstance(op, Operator) and not set(attrs["roles"]) <= op.operands:
            raise FormatError(f"its graph gives {name} operands that it does not take")
        return op.build(inputs, attrs)

    def value(self, value: Any) -> Any:
        match value:
            case list():
                return tuple(map(self.value, value))
            case {"size": [int(scale), 0 | 1 | 2 as batches, lengths]} if all(stride > 0 for _, stride in lengths):
                return Size(scale, batches, tuple((int(offset), int(stride)) for offset, stride in lengths))
            case {"slice": ends}:
                return slice(*ends)
            case {"body": [entries, inputs, outputs]}:
                nodes = self.nodes(entries)
                return Body(tuple(nodes[:inputs]), tuple(nodes[number] for number in outputs))
            case {"float": text}:
                return float(text)
            case {"ellipsis": _}:
                return ...
            case dict():
                raise FormatError(f"its graph has the unknown attribute {value}")
        return value
