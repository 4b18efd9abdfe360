"""What passes between ONNX nodes as they are read, a node or a known array, and the moves that many rules share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from glassnet.errors import FormatError
from glassnet.graph.node import Node
from glassnet.graph.primitive import constant, literal, param
from glassnet.graph.sizes import Dim, has_batch
from glassnet.nn import maths, shapes
from glassnet.nn.define import axes_of, axis_of

Value = Node | np.ndarray


def as_node(x: Any) -> Node:
    if isinstance(x, np.ndarray) and x.dtype == object:  # a size that is known at run time only
        counted = [maths.sum_(shapes.broadcast_to(constant(1), (dim,))) for dim in x.flat]
        return shapes.reshape(shapes.stack(counted), x.shape)
    return constant(x)


def known(x: Value) -> np.ndarray:
    """An operand that glassnet takes as an option."""
    if not isinstance(x, Node):
        return x
    if x.op is param or x.op is literal:
        return x.attrs["cell"].value if x.op is param else x.attrs["value"]
    raise FormatError("a size or an option is computed from the data, and glassnet needs it fixed")


def refuse(**used: Any) -> None:
    for name, value in used.items():
        if value:
            raise FormatError(f"its option {name} is not supported")


def along(x: Node, axis: int, key: Any) -> Node:
    return x[(slice(None),) * axis_of(axis, x.ndim) + (key,)]


def transpose(x: Value, *, perm: Sequence[int] | None = None) -> Node:
    """Exporters transpose into ONNX's layouts, and the rules here transpose back, so pairs are merged."""
    x = as_node(x)
    order = tuple(perm or reversed(range(x.ndim)))
    if x.op.name == "transpose":
        order, x = tuple(x.attrs["axes"][axis] for axis in order), x.inputs[0]
    return x if order == tuple(range(x.ndim)) else shapes.transpose(x, order)


def swapped(x: Value) -> Node:
    """Between ONNX's (batch, channels, length) and glassnet's (batch, time, features)."""
    return transpose(x, perm=(0, 2, 1))


def for_any_batch(x: Value, partner: Sequence[Dim], rows: int) -> Value:
    """An array that was stored with a copy for each of the exporter's `rows`, cut to one that broadcasts."""
    if isinstance(x, Node) and x.op is not param:
        return x
    for axis in range(-min(x.ndim, len(partner)), 0):
        if has_batch(partner[axis]) and x.shape[axis] == rows > 1 and (known(x) == known(x).take([0], axis)).all():
            return along(as_node(x), axis, slice(1))
    return x


def unsqueeze(x: Value, axes: Value) -> Node:
    rank = x.ndim + known(axes).size
    new = axes_of(tuple(known(axes).ravel().tolist()), rank)
    return as_node(x)[tuple(None if axis in new else slice(None) for axis in range(rank))]


def split(x: Value, parts: Value | None = None, *, axis: int = 0, num_outputs: int) -> list[Node]:
    length: Any = x.shape[axis]
    widths = [-(-length // num_outputs)] * num_outputs if parts is None else known(parts).tolist()
    ends = np.cumsum(widths).tolist()
    return [along(as_node(x), axis, slice(end - width, end)) for width, end in zip(widths, ends)]
