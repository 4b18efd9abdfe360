"""The interpreter under JAX: the few primitives that differ from NumPy's, or that XLA has a faster form of."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import jax.numpy as jnp
from jax import lax

from glassnet.backends.array import Array, Interpreter
from glassnet.backends.jax.convolutions import as_convolution, transposed
from glassnet.graph.body import Body
from glassnet.graph.cell import Cell
from glassnet.graph.loop import parts
from glassnet.graph.node import INT, Node, topological
from glassnet.graph.sizes import Shape
from glassnet.graph.structure import Window

MOST_TAPS = 16


class JaxInterpreter(Interpreter):
    xp = jnp

    def __init__(self, batch: int, time: int, cells: Mapping[Cell, Array]) -> None:
        super().__init__(batch, time)
        self.cells = cells

    def run(self, order: Sequence[Node], outputs: Sequence[Node], values: dict[Node, Array]) -> list[Array]:
        # XLA drops what nothing uses, so patches that only convolutions read are never made.
        for node in order:
            convolved = as_convolution(node, values, self.sizes)
            values[node] = self.apply(node, values) if convolved is None else convolved
        return [values[node] for node in outputs]

    def param(self, cell: Cell) -> Array:
        return self.cells[cell]

    def bounded(self, indices: Array, count: int, noun: str) -> Array:
        return indices

    def erf(self, x: Array) -> Array:
        return lax.erf(x)

    def assemble(
        self, *pieces: Array, shape: Shape, starts: Sequence[Shape], steps: Sequence[int], fill: float
    ) -> Array:
        whole = self.sizes(shape)
        cut = {axis for piece in pieces for axis, size in enumerate(piece.shape) if size != whole[axis]}
        if len(cut) == 1 and set(steps) == {1} and sum(piece.size for piece in pieces) == math.prod(whole):
            ordered = sorted(zip(map(self.sizes, starts), pieces), key=lambda placed: placed[0])
            return jnp.concatenate([piece for _, piece in ordered], cut.pop())
        return super().assemble(*pieces, shape=shape, starts=starts, steps=steps, fill=fill)

    def written(self, whole: Array, index: Any, part: Array) -> Array:
        if all(span.step == 1 for span in index):
            return lax.dynamic_update_slice(whole, part, [span.start for span in index])
        return whole.at[index].set(part)

    def unfold(self, x: Array, windows: Sequence[Window]) -> Array:
        if any(window.stride != window.size or window.dilation != 1 for window in windows):
            return super().unfold(x, windows)
        # They lie side by side, as a pool's do. XLA can cancel one transpose, but not one for each window.
        for window in sorted(windows, reverse=True):
            axis, count = window.axis, x.shape[window.axis] // window.size
            x = lax.slice_in_dim(x, 0, count * window.size, axis=axis)
            x = x.reshape(*x.shape[:axis], count, window.size, *x.shape[axis + 1 :])
        taps = [window.axis + sum(other.axis <= window.axis for other in windows) for window in windows]
        return jnp.moveaxis(x, taps, range(-len(windows), 0))

    def fold(self, x: Array, windows: Sequence[Window], shape: Shape) -> Array:
        return transposed(lambda whole: self.unfold(whole, windows), self.sizes(shape), x)

    def reduce_max(self, x: Array, axes: tuple[int, ...]) -> Array:
        if x.dtype != INT or math.prod(x.shape[axis] for axis in axes) > MOST_TAPS:
            return x.max(axes)
        for axis in sorted(axes, reverse=True):  # which tap of a pool won: XLA vectorises this, but not a reduction
            x = functools.reduce(jnp.maximum, jnp.unstack(x, axis=axis))
        return x

    def scatter_add(self, x: Array, *indices: Array, shape: Shape) -> Array:
        whole = jnp.zeros(self.sizes(shape), x.dtype)
        return whole.at[self.clipped(indices, whole.shape)].add(x)

    def scan(self, *operands: Array, body: Body, reverse: bool, **counts: int) -> list[Array]:
        initial, xs, captured = parts(operands, counts)
        order = topological(body.outputs, body.inputs)

        def step(states: list[Array], elements: list[Array]) -> tuple[list[Array], list[Array]]:
            outputs = self.run(order, body.outputs, dict(zip(body.inputs, [*states, *elements, *captured])))
            return outputs[: len(states)], outputs[len(states) :]

        final, stacked = lax.scan(step, initial, xs, reverse=reverse)
        return [*final, *stacked]
