"""Opening a model, and reading data as that model needs it."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

import glassnet as gn
from glassnet.data import Options, Samples, Schema, load
from glassnet.data.digits import PIXELS
from glassnet.data.schema import Task
from glassnet.data.table import listing
from glassnet.errors import DataError, FormatError, GlassnetError
from glassnet.graph.node import FLOAT

Need = Literal["needed", "optional", "unused"]


def read_options(
    split: str,
    target: list[str] | None,
    ignore: list[str] | None,
    sequence: str | None,
    impute: bool,
    header: bool | None,
    digits: bool | None = None,
    task: Task | None = None,
    categorical: list[str] | None = None,
) -> Options:
    chosen = None if target is None else names_in(target)
    return Options(split, chosen, task, names_in(ignore), names_in(categorical), sequence, impute, header, digits)


def names_in(flags: list[str] | None) -> list[str]:
    r"""A flag may repeat, and list names between commas.

    >>> names_in(["a, b", r"mass\, kg"])
    ['a', 'b', 'mass, kg']
    """
    names = (name.replace("\0", ",").strip() for flag in flags or () for name in flag.replace("\\,", "\0").split(","))
    return [name for name in names if name]


def open_model(path: Path, backend: str | None = None, threads: int | None = None) -> gn.Model:
    model = gn.load(path, backend, threads)
    try:
        _check_names(model, Schema.from_metadata(model.metadata))
    except GlassnetError as error:
        raise FormatError(f"{path}: {error}") from None
    return model


def _check_names(model: gn.Model, schema: Schema) -> None:
    names = schema.classes or schema.targets
    if names and len(names) != max(width_of(model), 2 * bool(schema.classes)):
        raise FormatError(f"its metadata names {len(names)} classes or targets for {width_of(model)} outputs")


def width_of(model: gn.Model) -> int:
    size = model.outputs[0].shape[-1] if model.outputs[0].ndim > 1 else 1
    return size if isinstance(size, int) else 1


def losses_of(model: gn.Model) -> list[str]:
    """The loss operators' names, whether the model was given a name or a node."""
    return [head.loss for head in model.objective()[0].heads] if any(c is not None for c in model.losses) else []


def needs_targets(model: gn.Model) -> bool:
    """An autoencoder's inputs are its targets."""
    return model.outputs[0].type != model.features[0].type or bool(model.metadata.get("data", {}).get("task"))


def schema_of(model: gn.Model) -> Schema:
    """What the command stored in the model; for a model from elsewhere, what its graph tells."""
    schema = Schema.from_metadata(model.metadata)
    if schema.kind:
        return schema
    x, y = model.features[0], model.outputs[0]
    shape = tuple(size if isinstance(size, int) else None for size in x.shape[1:])
    if schema.alphabet and y.ndim == 3 and width_of(model) == len(schema.alphabet):
        return replace(schema, kind="text", task="text", shape=(None,))
    if schema.alphabet:
        return replace(schema, kind="sequences", shape=(None,))
    reads_digits = math.prod(size or 1 for size in shape) == PIXELS and width_of(model) == 10
    return replace(schema, shape=shape, digits=reads_digits, task="classes" if schema.classes else None)


def read_for(model: gn.Model, source: str, targets: str | None, options: Options, need: Need = "needed") -> Samples:
    if len(model.features) != 1:
        raise GlassnetError(f"the command feeds one input, and this model has {len(model.features)}; use the library")
    schema = schema_of(model)
    need = need if needs_targets(model) or schema.task else "unused"
    if not schema.task:
        task: Task | None = "numbers" if losses_of(model)[:1] == ["mse"] else None
        options = replace(options, task="classes" if losses_of(model)[:1] == ["cross_entropy"] else task)
    samples = load(source, targets, options, schema, with_targets=need != "unused")
    if need == "needed":
        check_targets(samples)
    if not schema.task:
        samples.targets = samples.labels_as_written()
        if samples.schema.task == "classes" and samples.schema.numbered:
            samples.schema = replace(samples.schema, classes=[])
    if schema.alphabet and model.features[0].dtype == FLOAT:
        rows = np.eye(len(schema.alphabet), dtype=np.float32)
        inputs = samples.inputs
        samples.inputs = [rows[tokens] for tokens in inputs] if isinstance(inputs, list) else rows[inputs]
    return samples


def check_targets(samples: Samples) -> None:
    if samples.targets is None:
        wanted = f"the targets ({listing(samples.schema.targets)})" if samples.schema.targets else "targets"
        raise DataError(f"{samples.source}: lacks {wanted}; name their columns with --target, or give a file of them")


def describe(schema: Schema) -> list[str]:
    """What the model takes and gives, so that a wrong guess about a file shows."""
    lines = []
    if schema.alphabet:
        lines.append(f"inputs: {schema.kind} of {len(schema.alphabet)} different letters")
    elif schema.kind:
        lines.append(f"inputs: {listing(schema.columns) or f'{schema.kind} of shape {tuple(schema.shape)}'}")
    if schema.classes:
        target = f" of {schema.targets[0]}" if len(schema.targets) == 1 else ""
        lines.append(f"classes{target}: {listing(schema.classes, 12)}")
    elif schema.targets:
        lines.append(f"{schema.task} to predict: {listing(schema.targets)}")
    return lines
