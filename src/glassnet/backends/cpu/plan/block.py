"""Taking large sums a block of rows or of terms at a time, so that what they keep reading stays in the cache."""

from collections.abc import Sequence
from dataclasses import replace

from glassnet.backends.cpu.expressions import Axis, Expr, volume
from glassnet.backends.cpu.machine import OWN_CACHE, Machine
from glassnet.backends.cpu.plan.split import is_plain_sum
from glassnet.backends.cpu.statements import PART, Kernel, Statement, Store, expanded, kernels

FEWEST_TERMS = 128  # in a block, or loading and storing the sums would show
FEWEST_USES = 32  # of an operand, or there is little to keep


def into_blocks(body: Sequence[Statement], machine: Machine) -> list[Statement]:
    return expanded(body, {kernel: _blocked(kernel, machine) for kernel in kernels(body)})


def _blocked(kernel: Kernel, machine: Machine) -> list[Kernel]:
    if not kernel.reduced or not kernel.axes or not kernel.loads or not is_plain_sum(kernel):
        return [kernel]

    def share(axis: Axis) -> int:
        return max(machine.shares(axis)) if axis is kernel.split else axis.room

    def block(axis: Axis, least: int) -> tuple[Axis, int] | None:
        size = max(1, share(axis) * (OWN_CACHE // 4) // kept, least)
        size = -(-share(axis) // -(-share(axis) // size))
        return (axis, -(-size // unit) * unit) if size < share(axis) else None

    sizes = {x: kernel.footprint(x) // (machine.parts if kernel.split in x.axes else 1) for x in kernel.loads}
    smallest, *_, largest = sorted([*sizes, *sizes], key=sizes.__getitem__)
    reused = all(volume(axis for axis in kernel.axes if axis not in x.axes) >= FEWEST_USES for x in sizes)
    kept, terms = sizes[smallest] if reused else sum(sizes.values()), volume(kernel.reduced)
    if kept <= OWN_CACHE * 3 // 4:
        return [kernel]
    rows = [axis for axis in smallest.axes if axis in kernel.axes]
    if reused and rows and terms <= 4 * FEWEST_TERMS:  # short sums stay whole, so that what follows can fuse
        axis, unit = max(rows, key=share), machine.lanes
        return [replace(kernel, block=block(axis, 1))]

    summed, unit = [axis for axis in largest.axes if axis in kernel.reduced and axis is not kernel.vector], 1
    if not summed or not (found := block(summed[0], -(-FEWEST_TERMS * summed[0].room // terms))):
        return [kernel]
    (store,) = kernel.stores
    blocked = replace(kernel, stores=(store._replace(mode="add"),), block=found)
    if store.mode == "add":
        return [blocked]
    inner = next((a for a in kernel.axes if store.access.dimension(a) == store.access.buffer.inner), None)
    zero = Store(store.access, Expr("constant", store.value.dtype, data=0), "fill")
    split = PART if kernel.split in kernel.reduced else kernel.split
    return [replace(kernel, stores=(zero,), vector=inner, split=split), blocked]
