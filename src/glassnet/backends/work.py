"""An estimate of how much work a graph of primitives is."""

import math
from collections.abc import Sequence

from glassnet.graph.elementwise import Elementwise
from glassnet.graph.loop import scan
from glassnet.graph.node import Node, topological
from glassnet.graph.reductions import contract, lost_dims
from glassnet.graph.sizes import concrete, resolve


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
