"""From --net and the training data to a model. Scaling is part of the graph, so the model takes raw rows."""

import math
from pathlib import Path

import numpy as np

import glassnet as gn
from glassnet.cli import layer_list, presets
from glassnet.cli.models import LOSSES, open_model
from glassnet.cli.scaling import Moments, Scaling
from glassnet.cli.user_code import UserFunction
from glassnet.data import Dataset, Schema
from glassnet.errors import DataError, GlassnetError, ShapeError
from glassnet.formats import READERS
from glassnet.graph.node import Node, topological
from glassnet.graph.primitive import param

MOST_WEIGHTS = 2**27
HIDDEN, CODES = 64, 2  # an autoencoder's hidden units, and a variational one's codes


Recipe = str | UserFunction | None  # a network that takes its sizes from the data; None suits itself to it


def choose(net: str | None) -> gn.Model | Recipe:
    """What --net names. A slip in it shows here, before the data is read."""
    if net is None or net in presets.NAMES:
        return net
    if Path(net).suffix.lower() in READERS:
        return open_model(Path(net))
    if UserFunction.is_named_by(net):
        function = UserFunction(net)
        return function if function.arguments else function.call(gn.Model)
    try:
        layer_list.parse(net)
    except GlassnetError as error:
        if net.isalpha():
            raise GlassnetError(f"expected a preset ({', '.join(presets.NAMES)}) or layers, but {error}") from None
        raise
    return net


def is_recurrent(recipe: Recipe) -> bool:
    return isinstance(recipe, str) and any(cell in recipe.lower() for cell in layer_list.CELLS)


def build(recipe: Recipe, samples: Dataset, seed: int, scaling: Scaling | None = None) -> gn.Model:
    if len(classes := samples.schema.classes) == 1:
        raise DataError(f"{samples.source}: has only the class {classes[0]!r}; training needs two or more")
    try:
        model = _assemble(recipe or _default(samples.schema), samples, scaling or Scaling(), seed)
    except GlassnetError as error:
        raise type(error)(f"--net: {error}") from None
    model.metadata |= samples.schema_to_keep().to_metadata()
    return model


def _default(schema: Schema) -> str:
    form = _form(schema)
    are_large = form == "images" and all(side and side >= presets.PHOTO_SIDE for side in schema.shape[1:])
    return "photos" if are_large else presets.DEFAULTS[form]


def _assemble(recipe: str | UserFunction, samples: Dataset, scaling: Scaling, seed: int) -> gn.Model:
    if isinstance(recipe, UserFunction):
        return _from_function(recipe, samples, scaling, seed)
    if recipe in presets.AUTOENCODERS:
        return _autoencoder(samples, scaling, recipe == "vae", seed)
    form, lists = _form(samples.schema), presets.LAYER_LISTS.get(recipe, {"": recipe})
    if form == "rows" and not samples.schema.categories and _starts_on_steps(lists.get("sequences", lists[""])):
        form, (x, scaled) = "sequences", _signal_input(samples, scaling)
    else:
        x, scaled = _input(samples, scaling)
    stack = layer_list.Stack(scaled, len(samples.schema.alphabet), causal=form == "text")
    for layer in layer_list.parse(lists.get(form, lists[""])):
        stack.add(layer)
    return _supervised(x, stack.finish(*_answers(samples)), samples, scaling, seed)


def _form(schema: Schema) -> str:
    if schema.kind in ("text", "sequences"):
        return schema.kind
    return {2: "sequences", 3: "images"}.get(len(schema.shape), "rows")


def _starts_on_steps(layers: str) -> bool:
    return layer_list.parse(layers)[0].kind in ("conv", *layer_list.RECURRENT)


def _answers(samples: Dataset) -> tuple[int, bool]:
    """How many outputs the targets need, and whether at every step."""
    schema, targets = samples.schema, samples.targets
    assert targets is not None
    if schema.task == "text":
        return len(schema.alphabet), True
    if schema.task != "classes":
        return targets.shape[-1], targets.ndim > 2
    return len(schema.classes), targets.ndim > 1


def _input(samples: Dataset, scaling: Scaling) -> tuple[Node, Node]:
    """The input, and the same with each feature standardised. Pixels and tokens need no scaling."""
    schema = samples.schema
    if schema.alphabet:
        x = gn.Input((None,), "int32", name="input")
        return x, x
    x = gn.Input(tuple(schema.shape), name="input")
    if schema.kind == "pixels":
        return x, x
    mean, deviation = scaling.inputs or _input_moments(samples)
    return x, (x - mean) / deviation


def _signal_input(samples: Dataset, scaling: Scaling) -> tuple[Node, Node]:
    """A row as a sequence of one feature. All its columns share a scale, which keeps the signal's shape."""
    x = gn.Input(tuple(samples.schema.shape), name="input")
    mean, deviation = scaling.inputs or _moments(np.reshape(samples.inputs, (-1, 1)))
    return x, (x[:, :, None] - mean) / deviation


