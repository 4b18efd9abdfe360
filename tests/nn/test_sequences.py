"""Padding changes nothing, and a stream equals the whole sequence."""

import numpy as np
import pytest

import glassnet as gn

close = np.testing.assert_allclose
LENGTHS = (7, 12, 8, 9, 12)


def attention(x):
    return gn.softmax(x @ gn.transpose(gn.Dense(3)(x), (0, 2, 1))) @ x


def own_cell(x, reverse=False):
    mix = gn.Dense(3)
    final, ys = gn.scan(lambda h, step: (gn.tanh(mix(h) + step), h * step), np.ones(3), x, reverse)
    return ys + final[:, None]


NETWORKS = {
    "stacked cells": lambda x: gn.GRU(5, bidirectional=True)(gn.LSTM(4, learn_initial=True, norm=True)(x)),
    "last step": lambda x: gn.RNN(4)(x)[:, -1],
    "pooled": lambda x: gn.mean(x, 1) + gn.max(x, 1) * gn.sum(x, 1) + gn.argmax(x, 1),
    "softmax over time": lambda x: gn.softmax(x, 1),
    "attention": attention,
    "own cell": own_cell,
    "own cell reversed": lambda x: own_cell(x, reverse=True),
    "flip": lambda x: gn.flip(x, 1) * gn.sin(x),
    "differences": lambda x: x[:, 1:] * x[:, :-1],
    "ends": lambda x: x[:, -3:] * x[:, :3] + x[:, -2:-5:-1],
    "every other": lambda x: x[:, 1::2],
    "pad": lambda x: gn.pad(x, [(0, 0), (1, 2), (0, 1)], 0.5),
    "framed": lambda x: gn.concatenate([x[:, -1:], x, x[:, :2]], 1),
    "convolution": lambda x: gn.Conv1d(2, 2)(gn.Conv1d(4, 3, padding="same", dilation=2)(x)),
    "strided same": lambda x: gn.Conv1d(4, 4, stride=3, padding="same")(x),
    "max pool": lambda x: gn.max_pool1d(gn.max_pool1d(x, 3, 2, "same"), 2),
    "pooled convolution": lambda x: gn.max_pool1d(gn.relu(gn.Conv1d(4, 2)(x)), 3, 2, "same"),
    "average pool": lambda x: gn.avg_pool1d(gn.avg_pool1d(x, 3, 1, 1, count_padding=False), 2, padding="same"),
    "pool then cell": lambda x: gn.GRU(3, reverse=True)(gn.max_pool1d(x, 2))[:, 0],
    "merged": lambda x: gn.Dense(2)(x.reshape(-1, 3)).reshape(*x.shape[:2], 2),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_a_padded_batch_equals_its_sequences_one_by_one(name, normal):
    x = gn.Input((None, 3))
    y = NETWORKS[name](gn.Dense(3)(x))
    model = gn.Model(x, y, loss=gn.mean(gn.sum(gn.sin(y), tuple(range(1, y.ndim)))))
    xs = [normal(length, 3) for length in LENGTHS]
    outputs, loss, slopes = model.predict(xs), model.evaluate(xs)["loss"], model.gradients(xs)
    model.use("numpy")
    for found, one in zip(outputs, xs, strict=True):
        close(found, model.predict(one[None])[0], 1e-4, 2e-5)
    close(loss, np.mean([model.evaluate(one[None])["loss"] for one in xs]), 1e-4, 1e-4)
    alone = [model.gradients(one[None]) for one in xs]
    for weight, found in slopes.items():
        close(found, np.mean([one[weight] for one in alone], 0), 1e-3, 1e-4 * max(1, np.abs(found).max()))


@pytest.mark.parametrize("name", NETWORKS)
def test_a_saved_model_gives_the_same_results(name, normal, tmp_path):
    x, xs = gn.Input((None, 3)), [normal(length, 3) for length in LENGTHS]
    model = gn.Model(x, NETWORKS[name](x), backend="numpy")
    model.save(tmp_path / "model.safetensors")
    np.testing.assert_equal(gn.load(tmp_path / "model.safetensors", "numpy").predict(xs), model.predict(xs))


@pytest.mark.parametrize(
    "key", [slice(*span) for span in [(2, None, 3), (None, -2), (None, None, -2), (-2, 1, -1), (-4, -1, 2), (3, 0, -1)]]
)
def test_slices_along_time_are_numpy_s(key):
    x = gn.Input((None,))
    xs = [np.arange(length) for length in LENGTHS]
    for found, one in zip(gn.Model(x, x[:, key], backend="numpy").predict(xs), xs, strict=True):
        np.testing.assert_array_equal(found, one[key])


def test_batch_norm_leaves_padding_out_of_its_statistics(normal):
    x, xs = gn.Input((None, 3)), [normal(length, 3) + length for length in LENGTHS]
    found, flat = gn.Model(x, gn.BatchNorm()(x)).predict(xs, training=True), np.concatenate(xs)
    close(np.concatenate(found), (flat - flat.mean(0)) / flat.std(0), atol=1e-4)


def test_an_operator_that_cannot_honour_lengths_refuses_them(normal):
    x = gn.Input((None, 3))
    model = gn.Model(x, gn.sum(gn.flatten(gn.transpose(x, (0, 2, 1))), 1), backend="numpy")
    close(model.predict(np.ones((2, 4, 3))), 12)
    with pytest.raises(gn.ShapeError, match="flatten cannot take sequences of unequal length"):
        model.predict([normal(4, 3), normal(5, 3)])


@pytest.mark.parametrize(
    "network",
    [
        lambda x: gn.RNN(3)(gn.GRU(5, reset_before=True)(gn.LSTM(7, learn_initial=True, norm=True)(x))),
        lambda x: gn.max_pool1d(gn.Conv1d(4, 3, padding="causal", dilation=2)(x), 2, 1, "causal"),
        lambda x: gn.scan(lambda total, step: (total + step, total), np.ones(3), x)[1],
    ],
    ids=["cells", "causal windows", "own cell"],
)
def test_a_stream_equals_the_whole_sequence(network, normal):
    x, rows = gn.Input((None, 3)), normal(2, 9, 3)
    model = gn.Model(x, network(x))
    step = model.stream()
    for _ in range(2):
        close(np.stack([step(rows[:, t]) for t in range(9)], 1), model.predict(rows), atol=1e-5)
        step.reset()


@pytest.mark.parametrize(
    ("network", "culprit"),
    [
        (lambda x: gn.GRU(2, bidirectional=True)(x), "gru"),
        (lambda x: gn.mean(x, 1), "mean"),
        (lambda x: gn.flip(x, 1), "flip"),
        (lambda x: gn.Conv1d(2, 3, padding="same")(x), "conv1d"),
        (lambda x: gn.Conv1d(2, 3)(x), "conv1d"),
        (lambda x: x - x[:, :1], "getitem"),
        (attention, "matmul"),
        (lambda x: x - x[:, -1:], "subtract"),
        (own_cell, "add"),
        (lambda x: gn.GRU(2)(x, initial=gn.GRU(2)(x)[:, -1]), "gru"),
    ],
)
def test_a_stream_refuses_what_needs_later_steps(network, culprit):
    x = gn.Input((None, 3))
    with pytest.raises(gn.ShapeError, match=f"cannot stream: {culprit} needs later steps"):
        gn.Model(x, network(x)).stream()
