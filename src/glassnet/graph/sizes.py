"""Dimensions: integers, or sizes that follow from the batch and the sequence length at run time."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from glassnet.errors import ShapeError


@dataclass(frozen=True)
class Size:
    """`scale * batch**batches`, times `(time + offset) // stride` for each of `lengths`."""

    scale: int = 1
    batches: int = 0
    lengths: tuple[tuple[int, int], ...] = ()

    @property
    def is_length(self) -> bool:
        return self.scale == 1 and not self.batches and len(self.lengths) == 1

    def at(self, batch: Any, time: Any) -> Any:
        """The value for this batch and time, which may be integers, arrays or emitted code."""
        value = self.scale
        for _ in range(self.batches):
            value = batch * value
        for offset, stride in self.lengths:
            value = (time + offset) // stride * value
        return value

    def __mul__(self, other: Dim) -> Size:
        other = _as_size(other)
        lengths = tuple(sorted(self.lengths + other.lengths))
        return Size(self.scale * other.scale, self.batches + other.batches, lengths)

    __rmul__ = __mul__

    def __add__(self, other: Dim) -> Size:
        if other == 0:
            return self
        if isinstance(other, Size) or not self.is_length:
            raise ShapeError(f"an axis of size {self} cannot grow or shrink by {other}; use another axis")
        ((offset, stride),) = self.lengths
        return Size(lengths=((offset + other * stride, stride),))

    __radd__ = __add__

    def __sub__(self, other: int) -> Size:
        return self + -other

    def __floordiv__(self, divisor: int) -> Size:
        if divisor == 1:
            return self
        if not self.is_length:
            raise ShapeError(f"an axis of size {self} cannot be taken in steps; use another axis")
        ((offset, stride),) = self.lengths
        return Size(lengths=((offset, stride * divisor),))

    def __repr__(self) -> str:
        factors = ["batch"] * self.batches
        for offset, stride in self.lengths:
            text = f"(time{offset:+})" if offset else "time"
            factors.append(text if stride == 1 else f"{text}//{stride}")
        return "*".join(factors + [str(self.scale)] * (self.scale != 1))


Dim = int | Size
Shape = tuple[Dim, ...]

BATCH = Size(batches=1)
TIME = Size(lengths=((0, 1),))
UNBOUNDED = 2**31 - 1  # the rows of a data set, so that code need not depend on their number; indices are trusted


def _as_size(dim: Dim) -> Size:
    return dim if isinstance(dim, Size) else Size(dim)


def has_batch(dim: Dim) -> bool:
    return isinstance(dim, Size) and dim.batches > 0


def has_time(dim: Dim) -> bool:
    return isinstance(dim, Size) and bool(dim.lengths)


def product(dims: Iterable[Dim]) -> Dim:
    total: Dim = 1
    for dim in dims:
        total = total * dim
    return total


def quotient(whole: Dim, part: Dim) -> Dim | None:
    """`whole / part`, or None unless that is a whole number for every batch and time."""
    a, b = _as_size(whole), _as_size(part)
    if b.scale <= 0 or a.scale % b.scale or a.batches < b.batches or Counter(b.lengths) - Counter(a.lengths):
        return None
    lengths = tuple(sorted((Counter(a.lengths) - Counter(b.lengths)).elements()))
    size = Size(a.scale // b.scale, a.batches - b.batches, lengths)
    return size if size.batches or size.lengths else size.scale


def resolve(dim: Dim, batch: int, time: int) -> int:
    return dim.at(batch, time) if isinstance(dim, Size) else dim


def concrete(shape: Shape, batch: int, time: int) -> tuple[int, ...]:
    return tuple(resolve(dim, batch, time) for dim in shape)


@functools.lru_cache(1024)
def broadcast_shapes(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes))
    result = []
    for dims in zip(*((1,) * (rank - len(shape)) + shape for shape in shapes)):
        wide = set(dims) - {1}
        if len(wide) > 1:
            raise ShapeError(
                f"shapes {' and '.join(map(str, shapes))} do not broadcast: counted from the last axis, "
                "sizes must be equal or 1; reshape or transpose one operand"
            )
        result.append(wide.pop() if wide else 1)
    return tuple(result)
