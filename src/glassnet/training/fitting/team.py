"""The processes that train a model together: one alone, or the ranks of an MPI communicator."""

from __future__ import annotations

import contextlib
import os
import sys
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

    def share(self, value: T) -> list[T]:
        """Every rank's value. All ranks must call it at the same place."""
        return [value]

    def part(self, rows: int) -> slice:
        """This rank's rows. The first rank always has some."""
        return slice(-(-rows * self.rank // self.size), -(-rows * (self.rank + 1) // self.size))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        pass


class Ranks(Team):
    """A rank that fails shares its error in place of its next value, so that all raise it and none waits."""

    alone = False

    def __init__(self, comm: Comm, model: Model) -> None:
        if not hasattr(comm, "Allreduce"):
            raise GlassnetError(f"expected comm to be mpi4py's communicator, such as MPI.COMM_WORLD, got {comm!r}")
        from mpi4py import MPI

        self.comm, self.rank, self.size, self.in_place = comm, comm.rank, comm.size, MPI.IN_PLACE
        self.failed = False
        cores = MPI.Get_processor_name(), os.sched_getaffinity(0) if sys.platform == "linux" else None
        neighbours = self.share(cores).count(cores)  # a launcher may have bound each rank to cores of its own
        if model.engine.threads is None and model.engine.backend in (None, "cpu"):
            from glassnet.backends.cpu.threads import allowance

            model.use(threads=max(1, allowance() // neighbours))

    def share(self, value: T) -> list[T]:
        problems, values = zip(*self.comm.allgather((None, value)))
        for rank, problem in enumerate(problems):
            if problem:
                self.failed = True
                kind, message = problem
                raise kind(f"rank {rank}: {message}")
        return list(values)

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

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        if error is None:
            self.share(None)
        elif isinstance(error, KeyboardInterrupt):  # it may come anywhere, even between two ranks' messages
            self._abort(error)
        elif not self.failed:
            own = isinstance(error, GlassnetError)
            self.comm.allgather(((kind, str(error)) if own else (GlassnetError, f"{kind.__name__}: {error}"), None))
