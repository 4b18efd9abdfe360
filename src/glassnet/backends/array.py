"""The interpreter: each primitive in terms of NumPy. It is the oracle that the compiler is tested against."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from glassnet.backends.work import CALL_SECONDS
from glassnet.errors import DataError
from glassnet.graph.body import Body
from glassnet.graph.cell import Cell
from glassnet.graph.loop import parts
from glassnet.graph.node import FLOAT, INT, Node, topological
from glassnet.graph.program import Program, by_rows
from glassnet.graph.sizes import Dim, Shape, concrete
from glassnet.graph.structure import Window

Array = Any  # NumPy's, or JAX's in a subclass


class Interpreter:
    """Has a method for each primitive, but for those that `xp` offers under the same name."""

    xp: Any = np

    def __init__(self, batch: int = 1, time: int = 1, precision: str = FLOAT) -> None:
        self.batch, self.time, self.precision = batch, time, precision

    def evaluate(self, outputs: Sequence[Node], given: Mapping[Node, Array]) -> list[Array]:
        with np.errstate(all="ignore"):
            return self.run(topological(outputs, given), outputs, {x: self.typed(given[x], x) for x in given})

    def run(self, order: Sequence[Node], outputs: Sequence[Node], values: dict[Node, Array]) -> list[Array]:
        uses = Counter(itertools.chain(outputs, *(node.inputs for node in order)))
        for node in order:
            values[node] = self.apply(node, values)
            uses.subtract(node.inputs)
            for x in node.inputs:
                if not uses[x]:
                    values.pop(x, None)
        return [values[node] for node in outputs]

    def apply(self, node: Node, values: Mapping[Node, Array]) -> Array:
        rule = getattr(self, node.op.name, None) or getattr(self.xp, node.op.name)
        return rule(*(values[x] for x in node.inputs), **node.attrs)

    def typed(self, value: Array, node: Node) -> Array:
        return self.xp.asarray(value, self.precision if node.dtype == FLOAT else node.dtype)

    def sizes(self, shape: Shape) -> tuple[int, ...]:
        return concrete(shape, self.batch, self.time)

    def literal(self, value: np.ndarray) -> Array:
        return self.xp.asarray(value, self.precision if value.dtype.kind == "f" else value.dtype)

    def param(self, cell: Cell) -> Array:
        return self.literal(cell.value)

    def iota(self, size: Dim) -> Array:
        return self.xp.arange(*self.sizes((size,)), dtype=INT)

    def extent(self, size: Dim) -> Array:
        return self.xp.asarray(*self.sizes((size,)), dtype=INT)

    def result(self, several: list[Array], index: int) -> Array:
        return several[index]

    def identity(self, x: Array) -> Array:
        return x

    stop_gradient = identity

    def bounded(self, indices: Array, count: int, noun: str) -> Array:
        check_indices(indices, count, noun)
        return indices

    def relu(self, x: Array) -> Array:
        return self.xp.maximum(x, 0)

    def sigmoid(self, x: Array) -> Array:
        return 1 / (1 + self.xp.exp(-x))

    def softplus(self, x: Array) -> Array:
        return self.xp.logaddexp(x, 0)

    def erf(self, x: Array) -> Array:
        return np.vectorize(math.erf, [self.precision])(x)

    def xor(self, a: Array, b: Array) -> Array:
        return a ^ b

    def shift_right(self, a: Array, b: Array) -> Array:
        return (a.astype("uint32") >> b.astype("uint32")).astype(INT)

    def to_float32(self, x: Array) -> Array:
        return x.astype(self.precision)

    def to_int32(self, x: Array) -> Array:
        return x.astype(INT)

    def to_bool(self, x: Array) -> Array:
        return x != 0

    def reshape(self, x: Array, shape: Shape) -> Array:
        return x.reshape(self.sizes(shape))

    def broadcast(self, x: Array, shape: Shape) -> Array:
        return self.xp.broadcast_to(x, self.sizes(shape))

    def slice(self, x: Array, axis: int, start: Dim, step: int, size: Dim) -> Array:
        return x[(slice(None),) * axis + (self.span(start, step, size),)]

    def span(self, start: Dim, step: int, size: Dim) -> Any:
        first, count = self.sizes((start, size))
        stop = first + (count - 1) * step + (1 if step > 0 else -1)
        return slice(first, stop if stop >= 0 else None, step)

    def assemble(
        self, *pieces: Array, shape: Shape, starts: Sequence[Shape], steps: Sequence[int], fill: float
    ) -> Array:
        whole = self.xp.full(self.sizes(shape), fill, pieces[0].dtype)
        for piece, corner in zip(pieces, starts):
            whole = self.written(whole, tuple(map(self.span, corner, steps, piece.shape)), piece)
        return whole

    def taps(self, shape: Sequence[int], windows: Sequence[Window]) -> Iterator[tuple[tuple[int, ...], Any]]:
        """Each tap of a window, with the elements that it passes over."""
        for tap in itertools.product(*(range(window.size) for window in windows)):
            index = [slice(None)] * len(shape)
            for offset, window in zip(tap, windows):
                count = (shape[window.axis] - window.span) // window.stride + 1
                index[window.axis] = self.span(offset * window.dilation, window.stride, count)
            yield tap, tuple(index)

    def unfold(self, x: Array, windows: Sequence[Window]) -> Array:
        taps = self.xp.stack([x[index] for _, index in self.taps(x.shape, windows)])
        return self.xp.moveaxis(taps, 0, -1).reshape(taps.shape[1:] + tuple(window.size for window in windows))

    def fold(self, x: Array, windows: Sequence[Window], shape: Shape) -> Array:
        whole = self.xp.zeros(self.sizes(shape), x.dtype)
        for tap, index in self.taps(whole.shape, windows):
            whole = self.written(whole, index, whole[index] + x[(..., *tap)])
        return whole

    def clipped(self, indices: Sequence[Array], shape: Sequence[int]) -> tuple[Array, ...]:
        return tuple(self.xp.clip(index, 0, size - 1) for index, size in zip(indices, shape))

    def gather(self, x: Array, *indices: Array) -> Array:
        return x[self.clipped(indices, x.shape)]

    def scatter_add(self, x: Array, *indices: Array, shape: Shape) -> Array:
        whole = np.zeros(self.sizes(shape), x.dtype)
        np.add.at(whole, self.clipped(indices, whole.shape), x)
        return whole

    def written(self, whole: Array, index: Any, part: Array) -> Array:
        whole[index] = part
        return whole

    def reduce_sum(self, x: Array, axes: tuple[int, ...]) -> Array:
        return x.sum(axes, dtype=x.dtype)

    def reduce_max(self, x: Array, axes: tuple[int, ...]) -> Array:
        return x.max(axes)

    def contract(self, a: Array, b: Array, labels: Sequence[Sequence[int]]) -> Array:
        return self.xp.einsum(a, labels[0], b, labels[1], labels[2], optimize=True)

    def scan(self, *operands: Array, body: Body, reverse: bool, **counts: int) -> list[Array]:
        states, xs, captured = parts(operands, counts)
        order, direction = topological(body.outputs, body.inputs), -1 if reverse else 1
        emitted = []
        for elements in zip(*(x[::direction] for x in xs)):
            outputs = self.run(order, body.outputs, dict(zip(body.inputs, [*states, *elements, *captured])))
            states = outputs[: len(states)]
            emitted.append(outputs[len(states) :])
        return [*states, *(np.stack(ys[::direction]) for ys in zip(*emitted))]


def check_indices(indices: np.ndarray, count: int, noun: str) -> None:
    unsigned = indices.view(np.uint32)  # so that the negative ones are the largest
    if unsigned.item(unsigned.argmax()) >= count:  # a few times quicker than max on a small array
        place = np.argwhere((indices < 0) | (indices >= count))[0]
        raise DataError(
            f"expected each {noun} to lie in 0..{count - 1}, got {noun} {indices[tuple(place)]}; "
            f"number them from 0, or give the network more than {count}"
        )


def check_inputs(checks: Sequence[Node], given: Mapping[Node, np.ndarray], batch: int = 1, time: int = 1) -> None:
    """Raise if a label or token is out of range. Compiled code would take the nearest valid one."""
    for check in checks:
        if check.inputs[0] in given:
            check_indices(given[check.inputs[0]], **check.attrs)
        else:
            needed = {x: given[x] for x in topological([check]) if x in given}
            Interpreter(batch, time).evaluate([check], needed)


class ArrayExecutable:
    """Runs a program step by step in the interpreter."""

    call_seconds = CALL_SECONDS

    def __init__(self, program: Program, batch: int, precision: str = FLOAT) -> None:
        self.program, self.batch, self.precision = program, batch, precision

    def run(
        self, arrays: tuple[np.ndarray, ...], rows: int = 1, time: int = 1, into: Sequence[np.ndarray] = ()
    ) -> list[np.ndarray]:
        program, steps = self.program, []
        for step, first in enumerate(range(0, rows, self.batch)):
            given = {
                x: array[first : first + self.batch] if by_rows(x) else array[step] if x.attrs["per_step"] else array
                for x, array in zip(program.inputs, arrays, strict=True)
            }
            interpreter = Interpreter(min(self.batch, rows - first), time, self.precision)
            values = interpreter.evaluate([*program.outputs, *program.updates.values()], given)
            for cell, value in zip(program.updates, values[len(program.outputs) :]):
                cell.value = value
            steps.append(values[: len(program.outputs)])
        joins: Any = [np.concatenate if by_rows(x) else np.stack for x in program.outputs]
        return [join(values, out=out) for join, values, out in itertools.zip_longest(joins, zip(*steps), into)]

    def snapshot(self) -> Callable[[], None]:
        saved = {cell: cell.value for cell in self.program.updates}

        def restore() -> None:
            for cell, value in saved.items():
                cell.value = value

        return restore
