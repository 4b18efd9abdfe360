"""Layer and batch normalisation."""

from glassnet.errors import ShapeError
from glassnet.graph.node import Node
from glassnet.graph.operator import lowering
from glassnet.graph.primitive import param
from glassnet.graph.reductions import count
from glassnet.graph.structure import along, reshape
from glassnet.nn.define import expect_shape, operator, within
from glassnet.nn.maths import maximum, mean, sqrt, square, stop_gradient, where


def _moments(x: Node, axes: int | tuple[int, ...]) -> tuple[Node, Node]:
    centre = mean(x, axes, keepdims=True)
    return centre, mean(square(x - centre), axes, keepdims=True)


@operator
def layer_norm(x: Node, weight: Node | None = None, bias: Node | None = None, eps: float = 1e-5) -> Node:
    """(x - mean) / sqrt(variance + eps) * weight + bias, over the last axis."""
    centre, variance = _moments(x, -1)
    y = (x - centre) * (1 / sqrt(variance + within(eps, "eps")))
    if weight is not None:
        expect_shape(weight, x.shape[-1:], "a weight")
        y = y * weight
    if bias is not None:
        expect_shape(bias, x.shape[-1:], "a bias")
        y = y + bias
    return y


def channel_axis(x: Node) -> int:
    if x.ndim < 2:
        raise ShapeError(f"expected a batch of vectors, sequences or images, got {x.shape}")
    return 1 if x.ndim == 4 else x.ndim - 1


@operator
def batch_norm(
    x: Node,
    weight: Node,
    bias: Node,
    running_mean: Node,
    running_var: Node,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Node:
    """Normalise each channel of images, or else each feature: by the batch in training, else by the running values."""
    channel = channel_axis(x)
    others = tuple(axis for axis in range(x.ndim) if axis != channel)
    for vector in (weight, bias, running_mean, running_var):
        expect_shape(vector, (x.shape[channel],), "weights and statistics")
    centre, variance = along(running_mean, channel, x.ndim), along(running_var, channel, x.ndim)
    if lowering().training:
        n = count(x.shape, others)
        batch_centre, batch_variance = _moments(x, others)
        # A single value has no spread, so a last batch of one row is normalised by the running values.
        centre, unbiased = where(n > 1, batch_centre, centre), batch_variance * n / maximum(n - 1, 1)
        _track(running_mean, centre, momentum)
        _track(running_var, where(n > 1, unbiased, variance), momentum)
        variance = where(n > 1, batch_variance, variance)
    scale = along(weight, channel, x.ndim) / sqrt(variance + within(eps, "eps"))
    return (x - centre) * scale + along(bias, channel, x.ndim)


def _track(running: Node, observed: Node, momentum: float) -> None:
    if running.op is param:
        updates = lowering().updates
        before = updates.get(running, running)
        updates[running] = before + momentum * (reshape(stop_gradient(observed), shape=running.shape) - before)
