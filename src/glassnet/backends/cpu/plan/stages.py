"""Sorting kernels into as few stages as their dependences between threads allow."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from glassnet.backends.cpu.expressions import Access, Buffer
from glassnet.backends.cpu.statements import PART, Kernel, Loop, Stage, Statement, kernels


def into_stages(body: Sequence[Statement]) -> list[Statement]:
    """A loop within which threads must wait for each other stands between stages, and holds stages of its own."""
    levels: dict[int, list[Statement]] = defaultdict(list)
    loops: dict[int, list[Statement]] = defaultdict(list)
    latest: dict[Buffer, dict[tuple[Hashable, bool], int]] = defaultdict(dict)
    for statement in body:
        staged = isinstance(statement, Loop) and _needs_barriers(statement)
        uses = [(buffer, object() if staged else owner, writes) for buffer, owner, writes in _uses(statement)]
        level = max(
            (
                earlier + (owner != other and not staged)
                for buffer, owner, writes in uses
                for (other, wrote), earlier in latest[buffer].items()
                if writes or wrote
            ),
            default=0,
        )
        for buffer, owner, writes in uses:
            latest[buffer][owner, writes] = max(level, latest[buffer].get((owner, writes), 0))
        if isinstance(statement, Loop) and staged:
            loops[level].append(replace(statement, body=into_stages(statement.body)))
        else:
            levels[level].append(statement)
    result: list[Statement] = []
    for level in sorted({*levels, *loops}):
        result += [Stage(levels[level])] * bool(levels[level]) + loops[level]
    return result


def _uses(statement: Statement) -> Iterator[tuple[Buffer, Hashable, bool]]:
    for kernel in kernels([statement]):
        for place, access in enumerate(kernel.accesses):
            yield access.buffer, _owner(kernel, access), place >= len(kernel.loads)


def _owner(kernel: Kernel, access: Access) -> Hashable:
    """What decides which thread touches an element. Accesses with equal owners need no barrier between them."""
    if PART in access.axes:
        return PART
    if kernel.split is None:
        return "first"
    dimension = access.dimension(kernel.split)
    return object() if dimension is None else dimension


def _needs_barriers(loop: Loop) -> bool:
    uses: dict[Buffer, list[tuple[Hashable, bool]]] = defaultdict(list)
    for buffer, owner, writes in _uses(loop):
        uses[buffer].append((owner, writes))
    return any(len(dict(own)) > 1 and any(writes for _, writes in own) for own in uses.values())
