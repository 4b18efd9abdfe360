"""Reverse mode: gradients are further nodes, made by walking the primitives backwards."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import reduce

from glassnet.graph.elementwise import add
from glassnet.graph.node import FLOAT, Node, current_origin, dependents, topological
from glassnet.graph.primitive import Primitive, constant, result
from glassnet.graph.reductions import sum_to
from glassnet.graph.sizes import UNBOUNDED, broadcast_shapes
from glassnet.graph.structure import assemble, broadcast, zeros


def gradients(loss: Node, sources: Sequence[Node]) -> list[Node]:
    """The gradient of a scalar for each source. All are primitives, and a `Lowering` must be active."""
    found = backward([(loss, constant(1.0))], sources)
    return [found[source] if source in found else zeros(source.shape) for source in sources]


def backward(seeds: Sequence[tuple[Node, Node]], sources: Sequence[Node]) -> dict[Node, Node]:
    """From some nodes' gradients, those of the sources that they reach."""
    order = topological([node for node, _ in seeds])
    active, wanted = dependents(order, sources), set(sources)
    terms: dict[Node, list[Node]] = defaultdict(list)
    by_result: dict[Node, dict[int, list[Node]]] = defaultdict(lambda: defaultdict(list))
    for node, seed in seeds:
        terms[node].append(seed)

    found = {}
    token = current_origin.set(None)
    try:
        for node in reversed(order):
            if node not in active or (node not in terms and node not in by_result):
                continue
            current_origin.set(node.origin)
            assert isinstance(node.op, Primitive)
            gradient: Node | Mapping[int, Node]
            attrs = node.attrs
            if node.results:
                attrs = {**attrs, "needed": [x in active and x.dtype == FLOAT for x in node.inputs]}
                gradient = {index: total(parts) for index, parts in by_result.pop(node).items()}
            else:
                gradient = total(terms.pop(node))
                if node in wanted:
                    found[node] = gradient
                if node.op is result:
                    by_result[node.inputs[0]][node.attrs["index"]].append(gradient)
            if node.op.gradient_rule:
                for operand, term in zip(node.inputs, node.op.gradient_rule(gradient, node, *node.inputs, **attrs)):
                    if term is not None and operand in active and operand.dtype == FLOAT:
                        terms[operand].append(_fitted(term, operand))
    finally:
        current_origin.reset(token)
    return found


def _fitted(term: Node, operand: Node) -> Node:
    full = broadcast_shapes(term.shape, operand.shape)
    return sum_to(term if term.shape == full else broadcast(term, shape=full), operand.shape)


def total(terms: Sequence[Node]) -> Node:
    """The sum. Gradients of separate slices, such as a cell's gates, are laid side by side instead of added."""
    groups: list[list[Node]] = []
    covered: list[range] | None = None
    for term in terms:
        box = _box(term)
        if covered and box and any(a.stop <= b.start or b.stop <= a.start for a, b in zip(covered, box)):
            groups[-1].append(term)
            covered = [range(min(a.start, b.start), max(a.stop, b.stop)) for a, b in zip(covered, box)]
        else:
            groups.append([term])
            covered = box
    return reduce(add, map(_side_by_side, groups))


def _box(term: Node) -> list[range] | None:
    """For pieces laid into zeros, the span that holds them all along each axis."""
    if term.op is not assemble or term.attrs["fill"] != 0 or set(term.attrs["steps"]) != {1}:
        return None
    spans = []
    for starts, sizes in zip(zip(*term.attrs["starts"]), zip(*(piece.shape for piece in term.inputs))):
        fixed = all(isinstance(dim, int) for dim in starts + sizes)
        spans.append(range(min(starts), max(map(sum, zip(starts, sizes)))) if fixed else range(UNBOUNDED))
    return spans


def _side_by_side(terms: list[Node]) -> Node:
    if len(terms) == 1:
        return terms[0]
    starts = tuple(corner for term in terms for corner in term.attrs["starts"])
    return assemble.build([piece for term in terms for piece in term.inputs], {**terms[0].attrs, "starts": starts})
