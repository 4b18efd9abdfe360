"""Small models with data for them, shared by the tests and by the processes that they start."""

import numpy as np

import glassnet as gn


def points(rows=50, seed=0):
    """Three classes, which the first three of five features tell."""
    x = np.random.default_rng(seed).normal(size=(rows, 5)).astype(np.float32)
    return x, x[:, :3].argmax(1)


def classifier(dropout=0.0, norm=False, **options):
    x = gn.Input(5)
    h = gn.Dense(8, name="hidden", bias=not norm)(x)
    h = gn.dropout(gn.tanh(gn.BatchNorm(name="norm")(h) if norm else h), dropout)
    return gn.Model(x, gn.Dense(3, name="out")(h), loss="cross_entropy", **options)


def line(**options):
    """y = w x, from w = 1."""
    x = gn.Input(1)
    return gn.Model(x, x * gn.Param(np.ones(1), name="w"), loss="mse", **options)


def texts(lengths=(3, 9, 5, 12, 1, 7, 2), seed=0):
    """Sequences of four tokens, with each token's successor as its target."""
    tokens = [np.random.default_rng([seed, row]).integers(4, size=length) for row, length in enumerate(lengths)]
    return tokens, [(sequence + 1) % 4 for sequence in tokens]


def tagger(**options):
    x = gn.Input((None,), "int32")
    h = gn.RNN(5, name="rnn")(gn.Embedding(4, 3, name="embedding")(x))
    return gn.Model(x, gn.Dense(4, name="out")(h), loss="cross_entropy", **options)


def assert_same_weights(model, other, tolerance=0.0):
    expected = getattr(other, "params", other)
    assert set(model.params) == set(expected)
    for name, weight in model.params.items():
        np.testing.assert_allclose(weight, expected[name], rtol=0, atol=tolerance, err_msg=name)
