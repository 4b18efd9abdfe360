"""Operators that take a function: `scan`, and the gradient of a function."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

from glassnet.errors import GlassnetError, ShapeError
from glassnet.graph import autodiff, trees
from glassnet.graph.body import Body, trace
from glassnet.graph.elementwise import identity
from glassnet.graph.loop import Step, loop, parts
from glassnet.graph.node import FLOAT, Node, Type, topological
from glassnet.graph.operator import Operator, lower, lowering
from glassnet.graph.primitive import constant, input_, iota, param, results
from glassnet.graph.sizes import Dim
from glassnet.graph.structure import moved_first
from glassnet.nn.define import evaluate
from glassnet.nn.maths import astype
from glassnet.nn.noise import mixed
from glassnet.nn.shapes import broadcast_to


def over_time(step: Step, initial: Sequence[Node], xs: Sequence[Node], reverse: bool) -> list[Node]:
    """A loop over axis 1, for definitions: the final states, then the outputs with time back at axis 1."""
    outcome = results(loop(step, initial, [moved_first(x, 1) for x in xs], reverse))
    return outcome[: len(initial)] + [moved_first(ys, 1) for ys in outcome[len(initial) :]]


def _scan(operands: Sequence[Node], body: Body, carries: int, sequences: int, reverse: bool) -> list[Node]:
    context = lowering()
    initial, xs, captured = parts(operands, {"carries": carries, "sequences": sequences})

    def step(states: list[Node], elements: list[Node]) -> tuple[list[Node], list[Node]]:
        times = elements[sequences:]
        key = mixed(context.key) + times[0] if times else context.key
        with dataclasses.replace(context, key=key, updates={}).active() as inner:
            outputs = lower(body.outputs, dict(zip(body.inputs, states + elements[:sequences] + captured)))
        context.draws = inner.draws
        return outputs[:carries], outputs[carries:]

    if any(node.op.name == "batch_norm" for node in topological(body.outputs)):
        raise ShapeError("batch norm cannot keep statistics within a step; use LayerNorm there")
    draws = context.draws
    outcome = over_time(step, initial, xs, reverse)
    if context.draws == draws:
        return outcome
    # The step is random, so it is told its number, and each draws anew.
    return over_time(step, initial, [*xs, iota(size=xs[0].shape[1])[None]], reverse)


def _value_and_grad(operands: Sequence[Node], body: Body, count: int) -> list[Node]:
    sources = [identity(x) for x in operands[:count]]  # apart from any other use of the same nodes
    (value,) = lower(body.outputs, dict(zip(body.inputs, [*sources, *operands[count:]])))
    return [value, *autodiff.gradients(value, sources)]


_scan_operator, _gradient_operator = Operator(_scan), Operator(_value_and_grad)


def _applied(op: Operator, leaves: list[Any], operands: list[Node], *attrs: Any) -> list[Any]:
    outcome = op(operands, *attrs)
    symbolic = any(isinstance(x, Node) for x in leaves) or any(x.op in (input_, param) for x in topological(operands))
    return outcome if symbolic else evaluate(outcome)


def scan(step: Callable[[Any, Any], tuple[Any, Any]], initial: Any, xs: Any, reverse: bool = False) -> tuple[Any, Any]:
    """Repeat `step(state, x) -> (state, y)` along axis 1 of `xs`, and return `(final state, ys)`.

    State, `xs` and `y` may each be nested in lists, tuples or dicts, and `y` may be None. An initial state that
    does not begin with the batch's size is repeated for every sample, so 0.0 is one number for each.

    >>> import numpy as np
    >>> scan(lambda total, x: (total + x, total + x), 0.0, np.array([[1.0, 2.0, 3.0]]))[1]
    array([[1., 3., 6.]], dtype=float32)
    """
    (first, state_structure), (given, xs_structure) = trees.flatten(initial), trees.flatten(xs)
    sequences = [constant(x) for x in given]
    if not sequences or any(x.ndim < 2 or x.shape[:2] != sequences[0].shape[:2] for x in sequences):
        shapes = [x.shape for x in sequences]
        raise ShapeError(f"scan: expected sequences that all begin with one (batch, time), got shapes {shapes}")
    batch = sequences[0].shape[0]
    states = [batched(constant(x), batch) for x in first]
    y_structure: list[trees.Structure] = []

    def function(arguments: list[Node]) -> list[Node]:
        state = trees.unflatten(state_structure, arguments[: len(states)])
        outcome = step(state, trees.unflatten(xs_structure, arguments[len(states) :]))
        if not isinstance(outcome, tuple | list) or len(outcome) != 2:
            raise GlassnetError(f"scan: expected the step to return (state, y), got {outcome!r}")
        if (returned := trees.leaves_like(state_structure, outcome[0])) is None:
            raise ShapeError(f"scan: expected the step to return a state nested as {state}, got {outcome[0]}")
        following = [constant(x) for x in returned]
        ys, structure = trees.flatten(outcome[1])
        y_structure.append(structure)
        if [x.type for x in following] != [x.type for x in states]:
            raise ShapeError(
                f"scan: the step must keep the state's shape and type, but turns {states} into {following}; "
                "give an initial state that matches"
            )
        if any(constant(y).shape[:1] != (batch,) for y in ys):
            raise ShapeError(f"scan: expected outputs that begin with the batch axis, got {ys}")
        return following + [constant(y) for y in ys]

    types = [x.type for x in states] + [Type((batch, *x.shape[2:]), x.dtype) for x in sequences]
    body, captured = trace(function, types)
    outcome = _applied(
        _scan_operator,
        first + given,
        states + sequences + captured,
        body,
        len(states),
        len(sequences),
        bool(reverse),
    )
    return trees.unflatten(state_structure, outcome), trees.unflatten(y_structure[0], outcome[len(states) :])


def batched(state: Node, batch: Dim) -> Node:
    """A state for every sample, from one that may serve them all."""
    if state.shape[:1] == (batch,):
        return state
    shape = state.shape[1:] if state.ndim > 1 and state.shape[0] == 1 else state.shape
    return broadcast_to(state, (batch, *shape))


def value_and_grad(f: Callable[..., Any]) -> Callable[..., tuple[Any, Any]]:
    """A function that gives `f`'s scalar value, and its gradient for the first argument, nested as that is.

    >>> value_and_grad(lambda x: x * x)(3.0)
    (array(9., dtype=float32), array(6., dtype=float32))
    """

    @functools.wraps(f)
    def differentiated(first: Any, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
        leaves, structure = trees.flatten(first)
        if not leaves:
            raise GlassnetError(
                f"expected an array, or a list, tuple or dict of them, to differentiate by, got {first!r}"
            )
        sources = [astype(constant(x), FLOAT) for x in leaves]

        def function(arguments: list[Node]) -> list[Node]:
            value = f(trees.unflatten(structure, arguments), *args, **kwargs)
            if isinstance(value, tuple | list | dict | None) or constant(value).shape:
                raise ShapeError(f"a gradient needs a scalar, got {value!r}; reduce it with gn.mean or gn.sum")
            return [astype(constant(value), FLOAT)]

        body, captured = trace(function, [x.type for x in sources])
        value, *found = _applied(_gradient_operator, leaves, sources + captured, body, len(sources))
        return value, trees.unflatten(structure, found)

    return differentiated


def grad(f: Callable[..., Any]) -> Callable[..., Any]:
    """A function that gives the gradient of `f` for its first argument."""
    both = value_and_grad(f)
    return functools.wraps(f)(lambda *args, **kwargs: both(*args, **kwargs)[1])
