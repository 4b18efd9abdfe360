"""The stages of a model: the nodes that hold a value for each sample."""

import math
import re
from collections import Counter
from dataclasses import dataclass

from glassnet.errors import GlassnetError
from glassnet.graph.node import Node, dependents, topological
from glassnet.graph.primitive import param, result
from glassnet.graph.program import by_rows
from glassnet.graph.sizes import has_batch
from glassnet.training.model import Model

MOST_STAGES = 500


@dataclass
class Stage:
    node: Node
    name: str
    op: str
    sources: list[Node]  # the nearest stages before it
    weights: list[str]  # the parameters used since those
    weight_count: int


def find_stages(model: Model) -> list[Stage]:
    order = topological([*model.features, *model.predictions])
    flowing = dependents(order, model.features)
    nodes = [x for x in order if x in flowing and by_rows(x) and not any(map(has_batch, x.shape[1:]))]
    if len(nodes) > MOST_STAGES:
        raise GlassnetError(
            f"A report shows up to {MOST_STAGES} stages, but this model has {len(nodes):,}. "
            "Inspect a part of it: gn.Model(inputs, some_inner_node)."
        )
    stages, shown = [], set(nodes)
    for node, name in zip(nodes, _names(model, nodes)):
        hidden = topological(node.inputs, shown)
        sources = [x for user in [node, *hidden] for x in user.inputs if x in shown]
        weights = {model.name_of(x): math.prod(x.attrs["cell"].shape) for x in hidden if x.op is param}
        op = _maker(node).op.name
        stages.append(Stage(node, name, op, list(dict.fromkeys(sources)), list(weights), sum(weights.values())))
    return stages


def _maker(node: Node) -> Node:
    return node.inputs[0] if node.op is result else node


def _name(model: Model, node: Node) -> str:
    if node.label and (node.label.name or node.inputs):
        return model.name_of(node)
    if "reverse" in node.attrs and (label := node.inputs[-1].label) and node.inputs[-1].op is param:
        return f"{model.layer_names[label]} {'←' if node.attrs['reverse'] else '→'}"  # half of a bidirectional layer
    return re.sub(r"pool\dd", "pool", _maker(node).op.name)


def _names(model: Model, nodes: list[Node]) -> list[str]:
    """Names that several nodes share are numbered."""
    names = [_name(model, node) for node in nodes]
    counts, numbers = Counter(names), Counter[str]()
    for place, name in enumerate(names):
        if counts[name] > 1:
            numbers[name] += 1
            names[place] = f"{name} {numbers[name]}"
    return names