def _input_moments(samples: Dataset) -> Moments:
    """Categories stay 0 or 1: standardised, a rare one would drown the other features."""
    mean, deviation = _moments(np.asarray(samples.inputs))
    numeric = set(samples.schema.columns) - set(samples.schema.categories)
    one_hot = np.flatnonzero([name not in numeric for name in samples.schema.features])
    mean[one_hot], deviation[one_hot] = 0, 1
    return mean, deviation


def _moments(values: np.ndarray) -> Moments:
    """The mean and deviation of each feature, or of each channel of images. A constant one is only centred."""
    images = values.ndim == 4
    axes = (0, 2, 3) if images else tuple(range(values.ndim - 1))
    shape = (-1, 1, 1) if images else (-1,)
    mean, deviation = values.mean(axes, np.float64), values.std(axes, np.float64).astype(np.float32)
    deviation[(np.ptp(values, axes) == 0) | (deviation == 0)] = 1
    return mean.astype(np.float32).reshape(shape), deviation.reshape(shape)


def _supervised(x: Node, logits: Node, samples: Dataset, scaling: Scaling, seed: int) -> gn.Model:
    if (task := samples.schema.task or "numbers") != "numbers":
        return _model(x, logits, LOSSES[task], seed)
    # The loss is on standardised targets, so that their units matter neither to the rate nor among each other.
    mean, deviation = scaling.targets or _moments(np.asarray(samples.targets))
    steps = [size if isinstance(size, int) else None for size in logits.shape[1:]]
    truth = gn.Input(tuple(steps), name="target")
    return _model(x, logits * deviation + mean, gn.mse(logits, (truth - mean) / deviation), seed)


def _model(x: Node, output: Node, loss: str | Node, seed: int) -> gn.Model:
    weights = sum(math.prod(node.attrs["cell"].shape) for node in topological([output]) if node.op is param)
    if weights > MOST_WEIGHTS:
        raise ShapeError(f"the network has {weights:,} weights, and the limit is {MOST_WEIGHTS:,}; make it smaller")
    return gn.Model(x, output, loss, seed)


def _from_function(function: UserFunction, samples: Dataset, scaling: Scaling, seed: int) -> gn.Model:
    x, scaled = _input(samples, scaling)
    outputs, each_step = _answers(samples)
    top = function.call(Node, *(scaled, outputs)[: function.arguments])
    if top.shape[-1:] != (outputs,) or top.ndim != 2 + each_step:
        top = layer_list.Stack(top, len(samples.schema.alphabet)).finish(outputs, each_step, name="output")
    return _supervised(x, top, samples, scaling, seed)


def _autoencoder(samples: Dataset, scaling: Scaling, variational: bool, seed: int) -> gn.Model:
    schema = samples.schema
    if schema.alphabet:
        raise ShapeError(f"an autoencoder takes numbers or images, but {samples.source} holds {schema.kind}")
    x, scaled = _input(samples, scaling)
    flat = gn.flatten(scaled)
    width = schema.size
    flat_result, penalty = (_variational if variational else _tied)(flat, width)
    result = gn.reshape(flat_result, (-1, *schema.shape))
    if schema.kind == "pixels":
        output, loss = gn.sigmoid(result), gn.binary_cross_entropy(result, x)
    else:
        mean, deviation = scaling.inputs or _input_moments(samples)
        output, loss = result * deviation + mean, gn.mse(result, scaled)
    return _model(x, output, loss if penalty is None else loss + penalty, seed)


def _tied(x: Node, width: int) -> tuple[Node, None]:
    """A denoising autoencoder whose decoder is its encoder's transpose."""
    encoder = gn.Dense(min(HIDDEN, -(-width // 2)), name="encoder")
    code = gn.tanh(encoder(gn.dropout(x, 0.1)))
    return code @ encoder.weight + gn.Param(np.zeros(width), name="decoder"), None


def _variational(x: Node, width: int) -> tuple[Node, Node]:
    """The reconstruction, and the code's divergence from a standard normal one, for each input value."""
    hidden = gn.tanh(gn.Dense(HIDDEN, name="encoder")(x))
    mean, log_variance = gn.Dense(CODES, name="mean")(hidden), gn.Dense(CODES, name="log_variance")(hidden)
    code = gn.switch(mean, mean + gn.sample_normal(gn.exp(log_variance / 2)))
    divergence = gn.mean(gn.exp(log_variance) + gn.square(mean) - 1 - log_variance) * (CODES / 2)
    return gn.Dense(width, name="output")(gn.tanh(gn.Dense(HIDDEN, name="decoder")(code))), divergence / width
