"""A thread's queue of cache lines to fetch. Its first word points to the last entry."""

from typing import Any

from glassnet.backends.cpu.emit.ir import Value, Variable
from glassnet.backends.cpu.expressions import Buffer

WORD = 8


def prefetch(address: Value) -> None:
    """Into the second-level cache, for reading."""
    address.code.call("llvm.prefetch.p0", address, *(address.code.constant(n, "i32") for n in (0, 2, 1)))


def _own(queues: Value, buffer: Buffer, part: Any) -> Value:
    return queues.at(part * (buffer.strides[0] * buffer.itemsize))


def empty_queue(queues: Value, buffer: Buffer, part: Any) -> None:
    head = _own(queues, buffer, part)
    head.store(head.at(WORD))
    head.at(WORD).store(head)


class Queue:
    def __init__(self, queues: Value, buffer: Buffer, part: Value, listing: bool) -> None:
        self.head = _own(queues, buffer, part)
        self.last = self.head.load("ptr")
        self.cursor = Variable(self.last if listing else self.head.at(WORD))

    def add(self, address: Value) -> None:
        self.cursor.set(self.cursor.get().at(WORD))
        self.cursor.get().store(address)

    def close(self) -> None:
        self.head.store(self.cursor.get())

    def fetch_next(self) -> None:
        """Past the end it stays on the last line, which is quicker than a branch."""
        cursor = self.cursor.get()
        prefetch(cursor.load("ptr"))
        self.cursor.set(cursor.at((cursor < self.last).to("i64") * WORD))
