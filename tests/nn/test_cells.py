"""The recurrent layers against ONNX Runtime's, finite differences and the float64 interpreter."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx_peer import run_onnx

import glassnet as gn
from glassnet.backends.array import Interpreter
from glassnet.graph.autodiff import gradients
from glassnet.graph.operator import Lowering, lower
from glassnet.nn import recurrent

close = np.testing.assert_allclose

ONNX_GATES = {"RNN": [0], "GRU": [1, 0, 2], "LSTM": [0, 3, 1, 2]}
CELLS = [("RNN", {}), ("GRU", {}), ("GRU", {"reset_before": True}), ("LSTM", {})]


def by_onnx_runtime(kind, options, params, xs):
    def weights(role):
        both = [np.split(params[f"cell.{role}{suffix}"], len(ONNX_GATES[kind])) for suffix in ("", "_reverse")]
        return np.array([np.concatenate([gates[i] for i in ONNX_GATES[kind]]) for gates in both])

    lengths = np.array([len(x) for x in xs], np.int32)
    given = {
        "x": np.stack([np.pad(x, ((0, lengths.max() - len(x)), (0, 0))) for x in xs], 1),
        "w": weights("weight_ih"),
        "r": weights("weight_hh"),
        "b": np.hstack([weights("bias_ih"), weights("bias_hh")]),
        "lengths": lengths,
    }
    attrs = {"linear_before_reset": int(not options)} if kind == "GRU" else {}
    node = helper.make_node(kind, given, ["y"], hidden_size=given["r"].shape[2], direction="bidirectional", **attrs)
    inputs = [
        helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(v.dtype), None) for k, v in given.items()
    ]
    graph = helper.make_graph([node], kind, inputs, [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    (y,) = run_onnx(model.SerializeToString(), given.values())
    return [y[:length, :, row].reshape(length, -1) for row, length in enumerate(lengths)]


@pytest.mark.parametrize(("kind", "options"), CELLS)
def test_both_directions_match_onnx_runtime(kind, options, normal):
    x = gn.Input((None, 5))
    model = gn.Model(x, getattr(gn, kind)(17, bidirectional=True, name="cell", **options)(x))
    xs = [normal(length, 5) for length in (1, 2, 33, 500)]
    for found, expected in zip(model.predict(xs), by_onnx_runtime(kind, options, model.params, xs), strict=True):
        close(found, expected, atol=2e-5)


@pytest.mark.parametrize(("kind", "options"), CELLS)
@pytest.mark.parametrize(("length", "n", "extras"), [(1, 1, False), (7, 5, True), (500, 3, False)])
def test_gradients_match_finite_differences(kind, options, length, n, extras, normal):
    layer = getattr(gn, kind)(n, norm=extras, learn_initial=extras, **options)
    weights = {role: normal(*shape) / 3 for role, (shape, _) in layer.roles(3).items()}
    uneven, cell = normal(2, length, n), getattr(recurrent, kind.lower())

    def loss(arguments):
        return gn.sum(cell(**arguments, reverse=extras, **options) * uneven)

    assert gn.check_gradients(loss, weights | {"x": normal(2, length, 3)}, samples=1 if length > 99 else 5) < 1e-6


@pytest.mark.parametrize(("kind", "n"), [("RNN", 33), ("GRU", 7), ("LSTM", 17)])
def test_gradients_match_the_float64_interpreter(kind, n, normal):
    x, layer = gn.Input((None, 3)), getattr(gn, kind)(n, name="cell")
    h = layer(x)
    loss = gn.mean(gn.sin(3 * h))
    model = gn.Model(x, h, loss=loss)
    with Lowering().active():
        exact = gradients(*lower([loss]), list(layer.weights.values()))
    for length in (500, 65, 2, 1):
        rows = normal(3, length, 3)
        found = model.gradients(rows)
        for role, expected in zip(layer.weights, Interpreter(3, length, "float64").evaluate(exact, {x: rows})):
            close(found[f"cell.{role}"], expected, 1e-3, 1e-6)


def test_layer_norm_acts_on_each_gate(normal):
    def norm(y):
        return (y - y.mean(-1, keepdims=True)) / np.sqrt(y.var(-1, keepdims=True) + 1e-5)

    def sigmoid(y):
        return 1 / (1 + np.exp(-y))

    x, rows = gn.Input((4, 3)), normal(2, 4, 3)
    model = gn.Model(x, gn.LSTM(5, norm=True, learn_initial=True, name="cell")(x), backend="numpy")
    p = {name.removeprefix("cell."): normal(*value.shape) for name, value in model.params.items()}
    model.load_weights({f"cell.{role}": value for role, value in p.items()})
    h, c = p["initial"], p["initial_cell"]
    for t in range(4):
        parts = [
            norm((value @ p[f"weight_{side}"].T).reshape(-1, 4, 5)).reshape(-1, 20) * p[f"gain_{side}"]
            for side, value in (("ih", rows[:, t]), ("hh", h))
        ]
        i, f, g, o = np.split(parts[0] + parts[1] + p["bias_ih"] + p["bias_hh"], 4, 1)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(norm(c) * p["gain_cell"])
    close(model.predict(rows)[:, -1], h, atol=1e-5)


def test_a_given_state_continues_a_sequence(normal):
    x, layer = gn.Input((6, 3)), gn.GRU(4)
    rest = layer(x[:, 2:], initial=layer(x[:, :2])[:, -1])
    whole, continued = gn.Model(x, [layer(x), rest], backend="numpy").predict(normal(2, 6, 3))
    close(continued, whole[:, 2:], atol=1e-6)


def test_a_state_returned_in_another_order_is_matched_by_key():
    def step(state, x):
        return {"count": state["count"] + 1, "sum": state["sum"] + x}, None

    final, _ = gn.scan(step, {"sum": 0.0, "count": 0.0}, np.array([[10.0, 20.0]]))
    assert final == {"sum": [30], "count": [2]}
