"""A model's predictions as an ONNX graph, with a free batch size and length.

A named operator that ONNX has a counterpart for is written as that. Any other is lowered to primitives.
"""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper

from glassnet.errors import FormatError
from glassnet.files import write_atomically
from glassnet.formats.checks import check_metadata
from glassnet.formats.native import as_json
from glassnet.formats.onnx import GATE_PLACES, METADATA_KEY
from glassnet.graph.loop import parts
from glassnet.graph.node import FLOAT, INT, Node, rebuild, rewrite, topological
from glassnet.graph.operator import Lowering, Operator
from glassnet.graph.primitive import literal, param, result
from glassnet.graph.sizes import BATCH, TIME, Dim, Shape, Size
from glassnet.nn import windows
from glassnet.nn.define import axes_of
from glassnet.nn.indexing import spelt_out
from glassnet.training.model import Model

OPSET, IR_VERSION = 17, 8
FAR = 2**63 - 1


def save(model: Model, path: Path) -> None:
    write_atomically(path, export(model).SerializeToString())


def export(model: Model) -> onnx.ModelProto:
    graph = _Graph(model)
    inputs = [_described(graph.names[x], x) for x in model.features]
    outputs = []
    for number, (y, value) in enumerate(zip(model.predictions, graph.write(model.predictions)), start=1):
        name = "output" if model.single_output else f"output{number}"
        while name in graph.names.values():
            name += "_"
        graph.nodes.append(helper.make_node("Identity", [value], [name]))
        outputs.append(_described(name, y))
    if graph.lacking:
        raise FormatError(f"ONNX has no counterpart for this use of {', '.join(sorted(graph.lacking))}")
    file = helper.make_model(
        helper.make_graph(graph.nodes, "glassnet", inputs, outputs, graph.weights),
        producer_name="glassnet",
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
    )
    names = [cost if isinstance(cost, str) else None for cost in model.losses]
    check_metadata(model.metadata)
    notes = {"metadata": model.metadata, "frozen": sorted(model.frozen), "losses": names}
    helper.set_model_props(file, {METADATA_KEY: as_json(notes)})
    return file


