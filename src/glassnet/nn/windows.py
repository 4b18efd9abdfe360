"""Convolutions and pools. Images are (batch, channels, height, width); sequences (batch, time, features)."""

from typing import Any

import numpy as np

from glassnet.errors import GlassnetError, ShapeError
from glassnet.graph import elementwise
from glassnet.graph.elementwise import cast, floor_divide
from glassnet.graph.node import INT, Node
from glassnet.graph.operator import plain
from glassnet.graph.primitive import constant
from glassnet.graph.reductions import contract, count, reduce_max, reduce_sum
from glassnet.graph.sizes import Size
from glassnet.graph.structure import Window, along, broadcast, gather, positions, unfold
from glassnet.nn.define import expect_shape, operator, whole
from glassnet.nn.maths import maximum, real
from glassnet.nn.shapes import pad

Sizes = int | tuple[int, ...]
Padding = str | int | tuple[Any, ...]

SPATIAL_AXES = {1: (1,), 2: (2, 3)}
CHANNEL_AXIS = {1: 2, 2: 1}


def per_axis(value: Any, rank: int, name: str) -> tuple[int, ...]:
    values = tuple(value) if isinstance(value, tuple | list) else (value,) * rank
    if len(values) != rank:
        raise GlassnetError(f"{name} must be one number, or one for each of {rank} axes, got {value}")
    return tuple(whole(one, name) for one in values)


def check_layout(x: Node, rank: int) -> None:
    if x.ndim != rank + 2:
        layout = "(batch, time, features)" if rank == 1 else "(batch, channels, height, width)"
        fix = "x[..., None] gives a flat signal one feature" if rank == 1 else "x[:, None] adds one channel"
        raise ShapeError(f"expected {layout}, got {x.shape}; {fix if x.ndim == rank + 1 else 'reshape it'}")


def windows_of(rank: int, size: Sizes, stride: Sizes | None, dilation: Sizes = 1) -> tuple[Window, ...]:
    options = {"size": size, "stride": size if stride is None else stride, "dilation": dilation}
    return tuple(map(Window, SPATIAL_AXES[rank], *(per_axis(value, rank, name) for name, value in options.items())))


