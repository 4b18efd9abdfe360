"""Small inputs that have broken other libraries, on every back end."""

import math

import numpy as np
import pytest

import glassnet as gn

close = np.testing.assert_allclose


@pytest.mark.parametrize("soft", [False, True])
def test_cross_entropy_of_extreme_logits(backend, soft):
    logits = np.array([[1e8, 1e8, -np.inf], [-431, 279, 427]])
    labels = np.eye(3)[[1, 0]] if soft else np.array([1, 0])

    def both(logits, labels):
        return gn.cross_entropy(logits, labels, reduction="none"), 2 * gn.grad(gn.cross_entropy)(logits, labels)

    losses, slopes = gn.jit(both, backend)(logits, labels)
    close(losses, [math.log(2), 858], 1e-6)
    close(slopes, [[0.5, -0.5, 0], [-1, 0, 1]], atol=1e-6)


@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [(gn.sigmoid, [-1662, 89, 3212, np.nan], [0, 1, 1, np.nan]), (gn.tanh, [-1e10, 1e10, np.nan], [-1, 1, np.nan])],
)
def test_saturation_in_the_body_and_the_tail_of_a_vector(backend, f, x, expected):
    x, expected = np.resize(x, 71), np.resize(expected, 71)
    y, slope = gn.jit(lambda x: (f(x), gn.grad(lambda x: gn.sum(f(x)))(x)), backend)(x)
    close(y, expected, atol=1e-30)
    close(slope, expected * 0, atol=1e-30)


def test_a_saturated_binary_loss_keeps_its_gradient(backend):
    f = gn.jit(gn.value_and_grad(gn.binary_cross_entropy), backend)
    loss, slope = f(np.array([20.0, -1000.0]), np.array([0.0, 1.0]))
    close(loss, 510, 1e-6)
    close(slope, [0.5, -0.5], 1e-6)


def test_the_first_maximum_of_a_pool_gets_the_gradient(backend):
    slope = gn.jit(gn.grad(lambda x: gn.sum(gn.max_pool2d(x, 2))), backend)(np.array([[[[1.0, 2.0], [2.0, 2.0]]]]))
    close(slope[0, 0], [[0, 1], [0, 0]])


def test_odd_padding_goes_after(backend):
    y = gn.jit(lambda x, w: gn.conv2d(x, w, 2, "same"), backend)(np.ones((1, 1, 4, 4)), np.ones((1, 1, 3, 3)))
    close(y[0, 0], [[9, 6], [6, 4]])


def test_squared_error_never_broadcasts(backend):
    assert gn.jit(gn.mse, backend)(np.array([[1], [2]]), np.array([0, 1])) == 1


def test_batch_norm_trains_with_a_last_batch_of_one(backend, normal):
    x, rows = gn.Input(3), normal(17, 3) * 5 + 10
    model = gn.Model(x, gn.Dense(1)(gn.BatchNorm()(x)), loss="mse", backend=backend)
    targets = rows[:, :1] / 5 - 2
    before = model.evaluate(rows, targets)["loss"]
    model.fit(rows, targets, epochs=200, batch_size=16, optimizer=gn.Adam(0.02), verbose=False)
    assert model.evaluate(rows, targets)["loss"] < min(before, targets.var() / 10)
