"""Merging elementwise kernels into the kernels before them, and dropping the stores that nothing then reads."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from glassnet.backends.cpu.expressions import Axis, Buffer, Substitution, load
from glassnet.backends.cpu.plan.layout import LIGHT
from glassnet.backends.cpu.statements import Kernel, Loop, Statement, Store, expanded, kernels, read, written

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

    use = Substitution(axes, {store.access: store.value for store in first.stores if store.mode == "set"})
    stores = second.substituted(use).stores
    own = first.axes + first.reduced
    if any(
        x not in use.loads and x.may_meet(y.access, own) for x in map(use.access, second.loads) for y in first.stores
    ):
        return None  # the second needs other elements than the one in hand, which is passed on without a load
    merged = replace(first, stores=first.stores + stores, origins=first.origins + second.origins)
    transposes = any(x.is_strided(k.vector) for k in (first, second) for x in k.accesses)
    too_large = max(store.value.depth for store in stores) > MOST_DEPTH or len(merged.stores) > MOST_STORES
    too_heavy = transposes and (first.reduced or merged.store_cost > LIGHT)
    return None if too_large or too_heavy or any(_disturbs(store, first) for store in stores) else merged


def _disturbs(store: Store, kernel: Kernel) -> bool:
    """Whether a store within the kernel would change what it has yet to read or to write."""
    access, own = store.access, kernel.axes + kernel.reduced
    summed = kernel.reduction.loads if kernel.reduction else ()
    in_place = [access] if store.mode != "add" and access not in summed else []
    return any(x.may_meet(access, own) and x not in in_place for x in kernel.loads) or any(
        other.access.buffer is access.buffer and {other.mode, store.mode} != {"set"} for other in kernel.stores
    )


def _same_axes(first: Kernel, second: Kernel) -> dict | None:
    """The axis of the first for each of the second: as a buffer between them pairs them, or else in order."""
    pairs: dict[Axis | None, Axis | None] = dict(zip(second.axes, first.axes))
    for access, *_ in first.stores:
        for other in second.loads:
            if other.buffer is access.buffer and set(second.axes) <= {index.axis for index in other.indices}:
                pairs = {b.axis: a.axis for a, b in zip(access.indices, other.indices) if b.axis in second.axes}
    matched = len(first.axes) == len(second.axes) and set(pairs.values()) == set(first.axes)
    return pairs if matched and all(a and b and a.size == b.size for a, b in pairs.items()) else None


def read_in_place(body: Sequence[Statement]) -> list[Statement]:
    """A weight's new value that the step goes on to use is read from the weight, so that `prune` drops its copy."""
    writers = Counter(store.access.buffer for kernel in kernels(body) for store in kernel.stores)
    homes: dict[Buffer, Buffer] = {}
    moved: dict[Kernel, list[Kernel]] = {}
    for kernel in kernels(body):
        loads = {x: load(x._replace(buffer=homes[x.buffer])) for x in kernel.loads if x.buffer in homes}
        moved[kernel] = [kernel.substituted(Substitution({}, loads)) if loads else kernel]
        sole = [x for x in kernel.stores if x.mode == "set" and writers[x.access.buffer] == 1 and not kernel.outer]
        for (weight, value, _), (copy, same, _) in itertools.permutations(sole, 2):
            alike = [(x.indices, x.buffer.shape, x.buffer.inner) for x in (weight, copy)]
            if (
                (weight.buffer.home, copy.buffer.home) == ("weights", "arena")
                and value == same
                and alike[0] == alike[1]
            ):
                homes[copy.buffer] = weight.buffer
    return expanded(body, moved)


def prune(body: Sequence[Statement]) -> list[Statement]:
    readers = Counter(x.buffer for kernel in kernels(body) for x in kernel.loads)
    kept: dict[Kernel, list[Kernel]] = {}
    for kernel in reversed(list(kernels(body))):
        stores = tuple(x for x in kernel.stores if x.access.buffer.home != "arena" or readers[x.access.buffer])
        kept[kernel] = [replace(kernel, stores=stores)] if stores else []
        readers.subtract(x.buffer for x in kernel.loads)
        readers.update(x.buffer for rest in kept[kernel] for x in rest.loads)
    return expanded(body, kept)
