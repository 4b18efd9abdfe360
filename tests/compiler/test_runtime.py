"""Compiled code within someone's process: its cache, its threads and its memory."""

import gc
import multiprocessing
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import glassnet as gn
from glassnet.backends.cpu import cache, threads
from glassnet.backends.cpu.executable import CpuExecutable
from glassnet.backends.cpu.target import Target
from glassnet.graph.primitive import constant
from glassnet.graph.program import make_program

X = np.random.default_rng(0).random((512, 300), np.float32)
Y = X[:, :10].argmax(1)
TRAIN = """
import hashlib, multiprocessing, os, sys
import numpy as np, glassnet as gn

def trained(_=None):
    x = gn.Input(300)
    model = gn.Model(x, gn.Dense(10)(gn.relu(gn.Dense(128)(x))), loss="cross_entropy", threads=2)
    data = np.random.default_rng(0).random((512, 300), np.float32)
    model.fit(data, data[:, :10].argmax(1), epochs=3, verbose=False)
    return hashlib.sha256(model.predict(data)).hexdigest()

if __name__ == "__main__":
    if "ONE_CORE" in os.environ:
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    print(trained())
    for method in sys.argv[1:]:
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(*pool.map_async(trained, [0]).get(100))
"""


def network(count=2):
    x = gn.Input(300)
    return gn.Model(x, gn.Dense(10)(gn.relu(gn.Dense(128)(x))), loss="cross_entropy", threads=count)


def start(folder, *arguments, **options):
    (folder / "train.py").write_text(TRAIN)
    return subprocess.Popen(
        [sys.executable, folder / "train.py", *arguments], stdout=subprocess.PIPE, text=True, **options
    )


@pytest.fixture
def entries(tmp_path, monkeypatch):
    monkeypatch.setenv("GLASSNET_CACHE", str(tmp_path))
    return tmp_path / "code"


def test_children_that_are_forked_or_spawned_get_the_same_bits(tmp_path):
    lines = start(tmp_path, "fork", "spawn").communicate(timeout=200)[0].split()
    assert len(lines) == 3
    assert len(set(lines)) == 1


def test_two_processes_fill_one_cache_and_one_core_gives_the_same_bits(tmp_path, entries):
    (tmp_path / "other").mkdir()
    both = start(tmp_path, env=os.environ | {"PATH": ""}), start(tmp_path / "other", env=os.environ | {"ONE_CORE": "1"})
    first, second = (process.communicate(timeout=200)[0] for process in both)
    assert first == second != ""
    assert 1 < len(list(entries.iterdir())) < 5  # the same code has the same name in every process


def test_the_cache_is_used_and_is_private(entries):
    assert cache.cached("key", lambda: b"code") == cache.cached("key", pytest.fail) == b"code"
    assert entries.stat().st_mode & 0o077 == 0
    entries.chmod(0o777)
    assert cache.cached("key", lambda: b"own") == b"own"


@pytest.mark.parametrize("damage", [lambda old: old[:-1], lambda old: b"", lambda old: old[:-1] + b"x"])
def test_a_damaged_entry_is_a_miss(entries, damage):
    cache.cached("key", lambda: b"code")
    (entry,) = entries.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.cached("key", lambda: b"anew") == b"anew"


def test_a_cache_that_cannot_be_written_is_a_miss(entries):
    entries.write_text("a file is in the way")
    assert gn.jit(lambda x: x + 1)(1.0) == 2


def test_another_processor_has_entries_of_its_own(entries):
    ir = "define void @f() {\nret void\n}"
    for cpu in ("haswell", "x86-64"):
        Target("x86_64-linux-gnu", cpu).compile(ir)
    assert len(list(entries.iterdir())) == 2


def test_an_unknown_processor_is_refused(monkeypatch):
    monkeypatch.setenv("GLASSNET_CPU", "nonsense")
    with pytest.raises(gn.GlassnetError, match="GLASSNET_CPU"):
        gn.jit(lambda x: x + 1)(1.0)


