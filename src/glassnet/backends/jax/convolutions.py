"""Finding the convolutions among primitives, and their two gradients, so that XLA can use its own kernels."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import jax
from jax import lax

from glassnet.backends.array import Array
from glassnet.graph.node import FLOAT, Node
from glassnet.graph.reductions import Labels, contract
from glassnet.graph.sizes import Shape
from glassnet.graph.structure import Window, assemble, fold, slice_, unfold

Sizes = Callable[[Shape], tuple[int, ...]]
Margins = list[tuple[int, int]]  # of zeros, before and after each window's axis


def as_convolution(node: Node, values: Mapping[Node, Array], sizes: Sizes) -> Array | None:
    """A product with patches is a convolution or its weights' gradient; a product that is folded, its input's."""
    if node.op is contract:
        for side, x in enumerate(node.inputs):
            if x.op is unfold:
                of_x, of_other, of_result = (node.attrs["labels"][place] for place in (side, 1 - side, 2))
                windows, other = x.attrs["windows"], values[node.inputs[1 - side]]
                image, margins = _unpadded(x.inputs[0], windows, sizes)
                if forward := _convolution(windows, margins, of_x, of_other, of_result):
                    return forward(values[image], other)
                if forward := _convolution(windows, margins, of_x, of_result, of_other):
                    return transposed(partial(forward, values[image]), sizes(node.shape), other)
    whole, corner = _uncropped(node, sizes)
    if whole.op is fold and (product := whole.inputs[0]).op is contract:
        labels, windows = product.attrs["labels"], whole.attrs["windows"]
        cut = _margins(sizes(node.shape), sizes(whole.shape), corner, windows)
        for side, x in enumerate(product.inputs):
            if cut and (forward := _convolution(windows, cut, labels[2], labels[side], labels[1 - side])):
                g = values[product.inputs[1 - side]]
                return transposed(partial(forward, weight=values[x]), sizes(node.shape), g)
    return None


def transposed(linear: Callable[[Array], Array], shape: tuple[int, ...], g: Array) -> Array:
    """The gradient of a linear function of an array of this shape."""
    return jax.linear_transpose(linear, jax.ShapeDtypeStruct(shape, FLOAT))(g)[0]


def _convolution(
    windows: Sequence[Window], margins: Margins, of_patches: Labels, of_weight: Labels, of_y: Labels
) -> Callable[..., Array] | None:
    """The convolution that a contraction with these labels is, if it is one."""
    of_image, taps = of_patches[: -len(windows)], of_patches[-len(windows) :]
    places = [of_image[window.axis] for window in windows]
    rows = [label for label in of_image if label not in places and label in of_y]
    channels = [label for label in of_image if label not in places and label not in of_y]
    filters = [label for label in of_y if label not in of_patches]
    roles = (*rows, *channels, *places), (*filters, *channels, *taps), (*rows, *filters, *places)
    labels = of_image, of_weight, of_y
    if not len(rows) == len(channels) == len(filters) == 1 or list(map(set, roles)) != list(map(set, labels)):
        return None
    layout = lax.ConvDimensionNumbers(*(tuple(map(own.index, role)) for role, own in zip(roles, labels)))
    strides, dilations = [window.stride for window in windows], [window.dilation for window in windows]
    return lambda image, weight: lax.conv_general_dilated(image, weight, strides, margins, None, dilations, layout)


def _unpadded(x: Node, windows: Sequence[Window], sizes: Sizes) -> tuple[Node, Margins]:
    if x.op is assemble and len(x.inputs) == 1 and x.attrs["fill"] == 0 and set(x.attrs["steps"]) == {1}:
        inner, corner = x.inputs[0], sizes(x.attrs["starts"][0])
        if margins := _margins(sizes(inner.shape), sizes(x.shape), corner, windows):
            return inner, margins
    return x, [(0, 0)] * len(windows)


def _uncropped(x: Node, sizes: Sizes) -> tuple[Node, list[int]]:
    """What `x` is cut from, and where."""
    corner = [0] * x.ndim
    while x.op is slice_ and x.attrs["step"] == 1:
        corner[x.attrs["axis"]] += sizes((x.attrs["start"],))[0]
        x = x.inputs[0]
    return x, corner


def _margins(
    inner: Sequence[int], outer: Sequence[int], corner: Sequence[int], windows: Sequence[Window]
) -> Margins | None:
    """None if the two shapes also differ along another axis."""
    axes = [window.axis for window in windows]
    if any(a != b for axis, (a, b) in enumerate(zip(inner, outer)) if axis not in axes):
        return None
    return [(corner[axis], outer[axis] - inner[axis] - corner[axis]) for axis in axes]
