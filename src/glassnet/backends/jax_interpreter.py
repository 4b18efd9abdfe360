"""The interpreter under JAX: the few primitives that differ from NumPy's, or that XLA has a faster form of."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from glassnet.backends.array import Array, Interpreter
from glassnet.graph.body import Body
from glassnet.graph.cell import Cell
from glassnet.graph.loop import parts
from glassnet.graph.node import FLOAT, Node, topological
from glassnet.graph.reductions import Labels, contract
from glassnet.graph.sizes import Shape
from glassnet.graph.structure import Window, fold, unfold


class JaxInterpreter(Interpreter):
    xp = jnp

    def __init__(self, batch: int, time: int, cells: Mapping[Cell, Array]) -> None:
        super().__init__(batch, time)
        self.cells = cells

    def run(self, order: Sequence[Node], outputs: Sequence[Node], values: dict[Node, Array]) -> list[Array]:
        # XLA drops what nothing uses, so patches that only convolutions read are never made.
        for node in order:
            convolved = self.convolved(node, values)
            values[node] = self.apply(node, values) if convolved is None else convolved
        return [values[node] for node in outputs]

    def convolved(self, node: Node, values: Mapping[Node, Array]) -> Array | None:
        """A product with patches is a convolution or its weights' gradient, and a folded one its input's."""
        if node.op is contract:
            for side, x in enumerate(node.inputs):
                of_x, of_other, of_result = (node.attrs["labels"][place] for place in (side, 1 - side, 2))
                if x.op is unfold:
                    image, other, windows = values[x.inputs[0]], values[node.inputs[1 - side]], x.attrs["windows"]
                    if forward := _convolution(windows, of_x, of_other, of_result):
                        return forward(image, other)
                    if forward := _convolution(windows, of_x, of_result, of_other):
                        return _transposed(partial(forward, image), self.sizes(node.shape), other)
        if node.op is fold and (product := node.inputs[0]).op is contract:
            labels = product.attrs["labels"]
            for side, x in enumerate(product.inputs):
                if forward := _convolution(node.attrs["windows"], labels[2], labels[side], labels[1 - side]):
                    weight, g = values[x], values[product.inputs[1 - side]]
                    return _transposed(partial(forward, weight=weight), self.sizes(node.shape), g)
        return None

    def param(self, cell: Cell) -> Array:
        return self.cells[cell]

    def bounded(self, indices: Array, count: int, noun: str) -> Array:
        return indices

    def erf(self, x: Array) -> Array:
        return lax.erf(x)

    def written(self, whole: Array, index: Any, part: Array) -> Array:
        if all(span.step == 1 for span in index):
            return lax.dynamic_update_slice(whole, part, [span.start for span in index])
        return whole.at[index].set(part)

    def unfold(self, x: Array, windows: Sequence[Window]) -> Array:
        if any(window.stride != window.size or window.dilation != 1 for window in windows):
            return super().unfold(x, windows)
        for window in windows:  # they lie side by side, as a pool's do
            axis, count = window.axis, x.shape[window.axis] // window.size
            x = lax.slice_in_dim(x, 0, count * window.size, axis=axis)
            x = jnp.moveaxis(x.reshape(*x.shape[:axis], count, window.size, *x.shape[axis + 1 :]), axis + 1, -1)
        return x

    def fold(self, x: Array, windows: Sequence[Window], shape: Shape) -> Array:
        return _transposed(lambda whole: self.unfold(whole, windows), self.sizes(shape), x)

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


def _transposed(linear: Callable[[Array], Array], shape: tuple[int, ...], g: Array) -> Array:
    return jax.linear_transpose(linear, jax.ShapeDtypeStruct(shape, FLOAT))(g)[0]


class _Convolution(NamedTuple):
    windows: Sequence[Window]
    layout: lax.ConvDimensionNumbers

    def __call__(self, image: Array, weight: Array) -> Array:
        strides, dilations = [w.stride for w in self.windows], [w.dilation for w in self.windows]
        return lax.conv_general_dilated(image, weight, strides, "VALID", None, dilations, self.layout)


def _convolution(windows: Sequence[Window], of_patches: Labels, of_weight: Labels, of_y: Labels) -> _Convolution | None:
    """The convolution that a contraction with these labels is, if it is one."""
    of_image, taps = of_patches[: -len(windows)], of_patches[-len(windows) :]
    places = [of_image[window.axis] for window in windows]
    rest = [label for label in of_image if label not in places]
    rows, channels = [label for label in rest if label in of_y], [label for label in rest if label not in of_y]
    filters = [label for label in of_y if label not in of_patches]
    roles = (*rows, *channels, *places), (*filters, *channels, *taps), (*rows, *filters, *places)
    labels = of_image, of_weight, of_y
    if not len(rows) == len(channels) == len(filters) == 1 or any(
        sorted(a) != sorted(b) for a, b in zip(roles, labels)
    ):
        return None
    layout = (tuple(map(own.index, role)) for role, own in zip(roles, labels))
    return _Convolution(windows, lax.ConvDimensionNumbers(*layout))
