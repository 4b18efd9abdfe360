"""The processes that train together: this one alone, or all the ranks of mpiexec."""

from importlib.util import find_spec
from types import TracebackType
from typing import Any

from glassnet.cli.output import note
from glassnet.errors import GlassnetError


class Processes:
    """The first rank leads: it alone speaks and writes files."""

    def __init__(self, mpi: bool, quiet: bool = False) -> None:
        self.comm: Any = None
        if mpi:
            if not find_spec("mpi4py"):
                raise GlassnetError('--mpi needs mpi4py; install it with: pip install "glassnet[mpi]"')
            from mpi4py import MPI

            self.comm = MPI.COMM_WORLD
        self.leads = not mpi or self.comm.rank == 0
        self.speaks = self.leads and not quiet
        self.together = False

    def note(self, text: str) -> None:
        if self.speaks:
            note(text)

    def leave_together(self) -> None:
        """The launcher ends all ranks when one leaves, perhaps while the first is writing."""
        if self.comm:
            self.comm.Barrier()
        self.together = True

    def __enter__(self) -> "Processes":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        """A rank that left alone would keep the others waiting for its gradients."""
        if error and self.comm and not self.together:
            from mpi4py.run import set_abort_status

            set_abort_status(1)
