"""A .kan file as a model: its leaves become weights and inputs, and what lies under a pivot runs along time."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from glassnet.errors import FormatError
from glassnet.formats.checks import blaming, check_count, check_shape, checked
from glassnet.formats.kann.file import Flag, Record, Role, parse
from glassnet.formats.kann.operators import COSTS, ROW_BY_ROW, RULES, pool_over_time
from glassnet.graph.cell import Cell
from glassnet.graph.node import Label, Node
from glassnet.graph.primitive import constant, parameter, placeholder
from glassnet.graph.program import by_rows
from glassnet.graph.sizes import BATCH, TIME, has_batch, product, quotient
from glassnet.nn import maths, shapes
from glassnet.nn.control import batched, scan
from glassnet.nn.layers import Input
from glassnet.training.model import Model

Values = dict[Record, Node]


def load(path: Path) -> Model:
    records, rest = parse(path.read_bytes())
    check_count(sum(len(record.operands) for record in records) // 4)
    _zero_unused_kernel_rows(records)
    network = _Network(records)
    outputs = [network.whole(record) for record in records if record.role & Role.OUTPUT]
    if not outputs:
        raise FormatError("none of its nodes is marked as an output")
    costs = [network.value(record) for record in network.records if record.role & Role.COST]
    model = Model(network.inputs, outputs if len(outputs) > 1 else outputs[0], costs)
    alphabet = _alphabet(rest, outputs[0])
    return checked(model, {"alphabet": alphabet} if alphabet else {})


def _alphabet(rest: bytes, output: Node) -> str:
    """KANN's text generator appends each byte's number, or -1."""
    numbers = np.frombuffer(rest, "<i4") if len(rest) == 4 * 256 else np.zeros(0)
    used = sorted(np.flatnonzero(numbers >= 0).tolist(), key=numbers.item)
    fits = output.shape[-1:] == (len(used),) and numbers[used].tolist() == list(range(len(used)))
    return bytes(used).decode("latin-1") if fits else ""


def _zero_unused_kernel_rows(records: list[Record]) -> None:
    """With p rows of padding on top, KANN never reads a kernel's last p rows, which keep their random start."""
    tops: dict[Record, int] = {}
    for record in records:
        if record.op == "conv2d":
            kernel, top = record.operands[-1], record.parameters[2]
            if tops.setdefault(kernel, top) != top or (top > 0 and kernel.value is None):
                raise FormatError(f"{record}: KANN skips rows of a padded kernel, so it must be stored and unshared")
    for kernel, top in tops.items():
        if top > 0 and kernel.value is not None:
            kernel.value = kernel.value.copy()
            kernel.value[:, :, -top:] = 0


def _weights(records: list[Record]) -> Values:
    """The variables in the file's order, named as a dense layer's or a convolution's where they are used so."""
    names: dict[Record, tuple[Label, str]] = {}
    with_bias: set[Record] = set()
    for record in records:
        if len(record.operands) == 2 and (last := record.operands[1]).op == "variable" and last not in names:
            first = record.operands[0]
            weight = first.operands[-1] if first.op == "cmul" else record
            if record.op in ("cmul", "conv1d", "conv2d"):
                names[last] = Label("dense" if record.op == "cmul" else "conv"), "weight"
            elif record.op == "add" and weight in names and names[weight][1] == "weight" and weight not in with_bias:
                names[last] = names[weight][0], "bias"
                with_bias.add(weight)
    weights = {}
    for record in records:
        if record.op == "variable" and record.value is not None:
            label, role = names.get(record) or (Label("param"), "")
            cell = Cell(record.shape, role=role)
            cell.value = record.value
            weights[record] = parameter(cell, label)
    return weights


def _apply(record: Record, operands: list[Node]) -> Node:
    with blaming(repr(record)):
        node = RULES[record.op](record, *operands)
        check_shape(node.shape)
    return node


