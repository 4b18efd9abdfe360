"""A compiled program, with its memory, as Python calls it."""

import ctypes
import functools
import math
import os
import threading
import weakref
from collections.abc import Callable, Sequence

import numpy as np

from glassnet.backends.cpu.emit.entry import WEIGHTS, Entry
from glassnet.backends.cpu.emit.team import POOL
from glassnet.backends.cpu.plan import make_plan
from glassnet.backends.cpu.plan.costs import MUSTER
from glassnet.backends.cpu.statements import Kernel, kernels
from glassnet.backends.cpu.target import Target
from glassnet.backends.cpu.threads import default_threads, pool
from glassnet.backends.work import CALL_SECONDS
from glassnet.graph.cell import Cell
from glassnet.graph.node import Node
from glassnet.graph.program import Program, by_rows
from glassnet.graph.sizes import concrete, has_batch, has_time

_Run = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.py_object, ctypes.c_int64, ctypes.c_int64)
_Prepare = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_default_threads = functools.cache(default_threads)
POISON, GAP = 0xFF, 256  # as a float, NaN


class CpuExecutable:
    call_seconds = CALL_SECONDS

    def __init__(
        self,
        program: Program,
        threads: int | None = None,
        batch: int = 1,
        time: int = 1,
        *,
        target: Target | None = None,
        timed: bool = False,
        guarded: bool = False,
    ) -> None:
        """With `guarded`, for tests, memory starts as NaN, and there are gaps between buffers for `check_gaps`."""
        target = target or Target.host()
        self.program, self.batch, self.time = program, batch, time
        self.plan = plan = make_plan(program, target.machine._replace(parts=threads or _default_threads()), batch, time)
        self.threads = plan.machine.parts
        self.fewest_shared_rows = math.ceil(batch * 2 * MUSTER / plan.cycles) if self.threads > 1 else 2**62
        self.entry = entry = Entry(plan, target.architecture, self.fewest_shared_rows, timed, GAP * guarded)
        self.engine = target.load(str(entry.module))
        self._run = _Run(self.engine.get_function_address("run"))
        self._prepare = _Prepare(self.engine.get_function_address("prepare"))

        self.arena, self.weights = (region.allocate(POISON * guarded) for region in (entry.arena, entry.weights))
        self.address = ctypes.c_void_p(self.arena.ctypes.data)
        header = self.arena[: entry.arena.start].view(np.uint64)
        header[:] = 0
        header[WEIGHTS // 8], header[POOL // 8] = self.weights.ctypes.data, pool().address if self.threads > 1 else 0
        self.views = {cell: entry.weights.view(self.weights, buffer) for cell, buffer in plan.cells.items()}
        self.versions: dict[Cell, int] = {}
        self.spare: list[np.ndarray] = []
        self.seen = -1
        self.lock = threading.Lock()
        _living.add(self)

        self.outputs = [(by_rows(y), self._room(y), np.dtype(y.dtype)) for y in program.outputs]
        dims = [dim for x in (*program.inputs, *program.outputs) for dim in _own(x)]
        self.strided_by_time, self.strided_by_batch = any(map(has_time, dims)), any(map(has_batch, dims))

    def _room(self, node: Node) -> tuple[int, ...]:
        return concrete(_own(node), self.batch, self.time)

    def run(
        self, arrays: tuple[np.ndarray, ...], rows: int = 1, time: int = 1, into: Sequence[np.ndarray] = ()
    ) -> Sequence[np.ndarray]:
        steps = -(-rows // self.batch)
        outputs = [np.empty((rows if each else steps, *shape), dtype) for each, shape, dtype in self.outputs]
        if into:
            outputs[: len(into)] = into
        padded = self.strided_by_batch or (time != self.time and self.strided_by_time)
        if padded:
            arrays = tuple(map(self._pad, self.program.inputs, arrays))
        with self.lock:
            if self.seen != Cell.latest[0]:
                self._take_cells()
            if rows >= self.fewest_shared_rows:
                pool().wake(self.threads)
            self._run(self.address, (*arrays, *outputs), rows, time)
            if self.seen != Cell.latest[0]:  # another thread may have read the weights halfway
                self._lend_cells()
                self.seen = 0
        if padded:
            sizes = [concrete(_own(y), min(rows, self.batch), time) for y in self.program.outputs]
            outputs = [np.asarray(y[:, *map(slice, size)], order="C") for y, size in zip(outputs, sizes)]
        return outputs

    def _pad(self, node: Node, array: np.ndarray) -> np.ndarray:
        """Strides are compiled in, so a shorter sequence is copied into an array of full length."""
        room = self._room(node)
        outer = array.ndim - len(room)
        full = [own if isinstance(dim, int) else size for dim, own, size in zip(_own(node), array.shape[outer:], room)]
        if list(array.shape[outer:]) == full:
            return array
        padded = np.empty((*array.shape[:outer], *full), array.dtype)
        padded[*map(slice, array.shape)] = array
        return padded

    def _take_cells(self) -> None:
        first, self.seen = self.seen < 0, Cell.latest[0]
        stale = [cell for cell in self.views if self.versions.get(cell) != cell.version]
        for cell in stale:
            self.views[cell][...] = cell.value
            self.versions[cell] = cell.version
        if stale or first:
            self._prepare(self.address)
        self._lend_cells()  # before the call, so that an interrupt after it loses nothing

    def _lend_cells(self) -> None:
        for cell in self.program.updates:
            cell.lend(self.views[cell].view)
            self.seen = self.versions[cell] = cell.version

    def snapshot(self) -> Callable[[], None]:
        with self.lock:
            if self.seen != Cell.latest[0]:
                self._take_cells()
            saved, versions = self.spare.pop() if self.spare else np.empty_like(self.weights), dict(self.versions)
            saved[:] = self.weights

        def restore() -> None:
            with self.lock:
                self.weights[:], self.versions = saved, dict(versions)
                self._lend_cells()
                self.seen = -1

        weakref.finalize(restore, self.spare.append, saved)  # fresh pages would cost more than the copy
        return restore

    def shares_of_time(self) -> dict[Kernel, float]:
        """With `timed`: each kernel's part of the time since the last look, on the thread where it took longest."""
        entry = self.entry
        clocks = self.arena[entry.first_clock : entry.arena.start].view(np.int64).reshape(self.threads, -1)
        *ticks, whole = clocks.max(0)[: len(entry.clocks)].tolist()
        clocks[:] = 0
        return {kernel: own / max(whole, 1) for kernel, own in zip(kernels(self.plan.step), ticks)}

    def check_gaps(self) -> None:
        for region, memory in ((self.entry.arena, self.arena), (self.entry.weights, self.weights)):
            for end in (*region.offsets.values(), region.nbytes):
                if (memory[end - GAP : end] != POISON).any():
                    raise AssertionError(f"a kernel wrote outside its buffer, before byte {end}")


_living: weakref.WeakSet[CpuExecutable] = weakref.WeakSet()


def _unlock_all() -> None:
    """A forked child has none of the threads that held the locks."""
    for executable in _living:
        executable.lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_all)


def _own(node: Node) -> tuple:
    """The dimensions that compiled code has fixed strides for."""
    return node.shape[by_rows(node) :]
