"""Operators that rearrange elements."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from glassnet.errors import ShapeError
from glassnet.graph import structure
from glassnet.graph.elementwise import promoted
from glassnet.graph.node import BOOL, Node
from glassnet.graph.sizes import Dim, Shape, Size, has_batch, product, quotient
from glassnet.graph.structure import assemble, replaced, slice_
from glassnet.nn.define import axes_of, axis_of, operator, whole


def _dims(shape: Any, least: int) -> Shape:
    dims = shape if isinstance(shape, tuple) else (shape,)
    return tuple(dim if isinstance(dim, Size) or dim == least else whole(dim, "a size") for dim in dims)


@operator
def reshape(x: Node, shape: Dim | Shape) -> Node:
    """`shape` counts the batch. One size may be -1, and any may come from a node's `shape`."""
    dims = _dims(shape, -1)
    if -1 in dims:
        rest = quotient(product(x.shape), product(dim for dim in dims if dim != -1))
        if rest is None or dims.count(-1) > 1:
            raise ShapeError(f"cannot find the -1 that turns {x.shape} into {dims}; the shape must count the batch")
        dims = replaced(dims, dims.index(-1), rest)
    return structure.reshape(x, shape=dims)


@operator
def flatten(x: Node) -> Node:
    """Each sample as one vector."""
    return structure.reshape(x, shape=(*x.shape[:1], product(x.shape[1:])))


@operator
def broadcast_to(x: Node, shape: Dim | Shape) -> Node:
    return structure.broadcast(x, shape=_dims(shape, 1))


@operator
def transpose(x: Node, axes: tuple[int, ...] | None = None) -> Node:
    listed = reversed(range(x.ndim)) if axes is None else axes if isinstance(axes, tuple) else (axes,)
    order = tuple(axis_of(axis, x.ndim) for axis in listed)
    if sorted(order) != list(range(x.ndim)):
        raise ShapeError(f"expected each of the {x.ndim} axes of {x.shape} once, the batch too, got {axes}")
    return structure.transpose(x, axes=order)


@operator
def concatenate(xs: Sequence[Node], axis: int = 0) -> Node:
    axis = axis_of(axis, xs[0].ndim)
    if has_batch(xs[0].shape[axis]):
        raise ShapeError("axis 0 is the batch, along which nothing can be joined; use axis=1 or axis=-1")
    starts: list[Shape] = []
    end: Dim = 0
    for x in xs:
        if x.ndim != xs[0].ndim or replaced(x.shape, axis, 0) != replaced(xs[0].shape, axis, 0):
            raise ShapeError(f"expected shapes that differ only in axis {axis}, got {xs[0].shape} and {x.shape}")
        starts.append(replaced((0,) * x.ndim, axis, end))
        end = end + x.shape[axis]
    shape, steps = replaced(xs[0].shape, axis, end), (1,) * xs[0].ndim
    return assemble(*promoted(*xs, at_least=BOOL), shape=shape, starts=tuple(starts), steps=steps, fill=0.0)


@operator
def stack(xs: Sequence[Node], axis: int = 0) -> Node:
    axis = axis_of(axis, xs[0].ndim + 1)
    if odd := [x.shape for x in xs if x.shape != xs[0].shape]:
        raise ShapeError(f"expected operands of one shape, got {xs[0].shape} and {odd[0]}")
    return concatenate([structure.reshape(x, shape=(*x.shape[:axis], 1, *x.shape[axis:])) for x in xs], axis)


@operator
def flip(x: Node, axis: int | tuple[int, ...] | None = None) -> Node:
    """Along time, each sample is reversed within its own length."""
    for one in axes_of(axis, x.ndim):
        if has_batch(x.shape[one]):
            raise ShapeError("the batch cannot be reversed; name the axes, as in axis=1")
        x = slice_(x, axis=one, start=x.shape[one] - 1, step=-1, size=x.shape[one])
    return x


@operator
def pad(x: Node, widths: Any, value: float = 0.0) -> Node:
    """`widths` is NumPy's: a number, (before, after), or such a pair for every axis, the batch too."""
    try:
        pairs = np.broadcast_to(widths, (x.ndim, 2)).tolist()
    except ValueError:
        raise ShapeError(f"expected a (before, after) for each axis of {x.shape}, got {widths}") from None
    pairs = [[whole(width, "a width", 0) for width in pair] for pair in pairs]
    if any(has_batch(dim) and any(pair) for dim, pair in zip(x.shape, pairs)):
        raise ShapeError(f"expected a pair for each axis of {x.shape}, with (0, 0) for the batch, got {widths}")
    if not isinstance(value, int | float):
        raise ShapeError(f"value must be a number to fill with, got {value!r}")
    shape = tuple(dim + sum(pair) for dim, pair in zip(x.shape, pairs))
    if shape == x.shape:
        return x
    corner = tuple(before for before, _ in pairs)
    return assemble(x, shape=shape, starts=(corner,), steps=(1,) * x.ndim, fill=float(value))
