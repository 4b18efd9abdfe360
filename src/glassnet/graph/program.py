"""A program: the primitives that a back end runs, with what goes in, what comes out and what is updated."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from glassnet.errors import GlassnetError
from glassnet.graph.cell import Cell
from glassnet.graph.indices import watch_indices
from glassnet.graph.lengths import honour_lengths
from glassnet.graph.loop import scan, share_loops
from glassnet.graph.node import Node, topological
from glassnet.graph.primitive import input_, param
from glassnet.graph.reductions import lost_dims
from glassnet.graph.simplify import simplify
from glassnet.graph.sizes import BATCH, Dim, Size, has_batch
from glassnet.graph.structure import slice_


@dataclass(frozen=True, eq=False)
class Program:
    """One step. A back end repeats it for each batch of the rows that it is given.

    An input or output whose first axis is the batch holds all those rows. Any other output gains a first axis
    with one entry for each step, as a `per_step` input has one. Updates take effect at the end of each step.
    """

    inputs: tuple[Node, ...]
    outputs: tuple[Node, ...]
    updates: Mapping[Cell, Node]
    watched: tuple[Node, ...] = ()  # the demands on indices whose extremes are the last outputs

    @cached_property
    def nodes(self) -> list[Node]:
        return topological([*self.outputs, *self.updates.values()])

    @cached_property
    def cells(self) -> list[Cell]:
        return list(dict.fromkeys([*(x.attrs["cell"] for x in self.nodes if x.op is param), *self.updates]))


def make_program(
    inputs: Sequence[Node],
    outputs: Sequence[Node],
    updates: Mapping[Node, Node] | None = None,
    lengths: Node | None = None,
    watch: bool = False,
) -> Program:
    """Finish lowered, differentiated primitives. With `lengths`, each sample has a time axis of its own.

    With `watch`, an index that cannot be checked ahead is refused after the run. Without, it is clamped.
    """
    updates = updates or {}
    nodes = share_loops([*outputs, *updates.values()])
    nodes, watches = watch_indices(nodes) if watch else (nodes, [])
    count = len(outputs) + 2 * len(watches)
    nodes[len(outputs) : len(outputs)] = [extreme for each in watches for extreme in each.extremes]
    nodes = simplify(honour_lengths(nodes, lengths) if lengths is not None else nodes)
    changed = {x.attrs["cell"]: new for x, new in zip(updates, nodes[count:])}
    program = Program(tuple(inputs), tuple(nodes[:count]), changed, tuple(each.check for each in watches))
    for node in program.nodes:
        if node.op is input_ and node not in program.inputs:
            raise GlassnetError(f"the result depends on an input of shape {node.shape} that is given no value")
    return program


def by_rows(node: Node) -> bool:
    return node.shape[:1] == (BATCH,)


def everything(outputs: Sequence[Node]) -> Iterator[Node]:
    """All nodes, those within loops too."""
    for node in topological(outputs):
        yield node
        if node.op is scan:
            yield from everything(node.attrs["body"].outputs)


def mixes_samples(outputs: Sequence[Node]) -> bool:
    """Whether the results would change if the rows came in several batches."""
    return not all(map(by_rows, outputs)) or combines_rows(outputs)


def combines_rows(outputs: Sequence[Node]) -> bool:
    """Whether any value on the way depends on more than one row."""
    return any(map(combines, everything(outputs)))


def combines(node: Node) -> bool:
    """Whether a primitive reduces over the rows, or pairs them."""
    return any(map(has_batch, lost_dims(node))) or sum(map(has_batch, node.shape)) > 1


def shortest_time(outputs: Sequence[Node]) -> int:
    """The least length at which every window and slice fits."""
    nodes = list(everything(outputs))
    demands: set[Dim] = {dim for node in nodes for dim in node.shape if isinstance(dim, Size)}
    for node in nodes:
        if node.op is slice_:
            start, size, step = (node.attrs[name] for name in ("start", "size", "step"))
            length = node.inputs[0].shape[node.attrs["axis"]]
            if isinstance(start, Size):
                demands.add(start + 1 + (step * (size - 1) if step < 0 and isinstance(size, int) else 0))
            elif isinstance(length, Size) and isinstance(size, int):
                demands.add(length - max(start, start + step * (size - 1)))
    return max([1, *(stride - offset for dim in demands if isinstance(dim, Size) for offset, stride in dim.lengths)])
