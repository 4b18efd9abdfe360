"""Optimisers against their equations in NumPy, in a user's own loop."""

import copy
import pickle

import numpy as np
import pytest

import glassnet as gn

close = np.testing.assert_allclose


def by_hand(kind, w, gradient, rates, decay, clip):
    m = v = 0
    for step, rate in enumerate(rates, 1):
        g = gradient(w)
        g = g * min(1, clip / np.linalg.norm(g)) + decay * w
        if kind is gn.SGD:
            m = 0.9 * m + g
            w = w - rate * m
        elif kind is gn.RMSprop:
            v = 0.99 * v + 0.01 * g**2
            w = w - rate * g / (np.sqrt(v) + 1e-8)
        else:
            m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
            w = w - rate * m / (1 - 0.9**step) / (np.sqrt(v / (1 - 0.999**step)) + 1e-8)
    return w


def loss(params):
    return gn.sum(params["a"] ** 4) + gn.sum(params["b"][0] ** 4)


def nested(w):
    return {"a": w[:6].reshape(2, 3), "b": [w[6:]]}


@pytest.mark.parametrize("within_jit", [False, True])
@pytest.mark.parametrize(("kind", "options"), [(gn.SGD, {"momentum": 0.9}), (gn.RMSprop, {}), (gn.Adam, {})])
def test_updates_follow_the_equations(kind, options, within_jit, normal):
    optimizer = kind(lambda step: 0.02 / (1 + step), weight_decay=0.1, clip_norm=9.0, **options)

    def step(params):
        return optimizer.update(params, gn.grad(loss)(params))

    start, step = normal(11), gn.jit(step) if within_jit else step
    params = nested(start)
    for _ in range(12):
        params = step(params)
    expected = by_hand(kind, start.astype(float), lambda w: 4 * w**3, 0.02 / np.arange(1, 13), 0.1, 9.0)
    close(np.append(params["a"], params["b"]), expected, 1e-4, 1e-6)
    assert optimizer.steps == 12


def test_moments_follow_the_optimiser_through_jit_copies_and_reordered_keys(normal):
    grads = [{"a": normal(3), "b": normal(3)} for _ in range(6)]
    plain, mixed = gn.Adam(0.1), gn.Adam(0.1)
    expected = params = {"a": np.zeros(3), "b": np.zeros(3)}
    for g in grads:
        expected = plain.update(expected, g)
    params = mixed.update(params, grads[0])
    params = gn.jit(lambda p, g, h: mixed.update(mixed.update(p, g), h))(params, *grads[1:3])
    params = mixed.update(dict(reversed(params.items())), grads[3])
    mixed = pickle.loads(pickle.dumps(mixed))
    params = mixed.update(params, dict(reversed(grads[4].items())))
    params = copy.deepcopy(mixed).update(params, grads[5])
    close([params["a"], params["b"]], [expected["a"], expected["b"]], 1e-5)


def test_a_rate_may_be_set_between_updates():
    optimizer = gn.SGD(1.0)
    first = optimizer.update(np.zeros(1), np.ones(1))
    optimizer.lr = 0.25
    assert optimizer.update(first, np.ones(1)) == -1.25


def test_cosine_warms_up_falls_and_stays():
    schedule = gn.cosine(1.0, steps=303, warmup=3, end=0.2)
    close(schedule(np.array([0, 2, 3, 153, 303, 999])), [0.25, 0.75, 1, 0.6, 0.2, 0.2])
    optimizer = gn.SGD(schedule)
    taken = [optimizer.update(0.0, -1.0) for _ in range(310)]
    close(taken, schedule(np.arange(310)), 1e-6)


def test_a_refused_update_changes_nothing():
    optimizer, params = gn.Adam(0.5), {"w": np.ones(2)}
    for grads, message in [
        ({"v": np.ones(2)}, "nested as"),
        ([np.ones(2)], "nested as"),
        ({"w": np.ones(3)}, "shapes"),
    ]:
        with pytest.raises(gn.ShapeError, match=message):
            optimizer.update(params, grads)
    close(optimizer.update(params, params)["w"], 0.5, 1e-4)
    with pytest.raises(gn.ShapeError, match="moments of other parameters"):
        optimizer.update({"w": np.ones(3)}, {"w": np.ones(3)})
    assert optimizer.steps == 1
