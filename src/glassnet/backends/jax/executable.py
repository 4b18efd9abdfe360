"""The GPU back end: a program under `jax.jit`, with its cells and data kept on the device between calls."""

import functools
import weakref
from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest

import jax
import jax.numpy as jnp
import numpy as np

from glassnet.backends.array import Array
from glassnet.backends.jax.channels_last import channels_last
from glassnet.backends.jax.interpreter import JaxInterpreter
from glassnet.backends.work import power_of_two
from glassnet.graph.cell import Cell
from glassnet.graph.node import Node
from glassnet.graph.program import Program, by_rows, everything, mixes_samples
from glassnet.graph.sizes import UNBOUNDED, concrete, has_time, resolve
from glassnet.graph.structure import unfold

LOOP = 64  # steps of training in one dispatch


class JaxExecutable:
    """XLA compiles for exact shapes, so rows and lengths are padded to a power of two where no result can tell."""

    call_seconds = 0.1  # the device idles for a millisecond between calls

    def __init__(self, program: Program, batch: int, ragged: bool = False) -> None:
        nodes, count = channels_last([*program.outputs, *program.updates.values()]), len(program.outputs)
        program = Program(program.inputs, tuple(nodes[:count]), dict(zip(program.updates, nodes[count:])))
        self.program, self.batch, self.ragged = program, batch, ragged
        self.pads_rows = not program.updates and not mixes_samples(program.outputs)
        # On a CPU, XLA runs a convolution many times slower within a loop.
        slow = jax.default_backend() == "cpu" and any(node.op is unfold for node in everything(program.nodes))
        self.loop = LOOP if program.updates and not slow else 1
        self.values: dict[Cell, Array] = {}
        self.versions: dict[Cell, int] = {}
        self.tables: dict[Node, tuple[weakref.ref, Array]] = {}
        self.fixed = [cell for cell in program.cells if cell not in program.updates]
        steps = functools.partial(_steps, program, self.fixed, self.loop)
        self.compiled = jax.jit(steps, static_argnums=(0, 1), donate_argnums=2)

    def run(
        self, arrays: tuple[np.ndarray, ...], rows: int = 1, time: int = 1, into: Sequence[np.ndarray] = ()
    ) -> list[np.ndarray]:
        program, room = self.program, power_of_two(time) if self.ragged else time
        self._fetch_changes()
        fixed = [self.values[cell] for cell in self.fixed]
        placed = [self._placed(x, array, room) for x, array in zip(program.inputs, arrays, strict=True)]
        pending = []
        for first, steps, size in self._dispatches(rows):
            capacity = min(power_of_two(size), self.batch) if self.pads_rows else size
            inputs = [self._part(x, array, first, steps, size, capacity) for x, array in zip(program.inputs, placed)]
            changing = [self.values[cell] for cell in program.updates]
            changing, outputs = self.compiled(capacity, room, changing, fixed, inputs, steps)
            self.values.update(zip(program.updates, changing))
            pending.append((outputs, steps, size))
        self._lend()
        fetched = [  # only here does the host wait, and it unpacks each dispatch while the next runs
            [_cropped(y, array[:steps], size, time) for y, array in zip(program.outputs, jax.device_get(outputs))]
            for outputs, steps, size in pending
        ]
        return [np.concatenate(parts, out=out) for parts, out in zip_longest(zip(*fetched), into)]

    def snapshot(self) -> Callable[[], None]:
        self._fetch_changes()
        saved = _copies([self.values[cell] for cell in self.program.updates])

        def restore() -> None:
            self.values.update(zip(self.program.updates, _copies(saved)))
            self._lend()

        return restore

    def _dispatches(self, rows: int) -> Iterator[tuple[int, int, int]]:
        """The first step of each, how many it takes, and the rows in one."""
        full, rest = divmod(rows, self.batch)
        for first in range(0, full, self.loop):
            yield first, min(self.loop, full - first), self.batch
        if rest:
            yield full, 1, rest

    def _placed(self, x: Node, array: np.ndarray, time: int) -> Array:
        """An input with its time padded. A data set moves to the device once, and stays as long as its array lives."""
        table = x.shape[:1] == (UNBOUNDED,)
        if table and x in self.tables and self.tables[x][0]() is array:
            return self.tables[x][1]
        sizes = [resolve(dim, 1, time) if has_time(dim) else size for dim, size in zip(x.shape, array.shape)]
        padded = _padded(array, sizes) if self.ragged and any(map(has_time, x.shape)) else array
        if table:
            self.tables[x] = weakref.ref(array, lambda _: self.tables.pop(x, None)), jax.device_put(padded)
            return self.tables[x][1]
        return padded

    def _part(self, x: Node, array: Array, first: int, steps: int, size: int, capacity: int) -> Array:
        """What one dispatch needs of an input: a row for each turn of its loop, unless all steps share it."""
        if by_rows(x):
            part = array[first * self.batch :][: steps * size].reshape(steps, size, *array.shape[1:])
            return _padded(part, (self.loop, capacity))
        return _padded(array[first : first + steps], (self.loop,)) if x.attrs["per_step"] else array

    def _fetch_changes(self) -> None:
        for cell in self.program.cells:
            if self.versions.get(cell) != cell.version:
                self.values[cell] = jnp.array(cell.value)
                self.versions[cell] = cell.version

    def _lend(self) -> None:
        for cell in self.program.updates:
            cell.lend(functools.partial(self.values.__getitem__, cell))
            self.versions[cell] = cell.version


