"""The code that calls a plan's kernels in order: each on a thread's share, in its loops and pieces."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

from glassnet.backends.cpu.emit.ir import Function, Value, smaller
from glassnet.backends.cpu.emit.kernel import Share, emit_kernel
from glassnet.backends.cpu.emit.queue import empty_queue
from glassnet.backends.cpu.expressions import Axis, Buffer
from glassnet.backends.cpu.machine import FLOAT_BYTES, Machine
from glassnet.backends.cpu.plan.prefetch import RUN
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
    goes_on: Any = False  # whether another turn, or a full step, follows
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
                    if statement.ahead:
                        self.next_turn().list_ahead(statement, self.goes_on, self.share)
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

            piece = Share(None, first, smaller(first + size, stop), lengths)
            following = Share(None, first + size, smaller(first + 2 * size, stop), lengths)
            for kernel, axis in pieces.axes.items():
                self.list_ahead(kernel, following.start < stop, lambda axis: following._replace(axis=axis))
                replace(self, pointer=rolled).call(kernel, piece._replace(axis=axis))

    def next_turn(self) -> "Caller":
        if not self.turn:
            return replace(self, pointer=lambda buffer: self.pointer(buffer, True))
        following = self.values[self.turn.axis] + (-1 if self.turn.reverse else 1)
        return replace(self, values=self.values | {self.turn.axis: following})

    def list_ahead(self, kernel: Kernel, wanted: Any, share: Callable[[Axis | None], Share]) -> None:
        if kernel.queue:
            empty_queue(self.pointer(kernel.queue), kernel.queue, self.values[PART])
            with self.code.when(self.code.constant(wanted, "i1")), self.timed(kernel, self.values[PART]):
                for listing in kernel.ahead:
                    replace(self, timed=Caller.timed).call(listing, share(listing.split), RUN // FLOAT_BYTES)

    def call(self, kernel: Kernel, share: Share, lanes: int | None = None) -> None:
        name = emit_kernel(self.code.module, kernel, self.machine._replace(lanes=lanes or self.machine.lanes), share)
        arguments = [*map(self.pointer, kernel.buffers), *(self.values[x] for x in (*kernel.outer, PART))]
        with self.timed(kernel, self.values[PART]):
            self.code.call(name, *arguments, share.start, share.stop, self.batch, self.time)
