"""A model's loss on data: its scores, and its gradients."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from glassnet.graph import autodiff
from glassnet.graph.operator import Lowering, lower
from glassnet.training import metrics
from glassnet.training.computation import Computation
from glassnet.training.feeding import Feed, head_names
from glassnet.training.objective import Head
from glassnet.training.prediction import joined

if TYPE_CHECKING:
    from glassnet.training.model import Model


def evaluate(model: Model, feed: Feed, rows: np.ndarray | None = None, thorough: bool = False) -> dict[str, float]:
    """Loss and accuracy. If `thorough`, also the scores that need all predictions at once."""
    samples, objective, tasks = feed
    heads = [head for head, task in zip(objective.heads, tasks) if thorough and _has_more(head, task)]
    extra = [node for head in heads for node in (head.logits, head.target)]

    def make() -> Computation:
        outputs = extra + objective.tallies(tasks)
        with Lowering().active() as context:
            return Computation(model.engine, context, lower(outputs))

    pieces = model.cached(("evaluate", objective, tasks, bool(heads)), make).over(samples, rows)
    names = head_names(model, objective)
    scores = objective.scores(np.hstack([arrays[len(extra) :] for _, arrays in pieces]), tasks, names)
    for number, head in enumerate(heads):
        logits, truth = (_table(head, pieces, 2 * number + side) for side in (0, 1))
        if head.loss == "mse":
            more = metrics.r_squared(logits, truth)
        elif head.loss == "cross_entropy":
            more = metrics.ranking_scores(logits[:, 1:] - logits[:, :1], truth[:, -1:] > 0.5)
        else:
            more = metrics.ranking_scores(logits, truth > 0.5)
        scores |= {names[head] + key: value for key, value in more.items()}
    return scores


def _has_more(head: Head, task: str | None) -> bool:
    if head.loss == "cross_entropy":
        return head.logits.shape[-1] == 2
    return head.loss == "mse" or task is not None


def _table(head: Head, pieces: list, place: int) -> np.ndarray:
    """A head's logits or targets, with a row for each sample or step."""
    node = head.target if place % 2 else head.logits
    values = joined(node, pieces, place, listed=pieces[0][0].lengths is not None)
    flat = np.concatenate([row.ravel() for row in values]) if isinstance(values, list) else values
    columns = head.logits.shape[-1]
    return flat.reshape(-1, columns if isinstance(columns, int) and not (place % 2 and head.labelled) else 1)


def gradients(model: Model, feed: Feed, training: bool) -> dict[str, np.ndarray]:
    samples, objective, _ = feed
    weights = model.trainable

    def make() -> Computation:
        share = objective.tallies(())[1]
        with Lowering(training).active() as context:
            loss, share = lower([objective.loss, share])
            return Computation(model.engine, context, [share, *autodiff.gradients(loss, list(weights.values()))])

    computation = model.cached(("gradients", objective, training, *weights), make)
    separable = objective.averages and len(objective.costs) == 1 and not training
    pieces = computation.over(samples, at_once=not separable)
    shares, *steps = (np.concatenate(arrays) for arrays in zip(*(arrays for _, arrays in pieces)))
    return {name: np.tensordot(shares / max(shares.sum(), 1e-30), step, 1) for name, step in zip(weights, steps)}
