"""Lowered primitives, compiled on demand for the sizes of the data that they meet."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from glassnet.backends import Executable, compile_program
from glassnet.backends.array import check_inputs
from glassnet.backends.work import operations
from glassnet.errors import DataError
from glassnet.graph.indices import index_checks
from glassnet.graph.node import INT, Node, Type, topological
from glassnet.graph.operator import Lowering
from glassnet.graph.primitive import input_, placeholder
from glassnet.graph.program import Program, by_rows, make_program, mixes_samples, shortest_time
from glassnet.graph.sizes import BATCH, has_time
from glassnet.training.samples import BLOCK, Batch, Samples

BULK = 256  # rows in a step, when the caller has no say
BULK_STEPS = 16384  # and at most this many time steps in all of them
CALL_WORK = 6 * 10**9  # operations in a native call, which one core does in some 50 ms
POINTWISE = 16  # how much slower an operation is outside a contraction

Piece = tuple[Batch, Sequence[np.ndarray]]  # the sizes of one call's data, and its results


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
    """Its programs take the `leading` inputs first, whether or not they use them."""

    engine: Engine
    context: Lowering
    outputs: Sequence[Node]
    updates: Mapping[Node, Node] = field(default_factory=dict)
    lengths: Node = field(default_factory=lambda: placeholder(Type((BATCH,), INT)))
    leading: Sequence[Node] = ()

    def __post_init__(self) -> None:
        results = [*self.outputs, *self.updates.values()]
        self.nodes = topological(results)
        self.inputs = list(dict.fromkeys([*self.leading, *_inputs(self.nodes)]))
        self.checks = index_checks(results)
        self.shortest = shortest_time(results)
        self.timed = any(has_time(dim) for x in self.inputs for dim in x.shape)
        self.separable = not mixes_samples(self.outputs)
        self.usual_time = 0  # a length that gets code of its own, and so needs no padding
        self._checked = _inputs(topological(self.checks))
        self._programs: dict[bool, Program] = {}
        self._executables: dict[tuple[bool, int, int], Executable] = {}
        self._portions: dict[int, tuple[int, int]] = {}

    def program(self, ragged: bool) -> Program:
        if ragged not in self._programs:
            inputs = list(dict.fromkeys(self.inputs + _inputs(topological([self.lengths])) * ragged))
            with Lowering().active():
                lengths = self.lengths if ragged else None
                self._programs[ragged] = make_program(inputs, self.outputs, self.updates, lengths, watch=True)
        return self._programs[ragged]

    def executable(self, ragged: bool, batch: int, time: int) -> Executable:
        key, engine = (ragged, batch, time), self.engine
        if key not in self._executables:
            program = self.program(ragged)
            self._executables[key] = compile_program(program, engine.backend, engine.threads, batch, time, ragged)
        return self._executables[key]

    def arguments(self, ragged: bool, given: Mapping[Node, np.ndarray]) -> tuple[np.ndarray, ...]:
        return tuple([given[x] for x in self.program(ragged).inputs])

    def check(self, samples: Samples) -> None:
        """Refuse short sequences, and labels or tokens out of range, before anything runs."""
        if self.timed and samples.shortest < self.shortest:
            raise DataError(
                f"this network's windows and slices need sequences of at least {self.shortest} steps, "
                f'got one of {samples.shortest}; pad it, or use padding="same"'
            )
        if self.checks:
            size = samples.rows if samples.ready else max(1, BLOCK // samples.time)
            for batch in samples.batches(size, inputs=self._checked):
                check_inputs(self.checks, batch.arrays, batch.rows, batch.time)

    def room(self, time: int, ragged: bool = False) -> int:
        return time if time == self.usual_time and not ragged else room_for(time)

    def portions(self, rows: int, time: int) -> tuple[int, int]:
        """The rows in a step, which depend on the length's room alone, and in a call short enough to interrupt."""
        if time not in self._portions:
            room = room_for(time)
            roomy, fitting = (CALL_WORK // (1 + operations(self.nodes, 1, n, POINTWISE)) for n in (room, time))
            step = max(1, min(BULK, BULK_STEPS // room, 2 ** roomy.bit_length()))
            part = 2 ** max(0, fitting.bit_length() - 1)  # of a step; an odd one would leave kernels with slow rests
            self._portions[time] = step, min(fitting // step, 32) * step or part
        return self._portions[time] if rows > 1 else (1, 1)

    def run(self, batch: Batch, step_rows: int, draw: int = 0, first_row: int = 0) -> Sequence[np.ndarray]:
        """The results for a checked batch. Its random numbers depend on `draw` and on each row's number."""
        given = dict(batch.arrays)
        if batch.lengths is not None:
            given[self.lengths] = batch.lengths
        if self.context.draws:
            starts = np.arange(first_row, first_row + batch.rows, step_rows, dtype=np.int32)
            given[self.context.first_row] = starts
            given[self.context.key] = self.engine.keys(-1 - draw, 1).repeat(len(starts))  # training counts upwards
        executable = self.executable(batch.ragged, step_rows, self.room(batch.time, batch.ragged))
        return executable.run(self.arguments(batch.ragged, given), batch.rows, batch.time)

    def over(self, samples: Samples) -> list[Piece]:
        return list(self.pieces(samples))

    def pieces(
        self, samples: Samples, rows: np.ndarray | None = None, at_once: bool = False, draw: int = 0, first_row: int = 0
    ) -> Iterator[Piece]:
        """The results for all the samples, or for these rows, call by call."""
        self.check(samples)
        count = samples.rows if rows is None else len(rows)
        first, (step_rows, call_rows) = 0, (room_for(count), count) if at_once else self.portions(count, samples.time)
        lengths = samples.lengths if rows is None or samples.lengths is None else samples.lengths[rows]
        while first < count:
            if lengths is not None and not at_once:
                step_rows, call_rows = self._ragged_portions(count, lengths[first : first + BULK])
            part = slice(first, first + call_rows)
            batch = samples.take(part if rows is None else rows[part])
            yield batch._replace(arrays={}), self.run(batch, step_rows, draw, first_row + first)
            first += call_rows

    def _ragged_portions(self, rows: int, lengths: np.ndarray) -> tuple[int, int]:
        """One step a call, padded to its own longest, so that a long sequence makes only its own step small."""
        taken = len(lengths)
        while min(portions := self.portions(rows, int(lengths[:taken].max()))) < taken:
            taken = max(min(portions), taken // 2)
        return portions[0], taken


def room_for(size: int) -> int:
    """A capacity. Code takes the true size at run time, so only a fourfold growth compiles again."""
    room = 1 if size == 1 else 64
    while room < size:
        room *= 4
    return room


def of_one_step(nodes: Sequence[Node], results: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The results of a call of one step, shaped as their nodes are."""
    return [array if by_rows(node) else array[0, ...] for node, array in zip(nodes, results)]


def _inputs(nodes: Sequence[Node]) -> list[Node]:
    return [x for x in nodes if x.op is input_]
