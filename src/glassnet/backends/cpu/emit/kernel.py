"""The one emitter of kernels: a nest of loops over tiles, with a tile of sums in registers where it reduces."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from glassnet.backends.cpu.emit.ir import KINDS, Function, Module, Value, Variable, select, smaller
from glassnet.backends.cpu.emit.maths import OPERATIONS
from glassnet.backends.cpu.emit.queue import Reader, Writer, prefetch
from glassnet.backends.cpu.emit.tile import Frame, Span, Tile, owns_padding
from glassnet.backends.cpu.expressions import Axis, Expr, subexpressions
from glassnet.backends.cpu.machine import LINE, Machine, rounded_up
from glassnet.backends.cpu.plan.tiles import tile
from glassnet.backends.cpu.statements import PART, Kernel

MOST_EPILOGUE = 100  # instructions after a tile's sums; more are looped over and not written out


class Share(NamedTuple):
    """The part of one axis that a call covers."""

    axis: Axis | None = None
    start: Any = 0
    stop: Any = 0
    lengths: Sequence[int] = ()  # those that come from a full batch
    aligned: bool = False  # whether it starts on a whole vector


def emit_kernel(module: Module, kernel: Kernel, machine: Machine, share: Share) -> str:
    """It takes its buffers, the values of its outer axes, the part, the share's ends, the batch and the time."""
    buffers, given = kernel.buffers, [*kernel.outer, PART]
    code = Function(module, *["ptr noalias"] * len(buffers), *["i64"] * (len(given) + 4))
    *values, low, high, batch, time = code.arguments[len(buffers) :]
    lanes = machine.width(kernel.vector.room) if kernel.vector else 1
    frame = Frame(kernel, code, lanes, dict(zip(buffers, code.arguments)), batch, time)
    nest = _Nest(frame, machine, share._replace(start=low, stop=high))

    top = Tile(frame, {axis: Span(value) for axis, value in zip(given, values)}, {})
    for expr in subexpressions(store.value for store in kernel.stores):
        if set(expr.axes) <= set(given) and kernel.reduction not in subexpressions([expr]):
            top.value(expr, {})
    if kernel.queue and kernel.ahead:
        nest.fetching = Reader(frame.pointers[kernel.queue], kernel.queue, values[-1], nest.tiling.turns)
    elif kernel.queue:
        nest.listing = Writer(frame.pointers[kernel.queue], kernel.queue, values[-1])
    if kernel.block:
        axis, size = kernel.block
        start, stop, lengths, exact = nest.ranges[axis]
        lengths = [size, *(length % size for length in lengths)]
        with code.loop(start, stop, size) as first:
            nest.ranges[axis] = _Range(first, smaller(first + size, stop), lengths, exact)
            nest.emit(top)
    else:
        nest.emit(top)
    if nest.listing:
        nest.listing.close()
    return code.finish()


class _Range(NamedTuple):
    start: Any
    stop: Any
    lengths: Sequence[int]  # the likely ones
    exact: bool  # whether there can be no others