class _Network:
    """`once` holds the values that are computed once, and `steps` those that have one for each step, on axis 1."""

    def __init__(self, records: list[Record]) -> None:
        self.records = records = _with_pivot(records)
        self.successors = {record.replaces: record for record in records if record.replaces}
        self.users: dict[Record, set[Record]] = {record: set() for record in records}
        for record in records:
            for operand in record.operands:
                self.users[operand].add(record)
        self.once: Values = _weights(records)
        self.steps: Values = {}
        self.inputs: list[Node] = []

        regions, size = {}, 0
        for pivot in (record for record in records if record.is_pivot):
            regions[pivot] = self.beneath(pivot)
            check_count(size := size + len(regions[pivot]))
        repeated = {record for region in regions.values() for record in region} - set(self.successors)
        for record in records:
            if record.op == "constant":
                self.once[record] = constant(record.value)
            elif record.op == "feed":
                self.inputs.append(Input((None,) * (record in repeated) + record.shape[1:]))
                (self.steps if record in repeated else self.once)[record] = self.inputs[-1]
        # An autoencoder gets a target of its own, which `fit` fills from the input unless it is given one.
        self.own_target = placeholder(self.inputs[0].type) if len(self.inputs) == 1 else None

        # What uses a repeated node from outside has to wait for that node's pivot.
        first_pivot = {x: pivot for pivot in reversed(regions) for x in regions[pivot]}
        stepped = set(self.steps)
        turn: dict[Record, int] = {}
        for record in records:
            moves = any(x in stepped or x in self.successors for x in record.operands)
            if moves and record in repeated and not record.is_pivot:
                stepped.add(record)
            waits = [first_pivot[x].number if x in stepped else turn[x] for x in record.operands]
            turn[record] = max([record.number, *waits])
        for record in sorted(records, key=lambda record: (turn[record], not record.is_pivot)):
            if record.is_pivot:
                self.once[record] = self.unroll(record, regions[record])
            elif record.operands and record not in stepped:
                self.once[record] = self.apply(record, [self.value(x) for x in record.operands])

    def apply(self, record: Record, operands: list[Node]) -> Node:
        if record.op in COSTS and self.own_target is not None and operands[1:2] == self.inputs:
            operands[1] = self.own_target
        return _apply(record, operands)

    def value(self, record: Record) -> Node:
        """As seen from outside the loops, where a repeated node shows its last step."""
        if record in self.once:
            return self.once[record]
        if record not in self.steps:
            raise FormatError(f"{record} has a value at every step, and is used where a single one is needed")
        return self.steps[record][:, -1]

    def whole(self, record: Record) -> Node:
        return self.steps[record] if record in self.steps else self.value(record)

    def beneath(self, pivot: Record) -> list[Record]:
        """What a pivot repeats: down to earlier pivots and to the states, with whatever gives the next states."""
        found: set[Record] = set()
        pending = list(pivot.operands)
        while pending:
            if (record := pending.pop()) not in found:
                found.add(record)
                if record in self.successors:
                    pending.append(self.successors[record])
                elif not record.is_pivot:
                    pending += record.operands
        return sorted(found, key=lambda record: record.number)

    def unroll(self, pivot: Record, region: list[Record]) -> Node:
        (top,) = pivot.operands
        states = {x: batched(self.value(x), BATCH) for x in region if x in self.successors}
        given = {x: self.steps[x] for x in region if x in self.steps and x not in states}
        moving = [x for x in region if x.operands and x not in self.once and x not in given]
        one_step = self.run(moving, states | {x: node[:, 0] for x, node in given.items()})
        unbatched = {x for x in moving if not by_rows(one_step[x])}
        mean_cost = pivot.op == "avg" and top.op in COSTS and top in moving
        mean_cost = mean_cost and _takes_all_steps(top, one_step, self.once)
        bound = {x for x in moving if x.op not in ROW_BY_ROW or not _takes_all_steps(x, one_step, self.once)}
        bound -= {top} if mean_cost else set()

        # What judges the outputs has a loop of its own, or predicting would need the targets.
        truths = {x for x in given if x.role & Role.TRUTH and not x.role & Role.INPUT}
        judging = _descendants(moving, truths | {x for x in moving if x.op in COSTS})
        if any(self.successors[state] in judging for state in states):
            judging = set()
        judging |= unbatched & _ancestors([x for x in moving if x in judging or x in unbatched], judging)
        predicting = _ancestors(moving, set(moving) - judging)
        self.sweep([x for x in moving if x in predicting], bound, states, given)
        self.sweep([x for x in moving if x in judging], bound, {}, given)
        self.steps |= {x: given[x] for x in moving if x in given and x not in unbatched}

        with blaming(repr(pivot)):
            if mean_cost or top not in given:
                return given[top] if top in given else self.once[top]
            if top not in unbatched:
                return pool_over_time(pivot, given[top])
            pooled = pool_over_time(pivot, maths.mean(given[top], 0, keepdims=True))
            return pooled[:, 0] if pivot.op == "stack" else pooled[0]

    def sweep(self, records: list[Record], bound: set[Record], states: Values, sequences: Values) -> None:
        """Adds to `sequences`. Only what is `bound` to single steps, or lies between such nodes, runs in the loop.

        The rest takes all steps at once, which is faster and can be inspected.
        """
        bound = (bound & set(records)) | {self.successors[state] for state in states}
        after, before = _descendants(records, bound | set(states)), _ancestors(records, bound)
        inside = dict.fromkeys(x for x in records if x in after and x in before)
        self.run([x for x in records if x not in after], sequences)
        if states or inside:
            shown = [x for x in [*states, *inside] if x.role & Role.OUTPUT or not self.users[x] <= inside.keys()]
            sequences |= self.loop(states, list(inside), shown, sequences)
        self.run([x for x in records if x in after and x not in before], sequences)

    def run(self, records: Iterable[Record], values: Values) -> Values:
        for record in records:
            values[record] = self.apply(record, [values[x] if x in values else self.value(x) for x in record.operands])
        return values

    def loop(self, states: Values, inside: list[Record], shown: list[Record], sequences: Values) -> Values:
        following = [self.successors[state] for state in states]
        read = ({x for record in inside for x in record.operands} | set(following)) - {*states, *inside}
        fed = [x for x in sequences if x in read]
        if not (clocks := [x for x in self.inputs if TIME in x.shape]):
            raise FormatError("it is recurrent, but has no input for each step")

        def step(now: list[Node], elements: list[Node]) -> tuple[list[Node], list[Node]]:
            values = self.run(inside, dict(zip(states, now)) | dict(zip(fed, elements)))
            # A loop's outputs have a batch axis, so each sample gets a copy of one that lacks it, such as a cost.
            ys = [values[x] for x in shown]
            ys = [y if by_rows(y) else shapes.broadcast_to(y, (BATCH, *y.shape)) for y in ys]
            return [values[x] if x in values else batched(self.value(x), BATCH) for x in following], ys

        return dict(zip(shown, scan(step, list(states.values()), [sequences[x] for x in fed] or clocks[:1])[1]))


