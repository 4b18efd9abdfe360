"""KANN's 36 operators, composed from glassnet's. Each rule takes the record, then its operands' nodes."""

import functools
import operator
from collections.abc import Callable
from typing import Any

from glassnet.errors import FormatError, ShapeError
from glassnet.formats.kann.file import Flag, Record
from glassnet.graph.node import Node
from glassnet.graph.primitive import constant, input_
from glassnet.graph.sizes import BATCH, TIME, Shape, Size, has_batch, product, quotient
from glassnet.nn import losses, maths, noise, shapes, windows
from glassnet.nn.define import axis_of

LEAST_PROBABILITY = 1e-9


def _viewed(x: Node, shape: Shape) -> Node:
    return x if x.shape == shape else shapes.reshape(x, shape)


def _along(x: Node, axis: int, key: Any) -> Node:
    return x[(slice(None),) * axis_of(axis, x.ndim) + (key,)]


def _tiled(combine: Callable[[Node, Node], Node], a: Node, b: Node) -> Node:
    """Flat `b`, repeated over flat `a`."""
    size = product(b.shape)
    if has_batch(size) and a.shape[:1] == (1,):
        a = shapes.broadcast_to(a, (BATCH, *a.shape[1:]))
    for axis in range(a.ndim, -1, -1):
        block = a.shape[axis:]
        copies = quotient(product(block), size)
        if copies == 1:
            return combine(a, _viewed(b, block))
        if isinstance(copies, int) and not isinstance(size, Size):
            return combine(a, shapes.reshape(shapes.broadcast_to(_viewed(b, (size,)), (copies, size)), block))
        if copies:
            return shapes.reshape(
                combine(_viewed(a, (copies, size) if not axis else (-1, size)), _viewed(b, (size,))), a.shape
            )
    raise ShapeError(f"the size of {b.shape} does not divide that of {a.shape}")


def _add(record: Record, a: Node, b: Node) -> Node:
    if a.op.name == "dense" and len(a.inputs) == 2 and b.shape == a.shape[-1:]:
        return maths.dense(*a.inputs, b).labelled(a.label)
    return _tiled(operator.add, a, b)


def _cmul(record: Record, a: Node, b: Node) -> Node:
    width = max(a.shape[-1], b.shape[-1])  # type: ignore[type-var]
    if not (a.shape[-1] == width and (a.ndim == 2 or TIME in a.shape)):
        a = shapes.reshape(a, (-1, width))
    return maths.dense(a, b if b.shape[1:] == (width,) else shapes.reshape(b, (-1, width))).labelled(b.label)


def _matrix(x: Node) -> Node:
    return _viewed(x, (1, *x.shape) if x.ndim == 1 else (x.shape[0], product(x.shape[1:])))


def _stdnorm(record: Record, a: Node) -> Node:
    centred = a - maths.mean(a, -1, keepdims=True)
    variance = maths.mean(maths.square(centred), -1, keepdims=True)
    return centred / maths.sqrt(maths.where(variance > 0, variance, 1.0))


def _alike(xs: tuple[Node, ...]) -> list[Node]:
    return [_viewed(x, xs[0].shape) for x in xs]


def _select(record: Record, *xs: Node) -> Node:
    if record.flag & Flag.POOL or len(xs) != 2:
        return xs[record.parameters[0]]
    predicting, training = _alike(xs)
    if training.op.name == "dropout" and training.inputs[0] is predicting:
        return noise.dropout(predicting, training.attrs["rate"])
    return noise.switch(predicting, training)


def _reshape(record: Record, a: Node) -> Node:
    dims: list[Any] = list(record.parameters)
    free = [axis for axis, dim in enumerate(dims) if dim <= 0]
    for axis in free:
        dims[axis] = -1 if axis == free[-1] else a.shape[axis]
    if not free and dims[:1] == [1] and a.shape[:1] == (BATCH,):
        dims[0] = BATCH  # written for one sample at a time
    return shapes.reshape(a, tuple(dims)) if dims else a


