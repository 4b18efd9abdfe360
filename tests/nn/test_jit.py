"""Calling a compiled function."""

import itertools
from typing import NamedTuple

import numpy as np
import pytest

import glassnet as gn


class Pair(NamedTuple):
    first: np.ndarray
    second: np.ndarray


def test_arguments_and_results_nest(backend):
    def f(pair, table, *, scale):
        return {"pair": Pair(pair.second, pair.first * scale), "rest": [table["x"][0], None, "text", 2, {}]}

    compiled = gn.jit(f, backend)
    for scale in (3, 4):
        found = compiled(Pair(np.ones(2), np.arange(3)), {"x": [np.array(True)]}, scale=scale)
        np.testing.assert_equal(found, {"pair": ([0, 1, 2], [scale] * 2), "rest": [True, None, "text", 2, {}]})
        assert isinstance(found["pair"], Pair)


def test_it_compiles_once_for_each_signature():
    traced = []

    def f(table, double=False):
        traced.append(None)
        return (table["a"] - table["b"]) * (2 if double else 1)

    compiled, one, three = gn.jit(f, "numpy"), np.ones(2, np.float32), np.full(2, 3, np.float32)
    calls = [
        (({"a": three, "b": one},), [2, 2], 1),
        (({"a": one, "b": three},), [-2, -2], 1),
        (({"a": np.arange(4, dtype=np.float32)[::2], "b": np.ones(2)},), [-1, 1], 1),
        (({"b": one, "a": three},), [2, 2], 2),
        (({"b": one, "a": three[:1]},), [2, 2], 3),
        (({"b": one, "a": np.array([7], np.int32)},), [6, 6], 4),
        (({"a": three, "b": one}, True), [4, 4], 5),
        (({"a": three, "b": one}, False), [2, 2], 6),
        (({"a": three, "b": 2.0}, False), [1, 1], 7),
        (({"a": three, "b": 1.0}, False), [2, 2], 7),
        (({"a": three, "b": one},), [2, 2], 7),
    ]
    for args, expected, count in calls:
        np.testing.assert_array_equal(compiled(*args), expected)
        assert len(traced) == count


def test_a_call_that_resembles_the_last_is_not_mistaken_for_it():
    x = np.arange(4, dtype=np.float32).reshape(2, 2)
    unaligned = np.frombuffer(b"-" + x.tobytes(), np.float32, offset=1).reshape(2, 2)
    arrays = [x, x.T, x[0], x > 0, x.astype(int), x.astype(">f4"), unaligned, 1, 1.5, np.float32(2), np.int8(3)]
    trees = [*arrays, True, None, "a", "b", [], {}, [x], (x,), [x, x], (x, x), Pair(x, x), {"a": x}, {'"]\n': x}]
    echo, unaided = gn.jit(lambda tree: tree), lambda tree: gn.jit(lambda tree: tree, "numpy")(tree)
    for first, second in itertools.product(trees, repeat=2):
        echo(first)
        assert repr(echo(second)) == repr(unaided(second))


def test_results_are_the_caller_s_own(backend):
    f, x = gn.jit(lambda x: (x, x + 1), backend), np.zeros(3, np.float32)
    same, more = f(x)
    f(x + 5)
    same += 1
    np.testing.assert_array_equal([x, same, more], [[0] * 3, [1] * 3, [1] * 3])


def test_compiled_functions_compose():
    cube = gn.jit(lambda x: x**3)
    assert cube(2.0) == 8
    assert gn.jit(gn.grad(gn.grad(cube)))(2.0) == 12


def test_each_call_draws_anew():
    f = gn.jit(lambda x: gn.dropout(x, 0.5, training=True))
    assert (f(np.ones(99)) != f(np.ones(99))).any()


def test_a_parameter_is_read_at_each_call(backend):
    x, weight = gn.Input(1), gn.Param([2.0], name="w")
    model, f = gn.Model(x, x * weight), gn.jit(lambda y: y * weight, backend)
    assert f(1.0) == 2
    model.params["w"] = np.array([5.0])
    assert f(1.0) == 5


def test_indices_are_checked_at_each_call(backend):
    f = gn.jit(gn.cross_entropy, backend)
    np.testing.assert_allclose(f(np.zeros((1, 26)), np.array([25])), np.log(26), 1e-6)
    with pytest.raises(gn.DataError, match="got label 26"):
        f(np.zeros((1, 26)), np.array([26]))


def test_tokens_are_checked_within_a_scan():
    f = gn.jit(lambda tokens: gn.scan(lambda h, token: (h, gn.embedding(token, np.eye(3))), 0.0, tokens)[1])
    with pytest.raises(gn.DataError, match="got token -1"):
        f(np.array([[0, -1]]))


def test_layers_with_no_model_start_with_weights_of_their_own():
    first, second = gn.Dense(3), gn.Dense(3)
    assert gn.jit(lambda x: first(x) - second(x), backend="numpy")(np.ones(4)).all()
