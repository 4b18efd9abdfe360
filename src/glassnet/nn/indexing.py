"""Slices, and look-ups by integer."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from glassnet.errors import ShapeError
from glassnet.graph.elementwise import bounded, cast, equal, select
from glassnet.graph.node import BOOL, FLOAT, Node, Op
from glassnet.graph.primitive import iota
from glassnet.graph.sizes import Dim, Size, broadcast_shapes
from glassnet.graph.structure import broadcast, gather, moved_first, reshape, slice_, transpose
from glassnet.nn.define import axis_of, expect_integers, operator, whole


def index(x: Node, key: Any) -> Node:
    """`x[key]`. Arrays and nodes of integers may stand side by side in the key, among slices."""
    items = list(spelt_out(key if isinstance(key, tuple) else (key,), x))
    places = [i for i, item in enumerate(items) if isinstance(item, Node) or np.ndim(item)]
    if not places:
        return getitem(x, key)
    if places[-1] - places[0] >= len(places) or not all(
        isinstance(item, slice) for i, item in enumerate(items) if i not in places
    ):
        raise ShapeError("arrays in an index must stand side by side, among slices only; index in two steps")
    rest = tuple(slice(None) if i in places else item for i, item in enumerate(items))
    return take(
        x if all(item == slice(None) for item in rest) else getitem(x, rest),
        [items[i] for i in places],
        places[0],
    )


Op.public["index"] = index


def spelt_out(key: tuple[Any, ...], x: Node) -> tuple[Any, ...]:
    spare = x.ndim - sum(item is not None and item is not ... for item in key)
    dots = [i for i, item in enumerate(key) if item is ...] or [len(key)]
    if spare < 0 or len(dots) > 1:
        raise ShapeError(f"the index {key} has too many entries for the shape {x.shape}")
    return (*key[: dots[0]], *[slice(None)] * spare, *key[dots[0] + 1 :])


@operator
def getitem(x: Node, key: Any) -> Node:
    shape: list[Dim] = []
    axis = 0
    for item in spelt_out(key if isinstance(key, tuple) else (key,), x):
        if item is None:
            shape.append(1)
            continue
        if item != slice(None):
            start, step, size = _span(item, x.shape[axis])
            x = slice_(x, axis=axis, start=start, step=step, size=size)
        if isinstance(item, slice):
            shape.append(x.shape[axis])
        axis += 1
    return reshape(x, shape=tuple(shape))


def _span(item: Any, length: Dim) -> tuple[Dim, int, Dim]:
    """The start, step and size of one entry of an index."""
    fields = (item.start, item.stop, item.step) if isinstance(item, slice) else (item,)
    if not all(field is None or type(field) is int for field in fields) or fields[2:] == (0,):
        raise ShapeError(f"expected an integer or a slice of integers as an index, got {item!r}")
    if isinstance(length, int):
        picked = range(length)[item if isinstance(item, slice) else slice(item, item + 1 or None)]
        if not picked:
            raise ShapeError(f"the index {item} picks nothing from an axis of size {length}")
        return picked.start, picked.step, len(picked)
    if not length.is_length:
        raise ShapeError(f"an axis of size {length} cannot be sliced; to keep the batch, begin the index with ':'")
    if not isinstance(item, slice):
        return length + item if item < 0 else item, 1, 1
    step = item.step or 1
    # Each end is (whether it counts from the length, an offset).
    first = (step < 0, -(step < 0)) if item.start is None else (item.start < 0, item.start)
    stop = (step > 0, -(step < 0)) if item.stop is None else (item.stop < 0, item.stop)
    (low_from_end, low), (high_from_end, high) = (first, stop) if step > 0 else (stop, first)
    if low_from_end > high_from_end or (low_from_end == high_from_end and high <= low):
        raise ShapeError(f"the slice {item} picks nothing from long sequences; count both ends from one side")
    reach = length + (high - low) if high_from_end > low_from_end else high - low
    return length + first[1] if first[0] else int(first[1]), step, (reach + abs(step) - 1) // abs(step)


@operator
def take(x: Node, indices: Sequence[Node], axis: int = 0) -> Node:
    """`x[:, indices]`, with one array of indices for each axis from `axis` on. Negative ones count from the end."""
    axis = axis_of(axis, x.ndim)
    shape = broadcast_shapes(*(one.shape for one in indices))
    checked = []
    for one, size in zip(indices, x.shape[axis:]):
        if one.dtype == BOOL:
            raise ShapeError("a mask would make the shape depend on the values; use gn.where(mask, x, 0)")
        expect_integers(one, "indices")
        if isinstance(size, Size):
            raise ShapeError(f"an axis of size {size} cannot be indexed by an array; use a slice")
        checked.append(broadcast(bounded(select(one < 0, one + size, one), count=size, noun="index"), shape=shape))
    picked = gather(moved_first(x, *range(axis, axis + len(indices))), *checked)
    new, old = range(len(shape)), range(len(shape), picked.ndim)
    return transpose(picked, axes=(*old[:axis], *new, *old[axis:]))


@operator
def embedding(tokens: Node, weight: Node) -> Node:
    """The row of `weight` for each token."""
    expect_integers(tokens, "tokens")
    if weight.ndim != 2:
        raise ShapeError(f"expected a weight of shape (tokens, features), got {weight.shape}")
    return gather(weight, bounded(tokens, count=weight.shape[0], noun="token"))


@operator
def one_hot(x: Node, count: int) -> Node:
    """A new last axis, which is 1 at each integer's own place.

    >>> one_hot([2, 0], 3)
    array([[0., 0., 1.],
           [1., 0., 0.]], dtype=float32)
    """
    return cast(matches(x, whole(count, "count"), "value"), FLOAT)


def matches(x: Node, count: Dim, noun: str) -> Node:
    expect_integers(x, f"{noun}s")
    if not isinstance(count, int):
        raise ShapeError(f"expected a fixed number of classes on the last axis, got {count}")
    return equal(reshape(bounded(x, count=count, noun=noun), shape=(*x.shape, 1)), iota(size=count))
