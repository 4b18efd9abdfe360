"""The JAX back end against the NumPy oracle, on whichever device JAX has."""

import gc

import jax
import numpy as np
import pytest
from random_graphs import EXTREMES, assert_matches_oracle, extreme_case, random_case
from training.models import classifier, line

import glassnet as gn
from glassnet import backends
from glassnet.backends.jax.interpreter import JaxInterpreter
from glassnet.training.inference import prediction


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 41, 52, 57])  # the last three have images
def test_random_programs_match_the_oracle(seed):
    case = random_case(seed)
    ragged = case.lengths is not None
    assert_matches_oracle(case, backends.compile_program(case.program, "jax", None, case.batch, case.room, ragged))


@pytest.mark.parametrize(("name", "dtype"), EXTREMES)
def test_extreme_values_match_the_oracle(name, dtype):
    case = extreme_case(name, dtype)
    assert_matches_oracle(case, backends.compile_program(case.program, "jax"))


def test_the_digit_network_learns_and_opens_on_another_back_end(tmp_path):
    x = gn.Input((1, 28, 28))
    h = gn.max_pool2d(gn.relu(gn.Conv2d(16, 3, padding="same")(x)), 2)
    h = gn.max_pool2d(gn.relu(gn.Conv2d(32, 3, padding="same")(h)), 2)
    model = gn.Model(x, gn.Dense(10)(gn.relu(gn.Dense(120)(gn.flatten(h)))), loss="cross_entropy", backend="jax")
    images, labels = gn.read("mnist-sample")
    model.fit(images[:4096], labels[:4096], optimizer=gn.Adam(5e-3), verbose=False)
    assert (model.predict(images[-256:]).argmax(1) == labels[-256:]).mean() > 0.85
    model.save(tmp_path / "digits.safetensors")
    loaded = gn.load(tmp_path / "digits.safetensors", backend="numpy")
    np.testing.assert_allclose(loaded.predict(images[-256:]), model.predict(images[-256:]), atol=1e-5)
    model.inspect(images[:4], labels[:4]).save(tmp_path / "inside.html")
    assert "conv1" in (tmp_path / "inside.html").read_text()


@pytest.mark.parametrize(
    ("shape", "options"), [((2, 3, 9, 8), {"stride": (2, 1), "padding": "same"}), ((2, 9, 3), {"dilation": 2})]
)
def test_convolutions_and_their_gradients_are_xlas_own(monkeypatch, shape, options):
    generator, jit, texts = np.random.default_rng(0), jax.jit, []

    def noting(function, **settings):
        compiled = jit(function, **settings)
        return lambda *arguments: texts.append(compiled.lower(*arguments).as_text()) or compiled(*arguments)

    arrays = [generator.normal(size=size) for size in (shape, (4, 3, *[3] * (len(shape) - 2)))]
    gradient = gn.grad(lambda both: gn.sum(gn.sin((gn.conv2d if len(shape) == 4 else gn.conv1d)(*both, **options))))
    monkeypatch.setattr(jax, "jit", noting)
    for found, expected in zip(gn.jit(gradient, "jax")(arrays), gn.jit(gradient, "numpy")(arrays)):
        np.testing.assert_allclose(found, expected, atol=1e-4)
    assert texts[0].count("stablehlo.convolution") == 3 and "dot_general" not in texts[0]


def test_data_moves_to_the_device_once_in_a_fit_and_again_in_the_next(monkeypatch):
    moved, put = [], jax.device_put
    monkeypatch.setattr(jax, "device_put", lambda array: moved.append(array.shape) or put(array))
    model, x, y = line(backend="jax"), np.ones((200, 1), np.float32), np.ones((200, 1), np.float32)
    model.fit(x, y, epochs=3, batch_size=2, optimizer=gn.SGD(0.0), verbose=False)
    assert moved == [(200, 1)] * 2
    y += 2
    assert model.fit(x, y, batch_size=2, verbose=False)["loss"] == [4.0]


def test_data_leaves_the_device_after_a_fit():
    model, x = line(backend="jax"), np.ones((4321, 1), np.float32)
    model.fit(x, x, verbose=False)
    model.fit(x[:8], x[:8], batch_size=4, verbose=False)
    gc.collect()
    assert not [array for array in jax.live_arrays() if array.shape == x.shape]


def test_prediction_pads_its_rows_to_a_few_sizes(monkeypatch):
    traced, evaluate = [], JaxInterpreter.evaluate
    monkeypatch.setattr(JaxInterpreter, "evaluate", lambda own, *rest: traced.append(own.batch) or evaluate(own, *rest))
    model = line(backend="jax")
    for rows in range(5, 17):
        np.testing.assert_array_equal(model.predict(np.arange(rows)), np.arange(rows)[:, None])
    assert traced == [8, 16]


def test_the_default_takes_a_gpu_only_for_large_steps(monkeypatch):
    program = prediction.Predictor(classifier(), training=False).computation.program(ragged=False)
    monkeypatch.setattr(backends, "find_spec", lambda name: True)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert [backends.choose(None, program, batch) for batch in (64, 10**8)] == ["cpu", "jax"]
    assert backends.choose("cpu", program, 10**8) == "cpu"
    monkeypatch.setattr(jax, "default_backend", lambda: "cpu")
    assert backends.choose(None, program, 10**8) == "cpu"


def test_a_missing_jax_gets_the_install_command(monkeypatch):
    monkeypatch.setattr(backends, "find_spec", lambda name: None)
    with pytest.raises(gn.GlassnetError, match="pip install"):
        line(backend="jax")
