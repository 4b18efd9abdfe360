"""The code that calls a plan's kernels in order: each on a thread's share, in its loops and pieces."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from glassnet.backends.cpu.emit.ir import Function, Value, smaller
from glassnet.backends.cpu.emit.kernel import emit_kernel
from glassnet.backends.cpu.expressions import Axis, Buffer
from glassnet.backends.cpu.machine import Machine
from glassnet.backends.cpu.statements import PART, Kernel, Loop, Pieces, Stage, Statement


@dataclass
class Caller:
    code: Function
    machine: Machine
    pointer: Callable[[Buffer], Value]
    batch: Any
    time: Any
    shares: Callable[[], Iterable[Any]] = lambda: [0]  # emits the loop over this thread's shares of a stage
    timed: Callable[[Kernel, Any], AbstractContextManager[None]] = lambda kernel, part: nullcontext()
    values: dict[Axis, Any] = field(default_factory=lambda: {PART: 0})

    def run(self, body: Sequence[Statement]) -> None:
        for statement in body:
            if isinstance(statement, Stage):
                for self.values[PART] in self.shares():
                    self.run(statement.body)
            elif isinstance(statement, Loop):
                self.loop(statement)
            elif isinstance(statement, Pieces):
                self.pieces(statement)
            elif (axis := statement.split) and axis is not PART:
                self.call(statement, axis, *self.share(axis), self.machine.shares(axis))
            else:
                first_only = axis is None and self.machine.parts > 1
                with self.code.when(self.values[PART] <= 0) if first_only else nullcontext():
                    self.call(statement, None, 0, 0, [])

    def size(self, axis: Axis) -> Any:
        return axis.size if isinstance(axis.size, int) else axis.size.at(self.batch, self.time)

    def share(self, axis: Axis) -> list[Any]:
        size, part = self.size(axis), self.values[PART]
        return [smaller(self.machine.boundary(axis, size, part + side), size) for side in (0, 1)]

    def loop(self, loop: Loop) -> None:
        steps = self.size(loop.axis)
        with self.code.loop(0, steps) as step:
            self.values[loop.axis] = steps - 1 - step if loop.reverse else step
            self.run(loop.body)

    def pieces(self, pieces: Pieces) -> None:
        samples, size = pieces.axes[pieces.body[0]], pieces.size
        start, stop = self.share(samples)
        lengths = [size, *(share % size for share in self.machine.shares(samples))]
        with self.code.loop(start, stop, size) as first:
            shift = self.values[PART] * size - first  # a rolling buffer has room for one piece of each thread
            for kernel, axis in pieces.axes.items():
                self.call(kernel, axis, first, smaller(first + size, stop), lengths, shift)

    def call(
        self, kernel: Kernel, axis: Axis | None, start: Any, stop: Any, lengths: list[int], shift: Any = 0
    ) -> None:
        name, buffers, given = emit_kernel(self.code.module, kernel, self.machine, axis, lengths)
        pointers = [
            self.pointer(x).at(0 if x.rolling is None else shift * (x.strides[x.rolling] * x.itemsize)) for x in buffers
        ]
        with self.timed(kernel, self.values[PART]):
            self.code.call(name, *pointers, *(self.values[x] for x in given), start, stop, self.batch, self.time)
