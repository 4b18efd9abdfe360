"""What a model makes of its graph and its settings."""

import itertools

import numpy as np
import pytest
from training.models import classifier, points

import glassnet as gn
from glassnet.nn import normalisation
from glassnet.training.fitting import epochs
from glassnet.training.inference.separable import is_separable

# Each takes the library and the errors, and says whether batches can be averaged.
LOSSES = {
    "means": (lambda lib, e: 2 * lib.mean(e * e) - lib.mean(e) / 3 + 1, True),
    "sum": (lambda lib, e: lib.sum(e * e), False),
    "root": (lambda lib, e: lib.sqrt(lib.mean(e * e)), False),
    "product": (lambda lib, e: lib.mean(e) * lib.mean(e), False),
    "reciprocal": (lambda lib, e: 1 / lib.mean(e * e), False),
    "variance": (lambda lib, e: lib.mean(lib.square(e - lib.mean(e))), False),
}
RAMP = np.linspace(0, 3, 700, dtype=np.float32)[:, None]  # more rows than a batch, and no two batches alike


@pytest.mark.parametrize(("loss", "separable"), LOSSES.values(), ids=LOSSES)
def test_a_loss_is_that_of_all_the_rows(loss, separable):
    x = gn.Input(1)
    y = x * gn.Param(np.ones(1), name="w")
    model = gn.Model(x, y, loss=loss(gn, y), backend="numpy")
    slope = (loss(np, RAMP.astype(float) * 1.0001) - loss(np, RAMP.astype(float) * 0.9999)) / 0.0002
    assert model.evaluate(RAMP)["loss"] == pytest.approx(loss(np, RAMP), rel=1e-5)
    assert model.gradients(RAMP)["w"] == pytest.approx(slope, rel=1e-4)
    assert is_separable(model.objective()[0], ragged=False) == separable


def test_a_network_that_mixes_rows_is_judged_as_it_predicts():
    x = gn.Input(1)
    model = gn.Model(x, (x - gn.mean(x)) * gn.Param(np.ones(1), name="w"), loss="mse", backend="numpy")
    assert model.evaluate(RAMP, 0 * RAMP)["loss"] == pytest.approx(RAMP.var(), rel=1e-5)
    assert model.gradients(RAMP, 0 * RAMP)["w"] == pytest.approx(2 * RAMP.var(), rel=1e-5)


def test_a_mean_over_unequal_sequences_counts_each_step_once():
    x, sequences = gn.Input((None,)), [np.ones(1)] * 300 + [np.zeros(9)] * 300
    model = gn.Model(x, x, loss=gn.mean(x), backend="numpy")
    assert model.evaluate(sequences)["loss"] == pytest.approx(0.1)


def test_a_column_of_floats_is_checked_where_it_serves_as_tokens():
    x = gn.Input(2)
    model = gn.Model(x, gn.Embedding(3, 1, name="table")(x[:, 1].astype("int32")))
    assert model.predict(np.array([[0.5, 2.0]])) == model.params["table.weight"][2]
    with pytest.raises(gn.DataError, match="got token 7"):
        model.predict(np.array([[0.5, 7.0]]))


def test_two_weights_cannot_share_a_name():
    x = gn.Input(2)
    with pytest.raises(gn.GlassnetError, match=r"two weights are named 'a\.bias'"):
        gn.Model(x, gn.Dense(2, name="a")(x) * gn.Param(np.ones(2), name="a.bias"))


@pytest.mark.parametrize(("last", "loss"), [(gn.softmax, "cross_entropy"), (gn.sigmoid, "binary_cross_entropy")])
def test_a_named_loss_refuses_probabilities(last, loss):
    x = gn.Input(2)
    with pytest.raises(gn.GlassnetError, match=f"leave gn.{last.__name__} out"):
        gn.Model(x, last(gn.Dense(2)(x)), loss=loss)


def test_labels_for_an_image_that_was_not_flattened_name_the_fix():
    x = gn.Input((1, 4, 4))
    with pytest.raises(gn.DataError, match=r"gn\.flatten"):
        gn.Model(x, gn.Dense(2)(x), loss="cross_entropy").evaluate(np.ones((3, 1, 4, 4)), [0, 1, 0])


def test_use_changes_only_what_it_is_given():
    model = classifier(backend="numpy", threads=3, seed=5)
    assert vars(model.use(seed=6).engine) == {"backend": "numpy", "threads": 3, "seed": 6}
    assert vars(model.use(None).engine) == {"backend": None, "threads": 3, "seed": 6}


def test_a_model_loaded_with_another_loss_keeps_its_seed(tmp_path):
    classifier(seed=5).save(tmp_path / "net.safetensors")
    assert gn.load(tmp_path / "net.safetensors", loss="mse").engine.seed == 5


def test_a_step_after_a_schedule_has_ended_is_refused_and_changes_nothing():
    model = classifier(backend="numpy")
    model.fit(*points(), optimizer=gn.Adam(gn.cosine(0.1)), verbose=False)
    with pytest.raises(gn.GlassnetError, match="pass another optimizer"):
        model.step(*points())
    assert model.steps == 1


def test_a_few_rows_come_in_every_order():
    orders = {tuple(epochs.shuffled(4, 0, epoch)) for epoch in range(200)}
    assert orders == set(itertools.permutations(range(4)))


def test_an_image_with_its_channels_last_names_the_fix():
    with pytest.raises(gn.ShapeError, match="put the channels first"):
        gn.Conv2d(8, 3)(gn.Input((28, 28, 1)))


def test_running_statistics_stay_frozen_whatever_their_names():
    x, ones = gn.Input(2), np.ones(2)
    learnt = [gn.Param(ones, name=name) for name in ("running.running_gain", "shift")]
    running = [gn.Param(ones, name=name, trainable=False) for name in ("centre", "spread")]
    model = gn.Model(x, normalisation.batch_norm(x, *learnt, *running))
    model.freeze()
    model.unfreeze()
    assert model.frozen == {"centre", "spread"}


def test_an_onnx_file_may_end_in_two_sigmoids(tmp_path):
    x = gn.Input(1)
    gn.Model(x, gn.sigmoid(gn.sigmoid(x))).save(tmp_path / "net.onnx")
    assert gn.load(tmp_path / "net.onnx", "numpy").predict([[0.0]]) == pytest.approx(1 / (1 + np.exp(-0.5)))
