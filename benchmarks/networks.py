"""The networks to time, each described once: the named ones, and ones drawn at random."""

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from benchmarks.layers import (
    Activation,
    BatchNorm,
    Conv,
    Dense,
    Dropout,
    Flatten,
    LastStep,
    Layer,
    Pool,
    Recurrent,
    Shape,
    Tied,
    extents,
)

LEARNING_RATE = 1e-3  # the optimisers' other settings are PyTorch's defaults
LONGEST_STEP = 0.03  # seconds, by `Network.rough_seconds`
RELU = Activation("relu")


class Stage(NamedTuple):
    name: str
    layer: Layer
    shape: Shape  # of one sample, on its way in


@dataclass(frozen=True)
class Network:
    name: str
    shape: Shape  # of one sample
    layers: tuple[Layer, ...]
    loss: str = "cross_entropy"  # or "mse", or "binary_cross_entropy" against the input
    batch: int = 64
    optimizer: str = "RMSprop"  # or "Adam"

    def stages(self) -> Iterator[Stage]:
        """Layers are named by kind and count: "dense1", "dense2"."""
        shape, kinds = self.shape, []
        for layer in self.layers:
            kinds.append(type(layer).__name__.lower())
            yield Stage(f"{kinds[-1]}{kinds.count(kinds[-1])}", layer, shape)
            shape = layer.output(shape)

    @property
    def output(self) -> Shape:
        *_, last = self.stages()
        return last.layer.output(last.shape)

    def has(self, kind: type[Layer]) -> bool:
        return any(isinstance(layer, kind) for layer in self.layers)

    def without_dropout(self) -> "Network":
        return replace(self, layers=tuple(layer for layer in self.layers if not isinstance(layer, Dropout)))

    def flops(self, training: bool = True) -> int:
        """Twice the multiply-adds of one batch. Training adds two gradients to each product, but none for the data."""
        inputs = [layer.input_products(shape) for _, layer, shape in self.stages()]
        forward = sum(inputs) + sum(layer.state_products(shape) for _, layer, shape in self.stages())
        return 2 * self.batch * (3 * forward - next(filter(None, inputs)) if training else forward)

    def rough_seconds(self) -> float:
        """A guess at a peer's training step. It sizes the work without timing, so that a seed means one thing."""
        weights = sum(math.prod(each) for _, layer, shape in self.stages() for each in layer.weights(shape).values())
        values = self.batch * sum(math.prod(stage.shape) for stage in self.stages())
        calls = sum(shape[0] * 2 if isinstance(layer, Recurrent) else 1 for _, layer, shape in self.stages())
        return self.flops() / 200e9 + 2e-9 * weights + 1e-9 * values + 20e-6 * calls

    @property
    def steps(self) -> int:
        """The batches in an epoch: at most MNIST's 60,000 rows and 188 MB, and about a tenth of a second's work."""
        rows = min(60_000, 60_000 * 784 // math.prod(self.shape))
        return max(4, min(rows // self.batch, round(0.1 / self.rough_seconds())))

    def weights(self) -> dict[str, np.ndarray]:
        """The weights that every system starts from, with glassnet's names and layouts."""
        generator, weights = np.random.default_rng(0), {}
        for name, layer, shape in self.stages():
            for role, size in layer.weights(shape).items():
                spread = 1 / math.sqrt(math.prod(size[1:])) if len(size) > 1 else 0.1
                centre = isinstance(layer, BatchNorm) and role in ("weight", "running_var")
                weights[f"{name}.{role}"] = (centre + generator.uniform(-spread, spread, size)).astype(np.float32)
        return weights

    def data(self, steps: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Random inputs in 0..1 and targets, for an epoch or for `steps` batches. Fewer steps give the first rows."""
        rows, generator = (steps or self.steps) * self.batch, np.random.default_rng(2)
        x = np.random.default_rng(1).random((rows, *self.shape), np.float32)
        if self.loss == "cross_entropy":
            return x, generator.integers(self.output[-1], size=(rows, *self.output[:-1]), dtype=np.int32)
        return x, generator.random((rows, *self.output), np.float32) if self.loss == "mse" else x

    def __str__(self) -> str:
        layers = ", ".join(map(str, self.layers))
        return f"batch {self.batch} of {'×'.join(map(str, self.shape))}: {layers}; {self.loss}, {self.optimizer}"


_HALVE = Pool("max", 2)
_DIGITS = Conv(16, 3, padding=1), RELU, _HALVE, Conv(32, 3, padding=1), RELU, _HALVE, Flatten(), Dense(120), RELU
_KANN_CNN = Conv(32, 3), RELU, Conv(32, 3), RELU, _HALVE, Dropout(0.2), Flatten(), Dense(128), RELU
_DAE = Dropout(0.1), Dense(64), Activation("tanh"), Tied(784, "dense1")
NAMED = {
    network.name: network
    for network in [
        Network("tiny", (20,), (Dense(64), RELU, Dense(21))),
        Network("mlp", (784,), (Dense(64), RELU, Dense(10))),
        Network("dae", (784,), _DAE, "binary_cross_entropy"),
        Network("digits", (1, 28, 28), (*_DIGITS, Dense(10))),
        Network("kann-cnn", (1, 28, 28), (*_KANN_CNN, Dense(10))),
        Network("gru", (14, 2), (Recurrent("gru", 160), Recurrent("gru", 160), Dense(2))),
        Network("lstm", (50, 96), (Recurrent("lstm", 128), Dense(96))),
    ]
}


def network_named(name: str) -> Network:
    """One of `NAMED`, or a random one such as "random-7"."""
    kind, _, seed = name.partition("-")
    if kind == "random" and seed.isdecimal():
        return random_network(int(seed))
    if name not in NAMED:
        raise ValueError(f"expected one of {', '.join(NAMED)}, or random-SEED, got {name!r}")
    return NAMED[name]


def random_network(seed: int) -> Network:
    """Successive seeds take turns at dense, image, signal and recurrent networks."""
    draw = _Draw(seed)
    while True:
        network = draw.network(f"random-{seed}", seed % 4)
        if network.rough_seconds() <= LONGEST_STEP:
            return network


class _Draw(random.Random):
    def size(self, low: int, high: int) -> int:
        """Each doubling is as likely as the next."""
        return round(low * (high / low) ** self.random())

    def network(self, name: str, family: int) -> Network:
        batch = self.size(1, 512)
        normalised = batch >= 8 and self.random() < 0.4  # fewer rows give statistics that magnify rounding errors
        shape: Shape
        if family == 0:
            shape, layers = (self.size(3, 1500),), self.hidden(self.randint(1, 4), normalised)
        elif family == 3:
            shape, layers = (self.size(4, 100), self.size(1, 128)), self.cells()
        else:
            count = self.size(1, 64)
            shape = (count, self.size(8, 64), self.size(8, 64)) if family == 1 else (self.size(16, 1000), count)
            layers = [*self.convolutions(shape, normalised), Flatten(), *self.hidden(self.randint(0, 1), False)]
        loss, fewest = ("mse", 1) if self.random() < 0.25 else ("cross_entropy", 2)
        layers.append(Dense(self.size(fewest, 100)))
        return Network(name, shape, tuple(layers), loss, batch, self.choice(["RMSprop", "Adam"]))

    def activation(self, normalised: bool) -> list[Layer]:
        return [*[BatchNorm()] * normalised, Activation(self.choice(["relu", "relu", "relu", "tanh", "sigmoid"]))]

    def hidden(self, depth: int, normalised: bool) -> list[Layer]:
        layers: list[Layer] = []
        for _ in range(depth):
            layers += [Dense(self.size(3, 1500)), *self.activation(normalised)]
            layers += [Dropout(0.2)] * (self.random() < 0.2)
        return layers

    def convolutions(self, shape: Shape, normalised: bool) -> list[Layer]:
        layers: list[Layer] = []
        for _ in range(self.randint(1, 3)):
            size = min(self.choice([1, 2, 3, 3, 3, 4, 5, 5, 6, 7]), *extents(shape))
            conv = Conv(self.size(1, 64), size, self.choice([1, 1, 1, 2, 2, 3]), self.choice([0, size // 2]))
            layers += [conv, *self.activation(normalised)]
            shape = conv.output(shape)
            if min(extents(shape)) >= 4 and self.random() < 0.5:
                layers.append(Pool(self.choice(["max", "max", "avg"]), self.choice([2, 2, 3])))
                shape = layers[-1].output(shape)
        return layers

    def cells(self) -> list[Layer]:
        kind = self.choice(["rnn", "gru", "gru", "lstm", "lstm"])
        cells: list[Layer] = [Recurrent(kind, self.size(3, 512)) for _ in range(self.randint(1, 3))]
        return cells + [LastStep()] * (self.random() < 0.5)
