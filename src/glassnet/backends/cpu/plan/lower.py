"""Primitives become kernels. Views and values that are read once leave none: they are inlined where they are read."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from glassnet.backends.cpu.expressions import Access, Axis, Buffer, Expr, Index, Reduction, load, position
from glassnet.backends.cpu.plan.inlining import inlined
from glassnet.backends.cpu.statements import Kernel, Loop, Statement, Store
from glassnet.graph.body import Body
from glassnet.graph.cell import Cell
from glassnet.graph.elementwise import Elementwise
from glassnet.graph.loop import parts
from glassnet.graph.node import FLOAT, INT, Node, Type, topological
from glassnet.graph.program import Program, by_rows
from glassnet.graph.sizes import Dim, Shape, concrete, has_time, product, resolve
from glassnet.graph.structure import Window, inverse, replaced

Point = tuple[Index, ...]
View = Callable[[Point], Expr]  # a node's element at any point

MOST_UNROLLED = 9  # a reduction of so few terms is written out, and then fuses like any elementwise operation


@dataclass(frozen=True)
class Place:
    """Where a node's elements are kept: a buffer, or one step of a stack."""

    buffer: Buffer
    step: Point = ()

    def at(self, point: Point) -> Access:
        return Access(self.buffer, self.step + point)

    def __call__(self, point: Point) -> Expr:
        return load(self.at(point))


class State(NamedTuple):
    """Where a loop's state is: before the loop, before and after a step, and after the loop."""

    first: Place
    old: Place
    new: Place
    last: Place


class Lowered(NamedTuple):
    body: list[Statement]
    arguments: list[Buffer]  # the inputs, then the outputs
    cells: dict[Cell, Buffer]


def into_kernels(program: Program, batch: int, time: int, state: Mapping[Cell, Buffer] | None = None) -> Lowered:
    block = _Block(batch, time, persistent=state is None)
    block.cells.update({cell: block.buffer(Type(cell.shape, FLOAT), home="weights") for cell in program.cells})
    block.cells.update(state or {})
    inputs = [block.buffer(x.type, home="caller", advances=by_rows(x) or x.attrs["per_step"]) for x in program.inputs]
    outputs = [block.buffer(y.type, home="caller", advances=True) for y in program.outputs]
    block.views = {x: Place(buffer) for x, buffer in zip(program.inputs, inputs)}
    block.lower([*program.outputs, *program.updates.values()])
    for y, buffer in zip(program.outputs, outputs):
        block.write(y, Place(buffer).at)
    block.update([(Place(block.cells[cell]), new) for cell, new in program.updates.items()])
    return Lowered(block.statements, inputs + outputs, block.cells)


