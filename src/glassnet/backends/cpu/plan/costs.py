"""Rough costs, in cycles of one core. They need only rank the choices."""

from collections.abc import Sequence

from glassnet.backends.cpu.expressions import Access, Axis, Buffer, volume
from glassnet.backends.cpu.machine import Machine
from glassnet.backends.cpu.statements import Kernel, Loop, Statement, written

PER_CYCLE = 2  # vector instructions
ACROSS_LANES = 5  # to reduce one vector to a number
MUSTER = 12_000  # what a step must save to be worth its threads
DOT_PENALTY = 1.3  # when both operands of a product are vectors, a tile reuses less of what it loads


def cycles(kernel: Kernel, vector: Axis | None, machine: Machine) -> float:
    """One run of a kernel whose buffers all suit it."""
    vectors = machine.vectors(vector.room) if vector else 1

    def steps(axes: Sequence[Axis]) -> int:
        return volume(axes) // vector.room * vectors if vector and vector in axes else volume(axes)

    term: float = kernel.term_cost
    if kernel.factors and all(vector in factor.axes for factor in kernel.factors):
        term *= DOT_PENALTY
    point = kernel.store_cost + len(kernel.loads) / 2 + PER_CYCLE * ACROSS_LANES * (vector in kernel.reduced)
    return (steps(kernel.axes + kernel.reduced) * term + steps(kernel.axes) * point) / PER_CYCLE


class Changes:
    """How often, within one step, the values under an access are new."""

    def __init__(self, body: Sequence[Statement]) -> None:
        self.in_step = written(body)
        self.in_loop: dict[Axis, set[Buffer]] = {}
        pending = list(body)
        while pending:
            if isinstance(loop := pending.pop(), Loop):
                self.in_loop[loop.axis] = written([loop])
                pending += loop.body

    def rewrites(self, kernel: Kernel, access: Access) -> int:
        return volume(axis for axis in kernel.outer if access.buffer in self.in_loop[axis])

    def repeats(self, kernel: Kernel, access: Access) -> int:
        return volume(axis for axis in kernel.outer if access.buffer in self.in_loop[axis] or axis in access.axes)
