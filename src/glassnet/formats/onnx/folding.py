"""ONNX nodes whose operands are known when the file is read. They mostly compute shapes.

An array of objects holds sizes that follow from the batch or the length.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx.helper import tensor_dtype_to_np_dtype

from glassnet.errors import FormatError
from glassnet.formats.checks import MOST_AXES, check_shape
from glassnet.graph.sizes import Size, product, quotient

MOST_FOLDED = 1024  # elements; anything larger becomes a node, which costs nothing until it runs


class NotFolded(Exception):
    """The result has to be a node."""


def sizes(dims: Any) -> np.ndarray:
    """An array of sizes, of integers if none is free."""
    array = np.array(dims, object)
    free = [dim for dim in array.flat if isinstance(dim, Size)]
    if not free:
        return array.astype(np.int64)
    for dim in free:
        check_shape((dim,))
    if array.size > 2 * MOST_AXES or not all(dim in free or abs(dim) <= 2**63 for dim in array.flat):
        raise FormatError("it computes more or larger sizes than a shape can have")
    return array


def slices(rank: int, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> list[slice]:
    key = [slice(None)] * rank
    for place, (start, end) in enumerate(zip(starts.tolist(), ends.tolist(), strict=True)):
        key[place if axes is None else axes[place]] = slice(start, end, 1 if steps is None else int(steps[place]))
    return key


def _small(shape: Any) -> Any:
    if any(isinstance(dim, Size) for dim in shape) or math.prod(max(int(dim), 1) for dim in shape) > MOST_FOLDED:
        raise NotFolded
    return shape


def _elementwise(function: Callable[..., Any]) -> Callable[..., Any]:
    def fold(*arrays: np.ndarray) -> Any:
        _small(np.broadcast_shapes(*(array.shape for array in arrays)))
        return function(*arrays)

    return fold


def _divide(a: Any, b: Any) -> Any:
    if isinstance(a, Size):
        return quotient(a, b) or a // b
    return abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)


def _cast(x: np.ndarray, to: int, saturate: int = 1) -> np.ndarray:
    dtype = tensor_dtype_to_np_dtype(to)
    if x.dtype == object and dtype.kind != "i":
        raise NotFolded
    return x if x.dtype == object else x.astype(dtype)


def _gather(x: np.ndarray, indices: np.ndarray, axis: int = 0) -> Any:
    _small((x.size // max(x.shape[axis], 1), indices.size))
    return np.take(x, indices, axis)


def _concat(*xs: np.ndarray, axis: int) -> np.ndarray:
    _small((sum(x.size for x in xs),))
    return np.concatenate(xs, axis)


def _range(start: np.ndarray, limit: np.ndarray, delta: np.ndarray) -> np.ndarray:
    if limit.dtype == object or not (limit.item() - start.item()) / delta.item() <= 2**16:
        raise FormatError("only a fixed range of at most 65,536 numbers is supported")
    return np.arange(start.item(), limit.item(), delta.item())


def _product(x: np.ndarray, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> np.ndarray:
    if x.ndim != 1 or x.dtype.kind == "f" or noop_with_empty_axes:
        raise NotFolded
    return sizes([product(x.tolist())] if keepdims else product(x.tolist()))


def _filled(shape: np.ndarray, value: np.ndarray | None = None) -> np.ndarray:
    return np.full(_small(shape), np.float32(0) if value is None else value.reshape(()))


def _reshape(x: np.ndarray, shape: np.ndarray, allowzero: int = 0) -> np.ndarray:
    return x.reshape([x.shape[axis] if dim == 0 and not allowzero else dim for axis, dim in enumerate(shape)])


FOLDS: dict[str, Callable[..., Any]] = {
    "Add": _elementwise(np.add),
    "Sub": _elementwise(np.subtract),
    "Mul": _elementwise(np.multiply),
    "Div": _elementwise(lambda a, b: a / b if a.dtype.kind == "f" else sizes(np.frompyfunc(_divide, 2, 1)(a, b))),
    "Neg": np.negative,
    "Not": np.logical_not,
    "Equal": _elementwise(np.equal),
    "Where": _elementwise(np.where),
    "Identity": lambda x: x,
    "Cast": _cast,
    "Concat": _concat,
    "Gather": _gather,
    "Range": _range,
    "Reshape": _reshape,
    "Slice": lambda x, *bounds: x[tuple(slices(x.ndim, *bounds))],
    "Squeeze": lambda x, axes=None: np.squeeze(x, None if axes is None else tuple(axes)),
    "Unsqueeze": lambda x, axes: np.expand_dims(x, tuple(axes.ravel())),
    "Transpose": lambda x, perm=None: np.transpose(x, perm),
    "ReduceProd": _product,
    "Expand": lambda x, shape: np.broadcast_to(x, _small(np.broadcast_shapes(x.shape, tuple(_small(shape))))),
    "ConstantOfShape": _filled,
}
