"""Reading data as a model needs it."""

from dataclasses import replace
from typing import Literal

import numpy as np

import glassnet as gn
from glassnet.cli.models import class_count, is_autoencoder, schema_of, task_of
from glassnet.data import Dataset, Options, load
from glassnet.data.digits import PIXELS
from glassnet.data.schema import Task
from glassnet.data.table import listing
from glassnet.errors import DataError, GlassnetError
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


def read_for(model: gn.Model, source: str, targets: str | None, options: Options, need: Need = "needed") -> Dataset:
    """Encoded as the model's training data was. A model from elsewhere gets the arrays that `gn.read` gives."""
    if len(model.features) != 1:
        raise GlassnetError(f"the command feeds one input, and this model has {len(model.features)}; use the library")
    schema = schema_of(model)
    need = "unused" if is_autoencoder(model) and not targets else need
    options = replace(options, task=options.task or task_of(model), target_optional=need != "needed")
    samples = load(source, targets, options, schema, with_targets=need != "unused")
    if need == "needed":
        check_targets(samples)
    if not schema.task:
        _number_classes_for(model, samples)
    return _shaped_for(model, samples)


def read_and_remember(model: gn.Model, source: str, targets: str | None, options: Options) -> Dataset:
    """Training data. A model from elsewhere keeps its names, and from now on is fed as the command's own are."""
    schema = schema_of(model)
    if options.task and schema.task and options.task != schema.task:
        raise GlassnetError(f"--task {options.task} cannot change a model of {schema.task}; train a new network")
    if schema.kind or is_autoencoder(model) or len(model.features) != 1:
        return read_for(model, source, targets, options)
    is_row = len(schema.shape) == 1 and schema.shape[0] not in (None, PIXELS)
    options = replace(options, task=options.task or task_of(model))
    samples = load(source, targets, options, replace(schema, shape=()) if is_row else schema)
    check_targets(samples)
    if is_row:
        rows = np.reshape(samples.inputs, (len(samples.inputs), -1))
        if rows.shape[1:] != schema.shape:
            raise DataError(f"{samples.source}: the model takes {schema.shape[0]} inputs, got {rows.shape[1]}")
        samples.inputs, samples.schema = rows, replace(samples.schema, shape=schema.shape)
    if len(samples.schema.classes) != class_count(model):
        _number_classes_for(model, samples)
    model.metadata |= samples.schema_to_keep().to_metadata()
    return _shaped_for(model, samples)


def check_targets(samples: Dataset) -> None:
    if samples.targets is None:
        wanted = f"the targets ({listing(samples.schema.targets)})" if samples.schema.targets else "targets"
        raise DataError(f"{samples.source}: lacks {wanted}; name their columns with --target, or give a file of them")


def _number_classes_for(model: gn.Model, samples: Dataset) -> None:
    """For a model that knows no names, an integer label is an output's number, and names count in sorted order."""
    classes, count = samples.schema.classes, class_count(model)
    if samples.schema.numbered:
        if strays := [name for name in classes if not 0 <= int(name) < count]:
            raise DataError(f"{samples.source}: the model's classes are 0 to {count - 1}, got label {strays[0]}")
        samples.targets = samples.labels_as_written()
        samples.schema = replace(samples.schema, classes=[str(number) for number in range(count)])
    elif classes and len(classes) != count:
        raise DataError(
            f"{samples.source}: the model has {count} classes and no names for them, got {listing(classes)}; "
            "give the labels as the outputs' numbers, from 0"
        )


def _shaped_for(model: gn.Model, samples: Dataset) -> Dataset:
    """KANN's models take letters one-hot."""
    if samples.schema.alphabet and model.features[0].dtype == FLOAT:
        rows, inputs = np.eye(len(samples.schema.alphabet), dtype=np.float32), samples.inputs
        samples.inputs = [rows[tokens] for tokens in inputs] if isinstance(inputs, list) else rows[inputs]
    return samples
