"""Layer lists such as "conv:16,pool,dense:120": parsing one, and stacking its layers on a node."""

import difflib
import math
import re
from collections import Counter
from typing import Any, NamedTuple

import glassnet as gn
from glassnet.errors import GlassnetError, ShapeError
from glassnet.graph.node import FLOAT, Node
from glassnet.graph.sizes import concrete

MOST_LAYERS = 200
LARGEST_SIZE = 2**16
MOST_VALUES = 2**26  # in one layer's output, for one sample or step

ACTIVATIONS = {"relu": gn.relu, "tanh": gn.tanh, "sigmoid": gn.sigmoid, "gelu": gn.gelu, "linear": lambda x: x}
NORMS = {"layernorm": gn.LayerNorm, "batchnorm": gn.BatchNorm}
CELLS = {"rnn": gn.RNN, "gru": gn.GRU, "lstm": gn.LSTM}
RECURRENT = (*CELLS, *(f"bi{cell}" for cell in CELLS))

# The numbers that follow each layer's name, with their defaults. None marks one that must be given.
_NUMBERS: dict[str, dict[str, float | None]] = {
    "dense": {"units": None},
    "conv": {"filters": None, "size": 3, "stride": 1},
    "pool": {"size": 2},
    "avgpool": {"size": 2},
    "embed": {"width": None},
    "dropout": {"rate": 0.2},
    **{name: {"units": None} for name in RECURRENT},
    **{name: {} for name in (*ACTIVATIONS, *NORMS, "flatten", "mean", "max", "last")},
}
_SEE_AHEAD = {"pool", "avgpool", "flatten", "mean", "max", "last", *RECURRENT} - set(CELLS)


class Layer(NamedTuple):
    kind: str
    numbers: tuple[Any, ...]

    def __str__(self) -> str:
        return ":".join(map(str, (self.kind, *self.numbers)))


def parse(text: str) -> list[Layer]:
    """The layers, with the defaults filled in. A bare number is a dense layer.

    >>> ",".join(map(str, parse("conv:8, pool, 32")))
    'conv:8:3:1,pool:2,dense:32'
    """
    items = re.findall(r"[^,\s]+", text.lower())
    if not 1 <= len(items) <= MOST_LAYERS:
        raise GlassnetError(f"expected 1 to {MOST_LAYERS} layers, got {len(items):,}")
    return [_parse_layer(f"dense:{item}" if item.isdecimal() else item) for item in items]


def _parse_layer(item: str) -> Layer:
    kind, *given = item.split(":")
    if kind not in _NUMBERS:
        near = difflib.get_close_matches(kind[:40], _NUMBERS, 1)
        hint = f"did you mean {_usage(near[0])}?" if near else f"the layers are {', '.join(_NUMBERS)}"
        raise GlassnetError(f"no layer is called {kind[:40]!r}; {hint}")
    defaults = list(_NUMBERS[kind].values())
    if len(given) > len(defaults) or None in defaults[len(given) :]:
        raise GlassnetError(f"expected {_usage(kind)}, got {item[:40]!r}")
    return Layer(kind, (*(_parse_number(word, kind) for word in given), *defaults[len(given) :]))


def _parse_number(word: str, kind: str) -> float:
    if kind == "dropout":
        if not re.fullmatch(r"0|0?\.[0-9]{1,9}", word):
            raise GlassnetError(f"expected a dropout rate from 0 to below 1, such as 0.2, got {word[:40]!r}")
        return float(word)
    if not re.fullmatch(r"[0-9]{1,9}", word) or not 1 <= int(word) <= LARGEST_SIZE:
        raise GlassnetError(f"expected whole numbers from 1 to {LARGEST_SIZE:,} in {_usage(kind)}, got {word[:40]!r}")
    return int(word)


def _usage(kind: str) -> str:
    return kind + "".join(
        f":{name.upper()}" if default is None else f"[:{name.upper()}]" for name, default in _NUMBERS[kind].items()
    )


