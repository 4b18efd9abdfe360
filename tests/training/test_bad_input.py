"""Mistakes get an error that names them, before any weight changes; numbers that blow up lose nothing."""

import numpy as np
import pytest
from training.models import assert_same_weights, classifier, line, points, tagger, texts

import glassnet as gn

X, Y = points()


@pytest.mark.parametrize(
    ("x", "y", "options", "message"),
    [
        (X[:, :4], Y, {}, r"expected x of shape \(batch, 5\), got \(50, 4\)"),
        (X[0], Y[:1], {}, r"x\[None\]"),
        (X[:0], Y[:0], {}, "empty"),
        ([], [], {}, "empty"),
        (None, Y, {}, "x: expected an array"),
        ("digits.csv", None, {}, "expected data for 1 inputs and 1 targets"),
        (X.astype(complex), Y, {}, "expected real numbers"),
        ([[1, 2, 3, 4, 5], [1]], [0, 1], {}, "rows of one size"),
        (X, None, {}, "targets as y"),
        (X, Y[:-1], {}, "same number of rows"),
        (X, Y + 1, {}, "got label 3"),
        (X, Y - 1, {}, "got label -1"),
        (X, Y + 2**32, {}, "32 bits"),
        (X, Y + 0.5, {}, "whole numbers in y, but row 0"),
        (X, np.where(np.arange(50) == 7, np.nan, Y), {}, "row 7 holds nan"),
        (X, Y.astype(str), {}, "expected real numbers"),
        (X, 2 * np.eye(3)[Y], {}, r"in 0\.\.1, got 2"),
        (X, Y, {"epochs": 0}, "epochs"),
        (X, Y, {"batch_size": 2.5}, "batch_size"),
        (X, Y, {"optimizer": "adam"}, "gn.Adam"),
        (X, Y, {"validation": 1.0}, "between 0 and 1"),
        (X, Y, {"validation": (X, Y + 1)}, "got label 3"),
        (X, Y, {"patience": 2}, "needs validation="),
        (X, Y, {"callbacks": [3]}, "functions of"),
        (X, Y, {"window": 4}, "first size is None"),
        (X, Y, {"comm": "world"}, "COMM_WORLD"),
        (X, Y, {"resume": True}, "checkpoint="),
        (X, Y, {"checkpoint": "run.txt"}, "safetensors"),
        (X, Y, {"checkpoint": "no/such/folder.safetensors"}, "folder must exist"),
        (iter([]), None, {}, "no batches"),
        (iter([(X, Y)]), None, {"epochs": 2}, "used up"),
        ([(X, Y)], None, {"validation": 0.1}, r"validation=\(x, y\)"),
    ],
)
def test_fit_refuses(x, y, options, message):
    model = classifier()
    with pytest.raises(gn.GlassnetError, match=message):
        model.fit(x, y, verbose=False, **options)
    assert_same_weights(model, classifier())


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ([[1, 2], []], [[1, 2], []], "row 1 is empty"),
        ([[1, 2], [4]], [[1, 2], [0]], "got .* 4"),
        ([[1, 2], [-1]], [[1, 2], [0]], "got .* -1"),
        ([[1, 2], [3]], [[1, 2], [0, 0]], "row 1 of x has 1 steps, so expected 1 steps in y, got 2"),
        ([[1, 2], [3, 3]], [[1, 2], [0]], "row 1 of x has 2 steps, so expected 2 steps in y, got 1"),
        (np.ones((2, 3)), np.ones((2, 4)), "has 3 steps"),
        ([[1, 2], ["a"]], [[1, 2], [0]], "real numbers"),
        ([[1, 2], [[1], 2]], [[1, 2], [0, 0]], "sequences of shape"),
    ],
)
@pytest.mark.parametrize("method", ["fit", "evaluate", "gradients", "step"])
def test_bad_sequences_are_refused(x, y, message, method):
    with pytest.raises(gn.DataError, match=message):
        getattr(tagger(), method)(x, y)


