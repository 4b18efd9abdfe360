"""A process for each system, which lives across workloads and is suspended whenever it has no request."""

import gc
import importlib
import os
import signal
import subprocess
import sys
import time
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.networks import Network
from benchmarks.systems import Task

ROOT = Path(__file__).resolve().parents[1]
Settings = tuple[tuple[str, Any], ...]


class System(NamedTuple):
    label: str
    module: str  # in benchmarks.systems
    variables: Settings = ()  # of its environment
    options: Settings = ()  # for its tasks

    def environment(self) -> dict[str, str]:
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
        return inherited | dict(self.variables)


class WorkerError(Exception):
    pass


class Worker:
    """Thread pools spin for a while after their work, so only a suspended process surely leaves the cores free."""

    def __init__(self, system: System) -> None:
        self.system = system
        self.connection, theirs = Pipe()
        with theirs:
            command = [sys.executable, "-m", __name__, str(theirs.fileno())]
            # In a process group of its own, it is hung up if it is suspended when the benchmark is killed.
            self.process = subprocess.Popen(
                command, cwd=ROOT, env=system.environment(), pass_fds=[theirs.fileno()], process_group=0
            )

    def prepare(self, kind: str, network: Network, check: bool) -> tuple[Any, list[str]]:
        """Compile a task and run each variant once. Gives its answer, if `check`, and the variants' names."""
        return self._ask("prepare", self.system.module, kind, network, dict(self.system.options), check)

    def pace(self, variant: str, seconds: float) -> float:
        """Seconds a step of the prepared task, timed for about `seconds`."""
        return self._ask("pace", variant, seconds)

    def _ask(self, *request: Any) -> Any:
        self.process.send_signal(signal.SIGCONT)
        try:
            self.connection.send(request)
            reply = self.connection.recv()
        except (EOFError, OSError):
            raise WorkerError(f"{self.system.label} ended with status {self.process.wait()}") from None
        self.process.send_signal(signal.SIGSTOP)
        return reply

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self.connection.close()


class _Server:
    task: Task

    def prepare(self, module: str, kind: str, network: Network, options: dict[str, Any], check: bool) -> Any:
        make = getattr(importlib.import_module(f"benchmarks.systems.{module}"), kind)
        # Systems draw different dropout masks, so they are compared without any.
        first = network.without_dropout() if check and kind == "training" else network
        self.task = make(first, **options)
        answer = self.task.answer() if check else None
        if first != network:
            self.task = make(network, **options)
        for run in self.task.variants.values():
            run()
        gc.collect()
        return answer, list(self.task.variants)

    def pace(self, variant: str, seconds: float) -> float:
        run, calls, start = self.task.variants[variant], 0, time.perf_counter()
        while not calls or time.perf_counter() - start < seconds:
            run()
            calls += 1
        return (time.perf_counter() - start) / (calls * self.task.steps)


if __name__ == "__main__":
    server, connection = _Server(), Connection(int(sys.argv[1]))
    while True:
        method, *arguments = connection.recv()
        connection.send(getattr(server, method)(*arguments))
