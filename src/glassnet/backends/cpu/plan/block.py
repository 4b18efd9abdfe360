"""Taking large sums a block of rows or of terms at a time, so that what they keep reading stays in the cache."""

from collections.abc import Sequence
from dataclasses import replace

from glassnet.backends.cpu.expressions import Access, Axis, Expr, volume
from glassnet.backends.cpu.machine import OWN_CACHE, Machine, ceiling, rounded_up
from glassnet.backends.cpu.plan.split import is_plain_sum
from glassnet.backends.cpu.statements import PART, Kernel, Statement, Store, expanded, kernels

FEWEST_TERMS = 128  # in a block, or loading and storing the sums would show
MOST_TERMS = 2**15  # in a block, or rounding errors would pile up
FEWEST_USES = 32  # of an operand, or there is little to keep


def into_blocks(body: Sequence[Statement], machine: Machine) -> list[Statement]:
    return expanded(body, {kernel: _blocked(kernel, machine) for kernel in kernels(body)})


def _blocked(kernel: Kernel, machine: Machine) -> list[Kernel]:
    if not kernel.reduced or not kernel.loads or not is_plain_sum(kernel):
        return [kernel]
    sizes = {x: kernel.footprint(x) // (machine.parts if kernel.split in x.axes else 1) for x in kernel.loads}
    smallest, largest = min(sizes, key=sizes.__getitem__), max(sizes, key=sizes.__getitem__)
    uses = {x: volume(axis for axis in kernel.axes if axis not in x.axes) for x in sizes}
    terms, rows = volume(kernel.reduced), [axis for axis in smallest.axes if axis in kernel.axes]
    short = rows and terms <= 4 * FEWEST_TERMS and uses[smallest] >= FEWEST_USES
    kept = sizes[smallest] if short or min(uses.values()) >= FEWEST_USES else sum(sizes.values()) * bool(kernel.axes)
    blocks = ceiling(kept, OWN_CACHE // 4) if kept > OWN_CACHE * 3 // 4 else 1
    if short:  # the sums stay whole, so that what follows can fuse
        return [_cut(kernel, max(rows, key=lambda axis: axis.room), blocks, machine.lanes, machine)]
    terms //= machine.parts if kernel.split in kernel.reduced else 1
    blocks = max(min(blocks, terms // FEWEST_TERMS), ceiling(terms, MOST_TERMS))
    axis = _leading_term(kernel, largest)
    blocked = _cut(kernel, axis, blocks, machine.lanes if axis is kernel.vector else 1, machine)
    return _adding(blocked) if blocked.block else [kernel]


def _leading_term(kernel: Kernel, access: Access) -> Axis:
    """The outermost summed axis, so that a block is one stretch of memory."""
    own = [axis for axis in access.axes if axis in kernel.reduced]
    return min(own or kernel.reduced, key=lambda axis: axis is kernel.vector)


def _cut(kernel: Kernel, axis: Axis, blocks: int, unit: int, machine: Machine) -> Kernel:
    length = max(machine.shares(axis)) if axis is kernel.split else axis.room
    size = rounded_up(ceiling(length, max(1, blocks)), unit)
    return replace(kernel, block=(axis, size)) if size < length else kernel


def _adding(kernel: Kernel) -> list[Kernel]:
    """The sums start at zero, and each block adds its terms."""
    ((access, value, mode),) = kernel.stores
    if mode == "add":
        return [kernel]
    zero = Store(access, Expr("constant", value.dtype, data=0), "fill")
    split = PART if kernel.split in kernel.reduced else kernel.split
    return [
        replace(kernel, stores=(zero,), vector=access.innermost(kernel.axes), split=split, block=None),
        replace(kernel, stores=(Store(access, value, "add"),)),
    ]
