"""What an epoch trains on and in which order, and what is held back to validate on."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sized
from typing import Any

import numpy as np

from glassnet.errors import DataError, GlassnetError
from glassnet.graph.node import INT
from glassnet.nn.define import whole
from glassnet.training import feeding
from glassnet.training.computation import room_for
from glassnet.training.feeding import Feed
from glassnet.training.fitting.stepper import Stepper

FRESH_ROWS = 1024  # up to so many get a new permutation each epoch
GOLDEN = (5**0.5 - 1) / 2  # its multiples spread over 0..1 more evenly than those of any other number


class Epochs:
    feed: Feed  # the data, or the latest batch
    steps: int  # in one epoch, or 0 where that is not known

    def __init__(self, stepper: Stepper, validation: Any) -> None:
        self.stepper, self.model = stepper, stepper.model
        self.held: tuple[Feed, np.ndarray] | None = None
        self.share = 0.0
        if isinstance(validation, int | float | np.number):
            self.share = float(validation)
        elif validation is not None:
            feed = stepper.checked(feeding.feed(self.model, *feeding.pair(validation)))
            self.held = feed, np.arange(feed.samples.rows)

    def epoch(self) -> Iterator[np.ndarray]:
        """Train from the stepper's place to the end of the epoch. Yields the losses of each call's steps."""
        raise NotImplementedError

    def settings(self) -> dict[str, Any]:
        """What must be the same for two processes to take the same steps."""
        return {"validation": self.share or (self.held and self.held[0].samples.fingerprint())}


class Rows(Epochs):
    def __init__(self, stepper: Stepper, x: Any, y: Any, batch_size: int, validation: Any, shuffle: bool) -> None:
        self.feed = stepper.checked(feeding.feed(stepper.model, x, y))
        super().__init__(stepper, validation)
        samples, self.shuffle = self.feed.samples, bool(shuffle)
        self.rows: np.ndarray | None = None
        if self.share:
            self.rows, rest = split_rows(self.feed, self.share, self.model.engine.seed)
            self.held = self.feed, rest
        self.count = samples.rows if self.rows is None else len(self.rows)
        self.batch_size = min(whole(batch_size, "batch_size"), room_for(self.count))
        stepper.trainer(self.feed).check_batch_size(min(self.batch_size, self.count))
        self.room = samples.time if samples.lengths is None else room_for(samples.time)
        self.steps = -(-self.count // self.batch_size) * -(-samples.time // (stepper.window or samples.time))
        if stepper.window and samples.lengths is not None:  # the first epoch's count stands for all
            longest = np.maximum.reduceat(samples.lengths[self.order(0)], range(0, self.count, self.batch_size))
            self.steps = int(np.sum(-(-longest // stepper.window)))

    def order(self, epoch: int) -> np.ndarray:
        seed = self.model.engine.seed
        places = shuffled(self.count, seed, epoch) if self.shuffle else np.arange(self.count, dtype=np.int32)
        return places if self.rows is None else self.rows[places]

    def epoch(self) -> Iterator[np.ndarray]:
        rest = self.order(self.model.epochs)[self.stepper.place.batches * self.batch_size :]
        return self.stepper.steps(self.feed, rest, self.batch_size, self.room)

    def settings(self) -> dict[str, Any]:
        data = self.feed.samples.fingerprint()
        return {"data": data, "batch_size": self.batch_size, "shuffle": self.shuffle} | super().settings()


class Batches(Epochs):
    def __init__(self, stepper: Stepper, batches: Iterable[Any], epochs: int, validation: Any) -> None:
        super().__init__(stepper, validation)
        if epochs > 1 and isinstance(batches, Iterator):
            raise DataError("a generator is used up after one epoch; pass a list, or an object with __iter__")
        if self.share:
            raise GlassnetError("no share can be held back from an iterable of batches; pass validation=(x, y)")
        self.batches = batches
        self.steps = len(batches) if isinstance(batches, Sized) and not stepper.window else 0

    def epoch(self) -> Iterator[np.ndarray]:
        stepper, team, done = self.stepper, self.stepper.team, self.stepper.place.batches
        for number, feed in enumerate(feeding.feeds(self.model, self.batches, None)):
            self.feed = feed
            if team.size > 1 and len(set(team.share(feed.samples.fingerprint()))) > 1:
                raise DataError(_OTHER_BATCHES)
            if not number:
                stepper.trainer(feed).check_batch_size(feed.samples.rows)
            if number >= done:
                yield from stepper.one_batch(stepper.checked(feed))
        if any(team.share(None)):
            raise DataError(_OTHER_BATCHES)


_OTHER_BATCHES = "expected every rank to get the same batches; give each all of them, and fit shares out the rows"


def epochs_of(stepper: Stepper, x: Any, y: Any, epochs: int, batch_size: int, validation: Any, shuffle: bool) -> Epochs:
    if feeding.is_batches(x, y):
        return Batches(stepper, x, epochs, validation)
    return Rows(stepper, x, y, batch_size, validation, shuffle)


def shuffled(count: int, seed: int, epoch: int) -> np.ndarray:
    """The order of an epoch's rows.

    A fresh permutation of many would cost a small network a sixth of its time, so those get two fixed ones with a
    rotation between them. That gives only `count` orders, under which some of a few rows would never share a batch.
    """
    if count <= FRESH_ROWS:
        return np.random.default_rng([seed, count, epoch]).permutation(count).astype(np.int32)
    first, second = _permutations(count, seed)
    return np.roll(first, int(epoch * GOLDEN % 1 * count))[second]


@functools.lru_cache(maxsize=2)
def _permutations(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    generator = np.random.default_rng([seed, count])
    return generator.permutation(count).astype(np.int32), generator.permutation(count)


def split_rows(feed: Feed, share: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows to train on and rows to hold back: the same at every call, and with each class on both sides."""
    samples = feed.samples
    if not 0 < share < 1 or samples.rows < 2:
        raise GlassnetError(f"validation must be a share between 0 and 1 of two rows or more, or (x, y), got {share}")
    classes = np.zeros(samples.rows, int)
    for head, task in zip(feed.objective.heads[:1], feed.tasks):
        column = samples.columns.get(head.target)
        if task and isinstance(column, np.ndarray) and column.ndim <= 2 - (head.target.dtype == INT):
            classes = column.argmax(1) if column.ndim == 2 and column.shape[1] > 1 else column.ravel()
    order = np.random.default_rng([seed]).permutation(samples.rows)
    order = order[np.argsort(classes[order], kind="stable")]
    _, starts, sizes = np.unique(classes[order], return_index=True, return_counts=True)
    quotas = np.diff(np.round(np.append(0, np.cumsum(sizes)) * share))
    quotas = np.minimum(np.maximum(quotas, 1), sizes - 1)
    back = np.arange(samples.rows) < np.repeat(starts + quotas, sizes)
    if not back.any():
        raise DataError("every class has only one row, so none can be held back; pass validation=(x, y)")
    return np.sort(order[~back]).astype(np.int32), np.sort(order[back])
