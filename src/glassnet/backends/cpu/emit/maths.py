"""The elementwise primitives, on vectors and with no call to a library. Each is within a few ulp."""

import functools
import math
import operator
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from glassnet.backends.cpu.emit.ir import Value, larger, select, smaller

LN2_HIGH = 0.693359375  # has so few bits that its small multiples are exact
PI = Fraction("3.141592653589793238462643383279502884197169399375105820974944592307816406")
ROUNDER = 1.5 * 2**23  # adding it leaves a float's nearest integer in the low bits


@functools.cache
def _fitted(function: Callable[[float], float], low: float, high: float, terms: int) -> list[float]:
    """The polynomial through the function's values at Chebyshev's points, which is close to the best one."""
    points = (low + high + (high - low) * np.cos(np.pi * (np.arange(terms) + 0.5) / terms)) / 2
    return np.linalg.solve(np.vander(points), [function(x) for x in points]).tolist()


def _polynomial(x: Value, coefficients: list[float]) -> Value:
    return functools.reduce(lambda total, c: x.intrinsic("fmuladd", total, c), coefficients)  # type: ignore[arg-type, return-value]


def _exp_tail(r: float) -> float:
    return sum(r**k / math.factorial(k + 2) for k in range(12))


def _exp_parts(x: Value, bias: int) -> tuple[Value, Value]:
    """With x = n ln 2 + r: 2**(n + bias), and exp(r) - 1."""
    rounder = ROUNDER + 127 + bias
    shifted = x.intrinsic("fmuladd", 1 / math.log(2), rounder)
    n = shifted - rounder
    r = n.intrinsic("fmuladd", LN2_HIGH - math.log(2), n.intrinsic("fmuladd", -LN2_HIGH, x))
    scale = (shifted.cast("bitcast", "i32") << 23).cast("bitcast", "float")
    return scale, (r * r).intrinsic("fmuladd", _polynomial(r, _fitted(_exp_tail, -0.35, 0.35, 5)), r)


def exp(x: Value) -> Value:
    half, rest = _exp_parts(smaller(89.0, larger(-87.5, x)), -1)  # halved, as 2**128 is no float
    return rest.intrinsic("fmuladd", 2.0, 2.0) * half


def tanh(x: Value) -> Value:
    scale, rest = _exp_parts(smaller(20.0, larger(-20.0, x + x)), 0)
    above_one = scale.intrinsic("fmuladd", rest, scale - 1.0)
    return above_one / (above_one + 2.0)


def _atanh_tail(z: float) -> float:
    return sum(2 * z**k / (2 * k + 3) for k in range(30))


def _log1p(u: Value, reach: float, terms: int) -> Value:
    """log(1 + u) = 2 atanh(s), where s = u / (2 + u), and s * s is at most `reach`."""
    s = u / (u + 2.0)
    return (s * s * s).intrinsic("fmuladd", _polynomial(s * s, _fitted(_atanh_tail, 0, reach, terms)), s + s)


def log(x: Value, kind: str = "float") -> Value:
    lowest = int(np.float32(math.sqrt(0.5)).view(np.int32))
    denormal = x < 2.0**-126  # exported code meets them, as it leaves the caller's mode alone
    bits = select(denormal, x * 2.0**24, x).cast("bitcast", "i32") + (0x3F800000 - lowest)
    mantissa = ((bits & 0x7FFFFF) + lowest).cast("bitcast", "float").to(kind)
    exponent = (bits >> 23) - select(denormal, 127 + 24, x.code.constant(127, "i32"))
    y = exponent.to(kind).intrinsic("fmuladd", math.log(2), _log1p(mantissa - 1.0, 0.03, 3 if kind == "float" else 5))
    y = select(x < math.inf, y, x.to(kind))
    return select(x <= 0.0, select(x < 0.0, math.nan, x.code.constant(-math.inf, kind)), y)


