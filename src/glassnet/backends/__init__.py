"""Back ends, which turn a program of primitives into something that runs."""

from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import Protocol

import numpy as np

from glassnet.errors import GlassnetError
from glassnet.graph.program import Program

NAMES = ("cpu", "numpy", "jax")
MOST_THREADS = 256


class Executable(Protocol):
    def run(self, arrays: tuple[np.ndarray, ...], rows: int = 1, time: int = 1) -> Sequence[np.ndarray]:
        """One step for each batch of `rows`. The arrays must be contiguous, and of the inputs' types and shapes."""

    def snapshot(self) -> Callable[[], None]:
        """A function that puts the cells that this program updates back to their present values."""


def check_choice(backend: str | None, threads: int | None = None) -> None:
    if backend is not None and backend not in NAMES:
        raise GlassnetError(f"backend must be one of {', '.join(NAMES)}, got {backend!r}")
    if backend == "jax" and not find_spec("jax"):
        raise GlassnetError('backend="jax" needs JAX; install it with: pip install "jax[cuda]", or jax for the CPU')
    if threads is not None and (not isinstance(threads, int | np.integer) or not 1 <= threads <= MOST_THREADS):
        raise GlassnetError(f"threads must be a whole number from 1 to {MOST_THREADS}, got {threads!r}")


def compile_program(
    program: Program, backend: str | None = None, threads: int | None = None, batch: int = 1, time: int = 1
) -> Executable:
    """An executable for steps of up to `batch` rows, and sequences of up to `time`."""
    if backend == "numpy":
        from glassnet.backends.array import ArrayExecutable

        return ArrayExecutable(program, batch)
    from glassnet.backends.array import ArrayExecutable

    return ArrayExecutable(program, batch)
