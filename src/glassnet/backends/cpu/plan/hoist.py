"""Moving kernels out of the loops that do not change what they compute."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from glassnet.backends.cpu.expressions import Buffer, subexpressions
from glassnet.backends.cpu.statements import Kernel, Loop, Statement, kernels, read, written


def hoist_from_loops(body: Sequence[Statement]) -> list[Statement]:
    result: list[Statement] = []
    for statement in body:
        if isinstance(statement, Loop):
            result += _hoist_from(statement)
        else:
            result.append(statement)
    return result


def _hoist_from(loop: Loop) -> list[Statement]:
    def still(kernel: Kernel) -> bool:
        return not any(loop.axis in (*access.axes, *value.axes) for access, value, _ in kernel.stores)

    before, inside = _separate(hoist_from_loops(loop.body), still)
    return [*(replace(kernel, outer=kernel.outer[:-1]) for kernel in before), replace(loop, body=inside)]


def hoist_from_steps(body: Sequence[Statement]) -> tuple[list[Kernel], list[Statement]]:
    """The kernels that need run only when the weights are replaced, and the rest."""

    def still(kernel: Kernel) -> bool:
        return (
            all(isinstance(axis.size, int) for axis in kernel.axes + kernel.reduced)
            and all(access.buffer.home != "caller" for access in kernel.accesses)
            and all(store.access.buffer.home == "arena" for store in kernel.stores)
            and not any(index.computed for store in kernel.stores for index in store.access.indices)
            and all(x.op != "extent" for x in subexpressions(store.value for store in kernel.stores))
        )

    return _separate(body, still)


def scalars_first(body: Sequence[Statement]) -> list[Statement]:
    """Numbers such as an optimiser's rates come from the inputs alone. Left in place, they would part fusions."""
    scalars, rest = _separate(body, lambda x: not x.axes + x.reduced and x.stores[0].access.buffer.home == "arena")
    return [*scalars, *rest]


def _separate(body: Sequence[Statement], still: Callable[[Kernel], bool]) -> tuple[list[Kernel], list[Statement]]:
    writers = Counter(store.access.buffer for kernel in kernels(body) for store in kernel.stores)
    changing: set[Buffer] = set(writers)
    before: list[Kernel] = []
    inside: list[Statement] = []
    seen: set[Buffer] = set()  # a buffer that is read before it is written carries a state
    for x in body:
        own, sources = written([x]), read([x])
        alone = all(writers[buffer] == 1 for buffer in own) and seen.isdisjoint(own)
        if isinstance(x, Kernel) and alone and changing.isdisjoint(sources) and still(x):
            before.append(x)
            changing -= own
        else:
            inside.append(x)
        seen |= sources
    return before, inside
