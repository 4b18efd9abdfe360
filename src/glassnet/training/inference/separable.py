"""Whether a loss can be taken batch by batch, or needs all its rows at once."""

from collections.abc import Callable, Container

from glassnet.graph.node import Node, dependents, topological
from glassnet.graph.operator import Lowering, lower
from glassnet.graph.program import combines, combines_rows, everything
from glassnet.graph.sizes import Dim, has_batch, has_time
from glassnet.training.objective import ACTIVATIONS, Objective


def is_separable(objective: Objective, ragged: bool) -> bool:
    """Whether each cost on all rows is the mean of its values on their batches, weighted as the tallies are."""
    from_data, operands = dependents(topological(objective.costs), objective.inputs), list[Node]()
    heads = {head.node for head in objective.heads}
    for cost in objective.costs:
        for term in _terms(cost, from_data):
            if term.op.name not in ("mean", *ACTIVATIONS) or not _spans(term.inputs[0], has_batch):
                return False
            uneven = len(term.inputs) > 2 or (ragged and _spans(term.inputs[0], has_time))  # by weights or lengths
            if uneven and cost not in heads:  # any other cost is weighted by its count of rows
                return False
            operands += term.inputs
    with Lowering().active():
        return not combines_rows(lower(operands))


def mixer(objective: Objective) -> Node | None:
    """An operator through which one row's values depend on other rows in training, batch norm apart."""
    with Lowering(training=True).active():
        nodes = topological(lower(objective.costs))
    for node in everything(nodes):
        if combines(node) and node.source.op.name != "batch_norm":
            in_loop = node not in nodes
            if in_loop or any(_spans(later, has_batch) for later in dependents(nodes, [node])):
                return node.source
    return None


def _terms(cost: Node, from_data: Container[Node]) -> set[Node]:
    """The values from the data that a cost adds up, each times some constant."""
    terms = {cost} if cost in from_data else set()
    for node in reversed(topological([cost])):
        name, varying = node.op.name, [x for x in node.inputs if x in from_data]
        scaled = len(varying) == 1 and (name == "multiply" or (name == "divide" and node.inputs[0] in varying))
        if node in terms and (scaled or name in ("add", "subtract", "negative")):
            terms = terms - {node} | set(varying)
    return terms


def _spans(node: Node, has: Callable[[Dim], bool]) -> bool:
    return any(map(has, node.shape))
