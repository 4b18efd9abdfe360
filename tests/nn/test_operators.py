"""Operators against NumPy and JAX, on plain arrays and as nodes."""

import itertools
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import glassnet as gn

close = np.testing.assert_allclose

# Each takes a module, which is NumPy or glassnet, and two arrays of shape (3, 4, 5).
AS_IN_NUMPY = [
    lambda m, a, b: (a + b[0], 2 - a, a * b[:, :1], 1 / a, -a, abs(a), a**2, a**3, 2**a, abs(a) ** 0.5, abs(a) ** b),
    lambda m, a, b: (a < b, a <= a, a > 0, b[0] >= 0.5, m.equal(a > 0, b > 0), m.where(a > b, a, 1.5)),
    lambda m, a, b: (m.exp(a), m.log(a * a), m.sqrt(a * a), m.sin(a), m.cos(a), m.tanh(a), m.square(a), m.abs(a)),
    lambda m, a, b: (m.maximum(a, 0.5), m.minimum(a, b), m.power(a, -2), (a * 3).astype(int), a.astype(bool)),
    lambda m, a, b: (m.sum(a), m.sum(a, (0, -1)), m.sum(a > 0, 1, keepdims=True), m.mean(a, axis=1), m.mean(a > 0)),
    lambda m, a, b: (m.max(a), m.max(a, (2, 0), keepdims=True), m.argmax(a), m.argmax(a > 0, -1), m.argmax(a, 0)),
    lambda m, a, b: (m.argmax(a, keepdims=True), m.argmax(a, 1, keepdims=True), m.sum(a, ()), m.max(a[0, 0, 0])),
    lambda m, a, b: (a.sum(axis=1), a.mean(), a.max(-1), a.argmax(1), a.reshape(2, -1), a.reshape((60,)), a / len(a)),
    lambda m, a, b: (a.T, m.transpose(a, (1, -1, 0)), m.reshape(a, (-1, 2)), m.broadcast_to(a[0, 0], (2, 5))),
    lambda m, a, b: (m.concatenate([a, b[:1]]), m.concatenate((a, b > 0), -1), m.stack([a, b], -1), m.stack([a])),
    lambda m, a, b: (m.flip(a), m.flip(a, (0, 2)), m.pad(a, 1), m.pad(a, (0, 2)), m.pad(a, [(0, 1), (2, 0), (0, 0)])),
    lambda m, a, b: (a[1], a[-1, ::-2], a[..., None, 1:-1], a[:, -9:9], a[None], a[2, 3, 4], a[np.int64(1)], a[...]),
    lambda m, a, b: (a[[2, 0]], a[:, [[1], [-1]], [0, 2]], a[1:, :, m.argmax(b[0], 1)], a[m.argmax(b[:, 0, 0])]),
    lambda m, a, b: (a @ b[0].T, a[0, 0] @ b[0, 0], a @ b[0, 0], a[0, :, 0] @ b, a[:, None] @ b.reshape(1, 3, 5, 4)),
    lambda m, a, b: (a[:1] @ b.reshape(3, 5, 4), a[:, :, :1] @ b[:, :1], (a[0] > 0) @ b[0].T),
]


@pytest.mark.parametrize("f", AS_IN_NUMPY)
def test_as_in_numpy(f, normal):
    a, b = normal(2, 3, 4, 5)
    for results in (f(gn, a, b), gn.jit(lambda a, b: f(gn, a, b))(a, b)):
        for found, expected in zip(results, f(np, a, b), strict=True):
            assert (found.shape, found.dtype.kind) == (expected.shape, expected.dtype.kind)
            close(found, expected, 2e-5, 2e-6)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (gn.sigmoid, jax.nn.sigmoid),
        (gn.relu, jax.nn.relu),
        (gn.softplus, jax.nn.softplus),
        (gn.erf, jax.scipy.special.erf),
        (gn.gelu, lambda x: jax.nn.gelu(x, approximate=False)),
        (gn.softmax, jax.nn.softmax),
        (lambda x: gn.log_softmax(x, 0), lambda x: jax.nn.log_softmax(x, 0)),
        (gn.layer_norm, jax.nn.standardize),
    ],
)
def test_as_in_jax(ours, theirs, normal):
    assert_same_function(ours, theirs, normal(3, 17) * 3)


def assert_same_function(ours, theirs, x):
    expected = jax.jit(theirs)(x)
    close(ours(x), expected, 1e-4, 1e-5, strict=True)
    uneven = np.cos(np.arange(expected.size, dtype=np.float32)).reshape(expected.shape)
    slope = jax.jit(jax.grad(lambda x: jnp.sum(theirs(x) * uneven)))(x)
    for found, wanted in zip(*map(jax.tree.leaves, (gn.grad(lambda x: gn.sum(ours(x) * uneven))(x), slope))):
        close(found, wanted, 1e-4, 1e-4)


def window_options(seed, rank):
    draw = random.Random(seed)
    size, stride, dilation = (tuple(draw.randint(1, most) for _ in range(rank)) for most in (4, 3, 2))
    sides = tuple((draw.randrange(n), draw.randrange(n)) for n in size)
    padding = ["valid", "same", sides][seed % 3]
    return size, stride, dilation, padding, padding.upper() if isinstance(padding, str) else padding


@pytest.mark.parametrize(("rank", "seed"), list(itertools.product((1, 2), range(6))))
def test_convolutions(rank, seed, normal):
    size, stride, dilation, padding, their_padding = window_options(seed, rank)
    x, layout = (normal(2, 11, 3), "NWC") if rank == 1 else (normal(2, 3, 9, 8), "NCHW")
    layouts = layout, "OIW" if rank == 1 else "OIHW", layout
    assert_same_function(
        lambda pair: (gn.conv1d, gn.conv2d)[rank - 1](*pair, stride=stride, padding=padding, dilation=dilation),
        lambda pair: lax.conv_general_dilated(*pair, stride, their_padding, None, dilation, layouts),
        (x, normal(5, 3, *size)),
    )


