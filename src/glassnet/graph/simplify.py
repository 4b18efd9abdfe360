"""Rewrites that save work on every back end: shared subexpressions, and operations that do nothing."""

from collections.abc import Hashable, Sequence

from glassnet.graph import elementwise
from glassnet.graph.elementwise import Elementwise, cast
from glassnet.graph.loop import loop, parts, replay, scan
from glassnet.graph.node import FLOAT, Node, rebuild, rewrite
from glassnet.graph.primitive import literal, param, scalar_of, size_of
from glassnet.graph.reductions import contract, reduce_sum
from glassnet.graph.sizes import product
from glassnet.graph.structure import broadcast, inverse, reshape, transpose


def simplify(outputs: Sequence[Node]) -> list[Node]:
    seen: dict[Hashable, Node] = {}

    def rule(node: Node, inputs: list[Node]) -> Node:
        if node.op is scan:
            initial, xs, _ = parts(inputs, node.attrs)
            return loop(replay(node, inputs, rule), initial, xs, node.attrs["reverse"])
        simple = _simpler(rebuild(node, inputs))
        return seen.setdefault(_identity(simple), simple)

    return rewrite(outputs, rule)


def _identity(node: Node) -> Hashable:
    if node.op is literal and not node.shape:
        return node.dtype, repr(scalar_of(node))
    return (node.op, node.inputs, *sorted(node.attrs.items())) if node.inputs or node.op is param else node


def _simpler(node: Node) -> Node:
    if not node.inputs:
        return node
    op, x = node.op, node.inputs[0]
    if op in (elementwise.identity, elementwise.stop_gradient, elementwise.bounded):
        return x
    if op in (reshape, broadcast) and x.shape == node.shape:
        return x
    if op in (reshape, broadcast) and x.op is op:
        return _simpler(rebuild(node, x.inputs))
    if op is transpose and node.attrs["axes"] == tuple(range(x.ndim)):
        return x
    if op is transpose and x.op is transpose:
        return _simpler(transpose(x.inputs[0], axes=tuple(x.attrs["axes"][i] for i in node.attrs["axes"])))
    if op is contract:
        return _absorb_transposes(node)
    if op is reduce_sum and x.op is broadcast and not x.inputs[0].shape:
        times = size_of(product(x.shape[axis] for axis in node.attrs["axes"]))
        return _simpler(broadcast(_simpler(elementwise.multiply(x.inputs[0], cast(times, x.dtype))), shape=node.shape))
    if op is elementwise.multiply and 1 in map(scalar_of, node.inputs):
        return node.inputs[scalar_of(x) == 1]
    if op is elementwise.divide and node.dtype == FLOAT and scalar_of(node.inputs[1]) == 1:
        return x
    if isinstance(op, Elementwise) and any(operand.op is broadcast for operand in node.inputs):
        narrow = rebuild(node, [y.inputs[0] if y.op is broadcast else y for y in node.inputs])
        return _simpler(broadcast(_simpler(narrow), shape=node.shape))
    return node


def _absorb_transposes(node: Node) -> Node:
    operands, labels = list(node.inputs), list(node.attrs["labels"])
    for side, x in enumerate(node.inputs):
        if x.op is transpose:
            operands[side] = x.inputs[0]
            labels[side] = tuple(labels[side][axis] for axis in inverse(x.attrs["axes"]))
    return contract(*operands, labels=tuple(labels))
