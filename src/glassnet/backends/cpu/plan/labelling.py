"""Choosing one label for each kernel and buffer, so that neighbours agree where disagreeing is dear.

A proposal spreads from one kernel's label to the matching labels of its neighbours, and a minimum cut picks the
best set of variables to accept it. This is the expansion move of Boykov, Veksler and Zabih.
"""

from collections import defaultdict, deque
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

Labels = dict[Any, Any]
ROUNDS = 2


class Tie(NamedTuple):
    kernel: Hashable
    buffer: Hashable
    costs: Mapping[tuple[Any, Any], float]  # by the kernel's label and the buffer's
    matches: Sequence[tuple[Any, Any]]


def best_labels(costs: Mapping[Any, Mapping[Any, float]], ties: Sequence[Tie]) -> tuple[Labels, float]:
    """`costs` gives each variable's labels; the search starts from the first. Returns the labels and their cost."""
    around: dict[Hashable, list[Tie]] = defaultdict(list)
    for tie in ties:
        around[tie.kernel].append(tie)
        around[tie.buffer].append(tie)
    labels = {x: next(iter(own)) for x, own in costs.items()}
    proposals = _proposals(costs, around)
    proposals += [{x: label} for x, own in costs.items() for label in own]

    def cost(of: Labels, changes: Labels) -> float:
        near = {id(tie): tie for x in of for tie in around[x]}.values()
        return sum(costs[x][changes.get(x, labels[x])] for x in of) + sum(
            tie.costs[changes.get(tie.kernel, labels[tie.kernel]), changes.get(tie.buffer, labels[tie.buffer])]
            for tie in near
        )

    for _ in range(ROUNDS):
        for proposal in proposals:
            changes = {x: label for x, label in proposal.items() if labels[x] != label}
            if len(changes) > 1:
                changes = _best_subset(changes, labels, costs, around)
            if changes and cost(changes, changes) < cost(changes, {}):
                labels |= changes
    return labels, cost(labels, {})


def _proposals(costs: Mapping[Any, Mapping[Any, float]], around: Mapping[Hashable, list[Tie]]) -> list[Labels]:
    proposals, offered = [], set[tuple[Any, Any]]()
    for seed in sorted(costs, key=lambda x: -max(costs[x].values())):
        for first in costs[seed]:
            if (seed, first) in offered:
                continue
            proposal, pending = {seed: first}, deque([seed])
            while pending:
                x = pending.popleft()
                for tie in around[x]:
                    side = x is tie.buffer
                    for match in tie.matches:
                        other, label = tie[not side], match[not side]
                        if match[side] == proposal[x] and other not in proposal:
                            proposal[other] = label
                            if (other, label) not in offered or len(proposal) < 64:  # keeps the whole linear
                                pending.append(other)
            offered.update(proposal.items())
            proposals.append(proposal)
    return proposals


def _best_subset(
    changes: Labels, labels: Labels, costs: Mapping[Any, Mapping[Any, float]], around: Mapping[Hashable, list[Tie]]
) -> Labels:
    gain = {x: costs[x][labels[x]] - costs[x][label] for x, label in changes.items()}
    capacity: dict[Any, dict[Any, float]] = {x: defaultdict(float) for x in changes}
    for tie in {id(tie): tie for x in changes for tie in around[x]}.values():
        k, b = tie.kernel, tie.buffer
        old, new = (labels[k], labels[b]), (changes.get(k, labels[k]), changes.get(b, labels[b]))
        neither, kernel, buffer, both = (tie.costs[x] for x in (old, (new[0], old[1]), (old[0], new[1]), new))
        if k in changes:
            gain[k] += neither - kernel
        if b in changes:
            gain[b] += kernel - both
        if k in changes and b in changes:  # what it costs on top if the buffer changes and the kernel does not
            capacity[b][k] += max(0, buffer + kernel - neither - both)

    # Each gain flows to the losses that it would cause. Whatever a gain that is left can reach, changes.
    accepted: Labels = {}
    for source in changes:
        while gain[source] > 0 and source not in accepted:
            came_from, pending = {source: source}, deque([source])
            while pending and gain[pending[0]] >= 0:
                x = pending.popleft()
                reached = [
                    y for y, left in capacity[x].items() if left > 0 and y not in came_from and y not in accepted
                ]
                came_from |= dict.fromkeys(reached, x)
                pending += reached
            if not pending:
                accepted |= {x: changes[x] for x in came_from}
                break
            path, x = [], pending[0]
            while x is not source:
                path.append((came_from[x], x))
                x = came_from[x]
            flow = min(gain[source], -gain[pending[0]], *(capacity[x][y] for x, y in path))
            gain[source] -= flow
            gain[pending[0]] += flow
            for x, y in path:
                capacity[x][y] -= flow
                capacity[y][x] += flow
    return accepted
