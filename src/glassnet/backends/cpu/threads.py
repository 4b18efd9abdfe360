"""The worker threads, which all executables share, and how many of them this process can use."""

import contextlib
import ctypes
import functools
import os
import sys
import threading
from pathlib import Path

import numpy as np

from glassnet.backends import MOST_THREADS
from glassnet.backends.cpu.emit.ir import Module
from glassnet.backends.cpu.emit.team import APART, Team
from glassnet.backends.cpu.target import Target

MOST_BY_DEFAULT = 16  # a small network's stages have too little work for more
_system = ctypes.PyDLL("kernel32" if sys.platform == "win32" else None)


def allowance(root: Path = Path("/")) -> int:
    """The CPUs that this process may run on, or fewer where a container's quota says so."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    groups, own = root / "sys/fs/cgroup", Path()
    with contextlib.suppress(OSError):
        own = Path((root / "proc/self/cgroup").read_text().rpartition(":")[2].strip().lstrip("/"))
    for group in (own, *own.parents):
        for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
            with contextlib.suppress(OSError, ValueError):
                quota, period = map(int, " ".join((groups / group / name).read_text() for name in names).split())
                count = min(count, max(1, quota // period)) if quota > 0 else count
    return count


def default_threads(root: Path = Path("/")) -> int:
    """One for each core. Two threads on one core share its multipliers, and gain nothing."""
    lists = root.glob("sys/devices/system/cpu/cpu[0-9]*/topology/thread_siblings_list")
    cores = len({path.read_text() for path in lists})
    count = allowance(root)
    return min(count, max(cores, 2) if cores else count, MOST_BY_DEFAULT)


class Pool:
    """Workers wait for jobs in native code, and when none has come for a while, sleep in Python."""

    def __init__(self) -> None:
        self.memory = np.zeros(APART * MOST_THREADS // 8, np.uint64)
        give_way = _system.SwitchToThread if sys.platform == "win32" else _system.sched_yield
        self.memory[0] = ctypes.cast(give_way, ctypes.c_void_p).value or 0
        self.address = self.memory.ctypes.data
        self.forget_workers()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self.forget_workers)

        module, target = Module(), Target.host()
        Team(module, target.architecture, 1).serve()
        self.engine = target.load(str(module))
        self.serve = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(self.engine.get_function_address("serve"))

    def forget_workers(self) -> None:
        self.memory[1:] = 0
        self.workers: list[tuple[threading.Thread, threading.Event]] = []
        self.hiring = threading.Lock()

    def wake(self, threads: int) -> None:
        if len(self.workers) < threads - 1:
            self._hire(threads - 1)
        for thread, alarm in self.workers[: threads - 1]:
            if not alarm.is_set():
                _keep_off_this_core(thread)
                alarm.set()

    def _hire(self, count: int) -> None:
        with self.hiring:
            while len(self.workers) < count:
                alarm = threading.Event()
                thread = threading.Thread(None, self._work, "glassnet", (len(self.workers) + 1, alarm), daemon=True)
                thread.start()
                self.workers.append((thread, alarm))

    def _work(self, worker: int, alarm: threading.Event) -> None:
        while alarm.wait():
            self.serve(self.address, worker)
            alarm.clear()
            if self.memory[worker * APART // 8]:  # a job came while it waited for the GIL, and looked awake
                alarm.set()


def _keep_off_this_core(thread: threading.Thread) -> None:
    """In a virtual machine Linux tends to wake a thread on the waker's core, and leaves both there for long."""
    if sys.platform == "linux" and thread.native_id:
        allowed = os.sched_getaffinity(0)
        with contextlib.suppress(OSError):
            os.sched_setaffinity(thread.native_id, allowed - {_system.sched_getcpu()} or allowed)


@functools.cache
def pool() -> Pool:
    shared = Pool()
    shared.engine.detach()  # never unloaded: a worker may be in its code as Python exits
    return shared
