"""How a definition becomes a public operator that takes nodes or plain arrays, and checks its options."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from glassnet.backends.array import Interpreter
from glassnet.errors import GlassnetError, ShapeError
from glassnet.graph.node import INT, Node
from glassnet.graph.operator import Lowering, Operator, lower
from glassnet.graph.primitive import constant

fresh_keys = itertools.count()  # outside a model, every call draws new random numbers, the same in every run


def operator(definition: Callable[..., Node | list[Node]]) -> Callable[..., Any]:
    """With a node among its operands the result builds a node; otherwise it computes a NumPy array."""
    op = Operator(definition)

    @functools.wraps(definition)
    def call(*args: Any, **kwargs: Any) -> Any:
        operands, attrs = op.split(*args, **kwargs)
        if Node in map(type, operands):
            return op.apply(operands, attrs)
        return _values([op.expand_under(_at_once(), [constant(x) for x in operands], attrs)])[0]

    return call


def evaluate(outputs: Sequence[Node]) -> list[np.ndarray]:
    """The values of some nodes, at once and with no compiling."""
    with _at_once().active():
        return _values(lower(outputs))


def _at_once() -> Lowering:
    return Lowering(key=constant(next(fresh_keys)), first_row=constant(0))


def _values(primitives: Sequence[Any]) -> list[np.ndarray]:
    return [np.array(x, order="C") for x in Interpreter().evaluate(primitives, {})]


def axis_of(axis: Any, rank: int) -> int:
    if not isinstance(axis, int) or not -rank <= axis < rank:
        raise ShapeError(f"expected an axis from {-rank} to {rank - 1}, counting the batch, got {axis!r}")
    return axis % rank


def axes_of(axis: Any, rank: int) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(rank))
    axes = [axis_of(one, rank) for one in (axis if isinstance(axis, tuple) else (axis,))]
    if len(set(axes)) < len(axes):
        raise ShapeError(f"expected each axis once, got {axis}")
    return tuple(sorted(axes))


def whole(value: Any, name: str, least: int = 1) -> int:
    if not isinstance(value, int | np.integer) or isinstance(value, bool) or value < least:
        raise GlassnetError(f"{name} must be a whole number of at least {least}, got {value!r}")
    return int(value)


def within(value: Any, name: str, low: float = 0, high: float = float("inf")) -> float:
    if not isinstance(value, int | float | np.number) or not low <= value < high:
        bounds = f"of at least {low}" + (f" and below {high}" if np.isfinite(high) else "")
        raise GlassnetError(f"{name} must be a number {bounds}, got {value!r}")
    return float(value)


def expect_shape(x: Node, shape: tuple[Any, ...], name: str) -> None:
    if x.shape != shape:
        raise ShapeError(f"expected {name} of shape {shape}, got {x.shape}")


def expect_integers(x: Node, name: str) -> None:
    if x.dtype != INT:
        raise ShapeError(
            f'expected integer {name}, got {x.dtype}; declare them as Input(shape, dtype="int32"), '
            "or convert the array with .astype(int)"
        )
