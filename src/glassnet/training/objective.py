"""What a model minimises: its costs, their targets, and what can be measured at each loss."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from glassnet.errors import DataError, GlassnetError, ShapeError
from glassnet.graph.node import FLOAT, INT, Node, Type, topological
from glassnet.graph.operator import Operator
from glassnet.graph.primitive import constant, input_, placeholder
from glassnet.graph.program import by_rows
from glassnet.graph.sizes import BATCH
from glassnet.nn import losses, maths
from glassnet.nn.shapes import broadcast_to
from glassnet.training.samples import Samples

# Each loss that may be given by name, and what turns its logits into predictions.
ACTIVATIONS: dict[str, Callable[[Node], Node]] = {
    "cross_entropy": maths.softmax,
    "binary_cross_entropy": maths.sigmoid,
    "signed_cross_entropy": maths.tanh,
    "mse": lambda x: x,
    "auto": lambda x: x,  # cross-entropy against class numbers, else mse
}
RANGES = {"cross_entropy": (0, 1), "binary_cross_entropy": (0, 1), "signed_cross_entropy": (-1, 1)}


def named_cost(name: str, output: Node, soft: bool = False) -> Node:
    """A loss on an output, against a new input: integer labels for cross-entropy, unless they are `soft`."""
    if name not in ACTIVATIONS:
        raise GlassnetError(f"loss must be one of {', '.join(ACTIVATIONS)}, or a scalar node, got {name!r}")
    if output.op.name == ACTIVATIONS[name].__name__:
        raise GlassnetError(
            f"{name} takes logits, and predict applies the {output.op.name} itself; leave gn.{output.op.name} out"
        )
    if name == "auto":
        name = "mse" if soft or output.ndim < 2 or output.shape[-1] == 1 else "cross_entropy"
    labelled = name == "cross_entropy" and not soft
    if not by_rows(output) or (name == "cross_entropy" and (output.ndim < 2 or output.shape[-1] == 1)):
        raise ShapeError(
            f"{name} cannot judge an output of shape {output.shape}; it must begin with the batch, and "
            'cross_entropy needs two classes or more: for one logit, use "binary_cross_entropy"'
        )
    target = placeholder(Type(output.shape[:-1], INT) if labelled else Type(output.shape, FLOAT))
    return getattr(losses, name)(output, target)


@dataclass(frozen=True)
class Head:
    """A loss operator in the graph: where logits meet targets."""

    node: Node

    @property
    def loss(self) -> str:
        return self.node.op.name

    @property
    def logits(self) -> Node:
        return self.node.inputs[0]

    @property
    def target(self) -> Node:
        return self.node.inputs[1]

    @property
    def labelled(self) -> bool:
        return self.loss == "cross_entropy" and self.target.shape != self.logits.shape

    def task(self, samples: Samples) -> str | None:
        """ "classes", "binary" or None, going by the loss and by the targets that the data holds."""
        if self.labelled:
            return "classes"
        if self.loss == "mse" or self.target not in samples.columns:
            return "classes" if self.loss == "cross_entropy" else None
        low, high = RANGES[self.loss]
        values = samples.glimpse(self.target)
        if (outside := values[(values < low) | (values > high)]).size:
            raise DataError(
                f"{self.loss} expects {samples.names[self.target]} in {low}..{high}, got {outside[0]}; "
                'scale the targets, or use loss="mse"'
            )
        if self.loss == "cross_entropy":
            return "classes"
        if not ((values == low) | (on := values == high)).all():
            return None
        several = self.target.ndim > 1 and values.shape[-1] > 1
        return "classes" if several and (on.sum(-1) == 1).all() else "binary"

    def hits(self, task: str) -> Node:
        """Which predictions are right."""
        if task == "binary":
            truth = self.target > sum(RANGES[self.loss]) / 2
            return maths.equal(self.logits > 0, losses.matched(self.logits, truth))
        truth = self.target if self.labelled else maths.argmax(self.target, -1)
        return maths.equal(maths.argmax(self.logits, -1), truth)


class Objective:
    def __init__(self, costs: Sequence[Node]) -> None:
        self.costs = list(costs)
        self.loss = sum(costs[1:], costs[0])
        nodes = topological(costs)
        self.inputs = [x for x in nodes if x.op is input_]
        self.heads = [Head(x) for x in nodes if isinstance(x.op, Operator) and x.op.name in ACTIVATIONS]
        self.heads = [head for head in self.heads if by_rows(head.logits)]
        self.averages = all(Head(cost) in self.heads for cost in costs)  # then batches combine exactly

    def tallies(self, tasks: Sequence[str | None]) -> list[Node]:
        """A (mean, weight) for each cost, then for each accuracy. Steps combine as weighted means."""
        pairs = [(cost, self._weight(cost)) for cost in self.costs]
        for head, task in zip(self.heads, tasks):
            if task:
                hits = head.hits(task)
                pairs.append((maths.mean(hits), _count(hits.shape)))
        return [node for pair in pairs for node in pair]

    def _weight(self, cost: Node) -> Node:
        head = Head(cost)
        if head not in self.heads:
            return _count((BATCH,))
        if head.labelled and len(cost.inputs) > 2:
            return maths.sum_(losses.label_weights(*cost.inputs[1:]))
        return _count(head.logits.shape)

    def scores(self, tallies: np.ndarray, tasks: Sequence[str | None], names: Mapping[Head, str]) -> dict[str, float]:
        """Loss and accuracies, from the steps' tallies as (tally, step)."""
        means, weights = tallies[0::2].astype(np.float64), tallies[1::2].astype(np.float64)
        averages = ((means * weights).sum(1) / np.maximum(weights.sum(1), 1e-30)).tolist()
        keys = [names[head] + "accuracy" for head, task in zip(self.heads, tasks) if task]
        return {"loss": sum(averages[: len(self.costs)]), **dict(zip(keys, averages[len(self.costs) :]))}


def _count(shape: tuple[Any, ...]) -> Node:
    return maths.sum_(broadcast_to(constant(1.0), shape))
