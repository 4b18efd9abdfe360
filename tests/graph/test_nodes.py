"""Nodes, sizes, the printer and the checker."""

import sys

import numpy as np
import pytest

import glassnet as gn
from glassnet.graph import elementwise
from glassnet.graph.autodiff import gradients
from glassnet.graph.body import Body
from glassnet.graph.node import FLOAT, Node, Type
from glassnet.graph.operator import Lowering, lower
from glassnet.graph.program import everything, make_program, mixes_samples, shortest_time
from glassnet.graph.sizes import BATCH, TIME, quotient, resolve
from glassnet.graph.text import check_graph, format_graph


def lowered(*outputs):
    with Lowering().active():
        return lower(outputs)


@pytest.mark.parametrize(
    ("misuse", "error", "advice"),
    [
        (lambda x: setattr(x, "shape", (1,)), AttributeError, "cannot be changed"),
        (lambda x: x > 0 and x, TypeError, "gn.where"),
        (lambda x: x == 0, TypeError, "gn.equal"),
        (lambda x: np.zeros(3) != x, TypeError, "gn.equal"),
        (list, TypeError, "gn.scan"),
        (len, TypeError, "no fixed length"),
        (np.asarray, gn.ShapeError, "NumPy cannot take it"),
        (np.exp, TypeError, "ufuncs"),
    ],
)
def test_a_node_is_not_an_array(misuse, error, advice):
    with pytest.raises(error, match=advice):
        misuse(gn.Input(3))


def test_a_constant_is_a_copy():
    array = np.ones(3, np.float32)
    x = gn.Input(3)
    model = gn.Model(x, array * x, backend="numpy")
    array[:] = 5
    np.testing.assert_array_equal(model.predict([[1, 2, 3]]), [[1, 2, 3]])


def test_sizes_follow_integer_arithmetic():
    for time in range(8, 30):
        assert resolve(((TIME - 3) // 2 + 1) // 3 - 1, 1, time) == ((time - 3) // 2 + 1) // 3 - 1
        assert resolve(BATCH * (TIME + 2) * 5, 7, time) == 7 * (time + 2) * 5
    assert quotient(BATCH * TIME * 6, TIME * 2) == BATCH * 3
    assert quotient(BATCH * 6, 4) is None
    assert quotient(TIME, TIME - 1) is None


def test_the_printer_shows_types_attributes_and_bodies():
    x = gn.Input((None, 2))
    total, _ = gn.scan(lambda total, step: (total + step * 2, None), x[:, 0], x)
    assert format_graph([total]).splitlines() == [
        "%0: float32[batch, time, 2] = input(shape=(batch, time, 2), dtype=float32, per_step=False)",
        "%1: float32[batch, 2] = getitem(%0, key=(slice(None, None, None), 0))",
        "%2: tuple[] = scan(%1, %0, carries=1, sequences=1, reverse=False)",
        "    %0: float32[batch, 2] = input(shape=(batch, 2), dtype=float32, per_step=False)",
        "    %1: float32[batch, 2] = input(shape=(batch, 2), dtype=float32, per_step=False)",
        "    %2: int32[] = literal(value=2)",
        "    %3: float32[batch, 2] = multiply(%1, %2)",
        "    %4: float32[batch, 2] = add(%0, %3)",
        "    return %4",
        "%3: float32[batch, 2] = result(%2, index=0)",
        "return %3",
    ]


def test_the_checker_finds_a_wrong_type_and_an_open_body():
    x = gn.Input((None, 3))
    h = gn.GRU(4)(x)
    check_graph([h, *lowered(h)])
    with pytest.raises(gn.ShapeError, match=r"should have the type float32 \(batch, time, 3\)"):
        check_graph([Node(elementwise.exp, [x], {}, Type((3,), FLOAT))])
    loop = next(node for node in everything(lowered(h)) if node.results)
    body = Body(loop.attrs["body"].inputs[1:], loop.attrs["body"].outputs)
    with pytest.raises(gn.ShapeError, match="not among its inputs"):
        check_graph([loop.op.build(loop.inputs, {**loop.attrs, "body": body})])


def test_a_program_shares_work_and_drops_what_does_nothing():
    x = gn.Input((2, 3))
    there_and_back = gn.transpose(gn.transpose(gn.stop_gradient(x), (0, 2, 1)), (0, 2, 1))
    program = make_program([x], lowered(gn.exp(x) + gn.exp(there_and_back * 1.0)))
    assert [node.op.name for node in program.nodes] == ["input", "exp", "add"]


def test_a_loop_and_its_gradient_are_two_loops_whatever_the_length():
    counts = set()
    for length in (5, 500):
        x, layer = gn.Input((length, 3)), gn.LSTM(4)
        (loss,) = lowered(gn.mean(layer(x)))
        with Lowering().active():
            program = make_program([x], [loss, *gradients(loss, list(layer.weights.values()))])
        assert sum(node.op.name == "scan" for node in program.nodes) == 2
        counts.add(len(list(everything(program.nodes))))
    assert len(counts) == 1


def test_what_a_program_demands_of_its_data():
    x = gn.Input((None, 3))
    assert shortest_time(lowered(gn.max_pool1d(gn.Conv1d(2, 4)(x), 3))) == 6
    assert shortest_time(lowered(x[:, -5])) == shortest_time(lowered(x[:, 4])) == 5
    assert not mixes_samples(lowered(gn.mean(x, axis=1)))
    assert mixes_samples(lowered(x - gn.mean(x, axis=0)))


def chain(x, depth):
    for _ in range(depth // 2):
        x = gn.sin(x) * 1.0001
    return gn.sum(x)


def unrolled(x, depth):
    return sum(x[i] * x[i] for i in range(depth // 4))


def test_a_graph_ten_thousand_nodes_deep():
    x, slope = 0.5, 1.0
    for _ in range(5000):
        x, slope = np.sin(x) * 1.0001, slope * np.cos(x) * 1.0001
    found = gn.jit(gn.value_and_grad(lambda x: chain(x, 10_000)), backend="numpy")(0.5)
    np.testing.assert_allclose(found, (x, slope), rtol=0.01)


@pytest.mark.parametrize("f", [chain, unrolled])
def test_work_grows_no_faster_than_the_graph(f):
    def calls(depth):
        events = []
        sys.setprofile(lambda *_: events.append(None))
        try:
            gn.jit(gn.grad(lambda x: f(x, depth)), backend="numpy")(np.ones(200))
        finally:
            sys.setprofile(None)
        return len(events)

    calls(4)  # imports and caches
    assert calls(800) < 4.1 * calls(200)
