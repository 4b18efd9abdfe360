"""The training step as one program: gather a batch, go forward and backward, and update the weights."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from glassnet.errors import GlassnetError
from glassnet.graph import autodiff
from glassnet.graph.carry import Carried, carry_state
from glassnet.graph.node import FLOAT, INT, Node, Type
from glassnet.graph.operator import Lowering, lower
from glassnet.graph.primitive import placeholder
from glassnet.graph.sizes import BATCH, UNBOUNDED
from glassnet.graph.structure import gather
from glassnet.nn.optimizers import Optimizer
from glassnet.training.computation import Computation
from glassnet.training.feeding import Feed

if TYPE_CHECKING:
    from glassnet.training.model import Model


class Capacity(NamedTuple):
    """What a step is compiled for."""

    ragged: bool
    batch: int
    time: int


class Trainer:
    """With `windowed`, the states of the recurrent layers are further inputs, and outputs after the tallies."""

    def __init__(self, model: Model, feed: Feed, optimizer: Optimizer, windowed: bool) -> None:
        weights, objective = model.trainable, feed.objective
        if not weights:
            raise GlassnetError("this model has no weights to train; add a layer, or unfreeze one")
        self.engine, self.weights, self.costs = model.engine, list(weights.values()), len(objective.costs)
        self.moments = [model.moments.of(name, weight, optimizer.slots) for name, weight in weights.items()]
        self.order, self.lengths = placeholder(Type((BATCH,), INT)), placeholder(Type((UNBOUNDED,), INT))
        cohorts = model.moments.cohorts(weights)
        self.rate, *ages = (placeholder(Type((), FLOAT), per_step=True) for _ in range(1 + len(cohorts)))
        self.ages = {cohort[0]: age for cohort, age in zip(cohorts, ages)}  # by a weight that is so old
        self.age_of = {weights[name]: age for cohort, age in zip(cohorts, ages) for name in cohort}
        self.tables = {x: placeholder(Type((UNBOUNDED, *x.shape[1:]), x.dtype)) for x in objective.inputs}
        self.row_seconds: dict[Capacity, float] = {}

        tallies = objective.tallies(feed.tasks)
        self.tallies = len(tallies)
        with Lowering(training=True).active() as plain:
            self.checker = Computation(model.engine, plain, lower(objective.costs))
        with Lowering(training=True).active() as self.context:
            lowered = lower(tallies, {x: gather(table, self.order) for x, table in self.tables.items()})
            lowered += self.context.updates.values()
            self.carried = carry_state(lowered) if windowed else Carried(lowered)
            statistics = dict(zip(self.context.updates, self.carried.outputs[self.tallies :]))
            self.computation = self.finish(self.carried.outputs[: self.tallies], statistics, optimizer)

    def finish(self, tallies: list[Node], statistics: dict[Node, Node], optimizer: Optimizer) -> Computation:
        """Add the backward pass and the update to the forward pass."""
        first, *others = tallies[: 2 * self.costs : 2]
        updates = self.updates(optimizer, autodiff.gradients(sum(others, first), self.weights))
        return self.computed(tallies + self.carried.after, statistics | updates)

    def updates(self, optimizer: Optimizer, gradients: Sequence[Node]) -> dict[Node, Node]:
        updates: dict[Node, Node] = {}
        ages = [self.age_of[weight] for weight in self.weights]
        updated = optimizer.apply(self.weights, gradients, self.moments, self.rate, ages)
        for weight, before, (new, after) in zip(self.weights, self.moments, updated):
            updates |= {weight: new, **dict(zip(before, after))}
        return updates

    def computed(self, outputs: Sequence[Node], updates: dict[Node, Node]) -> Computation:
        return Computation(self.engine, self.context, outputs, updates, gather(self.lengths, self.order))

    def check_batch_size(self, rows: int) -> None:
        """Any will do for one process."""

    def call_seconds(self, capacity: Capacity) -> float:
        return self.computation.executable(*capacity).call_seconds

    def snapshot(self, capacity: Capacity) -> Callable[[], None]:
        return self.computation.executable(*capacity).snapshot()

    def run(self, capacity: Capacity, given: dict[Node, np.ndarray], rows: int, time: int) -> Sequence[np.ndarray]:
        """Take the steps for the first `rows` of the order."""
        arguments = self.computation.arguments(capacity.ragged, given)
        return self.computation.executable(*capacity).run(arguments, rows, time)