@pytest.mark.parametrize(("rank", "seed"), list(itertools.product((1, 2), range(3))))
def test_pools(rank, seed, normal):
    size, stride, _, padding, their_padding = window_options(seed + 9, rank)
    x = normal(2, 11, 3) if rank == 1 else normal(2, 3, 9, 8)

    def full(values, neutral):
        return (neutral, *values, neutral) if rank == 1 else (neutral, neutral, *values)

    def reduced(x, start=0.0, combine=lax.add):
        sides = their_padding if isinstance(padding, str) else full(padding, (0, 0))
        return lax.reduce_window(x, start, combine, full(size, 1), full(stride, 1), sides)

    most, average = getattr(gn, f"max_pool{rank}d"), getattr(gn, f"avg_pool{rank}d")
    options = size, stride, padding
    assert_same_function(lambda x: most(x, *options), lambda x: reduced(x, -np.inf, lax.max), x)
    assert_same_function(lambda x: most(gn.relu(x), *options), lambda x: reduced(jax.nn.relu(x), -np.inf, lax.max), x)
    close(average(x, *options), reduced(x) / np.prod(size), 1e-5, 1e-6)
    close(average(x, *options, count_padding=False), reduced(x) / reduced(np.ones_like(x)), 1e-5, 1e-6)


@pytest.mark.parametrize("bias_shape", [(1, 4, 1, 1), (2, 1, 1, 1), (1, 4, 7, 1), (1, 1, 1, 6), (6,)])
def test_a_pool_of_a_biased_convolution(bias_shape, normal):
    """Only a bias that is level within a window may be added after the pool."""

    def theirs(x, weight, bias):
        y = jax.nn.relu(lax.conv(x, weight, (1, 1), "VALID") + bias.reshape((1,) * (4 - bias.ndim) + bias.shape))
        return lax.reduce_window(y, -np.inf, lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "SAME")

    assert_same_function(
        lambda all_: gn.max_pool2d(gn.relu(gn.conv2d(*all_[:2]) + all_[2]), 2, padding="same"),
        lambda all_: theirs(*all_),
        (normal(2, 3, 9, 8), normal(4, 3, 3, 3), normal(*bias_shape)),
    )


def test_a_pool_strides_by_its_size_and_rounds_down():
    np.testing.assert_array_equal(gn.max_pool1d(np.arange(7).reshape(1, 7, 1), 3).ravel(), [2, 5])


def test_losses(normal):
    logits, labels, weight = normal(6, 3, 4), np.arange(18).reshape(6, 3) % 4, np.array([1, 2, 0.5, 0], np.float32)
    log_p = np.log(np.exp(logits) / np.exp(logits).sum(-1, keepdims=True))
    surprise = -np.take_along_axis(log_p, labels[..., None], -1)[..., 0]
    close(gn.cross_entropy(logits, labels), surprise.mean(), 1e-5)
    close(gn.cross_entropy(logits, labels, reduction="none"), surprise.mean(1), 1e-5)
    close(gn.cross_entropy(logits, labels, weight), np.average(surprise, weights=weight[labels]), 1e-5)
    soft = gn.softmax(normal(6, 3, 4))
    close(gn.cross_entropy(logits, soft, weight), -(soft * log_p * weight).sum(-1).mean(), 1e-5)
    for loss, p, targets in [
        (gn.binary_cross_entropy, 1 / (1 + np.exp(-logits)), soft),
        (gn.signed_cross_entropy, (1 + np.tanh(logits)) / 2, 2 * soft - 1),
    ]:
        each = -soft * np.log(p) - (1 - soft) * np.log(1 - p)
        close(loss(logits, targets), each.mean(), 1e-5)
        close(loss(logits, targets, weight, "none"), (each * weight).mean((1, 2)), 1e-4)
    close(gn.mse(logits, soft, reduction="none"), np.square(logits - soft).mean((1, 2)), 1e-5)


def test_dropout_drops_its_share_and_keeps_the_mean():
    ones = np.ones((200, 500))
    np.testing.assert_array_equal(gn.dropout(ones, 0.3), ones)
    first, second = (gn.dropout(ones, 0.3, training=True) for _ in range(2))
    close(np.unique(first), [0, 1 / 0.7], 1e-6)
    close([(first == 0).mean(), first.mean()], [0.3, 1], atol=0.008)
    for a, b in [(first, second), (first[1:], first[:-1]), (first[:, 1:], first[:, :-1])]:
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 0.015


def test_sample_normal_is_normal():
    z = gn.sample_normal(np.full(200_000, 2.0)) / 2
    close([z.mean(), z.std(), (z**4).mean() / 3, (z < 1).mean()], [0, 1, 1, 0.8413], atol=0.03)


def test_each_step_of_a_scan_draws_anew():
    masks = gn.scan(lambda h, x: (h, gn.dropout(x, 0.5, training=True)), 0.0, np.ones((2, 5, 64)))[1]
    assert len(np.unique(masks.reshape(10, 64), axis=0)) == 10


@pytest.mark.parametrize(
    "variant",
    [np.asfortranarray, lambda x: x[::-1][::-1], lambda x: x.astype(">f8"), lambda x: x.astype(np.uint8), np.matrix],
)
@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_any_array_is_accepted(variant):
    x = np.arange(6.0).reshape(2, 3)
    given = variant(x)
    given.flags.writeable = False
    for f in (gn.sqrt, gn.jit(gn.sqrt)):
        close(f(given), np.sqrt(x).astype(np.float32), 1e-6, strict=True)
