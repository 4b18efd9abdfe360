"""Inputs, parameters, and layers: operators with weights of their own, shaped by their first call."""

import functools
import math
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from glassnet.errors import GlassnetError, ShapeError
from glassnet.graph.cell import Cell, Initialiser
from glassnet.graph.node import Label, Node, Type
from glassnet.graph.primitive import as_array, constant, dtype_of, parameter, placeholder
from glassnet.graph.sizes import BATCH, TIME
from glassnet.nn import indexing, maths, normalisation, recurrent, shapes, windows
from glassnet.nn.define import whole, within


def Input(shape: int | tuple[int | None, ...], dtype: Any = "float32", name: str | None = None) -> Node:
    """A model's input. `shape` is one sample's, and its first size may be None, for sequences of any length.

    >>> Input((None, 4))
    <input float32 (batch, time, 4)>
    """
    sizes = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
    if None in sizes[1:]:
        raise ShapeError(f"only the first size may be None, for time, got {shape}; leave the batch axis out")
    dims = [TIME if size is None else whole(size, "each size of an Input") for size in sizes]
    try:
        kind = dtype_of(np.empty(0, dtype))
    except TypeError:
        raise GlassnetError(f'dtype must be "float32", "int32" or "bool", got {dtype!r}') from None
    return placeholder(Type((BATCH, *dims), kind)).labelled(_label("input", name))


def Param(array: Any, name: str | None = None, trainable: bool = True) -> Node:
    """A weight that starts as `array`."""
    return parameter(Cell.holding(as_array(array), trainable), _label("param", name))


def _label(kind: str, name: str | None) -> Label:
    if name is not None and not (isinstance(name, str) and name):
        raise GlassnetError(f"a name must be a string that is not empty, got {name!r}")
    return Label(kind, name)


def _uniform(fan_in: int) -> Initialiser:
    return lambda generator, shape: generator.uniform(-1, 1, shape) / math.sqrt(fan_in)


