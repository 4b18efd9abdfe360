"""The training step as one program: gather a batch, go forward and backward, and update the weights."""

from __future__ import annotations

import weakref
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from glassnet.backends import Executable
from glassnet.errors import GlassnetError
from glassnet.graph import autodiff
from glassnet.graph.carry import carry_state
from glassnet.graph.cell import Cell
from glassnet.graph.node import FLOAT, INT, Node, Type
from glassnet.graph.operator import Lowering, lower
from glassnet.graph.primitive import parameter, placeholder
from glassnet.graph.sizes import BATCH, UNBOUNDED
from glassnet.graph.structure import gather
from glassnet.nn.optimizers import Optimizer
from glassnet.training.computation import Computation
from glassnet.training.feeding import Feed
from glassnet.training.samples import Batch

if TYPE_CHECKING:
    from glassnet.training.model import Model


class Moments:
    """The cells in which compiled steps keep an optimiser's moments. A new optimiser needs no new code."""

    def __init__(self) -> None:
        self.cells: dict[tuple[str, int], Cell] = {}
        self.owner: Optimizer | None = None
        self.shelved: weakref.WeakKeyDictionary[Optimizer, dict] = weakref.WeakKeyDictionary()

    def of(self, name: str, weight: Node, slots: int) -> list[Node]:
        shape = weight.attrs["cell"].shape
        return [parameter(self.cells.setdefault((name, slot), Cell(shape)), weight.label) for slot in range(slots)]

    def hand_to(self, optimizer: Optimizer) -> None:
        if optimizer is not self.owner:
            if self.owner:
                self.shelved[self.owner] = {key: cell.value for key, cell in self.cells.items()}
            own = self.shelved.pop(optimizer, {})
            for key, cell in self.cells.items():
                cell.value = own.get(key, np.zeros(cell.shape, np.float32))
            self.owner = optimizer


class Trainer:
    """With `windowed`, the states of the recurrent layers are further inputs and outputs."""

    def __init__(self, model: Model, feed: Feed, optimizer: Optimizer, moments: Moments, windowed: bool) -> None:
        weights = model.trainable
        if not weights:
            raise GlassnetError("this model has no weights to train; add a layer, or unfreeze one")
        objective = feed.objective
        outputs = [objective.loss, *objective.tallies(feed.tasks)]
        self.tallies = len(outputs) - 1
        self.order = placeholder(Type((BATCH,), INT))
        self.rate, self.count = (placeholder(Type((), FLOAT), per_step=True) for _ in range(2))
        self.tables = {x: placeholder(Type((UNBOUNDED, *x.shape[1:]), x.dtype)) for x in objective.inputs}
        self.lengths = placeholder(Type((UNBOUNDED,), INT))
        self.seconds_per_step = 1.0

        with Lowering(training=True).active() as plain:
            self.checker = Computation(model.engine, plain, lower([objective.loss]))
        with Lowering(training=True).active() as context:
            lowered = lower(outputs, {x: gather(table, self.order) for x, table in self.tables.items()})
            lowered += context.updates.values()
            self.carried = carry_state(lowered) if windowed else None
            loss, *rest = self.carried.outputs if self.carried else lowered
            updates = dict(zip(context.updates, rest[self.tallies :]))
            gradients = autodiff.gradients(loss, list(weights.values()))
            slots = [moments.of(name, weight, optimizer.slots) for name, weight in weights.items()]
            updated = optimizer.apply(list(weights.values()), gradients, slots, self.rate, self.count)
            for weight, before, (new, after) in zip(weights.values(), slots, updated):
                updates |= {weight: new, **dict(zip(before, after))}
            results = rest[: self.tallies] + (self.carried.after if self.carried else [])
            self.computation = Computation(model.engine, context, results, updates, gather(self.lengths, self.order))

    def prepare(
        self, data: Batch, batch_size: int, room: int, state: Mapping[Node, np.ndarray]
    ) -> tuple[Executable, dict[Node, np.ndarray | None]]:
        """The compiled step for this data, and its inputs in order, with those that change by step left empty."""
        executable, inputs = self.computation.executable(data.lengths is not None, batch_size, room)
        given = {table: data.arrays[x] for x, table in self.tables.items()} | {
            self.lengths: data.lengths,
            **state,
        }
        return executable, {x: given.get(x) for x in inputs}
