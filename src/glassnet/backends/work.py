"""Sizing up work: how much a graph of primitives is, and the room that it is given."""

import math
from collections.abc import Sequence

from glassnet.graph.elementwise import Elementwise
from glassnet.graph.loop import scan
from glassnet.graph.node import Node, topological
from glassnet.graph.reductions import contract, lost_dims
from glassnet.graph.sizes import concrete, resolve

CALL_SECONDS = 0.04  # on a processor, where a pause between calls costs little


def operations(nodes: Sequence[Node], batch: int, time: int, pointwise: int = 1) -> int:
    """Floating-point operations, of which each one outside a contraction counts `pointwise` times."""
    total = 0
    for node in nodes:
        if node.op is scan:
            steps = resolve(node.inputs[node.attrs["carries"]].shape[0], batch, time)
            total += steps * operations(topological(node.attrs["body"].outputs), batch, time, pointwise)
        elif isinstance(node.op, Elementwise) or lost_dims(node) or node.op is contract:
            elements = math.prod(concrete((*node.shape, *lost_dims(node)), batch, time))
            total += elements * (2 if node.op is contract else pointwise)
    return total


def power_of_two(size: int) -> int:
    """The least one that is not below `size`."""
    return 1 << (size - 1).bit_length()
