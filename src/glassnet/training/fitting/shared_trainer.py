"""The training step for ranks that share each batch, with one all-reduce between the gradient and the update."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from glassnet.backends.cpu.machine import FLOAT_BYTES, LINE, rounded_up
from glassnet.errors import GlassnetError
from glassnet.graph import autodiff
from glassnet.graph.elementwise import select
from glassnet.graph.node import BOOL, FLOAT, Node, Type, rewrite, topological
from glassnet.graph.primitive import placeholder
from glassnet.graph.program import by_rows
from glassnet.graph.sizes import concrete, has_batch
from glassnet.nn.optimizers import Optimizer
from glassnet.training.computation import Computation
from glassnet.training.feeding import Feed
from glassnet.training.fitting.team import Ranks
from glassnet.training.fitting.trainer import Capacity, Trainer
from glassnet.training.inference.separable import mixer

if TYPE_CHECKING:
    from glassnet.training.model import Model


class Message:
    """What ranks add up: one flat array, which a step's outputs are written straight into."""

    def __init__(self, shapes: Sequence[tuple[int, ...]]) -> None:
        sizes, line = [math.prod(shape) for shape in shapes], LINE // FLOAT_BYTES
        *starts, end = itertools.accumulate((rounded_up(size, line) for size in sizes), initial=0)
        memory = np.zeros(end + line, np.float32)
        self.flat = memory[-memory.ctypes.data % LINE // FLOAT_BYTES :][:end]
        self.parts = [self.flat[at : at + size].reshape(1, *shape) for at, size, shape in zip(starts, sizes, shapes)]


class SharedTrainer(Trainer):
    """One program applies the summed gradient of the step before, and then finds this rank's part of the next.

    Two programs would have to hand the weights to each other at every step, through two changes of layout.
    """

    def __init__(self, model: Model, feed: Feed, optimizer: Optimizer, windowed: bool, ranks: Ranks) -> None:
        for node in topological(feed.objective.costs):
            if node.op.name in ("sum", "max") and _has_batch(node.inputs[0]) and not _has_batch(node):
                raise GlassnetError(f"ranks can share only a mean over the batch, got gn.{node.op.name}; use gn.mean")
        if (mixing := mixer(feed.objective)) is not None:
            raise GlassnetError(
                f"ranks cannot share a batch whose rows depend on each other, as they do through {mixing.op.name}; "
                "train this model in one process"
            )
        normed = [node.inputs[0] for node in model.nodes if node.op.name == "batch_norm"]
        self.fewest_rows = 2 * any(x.ndim == 2 for x in normed)  # on each rank
        self.ranks = ranks
        super().__init__(model, feed, optimizer, windowed)

    def finish(self, tallies: list[Node], statistics: dict[Node, Node], optimizer: Optimizer) -> Computation:
        self.pending, self.live = (placeholder(Type((), BOOL)) for _ in range(2))
        self.summed = [placeholder(weight.type) for weight in self.weights]
        shapes = [()] * len(tallies) + [concrete(weight.shape, 1, 1) for weight in self.weights]
        self.messages = Message(shapes), Message(shapes)  # a step reads one and writes the other
        self.totals = [placeholder(Type((), FLOAT), per_step=True) for _ in range(self.costs)]
        means, shares = tallies[::2], tallies[1::2]
        self.weigher = self.computed(shares[: self.costs], {})  # run on whole batches, it gives the totals

        first, *others = (mean * (share / total) for mean, share, total in zip(means, shares, self.totals))
        gradients = autodiff.gradients(sum(others, first), self.weights)
        sums = [node for mean, share in zip(means, shares) for node in (mean * share, share)]
        kept = [select(self.live, new, old) for old, new in statistics.items()]
        updates = {old: select(self.pending, new, old) for old, new in self.updates(optimizer, self.summed).items()}
        results = rewrite([*kept, *sums, *gradients, *self.carried.after], known=dict(updates))
        return self.computed(results[len(kept) :], updates | dict(zip(statistics, results)))

    def check_batch_size(self, rows: int) -> None:
        if 1 < rows < (fewest := self.fewest_rows * self.ranks.size):
            raise GlassnetError(f"batch norm needs two rows on each rank, so a batch_size of {fewest} at least")

    def own(self, capacity: Capacity) -> Capacity:
        return capacity._replace(batch=-(-capacity.batch // self.ranks.size))

    def call_seconds(self, capacity: Capacity) -> float:
        return 0.5  # each step is a native call of its own, and every pause costs a further one

    def snapshot(self, capacity: Capacity) -> Callable[[], None]:
        return super().snapshot(self.own(capacity))

    def run(self, capacity: Capacity, given: dict[Node, np.ndarray], rows: int, time: int) -> Sequence[np.ndarray]:
        totals = self.weigher.executable(*capacity).run(self.weigher.arguments(capacity.ragged, given), rows, time)
        stepwise = {x: given[x] for x in (self.context.key, self.context.first_row) if x in given}
        stepwise |= {x: np.maximum(total, np.float32(1e-30)) for x, total in zip(self.totals, totals)}
        mine, executable = dict(given), self.computation.executable(*self.own(capacity))
        batches = np.split(given[self.order][:rows], range(capacity.batch, rows, capacity.batch))
        tallies = np.empty((self.tallies, len(batches)), np.float32)

        def advance(step: int, part: slice) -> Sequence[np.ndarray] | None:
            """Apply the step before, and take some rows of this one. With none, a stand-in row is thrown away."""
            read, written = self.messages[step % 2 - 1], self.messages[step % 2]
            before, step = slice(max(step - 1, 0), max(step, 1)), min(step, len(batches) - 1)
            order = batches[step][part]
            live = bool(given[self.lengths][order].any() if capacity.ragged else len(order))
            part = part if len(order) else slice(0, 1)
            mine.update({x: values[step : step + 1] for x, values in stepwise.items()})
            mine.update({x: given[x][before] for x in (self.rate, *self.ages.values())})
            mine.update({x: given[x][part] for x in self.carried.before if by_rows(x)})
            mine[self.order], mine[self.live] = batches[step][part], np.array(live)
            mine[self.context.first_row] = np.array([part.start], np.int32)
            mine.update({x: total[0, ...] for x, total in zip(self.summed, read.parts[self.tallies :])})
            arguments = self.computation.arguments(capacity.ragged, mine)
            results = executable.run(arguments, len(mine[self.order]), time, written.parts)
            mine[self.pending] = np.array(True)
            if not live:
                written.flat.fill(0)
            return results[len(written.parts) :] if len(order) else None

        mine[self.pending] = np.array(False)
        self.ranks.share(None)  # a rank that failed since the last call says so now
        with self.ranks.in_step():
            for step, batch in enumerate(batches):
                states, message = advance(step, self.ranks.part(len(batch))), self.messages[step % 2]
                self.ranks.sum_in_place(message.flat)
                tallies[:, step : step + 1] = message.parts[: self.tallies]
            advance(len(batches), slice(0, 0))
        tallies[::2] /= np.maximum(tallies[1::2], 1e-30)
        return [*tallies, *self._whole_states(states)]

    def _whole_states(self, own: Sequence[np.ndarray] | None) -> list[np.ndarray]:
        of_ranks = [states for states in self.ranks.share(own) if states]
        return [np.concatenate(parts) if by_rows(x) else parts[0] for x, *parts in zip(self.carried.after, *of_ranks)]


def _has_batch(node: Node) -> bool:
    return any(map(has_batch, node.shape))
