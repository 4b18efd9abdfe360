"""The cell that holds a parameter's value, which graphs and back ends share."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import ClassVar

import numpy as np

from glassnet.errors import ShapeError

Initialiser = Callable[[np.random.Generator, tuple[int, ...]], np.ndarray]

_versions = itertools.count(1)
_spare_seeds = itertools.count()  # for layers that are used with no model: each differs, and every run is the same


class Cell:
    """A float32 array that changes over time: a weight, a running statistic or an optimiser's moment.

    A back end works on a private copy. After an update it `lend`s that copy, which is fetched only if read.
    """

    # Moves when any cell is written, lent or fetched. One look tells a back end that its copies and loans stand.
    latest: ClassVar[list[int]] = [0]

    def __init__(
        self,
        shape: tuple[int, ...],
        initialiser: Initialiser | None = None,
        role: str = "",
        trainable: bool = True,
    ) -> None:
        self.shape = shape
        self.initialiser = initialiser
        self.role = role  # the part of the name after the layer's, such as "weight"
        self.trainable = trainable
        self.version = 0
        self._value: np.ndarray | Callable[[], np.ndarray] | None = None

    @classmethod
    def holding(cls, array: np.ndarray, trainable: bool = True) -> Cell:
        cell = cls(array.shape, trainable=trainable)
        cell.value = array
        return cell

    @property
    def value(self) -> np.ndarray:
        if self._value is None:
            self.fill(next(_spare_seeds), self.role)
        if callable(self._value):
            self._value = _frozen(self._value())
            Cell.latest[0] = next(_versions)
        assert self._value is not None
        return self._value

    @value.setter
    def value(self, array: np.ndarray) -> None:
        if np.shape(array) != self.shape:
            raise ShapeError(f"expected an array of shape {self.shape}, got {np.shape(array)}")
        self._store(_frozen(array))

    def fill(self, seed: int, name: str) -> None:
        """Give an empty cell its first value, which depends on nothing but the seed and the name."""
        if self._value is None:
            generator = np.random.default_rng([seed, *name.encode()])
            self.value = self.initialiser(generator, self.shape) if self.initialiser else np.zeros(self.shape)

    def lend(self, fetch: Callable[[], np.ndarray]) -> None:
        self._store(fetch)

    def _store(self, value: np.ndarray | Callable[[], np.ndarray]) -> None:
        self._value = value
        self.version = Cell.latest[0] = next(_versions)


def _frozen(array: np.ndarray) -> np.ndarray:
    copy = np.array(array, np.float32, order="C")
    copy.flags.writeable = False
    return copy
