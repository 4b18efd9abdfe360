"""Running a model's outputs on data."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from glassnet.graph.node import Node
from glassnet.graph.operator import Lowering, lower
from glassnet.graph.program import by_rows
from glassnet.graph.sizes import concrete, has_time
from glassnet.training import feeding
from glassnet.training.computation import Computation, Piece
from glassnet.training.inference.gate import Gate

if TYPE_CHECKING:
    from glassnet.training.model import Model

MOST_SHAPES = 1024


class Predictor:
    """A call on one small array takes a microsecond or two, so a shape that has passed the checks is remembered."""

    def __init__(self, model: Model, training: bool) -> None:
        with Lowering(training).active() as context:
            self.computation = Computation(model.engine, context, lower(model.predictions), leading=model.features)
        self.gate = Gate(self.computation.inputs, self.computation.checks)
        self.known: dict[tuple[int, ...], tuple[Callable[..., Sequence[np.ndarray]], int, int]] = {}
        self.draws = itertools.count()

    def predict(self, model: Model, x: Any) -> Any:
        if type(x) is np.ndarray and (known := self.known.get(x.shape)) and (array := self.gate.admit(x)) is not None:
            run, rows, time = known
            results = run((array,), rows, time)
            return results[0] if model.single_output else list(results)

        computation, samples = self.computation, feeding.features(model, x)
        computation.usual_time = computation.usual_time or samples.time
        pieces = list(computation.pieces(samples, at_once=not computation.separable, draw=next(self.draws)))
        if computation.separable and len(pieces) == len(computation.inputs) == 1 and self.gate.fits(x):
            rows, time = samples.rows, samples.time
            if len(self.known) == MOST_SHAPES:
                self.known = {}
            executable = computation.executable(False, computation.portions(rows, time)[0], computation.room(time))
            self.known[x.shape] = executable.run, rows, time
        outputs = [joined(node, pieces, place, samples.listed) for place, node in enumerate(model.predictions)]
        return outputs[0] if model.single_output else outputs


def joined(node: Node, pieces: Sequence[Piece], place: int, listed: bool) -> Any:
    """One output from all the calls: an array, or with `listed` each sample's own steps."""
    if not by_rows(node):
        return pieces[0][1][place][0, ...]
    if not listed or not any(map(has_time, node.shape)):
        return np.concatenate([arrays[place] for _, arrays in pieces]) if len(pieces) > 1 else pieces[0][1][place]
    return [
        row[tuple(map(slice, concrete(node.shape[1:], 1, length)))].copy()
        for batch, arrays in pieces
        for row, length in zip(arrays[place], [batch.time] * batch.rows if batch.lengths is None else batch.lengths)
    ]
