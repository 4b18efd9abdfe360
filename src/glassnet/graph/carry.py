"""The pass that carries state from one piece of a sequence to the next, for streams and truncated training."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from glassnet.errors import ShapeError
from glassnet.graph.elementwise import select
from glassnet.graph.loop import parts, scan
from glassnet.graph.node import BOOL, Node, Type, dependents, rebuild, rewrite, topological
from glassnet.graph.primitive import extent, iota, placeholder, result
from glassnet.graph.reductions import lost_dims
from glassnet.graph.sizes import TIME, Dim, has_time
from glassnet.graph.structure import assemble, broadcast, replaced, slice_, unfold


@dataclass
class Carried:
    """A graph that takes `fresh` and the states `before` a piece, and gives the states `after` it."""

    outputs: list[Node] = field(default_factory=list)
    fresh: Node = field(default_factory=lambda: placeholder(Type((), BOOL)))  # ignore `before`, and start anew
    before: list[Node] = field(default_factory=list)
    after: list[Node] = field(default_factory=list)

    def resumed(self, initial: Node) -> Node:
        self.before.append(placeholder(initial.type))
        return select(self.fresh, initial, self.before[-1])


def carry_state(outputs: Sequence[Node]) -> Carried:
    """Forward scans over time resume where they ended, and padding before time shows the steps that came."""
    carried = Carried()

    def rule(node: Node, inputs: list[Node]) -> Node:
        if node.op is scan and has_time(_length(node)) and not node.attrs["reverse"]:
            initial = parts(inputs, node.attrs)[0]
            resumed = rebuild(node, [*map(carried.resumed, initial), *inputs[len(initial) :]])
            carried.after += [result(resumed, index=index) for index in range(len(initial))]
            return resumed
        if _is_causal_padding(node):
            axis = inputs[0].shape.index(TIME)
            width = node.attrs["starts"][0][axis]
            blank = broadcast(select(carried.fresh, node.attrs["fill"], 0.0), shape=replaced(node.shape, axis, width))
            starts = ((0,) * node.ndim, *node.attrs["starts"])
            joined = assemble.build([carried.resumed(blank), inputs[0]], {**node.attrs, "starts": starts})
            carried.after.append(slice_(joined, axis=axis, start=TIME, step=1, size=width))
            return joined
        return rebuild(node, inputs)

    carried.outputs = rewrite(outputs, rule)
    return carried


def check_streamable(outputs: Sequence[Node]) -> None:
    """Refuse a graph whose output at a step is not settled by the steps up to it."""
    order = topological(outputs)
    # A value at the sequence's end is streamed as the newest one, which is right only if no step uses it.
    at_end = dependents(order, filter(_is_at_end, order))
    for node in order:
        timed = has_time(_length(node)) if node.op is scan else any(map(has_time, node.shape))
        if not _streams(node) or (timed and node in at_end):
            raise ShapeError(
                f"this model cannot stream: {node.source.op} needs later steps, or the whole sequence; "
                "use predict, or stream a model whose output comes before that operator"
            )


def _is_at_end(node: Node) -> bool:
    if node.op is result:
        (loop,) = node.inputs
        return has_time(_length(loop)) and node.attrs["index"] < loop.attrs["carries"]
    return node.op is slice_ and has_time(node.attrs["start"])


def _streams(node: Node) -> bool:
    if node.op is scan:
        captured = parts(node.inputs, node.attrs)[2]
        whole = any(has_time(dim) for x in captured for dim in x.shape)
        return not has_time(_length(node)) or not (node.attrs["reverse"] or whole)
    if node.op is slice_ and has_time(node.inputs[0].shape[node.attrs["axis"]]):
        return (node.attrs["start"], node.attrs["size"]) == (TIME - 1, 1)  # h[:, -1] is the newest step
    if node.op is iota:
        return not has_time(node.shape[0])
    if node.op is extent:
        return not has_time(node.attrs["size"])
    if _is_causal_padding(node):
        return True
    timed = [dim for dim in node.shape if has_time(dim)]
    if node.op is assemble or node.op is unfold or any(dim != TIME for dim in timed):
        shifted = node.op is assemble and any(has_time(start) for corner in node.attrs["starts"] for start in corner)
        return timed in ([], [TIME]) and not shifted
    return len(timed) < 2 and not any(map(has_time, lost_dims(node)))


def _length(node: Node) -> Dim:
    return node.inputs[node.attrs["carries"]].shape[0]


def _is_causal_padding(node: Node) -> bool:
    if node.op is not assemble or len(node.inputs) > 1 or TIME not in node.inputs[0].shape:
        return False
    piece, (corner,) = node.inputs[0], node.attrs["starts"]
    axis = piece.shape.index(TIME)
    width = corner[axis]
    return isinstance(width, int) and width > 0 and node.shape == replaced(piece.shape, axis, TIME + width)
