"""A printer and a checker for graphs of either level."""

from collections.abc import Sequence

import numpy as np

from glassnet.errors import ShapeError
from glassnet.graph.body import Body
from glassnet.graph.cell import Cell
from glassnet.graph.node import Node, topological


def format_graph(outputs: Sequence[Node], inputs: Sequence[Node] = ()) -> str:
    """One line for each node, with bodies indented beneath theirs."""
    order = list(dict.fromkeys([*inputs, *topological(outputs)]))
    names = {node: f"%{number}" for number, node in enumerate(order)}
    lines = []
    for node in order:
        attrs = [f"{key}={_short(value)}" for key, value in node.attrs.items() if key not in ("body", "roles")]
        arguments = ", ".join([*(names[x] for x in node.inputs), *attrs])
        lines.append(f"{names[node]}: {node.dtype}{list(node.shape)} = {node.op}({arguments})")
        if body := node.attrs.get("body"):
            lines += ["    " + line for line in format_graph(body.outputs, body.inputs).splitlines()]
    return "\n".join([*lines, "return " + ", ".join(names[node] for node in outputs)])


def _short(value: object) -> object:
    if isinstance(value, np.ndarray):
        return "..." if value.ndim else value.item()
    return value.role or "..." if isinstance(value, Cell) else value


def check_graph(outputs: Sequence[Node]) -> None:
    """Raise unless every node has the type that its rule gives, and every body is closed."""
    for node in topological(outputs):
        again = node.op.build(node.inputs, node.attrs)
        if (again.type, again.results) != (node.type, node.results):
            raise ShapeError(f"{node} should have the type {again.dtype} {again.shape}")
        if isinstance(body := node.attrs.get("body"), Body):
            check_graph(body.outputs)
            for inner in topological(body.outputs):
                if inner.op.name in ("input", "param") and inner not in body.inputs:
                    raise ShapeError(f"the body of {node} uses {inner}, which is not among its inputs")
