"""Reverse mode: gradients are further nodes, made by walking the primitives backwards."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import reduce

from glassnet.graph.elementwise import add
from glassnet.graph.node import FLOAT, Node, current_origin, dependents, topological
from glassnet.graph.primitive import Primitive, constant, result
from glassnet.graph.reductions import sum_to
from glassnet.graph.sizes import broadcast_shapes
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
    summed: list[Node] = []
    for term in terms:
        if summed and _fits_beside(summed[-1], term):
            last = summed.pop()
            starts = last.attrs["starts"] + term.attrs["starts"]
            term = assemble.build(last.inputs + term.inputs, {**last.attrs, "starts": starts})
        summed.append(term)
    return reduce(add, summed)


def _fits_beside(a: Node, b: Node) -> bool:
    if not all(x.op is assemble and x.attrs["fill"] == 0 and set(x.attrs["steps"]) == {1} for x in (a, b)):
        return False
    return all(
        any(
            all(isinstance(dim, int) for dim in (i, j, m, n)) and (i + m <= j or j + n <= i)
            for i, j, m, n in zip(first_corner, second_corner, first.shape, second.shape)
        )
        for first, first_corner in zip(a.inputs, a.attrs["starts"])
        for second, second_corner in zip(b.inputs, b.attrs["starts"])
    )