@pytest.mark.parametrize("method", ["fit", "evaluate", "gradients", "step"])
def test_labels_from_1_to_26_for_26_outputs_are_refused(backend, method):
    x = gn.Input(1)
    model = gn.Model(x, gn.Dense(26)(x), loss="cross_entropy", backend=backend)
    with pytest.raises(gn.DataError, match="got label 26"):
        getattr(model, method)(np.ones(26), np.arange(1, 27))


def test_a_sequence_shorter_than_a_window_is_refused():
    x = gn.Input((None, 1))
    model = gn.Model(x, gn.max(gn.Conv1d(2, 3)(x), axis=1))
    with pytest.raises(gn.DataError, match="at least 3 steps, got one of 2"):
        model.predict([np.ones((5, 1)), np.ones((2, 1))])


def test_one_binary_target_out_of_range_is_found_among_many():
    x, targets = gn.Input(1), np.zeros(5000)
    targets[1234] = 2
    with pytest.raises(gn.DataError, match="got 2"):
        gn.Model(x, gn.Dense(1)(x), loss="binary_cross_entropy").fit(targets, targets)


def test_a_nan_in_the_data_is_named_and_the_steps_before_it_stay(backend):
    x, model, clean = X.copy(), classifier(backend=backend), classifier(backend="numpy")
    x[37, 2] = np.nan
    with pytest.raises(gn.TrainingError, match="step 10: row 37 of x holds nan"):
        model.fit(x, Y, batch_size=4, shuffle=False, verbose=False)
    clean.fit(x[:36], Y[:36], batch_size=4, shuffle=False, verbose=False)
    for each in model, clean:  # the moments and counters are as good as the weights
        each.fit(X, Y, batch_size=4, shuffle=False, verbose=False)
    assert_same_weights(model, clean, 1e-5)


def test_a_value_that_spoils_only_the_gradient_is_named():
    x, model = X.copy(), classifier()
    x[49, 0] = np.inf  # tanh hides it from the loss, in the last step
    with pytest.raises(gn.TrainingError, match="row 49 of x holds inf"):
        model.fit(x, Y, batch_size=25, shuffle=False, verbose=False)
    assert model.steps == 1 and np.isfinite(model.predict(X)).all()


def test_a_nan_in_the_validation_data_is_named():
    with pytest.raises(gn.DataError, match=r"validation loss is not finite: row 1 of y"):
        line().fit([1], [2], validation=([1, 1], [2, np.nan]), verbose=False)


@pytest.mark.parametrize("stepwise", [False, True])
def test_divergence_leaves_the_last_weights_whose_loss_was_finite(backend, stepwise):
    model, optimizer = line(backend=backend), gn.SGD(500.5)  # w becomes -1000 w
    with pytest.raises(gn.TrainingError, match="lower the learning rate"):
        for _ in range(20 * stepwise):
            model.step([1], [0], optimizer=optimizer)
        model.fit(np.ones(20), np.zeros(20), batch_size=1, optimizer=optimizer, verbose=False)
    assert model.params["w"] == pytest.approx(1e18) and model.steps == optimizer.steps == 6


def test_going_back_never_undoes_weights_that_the_user_wrote():
    model = line()
    model.step([1], [0])
    model.params["w"] = [1e30]
    with pytest.raises(gn.TrainingError):
        model.step([1], [0])
    assert model.params["w"] == pytest.approx(1e30)


def test_weights_that_were_never_finite_are_blamed():
    model = line()
    model.params["w"] = [np.nan]
    with pytest.raises(gn.TrainingError, match="weights hold a NaN"):
        model.fit([1], [0], verbose=False)


def test_sequences_in_an_array_of_objects_train():
    x, y = texts()
    boxed = [np.array(each, dtype=object) for each in (x, y)]
    assert tagger().evaluate(*boxed) == tagger().evaluate(x, y)


def quantised(x):
    return gn.mean(gn.Embedding(4, 2)(gn.astype(x[..., 0] * 2, "int32")), 1)


def counted_in_a_loop(x):
    table = gn.Embedding(4, 2)

    def step(total, element):
        total = total + gn.astype(element[:, 0] * 2, "int32")
        return total, table(total)

    return gn.mean(gn.scan(step, gn.astype(x[:, 0, 0] * 0, "int32"), x)[1], 1)


