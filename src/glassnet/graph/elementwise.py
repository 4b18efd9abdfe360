"""Primitives that act on each element alone, with NumPy's broadcasting, and the arithmetic built on them."""

import math
from collections.abc import Callable
from typing import Any

from glassnet.graph.node import BOOL, FLOAT, INT, Node, Type
from glassnet.graph.operator import Operator
from glassnet.graph.primitive import Gradient, Primitive, constant, scalar_of
from glassnet.graph.sizes import broadcast_shapes


class Elementwise(Primitive):
    """The result has the type of the last operand, unless `dtype` says otherwise."""

    def __init__(self, name: str, gradient: Gradient | None = None, dtype: str | None = None) -> None:
        def shape_rule(*operands: Node) -> Type:
            return Type(broadcast_shapes(*(x.shape for x in operands)), dtype or operands[-1].dtype)

        super().__init__(shape_rule, name)
        self.gradient_rule = gradient


def select(condition: Node, a: Any, b: Any) -> Node:
    return where(cast(condition, BOOL), *promoted(constant(a), constant(b), at_least=BOOL))


def _maximum_gradient(g: Node, y: Node, a: Node, b: Node) -> list[Node]:
    return [select(a < b, 0, g), select(a < b, g, 0)]  # a tie goes to the first


def _power_gradient(g: Node, y: Node, a: Node, b: Node) -> list[Node]:
    by_base = select(equal(b, constant(0.0)), 0, b * power(a, b - 1))
    by_exponent = select(equal(a, constant(0.0)), 0, y * log(a))
    return [g * by_base, g * by_exponent]


add = Elementwise("add", lambda g, y, a, b: [g, g])
subtract = Elementwise("subtract", lambda g, y, a, b: [g, -g])
multiply = Elementwise("multiply", lambda g, y, a, b: [g * b, g * a])
divide = Elementwise("divide", lambda g, y, a, b: [g / b, -g * y / b])
negative = Elementwise("negative", lambda g, y, x: [-g])
power = Elementwise("power", _power_gradient)
maximum = Elementwise("maximum", _maximum_gradient)
absolute = Elementwise("abs", lambda g, y, x: [select(x > 0, g, select(x < 0, -g, 0))])
relu = Elementwise("relu", lambda g, y, x: [select(y <= 0, 0, g)])
exp = Elementwise("exp", lambda g, y, x: [g * y])
log = Elementwise("log", lambda g, y, x: [g / x])
sqrt = Elementwise("sqrt", lambda g, y, x: [g * 0.5 / y])
sin: Elementwise = Elementwise("sin", lambda g, y, x: [g * cos(x)])
cos: Elementwise = Elementwise("cos", lambda g, y, x: [-g * sin(x)])
tanh = Elementwise("tanh", lambda g, y, x: [g * (1 - y * y)])
sigmoid = Elementwise("sigmoid", lambda g, y, x: [g * y * (1 - y)])
softplus = Elementwise("softplus", lambda g, y, x: [g * sigmoid(x)])
erf = Elementwise("erf", lambda g, y, x: [g * exp(-x * x) * (2 / math.sqrt(math.pi))])
where = Elementwise("where", lambda g, y, c, a, b: [None, select(c, g, 0), select(c, 0, g)])
identity = Elementwise("identity", lambda g, y, x: [g])
stop_gradient = Elementwise("stop_gradient")

less = Elementwise("less", dtype=BOOL)
less_equal = Elementwise("less_equal", dtype=BOOL)
equal = Elementwise("equal", dtype=BOOL)
floor_divide = Elementwise("floor_divide")  # of integers that are not negative
xor = Elementwise("xor")
shift_right = Elementwise("shift_right")  # fills with zeros, as for unsigned numbers

_casts = {dtype: Elementwise(f"to_{dtype}", dtype=dtype) for dtype in (FLOAT, INT, BOOL)}


@Primitive
def bounded(indices: Node, *, count: int, noun: str) -> Type:
    """The indices themselves, with the demand that they lie in 0 .. count - 1."""
    return indices.type


def cast(x: Node, dtype: str) -> Node:
    if x.dtype == dtype:
        return x
    if (value := scalar_of(x)) is not None:
        return constant({FLOAT: float, INT: int, BOOL: bool}[dtype](value))
    return _casts[dtype](x)


def promoted(*operands: Node, at_least: str = INT) -> list[Node]:
    found = [at_least] + [x.dtype for x in operands]
    dtype = FLOAT if FLOAT in found else INT if INT in found else BOOL
    return [cast(x, dtype) for x in operands]


def _binary(primitive: Primitive, at_least: str = INT) -> Callable[..., Node]:
    def definition(a: Node, b: Node) -> Node:
        return primitive(*promoted(a, b, at_least=at_least))

    definition.__name__ = primitive.name
    return definition


def negative_(x: Node) -> Node:
    return negative(*promoted(x))


# Gradient rules are written with Python's operators, so these few named operators live beside them.
for _definition in (
    *map(_binary, (add, subtract, multiply, less, less_equal)),
    _binary(divide, FLOAT),
    negative_,
):
    Operator(_definition)