def margins(shape: tuple[Any, ...], windows: tuple[Window, ...], padding: Padding) -> list[tuple[int, int]]:
    """The cells before and after each axis of the windows. With "same", an odd cell goes after."""
    padding = plain(padding)
    if padding == "same":
        # Without a stride the length drops out, so it need not be known.
        rests = [(shape[w.axis] - 1) % w.stride if w.stride > 1 else 0 for w in windows]
        totals = [max(w.span - 1 - rest, 0) for w, rest in zip(windows, rests)]
        return [(total // 2, total - total // 2) for total in totals]
    if padding == "causal":
        return [(w.span - 1, 0) for w in windows]
    widths = 0 if padding == "valid" else padding
    if isinstance(widths, tuple) and len(widths) == 2 * len(windows) and np.ndim(widths[0]) == 0:
        widths = tuple(zip(widths[::2], widths[1::2]))
    sides = widths if isinstance(widths, tuple) else (widths,) * len(windows)
    pairs = [side if isinstance(side, tuple) else (side, side) for side in sides]
    if isinstance(widths, str) or len(pairs) != len(windows) or any(len(pair) != 2 for pair in pairs):
        raise GlassnetError(
            f'padding must be "valid", "same", "causal", or a number for all sides, each axis or each side, '
            f"got {padding!r}"
        )
    return [(whole(before, "padding", 0), whole(after, "padding", 0)) for before, after in pairs]


def _patches(x: Node, windows: tuple[Window, ...], padding: Padding, fill: float = 0.0) -> Node:
    check_layout(x, len(windows))
    if padding == "same" and any(w.stride > 1 and isinstance(x.shape[w.axis], Size) for w in windows):
        return unfold(_pad_to_own_length(real(x), windows, fill), windows=windows)
    widths = dict(zip((w.axis for w in windows), margins(x.shape, windows, padding)))
    return unfold(pad(real(x), [widths.get(axis, (0, 0)) for axis in range(x.ndim)], fill), windows=windows)


def _pad_to_own_length(x: Node, windows: tuple[Window, ...], fill: float) -> Node:
    """With a stride, how much "same" pads before a sequence depends on its length, known only at run time."""
    if len(windows) > 1:
        raise ShapeError('"same" with a stride needs a fixed height and width; give the padding as numbers')
    most, stride = windows[0].span - 1, constant(windows[0].stride)
    last = cast(count(x.shape[:2], (1,)), INT) - 1
    before = floor_divide(maximum(most - (last - floor_divide(last, stride) * stride), 0), constant(2))
    shape = (x.shape[0], x.shape[1] + most)
    times = positions(shape, 1) + (most - before)
    return gather(pad(x, ((0, 0), (most, most), (0, 0)), fill), broadcast(positions(shape, 0), shape=shape), times)


def _convolve(
    rank: int, x: Node, weight: Node, bias: Node | None, stride: Sizes, padding: Padding, dilation: Sizes
) -> Node:
    check_layout(x, rank)
    channel = CHANNEL_AXIS[rank]
    if weight.ndim != rank + 2 or weight.shape[1] != x.shape[channel]:
        taps = ", ".join(["size"] if rank == 1 else ["height", "width"])
        raise ShapeError(
            f"an input of shape {x.shape} needs a weight of shape (filters, {x.shape[channel]}, {taps}), "
            f"got {weight.shape}"
        )
    patches = _patches(x, windows_of(rank, weight.shape[2:], stride, dilation), padding)  # type: ignore[arg-type]
    *labels, filters = range(patches.ndim + 1)
    of_y = tuple(filters if axis == channel else axis for axis in range(x.ndim))
    y = contract(patches, real(weight), labels=(tuple(labels), (filters, channel, *labels[x.ndim :]), of_y))
    if bias is None:
        return y
    expect_shape(bias, weight.shape[:1], "a bias")
    return y + along(bias, channel, y.ndim)


@operator
def conv1d(
    x: Node,
    weight: Node,
    stride: Sizes = 1,
    padding: Padding = "valid",
    dilation: Sizes = 1,
    bias: Node | None = None,
) -> Node:
    """Slide `weight`, as (filters, features, size), along time. The kernel is not flipped."""
    return _convolve(1, x, weight, bias, stride, padding, dilation)


@operator
def conv2d(
    x: Node,
    weight: Node,
    stride: Sizes = 1,
    padding: Padding = "valid",
    dilation: Sizes = 1,
    bias: Node | None = None,
) -> Node:
    """Slide `weight`, as (filters, channels, height, width), over images. The kernel is not flipped.

    >>> conv2d(np.ones((1, 1, 4, 4)), np.ones((1, 1, 3, 3)), stride=2, padding="same")[0, 0]
    array([[9., 6.],
           [6., 4.]], dtype=float32)
    """
    return _convolve(2, x, weight, bias, stride, padding, dilation)


def _pooled(x: Node, windows: tuple[Window, ...], padding: Padding, fill: float) -> tuple[Node, tuple[int, ...]]:
    patches = _patches(x, windows, padding, fill)
    if padding != "same" and any(max(pair) >= w.size for pair, w in zip(margins(x.shape, windows, padding), windows)):
        raise ShapeError(f"a padding of {padding} leaves windows with no cell in them; keep it below their size")
    return patches, tuple(range(x.ndim, patches.ndim))


def _max_pool(x: Node, windows: tuple[Window, ...], padding: Padding) -> Node:
    # A relu and a bias keep the order within a window, and after pooling they and their gradients have less to do.
    if x.op is elementwise.relu:
        return elementwise.relu(_max_pool(x.inputs[0], windows, padding))
    if x.op is elementwise.add and x.inputs[0].op is contract and x.inputs[0].shape == x.shape:
        product, bias = x.inputs
        if bias.ndim == x.ndim == len(windows) + 2 and all(bias.shape[window.axis] == 1 for window in windows):
            return _max_pool(product, windows, padding) + bias
    patches, taps = _pooled(x, windows, padding, -np.inf)
    return reduce_max(patches, axes=taps)


def _avg_pool(x: Node, windows: tuple[Window, ...], padding: Padding, count_padding: bool) -> Node:
    patches, taps = _pooled(x, windows, padding, 0.0)
    if count_padding:
        return reduce_sum(patches, axes=taps) * (1 / np.prod([w.size for w in windows]))
    one_channel = tuple(1 if axis == CHANNEL_AXIS[len(windows)] else dim for axis, dim in enumerate(x.shape))
    ones = broadcast(constant(1.0), shape=one_channel)
    return reduce_sum(patches, axes=taps) / reduce_sum(_patches(ones, windows, padding), axes=taps)


@operator
def max_pool1d(x: Node, size: Sizes, stride: Sizes | None = None, padding: Padding = "valid") -> Node:
    return _max_pool(x, windows_of(1, size, stride), padding)


@operator
def max_pool2d(x: Node, size: Sizes, stride: Sizes | None = None, padding: Padding = "valid") -> Node:
    """The largest value of each window. The first of equal ones gets the whole gradient."""
    return _max_pool(x, windows_of(2, size, stride), padding)


@operator
def avg_pool1d(
    x: Node, size: Sizes, stride: Sizes | None = None, padding: Padding = "valid", count_padding: bool = True
) -> Node:
    return _avg_pool(x, windows_of(1, size, stride), padding, count_padding)


@operator
def avg_pool2d(
    x: Node, size: Sizes, stride: Sizes | None = None, padding: Padding = "valid", count_padding: bool = True
) -> Node:
    """The mean of each window. Padding counts as zeros, unless `count_padding` is false."""
    return _avg_pool(x, windows_of(2, size, stride), padding, count_padding)
