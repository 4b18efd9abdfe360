"""`fit` and `step`, against updates worked out with NumPy."""

import gc
import tracemalloc
import weakref

import numpy as np
import pytest
from training.models import assert_same_weights, classifier, line, points, tagger, texts

import glassnet as gn
from glassnet.training import feeding
from glassnet.training.fitting import epochs, trainer


def test_steps_match_numpy_with_a_short_last_batch(backend):
    x, y = np.linspace(-1, 2, 7), np.linspace(3, 0, 7)
    model = line(backend=backend)
    history = model.fit(x, y, epochs=2, batch_size=3, optimizer=gn.SGD(0.1), shuffle=False, verbose=False)
    w, losses = 1.0, []
    for _ in range(2):
        errors = []
        for rows in np.split(np.arange(7), [3, 6]):
            errors += list(error := w * x[rows] - y[rows])
            w -= 0.1 * np.mean(2 * error * x[rows])
        losses.append(np.mean(np.square(errors)))
    assert model.params["w"] == pytest.approx(w, rel=1e-5)
    assert history == {"loss": pytest.approx(losses, rel=1e-5)}


def test_the_mean_loss_weighs_every_sample_alike(backend):
    x, y, model = np.zeros(3), np.sqrt([10, 10, 9]), line(backend=backend)
    assert model.fit(x, y, batch_size=2, verbose=False)["loss"] == [pytest.approx(29 / 3)]
    assert model.evaluate([(x[:2], y[:2]), (x[2:], y[2:])])["loss"] == pytest.approx(29 / 3)
    assert model.evaluate(x, y)["loss"] == pytest.approx(29 / 3)


def test_a_column_of_predictions_is_not_broadcast_against_targets(backend):
    assert line(backend=backend).evaluate([[1], [2]], [0, 1])["loss"] == 1.0


def test_back_ends_draw_the_same_dropout(backend):
    models = [classifier(0.5, backend=each) for each in (backend, "numpy")]
    for model in models:
        model.fit(*points(), epochs=3, batch_size=16, optimizer=gn.SGD(0.3, 0.9, clip_norm=0.5), verbose=False)
    assert_same_weights(*models, tolerance=1e-5)


def test_the_seed_decides_the_bits_however_steps_are_split_into_calls(monkeypatch, backend):
    def trained(seed):
        model = classifier(0.2, seed=seed, backend=backend)
        return model, model.fit(*points(200), epochs=2, batch_size=8, verbose=False)

    first, history = trained(1)
    monkeypatch.setattr(trainer.Trainer, "call_seconds", lambda *_: 0)
    second, again = trained(1)
    assert_same_weights(first, second)
    assert history == again != trained(2)[1]


def test_two_calls_equal_one_longer_call():
    once, twice = classifier(0.2), classifier(0.2)
    once.fit(*points(), epochs=4, batch_size=16, verbose=False)
    for _ in range(2):
        twice.fit(*points(), epochs=2, batch_size=16, verbose=False)
    assert_same_weights(once, twice)


@pytest.mark.parametrize("count", [1, 2, 7, 1000])
def test_each_epoch_meets_every_row_once(count):
    assert all(sorted(epochs.shuffled(count, 0, epoch)) == list(range(count)) for epoch in range(5))


