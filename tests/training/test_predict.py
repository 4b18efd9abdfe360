"""`predict`, `stream`, `evaluate` and `gradients`, against NumPy."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from training.models import assert_same_weights, classifier, line, points, tagger, texts

import glassnet as gn
from glassnet.training import computation, feeding
from glassnet.training.inference import prediction, stream


def expected(model, x):
    w = model.params
    logits = np.tanh(x @ w["hidden.weight"].T + w["hidden.bias"]) @ w["out.weight"].T + w["out.bias"]
    return np.exp(logits) / np.exp(logits).sum(1, keepdims=True)


@pytest.fixture
def compiled(monkeypatch):
    """The sizes of all programs compiled so far."""
    sizes, compile_program = [], computation.compile_program

    def noting(program, backend, threads, *capacity):
        sizes.append(capacity)
        return compile_program(program, backend, threads, *capacity)

    monkeypatch.setattr(computation, "compile_program", noting)
    return sizes


def test_any_array_is_accepted_on_the_short_way_and_the_long(backend):
    model, x = classifier(backend=backend), np.round(3 * points(6)[0])
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(x.shape)
    flipped, strided = x[::-1].copy()[::-1], x.repeat(2, 1)[:, ::2]
    variants = [x, x, x.astype(">f4"), x.astype(float), x.astype(np.int8), np.asfortranarray(x), x.tolist()]
    for variant in [*variants, unaligned, flipped, strided, np.ma.array(x)]:
        np.testing.assert_allclose(model.predict(variant), expected(model, x), rtol=1e-5)
    with pytest.raises(gn.DataError, match="real numbers"):
        model.predict(x.astype(complex))


def test_results_are_fresh_and_follow_the_weights(backend):
    model, (x, y) = classifier(backend=backend), points(4)
    first, before = model.predict(x), expected(model, x)
    model.predict(x)[:] = 0
    model.step(x, y, optimizer=gn.SGD(1.0))
    np.testing.assert_allclose(model.predict(x), expected(model, x), rtol=1e-5)
    model.params["out.bias"] = [3, 0, 0]
    np.testing.assert_allclose(model.predict(x), expected(model, x), rtol=1e-5)
    np.testing.assert_allclose(first, before, rtol=1e-5)


def test_new_batch_sizes_and_lengths_seldom_compile(compiled):
    model, sequences = classifier(), tagger()
    for rows in [*range(1, 40), 300, 9000]:
        x = points(rows)[0]
        np.testing.assert_allclose(model.predict(x), expected(model, x), rtol=1e-4)
    assert len(compiled) == 2
    tokens = texts([200])[0][0][None]
    whole = sequences.predict(tokens)
    for length in range(2, 200, 7):
        np.testing.assert_allclose(sequences.predict(tokens[:, :length]), whole[:, :length], rtol=1e-4)
    assert [time for _, time, _ in compiled[2:]] == [200, 64, 256]


def test_a_known_shape_skips_the_long_way_but_not_the_check_of_tokens(monkeypatch):
    model, tokens = tagger(), np.array([[0, 3, 2]])
    first = model.predict(tokens)
    for bad in 4, -1, 2**32:
        with pytest.raises(gn.DataError):
            model.predict(np.array([[0, bad, 2]]))
    monkeypatch.delattr(feeding, "features")
    np.testing.assert_array_equal(model.predict(tokens), first)


def test_calls_on_a_large_network_are_short():
    x = gn.Input((64, 32, 32))
    model = gn.Model(x, gn.Conv2d(128, 5, padding="same")(x))
    plan = prediction.Predictor(model, training=False).computation
    step_rows, call_rows = plan.portions(1000, 1)
    assert step_rows <= 16 and 1 <= call_rows <= computation.CALL_WORK / (2 * 128 * 64 * 25 * 32 * 32)


def test_outputs_that_mix_samples_see_all_rows():
    x, data = gn.Input(5), points(700)[0]
    centred, total = gn.Model(x, [x - gn.mean(x, axis=0), gn.sum(x)]).predict(data)
    np.testing.assert_allclose(centred, data - data.mean(0), atol=1e-5)
    assert total == pytest.approx(data.sum(), rel=1e-4)


def test_dropout_acts_on_request_and_differs_by_call_and_row():
    x, ones = gn.Input(64), np.ones((600, 64), np.float32)
    model = gn.Model(x, gn.dropout(x, 0.5))
    assert (model.predict(ones) == 1).all()
    masks = np.vstack([model.predict(ones, training=True) for _ in range(2)])
    assert len(np.unique(masks, axis=0)) == 1200 and masks.mean() == pytest.approx(1, abs=0.02)


def test_a_list_of_sequences_gives_each_its_own_prediction(backend):
    x, oracle = texts()[0], tagger(backend="numpy")
    for found, tokens in zip(tagger(backend=backend).predict(x), x, strict=True):
        np.testing.assert_allclose(found, oracle.predict(tokens[None])[0], rtol=1e-5)


def test_a_stream_equals_the_whole_prediction(backend, monkeypatch):
    model, tokens = tagger(backend=backend), np.array(texts([6, 6])[0])
    step, whole = model.stream(), tagger(backend="numpy").predict(tokens)
    np.testing.assert_allclose(np.stack([step(column.tolist()) for column in tokens.T], 1), whole, rtol=1e-5)
    step.reset()
    outputs = [step(tokens[:, 0])]
    with pytest.raises(gn.DataError, match="holds 2 sequences, got 1"):
        step(tokens[:1, 1])
    with pytest.raises(gn.DataError, match=r"0\.\.3"):
        step(tokens[:, 1] + 4)
    monkeypatch.delattr(stream, "Samples")  # the rest takes the short way
    outputs += [step(column) for column in tokens.T[1:]]
    np.testing.assert_allclose(np.stack(outputs, 1), whole, rtol=1e-5)


def test_changing_a_streams_output_leaves_its_state():
    x, data = gn.Input((None, 2)), np.ones((1, 3, 2), np.float32)
    model = gn.Model(x, gn.RNN(3)(x)[:, -1])
    step = model.stream()
    for _ in range(2):
        step(data[:, 0])[:] = 9
    np.testing.assert_allclose(step(data[:, 0]), model.predict(data), rtol=1e-5)


def test_threads_predict_on_one_model():
    model, inputs = classifier(), [points(1 + seed % 5, seed)[0] for seed in range(200)]
    with ThreadPoolExecutor(4) as pool:
        for x, found in zip(inputs, pool.map(model.predict, inputs)):
            np.testing.assert_allclose(found, expected(model, x), rtol=1e-5)


def test_scores_for_classes_take_labels_or_probabilities():
    model, (x, y) = classifier(), points(600)
    p = expected(model, x)
    scores = {"loss": -np.log(p[np.arange(600), y]).mean(), "accuracy": (p.argmax(1) == y).mean()}
    assert model.evaluate(x, y) == pytest.approx(scores)
    assert model.evaluate(x, np.eye(3)[y]) == pytest.approx(scores)


def test_ranking_scores_count_ties_as_half():
    x = gn.Input(1)
    scores = gn.Model(x, x * 1, loss="binary_cross_entropy").evaluate([3, 1, 1, -1, -2], [1, 0, 1, 1, 0])
    del scores["loss"]
    assert scores == pytest.approx({"accuracy": 3 / 5, "auroc": 4.5 / 6, "average_precision": (1 + 2 / 3 + 3 / 4) / 3})


def test_r_squared():
    assert line().evaluate([1, 2, 4], [1, 3, 5]) == pytest.approx({"loss": 2 / 3, "r2": 1 - 2 / 8})


def test_the_automatic_loss_goes_by_the_targets():
    x, (data, labels) = gn.Input(3), points()
    model, data = gn.Model(x, x * 1, loss="auto"), data[:, :3]
    np.testing.assert_array_equal(model.predict(data), data)
    assert model.evaluate(data, labels)["accuracy"] == 1
    assert model.evaluate(data, data + 2)["loss"] == pytest.approx(4)


def test_gradients_over_many_steps_are_those_of_the_mean():
    x, y = np.random.default_rng(0).normal(size=(2, 9001))
    assert line().gradients(x, y)["w"] == pytest.approx(np.mean(2 * (x - y) * x), rel=1e-5)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_trains_on_as_the_original_does_and_apart_from_it(duplicate):
    model = classifier(0.2, norm=True, seed=3, threads=1)
    model.fit(*points(), batch_size=16, optimizer=gn.Adam(gn.cosine(0.1, steps=9)), verbose=False)
    twin, before = duplicate(model), dict(model.params)
    twin.fit(*points(), batch_size=16, verbose=False)
    assert_same_weights(model, before)
    model.fit(*points(), batch_size=16, verbose=False)
    assert_same_weights(model, twin)
    assert twin.engine == model.engine
