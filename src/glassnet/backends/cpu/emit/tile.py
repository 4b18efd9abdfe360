"""One tile of a kernel: its expressions as values in registers, each loaded or computed once."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from glassnet.backends.cpu.emit.ir import KINDS, Function, Value
from glassnet.backends.cpu.emit.maths import OPERATIONS
from glassnet.backends.cpu.expressions import Access, Axis, Buffer, Expr, Index
from glassnet.backends.cpu.plan.tiles import across
from glassnet.backends.cpu.statements import Kernel

Element = Mapping[Axis, int]  # offsets within the tile; along the vector axis, that of a vector's first lane


class Span(NamedTuple):
    """The part of an axis that a tile covers. `left` counts the elements that exist, if only run time knows."""

    start: Any
    size: int = 1
    left: Value | None = None


class Frame(NamedTuple):
    """What all tiles of a kernel have in common."""

    kernel: Kernel
    code: Function
    lanes: int
    pointers: Mapping[Buffer, Value]
    batch: Value
    time: Value


def stored_kind(buffer: Buffer) -> str:
    return "i8" if buffer.dtype == "bool" else KINDS[buffer.dtype]


def owns_padding(access: Access, vector: Axis | None) -> bool:
    """Whether the lanes past the end of the axis fall on nothing that matters."""
    buffer = access.buffer
    return buffer.home != "caller" and buffer.inner is not None and access.dimension(vector) == buffer.inner


class Tile:
    def __init__(self, frame: Frame, spans: Mapping[Axis, Span], known: Mapping[Any, Any]) -> None:
        self.frame, self.spans, self.known = frame, spans, dict(known)
        self.code, self.lanes, self.vector = frame.code, frame.lanes, frame.kernel.vector

    def within(self, axis: Axis, span: Span) -> Tile:
        return Tile(self.frame, {**self.spans, axis: span}, self.known)

    def elements(self, axes: Sequence[Axis]) -> Iterator[dict[Axis, int]]:
        ranges = [range(0, self.spans[axis].size, self.lanes if axis is self.vector else 1) for axis in axes]
        return (dict(zip(axes, offsets)) for offsets in itertools.product(*ranges))

    def key(self, expr: Expr, element: Element) -> tuple[Any, ...]:
        return expr, *[element.get(axis, 0) for axis in expr.axes]

    def value(self, expr: Expr, element: Element) -> Value:
        key = self.key(expr, element)
        if key not in self.known:
            if expr.op == "load":
                value = self.load(expr.data, element).to(KINDS[expr.dtype])
            elif expr.op == "position":
                value = self.position(expr.data, element, "i32")
            elif expr.op == "constant":
                value = self.code.constant(expr.data, KINDS[expr.dtype])
            elif expr.op == "extent":
                value = expr.data.at(self.frame.batch, self.frame.time).to("i32")
            else:
                value = OPERATIONS[expr.op](*[self.value(x, element) for x in expr.args])
            self.known[key] = value
        return self.known[key]

    def live(self, element: Element) -> int | None:
        """How many lanes of this vector exist, or None if only run time knows."""
        assert self.vector
        span = self.spans[self.vector]
        return None if span.left else min(self.lanes, span.size - element[self.vector])

    @property
    def left(self) -> Value:
        return next(span.left for span in self.spans.values() if span.left)

    def mask(self, element: Element) -> Value | None:
        live, lanes = self.live(element), range(self.lanes)
        if live is None:
            return self.code.vector(lanes, "i32") < self.left.to("i32")
        return None if live == self.lanes else self.code.vector([lane < live for lane in lanes], "i1")

    def split_index(self, index: Index, element: Element) -> tuple[list[tuple[Value, int]], int]:
        """At the first lane: the terms that only run time knows, and the rest."""
        terms, offset = [], index.offset
        for term, factor in index.terms:
            base = self.value(term, element) if isinstance(term, Expr) else self.spans[term].start
            offset += factor * (
                (element.get(term, 0) if isinstance(term, Axis) else 0) + (base if type(base) is int else 0)
            )
            terms += [] if type(base) is int else [(base, factor)]
        return terms, offset

    def position(self, index: Index, element: Element, kind: str) -> Value:
        terms, offset = self.split_index(index, element)
        total = self.code.constant(sum((base.to(kind) * factor for base, factor in terms), offset), kind)
        slope = dict(index.terms).get(self.vector)  # type: ignore[arg-type]
        return total + self.code.vector([lane * slope for lane in range(self.lanes)], kind) if slope else total

    def address(self, access: Access, element: Element) -> Value:
        """That of the first lane. All in a tile are one pointer and a constant, which the instructions hold."""
        terms, offset = self.split_index(self.flat(access), element)
        key, kind = (access.buffer, *[(base.name, factor) for base, factor in terms]), stored_kind(access.buffer)
        if key not in self.known:
            steps = (base.to("i64") * factor for base, factor in terms)
            self.known[key] = functools.reduce(
                lambda at, step: at.at(step, kind), steps, self.frame.pointers[access.buffer]
            )
        return self.known[key].at(offset, kind)

    def flat(self, access: Access) -> Index:
        if access not in self.known:
            self.known[access] = access.flat
        return self.known[access]

    def slope(self, access: Access) -> int | None:
        return self.flat(access).slope(self.vector) if self.vector else 0

    def lane_addresses(self, access: Access, element: Element) -> Iterator[tuple[int, Value]]:
        """Each lane that exists, with its address. What the caller emits for a lane runs only if it does."""
        kind, slope, live = stored_kind(access.buffer), self.slope(access), self.live(element)
        first = self.frame.pointers[access.buffer] if slope is None else self.address(access, element)
        places = self.position(self.flat(access), element, "i64") if slope is None else None
        for lane in range(live or self.lanes):
            address = first.at(places.lane(lane) if places else lane * slope, kind)  # type: ignore[operator]
            if live:
                yield lane, address
            else:
                with self.code.when(self.left > lane):
                    yield lane, address

    def load(self, access: Access, element: Element) -> Value:
        kind, slope = stored_kind(access.buffer), self.slope(access)
        if slope == 0:
            return self.address(access, element).load(kind)
        if slope == 1:
            mask = self.mask(element) if access.buffer.home == "caller" else None
            return self.address(access, element).load(kind, self.lanes, mask)
        if self.live(element) is None:
            places = self.position(self.flat(access), element, "i64")
            return self.frame.pointers[access.buffer].at(places, kind).load(kind, self.lanes, self.mask(element))
        axis = across(self.frame.kernel, access)
        if axis and 2 < self.spans[axis].size <= self.lanes:
            return self.transposed(access, axis, {**element, axis: 0})[element[axis]]
        vector = self.code.constant(0, kind).spread(self.lanes)
        for lane, address in self.lane_addresses(access, element):
            vector = vector.with_lane(lane, address.load(kind))
        return vector

    def transposed(self, access: Access, axis: Axis, element: Element) -> list[Value]:
        """A square block, loaded along `axis` and interleaved until its vectors run along the kernel's."""
        key = access, *[element.get(one, 0) for one in access.axes], "block"
        if key not in self.known:
            n, size, kind = self.lanes, self.spans[axis].size, stored_kind(access.buffer)
            short = size < n and access.buffer.home == "caller"
            mask = self.code.vector([lane < size for lane in range(n)], "i1") if short else None
            rows = [address.load(kind, n, mask) for _, address in self.lane_addresses(access, element)]
            rows += [self.code.constant(0, kind).spread(n)] * (n - len(rows))
            halves = [[start + lane // 2 + lane % 2 * n for lane in range(n)] for start in (0, n // 2)]
            for _ in range(n.bit_length() - 1):
                rows = [a.shuffle(b, half) for a, b in zip(rows, rows[n // 2 :]) for half in halves]
            self.known[key] = rows
        return self.known[key]

    def store(self, access: Access, element: Element, value: Value, add: bool) -> None:
        kind = stored_kind(access.buffer)
        value = value.to(kind)

        def put(address: Value, part: Value, mask: Value | None = None) -> None:
            address.store(address.load(kind, part.lanes, mask) + part if add else part, mask)

        if self.vector not in self.frame.kernel.axes:
            put(self.address(access, element), value)
        elif self.slope(access) == 1:
            shared = self.vector is self.frame.kernel.split  # the next lanes may be another thread's
            mask = None if owns_padding(access, self.vector) and not shared else self.mask(element)
            put(self.address(access, element), value.spread(self.lanes), mask)
        else:
            for lane, address in self.lane_addresses(access, element):
                put(address, value.lane(lane))
