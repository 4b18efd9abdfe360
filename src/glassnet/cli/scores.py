"""How well a model does on labelled data, and the confusion matrix."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import glassnet as gn
from glassnet.cli.models import with_loss
from glassnet.cli.output import printable
from glassnet.cli.predict import class_names, class_numbers
from glassnet.data import Dataset

MOST_CLASSES = 1000  # in a confusion matrix
MOST_CLASSES_DRAWN = 30


def score(model: gn.Model, samples: Dataset, confusion: bool = False) -> dict[str, Any]:
    task, truth = samples.schema.task, samples.targets
    model = with_loss(model, task)
    scores: dict[str, Any] = model.evaluate(samples.inputs, truth)
    if task == "text":
        scores["perplexity"] = math.exp(min(scores["loss"], 700))
    elif task == "numbers" and truth is not None:
        errors = np.reshape(model.predict(samples.inputs), truth.shape) - truth.astype(np.float64)
        scores |= {"rmse": math.sqrt(np.square(errors).mean()), "mae": float(np.abs(errors).mean())}
    elif task == "classes" and truth is not None and confusion:
        names = class_names(model, samples.schema)
        if len(names) <= MOST_CLASSES:
            pairs = truth.ravel() * len(names) + class_numbers(model, model.predict(samples.inputs)).ravel()
            counts = np.bincount(pairs, minlength=len(names) ** 2).reshape(len(names), -1)
            scores |= {"classes": names, "confusion": counts.tolist()}
    return scores | {"samples": len(samples.inputs)}


def print_confusion(counts: Sequence[Sequence[int]], classes: Sequence[str]) -> None:
    names = [printable(" ".join(name.split())) for name in classes]
    if len(names) > MOST_CLASSES_DRAWN:
        mistakes = np.array(counts) * ~np.eye(len(names), dtype=bool)
        print("\ncommonest mistakes, of the matrix that --json gives:")
        for truth, guess in zip(*np.unravel_index(np.argsort(-mistakes, None, "stable")[:10], mistakes.shape)):
            if mistakes[truth, guess]:
                print(f"{mistakes[truth, guess]:6}  {names[truth]} taken for {names[guess]}")
        return
    rows = [["true \\ predicted", *names], *([name, *map(str, row)] for name, row in zip(names, counts))]
    first, *widths = (max(map(len, column)) for column in zip(*rows))
    print()
    for name, *cells in rows:
        print(name.ljust(first), *map(str.rjust, cells, widths), sep="  ")
