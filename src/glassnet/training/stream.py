"""Running a sequence model one step at a time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from glassnet.errors import DataError, ShapeError
from glassnet.graph.carry import carry_state, check_streamable
from glassnet.graph.node import Type
from glassnet.graph.operator import Lowering, lower
from glassnet.graph.primitive import placeholder
from glassnet.graph.sizes import BATCH, TIME, concrete
from glassnet.training.computation import Computation, room_for
from glassnet.training.samples import Batch, Samples

if TYPE_CHECKING:
    from glassnet.training.model import Model


class Stepwise:
    """A model's graph for a single step: `inputs` and `outputs` have no time axis, and the state is explicit."""

    def __init__(self, model: Model) -> None:
        timed = [x for x in model.features if TIME in x.shape] or [x for x in model.features if 1 < x.ndim < 4]
        if not timed:
            raise ShapeError("only a model of sequences can stream; give it an Input of shape (None, features)")
        with Lowering().active() as self.context:
            free = {x: placeholder(Type((BATCH, TIME, *x.shape[2:]), x.dtype)) for x in timed}
            try:
                outputs = lower(model.predictions, dict(free))
            except ShapeError as error:
                raise ShapeError(f"this model cannot stream, as it needs its whole input at once: {error}") from None
            check_streamable(outputs)
            self.carried = carry_state(outputs)
            self.inputs = [
                placeholder(Type((BATCH, *x.shape[2:]), x.dtype)) if x in free else x for x in model.features
            ]
            self.timed_inputs = [free.get(x, x) for x in model.features]
            self.outputs = self.carried.outputs


class Stream:
    """Call it with one step of each sequence, as (batch, features), for that step's output."""

    def __init__(self, model: Model) -> None:
        def make() -> tuple[Stepwise, Computation]:
            graph = Stepwise(model)
            return graph, Computation(model.engine, graph.context, [*graph.outputs, *graph.carried.after])

        self.graph, self.computation = model.cached("stream", make)
        self.single_output = model.single_output
        self.names = {x: model.name_of(feature) for x, feature in zip(self.graph.inputs, model.features)}
        self.states: Sequence[np.ndarray] | None = None

    def reset(self) -> None:
        """Start new sequences."""
        self.states = None

    def __call__(self, *xs: Any) -> Any:
        graph, carried = self.graph, self.graph.carried
        if len(xs) != len(graph.inputs):
            raise DataError(f"expected one array for each of {len(graph.inputs)} inputs, got {len(xs)}")
        step = Samples(dict(zip(graph.inputs, xs)), self.names).take()
        states = self.states or [np.zeros(concrete(x.shape, step.rows, 1), x.dtype) for x in carried.before]
        if states and len(states[0]) != step.rows:
            raise DataError(
                f"the stream holds {len(states[0])} sequences, got {step.rows}; call reset() to start others"
            )
        arrays = {
            timed: step.arrays[x] if timed is x else step.arrays[x][:, None]
            for x, timed in zip(graph.inputs, graph.timed_inputs)
        }
        arrays |= {carried.fresh: np.array(self.states is None), **dict(zip(carried.before, states))}
        results = self.computation.run(Batch(arrays, step.rows, 1), room_for(step.rows))
        self.states = results[len(graph.outputs) :]
        outputs = [
            y.squeeze(node.shape.index(TIME)) if TIME in node.shape else y for node, y in zip(graph.outputs, results)
        ]
        return outputs[0] if self.single_output else outputs
