"""Checking a function's gradient against finite differences."""

from collections.abc import Callable
from typing import Any

import numpy as np

from glassnet.backends.array import Interpreter
from glassnet.graph import trees
from glassnet.graph.node import FLOAT, Type
from glassnet.graph.operator import Lowering, lower
from glassnet.graph.primitive import as_array, constant, placeholder
from glassnet.nn.control import value_and_grad

STEP = 1e-6


def check_gradients(
    f: Callable[..., Any], params: Any, *args: Any, tolerance: float = 1e-5, samples: int = 50
) -> float:
    """Compare the gradient of `f` for `params` with finite differences, in float64.

    Up to `samples` elements of each array are tried. Returns the worst error, relative to the gradient's size
    where that is above 1, and raises AssertionError if it is above `tolerance`.
    """
    leaves, structure = trees.flatten(params)
    given = {placeholder(Type(x.shape, FLOAT)): np.array(x, np.float64, order="C") for x in map(as_array, leaves)}
    value, found = value_and_grad(f)(trees.unflatten(structure, given), *args)
    with Lowering(key=constant(0), first_row=constant(0)).active():
        value, *gradients = lower([value, *trees.flatten(found)[0]])
    interpreter, generator = Interpreter(precision="float64"), np.random.default_rng(0)

    def slope(array: np.ndarray, flat: int) -> float:
        centre, sides = array.flat[flat], []
        for shift in (STEP, -STEP):
            array.flat[flat] = centre + shift
            sides.append(float(interpreter.evaluate([value], given)[0]))
        array.flat[flat] = centre
        return (sides[0] - sides[1]) / (2 * STEP)

    worst = 0.0
    for number, (array, gradient) in enumerate(zip(given.values(), interpreter.evaluate(gradients, given))):
        for flat in generator.permutation(array.size)[:samples]:
            numeric, exact = slope(array, flat), gradient.flat[flat]
            error = abs(numeric - exact) / max(1, abs(numeric))
            if not error <= tolerance:
                place = tuple(map(int, np.unravel_index(flat, array.shape)))
                raise AssertionError(
                    f"array {number} at {place}: the gradient is {exact:.8g}, but finite differences give {numeric:.8g}"
                )
            worst = max(worst, error)
    return worst
