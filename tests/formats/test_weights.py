"""Weights go in and out as text dumps, npz files and PyTorch's state dicts."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import glassnet as gn

PYTORCH = Path(__file__).parent / "pytorch"


def small(seed=0, name="fc", width=3, bias=True):
    x = gn.Input(2)
    return gn.Model(x, gn.Dense(width, name=name, bias=bias)(x), seed=seed)


def test_the_notebooks_dumps_give_pytorchs_results(shared):
    x = gn.Input((1, 28, 28))
    h = gn.max_pool2d(gn.relu(gn.Conv2d(16, 3, padding="same", name="conv1")(x)), 2)
    h = gn.max_pool2d(gn.relu(gn.Conv2d(32, 3, padding="same", name="conv2")(h)), 2)
    model = gn.Model(x, gn.Dense(10, name="fc2")(gn.relu(gn.Dense(120, name="fc1")(gn.flatten(h)))), "cross_entropy")
    model.load_weights(shared / "data/notebook-weights")
    expected = np.load(shared / "data/notebook-weights/expected.npz")
    images, labels = (array[:30] for array in gn.read(shared / "data/mnist"))
    np.testing.assert_allclose(model.predict(images), expected["probabilities"], atol=1e-5)
    assert model.evaluate(images, labels)["loss"] == pytest.approx(expected["loss"].mean(), abs=1e-5)
    assert model.evaluate(*gn.read(shared / "data/mnist", split="test"))["accuracy"] == pytest.approx(0.9912, abs=1e-6)


@pytest.mark.parametrize("target", ["dumps/", "w.npz", "w.safetensors", "w.onnx"])
@pytest.mark.parametrize("name", ["fc", "../a b/größe"])
def test_weights_come_back_bit_for_bit(tmp_path, target, name):
    model, other = small(0, name), small(1, name)
    model.save(f"{tmp_path}/{target}")
    other.load_weights(tmp_path / target)
    np.testing.assert_equal(dict(other.params), dict(model.params))
    assert [path.name for path in tmp_path.iterdir()] == [target.strip("/")]


@pytest.mark.parametrize(
    "content", ["\ufeff1\r\n2\r\n\r\n3\r\n".encode(), b"1, 2, 3", b"1e0\t2.0 +3\n", "1\n2\n3".encode("utf-16")]
)
def test_dumps_as_people_save_them(tmp_path, content):
    model = small()
    model.save(tmp_path)
    (tmp_path / "dump_fc.bias.txt").write_bytes(content)
    model.load_weights(tmp_path)
    assert model.params["fc.bias"].tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1 2", r"expected 3 numbers for fc.bias \(3,\), got 2 in dump_fc.bias.txt"),
        ("1 two 3", "dump_fc.bias.txt.*two"),
    ],
)
def test_a_bad_dump_is_named_and_changes_nothing(tmp_path, content, message):
    small(1).save(tmp_path)
    (tmp_path / "dump_fc.bias.txt").write_text(content)
    model = small()
    with pytest.raises(gn.FormatError, match=message):
        model.load_weights(tmp_path)
    np.testing.assert_equal(dict(model.params), dict(small().params))


@pytest.mark.parametrize("target", ["w.npz", "w.safetensors"])
def test_weights_that_do_not_fit_are_named(tmp_path, target):
    small().save(tmp_path / target)
    with pytest.raises(gn.GlassnetError, match=r"fc.weight .*\(4, 2\).*\(3, 2\)"):
        small(width=4).load_weights(tmp_path / target)
    with pytest.raises(
        gn.FormatError, match=rf"{target}: found no weights named out.weight, out.bias; it also holds fc"
    ):
        small(name="out").load_weights(tmp_path / target)
    with pytest.raises(gn.FormatError, match=r"no place for fc\.bias"):
        small(bias=False).load_weights(tmp_path / target)


def test_a_convolutional_state_dict_gives_pytorchs_output():
    x = gn.Input((2, 8, 8))
    h = gn.max_pool2d(gn.relu(gn.BatchNorm(name="norm")(gn.Conv2d(3, 3, padding="same", name="conv1")(x))), 2)
    h = gn.Conv2d(2, (3, 2), stride=(2, 1), padding=(2, 1, 1, 0), dilation=(1, 2), name="conv2")(h)
    model = gn.Model(x, gn.Dense(3, name="fc")(gn.flatten(gn.avg_pool2d(gn.tanh(h), 2, stride=1, padding=1))))
    model.load_weights(PYTORCH / "cnn.safetensors")
    case = np.load(PYTORCH / "cnn.npz")
    np.testing.assert_allclose(model.predict(case["x"]), case["y"], atol=1e-5)


def test_a_recurrent_state_dict_gives_pytorchs_output():
    x = gn.Input((None,), dtype="int32")
    model = gn.Model(x, gn.Dense(5, name="fc")(gn.GRU(3, name="gru")(gn.Embedding(5, 2, name="embedding")(x))))
    wrapped = {f"module.{name}": w for name, w in safetensors.numpy.load_file(PYTORCH / "gru.safetensors").items()}
    model.load_weights(wrapped)
    case = np.load(PYTORCH / "gru.npz")
    np.testing.assert_allclose(model.predict(case["x"]), case["y"], atol=1e-5)


def test_bfloat16_is_widened(tmp_path):
    header = json.dumps({"fc.weight": {"dtype": "BF16", "shape": [1, 2], "data_offsets": [0, 4]}}).encode()
    (tmp_path / "w.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + b"\xc0\x3f\x00\xc0")
    model = small(width=1, bias=False)
    model.load_weights(tmp_path / "w.safetensors")
    assert model.params["fc.weight"].tolist() == [[1.5, -2]]


def test_nothing_is_unpickled(tmp_path):
    np.savez(tmp_path / "w.npz", **{"fc.weight": np.full((3, 2), None), "fc.bias": np.zeros(3)})
    with pytest.raises(gn.FormatError, match="got object"):
        small().load_weights(tmp_path / "w.npz")
    (tmp_path / "w.pt").write_bytes(b"PK")
    with pytest.raises(gn.FormatError, match=r"safetensors\.torch\.save_file"):
        small().load_weights(tmp_path / "w.pt")
