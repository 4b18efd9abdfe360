"""Long runs: however one is cut short, it resumes to the same bits."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.numpy
from training.models import assert_same_weights, classifier, line, points, tagger, texts

import glassnet as gn
from glassnet.training.fitting import fit, stepper, trainer

X, Y = points()
RUNS = {
    "rows": (lambda **options: classifier(0.3, norm=True, **options), (X, Y), {"validation": 0.2, "patience": 9}),
    "batches": (classifier, ([(X[first::5], Y[first::5]) for first in range(5)],), {}),
    "windows": (tagger, texts(), {"window": 3, "shuffle": False}),
}


def train(name, backend=None, model=None, **options):
    make, data, own = RUNS[name]
    model, optimizer = model or make(backend=backend), gn.Adam(gn.cosine(0.1))
    return model, model.fit(*data, epochs=3, batch_size=7, optimizer=optimizer, verbose=False, **own, **options)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.safetensors"


def interrupt_after(monkeypatch, calls, signal_type=KeyboardInterrupt):
    """With one step a call, Ctrl-C comes just as a call has changed the weights."""
    run, count = trainer.Trainer.run, iter(range(1, 10**6))

    def interrupted(*arguments):
        results = run(*arguments)
        if next(count) == calls:
            raise signal_type
        return results

    monkeypatch.setattr(trainer.Trainer, "call_seconds", lambda *_: 0)
    monkeypatch.setattr(trainer.Trainer, "run", interrupted)


@pytest.mark.parametrize(
    ("name", "backend", "calls"),
    [("rows", "cpu", 10), ("rows", "cpu", 7), ("batches", "jax", 8), ("batches", "cpu", 8), ("windows", "cpu", 7)],
)
def test_a_run_resumed_after_ctrl_c_equals_an_unbroken_one(monkeypatch, path, name, backend, calls):
    unbroken, history = train(name, backend)
    interrupt_after(monkeypatch, calls)
    with pytest.raises(KeyboardInterrupt):
        train(name, backend, checkpoint=path)
    assert gn.load(path).steps == calls - 1
    resumed, again = train(name, backend, checkpoint=path, resume=True)
    assert_same_weights(resumed, unbroken)
    assert (again, again.best_epoch) == (history, history.best_epoch)


def test_ctrl_c_within_a_long_epoch_waits_for_one_short_call(monkeypatch, backend):
    run, calls = trainer.Trainer.run, []

    def counting(own, capacity, given, rows, time):
        calls.append(rows)
        results = run(own, capacity, given, rows, time)
        if sum(calls) > 200:
            raise KeyboardInterrupt
        return results

    monkeypatch.setattr(trainer.Trainer, "run", counting)
    monkeypatch.setattr(stepper, "time", SimpleNamespace(perf_counter=lambda: sum(calls) / 1000))  # 1 ms a row
    model, ones = line(backend=backend), np.ones(10_000)
    with pytest.raises(KeyboardInterrupt):
        model.fit(ones, 0 * ones, batch_size=1, optimizer=gn.SGD(0.005), verbose=False)
    assert 10 < max(calls) <= 100 and model.steps == sum(calls[:-1])
    assert model.predict([1]).item() == pytest.approx(0.99**model.steps, rel=1e-4)


def test_a_long_epoch_is_saved_on_the_way(monkeypatch, path):
    unbroken, _ = train("rows")
    monkeypatch.setattr(fit, "CHECKPOINT_SECONDS", 0)
    interrupt_after(monkeypatch, 4, MemoryError)
    with pytest.raises(MemoryError):
        train("rows", checkpoint=path)
    assert gn.load(path).steps == 3
    assert_same_weights(train("rows", checkpoint=path, resume=True)[0], unbroken)


def test_resuming_a_finished_run_trains_no_further_and_keeps_the_best_weights(path):
    ones = np.ones(4)
    options = {"epochs": 50, "validation": (ones, 2 * ones), "patience": 2, "checkpoint": path, "resume": True}
    models = line(), line()
    histories = [model.fit(ones, 3 * ones, optimizer=gn.SGD(0.1), **options) for model in models]
    assert histories[0] == histories[1] and models[1].steps == 5
    assert_same_weights(*models)


def test_a_rate_that_a_callback_set_is_resumed(path):
    def halve(model, history):
        model.optimizer.lr /= 2

    for epochs in 2, 3:
        model = line()
        model.fit([1], [0], epochs=epochs, optimizer=gn.SGD(0.2), callbacks=[halve], checkpoint=path, resume=True)
    assert model.params["w"] == pytest.approx(0.6 * 0.8 * 0.9)


@pytest.mark.parametrize("same_objects", [False, True])
def test_what_a_callback_changed_is_resumed(path, same_objects):
    def meddle(model, history):
        optimizer = model.optimizer
        if model.epochs == 1:
            optimizer.betas = [0.5, 0.9]
            model.freeze("hidden")
        model.step(X, Y, optimizer=gn.SGD(0.0))
        model.optimizer = optimizer

    unbroken, resumed = classifier(), classifier()
    unbroken.fit(X, Y, epochs=4, callbacks=[meddle], verbose=False)
    for epochs in 2, 3, 4:
        resumed = resumed if same_objects and epochs < 4 else classifier()
        resumed.fit(X, Y, epochs=epochs, callbacks=[meddle], checkpoint=path, resume=True, verbose=False)
    assert_same_weights(resumed, unbroken)


@pytest.mark.parametrize(
    ("model", "x", "options", "message"),
    [
        (classifier(), X, {"resume": False}, "exists; resume"),
        (classifier(), X + 1, {}, "expected data to be 50 rows"),
        (classifier(), X, {"batch_size": 8}, "expected batch_size to be 64, got 8"),
        (classifier(), X, {"optimizer": gn.SGD()}, "optimiser to be Adam"),
        (classifier(seed=1), X, {}, "seed"),
        (classifier(norm=True), X, {}, "network"),
        (classifier(0.5), X, {}, "network"),
    ],
)
def test_another_run_leaves_the_file_alone(path, model, x, options, message):
    classifier().fit(X, Y, checkpoint=path, verbose=False)
    content = path.read_bytes()
    with pytest.raises(gn.GlassnetError, match=message):
        model.fit(x, Y, **{"checkpoint": path, "resume": True} | options)
    assert path.read_bytes() == content


def test_one_other_row_or_another_loss_is_another_run(path):
    x, options = np.ones(5000), {"checkpoint": path, "resume": True, "verbose": False}
    line().fit(x, x, **options)
    with pytest.raises(gn.GlassnetError, match="expected data"):
        line().fit(x, x + (np.arange(5000) == 1234), **options)
    model = line()
    with pytest.raises(gn.GlassnetError, match="network"):
        gn.Model(model.inputs, model.outputs[0], loss="binary_cross_entropy").fit(x, x, **options)


def test_a_checkpoint_of_version_1_resumes(path):
    path.write_bytes(Path(__file__).with_name("checkpoint_version_1.safetensors").read_bytes())
    resumed, unbroken = classifier(0.3), classifier(0.3)
    options = {"epochs": 4, "batch_size": 16, "validation": points(9, 1), "verbose": False}
    scaled = gn.Model(resumed.inputs, resumed.outputs[0] * 2, loss="cross_entropy")
    with pytest.raises(gn.GlassnetError, match="other constants"):
        scaled.fit(X, Y, checkpoint=path, resume=True, **options)
    history = resumed.fit(X, Y, checkpoint=path, resume=True, callbacks=[lambda m, _: m.epochs < 3], **options)
    assert history["loss"] == pytest.approx(unbroken.fit(X, Y, **options)["loss"], rel=1e-5)
    assert_same_weights(resumed, unbroken, 1e-6)


def test_a_weight_that_was_frozen_resumes_with_its_own_age(path):
    def thaw(model, history):
        model.unfreeze()

    def frozen():
        model = classifier()
        model.freeze("hidden")
        return model

    unbroken = frozen()
    unbroken.fit(X, Y, epochs=3, callbacks=[thaw], verbose=False)
    resumed = frozen()
    resumed.fit(X, Y, verbose=False)
    thaw(resumed, None)
    resumed.fit(X, Y, checkpoint=path, verbose=False)
    resumed = classifier()
    resumed.fit(X, Y, epochs=2, checkpoint=path, resume=True, verbose=False)
    assert_same_weights(resumed, unbroken)


def test_damaged_files_are_named(path):
    classifier().fit(X, Y, checkpoint=path, verbose=False)
    whole = path.read_bytes()
    with safetensors.safe_open(path, "numpy") as file:
        tensors, metadata = safetensors.numpy.load(whole), file.metadata()
    changes = {"moments/out.bias.0": np.ones(2), "tallies/all": np.ones(3), "best/out.bias": np.ones(2)}
    changed = [safetensors.numpy.save(tensors | {f"__checkpoint__/{k}": x}, metadata) for k, x in changes.items()]
    for content in b"", whole[:-9], bytes(classifier()), *changed:
        path.write_bytes(content)
        with pytest.raises(gn.FormatError, match=r"run\.safetensors"):
            classifier().fit(X, Y, epochs=2, checkpoint=path, resume=True, verbose=False)


SCRIPT = """
import os, resource, signal, sys
from training.models import classifier, points
path, trouble = sys.argv[1:]

