"""The planner: passes from a program of primitives to stages of fused kernels over laid-out buffers."""

from collections.abc import Mapping
from dataclasses import dataclass

from glassnet.backends.cpu.expressions import Buffer
from glassnet.backends.cpu.machine import Machine
from glassnet.backends.cpu.plan.block import into_blocks
from glassnet.backends.cpu.plan.fuse import fused, prune, read_in_place
from glassnet.backends.cpu.plan.hoist import hoist_from_loops, hoist_from_steps, scalars_first
from glassnet.backends.cpu.plan.layout import lay_out
from glassnet.backends.cpu.plan.lower import into_kernels
from glassnet.backends.cpu.plan.memory import set_strides
from glassnet.backends.cpu.plan.pieces import into_pieces
from glassnet.backends.cpu.plan.prefetch import with_prefetches
from glassnet.backends.cpu.plan.sink import sink_into_loops
from glassnet.backends.cpu.plan.split import share_out
from glassnet.backends.cpu.plan.stages import into_stages
from glassnet.backends.cpu.statements import Statement, kernels
from glassnet.graph.cell import Cell
from glassnet.graph.program import Program
from glassnet.graph.sizes import BATCH


@dataclass
class Plan:
    machine: Machine
    batch: int
    prepare: list[Statement]  # runs whenever weights that the step does not update are replaced
    step: list[Statement]
    arguments: list[Buffer]
    cells: dict[Cell, Buffer]
    buffers: list[Buffer]
    cycles: float  # a guess at one full step on one thread


def make_plan(
    program: Program, machine: Machine, batch: int, time: int, state: Mapping[Cell, Buffer] | None = None
) -> Plan:
    """With `state`, those cells lie in the given buffers, and a step relies on nothing else being left in memory."""
    body, arguments, cells = into_kernels(program, batch, time, state)
    body = hoist_from_loops(lay_out(sink_into_loops(prune(body)), machine))
    prepare, body = hoist_from_steps(body) if state is None else ([], body)
    body, parts, cycles = share_out(scalars_first(body), machine)
    machine = machine._replace(parts=parts)
    body = prune(read_in_place(fused(into_blocks(body, machine))))
    step = into_pieces(into_stages(body), BATCH, machine)
    step = with_prefetches(step, machine) if state is None else step
    used = (buffer for kernel in kernels([*prepare, *step]) for buffer in kernel.buffers)
    buffers = list(dict.fromkeys([*arguments, *cells.values(), *used]))
    for buffer in buffers:
        set_strides(buffer, machine)
    return Plan(machine, batch, list(prepare), step, arguments, cells, buffers, cycles)