class _Nest:
    def __init__(self, frame: Frame, machine: Machine, share: Share) -> None:
        kernel, lanes = frame.kernel, frame.lanes
        self.kernel, self.code, self.lanes = kernel, frame.code, lanes
        self.ranges: dict[Axis, _Range] = {}
        self.listing: Writer | None = None
        self.fetching: Reader | None = None
        for axis in kernel.axes + kernel.reduced:
            size, fixed = axis.size, isinstance(axis.size, int)
            if axis is share.axis:
                self.ranges[axis] = _Range(share.start, share.stop, share.lengths, fixed)
            else:
                stop = size if isinstance(size, int) else size.at(frame.batch, frame.time)
                self.ranges[axis] = _Range(0, stop, [axis.room], fixed)
        self.tiling = tile(kernel, machine, {axis: max(own.lengths) for axis, own in self.ranges.items()})
        vector = kernel.vector
        if vector in kernel.axes and self.can_overrun(vector, vector is not share.axis or share.aligned):
            start, stop, lengths, exact = self.ranges[vector]
            padded = [rounded_up(length, lanes) for length in lengths]
            self.ranges[vector] = _Range(start, (stop + lanes - 1) // lanes * lanes, padded, exact)

    def can_overrun(self, vector: Any, aligned: bool) -> bool:
        """Whether the last vector may simply run on into the padding."""
        loads = [x for x in self.kernel.loads if vector in x.axes]
        harmless = all(x.buffer.home != "caller" and not x.is_strided(vector) for x in loads)
        return aligned and harmless and all(owns_padding(store.access, vector) for store in self.kernel.stores)

    def spans(self, axis: Axis) -> Iterator[Span]:
        """Whole tiles in a loop, then what is left in smaller ones. The caller emits the body for each."""
        code, (start, stop, lengths, exact) = self.code, self.ranges[axis]
        unit = self.lanes if axis is self.kernel.vector else 1
        step = self.tiling.counts[axis] * unit
        rests = {length % step for length in lengths} - {0}
        if type(start) is int and type(stop) is int:
            if stop >= step:
                with code.loop(0, stop - stop % step, step) as first:
                    yield Span(first, step)
            yield from (Span(stop - rest, rest) for rest in rests)
            return
        sizes = rests | ({step} if max(lengths) >= step else set())
        if not exact:
            sizes = {size - size % unit for size in sizes} - {0} | {unit}
            if self.kernel.factors and unit == 1 and step >= 6 and len(sizes) == 2 and max(lengths) > 2 * step:
                sizes.add(step // 2 - 1)  # single rows would each read all the weights again
        counter = Variable(code.constant(start))
        for size in sorted(sizes, reverse=True):
            fits: Callable[[], Value] = functools.partial(lambda size: counter.get() <= stop - size, size)
            with code.repeat(fits) if size in (step, unit) or not exact else code.when(fits()):
                first = counter.get()
                yield Span(first, size)
                counter.set(first.derive(f"add nsw {first}, {size}"))
        if unit > 1 and not exact:
            with code.when(counter.get() < stop):
                yield Span(counter.get(), unit, stop - counter.get())

    def tiles(self, outer: Tile, axes: Sequence[Axis]) -> Iterator[Tile]:
        if not axes:
            yield outer
        for span in self.spans(axes[0]) if axes else ():
            yield from self.tiles(outer.within(axes[0], span), axes[1:])

    def emit(self, top: Tile) -> None:
        for one in self.tiles(top, self.tiling.axes):
            if self.kernel.reduction:
                self.epilogue(one, self.kernel.reduction, self.reduce(one, self.kernel.reduction))
            else:
                self.stores(one)

    def stores(self, one: Tile) -> None:
        for element in one.elements(self.tiling.axes):
            values = [one.value(store.value, element) for store in self.kernel.stores]
            for store, value in zip(self.kernel.stores, values):
                if self.listing:
                    self.listing.add(one.address(store.access, element))
                else:
                    one.store(store.access, element, value, store.mode == "add")

    def reduce(self, one: Tile, reduction: Expr) -> dict[Any, Value]:
        """The reduction's value for each element of the tile."""
        kernel, reduced = self.kernel, self.tiling.reduced
        combine, crosswise = OPERATIONS[reduction.data.op], kernel.vector in reduced
        neutral = 0 if reduction.data.op == "add" else -math.inf if reduction.dtype == "float32" else -(2**31)
        lanes = self.lanes if crosswise or kernel.vector in reduction.axes else 1
        first = self.code.constant(neutral, KINDS[reduction.dtype]).spread(lanes)
        chains = range(self.tiling.counts[reduced[-1]])
        # The operand with fewer values in the tile changes fastest, so that it alone stays in registers.
        held = min(
            kernel.factors,
            key=lambda x: len(list(one.elements([a for a in x.axes if a in kernel.axes]))),
            default=reduction,
        )
        order = sorted(self.tiling.axes, key=lambda axis: axis in held.axes)
        elements = {one.key(reduction, element): element for element in one.elements(order)}
        sums = {key: [Variable(first) for _ in chains] for key in elements}

        for inner in self.tiles(one, reduced):
            if self.fetching:
                self.fetching.fetch_next()
            self.fetch_panel(inner)
            for chain, step in enumerate(inner.elements(reduced)):
                mask = inner.mask(step) if crosswise else None
                for key, element in elements.items():
                    total = sums[key][chain].get()
                    terms = [inner.value(x, element | step) for x in kernel.factors or reduction.args]
                    new = terms[0].intrinsic("fmuladd", terms[1], total) if kernel.factors else combine(total, *terms)
                    sums[key][chain].set(select(mask, new, total) if mask else new)

        totals = {key: functools.reduce(combine, [x.get() for x in own]) for key, own in sums.items()}
        return {key: _across_lanes(total, combine) for key, total in totals.items()} if crosswise else totals

    def fetch_panel(self, inner: Tile) -> None:
        """A large operand that is read down its columns defeats the hardware, so the next columns are asked for."""
        if self.tiling.panel:
            access, lines = self.tiling.panel
            turn = inner.spans[self.tiling.axes[-1]].start // self.tiling.counts[self.tiling.axes[-1]]
            prefetch(inner.address(access, {}).at((turn % lines + lines) * LINE))

    def epilogue(self, one: Tile, reduction: Expr, totals: dict[Any, Value]) -> None:
        rows = [axis for axis in self.kernel.axes if axis is not self.kernel.vector and one.spans[axis].size > 1]
        if not rows or len(totals) * self.kernel.store_cost <= MOST_EPILOGUE:
            one.known |= totals
            return self.stores(one)
        axis, like = max(rows, key=lambda axis: one.spans[axis].size), next(iter(totals.values()))
        start, size, _ = one.spans[axis]
        others = list(one.elements([other for other in self.kernel.axes if other is not axis]))
        spill = self.code.scratch(f"[{size * len(others)} x {like.type}]")
        for row in range(size):
            for place, element in enumerate(others):
                spill.at(row * len(others) + place, like.type).store(totals[one.key(reduction, element | {axis: row})])
        with self.code.loop(0, size) as row:
            line, values = one.within(axis, Span(row + start)), spill.at(row * len(others), like.type)
            for place, element in enumerate(others):
                line.known[line.key(reduction, element)] = values.at(place, like.type).load(like.kind, like.lanes)
            self.stores(line)


def _across_lanes(vector: Value, combine: Callable[[Value, Value], Value]) -> Value:
    while vector.lanes > 2:
        half = vector.lanes // 2
        vector = combine(vector.shuffle(vector, range(half)), vector.shuffle(vector, range(half, 2 * half)))
    return combine(vector.lane(0), vector.lane(1))
