"""Ten times the rows, layers or steps take at most about ten times the memory and the Python calls."""

import cProfile
import gc
import tracemalloc

import numpy as np
import pytest

import glassnet as gn
from glassnet.training import feeding

LIMIT = 12


def train_and_predict(network, shape, backend, batch_size=32):
    x = gn.Input((None, shape[-1]) if len(shape) == 3 else shape[-1])
    model = gn.Model(x, gn.Dense(shape[-1])(network(x)), loss="mse", backend=backend, threads=1)
    data = np.ones(shape, np.float32)
    model.fit(data, batch_size=batch_size, optimizer=gn.SGD(0.001), verbose=False)
    assert model.predict(data).shape == shape


def rows(scale, backend):
    train_and_predict(gn.tanh, (5000 * scale, 32), backend, batch_size=2500)


def depth(scale, backend):
    def network(x):
        for _ in range(scale):
            x = x + gn.tanh(gn.Dense(64)(x))
        return x

    train_and_predict(network, (1024, 64), backend, batch_size=1024)


def length(scale, backend):
    train_and_predict(gn.RNN(64), (32, 40 * scale, 16), backend)


def attention(scale, backend):
    train_and_predict(
        lambda x: gn.softmax(gn.Dense(4)(x) @ gn.transpose(x, (0, 2, 1))) @ x, (4, 50 * scale, 4), backend
    )


def peak_bytes(job, *arguments):
    """NumPy reports its arrays to tracemalloc, and compiled code works within such arrays. JAX reports nothing."""
    gc.collect()
    tracemalloc.start()
    try:
        job(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def python_calls(job, *arguments):
    with cProfile.Profile() as profile:
        job(*arguments)
    return sum(entry.callcount for entry in profile.getstats())


def growth(measure, job, backend):
    job(1, backend)  # imports would count towards the small job, and hide the growth
    return measure(job, 10, backend) / measure(job, 1, backend)


@pytest.mark.parametrize("backend", ["cpu", "numpy"])
@pytest.mark.parametrize("job", [rows, depth, length])
def test_memory_grows_no_faster_than_the_job(job, backend):
    assert 2 < growth(peak_bytes, job, backend) < LIMIT


def test_compiling_grows_no_faster_than_the_depth():
    assert 2 < growth(python_calls, depth, "cpu") < LIMIT


def test_quadratic_memory_would_show():
    assert growth(peak_bytes, attention, "numpy") > 2 * LIMIT


def test_evaluate_holds_no_copy_of_its_data():
    x = gn.Input(256)
    model, data = gn.Model(x, gn.tanh(x), loss="mse"), np.random.default_rng(0).random((200_000, 256), np.float32)
    model.evaluate(data[:300])
    assert peak_bytes(model.evaluate, data) < data.nbytes / 2


def test_one_long_sequence_leaves_the_short_ones_cheap():
    x = gn.Input((None, 1))
    model, short = gn.Model(x, gn.mean(x * gn.Param(np.ones(1)), 1), loss="mse"), [[[1]], [[2], [2]]] * 5000
    mixed = [*short[:700], np.full((5000, 1), 3), *short[700:]]
    assert model.predict(mixed).ravel().tolist() == [1, 2] * 350 + [3] + [1, 2] * 4650
    assert python_calls(model.predict, mixed) < 1.3 * python_calls(model.predict, short)
    assert peak_bytes(feeding.features(model, mixed).find_non_finite) < 50e6