def test_a_step_too_large_for_any_memory_is_refused():
    def total(x):
        table = gn.tanh(x[:, None] - x)
        return gn.sum(table @ table)

    with pytest.raises(gn.GlassnetError, match="GB, which is more than this machine has"):
        gn.jit(total)(np.ones(10**7, np.float32))


def test_the_cache_drops_its_oldest_entries(entries, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 5000)
    for number in range(200):
        cache.cached(str(number), lambda: bytes(1000))
    assert len(list(entries.iterdir())) < 60
    assert cache.cached("199", pytest.fail)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 64),
        ({"sys/fs/cgroup/cpu.max": "max 100000"}, 64),
        ({"sys/fs/cgroup/cpu.max": "350000 100000"}, 3),
        ({"sys/fs/cgroup/cpu.max": "50000 100000"}, 1),
        ({"proc/self/cgroup": "0::/jobs/mine\n", "sys/fs/cgroup/jobs/cpu.max": "200000 100000"}, 2),
        ({"sys/fs/cgroup/cpu/cpu.cfs_quota_us": "400000", "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000"}, 4),
        ({"sys/fs/cgroup/cpu/cpu.cfs_quota_us": "-1", "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_threads_follow_a_containers_limit(files, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert threads.allowance(tmp_path) == expected
    assert threads.default_threads(tmp_path) == min(expected, 16)


def test_idle_workers_go_to_sleep():
    network().fit(X, Y, verbose=False)
    alarms, deadline = [alarm for _, alarm in threads.pool().workers], time.monotonic() + 60
    while any(alarm.is_set() for alarm in alarms) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert alarms
    assert not any(alarm.is_set() for alarm in alarms)


def test_threads_may_predict_with_one_model_and_train_others_at_once():
    model = network()
    expected = [model.predict(X[first:]) for first in range(0, 400, 10)]
    with ThreadPoolExecutor(4) as executor:
        losses = [executor.submit(network().fit, X, Y, epochs=5, verbose=False) for _ in range(2)]
        found = list(executor.map(lambda first: model.predict(X[first:]), range(0, 400, 10)))
    for one, other in zip(found, expected):
        np.testing.assert_array_equal(one, other)
    assert losses[0].result() == losses[1].result()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_that_is_forked_during_another_threads_call_can_call_too():
    program = make_program([], [constant(np.ones(3))])
    compiled = CpuExecutable(program)
    with compiled.lock:
        child = multiprocessing.get_context("fork").Process(target=compiled.run, args=[()], daemon=True)
        child.start()
    child.join(60)
    assert child.exitcode == 0


def test_denormals_are_flushed_within_a_call_and_nowhere_else():
    tiny = np.full(1, 1e-30, np.float32)
    assert gn.jit(lambda x: x * 1e-10)(tiny) == 0
    assert tiny * np.float32(1e-10) > 0


def test_models_that_are_dropped_leave_neither_memory_nor_threads():
    def after(count):
        for _ in range(count):
            network().predict(X)
        gc.collect()
        return int(Path("/proc/self/statm").read_text().split()[1]) * 4096, threading.active_count()

    (memory, running), count = after(30), int(os.environ.get("GLASSNET_MODELS", 100))
    later = after(count)
    assert later[0] - memory < 4e6 + 10_000 * count  # each model takes over half a megabyte
    assert later[1] <= running


def test_the_profile_names_the_layers_and_leaves_the_weights():
    model = network()
    before, table = dict(model.params), model.profile(X, Y)
    products = [row for row in table.rows if row["kernel"].startswith("product")]
    assert len(products) == 5
    assert {row["layer"].split(",")[0] for row in products} == {"dense1", "dense2"}
    assert all(row["GFLOPS"] > 0 for row in products)
    assert all(0 <= row["share"] <= 1 for row in table.rows)
    for name, weight in before.items():
        np.testing.assert_array_equal(model.params[name], weight)
