"""The functions that Python calls: `prepare(arena)`, and `run(arena, arrays, rows, time)`, which takes many steps."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from glassnet.backends.cpu.emit.ir import Function, Module, Value, Variable, smaller
from glassnet.backends.cpu.emit.steps import Caller
from glassnet.backends.cpu.emit.team import APART, Team
from glassnet.backends.cpu.expressions import Buffer
from glassnet.backends.cpu.machine import rounded_up
from glassnet.backends.cpu.plan import Plan
from glassnet.backends.cpu.plan.memory import Region
from glassnet.backends.cpu.statements import Kernel, kernels

# Words at the start of the arena, after the team's.
WEIGHTS, ROWS, TIME = 16, 24, 32
# The call reads addresses straight from the tuple and its arrays, which is far quicker than asking through ctypes.
TUPLE_ITEMS, ARRAY_DATA = tuple.__basicsize__, object.__basicsize__


class Entry:
    def __init__(self, plan: Plan, architecture: str, fewest_shared_rows: int, timed: bool, gap: int) -> None:
        """With `timed`, each share adds up the clock's ticks in each kernel. `gap` parts the buffers."""
        self.plan, self.architecture, self.module = plan, architecture, Module()
        self.team = Team(self.module, architecture, plan.machine.parts)
        self.slots = {buffer: self.team.nbytes + 8 * place for place, buffer in enumerate(plan.arguments)}
        self.clocks = {kernel: place for place, kernel in enumerate([*kernels(plan.step), None])} if timed else {}
        self.first_clock = rounded_up(self.team.nbytes + 8 * len(self.slots), APART)
        self.clock_bytes = rounded_up(8 * len(self.clocks), APART)
        start = self.first_clock + self.clock_bytes * plan.machine.parts
        self.arena = Region((x for x in plan.buffers if x.home == "arena"), start, gap)
        self.weights = Region((x for x in plan.buffers if x.home == "weights"), 0, gap)
        self.prepare()
        self.run(self.work(), fewest_shared_rows)

    def caller(self, arena: Value, step: Any, batch: Any, time: Any) -> Caller:
        weights = arena.at(WEIGHTS).load("ptr")

        def pointer(buffer: Buffer, following: bool = False) -> Value:
            if buffer.home == "caller":
                return (
                    arena.at(self.slots[buffer])
                    .load("ptr")
                    .at((step + int(following)) * buffer.nbytes if buffer.advances else 0)
                )
            return (
                arena.at(self.arena.offsets[buffer])
                if buffer.home == "arena"
                else weights.at(self.weights.offsets[buffer])
            )

        return Caller(arena.code, self.plan.machine, pointer, batch, time)

    def prepare(self) -> None:
        code = Function(self.module, "ptr")
        caller = self.caller(code.arguments[0], 0, 1, 1)
        caller.machine = caller.machine._replace(parts=1)
        with self.without_denormals(code):
            caller.run(self.plan.prepare)
        code.finish("prepare")

    def work(self) -> str:
        code = Function(self.module, "ptr", "i64")
        (arena, worker), batch = code.arguments, self.plan.batch
        rows, time, stage = arena.at(ROWS).load("i64"), arena.at(TIME).load("i64"), Variable(code.constant(0))

        @contextmanager
        def timed(kernel: Kernel | None, part: Any) -> Iterator[None]:
            if not self.clocks:
                yield
                return
            total = arena.at(part * self.clock_bytes + self.first_clock + 8 * self.clocks[kernel])
            before = code.call("llvm.readcyclecounter", like=rows)
            yield
            total.store(total.load("i64") + code.call("llvm.readcyclecounter", like=rows) - before)

        with self.without_denormals(code), timed(None, worker), code.loop(0, (rows + batch - 1) // batch) as step:
            caller = self.caller(arena, step, smaller(rows - step * batch, batch), time)
            if self.team.parts > 1:
                caller.shares = lambda: self.team.shares(arena, worker, stage)
            caller.timed, caller.goes_on = timed, (step + 2) * batch <= rows
            caller.run(self.plan.step)
        return code.finish()

    def run(self, work: str, fewest_shared_rows: int) -> None:
        code = Function(self.module, "ptr", "ptr", "i64", "i64")
        arena, arrays, rows, time = code.arguments
        arena.at(ROWS).store(rows)
        arena.at(TIME).store(time)
        for place, slot in enumerate(self.slots.values()):
            arena.at(slot).store(arrays.at(TUPLE_ITEMS + 8 * place).load("ptr").at(ARRAY_DATA).load("ptr"))
        with self.team.helping(arena, work, rows >= fewest_shared_rows) if self.team.parts > 1 else nullcontext():
            code.call(work, arena, 0)
        code.finish("run")

    @contextmanager
    def without_denormals(self, code: Function) -> Iterator[None]:
        """They are a hundred times slower on many cores, and an optimiser's moments decay into them."""
        if self.architecture == "x86_64":
            saved, changed = code.scratch("i32"), code.scratch("i32")
            code.call("llvm.x86.sse.stmxcsr", saved)
            changed.store(saved.load("i32") | 0x8040)
            code.call("llvm.x86.sse.ldmxcsr", changed)
            yield
            code.call("llvm.x86.sse.ldmxcsr", saved)
        elif self.architecture in ("aarch64", "arm64"):
            saved = code.call("llvm.aarch64.get.fpcr", like=code.constant(0))
            code.call("llvm.aarch64.set.fpcr", saved | 1 << 24)
            yield
            code.call("llvm.aarch64.set.fpcr", saved)
        else:
            yield
