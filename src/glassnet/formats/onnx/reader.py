"""An ONNX file as a model, whose stored arrays are its weights and whose first axis is a free batch."""

import inspect
import json
import math
from collections import ChainMap, Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from glassnet.errors import FormatError
from glassnet.formats.checks import MOST_ELEMENTS, blaming, check_count, check_nesting, check_shape, checked
from glassnet.formats.onnx import METADATA_KEY
from glassnet.formats.onnx.folding import FOLDS, MOST_FOLDED, NotFolded, sizes
from glassnet.formats.onnx.operators import RULES
from glassnet.formats.onnx.values import Value, as_node, for_any_batch, known
from glassnet.graph.cell import Cell
from glassnet.graph.node import FLOAT, Label, Node
from glassnet.graph.primitive import dtype_of, param, parameter, placeholder
from glassnet.graph.program import by_rows
from glassnet.nn import losses, shapes
from glassnet.nn.control import scan
from glassnet.nn.layers import Input
from glassnet.training.model import Model

OLDEST_OPSET = 13
OPERATORS = sorted({*RULES, *FOLDS, "Constant", "If", "Scan"})

_LOSS_OF_ACTIVATION = {"softmax": "cross_entropy", "sigmoid": "binary_cross_entropy"}

Scope = ChainMap[str, Value]


def load(path: Path) -> Model:
    try:
        file = onnx.load_model_from_string(path.read_bytes())
    except DecodeError:
        raise FormatError("not a whole ONNX file") from None
    _check_supported(file)
    reader = _Reader(path.parent)
    stored = {tensor.name for tensor in file.graph.initializer}
    inputs = {entry.name: reader.input(entry) for entry in file.graph.input if entry.name not in stored}
    outputs = [as_node(y) for y in reader.run(file.graph, ChainMap(dict(inputs)))]
    if not inputs or not outputs:
        raise FormatError("its graph has no inputs, or no outputs")

    notes = json.loads(next((entry.value for entry in file.metadata_props if entry.key == METADATA_KEY), "{}"))
    heads = [_head(y, name) for y, name in zip(outputs, [*notes.get("losses", ()), *[None] * len(outputs)])]
    outputs, costs = [y for y, _ in heads], [cost for _, cost in heads]
    model = Model(list(inputs.values()), outputs if len(outputs) > 1 else outputs[0], costs)
    model.frozen |= set(notes.get("frozen", ())) & set(model.params)
    return checked(model, notes.get("metadata", {}))


def _head(y: Node, noted: str | None) -> tuple[Node, str | Node | None]:
    """An output and a loss for it, which ONNX does not store. `predict` puts back an activation taken off here."""
    if not by_rows(y) or y.dtype != FLOAT:
        return y, None
    of_classes = y.attrs.get("axis") in (-1, y.ndim - 1) and y.ndim > 1 and y.shape[-1] != 1
    if y.op.name == "log_softmax" and of_classes:
        return y, losses.cross_entropy(y, placeholder(y.type))
    on_logits = not any(x.op is y.op for x in y.inputs)
    if on_logits and noted == "signed_cross_entropy" and y.op.name == "tanh":
        return y.inputs[0], noted
    if on_logits and noted != "mse" and (y.op.name == "sigmoid" or (y.op.name == "softmax" and of_classes)):
        return y.inputs[0], _LOSS_OF_ACTIVATION[y.op.name]
    return y, "mse" if noted == "mse" else "auto"


def _all_nodes(graph: onnx.GraphProto, depth: int = 0) -> Iterator[onnx.NodeProto]:
    check_nesting(depth)
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _all_nodes(attribute.g, depth + 1)


def _check_supported(file: onnx.ModelProto) -> None:
    opset = next((entry.version for entry in file.opset_import if entry.domain in ("", "ai.onnx")), None)
    if opset is None:
        raise FormatError("not an ONNX model: it names no version of the operators")
    if opset < OLDEST_OPSET:
        raise FormatError(f"it has opset {opset}; export it again with opset {OLDEST_OPSET} or later")
    check_count(len(file.graph.node) + len(file.graph.initializer))
    used = Counter(f"{x.domain}.{x.op_type}".removeprefix("ai.onnx.").lstrip(".") for x in _all_nodes(file.graph))
    check_count(used.total())
    if unknown := sorted(used.keys() - OPERATORS):
        raise FormatError(f"it uses operators that glassnet lacks: {', '.join(unknown)}")


