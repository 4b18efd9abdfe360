"""Which values of the stages before it each value of a stage reads. js/trace.js follows these descriptions."""

import math
from typing import Any

import numpy as np

from glassnet.backends.array import Interpreter
from glassnet.graph.elementwise import Elementwise
from glassnet.graph.node import FLOAT, Node, Type, dependents, rebuild, topological
from glassnet.graph.operator import Lowering, Operator, lower
from glassnet.graph.primitive import input_, placeholder
from glassnet.graph.sizes import concrete
from glassnet.nn import windows
from glassnet.nn.define import axes_of, evaluate
from glassnet.view.panel import FRAME_VALUES
from glassnet.view.report.probe import own_part
from glassnet.view.report.stages import Stage

RECURRENT = {"rnn", "gru", "lstm"}
COPYING = {"reshape", "flatten", "transpose", "getitem", "concatenate", "stack", "flip", "pad", "broadcast_to"}
_WINDOWED = {f"{kind}{rank}d": rank for kind in ("conv", "max_pool", "avg_pool") for rank in (1, 2)}
_REDUCING = {"sum", "mean", "max", "argmax"}
_ALONG_AN_AXIS = {"softmax", "log_softmax", "layer_norm", "dense"}

Span = dict[str, Any]


def reach(stage: Stage, source: Node, times: list[int]) -> dict[str, Any]:
    """Spans along each axis of the source, or a table of copied elements. Other operators may read all of it."""
    node = stage.node
    spans: list[Span] = [_span(None, size) for size in concrete(source.shape[1:], 1, max(times))]
    if not isinstance(node.op, Operator) or any(x not in node.inputs for x in stage.sources):
        return {"spans": spans}
    if stage.op in COPYING:
        return {"copies": _copies(node, source, times)}
    if _is_pointwise(node, source):
        shift = node.ndim - source.ndim
        return {"spans": [span if span["size"] == 1 else _span(axis + shift) for axis, span in enumerate(spans)]}
    if source is node.inputs[0] and source not in node.inputs[1:]:
        for axis, span in _own_spans(node, times).items():
            spans[axis - 1] = span
    return {"spans": spans}


def weighted_sum(stage: Stage) -> dict[str, Any] | None:
    """For a convolution or a dense layer: each unit's weights in the order of its taps, and its bias."""
    node = stage.node
    if stage.op not in ("dense", "conv1d", "conv2d", "matmul") or not isinstance(node.op, Operator):
        return None
    fixed = node.inputs[1:]
    if any(x.op is input_ for x in topological(fixed)) or (stage.op == "matmul" and fixed[0].ndim != 2):
        return None
    if math.prod(concrete(fixed[0].shape, 1, 1)) > FRAME_VALUES:
        return None
    weight, *bias = (array.astype(np.float32) for array in evaluate(fixed))
    weight = weight.swapaxes(-1, -2) if stage.op in ("conv1d", "matmul") else weight
    axis = 0 if stage.op == "conv2d" else node.ndim - 2
    return {"weight": weight[None], "bias": bias[0][None] if bias else None, "axis": axis}


def _span(follows: int | None, size: int = 1, stride: int = 1, starts: Any = (0,), dilation: int = 1) -> Span:
    return {"follows": follows, "size": size, "stride": stride, "starts": starts, "dilation": dilation}


def _own_spans(node: Node, times: list[int]) -> dict[int, Span]:
    """For those axes of the first operand, counting the batch, that the operator does not read whole."""
    name, x, attrs = node.op.name, node.inputs[0], node.attrs
    kept: Any = []
    if name in _WINDOWED:
        return _window_spans(node, _WINDOWED[name], times)
    if name in RECURRENT:
        (steps,) = concrete(x.shape[1:2], 1, max(times))
        return {1: _span(0, steps, starts=[0 if attrs["reverse"] else 1 - steps])}
    if name in _REDUCING | _ALONG_AN_AXIS or (name == "matmul" and node.inputs[1].ndim <= 2):
        kept = [axis for axis in range(1, x.ndim) if axis not in axes_of(attrs.get("axis", -1), x.ndim)]
    elif name in ("embedding", "one_hot"):
        kept = range(1, x.ndim)
    return {axis: _span(axis - 1 if node.ndim == x.ndim else place) for place, axis in enumerate(kept)}


def _window_spans(node: Node, rank: int, times: list[int]) -> dict[int, Span]:
    attrs, pool = node.attrs, "pool" in node.op.name
    size: Any = attrs["size"] if pool else node.inputs[1].shape[2:]
    taps = windows.windows_of(rank, size, attrs["stride"], attrs.get("dilation", 1))
    # With a stride, "same" pads each sequence by its own length.
    margins = [windows.margins(concrete(node.inputs[0].shape, 1, time), taps, attrs["padding"]) for time in times]
    spans = {
        w.axis: _span(w.axis - 1, w.size, w.stride, [-pairs[place][0] for pairs in margins], w.dilation)
        for place, w in enumerate(taps)
    }
    channel = windows.CHANNEL_AXIS[rank]
    return spans | ({channel: _span(channel - 1)} if pool else {})


def _is_pointwise(node: Node, source: Node) -> bool:
    operands = {x: placeholder(x.type) for x in node.inputs}
    with Lowering().active():
        order = topological(lower([node], dict(operands)))
    return all(isinstance(x.op, Elementwise) or x.op is input_ for x in dependents(order, [operands[source]]))


def _copies(node: Node, source: Node, times: list[int]) -> np.ndarray:
    """For each sample and element, the source's element that it copies, or -1: found by copying their numbers."""
    operands = {x: placeholder(Type(x.shape, FLOAT)) for x in node.inputs}
    with Lowering().active():
        copy = lower([rebuild(node, [operands[x] for x in node.inputs])])
    longest = max(times)
    padded = concrete(source.shape, 1, longest)
    numbers = np.arange(1, math.prod(padded) + 1).reshape(padded)
    distinct = times if min(times) < longest else times[:1]
    table = np.full(concrete(node.shape, len(distinct), longest), -1, np.int32)
    for row, time in enumerate(distinct):
        interpreter = Interpreter(1, time, "float64")
        blank = {operand: np.zeros(concrete(operand.shape, 1, time)) for operand in operands.values()}
        numbered = blank | {operands[source]: numbers[(slice(None), *own_part(source, time))]}
        (filled,), (moved,) = (interpreter.evaluate(copy, given) for given in (blank, numbered))
        table[row, ...][own_part(node, time)] = np.where(moved == filled, 0, np.nan_to_num(moved))[0] - 1
    return table
