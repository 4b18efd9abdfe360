"""One module for each system. Its functions, such as `training`, turn a network into a task that can be timed."""

import itertools
import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from benchmarks.layers import Flatten, Recurrent
from benchmarks.networks import Network

CHECKED_STEPS = 3
PEER_BYTES = 2**23


class Task(NamedTuple):
    answer: Callable[[], object]  # numbers on which all systems must agree, from the starting weights
    variants: Mapping[str, Callable[[], object]]  # ways to do the same work, of which the fastest counts
    steps: int  # in one call of a variant


def repeats(network: Network) -> int:
    """Predictions in one timed call: enough to hide the clock's cost."""
    return max(1, min(200, 10**7 // network.flops(training=False)))


def prepared_batches(network: Network, steps: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """A peer's data, as (step, ...): already cut into batches, and few enough to stay in the processor's cache.

    Images have their channels last, and a recurrent network's sequences their time first.
    """
    steps = steps or min(network.steps, max(4, PEER_BYTES // (4 * network.batch * math.prod(network.shape))))
    x, y = (array.reshape(steps, network.batch, *array.shape[1:]) for array in network.data(steps))
    if len(network.shape) == 3:
        x = np.moveaxis(x, 2, -1)
    if network.has(Recurrent):
        x, y = x.swapaxes(1, 2), y.swapaxes(1, 2) if len(network.output) == 2 else y
    return np.ascontiguousarray(x), np.ascontiguousarray(y)


def channels_last_weights(network: Network) -> dict[str, np.ndarray]:
    """The weights, reordered for a peer that flattens an image with its channels last, which needs no copy."""
    weights = network.weights()
    for (_, layer, shape), following in itertools.pairwise(network.stages()):
        if isinstance(layer, Flatten) and len(shape) == 3:
            weight = weights[f"{following.name}.weight"]
            weights[f"{following.name}.weight"] = np.moveaxis(weight.reshape(-1, *shape), 1, -1).reshape(weight.shape)
    return weights
