"""Running a sequence model one step at a time."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from glassnet.backends.array import check_inputs
from glassnet.errors import DataError, ShapeError
from glassnet.graph.carry import carry_state, check_streamable
from glassnet.graph.node import Type
from glassnet.graph.operator import Lowering, lower
from glassnet.graph.primitive import placeholder
from glassnet.graph.program import by_rows
from glassnet.graph.sizes import BATCH, TIME, concrete
from glassnet.training.computation import Computation, of_one_step, room_for
from glassnet.training.inference.gate import Gate
from glassnet.training.samples import Batch, Samples

if TYPE_CHECKING:
    from glassnet.training.model import Model

_CONTINUE = np.array(False)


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
            inputs = [*graph.timed_inputs, graph.carried.fresh, *graph.carried.before]
            outputs = [*graph.outputs, *graph.carried.after]
            return graph, Computation(model.engine, graph.context, outputs, leading=inputs)

        self.graph, self.computation = graph, computation = model.cached("stream", make)
        self.single_output = model.single_output
        self.names = {x: model.name_of(feature) for x, feature in zip(graph.inputs, model.features)}
        self.newest = [(slice(None),) * y.shape.index(TIME) + (0,) if TIME in y.shape else ... for y in graph.outputs]
        self.draws = itertools.count()
        self.gate = Gate(graph.timed_inputs, computation.checks)
        self.plain = len(graph.inputs) == 1 and self.single_output and not graph.context.draws
        self.plain &= all(map(by_rows, computation.outputs))
        self.rows = 0
        self.reset()

    def reset(self) -> None:
        """Start new sequences."""
        self.states: Sequence[np.ndarray] | None = None
        self.shape: tuple[int, ...] | None = None  # of a step that has passed the checks, and so takes the short way

    def __call__(self, x: Any, *more: Any) -> Any:
        known = type(x) is np.ndarray and x.shape == self.shape and not more
        if known and (array := self.gate.admit(x)) is not None:
            y, *self.states = self._run((array[:, None], _CONTINUE, *self.states), len(x), 1)  # type: ignore[misc]
            return y[self.newest[0]]
        return self._checked_step((x, *more))

    def _checked_step(self, xs: Sequence[Any]) -> Any:
        graph, carried, computation = self.graph, self.graph.carried, self.computation
        if len(xs) != len(graph.inputs):
            raise DataError(f"expected one array for each of {len(graph.inputs)} inputs, got {len(xs)}")
        step = Samples(dict(zip(graph.inputs, xs)), self.names).take()
        if self.states and step.rows != self.rows:
            raise DataError(f"the stream holds {self.rows} sequences, got {step.rows}; call reset() to start others")
        states = self.states or [np.zeros(concrete(x.shape, step.rows, 1), x.dtype) for x in carried.before]
        timed = [
            step.arrays[x] if x is y else step.arrays[x][:, None] for x, y in zip(graph.inputs, graph.timed_inputs)
        ]
        arrays = dict(zip(computation.leading, [*timed, np.array(self.states is None), *states]))
        check_inputs(computation.checks, arrays, step.rows)
        results = computation.run(Batch(arrays, step.rows, 1), room_for(step.rows), next(self.draws))
        results = of_one_step(computation.outputs, results)
        self.states, self.rows = results[len(graph.outputs) :], step.rows
        if self.plain and type(xs[0]) is np.ndarray and self.gate.fits(xs[0][:, None]):
            self.shape, self._run = xs[0].shape, computation.executable(False, room_for(step.rows), 1).run
        outputs = [y[newest] for y, newest in zip(results, self.newest)]
        return outputs[0] if self.single_output else outputs
