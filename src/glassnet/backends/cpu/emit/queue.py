"""A thread's queue of short runs of memory to fetch. Its first word is the number of the last one."""

from typing import Any

from glassnet.backends.cpu.emit.ir import Value, Variable, smaller
from glassnet.backends.cpu.expressions import Buffer
from glassnet.backends.cpu.machine import LINE
from glassnet.backends.cpu.plan.prefetch import RUN

WORD = 8  # bytes


def prefetch(address: Value) -> None:
    address.code.call("llvm.prefetch.p0", address, *(address.code.constant(n, "i32") for n in (0, 3, 1)))


def _own(queues: Value, buffer: Buffer, part: Any) -> Value:
    return queues.at(part * (buffer.strides[0] * buffer.itemsize))


def empty_queue(queues: Value, buffer: Buffer, part: Any) -> None:
    head = _own(queues, buffer, part)
    head.store(head.code.constant(1))
    head.at(WORD).store(head)  # so that there is always a line to stay on


class Writer:
    def __init__(self, queues: Value, buffer: Buffer, part: Value) -> None:
        self.head = _own(queues, buffer, part)
        self.last = Variable(self.head.load("i64"))

    def add(self, address: Value) -> None:
        self.last.set(self.last.get() + 1)
        self.head.at(self.last.get() * WORD).store(address)

    def close(self) -> None:
        self.head.store(self.last.get())


class Reader:
    """Spreads the queue evenly over so many `turns`, as memory that is asked too fast stalls the core.

    Its place counts bytes, as if all the runs lay end to end.
    """

    def __init__(self, queues: Value, buffer: Buffer, part: Value, turns: int) -> None:
        self.head = _own(queues, buffer, part)
        self.end = (self.head.load("i64") + 1) * RUN - 1
        self.pace = smaller(self.end // turns + 1, LINE)
        self.place = Variable(self.head.code.constant(RUN))

    def fetch_next(self) -> None:
        place = self.place.get()
        run = self.head.at(place >> (RUN.bit_length() - 1), "i64").load("ptr")
        prefetch(run.at(place & (RUN - 1)))
        self.place.set(smaller(place + self.pace, self.end))
