"""What a loop nest computes at one point: expressions over buffers, indexed by sums of loop axes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from glassnet.graph.node import INT
from glassnet.graph.sizes import Dim, Shape

# Roughly the instructions that an operation takes, where that is not one.
COSTS = {"load": 0, "constant": 0, "extent": 0, "maximum": 3, "divide": 6, "sqrt": 9, "floor_divide": 8, "exp": 14}
COSTS |= {"sigmoid": 20, "tanh": 22, "log": 28, "softplus": 32, "erf": 36, "sin": 99, "cos": 99, "power": 99}


@dataclass(eq=False)
class Axis:
    """A loop variable. `room` is the most that `size` can be at run time."""

    size: Dim
    room: int


class Index(NamedTuple):
    """offset + the sum of factor * term. A term is an axis, or an integer expression where no such sum will do."""

    terms: tuple[tuple[Axis | Expr, int], ...] = ()
    offset: int = 0

    @staticmethod
    def of(term: Axis | Expr) -> Index:
        return Index(((term, 1),))

    def plus(self, other: Index, factor: int = 1) -> Index:
        terms = dict(self.terms)
        for term, own in other.terms:
            terms[term] = terms.get(term, 0) + own * factor
        return Index(tuple(item for item in terms.items() if item[1]), self.offset + other.offset * factor)

    @property
    def axis(self) -> Axis | None:
        """The axis that this index is, with nothing added."""
        plain = len(self.terms) == 1 and self.terms[0][1] == 1 and not self.offset
        return self.terms[0][0] if plain and isinstance(self.terms[0][0], Axis) else None

    @property
    def computed(self) -> list[Expr]:
        return [term for term, _ in self.terms if isinstance(term, Expr)]

    @property
    def axes(self) -> tuple[Axis, ...]:
        return _union((term,) if isinstance(term, Axis) else term.axes for term, _ in self.terms)

    def slope(self, axis: Axis) -> int | None:
        """How far one step along `axis` moves the index, or None if that varies."""
        return None if any(axis in term.axes for term in self.computed) else dict(self.terms).get(axis, 0)


@dataclass(eq=False)
class Buffer:
    """An array in memory. Its dimensions lie in order, but for `inner`, which lies innermost."""

    shape: Shape
    room: tuple[int, ...]
    dtype: str
    home: str = "arena"  # or "weights", or "caller": the caller's own array, which is dense and in order
    advances: bool = False  # a caller's array that holds one such buffer for each step
    initial: Any = None  # what it holds from the start: a number or an array
    inner: int | None = None
    rolling: int | None = None  # the batch dimension, if it holds only the samples in hand
    strides: tuple[int, ...] = field(init=False, default=())
    length: int = field(init=False, default=0)  # in elements, with padding

    @property
    def itemsize(self) -> int:
        return np.dtype(self.dtype).itemsize

    @property
    def nbytes(self) -> int:
        return math.prod(self.room) * self.itemsize


class Access(NamedTuple):
    buffer: Buffer
    indices: tuple[Index, ...]

    @property
    def axes(self) -> tuple[Axis, ...]:
        return _union(index.axes for index in self.indices)

    @property
    def flat(self) -> Index:
        """The element's place in memory, once the buffer has its strides."""
        total = Index()
        for index, stride in zip(self.indices, self.buffer.strides):
            total = total.plus(index, stride)
        return total

    def may_meet(self, other: Access, axes: Iterable[Axis]) -> bool:
        """Whether the two can touch one element as `axes` run."""
        return self.buffer is other.buffer and not any(
            a.terms == b.terms and a.offset != b.offset and set(a.axes).isdisjoint(axes)
            for a, b in zip(self.indices, other.indices)
        )

    def innermost(self, axes: Iterable[Axis]) -> Axis | None:
        """The one that runs through the buffer's inner dimension."""
        return next((axis for axis in axes if self.dimension(axis) == self.buffer.inner), None)

    def dimension(self, axis: Axis | None) -> int | None:
        """The dimension that `axis` runs through from end to end."""
        for d, index in enumerate(self.indices):
            if axis and index.axis is axis and axis.size == self.buffer.shape[d]:
                return d
        return None

    def steps_along(self, axis: Axis) -> int | None:
        """The one dimension in which a step along `axis` moves to the next element."""
        slopes = [index.slope(axis) for index in self.indices]
        return slopes.index(1) if 1 in slopes and slopes.count(0) == len(slopes) - 1 else None

    def is_strided(self, axis: Axis | None) -> bool:
        """Whether a vector along `axis` would be scattered over memory."""
        if axis is None or axis not in self.axes:
            return False
        return self.buffer.inner is None or self.steps_along(axis) != self.buffer.inner


