"""What a primitive is, and the leaves that graphs start from."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from glassnet.errors import DataError
from glassnet.graph.cell import Cell
from glassnet.graph.node import BOOL, FLOAT, INT, Label, Node, Op, Type
from glassnet.graph.sizes import Dim, Shape

READY = 0x101  # in an array's flags: C-contiguous and aligned
_DTYPES = {"f": FLOAT, "i": INT, "u": INT, "b": BOOL}

Gradient = Callable[..., Sequence[Node | None]]


class Primitive(Op):
    """An operation that back ends implement. It is made from its shape rule, which takes the same arguments.

    The gradient rule takes the result's gradient, the result, and again those arguments. It gives a gradient
    or None for each operand, and may leave it broadcast.
    """

    all: ClassVar[dict[str, Primitive]] = {}

    def __init__(self, shape_rule: Callable[..., Type | list[Type]], name: str | None = None) -> None:
        super().__init__(name or shape_rule.__name__.rstrip("_"))
        self.shape_rule = shape_rule
        self.gradient_rule: Gradient | None = None
        self.__doc__ = shape_rule.__doc__
        Primitive.all[self.name] = self

    def __call__(self, *inputs: Node, **attrs: Any) -> Node:
        return self.build(inputs, attrs)

    def build(self, inputs: Sequence[Node], attrs: Mapping[str, Any]) -> Node:
        return Node(self, inputs, attrs, self.shape_rule(*inputs, **attrs))

    def gradient(self, rule: Gradient) -> None:
        self.gradient_rule = rule


@Primitive
def input_(*, shape: Shape, dtype: str, per_step: bool) -> Type:
    """An array given at run time. With `per_step`, it has a further first axis, with one entry for each step."""
    return Type(shape, dtype)


@Primitive
def param(*, cell: Cell) -> Type:
    return Type(cell.shape, FLOAT)


@Primitive
def literal(*, value: np.ndarray) -> Type:
    return Type(value.shape, dtype_of(value))


@Primitive
def iota(*, size: Dim) -> Type:
    """0, 1, ..., size - 1."""
    return Type((size,), INT)


@Primitive
def extent(*, size: Dim) -> Type:
    """The value that a size has at run time."""
    return Type((), INT)


@Primitive
def result(several: Node, *, index: int) -> Type:
    return several.results[index]


def results(several: Node) -> list[Node]:
    return [result(several, index=index) for index in range(len(several.results))]


def placeholder(kind: Type, per_step: bool = False) -> Node:
    return input_(shape=kind.shape, dtype=kind.dtype, per_step=per_step)


def parameter(cell: Cell, label: Label | None = None) -> Node:
    return param(cell=cell).labelled(label)


def dtype_of(array: np.ndarray) -> str:
    try:
        return _DTYPES[array.dtype.kind]
    except KeyError:
        texts = array.dtype.kind in "US"
        fix = "number class names with np.unique(names, return_inverse=True)" if texts else "convert it first"
        raise DataError(f"expected real numbers, got an array of {array.dtype}; {fix}") from None


def as_array(value: Any) -> np.ndarray:
    """A non-empty array of real numbers, of any type and layout."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise DataError(f"expected an array of numbers with rows of one size: {error}") from None
    if array.dtype == object and not array.ndim:
        raise DataError(f"expected an array or a node, got a {type(value).__name__}")
    dtype_of(array)
    if not array.size:
        raise DataError(f"expected some numbers, got an empty array of shape {array.shape}")
    return array


def native(value: Any) -> np.ndarray:
    """A contiguous array of one of the three types that graphs compute in."""
    array = value if type(value) is np.ndarray and value.size else as_array(value)
    dtype = dtype_of(array)
    converted = array.astype(dtype, "C", copy=array.flags.num & READY != READY)
    if dtype == INT and converted is not array and np.count_nonzero(converted != array):
        raise DataError(f"integers must fit in 32 bits, got {array.min()} to {array.max()}; pass floats")
    return converted


def constant(value: Any) -> Node:
    if isinstance(value, Node):
        return value
    array = as_array(value)
    # A lone float keeps its 64 bits, so that the float64 oracle computes with 0.1 and not with float32(0.1).
    array = array.astype(np.float64) if not array.ndim and dtype_of(array) == FLOAT else native(array).copy()
    array.flags.writeable = False
    return literal(value=array)


def scalar_of(node: Node) -> Any:
    """The value of a constant scalar, else None."""
    return node.attrs["value"].item() if node.op is literal and not node.shape else None


def size_of(dim: Dim) -> Node:
    return constant(dim) if isinstance(dim, int) else extent(size=dim)
