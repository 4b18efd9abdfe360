"""A model's loss on data: its scores, and its gradients."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from glassnet.graph import autodiff
from glassnet.graph.operator import Lowering, lower
from glassnet.graph.sizes import concrete, has_time
from glassnet.training.computation import Computation, Piece
from glassnet.training.feeding import Feed, head_names
from glassnet.training.inference.metrics import Ranking, RSquared
from glassnet.training.inference.prediction import joined
from glassnet.training.inference.separable import is_separable
from glassnet.training.objective import Head

if TYPE_CHECKING:
    from glassnet.training.model import Model


def evaluate(model: Model, feeds: Iterable[Feed]) -> dict[str, float]:
    """Loss and accuracy, and the further scores of each head."""
    tallies: list[Sequence[np.ndarray]] = []
    further: dict[int, Ranking | RSquared] = {}
    for feed in feeds:
        heads = [head for head, task in zip(feed.objective.heads, feed.tasks) if _has_more(head, task)]
        for piece in _judge(model, feed, heads).pieces(feed.samples, at_once=not _is_separable(model, feed)):
            tallies.append(piece[1][2 * len(heads) :])
            for number, head in enumerate(heads):
                logits, truth = (_table(head, piece, 2 * number + side) for side in (0, 1))
                if head.loss == "cross_entropy":
                    logits, truth = logits[:, 1:] - logits[:, :1], truth[:, -1:]
                further.setdefault(number, RSquared() if head.loss == "mse" else Ranking()).add(logits, truth)
    names = head_names(model, feed.objective)
    scores = feed.objective.scores(np.hstack(tallies), feed.tasks, names)
    for head, metric in zip(heads, further.values()):
        scores |= {names[head] + key: value for key, value in metric.scores().items()}
    return scores


def tallies_of(model: Model, feed: Feed, rows: np.ndarray, first_row: int) -> list[np.ndarray]:
    """What the loss and accuracy on these rows come from, as (tally, step) for each call."""
    return [np.array(arrays) for _, arrays in _judge(model, feed, []).pieces(feed.samples, rows, first_row=first_row)]


def _judge(model: Model, feed: Feed, heads: list[Head]) -> Computation:
    """Gives the logits and targets of `heads`, and then the tallies."""

    def make() -> Computation:
        outputs = [node for head in heads for node in (head.logits, head.target)] + feed.objective.tallies(feed.tasks)
        with Lowering().active() as context:
            return Computation(model.engine, context, lower(outputs))

    return model.cached(("judge", feed.objective, feed.tasks, bool(heads)), make)


def _is_separable(model: Model, feed: Feed) -> bool:
    objective, ragged = feed.objective, feed.samples.lengths is not None
    return model.cached(("separable", objective, ragged), lambda: is_separable(objective, ragged))


def _has_more(head: Head, task: str | None) -> bool:
    if head.loss == "cross_entropy":
        return head.logits.shape[-1] == 2
    return head.loss == "mse" or task is not None


def _table(head: Head, piece: Piece, place: int) -> np.ndarray:
    """A head's logits or targets, with a row for each sample or step."""
    node = head.target if place % 2 else head.logits
    values = joined(node, [piece], place, listed=any(map(has_time, node.shape)))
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
    separable = len(objective.costs) == 1 and not training and _is_separable(model, feed)
    sums, total = [np.zeros(concrete(weight.shape, 1, 1)) for weight in weights.values()], 0.0
    for _, (shares, *steps) in computation.pieces(samples, at_once=not separable):
        total += float(shares.sum())
        for summed, gradient in zip(sums, steps):
            summed += np.tensordot(shares.astype(np.float64), gradient, 1)
    return {name: np.asarray(summed / (total or 1), np.float32) for name, summed in zip(weights, sums)}