def _code(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _described(name: str, node: Node) -> onnx.ValueInfoProto:
    dims = [dim if isinstance(dim, int) else str(dim) for dim in node.shape]
    return helper.make_tensor_value_info(name, _code(node.dtype), dims)


def _rule_for(node: Node) -> Callable[..., Any] | None:
    if not isinstance(node.op, Operator):
        return _PRIMITIVES.get(node.op.name)
    if any(role.startswith("gain") for role in node.attrs["roles"]):
        return None  # ONNX's recurrent cells have no norm
    return _OPERATORS.get(node.op.name)


def _expanded(node: Node, inputs: list[Any]) -> Any:
    if node.op is result and isinstance(inputs[0], list):
        return inputs[0][node.attrs["index"]]
    if isinstance(node.op, Operator) and not _rule_for(node):
        with Lowering().active():
            return node.op.expand(inputs, node.attrs)
    return rebuild(node, inputs)


class _Graph:
    """The nodes written so far. Its methods take and give the names of ONNX values."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.names: dict[Node, Any] = {x: model.name_of(x) for x in model.features}
        self.lacking: set[str] = set()
        self.count = 0

    def write(self, outputs: Sequence[Node]) -> list[str]:
        outputs = rewrite(outputs, _expanded)
        for node in topological(outputs, self.names):
            if node.op is literal:
                continue  # written where it is used, which may be within a loop
            if node.op is param:
                self.names[node] = self.model.name_of(node)
                self.weights.append(onnx.numpy_helper.from_array(node.attrs["cell"].value, self.names[node]))
            elif not (rule := _rule_for(node)):
                self.names[node] = self.lack(node)
            elif isinstance(node.op, Operator):
                self.names[node] = rule(self, node, **node.op.arguments(node.inputs, node.attrs))
            else:
                self.names[node] = rule(self, node, *node.inputs, **node.attrs)
        return [self.name(y) for y in outputs]

    def lack(self, node: Node) -> str:
        self.lacking.add(node.source.op.name)
        return "lacking"

    def fresh(self, kind: str) -> str:
        self.count += 1
        return f"/{kind}:{self.count}"

    def name(self, value: Any) -> str:
        """Of a node, of a constant such as a list of axes, or of nothing."""
        if value is None or isinstance(value, str):
            return value or ""
        if isinstance(value, Node) and value.op is not literal:
            return self.names[value]
        array = value.attrs["value"].astype(value.dtype) if isinstance(value, Node) else np.asarray(value)
        return self("Constant", value=onnx.numpy_helper.from_array(array))

    def __call__(self, kind: str, *inputs: Any, **attrs: Any) -> str:
        name = self.fresh(kind)
        self.nodes.append(helper.make_node(kind, list(map(self.name, inputs)), [name], **attrs))
        return name

    def typed(self, x: Node | None, dtype: str = FLOAT) -> Any:
        return x if x is None or x.dtype == dtype else self("Cast", x, to=_code(dtype))

    def size(self, dim: Dim) -> str:
        """A vector of one element. Free sizes are read from the inputs."""
        if isinstance(dim, int):
            return self.name([dim])
        factors = [self.of_input(BATCH) for _ in range(dim.batches)] + (
            [self.name([dim.scale])] if dim.scale != 1 else []
        )
        for offset, stride in dim.lengths:
            length = self("Add", self.of_input(TIME), [offset]) if offset else self.of_input(TIME)
            factors.append(length if stride == 1 else self("Div", length, [stride]))
        return functools.reduce(functools.partial(self, "Mul"), factors)

    def of_input(self, dim: Size) -> str:
        x = next(x for x in self.model.features if dim in x.shape)
        return self("Shape", x, start=x.shape.index(dim), end=x.shape.index(dim) + 1)

    def shape(self, shape: Shape) -> str:
        if all(isinstance(dim, int) for dim in shape):
            return self.name(np.array(shape, np.int64))
        return self("Concat", *map(self.size, shape), axis=0)

    def reshape(self, x: Any, shape: Shape) -> str:
        if sum(isinstance(dim, Size) for dim in shape) == 1:
            shape = tuple(dim if isinstance(dim, int) else -1 for dim in shape)
        return self("Reshape", x, self.shape(shape))

    def swapped(self, x: Any) -> str:
        """Between glassnet's (batch, time, features) and ONNX's (batch, channels, length)."""
        return self("Transpose", x, perm=(0, 2, 1))


def _dense(g: _Graph, node: Node, x: Node, weight: Node, bias: Node | None = None) -> str:
    if x.ndim == 2:
        return g("Gemm", *map(g.typed, (x, weight, *[bias] * (bias is not None))), transB=1)
    y = g("MatMul", g.typed(x), g("Transpose", g.typed(weight)))
    return y if bias is None else g("Add", y, g.typed(bias))


def _window(g: _Graph, node: Node, kind: str, x: Node, *operands: Any, options: Any, padding: Any, **attrs: Any) -> str:
    rank = x.ndim - 2
    taps = windows.windows_of(rank, *options)
    attrs |= {"kernel_shape": [w.size for w in taps], "strides": [w.stride for w in taps]}
    if any(w.dilation > 1 for w in taps):
        attrs["dilations"] = [w.dilation for w in taps]
    if padding == "same" and any(w.stride > 1 and isinstance(x.shape[w.axis], Size) for w in taps):
        if "dilations" in attrs:
            return g.lack(node)
        attrs["auto_pad"] = "SAME_UPPER"
    else:
        attrs["pads"] = np.transpose(windows.margins(x.shape, taps, padding)).ravel().tolist()
    if rank == 2:
        return g(kind, g.typed(x), *operands, **attrs)
    return g.swapped(g(kind, g.swapped(g.typed(x)), *operands, **attrs))


def _conv(
    g: _Graph, node: Node, x: Node, weight: Node, stride: Any, padding: Any, dilation: Any, bias: Node | None = None
) -> str:
    operands = [g.typed(weight), *[g.typed(bias)] * (bias is not None)]
    return _window(g, node, "Conv", x, *operands, options=(weight.shape[2:], stride, dilation), padding=padding)


def _pool(g: _Graph, node: Node, x: Node, size: Any, stride: Any, padding: Any, count_padding: Any = None) -> str:
    kind, attrs = ("MaxPool", {}) if count_padding is None else ("AveragePool", {"count_include_pad": +count_padding})
    return _window(g, node, kind, x, options=(size, stride), padding=padding, **attrs)


def _layer_norm(g: _Graph, node: Node, x: Node, eps: float, weight: Any = None, bias: Any = None) -> str:
    gain = g("Expand", np.float32(1), g.shape(x.shape[-1:])) if weight is None else g.typed(weight)
    return g("LayerNormalization", g.typed(x), gain, *[g.typed(bias)] * (bias is not None), epsilon=float(eps))


def _batch_norm(g: _Graph, node: Node, x: Node, momentum: float, eps: float, **vectors: Node) -> str:
    inputs = [g.typed(vectors[role]) for role in ("weight", "bias", "running_mean", "running_var")]
    attrs: dict[str, Any] = {"epsilon": float(eps), "momentum": 1.0 - momentum}
    if x.ndim == 3:
        return g.swapped(g("BatchNormalization", g.swapped(g.typed(x)), *inputs, **attrs))
    if x.ndim > 4:
        return g.reshape(
            g("BatchNormalization", g("Reshape", g.typed(x), [-1, x.shape[-1]]), *inputs, **attrs), x.shape
        )
    return g("BatchNormalization", g.typed(x), *inputs, **attrs)


def _recurrent(g: _Graph, node: Node, x: Node, reverse: bool, reset_before: bool = False, **weights: Node) -> str:
    kind, n = node.op.name.upper(), int(node.shape[-1])  # type: ignore[arg-type]
    order = np.argsort(GATE_PLACES[kind]).tolist()

    def gates(*roles: str) -> str:
        pieces = [
            g("Slice", g.typed(weights[role]), [gate * n], [gate * n + n]) if role in weights else np.zeros(n, FLOAT)
            for role in roles
            for gate in order
        ]
        return g("Unsqueeze", g("Concat", *pieces, axis=0), [0])

    initial = [
        g("Expand", g.typed(weights[role]), g.shape((1, x.shape[0], n))) if role in weights else None
        for role in ("initial", "initial_cell")[: 1 + (kind == "LSTM")]
    ]
    attrs: dict[str, Any] = {"hidden_size": n, "direction": "reverse" if reverse else "forward"}
    if kind == "GRU":
        attrs["linear_before_reset"] = int(not reset_before)
    steps = g("Transpose", g.typed(x), perm=(1, 0, 2))
    y = g(kind, steps, gates("weight_ih"), gates("weight_hh"), gates("bias_ih", "bias_hh"), None, *initial, **attrs)
    return g("Transpose", g("Squeeze", y, [1]), perm=(1, 0, 2))


def _scan(g: _Graph, node: Node, operands: Sequence[Node], axis: int) -> list[str]:
    body, reverse = node.attrs["body"], int(node.attrs["reverse"])
    (initial, xs, captured), (states, elements, stand_ins) = parts(operands, node.attrs), parts(body.inputs, node.attrs)
    g.names |= {x: g.name(outer) for x, outer in zip(stand_ins, captured)} | {
        x: g.fresh("step") for x in states + elements
    }
    outer, g.nodes = g.nodes, []
    outputs = [_described(g("Identity", name), y) for name, y in zip(g.write(body.outputs), body.outputs)]
    step = helper.make_graph(g.nodes, g.fresh("body"), [_described(g.names[x], x) for x in states + elements], outputs)
    g.nodes = outer
    attrs: dict[str, Any] = {"scan_input_axes": [axis] * len(xs), "scan_input_directions": [reverse] * len(xs)}
    if emitted := len(outputs) - len(states):
        attrs |= {"scan_output_axes": [axis] * emitted, "scan_output_directions": [reverse] * emitted}
    inputs, names = [g.name(x) for x in initial + xs], [g.fresh("Scan") for _ in outputs]
    g.nodes.append(helper.make_node("Scan", inputs, names, body=step, num_scan_inputs=len(xs), **attrs))
    return names


def _sliced(g: _Graph, x: Any, axis: int, item: slice) -> str:
    step = item.step or 1
    first, last = (0, FAR) if step > 0 else (-1, -FAR)
    start, stop = first if item.start is None else item.start, last if item.stop is None else item.stop
    return g("Slice", x, [start], [stop], [axis], [step])


def _getitem(g: _Graph, node: Node, x: Node, key: Any) -> Any:
    y, axis = g.name(x), 0
    for item in spelt_out(key if isinstance(key, tuple) else (key,), x):
        if item is None:
            y = g("Unsqueeze", y, [axis])
        elif not isinstance(item, slice):
            y = g("Gather", y, item, axis=axis)
        elif item != slice(None):
            y = _sliced(g, y, axis, item)
        axis += not isinstance(item, int)
    return y


def _flip(g: _Graph, node: Node, x: Node, axis: Any) -> str:
    return functools.reduce(lambda y, one: _sliced(g, y, one, slice(None, None, -1)), axes_of(axis, x.ndim), g.name(x))


def _slice(g: _Graph, node: Node, x: Node, axis: int, start: Dim, step: int, size: Dim) -> str:
    if isinstance(start, Size) or isinstance(size, Size):
        return g.lack(node)
    stop = start + size * step
    return _sliced(g, x, axis, slice(start, stop if stop >= 0 else None, step))


def _pad(g: _Graph, node: Node, x: Node, widths: Any, value: float) -> str:
    return g("Pad", x, np.broadcast_to(widths, (x.ndim, 2)).T.astype(np.int64).ravel(), np.array(value, x.dtype))


def _mean(g: _Graph, node: Node, x: Node, axis: Any, keepdims: bool) -> str:
    axes = axes_of(axis, x.ndim)
    return g("ReduceMean", g.typed(x), axes=axes, keepdims=+keepdims) if axes else g.name(g.typed(x))


def _argmax(g: _Graph, node: Node, x: Node, axis: int | None, keepdims: bool) -> str:
    values = g.typed(x, INT if x.dtype != FLOAT else FLOAT)
    first = g("ArgMax", g("Reshape", values, [-1]) if axis is None else values, axis=axis or 0, keepdims=+keepdims)
    return g("Cast", g.reshape(first, node.shape) if axis is None else first, to=_code(INT))


def _dropout(g: _Graph, node: Node, x: Node, rate: float, training: bool | None) -> str:
    if training is False:
        return g.name(g.typed(x))
    return g("Dropout", g.typed(x), np.float32(rate), *[True] * bool(training))


def _gather(g: _Graph, node: Node, x: Node, *indices: Node) -> str:
    if len(indices) == 1:
        return g("Gather", x, *indices)
    stacked = g("Concat", *(g("Unsqueeze", one, [-1]) for one in indices), axis=-1)
    return g("GatherND", x, g("Cast", stacked, to=_code(np.int64)))


def _contract(g: _Graph, node: Node, a: Node, b: Node, labels: Any) -> str:
    of_a, of_b, of_y = labels
    if len(of_b) == 2 and of_a[-1:] == of_b[1:] and of_y == (*of_a[:-1], of_b[0]) and of_b[0] not in of_a:
        return _dense(g, node, a, b)
    return g("Einsum", a, b, equation="{},{}->{}".format(*("".join(chr(97 + i) for i in one) for one in labels)))


def _extent(g: _Graph, node: Node, size: Dim) -> str:
    return g("Squeeze", g.size(size), [0])


def _as(kind: str, **attrs: Any) -> Callable[..., str]:
    return lambda g, node, *inputs, **_: g(kind, *inputs, **attrs)


_OPERATORS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["conv1d", "conv2d"], _conv),
    **dict.fromkeys(["max_pool1d", "max_pool2d", "avg_pool1d", "avg_pool2d"], _pool),
    **dict.fromkeys(["rnn", "gru", "lstm"], _recurrent),
    "argmax": _argmax,
    "batch_norm": _batch_norm,
    "concatenate": lambda g, node, xs, axis: g("Concat", *(g.typed(x, node.dtype) for x in xs), axis=axis),
    "dense": _dense,
    "dropout": _dropout,
    "flatten": lambda g, node, x: g("Flatten", x) if x.ndim else g.reshape(x, node.shape),
    "flip": _flip,
    "getitem": _getitem,
    "layer_norm": _layer_norm,
    "log_softmax": lambda g, node, x, axis: g("LogSoftmax", g.typed(x), axis=axis),
    "matmul": lambda g, node, a, b: g("MatMul", g.typed(a), g.typed(b)),
    "mean": _mean,
    "pad": _pad,
    "sample_normal": lambda g, node, scale: g("Mul", g.typed(scale), g("RandomNormalLike", g.typed(scale))),
    "scan": lambda g, node, operands, **_: _scan(g, node, operands, 1),
    "softmax": lambda g, node, x, axis: g("Softmax", g.typed(x), axis=axis),
    "stack": lambda g, node, xs, axis: g(
        "Concat", *(g("Unsqueeze", g.typed(x, node.dtype), [axis]) for x in xs), axis=axis
    ),
}

_SAME_NAME = (
    "abs",
    "add",
    "cos",
    "equal",
    "erf",
    "exp",
    "less",
    "log",
    "relu",
    "sigmoid",
    "sin",
    "softplus",
    "sqrt",
    "tanh",
    "where",
)

_PRIMITIVES: dict[str, Callable[..., Any]] = {
    **{name: _as(name.title()) for name in _SAME_NAME},
    **{f"to_{dtype}": _as("Cast", to=_code(dtype)) for dtype in (FLOAT, INT, "bool")},
    **dict.fromkeys(["identity", "stop_gradient", "bounded"], lambda g, node, x, **_: g.name(x)),
    "broadcast": lambda g, node, x, shape: g("Expand", x, g.shape(shape)),
    "contract": _contract,
    "divide": _as("Div"),
    "extent": lambda g, node, size: g("Cast", _extent(g, node, size), to=_code(INT)),
    "gather": _gather,
    "iota": lambda g, node, size: g("Cast", g("Range", 0, _extent(g, node, size), 1), to=_code(INT)),
    "less_equal": _as("LessOrEqual"),
    "maximum": _as("Max"),
    "multiply": _as("Mul"),
    "negative": _as("Neg"),
    "power": _as("Pow"),
    "reduce_max": lambda g, node, x, axes: g("ReduceMax", x, axes=axes, keepdims=0) if axes else g.name(x),
    "reduce_sum": lambda g, node, x, axes: g("ReduceSum", x, list(axes), keepdims=0) if axes else g.name(x),
    "reshape": lambda g, node, x, shape: g.reshape(x, shape),
    "result": lambda g, node, several, index: g.names[several][index],
    "scan": lambda g, node, *operands, **_: _scan(g, node, operands, 0),
    "slice": _slice,
    "subtract": _as("Sub"),
    "transpose": lambda g, node, x, axes: g("Transpose", x, perm=axes) if axes else g.name(x),
}
