"""Every gradient rule against finite differences, and the checker against wrong rules."""

import numpy as np
import pytest

import glassnet as gn
from glassnet.graph import elementwise
from glassnet.graph.primitive import Primitive

generator = np.random.default_rng(0)
A, B = generator.uniform(0.3, 1.7, (2, 3, 4, 5)) * generator.choice([-1, 1], (2, 3, 4, 5))
ROWS = np.array([2, 0, 2])


def scalar(f):
    """`f`, weighted unevenly so that a misplaced gradient shows."""

    def total(*args):
        y = f(*args)
        return gn.sum(y * np.cos(np.arange(np.prod(y.shape))).reshape(y.shape))

    return total


def slope(f):
    """The gradient of `f`, which is how the primitives that only gradients use are reached."""
    return lambda a, b: gn.grad(scalar(lambda x: gn.sin(f(x, b))))(a)


def recurrence(a, b, reverse=False):
    def step(state, x):
        h, count = state
        h = gn.tanh(h @ b[0].T @ b[1] * 0.2 + x)
        return (h, count + 1), h * b[2, 0]

    (h, _), ys = gn.scan(step, (b[:, 0], 0), a, reverse)
    return ys + h[:, None]


FUNCTIONS = {
    "add": lambda a, b: a + b[0],
    "subtract": lambda a, b: a[:, :1] - b,
    "multiply": lambda a, b: a * b[..., :1],
    "divide": lambda a, b: a / b[0, 0],
    "negative": lambda a, b: -a,
    "power": lambda a, b: gn.abs(a) ** b,
    "maximum": gn.maximum,
    "abs": lambda a, b: abs(a),
    **{name: lambda a, b, name=name: getattr(gn, name)(a) for name in ["relu", "exp", "sin", "cos", "tanh", "erf"]},
    "sigmoid": lambda a, b: gn.sigmoid(a),
    "softplus": lambda a, b: gn.softplus(a),
    "log": lambda a, b: gn.log(a * a),
    "sqrt": lambda a, b: gn.sqrt(a * a + 1),
    "where": lambda a, b: gn.where(a > 0, a, b[0]),
    "identity": slope(lambda a, b: a * b),
    "reshape": lambda a, b: a.reshape(6, 10),
    "transpose": lambda a, b: gn.transpose(a, (1, 2, 0)),
    "broadcast": lambda a, b: gn.broadcast_to(a[:, :1], (2, 3, 4, 5)),
    "slice": lambda a, b: a[::-2, 1:, 1::3] + a[:2, :3, :2] + a[:2, :3, 2:4] + a[:2, :3, 1:3],
    "assemble": lambda a, b: gn.pad(gn.concatenate([a, b[:, :2]], 1), 1, 0.5),
    "unfold": lambda a, b: gn.conv2d(a[None], b[None, :, :2, :2], stride=(1, 2), padding=1, dilation=2),
    "fold": slope(lambda a, b: gn.conv1d(a, b.T[:2, :1, :2] * gn.sum(b[0], 0)[:, None], stride=2)),
    "gather": lambda a, b: a[ROWS, ROWS + 1],
    "scatter_add": slope(lambda a, b: a[ROWS] * b),
    "reduce_sum": lambda a, b: gn.sum(a, (0, 2)),
    "reduce_max": lambda a, b: gn.max(a, (0, 2)),
    "contract": lambda a, b: a @ gn.transpose(b, (0, 2, 1)),
    "scan": recurrence,
}


def check(f):
    return gn.check_gradients(lambda pair: scalar(f)(*pair), (A, B), samples=12)


def test_no_rule_is_left_out():
    assert set(FUNCTIONS) == {name for name, op in Primitive.all.items() if op.gradient_rule}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_rule_passes_and_fails_once_spoilt(name, monkeypatch):
    assert check(FUNCTIONS[name]) < 1e-6
    right = Primitive.all[name].gradient_rule

    def wrong(*args, **attrs):
        return [None if term is None else term * 1.01 for term in right(*args, **attrs)]

    monkeypatch.setattr(Primitive.all[name], "gradient_rule", wrong)
    with pytest.raises(AssertionError, match="finite differences give"):
        check(FUNCTIONS[name])


def test_the_checker_fails_on_a_nan_gradient(monkeypatch):
    monkeypatch.setattr(elementwise.tanh, "gradient_rule", lambda g, y, x: [g * np.nan])
    with pytest.raises(AssertionError, match="the gradient is nan"):
        check(FUNCTIONS["tanh"])


@pytest.mark.parametrize(
    "f",
    [
        lambda a, b: recurrence(a, b, reverse=True),
        slope(recurrence),
        slope(lambda a, b: recurrence(gn.sin(recurrence(a, b)), b, reverse=True)),
        lambda a, b: gn.scan(lambda h, x: gn.scan(lambda s, y: (s * y, s + b[0, 0, 0]), h, x), b[:, 0, 0], a)[1],
        lambda a, b: gn.scan(lambda h, x: (h, b[0][x]), 0.0, np.array([[1, 3, 1]]))[1],
        lambda a, b: gn.scan(lambda pair, x: ((pair[1], x), pair[0]), (b[:, 0], b[:, 1]), a)[1],
        lambda a, b: gn.scan(lambda h, x: (h * x, None), b[:, 0], a)[0],
        lambda a, b: gn.scan(lambda h, x: (h, gn.dropout(x, 0.5, training=True) * h), b[:, 0], a)[1],
        lambda a, b: gn.scan(lambda h, x: (b[:, 1], b[:, 2] * 1), b[:, 0], a)[1],
    ],
    ids=["reversed", "second", "two second", "nested", "look-up", "delay", "final only", "random", "captured only"],
)
def test_scans(f):
    assert check(f) < 1e-6


@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (gn.relu, [0.0], [0]),
        (gn.abs, [0.0], [0]),
        (lambda x: x**0, [0.0, 2.0], [0, 0]),
        (lambda x: 0.0**x, [2.0], [0]),
        (lambda x: x**5, [-1.0, 0.0], [5, 0]),
        (lambda x: gn.maximum(x[0], x[1]), [1.0, 1.0], [1, 0]),
        (lambda x: gn.minimum(x[0], x[1]), [1.0, 1.0], [1, 0]),
        (gn.max, [[1.0, 2.0], [2.0, 2.0]], [[0, 1], [0, 0]]),
        (lambda x: x * gn.stop_gradient(x), [3.0], [3]),
        (lambda x: gn.astype(x, int) * 1.0, [2.5], [0]),
        (lambda x: 1.0, [2.5], [0]),
    ],
)
def test_where_finite_differences_cannot_tell(f, x, expected):
    np.testing.assert_array_equal(gn.grad(lambda x: gn.sum(f(x)))(np.array(x)), expected)


def test_a_value_that_is_also_captured_counts_as_fixed():
    def outer(x):
        return x * gn.grad(lambda y: x + y)(x)

    assert gn.grad(outer)(3.0) == 1


def test_gradients_are_nested_as_the_parameters():
    params = {"a": [np.ones(2), (np.arange(3),)], "unused": np.ones((2, 2)), "name": "kept"}
    value, found = gn.value_and_grad(lambda p, k: gn.sum(p["a"][0]) * k + gn.sum(p["a"][1][0] ** 2))(params, k=3)
    assert value == 11
    np.testing.assert_equal(found, {"a": [[3, 3], ([0, 2, 4],)], "unused": np.zeros((2, 2)), "name": "kept"})
