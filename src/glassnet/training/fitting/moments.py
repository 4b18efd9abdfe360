"""The cells in which compiled steps keep an optimiser's moments, so that a new optimiser needs no new code."""

import weakref
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from glassnet.graph.cell import Cell
from glassnet.graph.node import Node
from glassnet.graph.primitive import parameter
from glassnet.nn.optimizers import Optimizer


class MomentState(NamedTuple):
    arrays: dict[str, np.ndarray]  # by the weight's name and a number, such as "conv1.weight.0"
    age: int
    missed: Mapping[str, int] = {}


class Moments:
    def __init__(self) -> None:
        self.cells: dict[str, Cell] = {}
        self.age = 0  # steps since they were zero: fewer than the optimiser's, if it also serves another model
        self.missed: Mapping[str, int] = {}  # of those steps, by each weight that was frozen in some
        self.owner: Optimizer | None = None
        self.shelved: weakref.WeakKeyDictionary[Optimizer, MomentState] = weakref.WeakKeyDictionary()

    def of(self, name: str, weight: Node, slots: int) -> list[Node]:
        shape = weight.attrs["cell"].shape
        return [parameter(self.cells.setdefault(f"{name}.{slot}", Cell(shape)), weight.label) for slot in range(slots)]

    def cohorts(self, names: Iterable[str]) -> tuple[tuple[str, ...], ...]:
        """These weights, in groups that have taken equally many steps."""
        groups: dict[int, list[str]] = {}
        for name in names:
            groups.setdefault(self.missed.get(name, 0), []).append(name)
        return tuple(map(tuple, groups.values()))

    def hand_to(self, optimizer: Optimizer) -> None:
        if optimizer is not self.owner:
            if self.owner:
                self.shelved[self.owner] = self.state()
            self.restore(self.shelved.pop(optimizer, MomentState({}, 0)))
            self.owner = optimizer

    def state(self) -> MomentState:
        return MomentState({key: cell.value for key, cell in self.cells.items()}, self.age, self.missed)

    def restore(self, state: MomentState) -> None:
        self.cells = {key: Cell(array.shape) for key, array in state.arrays.items()} | self.cells
        for key, cell in self.cells.items():
            cell.value = state.arrays.get(key, np.zeros(cell.shape, np.float32))
        self.age, self.missed = state.age, state.missed