def _random(record: Record, a: Node, draw: Callable[[Node], Node]) -> Node:
    if not record.flag & Flag.SAME_DRAWS:
        return draw(a)
    # These factors depend on no step, so they are drawn once, outside the loop.
    return a * draw(shapes.broadcast_to(constant(1.0), tuple(1 if dim == TIME else dim for dim in a.shape)))


def _dropout(record: Record, a: Node, b: Node) -> Node:
    source, rate = record.operands
    if rate.value is None:
        raise FormatError("its rate is computed, and glassnet's dropout needs a fixed one")
    if source.value is not None:
        return a
    return _random(record, a, lambda x: noise.dropout(x, rate.value.item(), training=True))  # type: ignore[union-attr]


def _windows(record: Record, rank: int) -> tuple[Any, Any, Any]:
    """Sizes, strides, and a (before, after) for each axis."""
    if len(record.parameters) != 4 * rank:
        raise FormatError(f"expected {4 * rank} numbers for its windows, got {len(record.parameters)}")
    numbers = record.parameters
    return numbers[0::4], numbers[1::4], tuple(zip(numbers[2::4], numbers[3::4]))


def _swapped(x: Node) -> Node:
    """Between KANN's (batch, channels, width) and glassnet's (batch, time, features)."""
    return shapes.transpose(x, (0, 2, 1))


def _conv1d(record: Record, a: Node, b: Node) -> Node:
    _, stride, padding = _windows(record, 1)
    return _swapped(windows.conv1d(_swapped(a), shapes.flip(b, 2), stride, padding).labelled(b.label))


def _conv2d(record: Record, a: Node, b: Node) -> Node:
    _, stride, padding = _windows(record, 2)
    return windows.conv2d(a, shapes.flip(b, (2, 3)), stride, padding).labelled(b.label)


def _pool(pool: Callable[..., Node], rank: int, record: Record, a: Node) -> Node:
    sizes, strides, padding = _windows(record, rank)
    size, stride, (before, after) = sizes[-1], strides[-1], padding[-1]
    if before > 0:
        # KANN does not shift its windows by this padding, but reads their first cell again in its place.
        width: Any = a.shape[-1]
        count = (width - size + before + after) // stride + 1
        after = max((count - 1) * stride + size - before - width, 0)
        if before >= size or after >= size - before:
            raise FormatError("KANN misplaces this pool's padding, and so leaves a window with no cell in it")
        sizes, padding = (*sizes[:-1], size - before), (*padding[:-1], (0, after))
    y = pool(a, sizes, strides, padding) if rank == 2 else _swapped(pool(_swapped(a), sizes, strides, padding))
    if before <= 0:
        return y
    y = y[..., :count]
    if record.op != "avg1d":
        return y
    ones = shapes.broadcast_to(constant(1.0), (1, width, 1))
    cells = windows.avg_pool1d(ones, sizes, strides, padding)[0, :count, 0] * (size - before)
    return (y * cells + a[..., ::stride][..., :count] * before) / (cells + before)


def _target(a: Node, b: Node) -> Node:
    return _viewed(b if b.op is input_ else maths.stop_gradient(b), a.shape)


def _self_information(t: Node) -> Node:
    return t * maths.log(maths.where(t > 0, t, 1.0))


def _divergence(t: Node, p: Node) -> Node:
    """t log(t / p). The floor on p leaves its slope alone."""
    floored = maths.stop_gradient(maths.maximum(p, LEAST_PROBABILITY)) + (p - maths.stop_gradient(p))
    return _self_information(t) - maths.relu(t) * maths.log(floored)


# KANN's cross-entropies are divergences: they subtract the targets' entropy. Where the logits are at hand,
# glassnet's own losses serve, which keep their gradient when the prediction saturates.


