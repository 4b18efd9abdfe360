"""Users' arrays and lists, checked against a model's inputs, and cut into batches for a back end."""

from __future__ import annotations

import itertools
import math
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from glassnet.errors import DataError
from glassnet.graph.node import FLOAT, INT, Node
from glassnet.graph.primitive import as_array, dtype_of, native
from glassnet.graph.sizes import TIME, Size, concrete, has_time

BLOCK = 2**20  # values that a pass over the data holds at once


class Batch(NamedTuple):
    """Arrays that a back end can take as they are. With `lengths`, the sequences are padded to `time`."""

    arrays: dict[Node, np.ndarray]
    rows: int
    time: int
    lengths: np.ndarray | None = None

    @property
    def ragged(self) -> bool:
        return self.lengths is not None


@dataclass
class Ragged:
    """Sequences of unequal length, stored end to end."""

    flat: np.ndarray
    lengths: np.ndarray

    def __post_init__(self) -> None:
        self.starts = np.cumsum(self.lengths) - self.lengths

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, rows: Any) -> np.ndarray:
        """These sequences, each padded with its last step to the length of the longest."""
        lengths = self.lengths[rows, None]
        return self.flat[self.starts[rows, None] + np.minimum(np.arange(lengths.max()), lengths - 1)]


class Samples:
    """The data for each input. Memory maps and overlapping windows are never copied whole, but a batch at a time."""

    def __init__(self, given: Mapping[Node, Any], names: Mapping[Node, str]) -> None:
        self.names = names
        self.columns = {x: _column(x, value, names[x]) for x, value in given.items()}
        self.listed = any(_is_sequence_list(x, value) for x, value in given.items())
        counts = {names[x]: len(column) for x, column in self.columns.items()}
        if len(set(counts.values())) > 1:
            raise DataError(f"expected the same number of rows in all the data, got {counts}")
        self.rows = min(counts.values())
        self.time, self.lengths = self._lengths()
        self.shortest = self.time if self.lengths is None else int(self.lengths.min())
        self.ready = all(_is_ready(column, x) for x, column in self.columns.items())

    def _lengths(self) -> tuple[int, np.ndarray | None]:
        found = {
            x: column.lengths if isinstance(column, Ragged) else np.array(column.shape[1:2])
            for x, column in self.columns.items()
            if x.ndim > 1 and has_time(x.shape[1])
        }
        if not found:
            return 1, None
        source = next(x for x in found if x.shape[1] == TIME)
        lengths = found[source]
        for x, own in found.items():
            assert isinstance(x.shape[1], Size)
            steps, own = np.broadcast_arrays(lengths, own)
            expected = x.shape[1].at(1, steps)
            if (wrong := np.flatnonzero(own != expected)).size:
                row = wrong[0]
                raise DataError(
                    f"row {row} of {self.names[source]} has {steps[row]} steps, so expected "
                    f"{expected[row]} steps in {self.names[x]}, got {own[row]}"
                )
        return int(lengths.max()), lengths.astype(np.int32) if lengths.min() < lengths.max() else None

    def take(self, rows: slice | np.ndarray = slice(None), inputs: Iterable[Node] | None = None) -> Batch:
        """Some rows, of all the inputs or of these."""
        chosen = self.columns if inputs is None else [x for x in inputs if x in self.columns]
        arrays = {x: _typed(self.columns[x][rows], x, self.names[x]) for x in chosen}
        count = len(range(self.rows)[rows] if isinstance(rows, slice) else rows)
        if self.lengths is None:
            return Batch(arrays, count, self.time)
        return Batch(arrays, count, int(self.lengths[rows].max()), self.lengths[rows])

    def batches(
        self, size: int, rows: np.ndarray | None = None, inputs: Iterable[Node] | None = None
    ) -> Iterator[Batch]:
        for first in range(0, self.rows if rows is None else len(rows), size):
            yield self.take(slice(first, first + size) if rows is None else rows[first : first + size], inputs)

    @cached_property
    def whole(self) -> Batch:
        """All rows as the same objects each time, so that a back end need move them to its device only once."""
        return self.take()

    def forget(self) -> None:
        """The user may have changed the arrays in place, so a device must fetch them again."""
        vars(self).pop("whole", None)

    def glimpse(self, x: Node) -> np.ndarray:
        """An input's values where a row holds just one, or else a few hundred rows from all over."""
        values = _stored(self.columns[x])
        return values if values.size == len(values) else values[:: max(1, len(values) // 251)]

    def fingerprint(self) -> str:
        """Tells these samples from any others."""
        checksum = 0 if self.lengths is None else zlib.crc32(self.lengths.data)
        for x, column in self.columns.items():
            values = _stored(column)
            size = max(1, BLOCK // values[0].size)
            for first in range(0, len(values), size):
                checksum = zlib.crc32(_typed(values[first : first + size], x, self.names[x]).data, checksum)
        return f"{self.rows} rows with the checksum {checksum:x}"

    def find_non_finite(self, suspects: Sequence[int] | np.ndarray = ()) -> str | None:
        """Where the data holds a NaN or an infinity: in one of the `suspects` if they do, or else in any row."""
        size = max(1, BLOCK // max(math.prod(concrete(x.shape, 1, self.time)) for x in self.columns))
        others = (np.arange(first, min(first + size, self.rows)) for first in range(0, self.rows, size))
        for rows in itertools.chain([np.sort(suspects)] if len(suspects) else [], others):
            for x, array in self.take(rows).arrays.items():
                if not (finite := np.isfinite(array)).all():
                    place = np.unravel_index(finite.argmin(), finite.shape)
                    return f"row {rows[place[0]]} of {self.names[x]} holds {array[place]}"
        return None


def _stored(column: np.ndarray | Ragged) -> np.ndarray:
    return column.flat if isinstance(column, Ragged) else column


def _is_ready(column: np.ndarray | Ragged, x: Node) -> bool:
    return isinstance(column, np.ndarray) and column.dtype == x.dtype and column.flags.c_contiguous


def is_list(value: Any) -> bool:
    """Whether it holds Python objects, one at least, which need not be of one shape."""
    of_objects = isinstance(value, np.ndarray) and value.dtype == object and value.ndim > 0
    return (of_objects or isinstance(value, list | tuple)) and len(value) > 0


def _is_sequence_list(x: Node, value: Any) -> bool:
    return is_list(value) and x.ndim > 1 and has_time(x.shape[1])


def _column(x: Node, value: Any, name: str) -> np.ndarray | Ragged:
    if _is_sequence_list(x, value):
        try:
            sequences = [np.asarray(sequence) for sequence in value]
        except ValueError:
            raise DataError(f"expected {name} to list sequences of shape {x.shape[1:]}, but steps differ") from None
        for row, sequence in enumerate(sequences):
            if not sequence.ndim or not sequence.size or sequence.shape[1:] != sequences[0].shape[1:]:
                problem = "is empty" if not sequence.size else f"has the shape {sequence.shape}"
                raise DataError(f"expected {name} to list sequences of shape {x.shape[1:]}, but row {row} {problem}")
        lengths = np.array([len(sequence) for sequence in sequences])
        flat = _typed(_shaped(as_array(np.concatenate(sequences))[None], x, name)[0], x, name)
        return Ragged(flat, lengths) if np.ptp(lengths) else flat.reshape(len(lengths), -1, *flat.shape[1:])
    try:
        array = as_array(value)
    except DataError as error:
        raise DataError(f"{name}: {error}") from None
    if _is_ready(array := _shaped(array, x, name), x):
        return array
    low, high = np.lib.array_utils.byte_bounds(array)
    return array if isinstance(value, np.memmap) or array.nbytes > 2 * (high - low) else _typed(array, x, name)


def _fits(shape: Sequence[int], expected: Sequence[Any]) -> bool:
    return len(shape) == len(expected) and all(isinstance(dim, Size) or dim == n for n, dim in zip(shape, expected))


def _shaped(array: np.ndarray, x: Node, name: str) -> np.ndarray:
    if _fits(array.shape, x.shape):
        return array
    if array.ndim and _fits((*array.shape, 1), x.shape):
        return array[..., None]
    if array.shape[-1:] == (1,) and _fits(array.shape[:-1], x.shape):
        return array[..., 0]
    if _fits((1, *array.shape), x.shape):
        fix = "for one sample, add the batch axis with x[None]"
    elif x.ndim == 4 and _fits((*array.shape[:1], *array.shape[-1:], *array.shape[1:-1]), x.shape):
        fix = "channels come first, so use x.transpose(0, 3, 1, 2)"
    elif not any(map(has_time, x.shape)) and np.prod(array.shape[1:]) == np.prod(x.shape[1:]):  # type: ignore[arg-type]
        fix = f"use .reshape{(-1, *x.shape[1:])}"
    elif array.ndim == 1 and x.ndim > (1 if x.dtype == INT else 2) and x.label is None:  # a named loss's target
        fix = "for one target a row, the network must end in one vector: use gn.flatten, or pool over time"
    else:
        fix = "change the data, or the shape that the network takes"
    raise DataError(f"expected {name} of shape {x.shape}, got {array.shape}; {fix}")


def _typed(array: np.ndarray, x: Node, name: str) -> np.ndarray:
    if _is_ready(array, x) and array.flags.aligned:
        return array
    if x.dtype == INT and dtype_of(array) == FLOAT:
        if (wrong := np.argwhere(~(np.abs(array) < 2**31) | (array != np.round(array)))).size:
            raise DataError(f"expected whole numbers in {name}, but row {wrong[0][0]} holds {array[tuple(wrong[0])]}")
    elif x.dtype == INT:
        array = native(array)
    with np.errstate(over="ignore"):
        return np.require(array, x.dtype, ("C", "A", "E"))