def _steps(
    program: Program,
    fixed_cells: Sequence[Cell],
    loop: int,
    rows: int,
    time: int,
    changing: list[Array],
    fixed: list[Array],
    inputs: list[Array],
    count: Array,
) -> tuple[list[Array], list[Array]]:
    """The cells after `count` steps, and the outputs with an entry for each of `loop` steps."""

    def step(number: Array, changing: list[Array]) -> tuple[list[Array], list[Array]]:
        given = {x: a[number] if by_rows(x) or x.attrs["per_step"] else a for x, a in zip(program.inputs, inputs)}
        cells = dict(zip([*program.updates, *fixed_cells], changing + fixed))
        values = JaxInterpreter(rows, time, cells).evaluate([*program.updates.values(), *program.outputs], given)
        return values[: len(changing)], values[len(changing) :]

    def turn(number: Array, state: tuple[list[Array], list[Array]]) -> tuple[list[Array], list[Array]]:
        changing, outputs = step(number, state[0])
        return changing, [stack.at[number].set(y) for stack, y in zip(state[1], outputs)]

    with jax.default_matmul_precision(jax.default_matmul_precision.value or "highest"):
        if loop == 1:
            changing, outputs = step(0, changing)
            return changing, [y[None] for y in outputs]
        stacks = [jnp.zeros((loop, *concrete(y.shape, rows, time)), y.dtype) for y in program.outputs]
        return jax.lax.fori_loop(0, count, turn, (changing, stacks))


@jax.jit
def _copies(arrays: list[Array]) -> list[Array]:
    return [jnp.copy(array) for array in arrays]


def _padded(array: np.ndarray, sizes: Sequence[int]) -> np.ndarray:
    """With its first axes grown to these sizes."""
    if tuple(sizes) == array.shape[: len(sizes)]:
        return array
    padded = np.zeros((*sizes, *array.shape[len(sizes) :]), array.dtype)
    padded[tuple(map(slice, array.shape))] = array
    return padded


def _cropped(y: Node, steps: np.ndarray, rows: int, time: int) -> np.ndarray:
    """An output's steps without their padding, and with their rows joined."""
    steps = steps[(slice(None), *map(slice, concrete(y.shape, rows, time)))]
    return steps.reshape(-1, *steps.shape[2:]) if by_rows(y) else steps
