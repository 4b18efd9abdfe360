"""A model's graph as a table."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from glassnet.backends.work import operations
from glassnet.graph.node import Node, topological
from glassnet.graph.operator import Lowering, Operator, lower
from glassnet.graph.primitive import input_, param
from glassnet.graph.sizes import Shape, concrete, has_time

if TYPE_CHECKING:
    from glassnet.training.model import Model

SUMMARY_TIME = 100  # the length for which operations are counted, where any is allowed


class Table(str):
    """Text that shows as it prints. `rows` holds its cells, by the columns' names."""

    rows: list[dict[str, object]]

    def __repr__(self) -> str:
        return str(self)


def table(formats: dict[str, str], rows: Sequence[Sequence[object]], footer: str) -> Table:
    """Columns that have a number format are set to the right."""
    cells = [
        list(formats),
        *([format(value, spec) for value, spec in zip(row, formats.values())] for row in rows),
    ]
    widths = [max(map(len, column)) for column in zip(*cells)]
    lines = [
        "  ".join(cell.rjust(n) if spec else cell.ljust(n) for cell, n, spec in zip(row, widths, formats.values()))
        for row in cells
    ]
    text = Table("\n".join([*("".join(filter(str.isprintable, line)).rstrip() for line in lines), footer]))
    text.rows = [dict(zip(formats, row)) for row in rows]
    return text


def summarise(model: Model) -> Table:
    rows, counted = [], set[Node]()
    for node in topological(model.outputs):
        if node.op is input_ or isinstance(node.op, Operator):
            own = {x for x in node.inputs if x.op is param} - counted
            counted |= own
            shapes = ", ".join(str(kind.shape) for kind in node.results[-1:] or [node.type])
            rows.append((model.name_of(node), node.op.name, shapes, sum(_elements(x.shape) for x in own), flops(node)))
    timed = any(has_time(dim) for x in model.features for dim in x.shape)
    footer = (
        f"{sum(row[3] for row in rows):,} weights; {sum(row[4] for row in rows):,} FLOPs to predict "
        f"one sample{f' of {SUMMARY_TIME} steps' * timed}"
    )
    return table({"name": "", "operator": "", "output": "", "weights": ",", "FLOPs": ","}, rows, footer)


def flops(node: Node) -> int:
    """The floating-point operations of one named operator, for one sample."""
    operands = {x: x for x in node.inputs}
    with Lowering().active():
        lowered = lower([node], dict(operands))[0]
    return operations(topological(lowered if isinstance(lowered, list) else [lowered], operands), 1, SUMMARY_TIME)


def _elements(shape: Shape) -> int:
    return math.prod(concrete(shape, 1, SUMMARY_TIME))
