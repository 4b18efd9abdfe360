"""Choosing the axis that each kernel's vectors run along, and the dimension that lies innermost in each buffer."""

from collections.abc import Sequence
from dataclasses import replace

from glassnet.backends.cpu.expressions import Access, Axis, Buffer, Index, Substitution, load, volume
from glassnet.backends.cpu.machine import Machine, ceiling
from glassnet.backends.cpu.plan.costs import MUSTER, Changes, cycles
from glassnet.backends.cpu.plan.labelling import Tie, best_labels
from glassnet.backends.cpu.statements import Kernel, Statement, Store, expanded, kernels
from glassnet.graph.sizes import has_batch

# Cycles for each element that does not lie beside its neighbour in the vector.
TRANSPOSED, GATHERED, SCATTERED, PREPARED = 0.3, 1.0, 1.5, 0.01
UNKNOWN_SIZE = 1.25
LIGHT = 12  # instructions: a kernel of no more may be unrolled to transpose its own operands


def lay_out(body: Sequence[Statement], machine: Machine) -> list[Statement]:
    """Where a kernel and a buffer still disagree, a further kernel makes a copy that suits."""
    changes = Changes(body)
    costs: dict[Kernel | Buffer, dict] = {}
    ties = []
    for kernel in kernels(body):
        own = {v: _cycles(kernel, v, machine) for v in (kernel.reduced + kernel.axes)[::-1]}
        costs[kernel] = dict(sorted(own.items(), key=lambda item: item[1])) or {None: 0}
        for place, access in enumerate(kernel.accesses):
            dimensions = costs.setdefault(access.buffer, dict.fromkeys(_dimensions(access.buffer), 0))
            ties.append(_tie(kernel, access, place >= len(kernel.loads), costs[kernel], dimensions, changes))
    labels, _ = best_labels(costs, ties)
    for buffer, inner in labels.items():
        if isinstance(buffer, Buffer):
            buffer.inner = inner
    return expanded(body, {kernel: _packed(replace(kernel, vector=labels[kernel])) for kernel in kernels(body)})


def _cycles(kernel: Kernel, vector: Axis, machine: Machine) -> float:
    own = cycles(kernel, vector, machine) * volume(kernel.outer)
    if isinstance(vector.size, int):
        return own
    # A size that only run time knows may be far below its room, and threads will want to share the batch.
    shared = machine.parts * machine.vectors(ceiling(vector.room, machine.parts)) / machine.vectors(vector.room)
    return own * UNKNOWN_SIZE * (shared if has_batch(vector.size) and own > MUSTER else 1)


def _dimensions(buffer: Buffer) -> list[int | None]:
    choices: list[int | None] = [d for d, size in enumerate(buffer.room) if size > 1]
    return choices[::-1][: 1 if buffer.home == "caller" else None] or [None]


def _tie(kernel: Kernel, access: Access, stored: bool, vectors: dict, dimensions: dict, changes: Changes) -> Tie:
    axes = [axis for axis in access.axes if axis not in kernel.outer]
    elements = volume(axes) * changes.repeats(kernel, access)
    steps = {axis: access.steps_along(axis) for axis in axes}
    fixed = access.buffer.home == "weights" and access.buffer not in changes.in_step

    def cost(vector: Axis | None, inner: int | None) -> float:
        if vector not in steps or steps[vector] == inner:
            return 0
        if stored:
            return SCATTERED * elements
        if not _is_regular(access, vector):
            return GATHERED * volume(kernel.outer + kernel.axes + kernel.reduced)
        across = max((axis.room for axis in axes if steps[axis] == inner), default=1)
        return elements * (PREPARED if fixed else max(TRANSPOSED, GATHERED / across))

    matches = [(axis, d) for axis, d in steps.items() if d is not None and d in dimensions]
    return Tie(kernel, access.buffer, {(v, d): cost(v, d) for v in vectors for d in dimensions}, matches)


def _is_regular(access: Access, vector: Axis) -> bool:
    return all(index.slope(vector) is not None for index in access.indices)


def _packed(kernel: Kernel) -> list[Kernel]:
    vector, copies, replacements = kernel.vector, [], {}
    for access in kernel.loads:
        axes = tuple(axis for axis in access.axes if axis not in kernel.outer)
        direct = not kernel.reduced and len(axes) == len(kernel.axes) and kernel.store_cost <= LIGHT
        if vector and access.is_strided(vector) and _is_regular(access, vector) and not direct:
            shape, room = tuple(axis.size for axis in axes), tuple(axis.room for axis in axes)
            copy = Access(
                Buffer(shape, room, access.buffer.dtype, inner=axes.index(vector)), tuple(map(Index.of, axes))
            )
            copies.append(replace(kernel, axes=axes, stores=(Store(copy, load(access)),)))
            replacements[access] = load(copy)
    return [*copies, kernel.substituted(Substitution({}, replacements))] if copies else [kernel]
