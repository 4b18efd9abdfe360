"""What each MPI rank runs for test_mpi.py: the functions that its arguments name. It pickles their results."""

import os
import pickle
import signal
import sys
import threading
import time
from pathlib import Path

import numpy as np
from training.models import classifier, line, points, tagger, texts

import glassnet as gn


def dropout_clipping_and_early_stopping(**options):
    model, (x, y) = classifier(0.3, threads=1), points(42)
    optimizer = gn.Adam(gn.cosine(0.3), clip_norm=0.5)  # of 33 rows, the last batch has one, and so a rank has none
    return model, model.fit(
        x, y, epochs=30, batch_size=16, optimizer=optimizer, validation=9 / 42, patience=2, **options
    )


def sequences_in_windows(backend="cpu", **options):
    model = tagger(threads=1, backend=backend)
    return model, model.fit(*texts(), epochs=2, batch_size=5, window=4, optimizer=gn.SGD(0.5, 0.9), **options)


def through_numpy(**options):
    return sequences_in_windows("numpy", **options)


def through_jax(**options):
    model = classifier(0.3, backend="jax")
    return model, model.fit(*points(33), epochs=2, batch_size=16, **options)


def costs_with_unlike_weights(**options):
    x, labels, (data, classes) = gn.Input(5), gn.Input((), "int32"), points(23)
    logits = gn.Dense(3)(x)
    costs = [gn.cross_entropy(logits, labels, np.array([9.0, 1, 0])), gn.mean(gn.square(logits))]
    model = gn.Model(x, logits, loss=costs, threads=1)
    batches = [(data[:15], classes[:15]), (data[15:], classes[15:])]
    return model, model.fit(batches, epochs=2, optimizer=gn.SGD(0.3), **options)


AS_ONE_PROCESS = [
    dropout_clipping_and_early_stopping,
    sequences_in_windows,
    through_numpy,
    through_jax,
    costs_with_unlike_weights,
]


def batch_norm(**options):
    model = classifier(norm=True, seed=0)
    model.params["out.bias"] = np.full(3, options["comm"].rank)  # all must start from the first rank's weights
    return model, model.fit(*points(17), epochs=2, batch_size=16, validation=points(5), **options)


def resumed(**options):
    for epochs in 2, 4:
        model = classifier(0.3, threads=1)
        history = model.fit(
            *points(), epochs=epochs, batch_size=16, checkpoint="run.safetensors", resume=True, **options
        )
    return model, history


def unbroken(**options):
    model = classifier(0.3, threads=1)
    return model, model.fit(*points(), epochs=4, batch_size=16, **options)


def failing_callback(comm, **options):
    def fail(model, history):
        return 1 / (model.epochs != 2 or comm.rank != 1) == 0

    line(threads=1).fit([1, 2], [2, 4], epochs=3, callbacks=[fail], checkpoint="failed.safetensors", comm=comm)


def bad_label_on_one_rank(comm, **options):
    x, y = points()
    classifier(threads=1).fit(x, y + comm.rank, comm=comm)


def other_data_on_each_rank(comm, **options):
    classifier(threads=1).fit(*points(seed=comm.rank), comm=comm)


def fewer_batches_on_one_rank(comm, **options):
    line(threads=1).fit([([1, 2], [2, 4])] * (1 + comm.rank), comm=comm)


def nan_in_the_data(**options):
    line(threads=1).fit([1, 2, 3, np.nan], [2, 4, 6, 8], batch_size=2, shuffle=False, **options)


def summed_loss(**options):
    x = gn.Input(1)
    y = gn.Dense(1)(x)
    gn.Model(x, y, loss=gn.sum(gn.square(y - x)), threads=1).fit([1, 2], **options)


def other_epochs_on_each_rank(comm, **options):
    line(threads=1).fit([1, 2], [2, 4], epochs=1 + comm.rank, comm=comm)


def other_rate_on_each_rank(comm, **options):
    line(threads=1).fit([1, 2], [2, 4], optimizer=gn.SGD(gn.cosine(1 + comm.rank)), comm=comm)


def rate_changed_on_one_rank(comm, **options):
    callbacks = [lambda model, history: setattr(model.optimizer, "lr", 0.5)] * comm.rank
    line(threads=1).fit([1, 2], [2, 4], epochs=2, callbacks=callbacks, comm=comm)


def option_changed_on_one_rank(comm, **options):
    callbacks = [lambda model, history: setattr(model.optimizer, "weight_decay", 0.5)] * comm.rank
    line(threads=1).fit([1, 2], [2, 4], epochs=2, callbacks=callbacks, comm=comm)


def contrastive_loss(**options):
    x = gn.Input(5)
    a = gn.Dense(3)(x)
    gn.Model(x, a, loss=gn.mean(gn.log(gn.sum(gn.exp(a @ a.T), 1))), threads=1).fit(points()[0], **options)


def centred_rows(**options):
    x = gn.Input(5)
    gn.Model(x, gn.Dense(3)(gn.switch(x, x - gn.mean(x, 0))), loss="cross_entropy", threads=1).fit(*points(), **options)


def batch_norm_of_single_rows(**options):
    classifier(norm=True, threads=1).fit(*points(), batch_size=3, **options)


def batch_norm_of_small_batches(**options):
    classifier(norm=True, threads=1).fit([points(2)] * 3, **options)


def no_communicator(comm, **options):
    line(threads=1).fit([1, 2], [2, 4], comm=comm.Split(MPI.UNDEFINED))


def interrupted_and_resumed(comm, **options):
    """Ctrl-C comes within the third epoch, and reaches the first rank while it already waits for the second."""

    def rate(step):
        if step == 9 and not stopped:
            if comm.rank:
                time.sleep(0.5)
            threading.Timer(0 if comm.rank else 0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            time.sleep(0.1 * comm.rank)
        return 1e-3

    stopped, options = [], options | {"comm": comm, "checkpoint": "interrupted.safetensors", "resume": True}
    while True:
        model = classifier(0.3, threads=1)
        try:
            history = model.fit(*points(), epochs=4, batch_size=16, optimizer=gn.Adam(rate), **options)
        except KeyboardInterrupt:
            stopped.append(model.steps)
            comm.Barrier()
            assert 8 <= model.steps == gn.load("interrupted.safetensors").steps < 16
        else:
            assert len(stopped) == 1 and signal.getsignal(signal.SIGINT) is signal.default_int_handler
            return model, history


def failing_within_a_step(comm, **options):
    class Failing(MPI.Intracomm):
        def Allreduce(self, *buffers):
            raise MemoryError("no room for the gradient")

    line(threads=1).fit([1, 2], [2, 4], comm=Failing(comm) if comm.rank else comm)


if __name__ == "__main__":
    from mpi4py import MPI

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background starts with none
    results = {}
    for name in sys.argv[1:]:
        try:
            model, history = globals()[name](comm=MPI.COMM_WORLD, verbose=name == "unbroken")
            results[name] = dict(model.params), dict(history), model.engine.threads
        except (gn.GlassnetError, ZeroDivisionError) as error:
            results[name] = error
    Path(f"{MPI.COMM_WORLD.rank}.pickle").write_bytes(pickle.dumps(results))
