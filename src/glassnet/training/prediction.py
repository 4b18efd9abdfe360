"""Running a model's outputs on data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from glassnet.graph.node import Node
from glassnet.graph.operator import Lowering, lower
from glassnet.graph.program import by_rows
from glassnet.graph.sizes import concrete, has_time
from glassnet.training import feeding
from glassnet.training.computation import BULK, Computation
from glassnet.training.samples import Batch

if TYPE_CHECKING:
    from glassnet.training.model import Model


class Predictor:
    def __init__(self, model: Model, training: bool) -> None:
        self.model = model
        with Lowering(training).active() as context:
            self.computation = plan = Computation(model.engine, context, lower(model.predictions))
        # A call on one small array takes a microsecond or two, so the common case has a short way.
        plain = plan.separable and not (plan.timed or plan.checks) and plan.inputs == model.features[:1]
        plain = plain and model.single_output and len(model.features) == 1
        self.sample_shape = model.features[0].shape[1:] if plain else None
        self.dtype = np.dtype(model.features[0].dtype)
        self.direct: dict[bool, Any] = {}

    def predict(self, x: Any) -> Any:
        if type(x) is np.ndarray and x.dtype == self.dtype and x.shape[1:] == self.sample_shape and x.ndim:
            rows = len(x)
            if 0 < rows <= 8 * BULK and x.flags.num & 0x101 == 0x101:  # C-contiguous and aligned
                if (run := self.direct.get(rows > 1)) is None:
                    run = self.direct[rows > 1] = self.computation.executable(False, BULK if rows > 1 else 1, 1)[0].run
                return run((x,), rows)[0]
        samples = feeding.features(self.model, x)
        pieces = self.computation.over(samples, at_once=not self.computation.separable)
        outputs = [joined(node, pieces, place, samples.listed) for place, node in enumerate(self.model.predictions)]
        return outputs[0] if self.model.single_output else outputs


def joined(node: Node, pieces: Sequence[tuple[Batch, Sequence[np.ndarray]]], place: int, listed: bool) -> Any:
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
