"""Choosing how much of each axis a kernel holds in registers at once, and the order of its loops."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from glassnet.backends.cpu.expressions import Access, Axis
from glassnet.backends.cpu.machine import FLOAT_BYTES, LINE, NEAR_CACHE, OWN_CACHE, Machine, ceiling
from glassnet.backends.cpu.statements import Kernel

CHAINS = 8  # independent sums that keep a core's adders busy
MOST_TILED = 3  # axes
UNROLLED = 32  # instructions: a lighter body is repeated


class Tiling(NamedTuple):
    axes: list[Axis]  # outermost first
    reduced: list[Axis]
    counts: dict[Axis, int]  # in vectors, for the axis that they run along
    turns: int = 1  # of the innermost loop, in all
    panel: tuple[Access, int] | None = None  # an operand to prefetch, and the lines that a tile takes of each row


def tile(kernel: Kernel, machine: Machine, lengths: Mapping[Axis, int]) -> Tiling:
    """`lengths` gives the range that each axis is likely to have in a run."""
    lanes = machine.width(kernel.vector.room) if kernel.vector else 1
    steps = {axis: ceiling(length, lanes if axis is kernel.vector else 1) for axis, length in lengths.items()}
    counts = dict.fromkeys(steps, 1)
    if not kernel.reduction:
        order = _by_stride(kernel.axes, kernel.stores[0].access)
        return Tiling(order, [], counts | _elementwise(kernel, order, steps, lanes))

    operands = sorted(kernel.reduction.loads, key=kernel.footprint) or [kernel.stores[0].access]
    counts |= _product(kernel, steps, machine) if kernel.factors else _reduction(kernel, steps)
    reduced = _by_stride(kernel.reduced, operands[-1])
    spare = CHAINS // math.prod(counts.values()) // max(1, kernel.term_cost // 4)
    counts[reduced[-1]] = max(1, min(spare, steps[reduced[-1]] // 2))
    # The largest array goes by once and in order, while the others are read again from the cache.
    after = [x for x in kernel.accesses if x not in operands]
    stored_most = sum(map(kernel.footprint, after)) > 2 * kernel.footprint(operands[-1])
    largest = max(after, key=kernel.footprint) if stored_most else operands[-1]
    order = sorted(_by_stride(kernel.axes, largest), key=lambda axis: axis not in largest.axes)
    turns = math.prod(ceiling(steps[axis], counts[axis]) for axis in steps)
    return Tiling(order, reduced, counts, turns, _panel(kernel, operands[-1], order, reduced[-1], counts, lanes))


def _panel(
    kernel: Kernel, access: Access, order: Sequence[Axis], term: Axis, counts: Mapping[Axis, int], lanes: int
) -> tuple[Access, int] | None:
    own, flat = [axis for axis in order if axis in access.axes], access.flat
    far = kernel.factors and access.buffer.nbytes > OWN_CACHE and access.buffer.rolling is None
    if not far or not own or flat.computed or own[-1] is order[-1]:
        return None
    column, per_line = own[-1], LINE // FLOAT_BYTES
    lines = ceiling(counts[column] * (lanes if column is kernel.vector else 1), per_line)
    downwards = flat.slope(column) == 1 and abs(flat.slope(term) or 0) > per_line
    return (access, lines) if downwards and column.room > lines * per_line else None


def _by_stride(axes: Sequence[Axis], access: Access) -> list[Axis]:
    flat = access.flat
    return sorted(axes, key=lambda axis: -abs(flat.slope(axis) or math.inf))


def across(kernel: Kernel, access: Access) -> Axis | None:
    """The axis along which a strided load could take vectors, and transpose them."""
    flat = access.flat
    if not access.is_strided(kernel.vector) or any(term.axes for term in flat.computed):
        return None
    return next((axis for axis in kernel.axes if axis is not kernel.vector and flat.slope(axis) == 1), None)


def _elementwise(kernel: Kernel, order: list[Axis], steps: Mapping[Axis, int], lanes: int) -> dict[Axis, int]:
    for access in kernel.loads:
        if axis := across(kernel, access):
            return {axis: min(lanes, steps[axis])}
    counts, room = {}, UNROLLED // kernel.store_cost
    if any(access.is_strided(kernel.vector) for access in kernel.accesses):
        room = 1
    for axis in sorted(order, key=lambda axis: (axis is not kernel.vector, steps[axis] > 2, -order.index(axis))):
        whole = isinstance(axis.size, int) and axis is not kernel.split and steps[axis] <= min(room, 4)
        counts[axis] = steps[axis] if whole else 1
        room //= counts[axis]
    return counts


def _reduction(kernel: Kernel, steps: Mapping[Axis, int]) -> dict[Axis, int]:
    if kernel.vector not in kernel.axes:
        return {}
    assert kernel.vector
    most = max(1, min(CHAINS, UNROLLED // kernel.term_cost))
    return {kernel.vector: max(size for size in _sizes(steps[kernel.vector], most))}


def _sizes(steps: int, most: int) -> list[int]:
    """Tile sizes that leave no needlessly small rest."""
    return [size for size in range(1, min(steps, most) + 1) if ceiling(steps, ceiling(steps, size)) == size]


def _product(kernel: Kernel, steps: Mapping[Axis, int], machine: Machine) -> dict[Axis, int]:
    """The tile of sums that takes the fewest cycles for each multiplication, among those that fit the registers."""
    weights = [
        (2.5 if kernel.vector in factor.axes and sum(map(kernel.footprint, factor.loads)) > NEAR_CACHE else 1)
        for factor in kernel.factors
    ]
    sizes = {axis: _sizes(steps[axis], machine.registers)[1:] for axis in kernel.axes}
    terms = math.prod(steps[axis] for axis in kernel.reduced)

    def tiles(axes: Sequence[Axis], room: int, tiled: int) -> Iterator[dict[Axis, int]]:
        yield {}
        for place, axis in enumerate(axes if tiled < MOST_TILED else ()):
            for size in sizes[axis]:
                if size <= room:
                    yield from ({axis: size, **rest} for rest in tiles(axes[place + 1 :], room // size, tiled + 1))

    def cost(counts: dict[Axis, int]) -> float:
        sums = math.prod(counts.values())
        loads = [math.prod([count for axis, count in counts.items() if axis in x.axes]) for x in kernel.factors]
        if sums + min(loads) + 1 > machine.registers:
            return math.inf
        traffic = loads[0] * weights[0] + loads[1] * weights[1]
        cycles = max(sums, traffic, min(CHAINS, 2 * sums)) + 0.25 * traffic + 1 + 20 / terms
        for axis, count in counts.items():  # a rest is slower, and is more code to compile
            if steps[axis] % count:
                cycles *= 1.02 + 0.3 * (count - steps[axis] % count) / steps[axis]
        return cycles / sums * (1 + 0.01 * len(counts))

    return min(tiles(kernel.axes, machine.registers, 0), key=cost)
