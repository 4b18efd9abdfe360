"""Choosing the axis that threads share in each kernel: samples, weights, or the terms of a sum."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from glassnet.backends.cpu.expressions import Access, Axis, Buffer, Expr, Index, load, volume
from glassnet.backends.cpu.machine import Machine
from glassnet.backends.cpu.plan.costs import MUSTER, Changes, cycles
from glassnet.backends.cpu.plan.labelling import Tie, best_labels
from glassnet.backends.cpu.statements import PART, Kernel, Statement, Store, expanded, kernels

READ, MOVED = 1 / 48, 0.15  # cycles for a byte from the core's own cache, and from another core's
BARRIER = 400  # for each buffer that needs one; several share a real barrier


class Split(NamedTuple):
    body: list[Statement]
    parts: int
    cycles: float  # of one step on one thread


def share_out(body: Sequence[Statement], machine: Machine) -> Split:
    alone = sum(_cost(kernel, None, machine) for kernel in kernels(body))
    if machine.parts == 1 or alone < 2 * MUSTER:
        return Split(list(body), 1, alone)
    changes = Changes(body)
    costs: dict[Kernel | Buffer, dict] = {}
    ties = []
    for kernel in kernels(body):
        costs[kernel] = {axis: _cost(kernel, axis, machine) for axis in (None, *_choices(kernel))}
        for place, access in enumerate(kernel.accesses):
            if access.buffer in changes.in_step:
                dimensions = costs.setdefault(access.buffer, dict.fromkeys([None, *range(len(access.indices))], 0))
                stored = place >= len(kernel.loads)
                ties.append(_tie(kernel, access, stored, costs[kernel], dimensions, changes, machine.parts))
    labels, together = best_labels(costs, ties)
    if together + MUSTER > alone:
        return Split(list(body), 1, alone)
    shared = {
        k: _shared(replace(k, split=labels[k]), labels[k.stores[0].access.buffer], machine) for k in kernels(body)
    }
    return Split(expanded(body, shared), machine.parts, alone)


def _choices(kernel: Kernel) -> list[Axis]:
    (store,) = kernel.stores
    if store.mode == "add":  # two threads must never add to one element
        return [axis for axis in kernel.axes if store.access.dimension(axis) is not None]
    return [*kernel.axes, *(kernel.reduced if is_plain_sum(kernel) else ())]


def is_plain_sum(kernel: Kernel) -> bool:
    """Whether the kernel's terms can be added up in several goes."""
    (store,) = kernel.stores
    whole = all(store.access.dimension(axis) is not None for axis in kernel.axes)
    return store.value is kernel.reduction and store.value.data.op == "add" and (whole or store.mode == "add")


def _cost(kernel: Kernel, axis: Axis | None, machine: Machine) -> float:
    share = 1.0
    if axis:
        most = max(machine.shares(axis))
        share = machine.vectors(most) / machine.vectors(axis.room) if axis is kernel.vector else most / axis.room
    total = cycles(kernel, kernel.vector, machine) * share
    total += sum(kernel.footprint(x) * READ * (share if axis in x.axes else 1) for x in kernel.accesses)
    if axis in kernel.reduced:
        total += kernel.footprint(kernel.stores[0].access) * (MOVED * (1 - 1 / machine.parts) + 3 * READ) + BARRIER
    return total * volume(kernel.outer)


def _tie(
    kernel: Kernel, access: Access, stored: bool, axes: dict, dimensions: dict, changes: Changes, parts: int
) -> Tie:
    foreign = kernel.footprint(access) * changes.repeats(kernel, access) * (1 - 1 / parts) * MOVED
    barriers = BARRIER * changes.rewrites(kernel, access)
    matches = [(axis, access.dimension(axis)) for axis in axes if not axis or access.dimension(axis) is not None]

    def cost(axis: Axis | None, dimension: int | None) -> float:
        if (axis, dimension) in matches or (stored and axis in kernel.reduced):
            return 0
        return barriers + foreign / (parts if axis in access.axes else 1)

    return Tie(kernel, access.buffer, {(axis, d): cost(axis, d) for axis in axes for d in dimensions}, matches)


def _shared(kernel: Kernel, dimension: int | None, machine: Machine) -> list[Kernel]:
    """Where threads share the terms, each has a sum of its own, and a further kernel adds those up."""
    if kernel.split not in kernel.reduced:
        return [kernel]
    (store,) = kernel.stores
    axes, target = kernel.axes, store.access
    inner = target.innermost(axes)
    sums = Buffer(
        (machine.parts, *(axis.size for axis in axes)),
        (machine.parts, *(axis.room for axis in axes)),
        target.buffer.dtype,
        inner=axes.index(inner) + 1 if inner else None,
    )

    def of(part: Index) -> Access:
        return Access(sums, (part, *map(Index.of, axes)))

    terms = [load(of(Index(offset=part))) for part in range(machine.parts)]
    while len(terms) > 1:
        add = functools.partial(functools.reduce, lambda a, b: Expr("add", sums.dtype, (a, b)))
        terms = [add(terms[first : first + 2]) for first in range(0, len(terms), 2)]
    gathering = replace(
        kernel,
        stores=(Store(target, terms[0]),),
        vector=inner,
        split=next((axis for axis in axes if target.dimension(axis) == dimension), None),
    )
    return [replace(kernel, stores=(Store(of(Index.of(PART)), store.value),)), gathering]
