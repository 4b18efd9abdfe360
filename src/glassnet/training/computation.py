"""Lowered primitives, compiled on demand for the sizes of the data that they meet."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from glassnet.backends import Executable, compile_program
from glassnet.backends.array import check_inputs
from glassnet.errors import DataError
from glassnet.graph.node import INT, Node, Type, topological
from glassnet.graph.operator import Lowering
from glassnet.graph.primitive import input_, placeholder
from glassnet.graph.program import index_checks, make_program, mixes_samples, shortest_time
from glassnet.graph.sizes import BATCH, has_time
from glassnet.training.samples import Batch, Samples

BULK = 256  # rows in a step, when the caller has no say
BULK_STEPS = 16384  # and at most this many time steps in all of them


@dataclass(frozen=True)
class Engine:
    backend: str | None
    threads: int | None
    seed: int

    def keys(self, first: int, count: int) -> np.ndarray:
        """The random keys of some steps. The graph hashes them, so they need only differ."""
        return (np.arange(first, first + count) + self.seed * 0x9E3779B9 % 2**32).astype(np.int32)


@dataclass
class Computation:
    engine: Engine
    context: Lowering
    outputs: Sequence[Node]
    updates: Mapping[Node, Node] = field(default_factory=dict)
    lengths: Node = field(default_factory=lambda: placeholder(Type((BATCH,), INT)))

    def __post_init__(self) -> None:
        everything = [*self.outputs, *self.updates.values()]
        self.inputs = [x for x in topological(everything) if x.op is input_]
        self.checks = index_checks(everything)
        self.shortest = shortest_time(everything)
        self.timed = any(has_time(dim) for x in self.inputs for dim in x.shape)
        self.separable = not mixes_samples(self.outputs)
        self.calls = 0
        self._compiled: dict[tuple[bool, int, int], tuple[Executable, Sequence[Node]]] = {}

    def executable(self, ragged: bool, batch: int, time: int) -> tuple[Executable, Sequence[Node]]:
        """The compiled program, and its inputs."""
        key = ragged, batch, time
        if key not in self._compiled:
            with Lowering().active():
                extra = [x for x in topological([self.lengths]) if x.op is input_ and ragged]
                inputs = list(dict.fromkeys(self.inputs + extra))
                program = make_program(inputs, self.outputs, self.updates, self.lengths if ragged else None)
            self._compiled[key] = (
                compile_program(program, self.engine.backend, self.engine.threads, batch, time),
                inputs,
            )
        return self._compiled[key]

    def check(self, batch: Batch) -> None:
        if self.timed:
            self.check_length(batch.time if batch.lengths is None else int(batch.lengths.min()))
        check_inputs(self.checks, batch.arrays, batch.rows, batch.time)

    def check_length(self, shortest: int) -> None:
        if shortest < self.shortest:
            raise DataError(
                f"this network's windows and slices need sequences of at least {self.shortest} steps, "
                f'got one of {shortest}; pad it, or use padding="same"'
            )

    def run(self, batch: Batch, step_rows: int) -> Sequence[np.ndarray]:
        self.check(batch)
        executable, inputs = self.executable(batch.lengths is not None, step_rows, room_for(batch.time))
        given = {**batch.arrays, self.lengths: batch.lengths}
        if self.context.draws:
            steps = -(-batch.rows // step_rows)
            self.calls += steps
            given[self.context.key] = self.engine.keys(-self.calls, steps)  # training counts upwards
            given[self.context.first_row] = np.zeros(steps, np.int32)
        return executable.run(tuple([given[x] for x in inputs]), batch.rows, batch.time)  # type: ignore[misc]

    def over(
        self, samples: Samples, rows: np.ndarray | None = None, at_once: bool = False
    ) -> list[tuple[Batch, Sequence[np.ndarray]]]:
        """The results for all the samples, in calls short enough to interrupt."""
        count = samples.rows if rows is None else len(rows)
        if at_once or count == 1:
            step_rows = call_rows = room_for(count)
        else:
            step_rows = max(1, min(BULK, BULK_STEPS // room_for(samples.time)))
            call_rows = step_rows * (1 if self.timed else 8)
        return [(batch._replace(arrays={}), self.run(batch, step_rows)) for batch in samples.batches(call_rows, rows)]


def room_for(size: int) -> int:
    """A capacity. Code takes the true size at run time, so only a fourfold growth compiles again."""
    room = 1 if size == 1 else 64
    while room < size:
        room *= 4
    return room
