"""Back ends, which turn a program of primitives into something that runs."""

from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import Protocol

import numpy as np

from glassnet.backends.array import ArrayExecutable
from glassnet.backends.watching import Watching
from glassnet.backends.work import operations
from glassnet.errors import GlassnetError
from glassnet.graph.program import Program

NAMES = ("cpu", "numpy", "jax")
MOST_THREADS = 256
GPU_OPERATIONS = 10**9  # in a step; a smaller one takes a CPU only a few milliseconds


class Executable(Protocol):
    call_seconds: float  # how long a call should last: Ctrl-C, progress and snapshots wait for its end

    def run(
        self, arrays: tuple[np.ndarray, ...], rows: int = 1, time: int = 1, into: Sequence[np.ndarray] = ()
    ) -> Sequence[np.ndarray]:
        """One step for each batch of `rows`. The arrays must be contiguous, and of the inputs' types and shapes.

        The first outputs are written `into` those arrays, if their sizes depend on neither batch nor time.
        """

    def snapshot(self) -> Callable[[], None]:
        """A function that puts the cells that this program updates back to their present values."""


def check_choice(backend: str | None, threads: int | None = None) -> None:
    if backend is not None and backend not in NAMES:
        raise GlassnetError(f"backend must be one of {', '.join(NAMES)}, got {backend!r}")
    if backend == "jax" and not find_spec("jax"):
        raise GlassnetError('backend="jax" needs JAX; install it with: pip install "jax[cuda]", or jax for the CPU')
    if threads is not None and (not isinstance(threads, int | np.integer) or not 1 <= threads <= MOST_THREADS):
        raise GlassnetError(f"threads must be a whole number from 1 to {MOST_THREADS}, got {threads!r}")


def choose(backend: str | None, program: Program, batch: int = 1, time: int = 1) -> str:
    """The default is a GPU for large steps. JAX is imported only then, and only if it has a plug-in for one."""
    if backend is None and find_spec("jax_plugins") and operations(program.nodes, batch, time) >= GPU_OPERATIONS:
        import jax

        return "jax" if jax.default_backend() == "gpu" else "cpu"
    return backend or "cpu"


def device(backend: str) -> str:
    if backend == "jax":
        import jax

        return f"{jax.devices()[0].device_kind}, through JAX"
    return "cpu, through NumPy" if backend == "numpy" else "cpu, compiled"


def compile_program(
    program: Program,
    backend: str | None = None,
    threads: int | None = None,
    batch: int = 1,
    time: int = 1,
    ragged: bool = False,
) -> Executable:
    """An executable for steps of up to `batch` rows, and sequences of up to `time`, whose lengths may be `ragged`."""
    executable = _compiled(program, choose(backend, program, batch, time), threads, batch, time, ragged)
    return Watching(executable, program.watched) if program.watched else executable


def _compiled(program: Program, backend: str, threads: int | None, batch: int, time: int, ragged: bool) -> Executable:
    if backend == "jax":
        from glassnet.backends.jax.executable import JaxExecutable

        return JaxExecutable(program, batch, ragged)
    if backend == "numpy":
        return ArrayExecutable(program, batch)
    from glassnet.backends.cpu.executable import CpuExecutable

    return CpuExecutable(program, threads, batch, time)
