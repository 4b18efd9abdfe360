"""Opening a model, and telling what it takes and gives, whether the command made it or not."""

import math
from dataclasses import replace
from pathlib import Path

import glassnet as gn
from glassnet.data import Schema
from glassnet.data.digits import PIXELS
from glassnet.data.schema import Task
from glassnet.data.table import listing
from glassnet.errors import FormatError, GlassnetError
from glassnet.formats import rebuilt

LOSSES = {"classes": "cross_entropy", "text": "cross_entropy", "labels": "binary_cross_entropy", "numbers": "mse"}


def open_model(path: Path, backend: str | None = None, threads: int | None = None) -> gn.Model:
    model = gn.load(path, backend, threads)
    try:
        schema = Schema.from_metadata(model.metadata)
    except GlassnetError as error:
        raise FormatError(f"{path}: {error}") from None
    names = schema.classes or schema.targets or (schema.task == "text" and schema.alphabet)
    if names and len(names) != (class_count(model) if schema.classes else width_of(model)):
        raise FormatError(f"{path}: its metadata has {len(names)} names for {width_of(model)} outputs")
    return model


def width_of(model: gn.Model) -> int:
    size = model.outputs[0].shape[-1] if model.outputs[0].ndim > 1 else 1
    return size if isinstance(size, int) else 1


def class_count(model: gn.Model) -> int:
    """A single output tells two classes apart."""
    return max(width_of(model), 2)


def losses_of(model: gn.Model) -> list[str]:
    """The loss operators' names, whether the model was given a name or a node."""
    return [head.loss for head in model.objective()[0].heads] if _has_loss(model) else []


def _has_loss(model: gn.Model) -> bool:
    """An ONNX file's "auto" leaves the loss open until the targets are known."""
    return any(loss not in (None, "auto") for loss in model.losses)


def task_of(model: gn.Model) -> Task | None:
    """What the loss says that the targets are, if it says."""
    match losses_of(model):
        case ["mse", *_]:
            return "numbers"
        case ["cross_entropy", *_]:
            return "classes"
    return None


def is_autoencoder(model: gn.Model) -> bool:
    """Whether it was trained without targets, or has a loss that needs none, or turns an image into an image."""
    schema, x = Schema.from_metadata(model.metadata), model.features[0]
    if schema.kind:
        return not schema.task
    is_image = x.ndim == 4 or x.shape[1:] == (PIXELS,)
    return (is_image and model.outputs[0].type == x.type) or (_has_loss(model) and not model.objective()[1])


def schema_of(model: gn.Model) -> Schema:
    """What the command stored in the model; for a model from elsewhere, what its graph tells."""
    schema = Schema.from_metadata(model.metadata)
    if schema.kind:
        return schema
    if schema.alphabet and model.outputs[0].ndim == 3 and width_of(model) == len(schema.alphabet):
        return replace(schema, kind="text", task="text", shape=(None,))
    if schema.alphabet:
        return replace(schema, kind="sequences", shape=(None,), task="classes" if schema.classes else None)
    shape = tuple(size if isinstance(size, int) else None for size in model.features[0].shape[1:])
    reads_digits = math.prod(size or 1 for size in shape) == PIXELS and width_of(model) == 10
    return replace(schema, shape=shape, digits=reads_digits, task="classes" if schema.classes else None)


def with_loss(model: gn.Model, task: Task | None) -> gn.Model:
    """A model without a loss gets the usual one for the task."""
    if _has_loss(model):
        return model
    output = model.outputs[0]
    loss = "binary_cross_entropy" if task == "classes" and width_of(model) == 1 else LOSSES[task or "numbers"]
    if (loss, output.op.name) in (("cross_entropy", "softmax"), ("binary_cross_entropy", "sigmoid")):
        output = output.inputs[0]  # the loss takes logits, and `predict` will apply the same function
    return rebuilt(model, output, loss)


def describe(schema: Schema) -> list[str]:
    """What the model takes and gives, so that a wrong guess about a file shows."""
    lines = []
    if schema.alphabet:
        lines.append(f"inputs: {schema.kind} of {len(schema.alphabet)} different letters")
    elif schema.kind == "numbers" and len(schema.shape) == 2:
        lines.append(f"inputs: {schema.shape[0] or 'any number of'} steps of {schema.shape[1]} numbers")
    elif schema.columns:
        lines.append(f"inputs: {'columns ' * (not schema.named)}{listing(schema.columns, 12)}")
    elif schema.kind:
        lines.append(f"inputs: {schema.kind} of shape {tuple(schema.shape)}")
    if schema.categories:
        lines.append(f"categories: {listing(f'{len(found)} of {name}' for name, found in schema.categories.items())}")
    if schema.classes:
        target = f" of {schema.targets[0]}" if len(schema.targets) == 1 else ""
        lines.append(f"classes{target}: {listing(schema.classes, 12)}")
    elif schema.targets:
        lines.append(f"{schema.task} to predict: {listing(schema.targets)}")
    return lines
