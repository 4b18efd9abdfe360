"""What a plan is made of: kernels, and the loops and stages that hold them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from glassnet.backends.cpu.expressions import (
    Access,
    Axis,
    Buffer,
    Expr,
    Index,
    Substitution,
    cost,
    subexpressions,
    volume,
)
from glassnet.graph.node import Node

PART = Axis(0, 1)  # the number of the thread's share of a stage


class Store(NamedTuple):
    access: Access
    value: Expr
    mode: str = "set"  # no two "set"s meet in an element; "fill" goes before others, and "add" adds


@dataclass(frozen=True, eq=False)
class Kernel:
    """A loop nest that makes its stores at each point of `axes`. Their values hold one reduction at most."""

    axes: tuple[Axis, ...]
    stores: tuple[Store, ...]
    origins: tuple[Node, ...] = ()
    outer: tuple[Axis, ...] = ()  # those of the loops around it
    vector: Axis | None = None
    split: Axis | None = None  # the axis that threads share; without one, the first thread runs it all
    block: tuple[Axis, int] | None = None  # an axis that is taken so much at a time, to stay in the cache
    ahead: tuple[Kernel, ...] = ()  # they "list" in the queue the lines that this one fetches for the next turn
    queue: Buffer | None = None

    @cached_property
    def reduction(self) -> Expr | None:
        return next((x for x in subexpressions(store.value for store in self.stores) if x.op == "reduce"), None)

    @cached_property
    def reduced(self) -> tuple[Axis, ...]:
        return self.reduction.data.axes if self.reduction else ()

    @cached_property
    def factors(self) -> tuple[Expr, ...]:
        """The two operands, if it is a sum of products of floats."""
        x = self.reduction
        products = x and x.data.op == "add" and x.args[0].op == "multiply" and x.dtype == "float32"
        return x.args[0].args if x and products else ()

    @cached_property
    def loads(self) -> tuple[Access, ...]:
        places = [term for store in self.stores for index in store.access.indices for term in index.computed]
        return tuple(dict.fromkeys(x for expr in places + [store.value for store in self.stores] for x in expr.loads))

    @cached_property
    def accesses(self) -> tuple[Access, ...]:
        return (*self.loads, *(store.access for store in self.stores))

    @property
    def buffers(self) -> list[Buffer]:
        return list(dict.fromkeys([*(x.buffer for x in self.accesses), *([self.queue] if self.queue else [])]))

    @cached_property
    def store_cost(self) -> int:
        """The instructions at each point, apart from the reduction."""
        return cost((store.value for store in self.stores), self.reduction) + len(self.stores)

    @cached_property
    def term_cost(self) -> int:
        """The instructions for each term of the reduction."""
        return cost(self.reduction.args) + (not self.factors) if self.reduction else 0

    def substituted(self, use: Substitution) -> Kernel:
        return replace(self, stores=tuple(Store(use.access(x), use(value), mode) for x, value, mode in self.stores))

    def footprint(self, access: Access) -> int:
        """The bytes that one run of the kernel touches through this access."""
        own = volume(axis for axis in access.axes if axis not in self.outer)
        return min(own * access.buffer.itemsize, access.buffer.nbytes)


@dataclass(frozen=True, eq=False)
class Loop:
    axis: Axis
    reverse: bool
    body: Sequence[Statement]


@dataclass(frozen=True, eq=False)
class Pieces:
    """Kernels that take `size` samples at a time through them all, each along the batch axis that `axes` gives."""

    size: int
    axes: dict[Kernel, Axis]

    @property
    def body(self) -> list[Kernel]:
        return list(self.axes)


@dataclass(frozen=True, eq=False)
class Stage:
    """Work that each thread does on its own share. All wait at its end."""

    body: Sequence[Statement]


Statement = Kernel | Loop | Pieces | Stage


def kernels(statements: Iterable[Statement]) -> Iterator[Kernel]:
    for statement in statements:
        yield from [statement] if isinstance(statement, Kernel) else kernels(statement.body)


def written(statements: Iterable[Statement]) -> set[Buffer]:
    return {store.access.buffer for kernel in kernels(statements) for store in kernel.stores}


def read(statements: Iterable[Statement]) -> set[Buffer]:
    return {access.buffer for kernel in kernels(statements) for access in kernel.loads}


def expanded(statements: Iterable[Statement], replacements: dict[Kernel, list[Kernel]]) -> list[Statement]:
    """The same loops, with other kernels in the place of each."""
    result: list[Statement] = []
    for x in statements:
        assert isinstance(x, Kernel | Loop)
        result += (
            replacements[x] if isinstance(x, Kernel) else [Loop(x.axis, x.reverse, expanded(x.body, replacements))]
        )
    return result


def format_plan(statements: Iterable[Statement]) -> str:
    """One line for each store. An axis is marked * if vectors run along it, and | if threads share it."""
    names: dict[object, str] = {PART: "part"}

    def name(item: Axis | Buffer) -> str:
        return names.setdefault(item, f"{'i' if isinstance(item, Axis) else item.home[0]}{len(names)}")

    def index(x: Index) -> str:
        terms = [f"{n}*" * (n != 1) + (name(term) if isinstance(term, Axis) else "?") for term, n in x.terms]
        return "+".join(terms + [str(x.offset)] * bool(x.offset or not terms))

    def access(x: Access) -> str:
        return f"{name(x.buffer)}[{', '.join(index(i) + '*' * (d == x.buffer.inner) for d, i in enumerate(x.indices))}]"

    def lines(x: Statement) -> Iterator[str]:
        if isinstance(x, Kernel):
            marked = {a: f"{name(a)}<{a.size}{'*' * (a is x.vector)}{'|' * (a is x.split)}" for a in x.axes + x.reduced}
            over = f" over {' '.join(marked[a] for a in x.reduced)}" * bool(x.reduced)
            yield f"for {' '.join(marked[a] for a in x.axes)}{over}:"
            for store in x.stores:
                yield f"    {store.mode} {access(store.access)} from {' '.join(map(access, store.value.loads))}"
        else:
            yield (
                f"loop {name(x.axis)}:"
                if isinstance(x, Loop)
                else f"pieces of {x.size}:"
                if isinstance(x, Pieces)
                else "stage:"
            )
            yield from ("    " + line for inner in x.body for line in lines(inner))

    return "\n".join(line for statement in statements for line in lines(statement))
