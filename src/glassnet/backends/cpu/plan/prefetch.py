"""Letting a product, which leaves memory idle, fetch what the next turn of its loop, piece or step will touch.

Small kernels list the places in a queue, and the product fetches up to a line with each term of its sums.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from glassnet.backends.cpu.expressions import Access, Axis, Buffer, Expr, Index, volume
from glassnet.backends.cpu.machine import FLOAT_BYTES, LINE, OWN_CACHE, Machine, ceiling
from glassnet.backends.cpu.statements import Kernel, Loop, Pieces, Stage, Statement, Store
from glassnet.graph.node import INT

RUN = 4 * LINE  # bytes for each entry of a queue
FEWEST_RUNS, MOST_RUNS = 16, OWN_CACHE * 3 // 4 // RUN


def with_prefetches(body: Sequence[Statement], machine: Machine, turn: Axis | None = None) -> list[Statement]:
    """`turn` is the axis of the loop whose body this is."""
    direct = [x for statement in body for x in (statement.body if isinstance(statement, Stage) else [statement])]
    own = [x for x in direct if isinstance(x, Kernel)]
    listings = {x: _listing(k, x, k.split) for k in own for x in k.accesses if _moves(x, turn)}
    hosts = _hosts(own, listings, machine, lambda axis: max(machine.shares(axis)), turn.room if turn else math.inf)

    def visit(x: Statement) -> Statement:
        if isinstance(x, Loop):
            return replace(x, body=with_prefetches(x.body, machine, x.axis))
        if isinstance(x, Stage):
            return Stage([visit(inner) for inner in x.body])
        return _within_pieces(x, machine) if isinstance(x, Pieces) else hosts.get(x, x)

    return [visit(x) for x in body]


def _within_pieces(pieces: Pieces, machine: Machine) -> Pieces:
    listings = {
        x.buffer: _listing(kernel, x, axis)
        for kernel, axis in pieces.axes.items()
        for x in kernel.accesses
        if axis in x.axes and x.buffer.rolling is None and all(y.buffer.home == "caller" for y in _looked_up(x))
    }
    hosts = _hosts(pieces.body, listings, machine, lambda _: pieces.size, math.inf)
    axes = {hosts.get(kernel, kernel): axis for kernel, axis in pieces.axes.items()}
    return Pieces(pieces.size, axes)


def _hosts(
    candidates: Sequence[Kernel],
    listings: Mapping[Any, Kernel | None],
    machine: Machine,
    share: Callable[[Axis], int],
    turns: float,
) -> dict[Kernel, Kernel]:
    """The largest product, and itself with as many of the listings as the cache has room for."""
    products = [x for x in candidates if x.factors and (x.split or machine.parts == 1)]
    chosen, runs = list[Kernel](), 0
    for listing in filter(None, listings.values()):
        sizes = {axis: share(axis) if axis is listing.split else axis.room for axis in listing.axes}
        more = math.prod(
            ceiling(size * FLOAT_BYTES, RUN) if axis is listing.vector else size for axis, size in sizes.items()
        )
        if runs + more <= MOST_RUNS:
            chosen, runs = [*chosen, listing], runs + more
    if not products or runs < FEWEST_RUNS or runs * RUN * turns <= OWN_CACHE:
        return {}
    host = max(reversed(products), key=lambda x: volume(x.axes + x.reduced))
    room = machine.parts, 2 * (2 * runs + 2)  # an address takes two, and there is a header and room to spare
    queue = Buffer(room, room, INT, inner=1)
    return {host: replace(host, queue=queue, ahead=tuple(replace(listing, queue=queue) for listing in chosen))}


def _looked_up(access: Access) -> list[Access]:
    return [x for index in access.indices for term in index.computed for x in term.loads]


def _moves(access: Access, turn: Axis | None) -> bool:
    """Whether each turn, or each step, has other elements, at places that are known a turn ahead."""
    if turn:
        return turn in access.axes and not _looked_up(access)
    buffers = [x.buffer for x in (access, *_looked_up(access))]
    return any(x.advances for x in buffers) and all(x.home == "caller" for x in buffers)


def _listing(kernel: Kernel, access: Access, split: Axis | None) -> Kernel | None:
    given = {split, *kernel.outer}
    access = _without_windows(access, given)
    access = _joined(access, given) if access.buffer.home == "caller" else access
    axes = tuple(axis for axis in access.axes if axis not in kernel.outer)
    vector = next((axis for axis in axes if not access.is_strided(axis)), None)
    if vector is None or vector.room * access.buffer.itemsize < LINE // 2:
        return None
    store = Store(access, Expr("constant", INT, data=0), "list")
    return Kernel(axes, (store,), outer=kernel.outer, vector=vector, split=split if split in axes else None)


def _without_windows(access: Access, given: set[Axis | None]) -> Access:
    """Windows overlap, so the whole dimension that they slide along is listed instead."""
    indices = [
        Index.of(Axis(size, room)) if len(x.terms) > 1 and not x.computed and given.isdisjoint(x.axes) else x
        for x, size, room in zip(access.indices, access.buffer.shape, access.buffer.room)
    ]
    return access._replace(indices=tuple(indices))


def _joined(access: Access, given: set[Axis | None]) -> Access:
    """A caller's array is dense, so the last dimensions that are read whole make one long row."""
    buffer, first = access.buffer, len(access.indices)
    for size, index in zip(buffer.shape[::-1], access.indices[::-1]):
        whole = index.axis and index.axis not in given and index.axis.size == size
        if not isinstance(size, int) or (size > 1 and not whole):
            break
        first -= 1
    length = math.prod(buffer.room[first:])
    row = [Index.of(Axis(length, length)) if d == buffer.inner else Index() for d in range(first, len(buffer.room))]
    return access._replace(indices=(*access.indices[:first], *row))
