"""KANN's models give the results that KANN computed for them, and behave as ordinary models."""

from pathlib import Path

import numpy as np
import pytest
from formats.kan_files import COST, OUTPUT, POOL, SAME_DRAWS, TRUTH, Kan

import glassnet as gn

CASES = sorted(path.stem for path in Path(__file__).resolve().parents[3].glob("shared/kann/cases/*.kan"))


@pytest.fixture
def cases(shared):
    return shared / "kann/cases"


def flat(arrays):
    return np.concatenate([array.ravel() for array in arrays.values()])


def test_all_cases_are_found(cases):
    assert len(CASES) == 33


@pytest.mark.parametrize("name", CASES)
def test_output_cost_and_gradient_match_kann(cases, name):
    model, case = gn.load(cases / f"{name}.kan"), np.load(cases / f"{name}.npz")
    np.testing.assert_allclose(model.predict(case["x"]), case["out"], rtol=1e-4, atol=1e-5)
    assert model.evaluate(case["x"], case["y"])["loss"] == pytest.approx(case["cost"], rel=1e-4, abs=1e-6)
    if "grad" in case:
        truth, tolerance = (case["grad_true"], 1e-3) if "grad_true" in case else (case["grad"], 1e-5)
        np.testing.assert_allclose(flat(model.gradients(case["x"], case["y"])), truth, rtol=1e-3, atol=tolerance)


def test_the_trained_digit_reader_has_its_accuracy(shared, cases):
    images, labels = gn.read(shared / "data/mnist", split="test")
    scores = gn.load(cases / "trained-mnist-mlp.kan").evaluate(images.reshape(-1, 784), labels)
    assert scores["accuracy"] == pytest.approx(np.load(cases / "trained-mnist-mlp.npz")["accuracy"], abs=1e-4)


def test_the_trained_adder_streams_kanns_answers(cases):
    a, b, answers = np.loadtxt(cases / "trained-add.txt", np.uint64).T
    step, total = gn.load(cases / "trained-add.kan").stream(), np.zeros_like(a)
    for place in np.arange(64, dtype=np.uint64):
        total |= step(np.stack([a >> place & 1, b >> place & 1], 1).astype("f")).argmax(1).astype(np.uint64) << place
    assert total.tolist() == answers.tolist()


def test_the_text_model_has_its_alphabet_and_perplexity(cases):
    model = gn.load(cases / "trained-textgen.kan")
    alphabet = model.metadata["alphabet"]
    tokens = np.array([alphabet.index(letter) for letter in (cases / "trained-textgen.txt").read_text("latin-1")])
    chances = model.predict(np.eye(len(alphabet), dtype="f")[tokens[None, :-1]])[0, range(len(tokens) - 1), tokens[1:]]
    expected = np.load(cases / "trained-textgen.npz")["perplexity"]
    assert np.exp(-np.log(np.maximum(chances, 1e-6)).mean()) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("name", ["mlp-dropout", "vae", "lstm", "gru-max"])
def test_a_model_trains_on_and_saves(cases, name, tmp_path):
    model, case = gn.load(cases / f"{name}.kan"), np.load(cases / f"{name}.npz")
    model.fit(case["x"], None if name == "vae" else case["y"], epochs=60, optimizer=gn.Adam(0.01), verbose=False)
    model.save(tmp_path / "m.safetensors")
    assert gn.load(tmp_path / "m.safetensors").evaluate(case["x"], case["y"])["loss"] < 0.95 * case["cost"]


def test_sequences_may_differ_in_length(cases):
    model, case = gn.load(cases / "gru.kan"), np.load(cases / "gru.npz")
    short, long = model.predict([case["x"][0, :2], case["x"][1]])
    np.testing.assert_allclose(np.concatenate([short, long]), [*case["out"][0, :2], *case["out"][1]], atol=1e-5)


def test_layers_get_ordinary_names(cases):
    assert list(gn.load(cases / "cnn-valid.kan").params) == [
        "conv1.weight",
        "conv2.weight",
        "dense1.weight",
        "dense1.bias",
    ]


# The rest is the format beyond the cases, with results worked out in NumPy.

X = np.random.default_rng(0).standard_normal((3, 5, 4)).astype("f")


@pytest.fixture
def opened(tmp_path):
    def load(kan):
        (tmp_path / "m.kan").write_bytes(bytes(kan))
        return gn.load(tmp_path / "m.kan")

    return load


def running_sum(kan, x, initial=None):
    state = kan.constant(np.zeros((1, 4))) if initial is None else initial
    return kan.op("add", x, state, pre=state)


def test_a_pivot_starts_a_second_recurrence(opened):
    kan = Kan()
    code = kan.op("max", running_sum(kan, kan.feed(4)), flag=POOL)
    y = kan.op("tanh", running_sum(kan, kan.feed(4), code), role=OUTPUT)
    kan.op("avg", kan.op("mse", y, kan.feed(4, role=TRUTH)), flag=POOL, role=COST)
    expected = np.tanh(X.cumsum(1).max(1, keepdims=True) + (-X).cumsum(1))
    model = opened(kan)
    np.testing.assert_allclose(model.predict([X, -X]), expected, atol=1e-5)
    assert model.evaluate([X, -X], X)["loss"] == pytest.approx(np.mean((expected - X) ** 2), rel=1e-5)