def test_rows_meet_again_in_a_batch_only_by_chance():
    batch_of = np.array([np.argsort(epochs.shuffled(2000, 0, epoch)) // 20 for epoch in range(30)])
    pairs = batch_of[:, :, None] == batch_of[:, None, :200]
    meetings = pairs.sum(0)[~np.eye(2000, 200, dtype=bool)]
    chance = 19 / 1999
    assert meetings.var() == pytest.approx(30 * chance * (1 - chance), rel=0.05)  # as for independent shuffles


def test_validation_takes_every_class_from_sorted_rows():
    x, y = points(100)[0], np.repeat([0, 1, 2], [80, 17, 3])
    kept, held = epochs.split_rows(feeding.feed(classifier(), x, y), 0.2, seed=0)
    assert sorted([*kept, *held]) == list(range(100))
    assert np.bincount(y[held]).tolist() == [16, 3, 1]


def test_a_share_validates_as_the_same_rows_given_apart_do():
    (x, y), by_share, apart = points(), classifier(), classifier()
    kept, held = epochs.split_rows(feeding.feed(apart, x, y), 0.2, seed=0)
    history = by_share.fit(x, y, epochs=2, batch_size=16, validation=0.2, verbose=False)
    assert history == apart.fit(x[kept], y[kept], epochs=2, batch_size=16, validation=(x[held], y[held]), verbose=False)
    assert history["val_loss"][-1] == apart.evaluate(x[held], y[held])["loss"]


def test_early_stopping_goes_back_to_the_best_weights():
    model, ones = line(), np.ones(4)  # w climbs from 1 towards 3, and passes the 2 that validation wants
    options = {"epochs": 50, "optimizer": gn.SGD(0.1), "validation": (ones, 2 * ones), "verbose": False}
    history = model.fit(ones, 3 * ones, patience=2, **options)
    assert (history.best_epoch, len(history["loss"])) == (2, 5)
    assert model.params["w"] == pytest.approx(3 - 2 * 0.8**3)


def test_a_callback_sees_each_epoch_and_may_stop():
    seen = []

    def watch(model, history):
        seen.append(model.epochs)
        return np.float64(len(history["loss"])) == 3

    line().fit([1], [2], epochs=9, callbacks=[watch], verbose=False)
    assert seen == [1, 2, 3]


def test_a_schedule_lasts_as_long_as_the_fit():
    model = line()
    model.fit([1.0] * 2, [0.0] * 2, epochs=2, batch_size=1, optimizer=gn.SGD(gn.cosine(0.1)), verbose=False)
    rates = 0.05 * (1 + np.cos(np.pi * np.arange(4) / 4))
    assert model.params["w"] == pytest.approx(np.prod(1 - 2 * rates))


def test_an_optimiser_keeps_moments_for_each_model_and_a_model_for_each_optimiser():
    shared, used, fresh, other = gn.Adam(0.1), line(), line(), line()
    for _ in range(5):
        other.step([1], [5], optimizer=shared)
    own = gn.Adam(0.1)
    for target in (3, -1, 2):
        used.step([1], [target], optimizer=shared)
        used.step([1], [target], optimizer=gn.SGD(0.0, momentum=0.9))
        fresh.step([1], [target], optimizer=own)
    assert_same_weights(used, fresh)


def test_steps_and_iterables_train_as_fit_does():
    (x, y), whole, stepped, iterated = points(), classifier(0.2), classifier(0.2), classifier(0.2)
    history = whole.fit(x, y, batch_size=20, shuffle=False, verbose=False)
    batches = [(x[first : first + 20], y[first : first + 20]) for first in (0, 20, 40)]
    losses = [stepped.step(*batch) for batch in batches]
    assert iterated.fit(iter(batches), verbose=False)["loss"] == pytest.approx(history["loss"])
    assert np.average(losses, weights=[2, 2, 1]) == pytest.approx(history["loss"][0])
    assert_same_weights(whole, stepped, 1e-6)
    assert_same_weights(whole, iterated, 1e-6)


def test_frozen_layers_stay():
    model = classifier()
    before = dict(model.params)
    model.freeze("hidden")
    model.step(*points())
    assert [name for name in before if (before[name] == model.params[name]).all()] == ["hidden.weight", "hidden.bias"]


def test_a_memory_map_of_another_type_is_not_copied_whole(tmp_path):
    x, y = points(200_000)
    np.save(tmp_path / "x.npy", x.astype(np.float64))
    mapped, in_memory, model = np.load(tmp_path / "x.npy", mmap_mode="r"), classifier(), classifier()
    tracemalloc.start()
    samples = feeding.feed(model, mapped, y.astype(np.int32)).samples
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 2 and samples.rows == len(x)
    model.fit(mapped[:500], y[:500], verbose=False)
    in_memory.fit(x[:500], y[:500], verbose=False)
    assert_same_weights(model, in_memory)


def test_overlapping_windows_of_a_text_are_not_copied():
    windows = np.lib.stride_tricks.sliding_window_view(np.arange(5000, dtype=np.uint8) % 4, 101)
    samples = feeding.feed(tagger(), windows[:, :-1], windows[:, 1:]).samples
    assert all(np.shares_memory(column, windows) for column in samples.columns.values())
    model = tagger()
    assert model.evaluate(windows[:9, :-1], windows[:9, 1:]) == model.evaluate(
        *map(np.array, (windows[:9, :-1], windows[:9, 1:]))
    )


def test_several_inputs_outputs_and_costs():
    a, b = gn.Input(5, name="a"), gn.Input(2, name="b")
    h = gn.tanh(gn.Dense(16)(gn.concatenate([a, b], -1)))
    outputs = [gn.Dense(3, name="kind")(h), gn.Dense(1, name="size")(h)]
    model = gn.Model([a, b], outputs, loss=["cross_entropy", "mse", 1e-3 * gn.mean(gn.square(h))])
    x, labels = points(200)
    inputs, sizes = [x, x[:, 3:]], x[:, 3] - x[:, 4]
    model.fit(inputs, [labels, sizes], epochs=30, optimizer=gn.Adam(0.03), verbose=False)
    scores = model.evaluate({"b": x[:, 3:], "a": x}, {"size": sizes, "kind": labels})
    assert scores == model.evaluate(inputs, [labels, sizes])
    assert scores["kind_accuracy"] > 0.9 and scores["size_r2"] > 0.9


def test_an_input_can_be_its_own_target():
    x, data = gn.Input(5), points()[0]
    model = gn.Model(x, gn.Dense(5)(x), loss="mse")
    assert model.evaluate(data)["loss"] == pytest.approx(np.square(model.predict(data) - data).mean())
    losses = model.fit(data, epochs=40, optimizer=gn.SGD(0.5), validation=data, verbose=False)["val_loss"]
    assert losses[-1] < 1e-3 and set(model.gradients(data)) == set(model.params)


def test_a_padded_batch_trains_as_its_sequences_do_one_by_one(backend):
    (x, y), model, oracle = texts(), tagger(backend=backend), tagger(backend="numpy")
    apart = [oracle.gradients([tokens], [targets]) for tokens, targets in zip(x, y)]
    mean = {name: np.average([each[name] for each in apart], 0, list(map(len, x))) for name in oracle.params}
    model.step(x, y, optimizer=gn.SGD(1.0))
    assert_same_weights(model, {name: oracle.params[name] - mean[name] for name in mean}, 1e-6)


def test_windows_carry_the_state(backend):
    (x, y), model = texts(), tagger(backend=backend)
    history = model.fit(x, y, batch_size=4, window=4, optimizer=gn.SGD(0.0), shuffle=False, verbose=False)
    assert {key: values[0] for key, values in history.items()} == pytest.approx(tagger(backend="numpy").evaluate(x, y))
    assert model.steps == 3 + 2


def test_fit_names_its_device_and_is_silent_on_request(capsys):
    line(backend="numpy").fit([1], [2], verbose=False)
    assert capsys.readouterr() == ("", "")
    line(backend="numpy").fit([1], [2])
    out, err = capsys.readouterr()
    assert not out and "training on cpu, through NumPy" in err and "loss 1.0000" in err


def test_a_dropped_model_frees_its_data_and_itself():
    (x, y), model = points(), classifier()
    model.fit(x, y, verbose=False)
    model.predict(x)
    references = weakref.ref(x), weakref.ref(model)
    del x
    gc.collect()
    assert references[0]() is None
    del model
    gc.collect()
    assert references[1]() is None


def test_compiled_steps_flush_adams_moments_and_leave_the_callers_mode(backend):
    """Some processors are very slow with denormals, and 0.9 of the smallest rounds back to itself."""
    model, x = line(backend=backend), np.eye(2001, 1)  # only the first row has a gradient
    model.fit(x, 3 * x, batch_size=1, optimizer=gn.Adam(), shuffle=False, verbose=False)
    mean, square = (moment.item() for moment in model.moments.state().arrays.values())
    assert square == pytest.approx(0.001 * 4**2 * 0.999**2000, rel=1e-3)
    assert abs(mean) <= (1e-44 if backend == "numpy" else 0)  # NumPy has no mode that flushes them
    assert np.float32(1e-30) * np.float32(1e-10) > 0


def test_adam_starts_gently_on_a_weight_that_was_frozen():
    x = gn.Input(1)
    model = gn.Model(x, x * gn.Param(np.ones(1), name="w") + gn.Param(np.zeros(1), name="b"), loss="mse")
    model.freeze("w")
    model.fit(np.ones(2000), np.full(2000, 1e6), batch_size=1, optimizer=gn.Adam(1e-3), verbose=False)
    model.unfreeze()
    for step in range(1, 4):  # under a steady gradient, each of Adam's steps is as long as its rate
        model.step([1], [1e6])
        assert (model.params["w"] - 1, model.params["b"] - 2) == pytest.approx([step / 1000] * 2, abs=1e-4)


def test_an_optimisers_options_may_change_between_steps():
    model, optimizer = line(), gn.SGD(0.1)
    for decay, expected in (0, 1), (1, 0.9):
        optimizer.weight_decay = decay
        model.step([0], [0], optimizer=optimizer)
        assert model.params["w"] == optimizer.update(np.ones(1), np.zeros(1)) == pytest.approx(expected)


def test_a_cosine_runs_its_course_over_windows_of_unequal_sequences():
    model, rates = tagger(backend="numpy"), []
    optimizer, plain = gn.SGD(gn.cosine(0.1)), gn.SGD.rates
    optimizer.rates = lambda *arguments: rates.append(plain(optimizer, *arguments)) or rates[-1]
    model.fit(*texts([2] * 19 + [40]), epochs=2, batch_size=2, window=4, optimizer=optimizer, verbose=False)
    np.testing.assert_allclose(np.concatenate(rates), 0.05 + 0.05 * np.cos(np.pi * np.arange(38) / 38), 1e-5)


def test_a_callback_may_profile_with_another_optimiser():
    models = classifier(), classifier()
    for model, callbacks in zip(models, ([], [lambda m, _: m.profile(*points(), optimizer=gn.Adam())])):
        model.fit(*points(), epochs=2, callbacks=callbacks, verbose=False)
    assert_same_weights(*models)


def test_a_callback_may_change_the_data_in_place(backend):
    x, y = np.ones((2, 4, 1), np.float32)
    options = {"optimizer": gn.SGD(0.0), "callbacks": [lambda *_: np.add(y, 1, out=y)], "verbose": False}
    assert line(backend=backend).fit(x, y, epochs=3, **options)["loss"] == [0, 1, 4]
