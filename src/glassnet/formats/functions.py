"""The functions of a model that runs without glassnet: `predict`, and for sequences `step` and `reset`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from glassnet.errors import ShapeError
from glassnet.graph.cell import Cell
from glassnet.graph.elementwise import cast
from glassnet.graph.loop import loop, parts, replay, scan
from glassnet.graph.node import FLOAT, INT, Node, Type, rewrite
from glassnet.graph.operator import Lowering, lower
from glassnet.graph.primitive import constant, input_, literal, param, parameter, placeholder
from glassnet.graph.program import Program, make_program, shortest_time
from glassnet.graph.sizes import TIME, Size, concrete
from glassnet.graph.structure import zeros
from glassnet.training.inference.stream import Stepwise
from glassnet.training.model import Model

LONGEST = 1024  # steps that `predict` has room for, unless the user says otherwise


@dataclass(frozen=True)
class Function:
    """A program for one sample. A model that draws random numbers takes a seed as its last input."""

    program: Program
    seeded: bool = False

    @property
    def timed(self) -> bool:
        return any(TIME in x.shape for x in self.program.inputs)

    @property
    def shortest(self) -> int:
        return shortest_time(self.program.outputs)


def functions_of(model: Model, outputs: Sequence[Node] | None = None) -> dict[str, Function]:
    """With `outputs`, there is only `predict`, which gives those nodes."""
    seed = placeholder(Type((), INT))
    with Lowering(key=seed, first_row=constant(0)).active() as context:
        values = lower(model.predictions if outputs is None else outputs)
        program = make_program(model.features + [seed] * bool(context.draws), values)
    predict = {"predict": Function(program, bool(context.draws))}
    if outputs is not None:
        return predict
    try:
        stepwise = Stepwise(model)
    except ShapeError:  # it needs its whole input at once
        return predict
    return predict | _stepping(stepwise) if stepwise.carried.before or predict["predict"].timed else predict


def _stepping(graph: Stepwise) -> dict[str, Function]:
    """The state lives in cells. All zeros means a new sequence, so zeroed memory needs no reset."""
    carried, seeded = graph.carried, bool(graph.context.draws)
    with Lowering().active():
        started = parameter(Cell(()))
        states = [parameter(Cell(concrete(x.shape, 1, 1))) for x in carried.before]
        inputs = [placeholder(Type(concrete(x.shape, 1, 1), x.dtype)) for x in graph.timed_inputs]
        seed = placeholder(Type((), INT))
        known = dict(zip(graph.timed_inputs, inputs)) | {
            x: cast(cell, x.dtype) for x, cell in zip(carried.before, states)
        }
        known |= {carried.fresh: started < 1, graph.context.key: seed, graph.context.first_row: constant(0)}
        values = rewrite([*graph.outputs, *carried.after], _for_one_step, known)
        outputs, after = values[: len(graph.outputs)], values[len(graph.outputs) :]
        updates = {cell: cast(x, FLOAT) for cell, x in zip(states, after)} | {started: constant(1.0)}
        cleared = {cell: zeros(cell.shape) for cell in updates}
        return {
            "step": Function(make_program(inputs + [seed] * seeded, outputs, updates), seeded),
            "reset": Function(make_program([], [], cleared)),
        }


def _for_one_step(node: Node, inputs: list[Node]) -> Node:
    """The same primitive, with a batch and a length of 1."""
    if node.op is scan:
        initial, xs, _ = parts(inputs, node.attrs)
        return loop(replay(node, inputs, _for_one_step), initial, xs, node.attrs["reverse"])
    if node.op in (input_, literal, param):
        return node
    return node.op.build(inputs, {name: _fixed(value) for name, value in node.attrs.items()})


def _fixed(value: Any) -> Any:
    if isinstance(value, Size):
        return value.at(1, 1)
    return tuple(map(_fixed, value)) if type(value) is tuple else value


def programs(functions: Mapping[str, Function], prefix: str = "") -> dict[str, Program]:
    return {prefix + name: function.program for name, function in functions.items()}
