"""Small models that together use every named operator, and inputs for them."""

import numpy as np

import glassnet as gn
from glassnet.graph.sizes import concrete

ZOO = {}


def kept(build):
    ZOO[build.__name__] = build
    return build


def inputs_for(model, rows=3, time=9, seed=0):
    generator = np.random.default_rng(seed)
    shapes = [(concrete(x.shape, rows, time), x.dtype) for x in model.features]
    return [
        generator.standard_normal(shape, np.float32) if dtype == "float32" else generator.integers(0, 5, shape, dtype)
        for shape, dtype in shapes
    ]


def predictions(model, xs):
    """A list of outputs for a list of inputs, however many the model has."""
    outputs = model.predict(xs if len(xs) > 1 else xs[0])
    return [outputs] if model.single_output else outputs


def assert_close(actual, expected, tolerance=2e-5):
    assert [np.shape(y) for y in actual] == [np.shape(y) for y in expected]
    for one, other in zip(actual, expected):
        np.testing.assert_allclose(one, other, rtol=10 * tolerance, atol=tolerance)


def jiggled(model):
    """Norms start at 0 and 1, which would hide a weight that got lost."""
    generator = np.random.default_rng(1)
    model.params.update({name: w + generator.uniform(0, 0.3, w.shape) for name, w in model.params.items()})
    return model


@kept
def images():
    x = gn.Input((2, 9, 10), name="image")
    h = gn.relu(gn.BatchNorm(name="norm")(gn.Conv2d(3, (3, 2), padding="same", name="conv1")(x)))
    h = gn.max_pool2d(h, 3, stride=(1, 2), padding=1)
    h = gn.Conv2d(4, 2, stride=(2, 1), padding=(1, 0, 0, 2), dilation=2, bias=False)(h)
    h = gn.avg_pool2d(h, 2, padding="same", count_padding=False) + gn.avg_pool2d(h, 2, padding="same")
    model = gn.Model(x, gn.Dense(3, name="fc")(gn.dropout(gn.flatten(gn.tanh(h)), 0.25)), loss="cross_entropy")
    model.metadata["classes"] = ["cat", 'a "dog" */ ??/', "größe\n"]
    return jiggled(model)


@kept
def elementwise():
    x = gn.Input(6)
    h = gn.LayerNorm()(gn.Dense(6)(x))
    scale = gn.Param(np.linspace(1, 2, 6), name="scale", trainable=False)
    terms = [
        gn.exp(-gn.abs(h)) / scale - gn.log(1 + gn.square(h)),
        gn.sqrt(gn.softplus(h)) * gn.sin(h) + gn.cos(h) ** 3 + gn.sigmoid(h) ** scale,
        gn.where(h < 0.1, gn.gelu(h), gn.erf(h)) + gn.astype(h >= x, "float32"),
        gn.maximum(h, x) - gn.minimum(h, 0.2) + gn.switch(gn.stop_gradient(h), x),
        gn.log_softmax(h) + gn.softmax(h, axis=1) + gn.layer_norm(h),
    ]
    return jiggled(gn.Model(x, gn.Dense(2)(gn.concatenate(terms, 1)), loss="binary_cross_entropy"))


@kept
def rearranging():
    x = gn.Input((3, 4))
    h = gn.Dense(4)(x)
    cube = gn.stack([h, gn.flip(h, (1, 2))], axis=-1)
    outputs = [
        gn.pad(gn.transpose(cube, (0, 3, 1, 2)), ((0, 0), (0, 1), (2, 0), (0, 0)), 0.5)[:, 1:, None, ::-2, -1],
        gn.reshape(cube, (-1, 6, 4)) @ gn.Param(np.arange(8).reshape(4, 2) / 8),
        gn.sum(cube, (1, 3)) + gn.mean(h, 1) + gn.max(h, -1, keepdims=True)[:, 0],
        h[:, [2, 0]] + gn.broadcast_to(h[..., :1, :], (h.shape[0], 2, 4)) + h[:, [1, 2], [0, 3]][..., None],
        gn.one_hot(gn.argmax(h, -1), 4) * gn.equal(h, h),
        h @ gn.transpose(x, (0, 2, 1)),
    ]
    return gn.Model(x, outputs, loss=gn.mean(outputs[2]))


@kept
def signals():
    x = gn.Input((None, 3))
    h = gn.relu(gn.BatchNorm()(gn.Conv1d(4, 3, padding="same", dilation=2)(x)))
    h = gn.avg_pool1d(gn.max_pool1d(gn.Conv1d(5, 3, stride=2, padding="same")(h), 2, stride=1), 2, stride=1)
    return jiggled(gn.Model(x, [gn.Dense(2)(gn.max(h, 1) + gn.mean(h, 1)), h], loss=["signed_cross_entropy", None]))


@kept
def text():
    x = gn.Input((None,), dtype="int32")
    h = gn.Conv1d(4, 2, padding="causal")(gn.Embedding(5, 3)(x))
    h = gn.LSTM(4, learn_initial=True)(gn.GRU(5)(gn.RNN(3)(h)))
    model = gn.Model(x, gn.Dense(5)(h), loss="cross_entropy")
    model.metadata["alphabet"] = "ab\\\n\xe9"
    return jiggled(model)


@kept
def both_ways():
    x, start = gn.Input((None, 2)), gn.Input(3)
    h = gn.GRU(3, reset_before=True, bias=False)(x, initial=start)
    h = gn.LSTM(2, bidirectional=True)(gn.RNN(3, reverse=True)(h))
    return gn.Model([x, start], gn.Dense(1)(h[:, -1] + h[:, 0]), loss="mse")


@kept
def normed_cells():
    x = gn.Input((None, 2))
    h = gn.LSTM(4, norm=True)(gn.GRU(4, norm=True, learn_initial=True)(x))
    return jiggled(gn.Model(x, h[:, -1], loss="mse"))


@kept
def own_cell():
    x = gn.Input((None, 3))
    mix = gn.Dense(3, name="mix")

    def step(state, element):
        state = gn.tanh(mix(state) + 0.5 * element)
        return state, 2 * state

    last, steps = gn.scan(step, np.zeros(3), x)
    return gn.Model(x, [steps, gn.scan(step, last, steps, reverse=True)[1]], loss="mse")


@kept
def own_losses():
    x, label, target = gn.Input(4), gn.Input((), dtype="int32"), gn.Input(3)
    layer = gn.Dense(3)
    h = layer(x)
    slope = gn.grad(lambda point: gn.sum(gn.tanh(layer(point))))(x)
    costs = [
        gn.cross_entropy(h, label, weight=[1, 2, 3]),
        gn.mse(h + gn.sample_normal(0 * h), target) + gn.mean(gn.square(slope)),
        gn.binary_cross_entropy(h, gn.sigmoid(target)) + gn.signed_cross_entropy(h, gn.tanh(target)),
    ]
    return gn.Model([x, label, target], [h, slope], loss=costs)
