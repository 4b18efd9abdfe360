"""ONNX's operators, composed from glassnet's. A rule takes the inputs in order, and the attributes by name."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx.helper import tensor_dtype_to_np_dtype

from glassnet.errors import FormatError
from glassnet.formats.onnx import GATE_PLACES
from glassnet.formats.onnx.folding import sizes, slices
from glassnet.formats.onnx.recurrence import recurrence
from glassnet.formats.onnx.values import Value, along, as_node, known, refuse, split, swapped, transpose, unsqueeze
from glassnet.formats.onnx.windows import conv, pool
from glassnet.graph.node import INT, Node
from glassnet.graph.primitive import constant, dtype_of, param
from glassnet.graph.sizes import Dim, Size, broadcast_shapes, has_batch, product
from glassnet.nn import indexing, maths, noise, normalisation, shapes
from glassnet.nn.define import axes_of, axis_of


def _on_nodes(function: Callable[..., Node]) -> Callable[..., Node]:
    return lambda *xs: function(*map(as_node, xs))


def _chained(function: Callable[..., Node]) -> Callable[..., Node]:
    return lambda *xs: functools.reduce(function, map(as_node, xs))


def _add(a: Node, b: Node) -> Node:
    for product_, bias in ((a, b), (b, a)):
        if product_.op.name == "dense" and len(product_.inputs) == 2 and bias.shape == product_.shape[-1:]:
            return maths.dense(*product_.inputs, bias).labelled(product_.label or bias.label)
    return a + b


def _divide(a: Node, b: Node) -> Node:
    return maths.astype(a / b, INT) if a.dtype == INT else a / b


def _matmul(a: Node, b: Node) -> Node:
    if b.ndim != 2 or a.ndim < 2:
        return a @ b
    weight = transpose(b)
    return maths.dense(a, weight).labelled(weight.label or b.label)


def _gemm(
    a: Value, b: Value, c: Value | None = None, *, alpha: float = 1, beta: float = 1, transA: int = 0, transB: int = 0
) -> Node:
    y = _matmul(transpose(a) if transA else as_node(a), transpose(b) if transB else as_node(b))
    y = y if alpha == 1 else y * alpha
    return y if c is None else _add(y, as_node(c) if beta == 1 else as_node(c) * beta)


def _clip(x: Value, low: Value | None = None, high: Value | None = None) -> Node:
    y = as_node(x) if low is None else maths.maximum(as_node(x), as_node(low))
    return y if high is None else maths.minimum(y, as_node(high))


def _gelu(x: Node, *, approximate: str = "none") -> Node:
    if approximate == "none":
        return maths.gelu(as_node(x))
    return x * 0.5 * (1 + maths.tanh(math.sqrt(2 / math.pi) * (as_node(x) + 0.044715 * x**3)))


def _reduction(reduce: Callable[..., Node]) -> Callable[..., Node]:
    def rule(x: Value, given: Any = None, *, axes: Any = (), keepdims: int = 1, noop_with_empty_axes: int = 0) -> Node:
        axes = tuple(axes if given is None else known(given).ravel().tolist())
        return as_node(x) if noop_with_empty_axes and not axes else reduce(as_node(x), axes or None, bool(keepdims))

    return rule


def _argmax(x: Value, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Node:
    refuse(select_last_index=select_last_index)
    return maths.argmax(as_node(x), axis, bool(keepdims))


def _cast(x: Value, *, to: int, saturate: int = 1) -> Node:
    return _typed(as_node(x), dtype_of(np.empty(0, tensor_dtype_to_np_dtype(to))))


def _typed(x: Node, dtype: str) -> Node:
    return x if x.dtype == dtype else maths.astype(x, dtype)


def _reshape(x: Value, shape: Value, *, allowzero: int = 0, rows: int | None = None) -> Node:
    """A file that was exported for a fixed number of `rows` has that number where the batch belongs."""
    x = as_node(x)
    dims: list[Any] = [x.shape[i] if dim == 0 and not allowzero else dim for i, dim in enumerate(known(shape).tolist())]
    batch_axes = [axis for axis, dim in enumerate(x.shape) if has_batch(dim)]
    if rows and len(batch_axes) == 1 and not any(map(has_batch, dims)):
        outer = product(x.shape[: batch_axes[0]])
        places = [i for i, dim in enumerate(dims) if product(dims[:i]) == outer and (dim == -1 or dim % rows == 0)]
        place = batch_axes[0] if batch_axes[0] in places else next(iter(places), None)
        if place is not None and dims[place] != -1:
            dims[place] = Size(dims[place] // rows, batches=1)
    return shapes.reshape(x, tuple(dims))


def _flatten(x: Value, *, axis: int = 1) -> Node:
    return shapes.flatten(as_node(x)) if axis == 1 else shapes.reshape(as_node(x), (product(x.shape[:axis]), -1))


def _squeeze(x: Value, axes: Value | None = None) -> Node:
    ones = [axis for axis, dim in enumerate(x.shape) if dim == 1]
    chosen = ones if axes is None else axes_of(tuple(known(axes).ravel().tolist()), x.ndim)
    if not set(chosen) <= set(ones):
        raise FormatError(f"cannot squeeze the axes {chosen} of {x.shape}")
    return as_node(x)[tuple(0 if axis in chosen else slice(None) for axis in range(x.ndim))]


def _from_end(bound: Any, length: Dim) -> Any:
    """One end of a slice, as Python would have it. ONNX writes a huge number for "to the end"."""
    if bound == length and isinstance(bound, Size):
        return None
    if isinstance(bound, Size) and isinstance(length, Size):
        back = (bound.lengths[0][0] - length.lengths[0][0]) // length.lengths[0][1]
        return back if back < 0 and length + back == bound else bound
    return None if abs(bound) >= 2**31 - 1 and not isinstance(length, int) else bound


def _slice(x: Value, *bounds: Any) -> Node:
    key = slices(x.ndim, *(None if one is None else known(one) for one in bounds))
    for axis, (item, length) in enumerate(zip(key, x.shape)):
        if item != slice(None):
            item = slice(_from_end(item.start, length), _from_end(item.stop, length), item.step)
            key[axis] = slice(None) if item in (slice(0, None, 1), slice(0, length, 1)) else item
    return as_node(x)[tuple(key)]


def _gather(x: Value, indices: Value, *, axis: int = 0) -> Node:
    x = as_node(x)
    if not isinstance(indices, Node) and not indices.ndim:
        return along(x, axis, _from_end(indices.item(), x.shape[axis]))
    if x.op is param and x.ndim == 2 and axis == 0 and isinstance(indices, Node):
        return indexing.embedding(indices, x).labelled(x.label)
    return indexing.take(x, [as_node(indices)], axis)


def _gather_nd(x: Value, indices: Value, *, batch_dims: int = 0) -> Node:
    count: Any = indices.shape[-1]
    refuse(batch_dims=batch_dims or count > x.ndim)
    return indexing.take(as_node(x), [as_node(indices)[..., axis] for axis in range(count)])


def _einsum(*xs: Value, equation: str) -> Node:
    """A product of two operands, as one `matmul`."""
    terms, _, of_y = equation.replace(" ", "").partition("->")
    of_a, _, of_b = terms.partition(",")
    refuse(equation=len(xs) != 2 or "->" not in equation or not (of_a + of_b).isalpha())
    stack, rows, columns = ([i for i in of_y if (i in of_a, i in of_b) == own] for own in ((1, 1), (1, 0), (0, 1)))
    inner = [i for i in of_a if i in of_b and i not in of_y]
    refuse(equation=sorted(stack + rows + inner) != sorted(of_a) or sorted(stack + inner + columns) != sorted(of_b))
    dims = dict(zip(of_a + of_b, xs[0].shape + xs[1].shape, strict=True))

    def grouped(x: Value, labels: str, *groups: list[str]) -> Node:
        ordered = transpose(x, perm=[labels.index(i) for group in groups for i in group])
        return shapes.reshape(ordered, tuple(product(dims[i] for i in group) for group in groups))

    y = grouped(xs[0], of_a, stack, rows, inner) @ grouped(xs[1], of_b, stack, inner, columns)
    order = stack + rows + columns
    return transpose(shapes.reshape(y, tuple(dims[i] for i in order)), perm=[order.index(i) for i in of_y])


def _one_hot(x: Value, depth: Value, values: Value, *, axis: int = -1) -> Node:
    refuse(axis=axis not in (-1, x.ndim))
    off, on = known(values).tolist()
    hot = indexing.one_hot(_typed(as_node(x), INT), int(known(depth).item()))
    return _typed(hot if (off, on) == (0, 1) else hot * (on - off) + off, dtype_of(known(values)))


def _expand(x: Value, shape: Value) -> Node:
    return shapes.broadcast_to(as_node(x), broadcast_shapes(x.shape, tuple(known(shape).tolist())))


def _constant_of_shape(shape: Value, *, value: np.ndarray | None = None) -> Node:
    return _expand(constant(0.0 if value is None else value.item()), shape)


def _tile(x: Value, repeats: Value) -> Node:
    spread = as_node(x)[(None, slice(None)) * x.ndim]
    pairs = list(zip(known(repeats).tolist(), x.shape, strict=True))
    copies = shapes.broadcast_to(spread, tuple(dim for pair in pairs for dim in pair))
    return shapes.reshape(copies, tuple(map(product, pairs)))


def _pad(x: Value, pads: Value, value: Any = None, axes: Any = None, *, mode: str = "constant") -> Node:
    refuse(mode=mode != "constant")
    widths = np.zeros((x.ndim, 2), int)
    widths[slice(None) if axes is None else known(axes)] = known(pads).reshape(2, -1).T
    return shapes.pad(as_node(x), widths, 0.0 if value is None else known(value).item())


def _dropout(x: Value, ratio: Any = None, training_mode: Any = None, *, seed: int = 0) -> Node:
    always = training_mode is not None and bool(known(training_mode))
    return noise.dropout(as_node(x), 0.5 if ratio is None else known(ratio).item(), always or None)


def _random_normal_like(x: Value, *, mean: float = 0, scale: float = 1, dtype: int = 1, seed: float = 0) -> Node:
    return noise.sample_normal(shapes.broadcast_to(constant(float(scale)), x.shape)) + mean


def _layer_norm(x: Value, *affine: Any, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1) -> Node:
    x = as_node(x)
    axis, vectors = axis_of(axis, x.ndim), [None if one is None else as_node(one) for one in affine[:2]]
    if axis == x.ndim - 1:
        return normalisation.layer_norm(x, *vectors, eps=epsilon).labelled(as_node(affine[0]).label)
    flat = [None if one is None else shapes.reshape(shapes.broadcast_to(one, x.shape[axis:]), -1) for one in vectors]
    return shapes.reshape(
        normalisation.layer_norm(shapes.reshape(x, (*x.shape[:axis], -1)), *flat, eps=epsilon), x.shape
    )


def _batch_norm(x: Value, *vectors: Any, epsilon: float = 1e-5, momentum: float = 0.9, training_mode: int = 0) -> Node:
    refuse(training_mode=training_mode, rank=x.ndim > 4)
    layout = swapped if x.ndim == 3 else as_node
    weight, *others = map(as_node, vectors)
    y = normalisation.batch_norm(layout(x), weight, *others, momentum=round(1 - momentum, 7), eps=epsilon)
    return layout(y.labelled(weight.label))


def _spatial(reduce: Callable[..., Node]) -> Callable[..., Node]:
    return lambda x: reduce(as_node(x), tuple(range(2, x.ndim)), True)


_PLAIN: dict[str, Callable[..., Node]] = {
    "Abs": maths.abs_,
    "Add": _add,
    "And": lambda a, b: maths.where(a, b, False),
    "Cos": maths.cos,
    "Div": _divide,
    "Equal": maths.equal,
    "Erf": maths.erf,
    "Exp": maths.exp,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
    "Identity": lambda x: x,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
    "Log": maths.log,
    "MatMul": _matmul,
    "Mul": operator.mul,
    "Neg": operator.neg,
    "Not": lambda x: maths.equal(x, False),
    "Or": lambda a, b: maths.where(a, True, b),
    "Pow": maths.power,
    "Reciprocal": lambda x: 1 / x,
    "Relu": maths.relu,
    "Sigmoid": maths.sigmoid,
    "Sin": maths.sin,
    "Softplus": maths.softplus,
    "Sqrt": maths.sqrt,
    "Sub": operator.sub,
    "Tanh": maths.tanh,
    "Where": maths.where,
}

RULES: dict[str, Callable[..., Any]] = {
    **{name: _on_nodes(function) for name, function in _PLAIN.items()},
    **{kind: functools.partial(recurrence, kind) for kind in GATE_PLACES},
    "ArgMax": _argmax,
    "AveragePool": functools.partial(pool, True),
    "BatchNormalization": _batch_norm,
    "Cast": _cast,
    "CastLike": lambda x, like, *, saturate=1: _typed(as_node(x), as_node(like).dtype),
    "Clip": _clip,
    "Concat": lambda *xs, axis: shapes.concatenate([as_node(x) for x in xs], axis),
    "ConstantOfShape": _constant_of_shape,
    "Conv": conv,
    "Dropout": _dropout,
    "Elu": lambda x, *, alpha=1.0: maths.relu(as_node(x)) + alpha * (maths.exp(maths.minimum(as_node(x), 0.0)) - 1),
    "Expand": _expand,
    "Flatten": _flatten,
    "Gather": _gather,
    "GatherND": _gather_nd,
    "Einsum": _einsum,
    "Gelu": _gelu,
    "Gemm": _gemm,
    "GlobalAveragePool": _spatial(maths.mean),
    "GlobalMaxPool": _spatial(maths.max_),
    "LayerNormalization": _layer_norm,
    "LeakyRelu": lambda x, *, alpha=0.01: maths.where(as_node(x) > 0, x, as_node(x) * alpha),
    "LogSoftmax": lambda x, *, axis=-1: maths.log_softmax(as_node(x), axis),
    "Max": _chained(maths.maximum),
    "MaxPool": functools.partial(pool, False),
    "Min": _chained(maths.minimum),
    "OneHot": _one_hot,
    "Pad": _pad,
    "RandomNormalLike": _random_normal_like,
    "ReduceMax": _reduction(maths.max_),
    "ReduceMean": _reduction(maths.mean),
    "ReduceMin": _reduction(lambda x, *options: -maths.max_(-x, *options)),
    "ReduceSum": _reduction(maths.sum_),
    "Reshape": _reshape,
    "Shape": lambda x, *, start=0, end=None: sizes(x.shape[start:end]),
    "Size": lambda x: sizes(product(x.shape)),
    "Slice": _slice,
    "Softmax": lambda x, *, axis=-1: maths.softmax(as_node(x), axis),
    "Split": split,
    "Squeeze": _squeeze,
    "Sum": _chained(operator.add),
    "Tile": _tile,
    "Transpose": transpose,
    "Unsqueeze": unsqueeze,
}
