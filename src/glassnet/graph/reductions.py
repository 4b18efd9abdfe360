"""Primitives that sum or maximise over axes. `contract` is every matrix product and convolution."""

from collections.abc import Sequence

from glassnet.graph.elementwise import equal, select
from glassnet.graph.node import FLOAT, Node, Type
from glassnet.graph.primitive import Primitive, constant
from glassnet.graph.sizes import Dim, Shape, Size
from glassnet.graph.structure import broadcast, flat_positions, reshape

Labels = tuple[int, ...]


def _reduced(x: Node, *, axes: tuple[int, ...]) -> Type:
    return Type(tuple(dim for axis, dim in enumerate(x.shape) if axis not in axes), x.dtype)


reduce_sum = Primitive(_reduced, "reduce_sum")
reduce_max = Primitive(_reduced, "reduce_max")


@Primitive
def contract(a: Node, b: Node, *, labels: tuple[Labels, Labels, Labels]) -> Type:
    """An einsum: `labels` numbers the axes of a, b and the result. Each label stands in two of them at least."""
    sizes = dict(zip(labels[0] + labels[1], a.shape + b.shape))
    return Type(tuple(sizes[label] for label in labels[2]), FLOAT)


@contract.gradient
def _(g: Node, y: Node, a: Node, b: Node, labels: tuple[Labels, Labels, Labels]) -> list[Node]:
    of_a, of_b, of_y = labels
    return [contract(g, b, labels=(of_y, of_b, of_a)), contract(g, a, labels=(of_y, of_a, of_b))]


reduce_sum.gradient(lambda g, y, x, axes: [broadcast(kept(g, x.shape, axes), shape=x.shape)])


@reduce_max.gradient
def _(g: Node, y: Node, x: Node, axes: tuple[int, ...]) -> list[Node]:
    first = kept(first_maximum(x, y, axes), x.shape, axes)
    return [select(equal(flat_positions(x.shape, axes), first), kept(g, x.shape, axes), 0)]


def lost_dims(node: Node) -> list[Dim]:
    """The sizes of the axes that a primitive sums or maximises over."""
    if node.op is contract:
        of_a, _, of_y = node.attrs["labels"]
        return [dim for label, dim in zip(of_a, node.inputs[0].shape) if label not in of_y]
    return [node.inputs[0].shape[axis] for axis in node.attrs["axes"]] if node.op in (reduce_sum, reduce_max) else []


def kept(reduced: Node, shape: Shape, axes: Sequence[int]) -> Node:
    """A reduction's result, with its lost axes back at size 1."""
    return reshape(reduced, shape=tuple(1 if axis in axes else dim for axis, dim in enumerate(shape)))


def first_maximum(x: Node, maximum: Node, axes: tuple[int, ...]) -> Node:
    """The flat position of the first element that equals the maximum. As in NumPy, a NaN is the maximum."""
    numbers = -flat_positions(x.shape, axes)
    candidates = select(equal(x, x), select(equal(x, kept(maximum, x.shape, axes)), numbers, 1 - 2**31), numbers)
    return -reduce_max(candidates, axes=axes)


def count(shape: Shape, axes: tuple[int, ...]) -> Node:
    """How many elements a reduction meets, shaped as with `kept`. As a sum of ones, it honours lengths."""
    varying = tuple(dim if axis in axes or isinstance(dim, Size) else 1 for axis, dim in enumerate(shape))
    return kept(reduce_sum(broadcast(constant(1.0), shape=varying), axes=axes), varying, axes)


def sum_to(x: Node, shape: Shape) -> Node:
    """Undo broadcasting from `shape`."""
    if x.shape == shape:
        return x
    padded = (1,) * (x.ndim - len(shape)) + shape
    axes = tuple(axis for axis, dim in enumerate(padded) if dim != x.shape[axis])
    return reshape(reduce_sum(x, axes=axes) if axes else x, shape=shape)