def begin(model, history):
    if model.epochs == 3 and trouble == "ctrl-c":
        print(flush=True)
    elif model.epochs == 3:  # past the limit, a write fails as on a full disk, or the signal kills the process
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN if trouble == "full" else signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))

signal.signal(signal.SIGINT, signal.default_int_handler)
classifier(0.3).fit(*points(500), epochs=10**6, batch_size=4, callbacks=[begin], checkpoint=path, verbose=False)
"""


@pytest.mark.parametrize(("trouble", "status"), [("ctrl-c", -signal.SIGINT), ("full", 1), ("killed", -signal.SIGXFSZ)])
def test_a_process_that_ends_badly_leaves_a_file_to_resume_from(path, trouble, status):
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    command = [sys.executable, "-c", SCRIPT, path, trouble]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        if process.stdout.readline():
            process.send_signal(signal.SIGINT)
        errors = process.communicate(timeout=60)[1].decode()
    assert process.returncode == status, errors
    done = gn.load(path).epochs
    assert done >= 2 and (trouble != "full" or "run.safetensors" in errors)
    resumed, unbroken = classifier(0.3), classifier(0.3)
    resumed.fit(*points(500), epochs=done + 1, batch_size=4, checkpoint=path, resume=True, verbose=False)
    unbroken.fit(*points(500), epochs=done + 1, batch_size=4, verbose=False)
    assert_same_weights(resumed, unbroken)
