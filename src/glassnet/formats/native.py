"""glassnet's own file: safetensors, with the graph of named operators as JSON in its metadata."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from glassnet.errors import FormatError, GlassnetError
from glassnet.files import write_atomically
from glassnet.formats.checks import MOST_ELEMENTS, blaming, check_count, check_nesting, check_shape, checked
from glassnet.graph.body import Body
from glassnet.graph.cell import Cell
from glassnet.graph.loop import parts
from glassnet.graph.node import BOOL, FLOAT, INT, Label, Node, Op, Type, topological
from glassnet.graph.operator import Operator
from glassnet.graph.primitive import constant, input_, literal, param, parameter, placeholder, result
from glassnet.graph.sizes import BATCH, TIME, Shape, Size
from glassnet.nn.define import whole
from glassnet.tensors import read_tensors
from glassnet.training.model import Model

VERSION = 1


def save(model: Model, path: Path) -> None:
    content = dumps(model)
    with blaming(f"{path} was not written, as it could not be opened again (a .npz can keep the weights)"):
        loads(content)
    write_atomically(path, content)


def load(path: Path) -> Model:
    return loads(path.read_bytes())


def dumps(model: Model) -> bytes:
    writer = _Writer(model)
    numbers: dict[Node, int] = {}
    nodes = writer.nodes(model.nodes, numbers)
    description = {
        "version": VERSION,
        "nodes": nodes,
        "layers": [[label.kind, model.layer_names.get(label, label.name)] for label in writer.layers],
        "inputs": [numbers[x] for x in model.inputs],
        "outputs": numbers[model.outputs[0]] if model.single_output else [numbers[y] for y in model.outputs],
        "losses": [numbers[cost] if isinstance(cost, Node) else cost for cost in model.losses],
        "frozen": sorted(model.frozen),
        "seed": model.engine.seed,
        "steps": model.steps,
        "epochs": model.epochs,
        "metadata": model.metadata,
    }
    return safetensors.numpy.save({**model.params, **writer.constants}, {"glassnet": as_json(description)})


def as_json(value: Any) -> str:
    try:
        return json.dumps(value, separators=(",", ":"))
    except (TypeError, ValueError) as error:
        raise GlassnetError(f"model.metadata must hold only what JSON can: {error}") from None


def loads(content: bytes) -> Model:
    tensors, metadata = read_tensors(content)
    if "glassnet" not in metadata:
        raise FormatError("it holds weights but no graph; build the model, then call model.load_weights on it")
    description = json.loads(metadata["glassnet"])
    if description["version"] != VERSION:
        raise FormatError(f"it has format version {description['version']}, and this glassnet reads {VERSION}; upgrade")
    labels = [Label(str(kind), name and str(name)) for kind, name in description["layers"]]
    nodes = _Reader(labels, tensors, set(description["frozen"])).nodes(description["nodes"])
    for node in nodes:
        if node.op is input_ and not _is_sample_shape(node.shape):
            raise FormatError(f"an input has the shape {node.shape}; expected the batch, perhaps time, then numbers")
    outputs = description["outputs"]
    model = Model(
        [nodes[number] for number in description["inputs"]],
        nodes[outputs] if isinstance(outputs, int) else [nodes[number] for number in outputs],
        [nodes[cost] if isinstance(cost, int) else cost for cost in description["losses"]],
        description["seed"],
    )
    if any(y.results for y in model.outputs):
        raise FormatError("its graph has an output that is no array")
    model.steps, model.epochs = (whole(description[name], name, 0) % 2**31 for name in ("steps", "epochs"))
    return checked(model, description["metadata"])


def _is_sample_shape(shape: Shape) -> bool:
    return shape[:1] == (BATCH,) and all(isinstance(dim, int) for dim in shape[2 if TIME in shape[1:2] else 1 :])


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
                entry["layer"] = self.layers.setdefault(node.label, len(self.layers))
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

    def __init__(self, labels: Sequence[Label], tensors: dict[str, np.ndarray], frozen: set[str]) -> None:
        self.labels, self.tensors, self.frozen = labels, tensors, frozen
        self.count = self.depth = 0

    def nodes(self, entries: Sequence[Mapping[str, Any]]) -> list[Node]:
        self.count += len(entries)
        check_count(self.count)
        nodes: list[Node] = []
        for entry in entries:
            node = self.node(entry, [nodes[number] for number in entry.get("inputs", ())])
            check_shape(node.shape)
            nodes.append(node.labelled(self.labels[entry["layer"]]) if "layer" in entry else node)
        return nodes

    def node(self, entry: Mapping[str, Any], inputs: list[Node]) -> Node:
        name = entry["op"]
        if name == "input" and entry["dtype"] in (FLOAT, INT, BOOL):
            return placeholder(Type(tuple(self.value(entry["shape"])), entry["dtype"]))
        if name == "constant":
            return constant(self.tensor(entry["tensor"]))
        if name == "param" and not self.depth:
            weight = self.tensor(entry["tensor"])
            cell = Cell(weight.shape, role=str(entry["role"]), trainable=entry["tensor"] not in self.frozen)
            cell.value = weight
            return parameter(cell)
        if name == "result":
            return result(*inputs, index=whole(entry["attrs"]["index"], "the number of a result", 0))
        op = Op.public.get(name)
        if not isinstance(op, Operator):
            raise FormatError(f"it uses the operator {name!r}, which this glassnet lacks; upgrade")
        attrs = {key: self.value(value) for key, value in entry["attrs"].items()}
        if not set(attrs["roles"]) <= op.operands or op.operands & set(attrs) or any(x.results for x in inputs):
            raise FormatError(f"its graph gives {name} operands that it does not take")
        if name == "scan":
            _check_scan(inputs, attrs)
        return op.build(inputs, attrs)

    def tensor(self, name: str) -> np.ndarray:
        """Each serves one node, so that a small file cannot ask for many copies."""
        if name not in self.tensors:
            raise FormatError(f"its graph needs the array {name!r}, which is missing or used twice")
        return self.tensors.pop(name)

    def body(self, entries: Sequence[Mapping[str, Any]], inputs: int, outputs: Sequence[int]) -> Body:
        self.depth += 1
        check_nesting(self.depth)
        nodes = self.nodes(entries)
        self.depth -= 1
        if [node for node in nodes if node.op is input_] != nodes[:inputs] or any(nodes[y].results for y in outputs):
            raise FormatError("a function in its graph has the wrong inputs or outputs")
        return Body(tuple(nodes[:inputs]), tuple(nodes[number] for number in outputs))

    def value(self, value: Any) -> Any:
        match value:
            case list():
                return tuple(map(self.value, value))
            case {"size": [int(scale), int(batches), [] | [_] | [_, _] as lengths]} if _is_size(batches, lengths):
                return Size(scale, batches, tuple((int(offset), int(stride)) for offset, stride in lengths))
            case {"slice": ends}:
                return slice(*ends)
            case {"body": [entries, inputs, outputs]}:
                return self.body(entries, inputs, outputs)
            case {"float": text}:
                return float(text)
            case {"ellipsis": _}:
                return ...
            case dict():
                raise FormatError(f"its graph has the unknown attribute {value}")
        return value


def _is_size(batches: int, lengths: Sequence[Sequence[int]]) -> bool:
    within_limits = all(abs(offset) <= MOST_ELEMENTS and 1 <= stride <= MOST_ELEMENTS for offset, stride in lengths)
    return 0 <= batches <= 2 and bool(batches or lengths) and within_limits


def _check_scan(operands: Sequence[Node], attrs: Mapping[str, Any]) -> None:
    """What `gn.scan` ensures as it traces a step. Compiled code relies on it."""
    body, carries = attrs["body"], whole(attrs["carries"], "carries", 0)
    initial, xs, captured = parts(operands, attrs)
    states = [x.type for x in initial]
    steps = [Type(x.shape[:1] + x.shape[2:], x.dtype) for x in xs]
    if (
        (len(initial), len(xs)) != (carries, whole(attrs["sequences"], "sequences"))
        or [x.type for x in body.inputs] != states + steps + [x.type for x in captured]
        or [y.type for y in body.outputs[:carries]] != states
        or len({x.shape[:2] for x in xs}) != 1
        or not isinstance(attrs["reverse"], bool)
    ):
        raise FormatError("a scan in its graph does not fit its step")
