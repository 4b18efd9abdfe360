"""A graph within a node, as a loop has one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from glassnet.graph.node import Node, Type, dependents, rewrite, topological
from glassnet.graph.primitive import literal, placeholder


@dataclass(frozen=True, eq=False)
class Body:
    """A closed function. Its last inputs stand for captured values, which are the owning node's last operands."""

    inputs: tuple[Node, ...]
    outputs: tuple[Node, ...]


def trace(function: Callable[[list[Node]], Sequence[Node]], types: Sequence[Type]) -> tuple[Body, list[Node]]:
    """A function's body, and the values that it captures. Whatever needs no argument is computed outside."""
    arguments = [placeholder(kind) for kind in types]
    outputs = function(arguments)
    # Nothing older than the arguments can depend on them, so the walk need not cover the outer graph.
    order = topological(outputs, _Older(arguments[0]))
    inner = dependents(order, arguments)
    used = [operand for node in order if node in inner for operand in node.inputs] + list(outputs)
    outer = [node for node in dict.fromkeys(used) if node not in inner]
    captured = [node for node in outer if node.op is not literal or node.shape]
    known = {node: placeholder(node.type) for node in captured}
    inputs = (*arguments, *known.values())
    return Body(inputs, tuple(rewrite(outputs, known=known))), captured


@dataclass
class _Older:
    than: Node

    def __contains__(self, node: object) -> bool:
        return isinstance(node, Node) and node.serial < self.than.serial