def test_two_pivots_pool_one_recurrence_and_the_rest_sees_its_last_step(opened):
    kan = Kan()
    h = running_sum(kan, kan.feed(4))
    last = kan.op("square", h)
    kan.op(
        "concat",
        kan.op("avg", h, flag=POOL),
        kan.op("select", h, numbers=[1], flag=POOL),
        last,
        numbers=[1],
        role=OUTPUT,
    )
    sums = X.cumsum(1)
    np.testing.assert_allclose(
        opened(kan).predict(X), np.hstack([sums.mean(1), sums[:, 1], sums[:, -1] ** 2]), atol=1e-5
    )


def test_any_operator_and_cost_may_lie_under_a_pivot(opened):
    kan = Kan()
    x = kan.op("reshape", kan.op("reverse", kan.feed(2, 2), numbers=[1]), numbers=[-1, 4])
    y = kan.op("slice", running_sum(kan, x), numbers=[1, 1, 3], role=OUTPUT)
    penalty = kan.op("reduce_mean", kan.op("reduce_sum", kan.op("square", y), numbers=[1]), numbers=[0])
    kan.op("max", kan.op("add", kan.op("mse", y, kan.feed(2, role=TRUTH)), penalty), flag=POOL, role=COST)
    model, expected = opened(kan), X[..., [2, 3, 0, 1]].cumsum(1)[..., 1:3]
    np.testing.assert_allclose(model.predict(X.reshape(3, 5, 2, 2)), expected, atol=1e-5)
    cost = (((expected - 1) ** 2).mean((0, 2)) + (expected**2).sum(2).mean(0)).max()
    assert model.evaluate(X.reshape(3, 5, 2, 2), np.ones((3, 5, 2)))["loss"] == pytest.approx(cost, rel=1e-5)


def test_a_recurrence_without_a_pivot_averages_its_cost(opened):
    kan = Kan()
    y = kan.op("tanh", running_sum(kan, kan.feed(4)), role=OUTPUT)
    kan.op("mse", y, kan.feed(4, role=TRUTH), role=COST)
    assert opened(kan).evaluate(X, X)["loss"] == pytest.approx(np.mean((np.tanh(X.cumsum(1)) - X) ** 2), rel=1e-5)


@pytest.mark.parametrize("flag", [0, SAME_DRAWS])
@pytest.mark.parametrize("in_loop", [False, True])
def test_dropout_draws_once_for_a_sequence_only_if_flagged(opened, flag, in_loop):
    kan = Kan()
    x, state = kan.feed(64), kan.constant(np.zeros((1, 64)))
    x = kan.op("add", x, kan.op("mul", state, kan.constant(0.0))) if in_loop else x
    y = kan.op("dropout", x, kan.constant(0.5), flag=flag, role=OUTPUT, pre=state if in_loop else -1)
    kan.op("avg", y, flag=POOL)
    kept = opened(kan).predict(np.ones((2, 6, 64)))
    assert set(kept.ravel()) == {0, 2}
    assert (kept == kept[:, :1]).all() == bool(flag)


@pytest.mark.parametrize("cost", ["ce_bin", "ce_bin_neg", "ce_multi"])
def test_costs_take_plain_probabilities_and_floor_them(opened, cost):
    kan = Kan()
    p = kan.op("mul", kan.feed(3), kan.variable([1, 1, 1]), role=OUTPUT)
    kan.op(cost, p, kan.feed(3, role=TRUTH), role=COST)
    a, b = np.array([[0.2, 0.0, 0.8], [0.5, 0.4, 0.1]]), np.array([[0.0, 0.3, 0.7], [1.0, 0.0, 0.0]])

    def k(t, p):
        return t * np.log(np.where(t > 0, t, 1) / np.maximum(p, 1e-9))

    expected = {
        "ce_bin": np.mean(k(b, a) + k(1 - b, 1 - a)),
        "ce_bin_neg": np.mean(k(1 + b, 1 + a) + k(1 - b, 1 - a)) / 2,
        "ce_multi": k(b, a).sum() / 2,
    }
    assert opened(kan).evaluate(a, b)["loss"] == pytest.approx(expected[cost], rel=1e-5)


@pytest.mark.parametrize("window", [(3, 1, 2, 0), (4, 3, 1, 2), (2, 2, 1, 0), (5, 2, 2, 1)])
def test_a_padded_pool_reads_the_cells_that_kann_reads(opened, window):
    kan = Kan()
    kan.op("avg1d", kan.feed(1, 20), numbers=window, role=OUTPUT)
    (size, stride, before, after), x = window, X.reshape(3, 1, 20)
    starts = range(0, 20 - size + before + after + 1, stride)
    cells = [[j + max(0, tap - before) for tap in range(size) if j + max(0, tap - before) < 20] for j in starts]
    np.testing.assert_allclose(opened(kan).predict(x), np.stack([x[..., one].mean(-1) for one in cells], -1), atol=1e-6)


def test_errors_name_the_file_the_node_and_the_cause(opened, cases):
    kan = Kan()
    kan.op("add", kan.feed(4), kan.variable([1, 2, 3]), role=OUTPUT)
    with pytest.raises(gn.FormatError, match=r"m\.kan: node 2 \(add\): the size of \(3,\) does not divide"):
        opened(kan)
    with pytest.raises(gn.FormatError, match="cut short"):
        opened((cases / "gru.kan").read_bytes()[:-1])
    with pytest.raises(gn.FormatError, match="not a KANN model"):
        opened(b"")