def _ones(generator: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    return np.ones(shape)


class Layer:
    """Calling a layer again, or using its `weight`, shares the weights. `trainable=False` freezes them."""

    kind: ClassVar[str]

    def __init__(self, name: str | None, trainable: bool) -> None:
        self.label = _label(self.kind, name)
        self.trainable = trainable
        self.weights: dict[str, Node] = {}

    def __call__(self, x: Any, **options: Any) -> Node:
        before = dict(self.weights)
        try:
            return self.apply(constant(x), **options).labelled(self.label)
        except GlassnetError as error:
            self.weights = before
            raise type(error)(f"{self.label.name or type(self).__name__}: {error}") from None

    def apply(self, x: Node) -> Node:
        raise NotImplementedError

    def param(self, role: str, shape: tuple[int, ...], initialiser: Initialiser | None, learnt: bool = True) -> Node:
        if role not in self.weights:
            self.weights[role] = parameter(Cell(shape, initialiser, role, learnt and self.trainable), self.label)
        return self.weights[role]

    def __getattr__(self, role: str) -> Node:
        weights = self.__dict__.get("weights", {})
        if role not in weights:
            known = f"it has {', '.join(weights)}" if weights else "a layer gets its weights when first called"
            raise AttributeError(f"{type(self).__name__} has no {role!r}; {known}")
        return weights[role]


def _features(x: Node, axis: int = -1) -> int:
    size = x.shape[axis] if x.ndim else None
    if not isinstance(size, int):
        raise ShapeError(
            f"expected a fixed number of features, got the shape {x.shape}; "
            "add an axis with x[..., None], embed tokens, or pool over time with gn.mean(x, axis=1)"
        )
    return size


class Dense(Layer):
    """x @ weight.T + bias on the last axis. `weight` is (n, inputs)."""

    kind = "dense"

    def __init__(self, n: int, *, bias: bool = True, name: str | None = None, trainable: bool = True) -> None:
        super().__init__(name, trainable)
        self.n, self.biased = whole(n, "n"), bias

    def apply(self, x: Node) -> Node:
        inputs = _features(x)
        weight = self.param("weight", (self.n, inputs), _uniform(inputs))
        return maths.dense(x, weight, self.param("bias", (self.n,), _uniform(inputs)) if self.biased else None)


class _Convolution(Layer):
    kind = "conv"
    rank: ClassVar[int]

    def __init__(
        self,
        filters: int,
        size: windows.Sizes,
        stride: windows.Sizes = 1,
        padding: windows.Padding = "valid",
        dilation: windows.Sizes = 1,
        *,
        bias: bool = True,
        name: str | None = None,
        trainable: bool = True,
    ) -> None:
        super().__init__(name, trainable)
        self.filters, self.size = whole(filters, "filters"), windows.per_axis(size, self.rank, "size")
        self.options, self.biased = (stride, padding, dilation), bias
        windows.margins((1,) * 4, windows.windows_of(self.rank, size, stride, dilation), padding)  # checks them

    def apply(self, x: Node) -> Node:
        windows.check_layout(x, self.rank)
        shape = (self.filters, _features(x, windows.CHANNEL_AXIS[self.rank]), *self.size)
        initialiser = _uniform(math.prod(shape[1:]))
        weight = self.param("weight", shape, initialiser)
        bias = self.param("bias", shape[:1], initialiser) if self.biased else None
        return (windows.conv1d if self.rank == 1 else windows.conv2d)(x, weight, *self.options, bias)


class Conv1d(_Convolution):
    """Takes (batch, time, features). `weight` is (filters, features, size)."""

    rank = 1


class Conv2d(_Convolution):
    """Takes (batch, channels, height, width). `weight` is (filters, channels, height, width)."""

    rank = 2


class LayerNorm(Layer):
    """Normalises the last axis, then scales by `weight` and adds `bias`."""

    kind = "norm"

    def __init__(self, *, eps: float = 1e-5, name: str | None = None, trainable: bool = True) -> None:
        super().__init__(name, trainable)
        self.eps = eps

    def apply(self, x: Node) -> Node:
        shape = (_features(x),)
        return normalisation.layer_norm(
            x, self.param("weight", shape, _ones), self.param("bias", shape, None), self.eps
        )


class BatchNorm(Layer):
    """Normalises each channel of images, or else each feature. It predicts with `running_mean` and `running_var`."""

    kind = "norm"

    def __init__(
        self, *, momentum: float = 0.1, eps: float = 1e-5, name: str | None = None, trainable: bool = True
    ) -> None:
        super().__init__(name, trainable)
        self.options = within(momentum, "momentum"), eps

    def apply(self, x: Node) -> Node:
        shape = (_features(x, normalisation.channel_axis(x)),)
        learnt = self.param("weight", shape, _ones), self.param("bias", shape, None)
        running = (
            self.param("running_mean", shape, None, False),
            self.param("running_var", shape, _ones, False),
        )
        return normalisation.batch_norm(x, *learnt, *running, *self.options)


class Embedding(Layer):
    """Looks up integers below `count` in `weight`, which is (count, n)."""

    kind = "embedding"

    def __init__(self, count: int, n: int, *, name: str | None = None, trainable: bool = True) -> None:
        super().__init__(name, trainable)
        shape = whole(count, "count"), whole(n, "n")
        self.param("weight", shape, lambda generator, shape: generator.standard_normal(shape))

    def apply(self, x: Node) -> Node:
        return indexing.embedding(x, self.weight)


class _Recurrent(Layer):
    """Takes (batch, time, features) and gives every step's state; `bidirectional` joins both directions'.

    `norm` applies layer norm to each gate's products. The state starts at zero, at a learnt value with
    `learn_initial`, or at `layer(x, initial=...)`, which for an LSTM is a pair (h, c).
    """

    gates: ClassVar[int]
    states: ClassVar[tuple[str, ...]] = ("initial",)

    def __init__(
        self,
        n: int,
        *,
        reverse: bool = False,
        bidirectional: bool = False,
        norm: bool = False,
        learn_initial: bool = False,
        bias: bool = True,
        name: str | None = None,
        trainable: bool = True,
    ) -> None:
        super().__init__(name, trainable)
        self.n, self.norm, self.learn_initial, self.biased = whole(n, "n"), norm, learn_initial, bias
        if reverse and bidirectional:
            raise GlassnetError("a bidirectional layer runs in reverse too; give only one of the two options")
        self.directions = {"": False, "_reverse": True} if bidirectional else {"": reverse}

    def cell(self) -> Callable[..., Node]:
        return getattr(recurrent, self.kind)

    def roles(self, features: int) -> dict[str, tuple[tuple[int, ...], Initialiser | None]]:
        rows, uniform = self.gates * self.n, _uniform(self.n)
        roles: dict[str, Any] = {
            "weight_ih": ((rows, features), uniform),
            "weight_hh": ((rows, self.n), uniform),
        }
        roles |= dict.fromkeys(["bias_ih", "bias_hh"] * self.biased, ((rows,), uniform))
        roles |= dict.fromkeys(["gain_ih", "gain_hh"] * self.norm, ((rows,), _ones))
        return roles | dict.fromkeys(self.states * self.learn_initial, ((self.n,), None))

    def apply(self, x: Node, initial: Any = None) -> Node:
        several = isinstance(initial, tuple) or (isinstance(initial, list) and len(self.states) > 1)
        given = [] if initial is None else list(initial) if several else [initial]
        if given and len(given) != len(self.states):
            raise ShapeError(f"expected an initial state of {len(self.states)} parts, got {len(given)}")
        roles = self.roles(_features(x) if x.ndim == 3 else 1)
        passes = []
        for suffix, reverse in self.directions.items():
            weights = {role: self.param(role + suffix, *rest) for role, rest in roles.items()}
            passes.append(self.cell()(x, **weights | dict(zip(self.states, given)), reverse=reverse))
        return shapes.concatenate(passes, -1) if len(passes) > 1 else passes[0]


class RNN(_Recurrent):
    __doc__ = _Recurrent.__doc__
    kind, gates = "rnn", 1


class GRU(_Recurrent):
    __doc__ = f"{_Recurrent.__doc__}\n    `reset_before` resets the state before its product, as KANN does."
    kind, gates = "gru", 3

    def __init__(self, n: int, *, reset_before: bool = False, **options: Any) -> None:
        super().__init__(n, **options)
        self.reset_before = reset_before

    def cell(self) -> Callable[..., Node]:
        return functools.partial(recurrent.gru, reset_before=self.reset_before)


class LSTM(_Recurrent):
    __doc__ = _Recurrent.__doc__
    kind, gates, states = "lstm", 4, ("initial", "initial_cell")

    def roles(self, features: int) -> dict[str, tuple[tuple[int, ...], Initialiser | None]]:
        return super().roles(features) | ({"gain_cell": ((self.n,), _ones)} if self.norm else {})