@pytest.mark.parametrize("network", [quantised, counted_in_a_loop])
def test_a_computed_token_out_of_range_is_refused(network, backend):
    x = gn.Input((None, 1))
    model = gn.Model(x, network(x), loss="cross_entropy", backend=backend)
    good = [np.full((length, 1), 0.5) for length in (3, 1, 2)]
    assert model.predict(good).shape == (3, 2)
    model.fit(good, [0, 1, 0], batch_size=2, verbose=False)
    before, steps = dict(model.params), model.steps
    for value, token in (2.0, 4), (-0.5, -1):
        bad = [*good, np.full((1, 1), value)]
        with pytest.raises(gn.DataError, match=f"lie in 0..3, got token {token}"):
            model.predict(bad)
        with pytest.raises(gn.DataError, match=f"got token {token}"):
            model.step(bad, [0, 1, 0, 1])
    assert_same_weights(model, before)
    assert model.steps == steps


def test_what_lies_past_a_sequences_end_is_no_bad_token(backend):
    x = gn.Input((None, 1))
    model = gn.Model(x, counted_in_a_loop(1.5 - x) + quantised(2 - x), backend=backend)
    assert np.isfinite(model.predict([np.full((1, 1), 0.5), np.full((9, 1), 1.5)])).all()


def test_jit_refuses_a_computed_index_out_of_range(backend):
    pick = gn.jit(lambda table, x: table[gn.astype(x * 2, "int32")], backend)
    assert pick(np.arange(3), np.array([1.0, -0.5])).tolist() == [2, 2]
    with pytest.raises(gn.DataError, match="got index 3"):
        pick(np.arange(3), np.array([1.0, 1.5]))


def test_a_token_computed_from_spoilt_weights_leaves_the_last_good_ones():
    x = gn.Input(1)
    h = x * gn.Param(np.ones(1), name="w")
    model = gn.Model(x, h + gn.Embedding(3, 1)(gn.astype(h[:, 0] * 0, "int32")), loss="mse")
    with pytest.raises(gn.DataError, match="computed from a NaN"):
        model.predict([np.nan])
    with pytest.raises(gn.TrainingError):
        for _ in range(2):
            model.step([1e10], [0], optimizer=gn.SGD(1e30))
    assert model.params["w"] == 1


def test_tokens_summed_over_time_are_judged_by_their_own_steps():
    x = gn.Input((None,), "int32")
    model = gn.Model(x, gn.Embedding(4, 1)(gn.sum(x, 1) - 1))
    np.testing.assert_array_equal(*model.predict([[3], [1, 1, 1]]))
    with pytest.raises(gn.DataError, match="got token 4"):
        model.predict([[5], [1, 1, 1]])


def test_a_step_may_merge_the_batch_of_its_computed_tokens():
    x, table = gn.Input((None, 2)), gn.Embedding(4, 1)

    def step(total, element):
        return (total + table(gn.astype(element * 2, "int32").reshape(-1)).reshape(-1, 2),) * 2

    model = gn.Model(x, gn.scan(step, np.zeros(2), x)[0])
    short, long = model.predict([np.ones((1, 2)), np.ones((3, 2))])
    np.testing.assert_allclose(3 * short, long, 1e-6)


def test_labels_that_a_callback_changed_are_checked():
    labels = Y.astype(np.int32)
    with pytest.raises(gn.DataError, match="got label 7"):
        classifier().fit(X, labels, epochs=2, callbacks=[lambda *_: labels.fill(7)], verbose=False)


def test_an_optimisers_option_is_checked_when_set_and_never_stale():
    optimizer = gn.SGD(0.5)
    with pytest.raises(gn.GlassnetError, match="weight_decay"):
        optimizer.weight_decay = -3
    step = gn.jit(lambda w: optimizer.update(w, w))
    assert step(1.0) == 0.5
    optimizer.weight_decay = 1
    with pytest.raises(gn.GlassnetError, match="options have changed"):
        step(1.0)
