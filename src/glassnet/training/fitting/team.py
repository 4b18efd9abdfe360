"""The processes that train a model together: one alone, or the ranks of an MPI communicator."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from glassnet.errors import GlassnetError

if TYPE_CHECKING:
    from mpi4py.MPI import Comm

    from glassnet.training.model import Model

T = TypeVar("T")


class Team:
    rank, size, alone = 0, 1, True
    failed = False  # whether all ranks have raised an error at the same place

    def share(self, value: T) -> list[T]:
        """Every rank's value. All ranks must call it at the same place."""
        return [value]

    def first(self, value: T) -> T:
        """The first rank's value, which may hold large arrays."""
        return value

    def part(self, rows: int) -> slice:
        """This rank's rows. The first rank always has some."""
        return slice(-(-rows * self.rank // self.size), -(-rows * (self.rank + 1) // self.size))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        pass


class Ranks(Team):
    """A rank that fails shares its error in place of its next value, so that all raise it and none waits.

    Ctrl-C is shared likewise, so that all stop after the same step. A second one ends the job at once.
    """

    alone = False

    def __init__(self, comm: Comm, model: Model) -> None:
        if not hasattr(comm, "Allreduce") or not comm:
            raise GlassnetError(f"expected comm to be mpi4py's communicator, such as MPI.COMM_WORLD, got {comm!r}")
        from mpi4py import MPI

        self.comm, self.rank, self.size, self.in_place = comm, comm.rank, comm.size, MPI.IN_PLACE
        self.interrupted = self.catching = False
        cores = MPI.Get_processor_name(), os.sched_getaffinity(0) if sys.platform == "linux" else None
        neighbours = self.share(cores).count(cores)  # a launcher may have bound each rank to cores of its own
        if model.engine.threads is None and model.engine.backend in (None, "cpu"):
            from glassnet.backends.cpu.threads import allowance

            model.use(threads=max(1, allowance() // neighbours))

    def share(self, value: T) -> list[T]:
        own = (KeyboardInterrupt, "Ctrl-C") if self.interrupted and not self.failed else None
        problems, values = zip(*self.comm.allgather((own, value)))
        for rank, problem in enumerate(problems):
            if problem:
                self.failed = True
                kind, message = problem
                raise kind(f"rank {rank}: {message}")
        return list(values)

    def first(self, value: T) -> T:
        from mpi4py.util import pkl5  # which sends arrays with no copy, and past 2 GB

        self.share(None)
        with self.in_step():
            return pkl5.Intracomm(self.comm).bcast(value)

    def sum_in_place(self, flat: np.ndarray) -> None:
        self.comm.Allreduce(self.in_place, flat)

    @contextlib.contextmanager
    def in_step(self) -> Iterator[None]:
        """The other ranks wait in an all-reduce, where no message can reach them, so an error ends the job."""
        try:
            yield
        except BaseException as error:
            self._abort(error)

    def _abort(self, error: BaseException) -> None:
        print(f"rank {self.rank}: {type(error).__name__}: {error}", file=sys.stderr, flush=True)
        self.comm.Abort(1)

    def _note_interrupt(self, *_: object) -> None:
        self.interrupted = True
        signal.signal(signal.SIGINT, lambda *_: self._abort(KeyboardInterrupt("a second Ctrl-C")))

    def __enter__(self) -> Self:
        in_main = threading.current_thread() is threading.main_thread()
        self.catching = in_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if self.catching:
            signal.signal(signal.SIGINT, self._note_interrupt)
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        if self.catching:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        if error is None:
            self.share(None)
        elif isinstance(error, KeyboardInterrupt) and not self.failed:  # perhaps between two ranks' messages
            self._abort(error)
        elif not self.failed:
            own = isinstance(error, GlassnetError)
            self.comm.allgather(((kind, str(error)) if own else (GlassnetError, f"{kind.__name__}: {error}"), None))
