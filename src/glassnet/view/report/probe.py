"""Running a model with NumPy, and keeping all that it computes on the way, forwards and backwards."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from glassnet.backends.array import Interpreter
from glassnet.graph import autodiff
from glassnet.graph.elementwise import identity
from glassnet.graph.node import FLOAT, INT, Node, Type
from glassnet.graph.operator import Lowering, lower
from glassnet.graph.primitive import constant, placeholder
from glassnet.graph.program import make_program
from glassnet.graph.sizes import BATCH, concrete, has_time
from glassnet.nn import maths
from glassnet.training.model import Model
from glassnet.training.samples import Batch
from glassnet.view.report.data import Data
from glassnet.view.report.stages import Stage


@dataclass
class Seen:
    """Arrays with a row for each sample, zero past a sequence's end; and each weight's gradient."""

    values: dict[Node, np.ndarray]
    saliency: dict[Node, np.ndarray]
    gradients: dict[str, np.ndarray]
    times: list[int]  # each sample's length

    def own(self, node: Node) -> list[np.ndarray]:
        """Each sample's value, without padding."""
        return [row[own_part(node, time)] for row, time in zip(self.values[node], self.times)]


class Probe:
    def __init__(self, model: Model, stages: list[Stage], data: Data, saliency: bool = False) -> None:
        self.weights = model.params.nodes
        self.nodes = [stage.node for stage in stages] + [x for x in [data.probabilities] if x is not None]
        self.nodes += [x for x in data.samples.columns if x not in model.features]
        self.learnt = list(model.trainable) if data.objective else []
        self.salient = _first_real(stages) if saliency and data.given else []
        self.lengths = placeholder(Type((BATCH,), INT))
        score = _score(model, data)
        with repeatable(model).active():
            known: dict[Node, Any] = {}
            for stage in stages:  # kept whole, as lowering would merge some with the next
                known[stage.node] = identity(*lower([stage.node], known))
            outputs = lower(self.nodes, known)
            outputs += autodiff.gradients(lower([score], known)[0], [known[x] for x in self.salient])
            if data.objective:
                (loss,) = lower([data.objective.loss], known)
                outputs += autodiff.gradients(loss, [self.weights[name] for name in self.learnt])
            lengths = None if data.samples.lengths is None else self.lengths
            self.outputs = make_program([*data.samples.columns, self.lengths], outputs, lengths=lengths).outputs

    def run(self, batch: Batch, weights: Mapping[str, np.ndarray] | None = None) -> Seen:
        """With the present weights, or with those given."""
        times = [batch.time] * batch.rows if batch.lengths is None else batch.lengths.tolist()
        given = {self.weights[name]: value for name, value in (weights or {}).items()}
        given |= {**batch.arrays, self.lengths: np.array(times)}
        found = iter(Interpreter(batch.rows, batch.time).evaluate(self.outputs, given))
        values, saliency = ({x: _cleared(x, next(found), times) for x in xs} for xs in (self.nodes, self.salient))
        return Seen(values, saliency, dict(zip(self.learnt, found)), times)


def repeatable(model: Model) -> Lowering:
    """As for predicting, with the same random numbers at every run."""
    return Lowering(key=constant(model.engine.keys(0, 1)[0]), first_row=constant(0))


def own_part(node: Node, time: int) -> tuple[slice, ...]:
    """The part of a padded row that belongs to a sample of this length."""
    return tuple(map(slice, concrete(node.shape[1:], 1, time)))


def _cleared(node: Node, array: np.ndarray, times: list[int]) -> np.ndarray:
    if not any(map(has_time, node.shape)):
        return array
    cleared = np.zeros_like(array)
    for row, time in enumerate(times):
        cleared[row][own_part(node, time)] = array[row][own_part(node, time)]
    return cleared


def _first_real(stages: list[Stage]) -> list[Node]:
    """Where slopes can first be taken: at the inputs, or for tokens at their embeddings."""
    return [x.node for x in stages if x.node.dtype == FLOAT and all(source.dtype != FLOAT for source in x.sources)]


def _score(model: Model, data: Data) -> Node:
    """What saliency is the slope of: the winning logit, or else the sum of the first output."""
    if data.probabilities is None:
        return maths.sum_(maths.real(model.outputs[0]))
    return maths.sum_(maths.max_(data.probabilities.inputs[0], -1))