def softplus(x: Value) -> Value:
    return larger(0.0, x) + _log1p(exp(-abs(x)), 1 / 9, 4)


def power(a: Value, b: Value) -> Value:
    wide = log(abs(a), "double") * b.to("double")  # an error here is multiplied by its size
    high = wide.to("float")
    y = exp(high) * select(abs(high) < 100.0, (wide - high.to("double")).to("float") + 1.0, 1.0)
    whole = smaller(2.0**24, abs(b)).to("i32")
    is_whole = (abs(b) >= 2.0**24) | whole.to("float").compare("==", abs(b))
    y = select(is_whole & (whole & 1).to("i1"), y.intrinsic("copysign", a), y)
    y = select((a < 0.0) & (a > -math.inf), select(is_whole, y, math.nan), y)
    ones = abs(a).compare("==", 1.0) & abs(b).compare("==", math.inf)
    return select(b.compare("==", 0.0) | a.compare("==", 1.0) | ones, 1.0, y)


def _sine_ratio(z: float) -> float:
    return math.sin(math.pi * math.sqrt(z)) / math.sqrt(z)


def _sine(x: Value, phase: float) -> Value:
    """sin(x + phase * pi). 1 / pi is taken 28 bits at a time, so that x / pi is exact modulo 2 for any float."""

    def modulo_two(t: Value) -> Value:
        shift = t.code.constant(2.0**53, "double").intrinsic("copysign", t)  # at this size, doubles are even
        return select(abs(t) < 2.0**53, t - ((t + shift) - shift), 0.0)

    wide = x.to("double")
    chunks = [math.floor(2 ** (28 * k) / PI) % 2**28 / 2 ** (28 * k) for k in range(1, 8)]
    t = modulo_two(sum((modulo_two(wide * chunk) for chunk in chunks), x.code.constant(phase, "double")))
    t = select(abs(t) > 0.5, t.code.constant(1.0, "double").intrinsic("copysign", t) - t, t)
    y = t * _polynomial(t * t, _fitted(_sine_ratio, 0, 0.25, 6))
    return select(abs(x) < math.inf, y.to("float"), math.nan)


def _erf_ratio(z: float) -> float:
    return math.erf(math.sqrt(z)) / math.sqrt(z)


def _log_erfc(x: float) -> float:
    return math.log(math.erfc(x + 1))


def erf(x: Value) -> Value:
    near = x * _polynomial(x * x, _fitted(_erf_ratio, 0, 1, 7))
    far = 1.0 - exp(_polynomial(smaller(4.0, abs(x)) - 1.0, _fitted(_log_erfc, 0, 3, 10)))
    return select(abs(x) < 1.0, near, far.intrinsic("copysign", x))


def maximum(a: Value, b: Value) -> Value:
    return select(a.compare("!=", a), a, larger(a, b)) if a.kind == "float" else larger(a, b)


OPERATIONS: dict[str, Callable[..., Value]] = {
    **{function.__name__: function for function in (exp, tanh, log, softplus, power, erf, maximum, abs)},
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "less": operator.lt,
    "less_equal": operator.le,
    "xor": operator.xor,
    "shift_right": operator.rshift,
    "where": select,
    "equal": lambda a, b: a.compare("==", b),
    "floor_divide": lambda a, b: select(a < 0, a - b + 1, a) // larger(b, 1),  # spare lanes must not trap
    "clamp": lambda index, last: larger(0, smaller(last, index)),
    "relu": lambda x: larger(0.0, x),
    "sigmoid": lambda x: 1.0 / (exp(-x) + 1.0),
    "sqrt": lambda x: x.intrinsic("sqrt"),
    "sin": lambda x: _sine(x, 0),
    "cos": lambda x: _sine(x, 0.5),
    "to_float32": lambda x: x.to("float"),
    "to_int32": lambda x: x.to("i32"),
    "to_bool": lambda x: x.to("i1"),
}