def _ce_bin(record: Record, a: Node, b: Node) -> Node:
    target, signed = _target(a, b), record.op == "ce_bin_neg"
    t, p = ((1 + x) * 0.5 if signed else x for x in (target, a))
    if a.op.name != ("tanh" if signed else "sigmoid"):
        return maths.mean(_divergence(t, p) + _divergence(1 - t, 1 - p))
    loss = losses.signed_cross_entropy if signed else losses.binary_cross_entropy
    return loss(a.inputs[0], target) + maths.mean(_self_information(t) + _self_information(1 - t))


def _ce_multi(record: Record, a: Node, b: Node, c: Node | None = None) -> Node:
    t, weight = _target(a, b), None if c is None else _viewed(maths.stop_gradient(c), a.shape[-1:])

    def mean_of_rows(terms: Node) -> Node:
        return maths.mean(maths.sum_(terms if weight is None else terms * weight, -1))

    if a.op.name != "softmax":
        return mean_of_rows(_divergence(t, a))
    return losses.cross_entropy(a.inputs[0], t, weight) + mean_of_rows(_self_information(t))


def _plain(function: Callable[..., Node]) -> Callable[..., Node]:
    return lambda record, a: function(a)


def _with_axis(function: Callable[..., Node]) -> Callable[..., Node]:
    return lambda record, a: function(a, record.parameters[0])


COSTS: dict[str, Callable[..., Node]] = {
    "mse": lambda record, a, b: losses.mse(a, _target(a, b)),
    "ce_bin": _ce_bin,
    "ce_bin_neg": _ce_bin,
    "ce_multi": _ce_multi,
}

# These act on rows one by one, so they can take all of a sequence's steps at once.
ROW_BY_ROW: dict[str, Callable[..., Node]] = {
    "add": _add,
    "sub": lambda record, a, b: _tiled(operator.sub, a, b),
    "mul": lambda record, a, b: _tiled(operator.mul, a, b),
    "cmul": _cmul,
    "square": _plain(maths.square),
    "sigm": _plain(maths.sigmoid),
    "tanh": _plain(maths.tanh),
    "relu": _plain(maths.relu),
    "one_minus": _plain(lambda a: 1 - a),
    "log": _plain(maths.log),
    "exp": _plain(maths.exp),
    "sin": _plain(maths.sin),
    "softmax": _plain(maths.softmax),
    "stdnorm": _stdnorm,
    "avg": lambda record, *xs: functools.reduce(operator.add, _alike(xs)) * (1 / len(xs)),
    "max": lambda record, *xs: functools.reduce(maths.maximum, _alike(xs)),
    "select": _select,
    "dropout": _dropout,
    "sample_normal": lambda record, a: _random(record, a, noise.sample_normal),
}

RULES: dict[str, Callable[..., Node]] = {
    **COSTS,
    **ROW_BY_ROW,
    "matmul": lambda record, a, b: _matrix(a) @ _matrix(b),
    "stack": lambda record, *xs: shapes.stack(_alike(xs)),
    "concat": lambda record, *xs: shapes.concatenate(xs, record.parameters[0]),
    "slice": lambda record, a: _along(a, record.parameters[0], slice(*record.parameters[1:3])),
    "reduce_sum": _with_axis(maths.sum_),
    "reduce_mean": _with_axis(maths.mean),
    "reverse": _with_axis(shapes.flip),
    "reshape": _reshape,
    "conv1d": _conv1d,
    "conv2d": _conv2d,
    "max1d": functools.partial(_pool, windows.max_pool1d, 1),
    "max2d": functools.partial(_pool, windows.max_pool2d, 2),
    "avg1d": functools.partial(_pool, functools.partial(windows.avg_pool1d, count_padding=False), 1),
}


def pool_over_time(pivot: Record, steps: Node) -> Node:
    """A pivot's value, from its operand's at every step along axis 1."""
    match pivot.op:
        case "avg":
            return maths.mean(steps, 1)
        case "max":
            return maths.max_(steps, 1)
        case "select":
            return steps[:, pivot.parameters[0]]
        case "stack":
            return shapes.transpose(steps, (1, 0, *range(2, steps.ndim)))
    raise FormatError("it cannot pool over time; only avg, max, select and stack can")
