"""The pass that lets sequences of unequal length share a batch.

Padding may hold anything, NaN included. Whatever mixes values along time masks its operand first, so the
pass runs after differentiation, and no gradient rule knows of lengths.
"""

from collections.abc import Sequence
from typing import Any

from glassnet.errors import ShapeError
from glassnet.graph import elementwise
from glassnet.graph.elementwise import cast, select
from glassnet.graph.loop import loop, parts, replay, scan
from glassnet.graph.node import FLOAT, Node, rebuild, rewrite
from glassnet.graph.primitive import constant, extent, iota
from glassnet.graph.reductions import contract, lost_dims, reduce_max, reduce_sum
from glassnet.graph.sizes import BATCH, Dim, Shape, Size, has_batch, has_time
from glassnet.graph.structure import (
    along,
    assemble,
    broadcast,
    fold,
    gather,
    inverse,
    moved_first,
    positions,
    replaced,
    reshape,
    scatter_add,
    slice_,
    transpose,
)


def honour_lengths(outputs: Sequence[Node], lengths: Node) -> list[Node]:
    """Rewrite `outputs` so that each sample's time axis ends at its entry of `lengths`."""
    return rewrite(outputs, _Masker(lengths).rule)


class _Masker:
    def __init__(self, lengths: Node) -> None:
        self.lengths = lengths
        self.within_time = False

    def rule(self, node: Node, inputs: list[Node]) -> Node:
        try:
            return self.honour(node, inputs)
        except _Unsupported as reason:
            raise ShapeError(
                f"{node.source.op} cannot take sequences of unequal length, because it {reason}; "
                "give sequences of one length, as an array"
            ) from None

    def honour(self, node: Node, inputs: list[Node]) -> Node:
        op, attrs = node.op, node.attrs
        if op is scan:
            return self.scan(node, inputs)
        if op in (reduce_sum, contract):
            inputs = self.before_mixing(inputs, lost_dims(node), 0)
        elif op is reduce_max:
            inputs = self.before_mixing(inputs, lost_dims(node), -float("inf") if node.dtype == FLOAT else -(2**31))
        elif op is scatter_add:
            inputs = self.before_mixing(inputs[:1], inputs[1].shape, 0) + inputs[1:]
        elif op is fold:
            inputs = self.before_mixing(inputs, [node.shape[window.axis] for window in attrs["windows"]], 0)
        elif op is slice_ and has_time(attrs["start"]):
            return self.pick(inputs[0], attrs["axis"], attrs["size"], attrs["start"], attrs["step"])[0]
        elif op is assemble:
            return self.assemble(node, inputs)
        elif op is extent and has_time(attrs["size"]):
            raise _Unsupported("uses the length as a number")
        elif op is reshape:
            _check_reshape(inputs[0].shape, node.shape)
        return rebuild(node, inputs)

    def before_mixing(self, operands: list[Node], lost: Sequence[Dim], fill: float) -> list[Node]:
        """The operands of something that combines values along axes of the `lost` sizes."""
        if self.within_time and any(map(has_batch, lost)):
            raise _Unsupported("mixes samples within a step")
        timed = any(has_time(dim) for x in operands for dim in x.shape)
        if not timed or not any(isinstance(dim, Size) for dim in lost):
            return operands
        if not any(_is_ragged(x.shape) for x in operands):
            raise _Unsupported("runs along time in a value that has no batch axis")
        return [self.masked(x, fill) if _is_ragged(x.shape) else x for x in operands]

    def masked(self, x: Node, fill: float) -> Node:
        shape = unmerged(x.shape)
        y = reshape(x, shape=shape)
        if shape.count(BATCH) != 1:
            raise _Unsupported("pairs every sample with every other")
        for axis, dim in enumerate(shape):
            if has_time(dim):
                y = select(positions(shape, axis) < along(self.size(dim), shape.index(BATCH), y.ndim), y, fill)
        return reshape(cast(y, x.dtype), shape=x.shape)

    def size(self, dim: Dim) -> Node:
        """A size as each sample has it."""
        if not isinstance(dim, Size):
            return broadcast(constant(dim), shape=(BATCH,))
        ((offset, stride),) = dim.lengths
        length = self.lengths + offset
        return length if stride == 1 else elementwise.floor_divide(length, constant(stride))

    def pick(self, x: Node, axis: int, size: Dim, start: Dim, step: int, undo: bool = False) -> tuple[Node, Node]:
        """A slice whose start depends on the length, or its inverse; and the positions that were read."""
        if BATCH not in x.shape or (undo and abs(step) != 1):
            raise _Unsupported("counts from the end of a value that has no batch axis, or in steps")
        batch_axis = x.shape.index(BATCH)
        order = (batch_axis, axis, *(other for other in range(x.ndim) if other not in (batch_axis, axis)))
        first, along_time = along(self.size(start), 0, 2), positions((BATCH, size), 1)
        times = (along_time - first) * step if undo else first + along_time * step
        rows = broadcast(positions((BATCH, size), 0), shape=times.shape)
        picked = gather(moved_first(x, batch_axis, axis), rows, times)
        times = reshape(times, shape=times.shape + (1,) * (x.ndim - 2))
        return transpose(picked, axes=inverse(order)), transpose(times, axes=inverse(order))

    def assemble(self, node: Node, pieces: list[Node]) -> Node:
        """A piece that is shifted along time is gathered, so that its padding never lands in a sequence."""
        shape, starts, steps, fill = (node.attrs[name] for name in ("shape", "starts", "steps", "fill"))
        shifted = [
            axis for axis, dim in enumerate(shape) if has_time(dim) and any(x.shape[axis] != dim for x in pieces)
        ] + [axis for corner in starts for axis, start in enumerate(corner) if has_time(start)]
        if not shifted:
            return rebuild(node, pieces)
        if len(pieces) == 1 and not any(map(has_time, starts[0])):
            return rebuild(node, [self.masked(x, fill) if _is_ragged(x.shape) else x for x in pieces])
        axis = shifted[0]
        whole = cast(constant(fill), node.dtype)
        for piece, corner in zip(pieces, starts):
            if len(set(shifted)) > 1 or replaced(piece.shape, axis, shape[axis]) != shape:
                raise _Unsupported("shifts along time and along another axis at once")
            values, times = self.pick(piece, axis, shape[axis], corner[axis], steps[axis], undo=True)
            length = along(self.size(piece.shape[axis]), shape.index(BATCH), len(shape))
            whole = select(times < 0, whole, select(times < length, values, whole))
        return whole

    def scan(self, node: Node, inputs: list[Node]) -> Node:
        """A state stands still outside its own sequence."""
        initial, xs, _ = parts(inputs, node.attrs)
        inner, length, reverse = replay(node, inputs, self.rule), xs[0].shape[0], node.attrs["reverse"]
        if not has_time(length):
            return loop(inner, initial, xs, reverse)

        def step(states: list[Node], elements: list[Node]) -> tuple[list[Node], Any]:
            self.within_time, before = True, self.within_time
            following, outputs = inner(states, elements[:-1])
            self.within_time = before
            if any(BATCH not in state.shape for state in states):
                raise _Unsupported("carries a state that has no batch axis")
            alive = elements[-1] < self.size(length)
            return [
                select(along(alive, old.shape.index(BATCH), old.ndim), new, old) for new, old in zip(following, states)
            ], outputs

        return loop(step, initial, [*xs, iota(size=length)], reverse)


class _Unsupported(Exception):
    pass


def _is_ragged(shape: Shape) -> bool:
    return any(map(has_time, shape)) and any(map(has_batch, shape))


def unmerged(shape: Shape) -> Shape:
    """The shape with an axis of size batch * time * n taken apart, in that order."""
    dims: list[Dim] = []
    for dim in shape:
        if isinstance(dim, Size) and dim != BATCH and not dim.is_length:
            dims += [BATCH] * dim.batches + [Size(lengths=(length,)) for length in dim.lengths] + [dim.scale]
        else:
            dims.append(dim)
    return tuple(dims)


def _check_reshape(before: Shape, after: Shape) -> None:
    """Masks are made from shapes, so a reshape must leave batch and time at the places that the shapes tell."""

    def places(shape: Shape) -> list[tuple[Dim, Dim]]:
        found: list[tuple[Dim, Dim]] = []
        outer: Dim = 1
        for dim in unmerged(shape):
            if isinstance(dim, Size):
                found.append((dim, outer))
            outer = outer * dim
        return found

    if any(map(has_time, before)) and places(before) != places(after):
        raise _Unsupported("merges time with an axis other than the batch before it")
