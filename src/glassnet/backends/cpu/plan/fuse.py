"""Merging elementwise kernels into the kernels before them, and dropping the stores that nothing then reads."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from glassnet.backends.cpu.expressions import Axis, Buffer, Substitution
from glassnet.backends.cpu.plan.layout import LIGHT
from glassnet.backends.cpu.statements import Kernel, Loop, Statement, expanded, kernels, read, written

MOST_DEPTH, MOST_STORES = 80, 40  # in one kernel
REACH = 4  # how many kernels past its last dependence are tried as partners


def fused(body: Sequence[Statement]) -> list[Statement]:
    result: list[Statement] = []
    last_write: dict[Buffer, int] = {}
    last_use: dict[Buffer, int] = {}
    for statement in body:
        if isinstance(statement, Loop):
            statement = replace(statement, body=fused(statement.body))
        sources, targets = read([statement]), written([statement])
        earliest = max([0, *(last_write.get(x, 0) for x in sources), *(last_use.get(x, 0) for x in targets)])
        for place in range(earliest, min(earliest + REACH + 1, len(result))):
            if merged := _merged(result[place], statement):
                result[place] = merged
                break
        else:
            place = len(result)
            result.append(statement)
        last_write |= dict.fromkeys(targets, place)
        last_use |= {x: max(place, last_use.get(x, 0)) for x in sources | targets}
    return result


def _merged(first: Statement, second: Statement) -> Kernel | None:
    if not isinstance(first, Kernel) or not isinstance(second, Kernel) or second.reduced:
        return None
    related = written([first]) if first.reduced else written([first]) | read([first])
    if related.isdisjoint(x.buffer for x in second.accesses) or (axes := _same_axes(first, second)) is None:
        return None
    if axes.get(second.vector) is not first.vector or axes.get(second.split, second.split) is not first.split:
        return None

    # The two must meet in no element but the one in hand, whose new value is passed on without a load.
    use = Substitution(axes, {store.access: store.value for store in first.stores if store.mode == "set"})
    stores = second.substituted(use).stores
    merged = replace(first, stores=first.stores + stores, origins=first.origins + second.origins)
    own = first.axes + first.reduced
    for x in map(use.access, second.loads):
        if x not in use.loads and any(x.may_meet(store.access, own) for store in first.stores):
            return None
    for access, _, mode in stores:
        if any(x.may_meet(access, own) and (x != access or mode == "add") for x in first.loads):
            return None
        if any(other.access.buffer is access.buffer and {other.mode, mode} != {"set"} for other in first.stores):
            return None
        if first.reduction and any(x.may_meet(access, own) for x in first.reduction.loads):
            return None

    transposes = any(x.is_strided(k.vector) for k in (first, second) for x in k.accesses)
    too_deep = max(store.value.depth for store in stores) > MOST_DEPTH or len(merged.stores) > MOST_STORES
    return None if too_deep or (transposes and (first.reduced or merged.store_cost > LIGHT)) else merged


def _same_axes(first: Kernel, second: Kernel) -> dict | None:
    """The axis of the first for each of the second: as a buffer between them pairs them, or else in order."""
    pairs: dict[Axis | None, Axis | None] = dict(zip(second.axes, first.axes))
    for access, *_ in first.stores:
        for other in second.loads:
            if other.buffer is access.buffer and set(second.axes) <= {index.axis for index in other.indices}:
                pairs = {b.axis: a.axis for a, b in zip(access.indices, other.indices) if b.axis in second.axes}
    matched = len(first.axes) == len(second.axes) and set(pairs.values()) == set(first.axes)
    return pairs if matched and all(a and b and a.size == b.size for a, b in pairs.items()) else None


def prune(body: Sequence[Statement]) -> list[Statement]:
    readers = Counter(x.buffer for kernel in kernels(body) for x in kernel.loads)
    kept: dict[Kernel, list[Kernel]] = {}
    for kernel in reversed(list(kernels(body))):
        stores = tuple(x for x in kernel.stores if x.access.buffer.home != "arena" or readers[x.access.buffer])
        kept[kernel] = [replace(kernel, stores=stores)] if stores else []
        readers.subtract(x.buffer for x in kernel.loads)
        readers.update(x.buffer for rest in kept[kernel] for x in rest.loads)
    return expanded(body, kept)