class _Reader:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.labels: dict[str, Label] = {}
        self.rows: int | None = None  # the batch size, if the file fixes it
        self.elements = self.operands = 0

    def label(self, kind: str, name: str) -> Label:
        return self.labels.setdefault(name, Label(kind, name or None))

    def input(self, entry: onnx.ValueInfoProto) -> Node:
        kind = entry.type.tensor_type
        dims = [dim.dim_value if dim.dim_value > 0 else None for dim in kind.shape.dim]
        if not dims or None in dims[2:]:
            raise FormatError(
                f"the input {entry.name} has the sizes {dims}; expected the batch first, and no free size but "
                "that and the next, so export it with the others fixed"
            )
        self.rows = self.rows or dims[0]
        node = Input(tuple(dims[1:]), dtype_of(np.empty(0, onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type))))
        check_shape(node.shape)
        return node.labelled(self.label("input", entry.name))

    def array(self, tensor: onnx.TensorProto) -> np.ndarray:
        self.count(math.prod(max(abs(dim), 1) for dim in tensor.dims))
        try:
            array = onnx.numpy_helper.to_array(tensor, str(self.folder))
        except (onnx.checker.ValidationError, OSError, RuntimeError) as error:
            raise FormatError(f"the data of {tensor.name} must be in a file beside it: {error}") from None
        if tensor.data_type == onnx.TensorProto.BFLOAT16:
            return array.astype(np.float32)
        dtype_of(array)
        return array

    def count(self, elements: int) -> None:
        self.elements += elements
        if self.elements > MOST_ELEMENTS:
            raise FormatError(f"its arrays hold more than {MOST_ELEMENTS:,} elements, which is the limit")

    def weight(self, name: str, array: np.ndarray, trainable: bool = True) -> Node:
        layer, _, role = name.rpartition(".")
        layer, role = (layer, role) if layer and role else (name, "")
        cell = Cell(array.shape, role=role, trainable=trainable)
        cell.value = array
        return parameter(cell, self.label("param", layer))

    def run(self, graph: onnx.GraphProto, scope: Scope) -> list[Value]:
        for tensor in graph.initializer:
            array = self.array(tensor)
            is_weight = array.dtype.kind == "f" and array.ndim and array.size
            scope[tensor.name] = self.weight(tensor.name, array) if is_weight else array
        stored = {tensor.name for tensor in graph.initializer}
        uses = Counter(name for node in graph.node for name in node.input)
        for node in graph.node:
            with blaming(f"{node.op_type} {node.name or node.output[:1]}"):
                inputs = [self.look_up(name, scope) if name else None for name in node.input]
                if node.op_type == "BatchNormalization":
                    inputs[3:] = self.statistics(node, inputs[3:], uses)
                elif node.op_type == "Identity" and node.input[0] in stored and isinstance(inputs[0], Node):
                    # Exporters store equal weights once, as a new network's norms have them. They are not tied.
                    self.count(known(inputs[0]).size)
                    inputs = [self.weight(node.output[0], known(inputs[0]))]
                outputs = self.apply(node, inputs, scope)
                scope.update(zip(node.output, outputs))
        return [self.look_up(entry.name, scope) for entry in graph.output]

    def look_up(self, name: str, scope: Scope) -> Value:
        if name not in scope:
            raise FormatError(f"the value {name} is never computed, or is an optional output that glassnet lacks")
        return scope[name]

    def statistics(self, node: onnx.NodeProto, vectors: list[Any], uses: Counter[str]) -> Iterator[Node]:
        """A batch norm's running values, as weights that no optimiser moves."""
        for name, vector, role in zip(node.input[3:], vectors, ("running_mean", "running_var"), strict=True):
            if uses[name] == 1 and isinstance(vector, Node) and vector.op is param:
                vector.attrs["cell"].trainable = False
                yield vector
            else:
                self.count(known(vector).size)
                yield self.weight(f"{node.output[0]}.{role}", known(vector), trainable=False)

    def apply(self, node: onnx.NodeProto, inputs: list[Any], scope: Scope) -> list[Value]:
        self.operands += len(inputs) + len(node.output)
        check_count(self.operands // 8)
        kind, attrs = node.op_type, {attribute.name: self.attribute(attribute) for attribute in node.attribute}
        if kind == "Constant":
            (value,) = attrs.values()
            return [np.asarray(value)]
        if kind == "If":
            return self.run(attrs["then_branch" if known(inputs[0]).item() else "else_branch"], scope.new_child())
        if kind in FOLDS and all(x is None or (isinstance(x, np.ndarray) and x.size <= MOST_FOLDED) for x in inputs):
            try:
                with np.errstate(all="ignore"):
                    folded = np.asarray(_call(FOLDS[kind], inputs, attrs))
                return [sizes(folded) if folded.dtype == object else folded]
            except NotFolded:
                pass
        if self.rows and kind == "Expand":
            inputs[0] = for_any_batch(inputs[0], known(inputs[1]).tolist(), self.rows)
        elif self.rows and kind in ("Add", "Sub", "Mul"):
            inputs = [for_any_batch(x, other.shape, self.rows) for x, other in zip(inputs, inputs[::-1])]
        if kind == "Scan":
            outcome = _call(self.scan, [scope, *inputs], attrs)
        elif kind in RULES:
            context: dict[str, Any] = {"Reshape": {"rows": self.rows}, "Split": {"num_outputs": len(node.output)}}
            self.count(sum(x.size for x in inputs if isinstance(x, np.ndarray) and x.size > MOST_FOLDED))
            outcome = _call(RULES[kind], inputs, attrs | context.get(kind, {}))
        else:
            raise FormatError("it is supported only in computing shapes")
        outputs = outcome if isinstance(outcome, list) else [outcome]
        for y in outputs:
            if isinstance(y, Node):
                check_shape(y.shape)
        return outputs

    def attribute(self, attribute: onnx.AttributeProto) -> Any:
        value = onnx.helper.get_attribute_value(attribute)
        if isinstance(value, onnx.TensorProto):
            return self.array(value)
        if isinstance(value, list):
            return [item.decode() if isinstance(item, bytes) else item for item in value]
        return value.decode() if isinstance(value, bytes) else value

    def scan(
        self,
        scope: Scope,
        *operands: Value,
        body: onnx.GraphProto,
        num_scan_inputs: int,
        scan_input_axes: Sequence[int] = (),
        scan_output_axes: Sequence[int] = (),
        scan_input_directions: Sequence[int] = (),
        scan_output_directions: Sequence[int] = (),
    ) -> list[Node]:
        count, names = len(operands) - num_scan_inputs, [entry.name for entry in body.input]
        input_axes = scan_input_axes or [0] * len(operands[count:])
        output_axes = scan_output_axes or [0] * len(body.output[count:])
        directions = {*(scan_input_directions or [0]), *(scan_output_directions or [0] * len(output_axes))}
        if len(directions) > 1 or not {*input_axes, *output_axes} <= {0, 1}:
            raise FormatError("it must run in one direction, along one of the first two axes")

        def turned(xs: Sequence[Value], axes: Sequence[int]) -> list[Node]:
            return [
                as_node(x) if axis else shapes.transpose(as_node(x), (1, 0, *range(2, x.ndim)))
                for x, axis in zip(xs, axes, strict=True)
            ]

        def step(states: list[Node], elements: list[Node]) -> tuple[list[Node], list[Node]]:
            given: dict[str, Value] = dict(zip(names, states + elements, strict=True))
            outputs = [as_node(y) for y in self.run(body, scope.new_child(given))]
            return outputs[:count], outputs[count:]

        initial = [as_node(x) for x in operands[:count]]
        final, ys = scan(step, initial, turned(operands[count:], input_axes), directions == {1})
        return [*final, *turned(ys, output_axes)]


def _call(rule: Callable[..., Any], inputs: list[Any], attrs: dict[str, Any]) -> Any:
    """An attribute that a rule does not know might change the result, so it is refused."""
    if attrs and (unknown := attrs.keys() - inspect.signature(rule).parameters.keys()):
        raise FormatError(f"its option {', '.join(sorted(unknown))} is not supported")
    return rule(*inputs, **attrs)