class _Block:
    """The statements of a program or of a loop's body. It has a method for each primitive, which gives its view."""

    def __init__(self, batch: int, time: int, persistent: bool, outer: tuple[Axis, ...] = ()) -> None:
        self.batch, self.time, self.persistent, self.outer = batch, time, persistent, outer
        self.statements: list[Statement] = []
        self.cells: dict[Cell, Buffer] = {}
        self.views: dict[Node, Any] = {}
        self.homes: dict[Node, Place] = {}  # stacks that these nodes are best computed straight into
        self.own: set[Node] = set()  # nodes whose buffer nothing else writes
        self.picked: dict[Node, set[int]] = {}  # the results of each loop that are used

    def lower(self, outputs: Sequence[Node]) -> None:
        order = topological(outputs, self.views)
        lazy = inlined(order, outputs)
        for node in order:
            if node.op.name == "result":
                self.picked.setdefault(node.inputs[0], set()).add(node.attrs["index"])
        for node in order:
            operands = [self.views[x] for x in node.inputs]
            rule = self.elementwise if isinstance(node.op, Elementwise) else getattr(self, node.op.name)
            self.views[node] = view = rule(node, *operands, **node.attrs)
            if isinstance(view, Place | list):
                continue
            self.views[node] = functools.cache(view)
            if node not in lazy:
                place = self.place(node)
                self.write(node, place.at)
                self.views[node] = place

    def room(self, dim: Dim) -> int:
        return max(1, resolve(dim, self.batch, self.time))

    def buffer(self, kind: Type, **options: Any) -> Buffer:
        return Buffer(kind.shape, tuple(map(self.room, kind.shape)), kind.dtype, **options)

    def place(self, node: Node) -> Place:
        self.own.add(node)
        return self.homes.get(node) or Place(self.buffer(node.type))

    def loops(self, shape: Sequence[Dim]) -> tuple[tuple[Axis, ...], Point]:
        """An axis for each size above 1, and the point that they run through."""
        axes = [Axis(dim, self.room(dim)) for dim in shape]
        return tuple(a for a in axes if a.room > 1), tuple(Index.of(a) if a.room > 1 else Index() for a in axes)

    def number(self, dim: Dim) -> Index:
        return Index(offset=dim) if isinstance(dim, int) else Index.of(Expr("extent", INT, data=dim))

    def kernel(self, node: Node, shape: Shape, view: View, target: Callable[[Point], Access], mode: str) -> None:
        axes, point = self.loops(shape)
        self.statements.append(Kernel(axes, (Store(target(point), view(point), mode),), (node,), self.outer))

    def write(self, node: Node, target: Callable[[Point], Access], mode: str = "set") -> None:
        self.kernel(node, node.shape, self.views[node], target, mode)

    def fill(self, node: Node, place: Place, value: float, once: bool) -> None:
        if once and self.persistent:  # a border that nothing overwrites
            place.buffer.initial = value
        else:
            self.kernel(node, node.shape, lambda _: Expr("constant", node.dtype, data=value), place.at, "fill")

    def update(self, changes: Sequence[tuple[Place, Node]]) -> None:
        """All at once: a new value that is a mere view of an old one is copied first."""
        for _, node in changes:
            if node not in self.own:
                self.write(node, (place := Place(self.buffer(node.type))).at)
                self.views[node] = place
        for place, node in changes:
            self.write(node, place.at)

    def param(self, node: Node, cell: Cell) -> View:
        return Place(self.cells[cell])

    def literal(self, node: Node, value: Any) -> View:
        if value.size == 1:
            return lambda _: Expr("constant", node.dtype, data=value.item())
        return Place(self.buffer(node.type, home="weights", initial=value))

    def iota(self, node: Node, size: Dim) -> View:
        return lambda point: position(point[0])

    def extent(self, node: Node, size: Dim) -> View:
        return lambda _: position(self.number(size))

    def result(self, node: Node, several: list[View], index: int) -> View:
        return several[index]

    def elementwise(self, node: Node, *operands: View) -> View:
        pairs = list(zip(operands, node.inputs))
        return lambda point: Expr(node.op.name, node.dtype, tuple([view(_narrowed(point, x)) for view, x in pairs]))

    def broadcast(self, node: Node, x: View, shape: Shape) -> View:
        return lambda point: x(_narrowed(point, node.inputs[0]))

    def transpose(self, node: Node, x: View, axes: tuple[int, ...]) -> View:
        return lambda point: x(tuple(point[axis] for axis in inverse(axes)))

    def slice(self, node: Node, x: View, axis: int, start: Dim, step: int, size: Dim) -> View:
        return lambda point: x(replaced(point, axis, self.number(start).plus(point[axis], step)))

    def unfold(self, node: Node, x: View, windows: Sequence[Window]) -> View:
        return lambda point: x(_tapped(point, windows))

    def gather(self, node: Node, x: View, *indices: View) -> View:
        return lambda point: x(self.looked_up(point, node.inputs[1].ndim, indices, node.inputs[0].shape))

    def looked_up(self, point: Point, rank: int, indices: Sequence[View], shape: Shape) -> Point:
        ends = [position(self.number(dim).plus(Index(offset=-1))) for dim in shape]
        clamped = [Expr("clamp", INT, (index(point[:rank]), end)) for index, end in zip(indices, ends)]
        return (*map(Index.of, clamped), *point[rank:])

    def reshape(self, node: Node, x: View, shape: Shape) -> View:
        """Splitting an axis is a view. Merging axes would take divisions to undo, so it is done by a store."""
        source = node.inputs[0]
        before, after = _groups(source.shape, shape)
        if all(len(group) == 1 for group in before):
            slots = {group[0]: own for group, own in zip(before, after)}
            return lambda point: x(tuple(self.flat(point, shape, slots.get(d, ())) for d in range(source.ndim)))
        merged = Place(self.buffer(Type(tuple(product(shape[d] for d in group) for group in after), node.dtype)))
        self.write(source, lambda point: merged.at(tuple(self.flat(point, source.shape, group) for group in before)))
        return lambda point: merged(tuple(self.flat(point, shape, group) for group in after))

    def flat(self, point: Point, shape: Shape, group: Sequence[int]) -> Index:
        total = Index()
        for d in group:
            size = shape[d]
            if isinstance(size, int):
                total = point[d].plus(total, size)
            elif total != Index():
                total = point[d].plus(Index.of(Expr("multiply", INT, (position(total), position(self.number(size))))))
            else:
                total = point[d]
        return total

    def assemble(
        self, node: Node, *pieces: View, shape: Shape, starts: Sequence[Shape], steps: Sequence[int], fill: float
    ) -> View:
        place = self.place(node)
        if not self.covers([x.shape for x in node.inputs], shape):
            self.fill(node, place, fill, once=not any(map(has_time, shape)))

        def target(corner: Shape, point: Point) -> Access:
            return place.at(tuple(self.number(start).plus(i, step) for start, i, step in zip(corner, point, steps)))

        for x, corner in zip(node.inputs, starts):
            self.write(x, functools.partial(target, corner))
        return place

    def covers(self, pieces: Sequence[Shape], whole: Shape) -> bool:
        """Whether pieces that do not overlap leave no gap, whatever the length."""
        if any(has_time(dim) and any(shape[d] != dim for shape in pieces) for d, dim in enumerate(whole)):
            return False
        sizes = [math.prod(concrete(shape, 1, self.time)) for shape in (whole, *pieces)]
        return sizes[0] == sum(sizes[1:])

    def fold(self, node: Node, x: View, windows: Sequence[Window], shape: Shape) -> View:
        place, taps = self.place(node), node.inputs[0]
        apart = all(window.stride >= window.span and not has_time(shape[window.axis]) for window in windows)
        if not apart or product(taps.shape) != product(shape):
            self.fill(node, place, 0.0, once=apart)
        self.write(taps, lambda point: place.at(_tapped(point, windows)), "set" if apart else "add")
        return place

    def scatter_add(self, node: Node, x: View, *indices: View, shape: Shape) -> View:
        place, rank = self.place(node), node.inputs[1].ndim
        self.fill(node, place, 0.0, once=False)
        self.write(node.inputs[0], lambda point: place.at(self.looked_up(point, rank, indices, shape)), "add")
        return place

    def reduce_sum(self, node: Node, x: View, axes: tuple[int, ...], op: str = "add") -> View:
        shape = node.inputs[0].shape
        lost = [shape[axis] for axis in axes]
        order = inverse([*(axis for axis in range(len(shape)) if axis not in axes), *axes])

        def view(point: Point) -> Expr:
            def term(inner: Point) -> Expr:
                return x(tuple((point + inner)[place] for place in order))

            if isinstance(count := product(lost), int) and count <= MOST_UNROLLED:
                taps = itertools.product(*([Index(offset=i) for i in range(self.room(dim))] for dim in lost))
                return functools.reduce(lambda a, b: Expr(op, node.dtype, (a, b)), map(term, taps))
            return self.reduced(op, lost, term)

        return view

    reduce_max = functools.partialmethod(reduce_sum, op="maximum")

    def contract(self, node: Node, a: View, b: View, labels: Sequence[tuple[int, ...]]) -> View:
        of_a, of_b, of_y = labels
        lost = {label: dim for label, dim in zip(of_a, node.inputs[0].shape) if label not in of_y}

        def term(point: Point, inner: Point) -> Expr:
            at = dict(zip((*of_y, *lost), point + inner))
            return Expr("multiply", FLOAT, (a(tuple(map(at.__getitem__, of_a))), b(tuple(map(at.__getitem__, of_b)))))

        return lambda point: self.reduced("add", list(lost.values()), functools.partial(term, point))

    def reduced(self, op: str, lost: Sequence[Dim], term: View) -> Expr:
        axes, inner = self.loops(lost)
        value = term(inner)
        return Expr("reduce", value.dtype, (value,), Reduction(op, axes)) if axes else value

    def scan(self, node: Node, *operands: View, body: Body, reverse: bool, **counts: int) -> list[View | None]:
        initial, xs, _ = parts(node.inputs, counts)
        length, carries = xs[0].shape[0], len(initial)
        steps = Axis(length, self.room(length))
        step = Index.of(steps)
        emitted = {i: body.outputs[i] for i in sorted(self.picked[node]) if i >= carries}

        homes: dict[Node, Place] = {}
        states = []
        for x, old, new in zip(initial, body.inputs, body.outputs):
            stacked = (old in emitted.values() or new in emitted.values()) and new not in body.inputs
            state = self.state(x.type, steps, reverse, stacked)
            self.write(x, state.first.at, "fill")
            states.append(state)
            if state.old != state.new:
                homes |= {old: state.old, new: state.new}
        homes |= {y: Place(self.buffer(node.results[i]), (step,)) for i, y in emitted.items() if y not in homes}

        inner = _Block(self.batch, self.time, False, (*self.outer, steps))
        _, sequences, captured = parts(operands, counts)
        elements = [functools.partial(lambda x, point: x((step, *point)), x) for x in sequences]
        inner.views, inner.homes = (
            dict(zip(body.inputs, [*(state.old for state in states), *elements, *captured])),
            homes,
        )
        inner.lower([*body.outputs[:carries], *emitted.values()])
        for y, home in homes.items():
            if inner.views[y] != home:
                inner.write(y, home.at)
        inner.update([(state.new, y) for state, y in zip(states, body.outputs) if state.new != homes.get(y)])
        self.statements.append(Loop(steps, reverse, inner.statements))

        def all_steps(home: Place, point: Point) -> Expr:
            return Place(home.buffer)((point[0].plus(Index(offset=home.step[0].offset)), *point[1:]))

        stacks = {i: functools.partial(all_steps, homes[y]) for i, y in emitted.items()}
        return [*(state.last for state in states), *map(stacks.get, range(carries, len(node.results)))]

    def state(self, kind: Type, steps: Axis, reverse: bool, stacked: bool) -> State:
        """One that is stacked anyway moves along a stack one longer than the loop, and is never copied."""
        if not stacked or not (isinstance(steps.size, int) or steps.size.is_length):
            return State(*[Place(self.buffer(kind))] * 4)
        stack, step = self.buffer(Type((steps.size + 1, *kind.shape), kind.dtype)), Index.of(steps)
        slots = [Index(), step, step.plus(Index(offset=1)), self.number(steps.size)]
        return State(*(Place(stack, (slot,)) for slot in (slots[::-1] if reverse else slots)))


def _narrowed(point: Point, operand: Node) -> Point:
    """The point of an operand that is broadcast."""
    return tuple([Index() if dim == 1 else i for i, dim in zip(point[len(point) - operand.ndim :], operand.shape)])


def _tapped(point: Point, windows: Sequence[Window]) -> Point:
    """The element under a window's tap. The taps are the last axes of `point`."""
    result = list(point[: -len(windows)])
    for window, tap in zip(windows, point[-len(windows) :]):
        result[window.axis] = Index().plus(result[window.axis], window.stride).plus(tap, window.dilation)
    return tuple(result)


def _groups(before: Shape, after: Shape) -> tuple[list[list[int]], list[list[int]]]:
    """The shortest runs of axes, leaving out those of size 1, that hold the same elements in both shapes."""

    def ends(shape: Shape) -> Mapping[Dim, int]:
        return {product(shape[: d + 1]): d + 1 for d, dim in enumerate(shape) if dim != 1}

    def runs(shape: Shape, other: Shape) -> list[list[int]]:
        cuts = [0, *(end for size, end in ends(shape).items() if size in ends(other))]
        return [[d for d in range(*span) if shape[d] != 1] for span in itertools.pairwise(cuts)]

    return runs(before, after), runs(after, before)
