"""Taking long sums a block of terms at a time, so that what they read again and again stays in the cache."""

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
    if not kernel.reduced or not is_plain_sum(kernel):
        return [kernel]

    def share(axis: Axis) -> int:
        return max(machine.shares(axis)) if axis is kernel.split else axis.room

    sizes = {x: kernel.footprint(x) // (machine.parts if kernel.split in x.axes else 1) for x in kernel.loads}
    if not sizes:
        return [kernel]
    largest = max(sizes, key=sizes.__getitem__)
    axis = next((axis for axis in largest.axes if axis in kernel.reduced and axis is not kernel.vector), None)
    reused = [size for x, size in sizes.items() if volume(a for a in kernel.axes if a not in x.axes) >= FEWEST_USES]
    kept = min(sizes.values()) if len(reused) == len(sizes) else sum(sizes.values()) * (len(kernel.axes) > 0)
    if axis is None or kept <= OWN_CACHE // 2:
        return [kernel]
    size = max(share(axis) * (OWN_CACHE // 4) // kept, -(-FEWEST_TERMS * axis.room // volume(kernel.reduced)))
    if size >= share(axis):
        return [kernel]
    size = -(-share(axis) // -(-share(axis) // size))
    (store,) = kernel.stores
    blocked = replace(kernel, stores=(store._replace(mode="add"),), block=(axis, size))
    if store.mode == "add":
        return [blocked]
    inner = next((a for a in kernel.axes if store.access.dimension(a) == store.access.buffer.inner), None)
    zero = Store(store.access, Expr("constant", store.value.dtype, data=0), "fill")
    return [
        replace(kernel, stores=(zero,), vector=inner, split=PART if kernel.split in kernel.reduced else kernel.split),
        blocked,
    ]
