"""The data that a report is about, and what the model's first output says of it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from glassnet.errors import DataError
from glassnet.graph.node import Node
from glassnet.graph.operator import Lowering, lower
from glassnet.graph.program import shortest_time
from glassnet.graph.sizes import concrete
from glassnet.nn import maths, shapes
from glassnet.training import feeding
from glassnet.training.model import Model
from glassnet.training.objective import Head, Objective
from glassnet.training.samples import Samples
from glassnet.view.report.stages import Stage

MOST_COMPUTED = 50_000_000  # values, in all stages of the samples shown


@dataclass
class Data:
    samples: Samples
    given: bool  # if not, one blank sample gives the stages their shapes
    objective: Objective | None  # where there are targets
    probabilities: Node | None  # where the model chooses among classes, on the last axis
    truth: Node | None

    @classmethod
    def of(cls, model: Model, x: Any, y: Any) -> Data:
        if x is None and y is not None:
            raise DataError("inspect got targets but no inputs; pass the inputs first")
        if y is None and not _judges_itself(model, x):
            samples = feeding.features(model, _blank(model) if x is None else x)
            return cls(samples, x is not None, None, _guessed_probabilities(model), None)
        samples, objective, tasks = feeding.feed(model, x, y)
        for head, task in zip(objective.heads, tasks):
            if task == "classes":
                truth = head.target if head.labelled else maths.argmax(head.target, -1)
                return cls(samples, True, objective, _probabilities(head), truth)
            if task == "binary" and _is_single(head.logits):
                return cls(samples, True, objective, _probabilities(head), shapes.flatten(head.target)[:, 0] > 0.5)
        return cls(samples, True, objective, None, None)

    @property
    def one_class_each(self) -> bool:
        return self.probabilities is not None and self.probabilities.ndim == 2

    def room_for(self, stages: list[Stage]) -> int:
        """How many samples can be followed through every stage at once."""
        each = sum(math.prod(concrete(stage.node.shape, 1, self.samples.time)) for stage in stages)
        if each > MOST_COMPUTED:
            raise DataError(
                f"A report follows up to {MOST_COMPUTED:,} values, but one sample makes {each:,}. "
                "Pass shorter sequences, or inspect a part of the model."
            )
        return MOST_COMPUTED // each


def _has_loss(model: Model) -> bool:
    return any(loss is not None for loss in model.losses)


def _judges_itself(model: Model, x: Any) -> bool:
    """Whether the loss needs nothing but the inputs."""
    return x is not None and _has_loss(model) and not model.objective()[1]


def _blank(model: Model) -> dict[Node, np.ndarray]:
    with Lowering().active():
        time = shortest_time(lower(model.predictions))
    return {x: np.zeros(concrete(x.shape, 1, time), x.dtype) for x in model.features}


def _guessed_probabilities(model: Model) -> Node | None:
    """Without targets, only the graph can tell that the model chooses among classes."""
    for head in model.objective()[0].heads if _has_loss(model) else []:
        if head.loss == "cross_entropy" or (head.loss != "mse" and _is_single(head.logits)):
            return _probabilities(head)
    return next((x for x in model.predictions if x.op.name == "softmax" and x.ndim == 2), None)


def _is_single(logits: Node) -> bool:
    return logits.shape[1:] in ((), (1,))


def _probabilities(head: Head) -> Node:
    if head.loss == "cross_entropy":
        return maths.softmax(head.logits)
    logits = head.logits * 2 if head.loss == "signed_cross_entropy" else head.logits
    if _is_single(logits):
        logits = shapes.flatten(logits) * np.array([-1.0, 1.0])
    return maths.sigmoid(logits)
