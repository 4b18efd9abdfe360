"""Layers as plain data, each with its output shape, weights and multiply-adds for one sample.

Shapes and weight layouts are glassnet's: images are (channels, height, width), and sequences (time, features).
"""

import math
from dataclasses import dataclass

Shape = tuple[int, ...]


def channels(shape: Shape) -> int:
    return shape[0] if len(shape) == 3 else shape[-1]


def extents(shape: Shape) -> Shape:
    """The sizes that a window slides over."""
    return shape[1:] if len(shape) == 3 else shape[:-1]


def _laid_out(count: int, sizes: list[int]) -> Shape:
    return (count, *sizes) if len(sizes) == 2 else (*sizes, count)


@dataclass(frozen=True)
class Layer:
    def output(self, shape: Shape) -> Shape:
        return shape

    def weights(self, shape: Shape) -> dict[str, Shape]:
        return {}

    def input_products(self, shape: Shape) -> int:
        """Multiply-adds of the input with weights."""
        return 0

    def state_products(self, shape: Shape) -> int:
        """Multiply-adds of a recurrent state with weights."""
        return 0

    def __str__(self) -> str:
        return " ".join([type(self).__name__.lower(), *map(str, vars(self).values())])


@dataclass(frozen=True)
class Dense(Layer):
    n: int

    def output(self, shape: Shape) -> Shape:
        return (*shape[:-1], self.n)

    def weights(self, shape: Shape) -> dict[str, Shape]:
        return {"weight": (self.n, shape[-1]), "bias": (self.n,)}

    def input_products(self, shape: Shape) -> int:
        return math.prod(shape) * self.n


@dataclass(frozen=True)
class Tied(Layer):
    """A dense layer back to `n` inputs, through the transposed weight of the layer named `encoder`."""

    n: int
    encoder: str

    output, input_products = Dense.output, Dense.input_products

    def weights(self, shape: Shape) -> dict[str, Shape]:
        return {"bias": (self.n,)}


@dataclass(frozen=True)
class Conv(Layer):
    """One-dimensional on a sequence, and two-dimensional on an image."""

    filters: int
    size: int
    stride: int = 1
    padding: int = 0

    def output(self, shape: Shape) -> Shape:
        return _laid_out(self.filters, [(n + 2 * self.padding - self.size) // self.stride + 1 for n in extents(shape)])

    def weights(self, shape: Shape) -> dict[str, Shape]:
        return {"weight": (self.filters, channels(shape), *[self.size] * len(extents(shape))), "bias": (self.filters,)}

    def input_products(self, shape: Shape) -> int:
        return math.prod(extents(self.output(shape))) * math.prod(self.weights(shape)["weight"])

    def __str__(self) -> str:
        stride, padding = f" stride {self.stride}" * (self.stride > 1), f" pad {self.padding}" * (self.padding > 0)
        return f"conv {self.filters} size {self.size}{stride}{padding}"


@dataclass(frozen=True)
class Pool(Layer):
    kind: str  # "max" or "avg"
    size: int

    def output(self, shape: Shape) -> Shape:
        return _laid_out(channels(shape), [n // self.size for n in extents(shape)])


@dataclass(frozen=True)
class Recurrent(Layer):
    kind: str  # "rnn", "gru" or "lstm"
    n: int

    output = Dense.output

    @property
    def rows(self) -> int:
        return {"rnn": 1, "gru": 3, "lstm": 4}[self.kind] * self.n

    def weights(self, shape: Shape) -> dict[str, Shape]:
        matrices = {"weight_ih": (self.rows, shape[-1]), "weight_hh": (self.rows, self.n)}
        return {**matrices, "bias_ih": (self.rows,), "bias_hh": (self.rows,)}

    def input_products(self, shape: Shape) -> int:
        return math.prod(shape) * self.rows

    def state_products(self, shape: Shape) -> int:
        return shape[0] * self.n * self.rows

    def __str__(self) -> str:
        return f"{self.kind} {self.n}"


@dataclass(frozen=True)
class BatchNorm(Layer):
    def weights(self, shape: Shape) -> dict[str, Shape]:
        return dict.fromkeys(["weight", "bias", "running_mean", "running_var"], (channels(shape),))


@dataclass(frozen=True)
class Activation(Layer):
    kind: str  # "relu", "tanh" or "sigmoid"

    def __str__(self) -> str:
        return self.kind


@dataclass(frozen=True)
class Dropout(Layer):
    rate: float


@dataclass(frozen=True)
class Flatten(Layer):
    def output(self, shape: Shape) -> Shape:
        return (math.prod(shape),)


@dataclass(frozen=True)
class LastStep(Layer):
    def output(self, shape: Shape) -> Shape:
        return shape[1:]
