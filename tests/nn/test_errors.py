"""A mistake is reported where it is made, with what was expected and what came."""

import re

import numpy as np
import pytest

import glassnet as gn

flat, images, steps = gn.Input(6), gn.Input((3, 8, 8)), gn.Input((None, 4))
tokens = gn.Input((None,), dtype=int)


def twice(layer, first, second):
    layer(first)
    layer(second)


MISTAKES = [
    (lambda: gn.Input((3, None)), "only the first size may be None"),
    (lambda: gn.Input((-1, 3)), "whole number of at least 1, got -1"),
    (lambda: gn.Input(3, dtype="text"), "dtype must be"),
    (lambda: gn.Dense(2.5), "n must be a whole number of at least 1, got 2.5"),
    (lambda: gn.Dense(2, name=""), "a name must be a string"),
    (lambda: gn.Dense(2, name="head")(tokens), "head: expected a fixed number of features"),
    (lambda: twice(gn.Dense(2), flat, steps), "a layer keeps the input size of its first call"),
    (lambda: gn.Conv1d(2, 3)(flat), "got (batch, 6); x[..., None] gives a flat signal one feature"),
    (lambda: gn.Conv2d(2, 3)(images[:, 0]), "x[:, None] adds one channel"),
    (lambda: gn.Conv2d(2, 9)(images), "a window of 9 does not fit in axis 2"),
    (lambda: gn.Conv2d(2, 3, padding="full"), "got 'full'"),
    (lambda: gn.Conv2d(2, 3, stride=0), "stride must be a whole number"),
    (lambda: gn.Conv2d(2, (3, 3, 3)), "one for each of 2 axes"),
    (lambda: gn.conv2d(images, np.ones((3, 4, 3, 3))), "needs a weight of shape (filters, 3, height, width)"),
    (lambda: gn.max_pool2d(images, 2, padding=2), "leaves windows with no cell"),
    (lambda: flat + steps, "shapes (batch, 6) and (batch, time, 4) do not broadcast"),
    (lambda: flat @ np.ones((5, 2)), "cannot multiply (batch, 6) by (5, 2)"),
    (lambda: gn.reshape(flat, (2, 3)), "must count the batch"),
    (lambda: gn.reshape(flat, (-1, 4)), "must count the batch"),
    (lambda: gn.transpose(images, (1, 2, 0)), "each of the 4 axes"),
    (lambda: gn.transpose(images, 1), "each of the 4 axes"),
    (lambda: gn.concatenate([flat, flat]), "axis 0 is the batch"),
    (lambda: gn.concatenate([images, images[:, :, 1:]], 1), "differ only in axis 1"),
    (lambda: gn.concatenate([], 1), "at least one operand"),
    (lambda: gn.concatenate(flat, flat), "expected a list"),
    (lambda: gn.stack([flat, flat[:, :2]], 1), "(batch, 6) and (batch, 2)"),
    (lambda: gn.sum(flat, 2), "expected an axis from -2 to 1, counting the batch, got 2"),
    (lambda: gn.mean(flat, (1, -1)), "each axis once"),
    (lambda: gn.flip(flat), "name the axes"),
    (lambda: gn.pad(flat, 1), "(0, 0) for the batch"),
    (lambda: gn.pad(flat, [(0, 0), (1, 1)], "edge"), "value must be a number"),
    (lambda: flat[0], "begin the index with ':'"),
    (lambda: flat[:, 6], "picks nothing from an axis of size 6"),
    (lambda: flat[:, 0, 0], "too many entries"),
    (lambda: flat[:, 1.5], "expected an integer or a slice"),
    (lambda: flat[flat > 0], "gn.where"),
    (lambda: gn.dropout(flat, 1), "rate must be a number of at least 0 and below 1, got 1"),
    (lambda: gn.Embedding(5, 2)(flat), 'dtype="int32"'),
    (lambda: gn.one_hot([1, 5], 5), "got value 5"),
    (lambda: gn.GRU(3)(tokens), "pass tokens through Embedding or one_hot"),
    (lambda: gn.GRU(3)(steps, initial=flat), "initial state of shape (3,) or (batch, 3), got (batch, 6)"),
    (lambda: gn.LSTM(6)(steps, initial=flat), "initial state of 2 parts, got 1"),
    (lambda: gn.LSTM(6)(steps, initial=[flat] * 3), "initial state of 2 parts, got 3"),
    (lambda: gn.RNN(6, reverse=True, bidirectional=True), "only one of the two options"),
    (lambda: gn.scan(lambda h, x: h + x, np.zeros(4), steps), "return (state, y)"),
    (lambda: gn.scan(lambda h, x: (x, x), np.zeros(3), steps), "keep the state's shape and type"),
    (lambda: gn.scan(lambda h, x: ((h, h), x), 0.0, steps), "a state nested as"),
    (lambda: gn.scan(lambda h, x: (h, x), 0.0, (steps, flat)), "all begin with one (batch, time)"),
    (lambda: gn.scan(lambda h, x: (h, gn.BatchNorm()(x)), 0.0, steps), "use LayerNorm"),
    (lambda: gn.cross_entropy(np.ones((2, 3)), [0, 1, 2]), "need integer labels of shape (2,)"),
    (lambda: gn.cross_entropy(np.ones((2, 3)), [0.0, 1.0]), "expected integer labels"),
    (lambda: gn.mse(np.ones((2, 3)), np.ones(3)), "predictions' shape (2, 3), got (3,)"),
    (lambda: gn.mse([1], [1], reduction="sum"), "got 'sum'"),
    (lambda: gn.grad(lambda x: x)(np.ones(2)), "a gradient needs a scalar"),
    (lambda: gn.grad(lambda x: None)(np.ones(2)), "a gradient needs a scalar"),
    (lambda: gn.relu([]), "empty array"),
    (lambda: gn.relu([[1], [1, 2]]), "rows of one size"),
    (lambda: gn.relu([1j]), "expected real numbers"),
    (lambda: gn.relu(gn.Dense(2)), "got a Dense"),
    (lambda: gn.jit(gn.relu)(np.array([2**40])), "must fit in 32 bits"),
    (lambda: gn.relu(np.array([2**31], np.uint32)), "must fit in 32 bits"),
    (lambda: gn.jit(gn.relu, backend="gpu"), "got 'gpu'"),
    (lambda: gn.jit(lambda x: x + flat)(1.0), "given no value"),
    (lambda: gn.Adam(-1), "the learning rate must be a number of at least 0"),
    (lambda: gn.Adam(1e-3, 0.9), "betas must be two numbers"),
    (lambda: gn.SGD(gn.cosine(0.1)).update(1.0, 1.0), "give it steps="),
    (lambda: gn.SGD().update(flat, flat), "a Model has fit"),
]


@pytest.mark.parametrize(("mistake", "message"), MISTAKES)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(gn.GlassnetError, match=re.escape(message)):
        mistake()


@pytest.mark.parametrize(
    ("args", "options", "message"),
    [
        ((), {}, "missing a required argument: 'x'"),
        ((flat, 1, 2), {}, "too many positional"),
        ((flat,), {"dim": 1}, "unexpected keyword argument 'dim'"),
        ((flat, 1), {"axis": 1}, "multiple values"),
    ],
)
def test_a_wrong_call_shows_the_signature(args, options, message):
    with pytest.raises(TypeError, match=rf"softmax\(x, axis\): .*{message}"):
        gn.softmax(*args, **options)


def test_a_layer_that_refused_an_input_takes_another():
    layer = gn.Conv2d(2, 9)
    with pytest.raises(gn.ShapeError):
        layer(images)
    with pytest.raises(AttributeError, match="gets its weights when first called"):
        _ = layer.weight
    assert layer(gn.Input((1, 9, 9))).shape[1:] == (2, 1, 1)
