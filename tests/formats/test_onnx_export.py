"""An export gives in ONNX Runtime what `predict` gives, and opens again as the same model."""

import numpy as np
import onnx
import pytest
from formats.zoo import ZOO, assert_close, inputs_for, predictions
from onnx_peer import run_onnx

import glassnet as gn


def run(path, xs):
    onnx.checker.check_model(path, full_check=True)
    return run_onnx(path, xs)


@pytest.mark.parametrize("name", ZOO)
def test_onnx_runtime_agrees_for_any_batch_and_length(name, tmp_path):
    model = ZOO[name]().use("numpy")
    model.save(tmp_path / "m.onnx")
    for rows, time in [(1, 8), (4, 11)]:
        xs = inputs_for(model, rows, time)
        assert_close(run(tmp_path / "m.onnx", xs), predictions(model, xs))


@pytest.mark.parametrize("name", ZOO)
def test_an_export_opens_with_its_weights_and_metadata(name, tmp_path):
    model = ZOO[name]().use("numpy")
    model.save(tmp_path / "m.onnx")
    again, xs = gn.load(tmp_path / "m.onnx", "numpy"), inputs_for(model)
    assert_close(predictions(again, xs), predictions(model, xs))
    assert (again.metadata, again.frozen) == (model.metadata, model.frozen)
    np.testing.assert_equal(dict(again.params), dict(model.params))


@pytest.mark.parametrize("name", ["images", "text"])
def test_an_export_opens_with_its_loss_and_gradients(name, tmp_path):
    model = ZOO[name]().use("numpy")
    model.save(tmp_path / "m.onnx")
    (x,) = inputs_for(model)
    y = model.predict(x).argmin(-1)
    gradients, again = model.gradients(x, y), gn.load(tmp_path / "m.onnx", "numpy").gradients(x, y)
    assert_close([again[weight] for weight in gradients], list(gradients.values()))


def test_kann_models_export(shared, tmp_path):
    for path in sorted((shared / "kann/cases").glob("*.kan")):
        case = np.load(path.with_suffix(".npz"))
        gn.load(path).save(tmp_path / "m.onnx")
        assert_close(run(tmp_path / "m.onnx", [case["x"]]), [case["out"]])


def test_noise_stays_random(tmp_path):
    x = gn.Input(4000)
    gn.Model(x, [gn.sample_normal(x), gn.dropout(x, 0.25, training=True)]).save(tmp_path / "m.onnx")
    twos = np.full((1, 4000), 2, np.float32)
    for noise, dropped in (run(tmp_path / "m.onnx", [twos]), gn.load(tmp_path / "m.onnx").predict(twos)):
        assert noise.std() == pytest.approx(2, abs=0.2)
        assert (dropped == 0).mean() == pytest.approx(0.25, abs=0.06)


def test_what_onnx_cannot_hold_is_named(tmp_path):
    x = gn.Input((None, 2))
    model = gn.Model(x, gn.Conv1d(2, 3, stride=2, dilation=2, padding="same")(x))
    with pytest.raises(gn.FormatError, match="no counterpart for this use of conv1d"):
        model.save(tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())
