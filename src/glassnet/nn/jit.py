"""Compiling a function of arrays, and checking a function's gradient."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from glassnet.backends import check_choice, compile_program
from glassnet.backends.array import Interpreter, check_inputs
from glassnet.graph import trees
from glassnet.graph.node import FLOAT, Node, Type
from glassnet.graph.operator import Lowering, lower
from glassnet.graph.primitive import constant, dtype_of, native, placeholder
from glassnet.graph.program import index_checks, make_program
from glassnet.nn.control import value_and_grad
from glassnet.nn.define import fresh_keys

MOST_SHAPES = 64  # compiled versions that one function keeps


def jit(f: Callable[..., Any], backend: str | None = None, threads: int | None = None) -> Callable[..., Any]:
    """`f`, compiled on its first call with each set of shapes.

    Arguments and results may be nested in lists, tuples and dicts. Arrays and numbers are the inputs; strings
    and None are fixed when it compiles.

    >>> jit(lambda x, y: x @ y)(np.ones(3), np.arange(3))
    array(3., dtype=float32)
    """
    check_choice(backend, threads)

    @functools.lru_cache(MOST_SHAPES)
    def compiled(structure: trees.Structure, types: tuple[Any, ...]) -> Callable[[list[np.ndarray]], Any]:
        inputs = [placeholder(Type(shape, dtype_of(np.empty(0, dtype)))) for shape, dtype in types]
        args, kwargs = trees.unflatten(structure, inputs)
        outputs, outer = trees.flatten(f(*args, **kwargs))
        with Lowering(first_row=constant(0)).active() as context:
            lowered = lower([constant(x) for x in outputs])
            checks = index_checks(lowered)
            program = make_program([*inputs, *[context.key] * bool(context.draws)], lowered)
        executable = compile_program(program, backend, threads)

        def run(arrays: list[np.ndarray]) -> Any:
            if checks:
                check_inputs(checks, dict(zip(inputs, arrays)))
            if context.draws:
                arrays.append(np.array([next(fresh_keys)], np.int32))
            return trees.unflatten(outer, [steps[0, ...] for steps in executable.run(tuple(arrays))])

        return run

    @functools.wraps(f)
    def call(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = trees.flatten((args, kwargs))
        if Node in map(type, leaves):
            return f(*args, **kwargs)
        arrays = list(map(native, leaves))
        return compiled(structure, tuple([(x.shape, x.dtype) for x in arrays]))(arrays)

    return call


def check_gradients(
    f: Callable[..., Any], params: Any, *args: Any, tolerance: float = 1e-5, samples: int = 50
) -> float:
    """Compare the gradient of `f` for `params` with finite differences, in float64.

    Up to `samples` elements of each array are tried. Returns the worst error, relative to the gradient's size
    where that is above 1, and raises AssertionError if it is above `tolerance`.
    """
    leaves, structure = trees.flatten(params)
    given = {placeholder(Type(np.shape(x), FLOAT)): np.array(x, np.float64) for x in leaves}
    value, found = value_and_grad(f)(trees.unflatten(structure, given), *args)
    with Lowering(key=constant(0), first_row=constant(0)).active():
        value, *gradients = lower([value, *trees.flatten(found)[0]])
    interpreter, generator = Interpreter(precision="float64"), np.random.default_rng(0)
    worst, step = 0.0, 1e-6
    for number, (array, gradient) in enumerate(zip(given.values(), interpreter.evaluate(gradients, given))):
        for flat in generator.permutation(array.size)[:samples]:
            centre, sides = array.flat[flat], []
            for shift in (step, -step, 0):
                array.flat[flat] = centre + shift
                sides += [float(interpreter.evaluate([value], given)[0])] if shift else []
            numeric, exact = (sides[0] - sides[1]) / (2 * step), gradient.flat[flat]
            error = abs(numeric - exact) / max(1, abs(numeric))
            if not error <= tolerance:
                place = tuple(map(int, np.unravel_index(flat, array.shape)))
                raise AssertionError(
                    f"array {number} at {place}: the gradient is {exact:.8g}, but finite differences give {numeric:.8g}"
                )
            worst = max(worst, error)
    return worst
