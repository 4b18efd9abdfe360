"""Primitives that move elements without computing on them, each beside the one that is its gradient."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from glassnet.errors import ShapeError
from glassnet.graph.node import Node, Type
from glassnet.graph.primitive import Primitive, constant, iota
from glassnet.graph.sizes import Dim, Shape, broadcast_shapes, product


@Primitive
def reshape(x: Node, *, shape: Shape) -> Type:
    if product(shape) != product(x.shape):
        raise ShapeError(
            f"{x.shape} has {product(x.shape)} elements, but {shape} has {product(shape)}; "
            "the shape must count the batch, for which -1 may stand"
        )
    return Type(shape, x.dtype)


@Primitive
def transpose(x: Node, *, axes: tuple[int, ...]) -> Type:
    return Type(tuple(x.shape[axis] for axis in axes), x.dtype)


@Primitive
def broadcast(x: Node, *, shape: Shape) -> Type:
    if broadcast_shapes(x.shape, shape) != shape:
        raise ShapeError(f"{x.shape} does not broadcast to {shape}")
    return Type(shape, x.dtype)


reshape.gradient(lambda g, y, x, shape: [reshape(g, shape=x.shape)])
transpose.gradient(lambda g, y, x, axes: [transpose(g, axes=inverse(axes))])
broadcast.gradient(lambda g, y, x, shape: [g])


@Primitive
def slice_(x: Node, *, axis: int, start: Dim, step: int, size: Dim) -> Type:
    return Type(replaced(x.shape, axis, size), x.dtype)


@Primitive
def assemble(*pieces: Node, shape: Shape, starts: tuple[Shape, ...], steps: tuple[int, ...], fill: float) -> Type:
    """Pieces that do not overlap, laid into an array of `fill`: piece[i] goes to start + i * steps."""
    return Type(shape, pieces[0].dtype)


@slice_.gradient
def _(g: Node, y: Node, x: Node, axis: int, start: Dim, step: int, size: Dim) -> list[Node]:
    starts, steps = replaced((0,) * x.ndim, axis, start), replaced((1,) * x.ndim, axis, step)
    return [assemble(g, shape=x.shape, starts=(starts,), steps=steps, fill=0.0)]


@assemble.gradient
def _(g: Node, y: Node, *pieces: Node, starts: tuple[Shape, ...], steps: tuple[int, ...], **_: Any) -> list[Node]:
    gradients = []
    for piece, corner in zip(pieces, starts):
        part = g
        for axis, (start, step, size) in enumerate(zip(corner, steps, piece.shape)):
            if (start, step, size) != (0, 1, g.shape[axis]):
                part = slice_(part, axis=axis, start=start, step=step, size=size)
        gradients.append(part)
    return gradients


class Window(NamedTuple):
    axis: int
    size: int
    stride: int
    dilation: int

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1


@Primitive
def unfold(x: Node, *, windows: tuple[Window, ...]) -> Type:
    """Every position of a sliding window. Its taps become last axes: y[i, k] = x[i * stride + k * dilation]."""
    shape = x.shape
    for window in windows:
        length = shape[window.axis]
        if isinstance(length, int) and length < window.span:
            channels_last = window.axis == 3 and length in (1, 3) and x.shape[1] == x.shape[2]
            fix = "put the channels first" if channels_last else 'make it smaller, or use padding="same"'
            raise ShapeError(f"a window of {window.span} does not fit in axis {window.axis} of {x.shape}; {fix}")
        shape = replaced(shape, window.axis, (length - window.span) // window.stride + 1)
    return Type(shape + tuple(window.size for window in windows), x.dtype)


@Primitive
def fold(x: Node, *, windows: tuple[Window, ...], shape: Shape) -> Type:
    """Adds every tap to the place that `unfold` takes it from."""
    return Type(shape, x.dtype)


unfold.gradient(lambda g, y, x, windows: [fold(g, windows=windows, shape=x.shape)])
fold.gradient(lambda g, y, x, windows, shape: [unfold(g, windows=windows)])


@Primitive
def gather(x: Node, *indices: Node) -> Type:
    """`x[indices]`, with indices of one shape for the first axes. Those out of range take the nearest end."""
    return Type(indices[0].shape + x.shape[len(indices) :], x.dtype)


@Primitive
def scatter_add(x: Node, *indices: Node, shape: Shape) -> Type:
    """Adds every element to the place that `gather` takes it from."""
    return Type(shape, x.dtype)


gather.gradient(lambda g, y, x, *indices: [scatter_add(g, *indices, shape=x.shape)])
scatter_add.gradient(lambda g, y, x, *indices, shape: [gather(g, *indices)])


def replaced(items: Sequence[Any], position: int, item: Any) -> tuple[Any, ...]:
    return (*items[:position], item, *items[position + 1 :])


def inverse(axes: Sequence[int]) -> tuple[int, ...]:
    return tuple(axes.index(axis) for axis in range(len(axes)))


def moved_first(x: Node, *axes: int) -> Node:
    return transpose(x, axes=(*axes, *(axis for axis in range(x.ndim) if axis not in axes)))


def along(vector: Node, axis: int, rank: int) -> Node:
    """A vector, shaped to broadcast along one axis."""
    return reshape(vector, shape=replaced((1,) * rank, axis, vector.shape[0]))


def positions(shape: Shape, axis: int) -> Node:
    return along(iota(size=shape[axis]), axis, len(shape))


def flat_positions(shape: Shape, axes: Sequence[int]) -> Node:
    """Each element's row-major number among these axes, of which only the first may be sized at run time."""
    numbers = positions(shape, axes[0])
    for axis in axes[1:]:
        numbers = numbers * shape[axis] + positions(shape, axis)
    return numbers


def zeros(shape: Shape) -> Node:
    return broadcast(constant(0.0), shape=shape)
