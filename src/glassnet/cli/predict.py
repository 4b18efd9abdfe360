"""`glassnet predict`: a model's outputs as named columns of a CSV."""

import csv
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

import glassnet as gn
from glassnet.cli.models import class_count, is_autoencoder, losses_of, schema_of, width_of
from glassnet.cli.output import note, spreadsheet_text
from glassnet.data import Dataset, Schema
from glassnet.errors import GlassnetError

MOST_DIGITS_DRAWN = 4

Columns = dict[str, Sequence[str]]


def print_predictions(model: gn.Model, sources: Sequence[Dataset], probabilities: bool) -> None:
    schema = schema_of(model)
    if schema.task == "text":
        raise GlassnetError("this is a model of text; sample it with `glassnet generate`, or score it with `evaluate`")
    tables = [_columns(model, schema, model.predict(samples.inputs), probabilities) for samples in sources]
    if any(samples.row_names for samples in sources) or len(sources) > 1:
        tables = [{"name": _row_names(samples), **table} for samples, table in zip(sources, tables)]
    photos = [pair for s in sources if s.prepared_digits for pair in zip(s.row_names or (), s.inputs)]
    for name, image in photos if len(photos) <= MOST_DIGITS_DRAWN else ():
        note(f"{name}, as the model sees it:\n{_drawing(image)}")
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(spreadsheet_text, tables[0]))
    for table in tables:
        writer.writerows(zip(*table.values()))


def class_names(model: gn.Model, schema: Schema) -> list[str]:
    return schema.classes or [str(number) for number in range(class_count(model))]


def class_numbers(model: gn.Model, outputs: Any) -> np.ndarray:
    outputs = np.asarray(outputs[0] if not model.single_output else outputs)
    if width_of(model) > 1:
        return outputs.argmax(-1)
    threshold = 0 if "signed_cross_entropy" in losses_of(model) else 0.5
    return (outputs.reshape(len(outputs), -1) > threshold).astype(int)


def _columns(model: gn.Model, schema: Schema, outputs: Any, probabilities: bool) -> Columns:
    """Where a sample has an answer for each step, its cell lists them between spaces."""
    width = width_of(model)
    first = outputs if model.single_output else outputs[0]
    if is_autoencoder(model):
        flat = np.reshape(first, (len(first), -1))
        names = schema.features if len(schema.features) == flat.shape[1] else range(1, flat.shape[1] + 1)
        return {f"prediction_{name}": _numbers(column) for name, column in zip(names, flat.T)}
    if isinstance(first, list) or first.ndim > 2:
        each = [_answers(model, schema, np.reshape(steps, (-1, width)), probabilities) for steps in first]
        return {name: [" ".join(columns[name]) for columns in each] for name in each[0]}
    return _answers(model, schema, first.reshape(-1, width), probabilities)


def _answers(model: gn.Model, schema: Schema, outputs: np.ndarray, probabilities: bool) -> Columns:
    losses = losses_of(model)
    names = schema.classes or schema.targets or [str(number) for number in range(outputs.shape[1])]
    task = schema.task or ("numbers" if "mse" in losses or (not losses and len(names) == 1) else "classes")
    if task == "classes" and outputs.shape[1] == 1:
        names = class_names(model, schema)[1:]
    if task == "numbers":
        headings = [f"prediction_{name}" for name in names] if len(names) > 1 else ["prediction"]
        return dict(zip(headings, map(_numbers, outputs.T)))
    if task == "labels":
        chosen = [spreadsheet_text("|".join(np.compress(row, names))) for row in outputs > 0.5]
    else:
        texts = np.array([spreadsheet_text(name) for name in class_names(model, schema)], object)
        chosen = texts[class_numbers(model, outputs if model.single_output else [outputs]).ravel()].tolist()
    is_guess = not schema.task and "cross_entropy" not in losses  # the outputs may be no classes, so all are shown
    stem = "output" if is_guess and "binary_cross_entropy" not in losses else "p"
    extra = zip(names, outputs.T) if probabilities or is_guess else ()
    return {"prediction": chosen, **{f"{stem}_{name}": _numbers(column) for name, column in extra}}


def _numbers(column: np.ndarray) -> list[str]:
    return [f"{value:.7g}" for value in column.tolist()]


def _row_names(samples: Dataset) -> list[str]:
    names = samples.row_names or [f"{samples.source}:{row + 1}" for row in range(len(samples.inputs))]
    return [spreadsheet_text(name) for name in names]


def _drawing(image: np.ndarray) -> str:
    """Two rows of pixels to a line, since a character is twice as tall as wide."""
    shades = np.round(image.reshape(14, 2, 28).mean(1) * 4).astype(int)
    return "\n".join("".join(".:+#@"[shade] for shade in row) for row in shades)
