"""Losses. They take logits, and give the mean, or with `reduction="none"` one value for each sample."""

import numpy as np

from glassnet.errors import GlassnetError, ShapeError
from glassnet.graph.elementwise import select
from glassnet.graph.node import FLOAT, Node
from glassnet.graph.sizes import broadcast_shapes
from glassnet.nn.define import expect_shape, operator
from glassnet.nn.indexing import matches, one_hot
from glassnet.nn.maths import astype, exp, log, max_, mean, real, softplus, square, stop_gradient, sum_, where
from glassnet.nn.shapes import reshape


def _reduced(losses: Node, reduction: str) -> Node:
    if reduction not in ("mean", "none"):
        raise GlassnetError(f'reduction must be "mean" or "none", got {reduction!r}')
    return mean(losses, None if reduction == "mean" else tuple(range(1, losses.ndim)))


def matched(predictions: Node, targets: Node) -> Node:
    """Targets shaped as the predictions. Only a last axis of size 1 may differ: nothing is broadcast."""
    if targets.shape not in (predictions.shape, (*predictions.shape, 1)) and (*targets.shape, 1) != predictions.shape:
        raise ShapeError(f"expected targets of the predictions' shape {predictions.shape}, got {targets.shape}")
    return reshape(astype(targets, FLOAT), predictions.shape)


def _weighted(losses: Node, weight: Node | None) -> Node:
    if weight is None:
        return losses
    if broadcast_shapes(weight.shape, losses.shape) != losses.shape:
        raise ShapeError(f"expected weights that broadcast to {losses.shape}, got {weight.shape}")
    return losses * weight


def label_weights(labels: Node, weight: Node) -> Node:
    return one_hot(labels, weight.shape[0]) @ weight


@operator
def cross_entropy(logits: Node, labels: Node, weight: Node | None = None, reduction: str = "mean") -> Node:
    """-log softmax(logits)[label], with classes on the last axis.

    `labels` are integers, or probabilities shaped as the logits. With a `weight` for each class, the mean over
    integer labels is divided by their total weight, as in PyTorch.

    >>> cross_entropy([[-431.0, 279.0, 427.0]], [0])
    array(858., dtype=float32)
    """
    if not logits.ndim or labels.shape not in (logits.shape, logits.shape[:-1]):
        raise ShapeError(
            f"logits of shape {logits.shape} need integer labels of shape {logits.shape[:-1]}, "
            f"or probabilities of their own shape, got {labels.shape}"
        )
    if weight is not None:
        expect_shape(weight, logits.shape[-1:], "class weights")
    shifted = logits - stop_gradient(max_(real(logits), -1, keepdims=True))
    normaliser = log(sum_(exp(shifted), -1))
    if labels.shape == logits.shape:
        surprise = normaliser[..., None] - where(
            shifted > -np.inf, shifted, where(labels, shifted, 0.0)
        )  # 0 * inf is 0
        return _reduced(sum_(_weighted(labels * surprise, weight), -1), reduction)
    losses = normaliser - sum_(select(matches(labels, logits.shape[-1], "label"), shifted, 0.0), -1)
    if weight is None:
        return _reduced(losses, reduction)
    weights = label_weights(labels, weight)
    total = _reduced(losses * weights, reduction)
    return total if reduction == "none" else total / where(mean(weights), mean(weights), 1.0)


@operator
def binary_cross_entropy(logits: Node, targets: Node, weight: Node | None = None, reduction: str = "mean") -> Node:
    """-t log p - (1 - t) log(1 - p), where p = sigmoid(logits) and the targets lie in 0..1."""
    return _reduced(_weighted(softplus(logits) - logits * matched(logits, targets), weight), reduction)


@operator
def signed_cross_entropy(logits: Node, targets: Node, weight: Node | None = None, reduction: str = "mean") -> Node:
    """Binary cross-entropy for targets in -1..1, which tanh(logits) predicts."""
    return binary_cross_entropy(2 * logits, (1 + targets) * 0.5, weight, reduction)


@operator
def mse(predictions: Node, targets: Node, weight: Node | None = None, reduction: str = "mean") -> Node:
    """The mean squared error.

    >>> mse([[1.0], [2.0]], [0.0, 1.0])
    array(1., dtype=float32)
    """
    return _reduced(_weighted(square(predictions - matched(predictions, targets)), weight), reduction)
