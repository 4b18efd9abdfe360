"""Random operators. Their numbers hash the seed, step, node and element, so every back end draws the same."""

import math

from glassnet.graph.elementwise import select, shift_right, xor
from glassnet.graph.node import Node
from glassnet.graph.operator import lowering
from glassnet.graph.primitive import constant
from glassnet.graph.sizes import BATCH, Shape, Size
from glassnet.graph.structure import flat_positions, positions
from glassnet.nn.define import expect_shape, operator, within
from glassnet.nn.maths import cos, log, real, sqrt

RANGE = 2**24  # a float32 holds every integer below this


def mixed(x: Node) -> Node:
    """A bijection of 32-bit integers in which each input bit reaches all outputs (Wellons's lowbias32)."""
    x = xor(x, shift_right(x, constant(16))) * 0x7FEB352D
    x = xor(x, shift_right(x, constant(15))) * (0x846CA68B - 2**32)
    return xor(x, shift_right(x, constant(16)))


def _draw(shape: Shape) -> Node:
    """Uniform integers below RANGE."""
    context = lowering()
    context.draws += 1
    key = mixed(mixed(context.key) + context.draws)
    # Axes sized at run time are hashed one by one, so that neither padding nor a split of the batch shows.
    for axis, dim in enumerate(shape):
        if isinstance(dim, Size):
            key = mixed(key + positions(shape, axis) + (context.first_row if dim == BATCH else 0))
    if fixed := [axis for axis, dim in enumerate(shape) if isinstance(dim, int)]:
        key = mixed(key + flat_positions(shape, fixed))
    return shift_right(key, constant(8))


@operator
def dropout(x: Node, rate: float, training: bool | None = None) -> Node:
    """Zero each element with probability `rate` and scale up the rest: in `fit`, or if `training` says so."""
    within(rate, "rate", high=1)
    if not rate or not (lowering().training if training is None else training):
        return real(x)
    return select(_draw(x.shape) < round(rate * RANGE), 0.0, x * (1 / (1 - rate)))


@operator
def sample_normal(scale: Node) -> Node:
    """`scale` times standard normal noise, when predicting too. A code is `mean + sample_normal(std)`."""
    radius = sqrt(-2 * log((_draw(scale.shape) + 1) * (1 / RANGE)))
    return scale * (radius * cos(_draw(scale.shape) * (2 * math.pi / RANGE)))


@operator
def switch(predicting: Node, training: Node) -> Node:
    """One value when predicting, and another of the same shape in training."""
    expect_shape(training, predicting.shape, "a value for training")
    return real(training if lowering().training else predicting)
