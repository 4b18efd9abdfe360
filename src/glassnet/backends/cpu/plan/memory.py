"""Giving each buffer its strides, and its place in the arena or among the weights."""

from collections.abc import Iterable

import numpy as np

from glassnet.backends.cpu.expressions import Buffer
from glassnet.backends.cpu.machine import LINE, Machine, rounded_up
from glassnet.errors import GlassnetError

PAGE = 4096  # bytes
CROWDED = 1024  # rows that lie a multiple of this apart compete for a few sets of the cache


def set_strides(buffer: Buffer, machine: Machine) -> None:
    """The inner dimension is padded to whole vectors, so that kernels seldom need a mask."""
    order = sorted(range(len(buffer.room)), key=lambda d: (d == buffer.inner, d), reverse=True)
    strides, stride, private = {}, 1, buffer.home != "caller"
    for d in order:
        size = buffer.room[d]
        if private and size > 1 and stride * buffer.itemsize % CROWDED == 0:
            stride += LINE // buffer.itemsize
        strides[d] = stride
        stride *= rounded_up(size, machine.width(size)) if private and d == buffer.inner else size
    buffer.strides, buffer.length = tuple(strides[d] for d in range(len(order))), stride


class Region:
    """Buffers that share one allocation. A load may pass the end of its buffer by up to a vector."""

    def __init__(self, buffers: Iterable[Buffer], start: int = 0, gap: int = 0) -> None:
        self.start = start
        self.offsets: dict[Buffer, int] = {}
        for buffer in buffers:
            self.offsets[buffer] = start + gap
            start += gap + rounded_up(buffer.length * buffer.itemsize, LINE)
        self.nbytes = start + gap + LINE

    def allocate(self, fill: int = 0) -> np.ndarray:
        try:
            memory = np.zeros(self.nbytes + PAGE, np.uint8)
        except (MemoryError, ValueError):
            raise GlassnetError(
                f"one step needs {self.nbytes / 1e9:,.1f} GB, which is more than this machine has; "
                "use a smaller batch or network, or cut long sequences with window="
            ) from None
        memory = memory[-memory.ctypes.data % PAGE :][: self.nbytes]
        if fill:
            memory.fill(fill)
        for buffer in self.offsets:
            if buffer.initial is not None:
                self.view(memory, buffer)[...] = buffer.initial
        return memory

    def view(self, memory: np.ndarray, buffer: Buffer) -> np.ndarray:
        strides = [stride * buffer.itemsize for stride in buffer.strides]
        return np.ndarray(buffer.room, buffer.dtype, memory.data, self.offsets[buffer], strides)
