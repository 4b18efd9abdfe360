"""The code that calls a plan's kernels in order: each on a thread's share, in its loops and pieces."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

from glassnet.backends.cpu.emit.ir import Function, Value, smaller
from glassnet.backends.cpu.emit.kernel import Share, emit_kernel
from glassnet.backends.cpu.emit.queue import empty_queue
from glassnet.backends.cpu.expressions import Axis, Buffer
from glassnet.backends.cpu.machine import LINE, Machine
from glassnet.backends.cpu.statements import PART, Kernel, Loop, Pieces, Stage, Statement


@dataclass
class Caller:
    code: Function
    machine: Machine
    pointer: Callable[..., Value]  # to a buffer; given True as well, to the next step's
    batch: Any
    time: Any
    shares: Callable[[], Iterable[Any]] = lambda: [0]  # emits the loop over this thread's shares of a stage
    timed: Callable[[Kernel, Any], AbstractContextManager[None]] = lambda kernel, part: nullcontext()
    goes_on: Value | None = None  # whether a full step follows
    values: dict[Axis, Any] = field(default_factory=lambda: {PART: 0})
    turn: Loop | None = None

    def run(self, body: Sequence[Statement]) -> None:
        for statement in body:
            if isinstance(statement, Stage):
                for part in self.shares():
                    replace(self, values=self.values | {PART: part}).run(statement.body)
            elif isinstance(statement, Loop):
                self.loop(statement)
            elif isinstance(statement, Pieces):
                self.pieces(statement)
            else:
                first_only = statement.split is None and self.machine.parts > 1
                with self.code.when(self.values[PART] <= 0) if first_only else nullcontext():
                    self.list_ahead(statement)
                    self.call(statement, self.share(statement.split))

    def size(self, axis: Axis) -> Any:
        return axis.size if isinstance(axis.size, int) else axis.size.at(self.batch, self.time)

    def share(self, axis: Axis | None) -> Share:
        if axis is None or axis is PART:
            return Share()
        size, part = self.size(axis), self.values[PART]
        start, stop = (smaller(self.machine.boundary(axis, size, part + side), size) for side in (0, 1))
        return Share(axis, start, stop, self.machine.shares(axis), self.machine.granule(axis) > 1)

    def loop(self, loop: Loop) -> None:
        steps = self.size(loop.axis)
        with self.code.loop(0, steps) as step:
            values = self.values | {loop.axis: steps - 1 - step if loop.reverse else step}
            replace(self, values=values, turn=loop, goes_on=self.code.constant(step) + 1 < steps).run(loop.body)

    def pieces(self, pieces: Pieces) -> None:
        (_, start, stop, shares, _), size = self.share(pieces.axes[pieces.body[0]]), pieces.size
        lengths = [size, *(share % size for share in shares)]
        with self.code.loop(start, stop, size) as first:
            shift = self.values[PART] * size - first  # a rolling buffer has room for one piece of each thread

            def rolled(x: Buffer) -> Value:
                return self.pointer(x).at(0 if x.rolling is None else shift * (x.strides[x.rolling] * x.itemsize))

            for kernel, axis in pieces.axes.items():
                replace(self, pointer=rolled).call(kernel, Share(axis, first, smaller(first + size, stop), lengths))

    def list_ahead(self, kernel: Kernel) -> None:
        if not kernel.queue or not self.goes_on:
            return
        empty_queue(self.pointer(kernel.queue), kernel.queue, self.values[PART])
        with self.code.when(self.goes_on):
            if self.turn:
                following = self.values[self.turn.axis] + (-1 if self.turn.reverse else 1)
                ahead = replace(self, values=self.values | {self.turn.axis: following})
            else:
                ahead = replace(self, pointer=lambda buffer: self.pointer(buffer, True))
            ahead.timed = lambda _, part: self.timed(kernel, part)
            for listing in kernel.ahead:
                ahead.call(listing, self.share(listing.split), LINE // 4)

    def call(self, kernel: Kernel, share: Share, lanes: int | None = None) -> None:
        name = emit_kernel(self.code.module, kernel, self.machine._replace(lanes=lanes or self.machine.lanes), share)
        arguments = [*map(self.pointer, kernel.buffers), *(self.values[x] for x in (*kernel.outer, PART))]
        with self.timed(kernel, self.values[PART]):
            self.code.call(name, *arguments, share.start, share.stop, self.batch, self.time)
