"""Letting a product, which leaves memory idle, fetch what the next turn of its loop or the next step will touch.

Small kernels list the cache lines in a queue, and the product takes one from it with each term of its sums.
"""

from collections.abc import Sequence
from dataclasses import replace

from glassnet.backends.cpu.expressions import Access, Axis, Buffer, Expr, volume
from glassnet.backends.cpu.machine import LINE, OWN_CACHE, Machine
from glassnet.backends.cpu.statements import Kernel, Loop, Stage, Statement, Store, kernels
from glassnet.graph.node import INT

FEWEST_LINES, MOST_LINES = 64, OWN_CACHE * 5 // 8 // LINE


def prefetch(body: Sequence[Statement], machine: Machine, turn: Axis | None = None) -> list[Statement]:
    """`turn` is the axis of the loop whose body this is."""
    direct = [x for statement in body for x in (statement.body if isinstance(statement, Stage) else [statement])]
    hosts = [x for x in direct if isinstance(x, Kernel) and x.factors and (x.split or machine.parts == 1)]
    host = max(reversed(hosts), key=lambda x: volume(x.axes + x.reduced), default=None)
    wanted = {x: kernel for kernel in kernels(direct) for x in kernel.accesses if _is_far(kernel, x, turn)}
    listings, lines = list[Kernel](), 0
    for listing in filter(None, map(_listing, wanted.values(), wanted)):
        if lines + _lines(listing, machine) <= MOST_LINES:
            listings, lines = [*listings, listing], lines + _lines(listing, machine)
    turns = turn.room if turn else OWN_CACHE
    worthwhile = lines >= FEWEST_LINES and lines * LINE * turns > OWN_CACHE

    def visit(x: Statement) -> Statement:
        if isinstance(x, Loop):
            return replace(x, body=prefetch(x.body, machine, x.axis))
        if isinstance(x, Stage):
            return Stage([visit(inner) for inner in x.body])
        if host and x is host and worthwhile:
            room = machine.parts, 2 * (lines + 2)  # the count, the addresses, and one to stay on
            queue = Buffer(room, room, INT, inner=1)
            return replace(host, queue=queue, ahead=tuple(replace(listing, queue=queue) for listing in listings))
        return x

    return [visit(x) for x in body]


def _is_far(kernel: Kernel, access: Access, turn: Axis | None) -> bool:
    """Whether each turn, or each step, has other elements, at places that are known a turn ahead."""
    looked_up = [x for index in access.indices for term in index.computed for x in term.loads]
    if turn:
        return kernel.outer[-1] is turn and turn in access.axes and not looked_up
    moves = any(x.buffer.advances for x in (access, *looked_up))
    return moves and not kernel.outer and all(x.buffer.home == "caller" for x in (access, *looked_up))


def _listing(kernel: Kernel, access: Access) -> Kernel | None:
    axes = tuple(axis for axis in access.axes if axis not in kernel.outer)
    vector = next((axis for axis in axes if not access.is_strided(axis)), None)
    if vector is None or vector.room * access.buffer.itemsize < LINE:
        return None
    store = Store(access, Expr("constant", INT, data=0), "list")
    return Kernel(
        axes, (store,), outer=kernel.outer, vector=vector, split=kernel.split if kernel.split in axes else None
    )


def _lines(listing: Kernel, machine: Machine) -> int:
    """The most that one thread lists."""
    sizes = {axis: max(machine.shares(axis)) if axis is listing.split else axis.room for axis in listing.axes}
    total = 1
    for axis, size in sizes.items():
        total *= -(-size // (LINE // 4)) + (axis is listing.split) if axis is listing.vector else size
    return total
