"""What PyTorch's exporters write opens as a model with a free batch, and other graphs agree with ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from formats.zoo import assert_close, predictions
from onnx_peer import run_onnx

import glassnet as gn
from glassnet.formats.onnx.reader import OPERATORS

PYTORCH = Path(__file__).parent / "pytorch"  # written by make_pytorch_files.py


def opened(label, backend=None):
    return gn.load(PYTORCH / f"{label}.onnx", backend), np.load(PYTORCH / f"{label.split('-')[0]}.npz")


@pytest.mark.parametrize("label", sorted(path.stem for path in PYTORCH.glob("*.onnx")))
def test_an_import_gives_pytorchs_output(label):
    model, case = opened(label, "numpy")
    assert_close([model.predict(case["x"]), model.predict(case["x"][:1])], [case["y"], case["y"][:1]])


@pytest.mark.parametrize(
    "label", ["mlp-script13-free", "cnn-dynamo20-free", "signal-script17-rows1", "lstm-dynamo20-free"]
)
def test_an_import_trains_as_it_is(label):
    model, case = opened(label)
    labels, before = np.array([0, 1, 1, 0]), dict(model.params)
    loss = model.evaluate(case["x"], labels)["loss"]
    model.fit(case["x"], labels, epochs=40, optimizer=gn.Adam(0.02), verbose=False)
    assert model.evaluate(case["x"], labels)["loss"] < 0.7 * loss
    assert all((model.params[name] != before[name]).any() for name in before if "weight" in name)


def test_weights_keep_their_names_and_statistics_are_frozen():
    model, _ = opened("mlp-script13-free")
    assert {"1.weight", "1.bias", "2.weight", "4.weight"} < set(model.params)
    assert model.frozen == {"2.running_mean", "2.running_var"}


@pytest.mark.parametrize("label", ["gru-script13-free", "gru-script17-rows1", "gru-dynamo20-free"])
def test_a_recurrent_import_streams(label):
    model, case = opened(label, "numpy")
    step = model.stream()
    assert_close([np.stack([step(tokens) for tokens in case["x"].T], 1)], [case["y"]])


@pytest.mark.parametrize("label", ["gru-script13-free", "gru-dynamo20-free"])
def test_a_recurrent_import_takes_sequences_of_unequal_length(label):
    model, case = opened(label, "numpy")
    assert_close(model.predict([case["x"][0, :2], case["x"][1]]), [case["y"][0, :2], case["y"][1]])


def written(tmp_path, body, x="float[n,2,5,6] x", opset=19):
    file = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}]> g ({x}) => (y) {body}')
    onnx.save(file, tmp_path / "m.onnx")
    return tmp_path / "m.onnx"


def numbers(name, *shape):
    values = np.random.default_rng(len(name)).standard_normal(shape).round(2).ravel().tolist()
    return f"float{list(shape)} {name} = {{{str(values)[1:-1]}}}"


@pytest.mark.parametrize(
    "body",
    [
        f'<{numbers("w", 3, 2, 2, 4)}> {{ y = Conv <auto_pad = "SAME_LOWER", strides = [2, 1]> (x, w) }}',
        "{ y = AveragePool <kernel_shape = [2, 3], pads = [1, 0, 0, 2]> (x) }",
        "{ a = GlobalAveragePool (x) b = GlobalMaxPool (x) c = Sum (a, b, x) y = Min (c, x) }",
        "<float lo = {-0.5}> { a = Clip (x, lo) b = Elu <alpha = 0.5> (x) c = LeakyRelu (x) y = Sum (a, b, c) }",
        f"<{numbers('w', 5, 6)}> {{ y = LayerNormalization <axis = 2> (x, w) }}",
        f"<{numbers('w', 60, 2)}, {numbers('bb', 1, 2)}>"
        "{ f = Flatten (x) y = Gemm <alpha = 2.0, beta = 0.5> (f, w, bb) }",
        "<int64[4] r = {1, 2, 1, 3}> { y = Tile (x, r) }",
        "{ a, b, y = Split <axis = 2, num_outputs = 3> (x) }",
        "<int64[1] a = {-1}> { m = ReduceMin (x, a) y = Reciprocal (m) }",
        '{ y = Einsum <equation = "ncij,nckj->nkci"> (x, x) }',
        "<float z = {0}> { a = Less (x, z) b = Not (a) c = Or (a, b) d = And (c, b) y = Where (d, x, z) }",
        "<int64[1] i = {0}> { s = Shape (x) n = Gather (s, i) f = Cast <to = 1> (n) y = Div (x, f) }",
    ],
)
def test_other_graphs_agree_with_onnx_runtime(body, tmp_path):
    path, x = written(tmp_path, body), np.random.default_rng(0).standard_normal((3, 2, 5, 6), np.float32)
    assert_close(predictions(gn.load(path, "numpy"), [x]), run_onnx(path, [x]))


@pytest.mark.parametrize(
    ("body", "options", "message"),
    [
        ("{ a = Det (x) b = my.Thing (a) y = Selu (b) }", {}, "lacks: Det, Selu, my.Thing"),
        ("{ y = Relu (x) }", {"opset": 11}, "opset 11; export it again"),
        ("{ y = Relu (x) }", {"x": "float[n,3,h,w] x"}, "the others fixed"),
        ("{ y = MaxPool <kernel_shape = [2, 2], ceil_mode = 1> (x) }", {}, "MaxPool.*ceil_mode is not supported"),
        ("{ y = Softmax <future = 1> (x) }", {}, "option future is not supported"),
        (f"<{numbers('w', 1, 2, 2)}> {{ y = RNN (x, w, w) }}", {"x": "float[t,n,2] x"}, "batch_first=True"),
        ("<int64[4] s = {1, 1000000000, 1, 1}> { y = Tile (x, s) }", {}, "the limit is"),
        (
            f"<{numbers('w', 1, 2, 1, 1)}> {{ y = Conv <pads = [0, 0, 90000, 90000], strides = [9000, 9000]> (x, w) }}",
            {},
            "the limit is",
        ),
        (
            "{ s0 = Shape <end = 1> (x) "
            + " ".join(f"s{i + 1} = Mul (s{i}, s{i})" for i in range(99))
            + " y = Abs (x) }",
            {},
            "4 factors of batch or time",
        ),
    ],
)
def test_refusals_name_the_cause(body, options, message, tmp_path):
    with pytest.raises(gn.FormatError, match=rf"m\.onnx: .*{message}"):
        gn.load(written(tmp_path, body, **options))


def test_external_data_is_read_from_beside_the_file_only(tmp_path):
    (tmp_path / "in").mkdir()
    path, case = tmp_path / "in/m.onnx", np.load(PYTORCH / "mlp.npz")
    source = onnx.load(PYTORCH / "mlp-dynamo20-free.onnx")
    onnx.save(source, path, save_as_external_data=True, location="m.data", size_threshold=0)
    assert_close([gn.load(path, "numpy").predict(case["x"])], [case["y"]])

    (tmp_path / "in/m.data").rename(tmp_path / "m.data")
    file = onnx.load(path, load_external_data=False)
    for entry in (entry for tensor in file.graph.initializer for entry in tensor.external_data):
        entry.value = "../m.data" if entry.key == "location" else entry.value
    path.write_bytes(file.SerializeToString())
    with pytest.raises(gn.FormatError, match="in a file beside it"):
        gn.load(path)


def test_the_docs_list_every_operator():
    page = (Path(__file__).parents[2] / "docs/formats.md").read_text("utf-8")
    assert [name for name in OPERATORS if f"`{name}`" not in page] == []
