"""The means and deviations by which a model's graph standardises its inputs and targets."""

from itertools import chain
from typing import NamedTuple

import numpy as np

import glassnet as gn
from glassnet.graph.node import Node, topological
from glassnet.graph.primitive import literal, param

Moments = tuple[np.ndarray, np.ndarray]  # mean and deviation

_UNSCALED = np.zeros(1, np.float32), np.ones(1, np.float32)


class Scaling(NamedTuple):
    """`None` leaves the moments to the data."""

    inputs: Moments | None = None
    targets: Moments | None = None

    def equals(self, other: "Scaling") -> bool:
        ours, theirs = (chain.from_iterable(part or () for part in scaling) for scaling in (self, other))
        return all(map(np.array_equal, ours, theirs))


def scaling_of(model: gn.Model) -> Scaling:
    """Finds `(x - mean) / deviation` ahead of all weights, and `y * deviation + mean` at the end."""
    inputs = targets = _UNSCALED
    for node in topological(model.outputs[:1]):
        if (found := _constants(node, "subtract", "divide")) and all(x.op is not param for x in topological([node])):
            inputs = found
            break
    if found := _constants(model.outputs[0], "multiply", "add"):
        targets = found[1], found[0]
    return Scaling(inputs, targets)


def _constants(node: Node, first: str, second: str) -> tuple[np.ndarray, np.ndarray] | None:
    """`a` and `b`, if the node is `second(first(x, a), b)`."""
    if node.op.name != second or node.inputs[0].op.name != first:
        return None
    a, b = node.inputs[0].inputs[1], node.inputs[1]
    return (a.attrs["value"], b.attrs["value"]) if a.op is literal and b.op is literal else None