def _descendants(records: list[Record], sources: set[Record]) -> set[Record]:
    found = set(sources)
    for record in records:
        if not found.isdisjoint(record.operands):
            found.add(record)
    return found


def _ancestors(records: list[Record], sinks: set[Record]) -> set[Record]:
    found = set(sinks)
    for record in reversed(records):
        if record in found:
            found.update(record.operands)
    return found


def _takes_all_steps(record: Record, one_step: Values, once: Mapping[Record, Node]) -> bool:
    """Whether its rule means the same for (batch, time, n) as for (batch, n)."""
    first, *others = record.operands
    if first not in one_step:
        return False
    shape = one_step[first].shape
    if len(shape) != 2 or shape[0] != BATCH:
        return False
    if record.op == "cmul":
        return others[0] not in one_step and once[others[0]].shape[1:] == shape[1:] and _is_fixed(once[others[0]])
    may_be_fixed = record.op in ("add", "sub", "mul", "dropout")
    return all(
        one_step[x].shape == shape
        if x in one_step
        else (may_be_fixed or (record.op in COSTS and place > 0))
        and quotient(shape[1], product(once[x].shape)) is not None
        for place, x in enumerate(others)
    )


def _is_fixed(x: Node) -> bool:
    return not any(map(has_batch, x.shape))


def _with_pivot(records: list[Record]) -> list[Record]:
    """A recurrent network that lacks a pivot averages its costs, or failing those just repeats its outputs."""
    if any(record.is_pivot for record in records) or not any(record.replaces for record in records):
        return records
    pivots: list[Record] = []
    for record in records:
        if record.role & (Role.COST | Role.OUTPUT):
            number, role = len(records) + len(pivots), record.role & Role.COST
            pivots.append(Record(number, "avg", role=role, flag=Flag.POOL, operands=(record,)))
            record.role &= ~int(Role.COST)
    return records + pivots
