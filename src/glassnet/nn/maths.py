"""Elementwise functions, reductions and matrix products."""

import functools
import math

from glassnet.errors import ShapeError
from glassnet.graph import elementwise as ew
from glassnet.graph import structure
from glassnet.graph.elementwise import cast, promoted
from glassnet.graph.node import BOOL, FLOAT, Node
from glassnet.graph.primitive import scalar_of
from glassnet.graph.reductions import contract, count, first_maximum, kept, reduce_max, reduce_sum
from glassnet.graph.sizes import broadcast_shapes, product
from glassnet.nn.define import axes_of, axis_of, expect_shape, operator

Axes = int | tuple[int, ...] | None


def real(x: Node) -> Node:
    return cast(x, FLOAT)


@operator
def exp(x: Node) -> Node:
    return ew.exp(real(x))


@operator
def log(x: Node) -> Node:
    return ew.log(real(x))


@operator
def sqrt(x: Node) -> Node:
    return ew.sqrt(real(x))


@operator
def sin(x: Node) -> Node:
    return ew.sin(real(x))


@operator
def cos(x: Node) -> Node:
    return ew.cos(real(x))


@operator
def tanh(x: Node) -> Node:
    return ew.tanh(real(x))


@operator
def sigmoid(x: Node) -> Node:
    """1 / (1 + exp(-x))."""
    return ew.sigmoid(real(x))


@operator
def softplus(x: Node) -> Node:
    """log(1 + exp(x)), without overflow."""
    return ew.softplus(real(x))


@operator
def erf(x: Node) -> Node:
    return ew.erf(real(x))


@operator
def relu(x: Node) -> Node:
    """max(x, 0), with slope 0 at 0.

    >>> relu([-1.0, 2.0])
    array([0., 2.], dtype=float32)
    """
    return ew.relu(real(x))


@operator
def gelu(x: Node) -> Node:
    """x times the standard normal distribution function of x."""
    return x * 0.5 * (1 + erf(x * math.sqrt(0.5)))


@operator
def square(x: Node) -> Node:
    return x * x


@operator
def abs_(x: Node) -> Node:
    return ew.absolute(*promoted(x))


@operator
def power(a: Node, b: Node) -> Node:
    exponent = scalar_of(b)
    if exponent in (1, 2, 3, 4):
        return functools.reduce(ew.multiply, promoted(a, b)[:1] * int(exponent))
    return sqrt(a) if exponent == 0.5 else ew.power(real(a), real(b))


@operator
def maximum(a: Node, b: Node) -> Node:
    """The larger of each pair. At a tie the gradient goes to `a`."""
    return ew.maximum(*promoted(a, b))


@operator
def minimum(a: Node, b: Node) -> Node:
    return -maximum(-a, -b)


@operator
def equal(a: Node, b: Node) -> Node:
    return ew.equal(*promoted(a, b))


@operator
def where(condition: Node, a: Node, b: Node) -> Node:
    return ew.select(condition, a, b)


@operator
def stop_gradient(x: Node) -> Node:
    """The same value, through which no gradient flows."""
    return ew.stop_gradient(x)


@operator
def astype(x: Node, dtype: str) -> Node:
    if dtype not in ("float32", "int32", BOOL):
        raise ShapeError(f'expected the type "float32", "int32" or "bool", got {dtype!r}')
    return cast(x, dtype)


@operator
def sum_(x: Node, axis: Axes = None, keepdims: bool = False) -> Node:
    axes = axes_of(axis, x.ndim)
    total = reduce_sum(*promoted(x), axes=axes)
    return kept(total, x.shape, axes) if keepdims else total


@operator
def mean(x: Node, axis: Axes = None, keepdims: bool = False) -> Node:
    """Along time, each sample is divided by its own length."""
    axes = axes_of(axis, x.ndim)
    total = reduce_sum(real(x), axes=axes)
    size = product(x.shape[axis] for axis in axes)
    average = kept(total, x.shape, axes) / (size if isinstance(size, int) else count(x.shape, axes))
    return average if keepdims else structure.reshape(average, shape=total.shape)


@operator
def max_(x: Node, axis: Axes = None, keepdims: bool = False) -> Node:
    """The first of equal maxima gets the whole gradient."""
    axes, (largest,) = axes_of(axis, x.ndim), promoted(x)
    for one in reversed(axes):
        largest = reduce_max(largest, axes=(one,))
    return kept(largest, x.shape, axes) if keepdims else largest


@operator
def argmax(x: Node, axis: int | None = None, keepdims: bool = False) -> Node:
    (values,) = promoted(x)
    if axis is None:
        values = structure.reshape(values, shape=(product(x.shape),))
    axes = (axis_of(axis or 0, values.ndim),)
    first = first_maximum(values, reduce_max(values, axes=axes), axes)
    return kept(first, x.shape, axes_of(axis, x.ndim)) if keepdims else first


def _below_maximum(x: Node, axis: int) -> Node:
    return x - stop_gradient(max_(real(x), axis, keepdims=True))


@operator
def softmax(x: Node, axis: int = -1) -> Node:
    weights = exp(_below_maximum(x, axis))
    return weights / sum_(weights, axis, keepdims=True)


@operator
def log_softmax(x: Node, axis: int = -1) -> Node:
    shifted = _below_maximum(x, axis)
    return shifted - log(sum_(exp(shifted), axis, keepdims=True))


@operator
def matmul(a: Node, b: Node) -> Node:
    """`a @ b`, as in NumPy: the last two axes hold the matrices, and the others broadcast."""
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise ShapeError(
            f"cannot multiply {a.shape} by {b.shape}: the last axis of the first must match the rows of "
            "the second; transpose one with .T, or flatten the first"
        )
    stack = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    rows, inner, columns = range(len(stack), len(stack) + 3)

    def side(x: Node, matrix: tuple[int, ...]) -> tuple[Node, tuple[int, ...]]:
        matrix = matrix if x.ndim > 1 else (inner,)
        own = zip(range(len(stack) - len(x.shape[:-2]), len(stack)), x.shape)
        labels = tuple(label for label, dim in own if dim == stack[label])
        shape = tuple(stack[label] for label in labels) + x.shape[-2:]
        return structure.reshape(real(x), shape=shape), labels + matrix

    (left, of_a), (right, of_b) = side(a, (rows, inner)), side(b, (inner, columns))
    return contract(left, right, labels=(of_a, of_b, tuple(sorted({*of_a, *of_b} - {inner}))))


@operator
def dense(x: Node, weight: Node, bias: Node | None = None) -> Node:
    """x @ weight.T + bias, with `weight` as (out, in)."""
    if weight.ndim != 2 or x.shape[-1:] != weight.shape[1:]:
        raise ShapeError(
            f"a weight of shape {weight.shape}, as (out, in), does not fit the last axis of {x.shape}; "
            "a layer keeps the input size of its first call, so make a new one"
        )
    *outer, inner, out = range(x.ndim + 1)
    y = contract(real(x), real(weight), labels=((*outer, inner), (out, inner), (*outer, out)))
    if bias is None:
        return y
    expect_shape(bias, weight.shape[:1], "a bias")
    return y + bias