class Expr:
    """An elementwise primitive, or "constant", "extent", "position", "load" or "reduce". Equal ones are one object."""

    __slots__ = ("__weakref__", "args", "axes", "data", "depth", "dtype", "loads", "op")
    _known: ClassVar[WeakValueDictionary[Any, Expr]] = WeakValueDictionary()

    op: str
    dtype: str
    args: tuple[Expr, ...]
    data: Any
    axes: tuple[Axis, ...]
    loads: tuple[Access, ...]
    depth: int

    def __new__(cls, op: str, dtype: str, args: tuple[Expr, ...] = (), data: Any = None) -> Expr:
        key = op, dtype, args, repr(data) if op == "constant" else data
        if (self := cls._known.get(key)) is None:
            self = super().__new__(cls)
            self.op, self.dtype, self.args, self.data = op, dtype, args, data
            parts = self.parts
            self.axes = data.axes if op in ("load", "position") else _union(part.axes for part in parts)
            if op == "reduce":
                self.axes = tuple(axis for axis in self.axes if axis not in data.axes)
            self.loads = _union([*(part.loads for part in parts), (data,) * (op == "load")])
            self.depth = 1 + max((part.depth for part in parts), default=0)
            cls._known[key] = self
        return self

    @property
    def parts(self) -> tuple[Expr, ...]:
        """The arguments, or the expressions within the indices."""
        indices = self.data.indices if self.op == "load" else [self.data] * (self.op == "position")
        return self.args or tuple(term for index in indices for term in index.computed)


class Reduction(NamedTuple):
    op: str  # "add" or "maximum"
    axes: tuple[Axis, ...]


def load(access: Access) -> Expr:
    return Expr("load", access.buffer.dtype, data=access)


def position(index: Index) -> Expr:
    return Expr("position", INT, data=index) if index.terms else Expr("constant", INT, data=index.offset)


def subexpressions(roots: Iterable[Expr], stop: Expr | None = None) -> list[Expr]:
    found: dict[Expr, None] = {}
    pending = list(roots)
    while pending:
        if (expr := pending.pop()) not in found and expr is not stop:
            found[expr] = None
            pending += expr.parts
    return list(found)


def cost(roots: Iterable[Expr], stop: Expr | None = None) -> int:
    """The instructions for one point, without those that no loop repeats."""
    return sum(COSTS.get(expr.op, 1) for expr in subexpressions(roots, stop) if expr.axes)


class Substitution:
    """Rewrites expressions with other axes, and with given values in place of some loads."""

    def __init__(self, axes: Mapping[Axis, Axis], loads: Mapping[Access, Expr]) -> None:
        self.axes, self.loads = axes, loads
        self.done: dict[Expr, Expr] = {}

    def index(self, index: Index) -> Index:
        terms = ((self.axes.get(x, x) if isinstance(x, Axis) else self(x), factor) for x, factor in index.terms)
        return Index(tuple(terms), index.offset)

    def access(self, access: Access) -> Access:
        return Access(access.buffer, tuple(map(self.index, access.indices)))

    def __call__(self, expr: Expr) -> Expr:
        if expr not in self.done:
            if expr.op == "load":
                access = self.access(expr.data)
                self.done[expr] = self.loads.get(access) or load(access)
            else:
                data = self.index(expr.data) if expr.op == "position" else expr.data
                self.done[expr] = Expr(expr.op, expr.dtype, tuple(map(self, expr.args)), data)
        return self.done[expr]


def volume(axes: Iterable[Axis]) -> int:
    return math.prod(axis.room for axis in axes)


def _union(groups: Iterable[Iterable[Any]]) -> tuple[Any, ...]:
    """In a fixed order, so that the same graph always gives the same code."""
    return tuple({item: None for group in groups for item in group})
