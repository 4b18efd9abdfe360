"""The demands that labels, tokens and indices lie in range: those checked before a run, and those watched in it."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from glassnet.graph.body import Body
from glassnet.graph.elementwise import bounded
from glassnet.graph.lengths import unmerged
from glassnet.graph.loop import parts, scan
from glassnet.graph.node import FLOAT, Node, rebuild, rewrite, topological
from glassnet.graph.primitive import input_, result
from glassnet.graph.reductions import reduce_max, reduce_sum
from glassnet.graph.sizes import BATCH
from glassnet.graph.structure import gather, reshape, slice_, transpose


class Watch(NamedTuple):
    check: Node
    extremes: list[Node]  # the largest index i, and the largest -1 - i, which unlike -i cannot overflow


def index_checks(outputs: Sequence[Node]) -> list[Node]:
    """The demands that can be checked before running, as they need no weights."""
    checks = []
    for node in topological(outputs):
        if node.op is bounded:
            checks.append(node)
        elif node.op is scan:
            sequences = _sequences(node)
            inner = [check for check in index_checks(node.attrs["body"].outputs) if check.inputs[0] in sequences]
            checks += [rebuild(check, [sequences[check.inputs[0]]]) for check in inner]
    return [check for check in checks if _is_known_ahead(check)]


def watch_indices(outputs: Sequence[Node], known: Collection[Node] | None = None) -> tuple[list[Node], list[Watch]]:
    """The same outputs, and a watch on each demand that `index_checks` leaves out.

    In a loop's body, `known` has the elements of those sequences that are known ahead.
    """
    watches = []

    def ahead(x: Node) -> bool:
        return _is_known_ahead(x) if known is None else x in known

    def rule(node: Node, inputs: list[Node]) -> Node:
        if node.op is bounded and not ahead(node.inputs[0]):
            watches.append(Watch(node, [_largest(inputs[0]), _largest(-1 - inputs[0])]))
        if node.op is not scan:
            return rebuild(node, inputs)
        body = node.attrs["body"]
        own, inner = watch_indices(body.outputs, [x for x, sequence in _sequences(node).items() if ahead(sequence)])
        if not inner:
            return rebuild(node, inputs)
        stacked = (*own, *(extreme for watch in inner for extreme in watch.extremes))
        longer = scan.build(inputs, {**node.attrs, "body": Body(body.inputs, stacked)})
        for check, extremes in inner:
            watches.append(Watch(check, [_largest(result(longer, index=stacked.index(x, len(own)))) for x in extremes]))
        return longer

    return rewrite(outputs, rule), watches


def _largest(x: Node) -> Node:
    """For each sample, if there are any, so that a loop's steps past a sample's end can be left out."""
    x = reshape(x, shape=unmerged(x.shape))
    axes = tuple(axis for axis, dim in enumerate(x.shape) if dim != BATCH)
    return reduce_max(x, axes=axes) if axes else x


def _sequences(node: Node) -> dict[Node, Node]:
    """A scan's sequences, by the body's input that takes their elements."""
    return dict(zip(parts(node.attrs["body"].inputs, node.attrs)[1], parts(node.inputs, node.attrs)[1]))


def _is_known_ahead(x: Node) -> bool:
    """Arithmetic on floats could round otherwise in the check than in the run, and a sum would take in padding."""
    moves = input_, gather, reshape, slice_, transpose
    return all(
        node.op not in (reduce_sum, scan) and (node.dtype != FLOAT or node.op in moves) for node in topological([x])
    )
