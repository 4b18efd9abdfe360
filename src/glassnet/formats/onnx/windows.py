"""ONNX's convolutions and pools."""

from collections.abc import Sequence
from typing import Any

from glassnet.errors import FormatError
from glassnet.formats.onnx.values import Value, as_node, refuse, swapped
from glassnet.graph.node import Node
from glassnet.nn import windows


def _padding(x: Value, spans: Sequence[int], strides: Sequence[int], pads: Any, auto_pad: str) -> Any:
    rank = x.ndim - 2
    if rank not in (1, 2):
        raise FormatError(f"only windows along one or two axes are supported, got the input {x.shape}")
    if auto_pad == "SAME_UPPER":
        return "same"
    if auto_pad == "SAME_LOWER":
        lengths: Any = x.shape[2:]
        totals = [max(span - 1 - ((n - 1) % s if s > 1 else 0), 0) for span, s, n in zip(spans, strides, lengths)]
        return tuple((total - total // 2, total // 2) for total in totals)
    return tuple(zip(pads[:rank], pads[rank:])) if any(pads) else "valid"


def conv(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    strides: Any = None,
    pads: Any = (),
    dilations: Any = None,
    auto_pad: str = "NOTSET",
    group: int = 1,
    kernel_shape: Any = None,
) -> Node:
    refuse(group=group != 1)
    kernel: Any = as_node(weight)
    strides, dilations = (tuple(option or [1] * (x.ndim - 2)) for option in (strides, dilations))
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(kernel.shape[2:], dilations)]
    padding = _padding(x, spans, strides, pads, auto_pad)
    convolve, layout = (windows.conv1d, swapped) if x.ndim == 3 else (windows.conv2d, as_node)
    y = convolve(layout(x), kernel, strides, padding, dilations, None if bias is None else as_node(bias))
    return layout(y.labelled(kernel.label))


def pool(
    average: bool,
    x: Value,
    *,
    kernel_shape: Any,
    strides: Any = None,
    pads: Any = (),
    dilations: Any = (),
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    storage_order: int = 0,
) -> Node:
    refuse(dilations=set(dilations) - {1}, ceil_mode=ceil_mode)
    strides = tuple(strides or [1] * (x.ndim - 2))
    options = tuple(kernel_shape), strides, _padding(x, kernel_shape, strides, pads, auto_pad)
    if x.ndim == 3:
        reduce, layout = windows.avg_pool1d if average else windows.max_pool1d, swapped
    else:
        reduce, layout = windows.avg_pool2d if average else windows.max_pool2d, as_node
    return layout(reduce(layout(x), *options, *[bool(count_include_pad)] * average))