class Stack:
    """Adds layers to `top`, and between them what is implied: a ReLU, one-hot tokens, flat images."""

    def __init__(self, x: Node, tokens: int = 0, causal: bool = False) -> None:
        self.top, self.tokens, self.causal = x, tokens, causal
        self.counts: Counter[str] = Counter()
        self.awaits_activation = False

    def add(self, layer: Layer) -> None:
        try:
            if self.causal and (layer.kind in _SEE_AHEAD or layer.numbers[2:] > (1,)):
                raise ShapeError("a model of text must answer at every step, from the earlier ones; leave it out")
            if layer.kind not in NORMS and layer.kind not in ACTIVATIONS:
                self._activate()
            if layer.kind != "embed":
                self._spell_out_tokens()
            self.top = self._apply(self.top, layer.kind, layer.numbers)
            if math.prod(concrete(self.top.shape, 1, 1)) > MOST_VALUES:
                raise ShapeError(f"its output of shape {self.top.shape} is past the limit of {MOST_VALUES:,} values")
        except GlassnetError as error:
            raise type(error)(f"{layer}: {error}") from None
        if layer.kind not in NORMS:
            self.awaits_activation = layer.kind in ("dense", "conv")

    def finish(self, outputs: int, each_step: bool, name: str | None = None) -> Node:
        """The last dense layer, on each step of a sequence or on a summary of the sample."""
        self._activate()
        self._spell_out_tokens()
        x = self.top
        if x.ndim == 3 and not each_step:
            knows_order = self.counts.keys() & {"conv", *CELLS}
            x = gn.flatten(x) if isinstance(x.shape[1], int) and not knows_order else gn.max(x, axis=1)
        elif x.ndim != 3 and each_step:
            raise ShapeError("the data has a target for each step, but the layers leave no steps")
        return gn.Dense(outputs, name=name or self._name("fc"))(gn.flatten(x) if x.ndim > 3 else x)

    def _activate(self) -> None:
        if self.awaits_activation:
            self.top, self.awaits_activation = gn.relu(self.top), False

    def _spell_out_tokens(self) -> None:
        if self.top.dtype != FLOAT:
            self.top = gn.one_hot(self.top, self.tokens)

    def _name(self, stem: str) -> str:
        self.counts[stem] += 1
        return f"{stem}{self.counts[stem]}"

    def _apply(self, x: Node, kind: str, numbers: tuple[Any, ...]) -> Node:
        images = x.ndim == 4
        if kind in ACTIVATIONS:
            return ACTIVATIONS[kind](x)
        if kind in NORMS:
            return NORMS[kind](name=self._name("norm"))(x)
        match kind:
            case "dense":
                return gn.Dense(*numbers, name=self._name("fc"))(gn.flatten(x) if x.ndim > 3 else x)
            case "dropout":
                return gn.dropout(x, *numbers)
            case "flatten":
                return gn.flatten(x)
            case "embed" if x.dtype == FLOAT:
                raise ShapeError("only the first layer on sequences of letters, or on text, can be an embedding")
            case "embed":
                return gn.Embedding(self.tokens, *numbers, name=self._name("embed"))(x)
        if x.ndim not in (3, 4) or (images and kind in (*RECURRENT, "last")):
            wanted = "sequences" if kind in (*RECURRENT, "last") else "images or sequences"
            raise ShapeError(
                f"expected {wanted}, got samples of shape {x.shape[1:]}; use dense layers, as --net mlp does, "
                "or save the data as an array of shape (samples, steps, features)"
            )
        match kind:
            case "conv":
                filters, size, stride = numbers
                padding = "causal" if self.causal else "same" if stride == 1 else size // 2
                return (gn.Conv2d if images else gn.Conv1d)(filters, size, stride, padding, name=self._name("conv"))(x)
            case "pool":
                return (gn.max_pool2d if images else gn.max_pool1d)(x, *numbers)
            case "avgpool":
                return (gn.avg_pool2d if images else gn.avg_pool1d)(x, *numbers)
            case "mean" | "max":
                return getattr(gn, kind)(x, axis=(2, 3) if images else 1)
            case "last":
                return x[:, -1]
        cell = kind.removeprefix("bi")
        return CELLS[cell](*numbers, bidirectional=cell != kind, name=self._name(cell))(x)
