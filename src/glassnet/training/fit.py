"""The loop over epochs: shuffling, validation, early stopping and reports."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from typing import TYPE_CHECKING, Any

import numpy as np

from glassnet.errors import DataError, GlassnetError
from glassnet.graph.node import INT
from glassnet.graph.sizes import TIME
from glassnet.nn.define import whole
from glassnet.nn.optimizers import Optimizer
from glassnet.training import feeding
from glassnet.training.computation import room_for
from glassnet.training.evaluation import evaluate
from glassnet.training.feeding import Feed
from glassnet.training.progress import Progress, progress_display
from glassnet.training.recording import Recording
from glassnet.training.stepper import Stepper

if TYPE_CHECKING:
    from glassnet.training.model import Model


class History(dict[str, list[float]]):
    """Each epoch's "loss" and "accuracy", and with validation its "val_loss" and "val_accuracy"."""

    best_epoch: int | None = None  # with validation: the index of the lowest "val_loss"


Callback = Callable[["Model", History], bool | None]


class Fit:
    def __init__(
        self,
        model: Model,
        optimizer: Optimizer,
        batch_size: int = 1,
        window: int | None = None,
        comm: Any = None,
    ) -> None:
        self.model, self.batch_size = model, whole(batch_size, "batch_size")
        self.stepper = Stepper(model, optimizer, None if window is None else whole(window, "window"))

    def step(self, x: Any, y: Any) -> float:
        feed = self._checked(feeding.feed(self.model, x, y))
        (tallies,) = self._one_batch(feed)
        return float(tallies[: 2 * len(feed.objective.costs) : 2].sum())

    def run(
        self,
        x: Any,
        y: Any,
        epochs: int,
        validation: Any,
        patience: int | None,
        shuffle: bool,
        callbacks: Sequence[Callback],
        record: bool | int,
        verbose: bool,
    ) -> History:
        model, stepper = self.model, self.stepper
        whole(epochs, "epochs")
        if patience is not None and whole(patience, "patience") and not validation:
            raise GlassnetError("patience watches the validation loss, so it needs validation=, such as 0.1")
        batches = feeding.is_batches(x, y)
        epoch, steps, held = (
            self._from_batches(x, epochs, validation) if batches else self._from_data(x, y, validation, shuffle)
        )
        stepper.span = range(stepper.optimizer.steps, stepper.optimizer.steps + epochs * steps) if steps else None
        recording = Recording(model, record, epochs * steps) if record else None
        if recording:
            model.recording, stepper.pause = recording, recording.steps_to_next

        history, best = History(), {}
        with progress_display(model, epochs, steps, verbose) as progress:
            for number in range(epochs):
                scores = self._train(epoch(), progress, recording)
                model.epochs += 1
                if held:
                    scores |= {f"val_{key}": value for key, value in evaluate(model, *held).items()}
                for key, value in scores.items():
                    history.setdefault(key, []).append(value)
                if held and history["val_loss"][-1] < min(history["val_loss"][:-1], default=np.inf):
                    history.best_epoch, best = number, dict(model.params) if patience else {}
                if recording:
                    recording.end_epoch(scores)
                progress.end_epoch(history)
                stops = [callback(model, history) is True for callback in callbacks]
                if any(stops) or (patience and number - (history.best_epoch or 0) >= patience):
                    break
        stepper.check_weights()
        model.params.update(best)
        if recording:
            recording.finish()
        return history

    def _train(
        self, calls: Iterable[tuple[Feed, np.ndarray]], progress: Progress, recording: Recording | None
    ) -> dict[str, float]:
        by_tasks: dict[tuple[Any, ...], list[np.ndarray]] = {}
        for feed, tallies in calls:
            by_tasks.setdefault(feed[1:], []).append(tallies)
            losses = tallies[: 2 * len(feed.objective.costs) : 2].sum(0)
            progress.advance(losses)
            if recording:
                recording.advance(losses)
        if not by_tasks:
            raise DataError("the iterable gave no batches")
        objective, tasks = next(iter(by_tasks))
        if len(by_tasks) > 1:  # batches that disagree on what accuracy means have only a loss in common
            tasks = ()
        rows = 2 * (len(objective.costs) + sum(map(bool, tasks)))
        joined = np.hstack([tallies[:rows] for group in by_tasks.values() for tallies in group])
        return objective.scores(joined, tasks, feeding.head_names(self.model, objective))

    def _from_data(self, x: Any, y: Any, validation: Any, shuffle: bool) -> tuple[Callable, int, Any]:
        """A function that runs an epoch, the steps in one, and what to validate on."""
        model, window = self.model, self.stepper.window
        feed = self._checked(feeding.feed(model, x, y))
        samples, rows, held = feed.samples, None, self._held(validation)
        if validation and not held:
            rows, rest = split_rows(feed, validation, model.engine.seed)
            held = feed, rest
        count = samples.rows if rows is None else len(rows)
        room = samples.time if samples.ready else room_for(samples.time)
        batch_size = min(self.batch_size, count)

        def epoch() -> Iterator[tuple[Feed, np.ndarray]]:
            order = np.arange(count, dtype=np.int32) if rows is None else rows.copy()
            if shuffle:
                order = order[np.random.default_rng([model.engine.seed, model.epochs]).permutation(count)]
            return ((feed, tallies) for tallies in self.stepper.steps(feed, order, batch_size, room))

        return epoch, -(-count // batch_size) * -(-samples.time // (window or samples.time)), held

    def _from_batches(self, batches: Iterable[Any], epochs: int, validation: Any) -> tuple[Callable, int, Any]:
        if epochs > 1 and isinstance(batches, Iterator):
            raise DataError("a generator is used up after one epoch; pass a list, or an object with __iter__")
        if validation and not self._held(validation):
            raise GlassnetError("no share can be held back from an iterable of batches; pass validation=(x, y)")

        def epoch() -> Iterator[tuple[Feed, np.ndarray]]:
            for batch in batches:
                feed = self._checked(feeding.feed(self.model, *_pair(batch)))
                yield from ((feed, tallies) for tallies in self._one_batch(feed))

        return epoch, len(batches) if isinstance(batches, Sized) else 0, self._held(validation)

    def _one_batch(self, feed: Feed) -> Iterator[np.ndarray]:
        rows, time = feed.samples.rows, feed.samples.time
        feed.samples.ready = feed.samples.ready and time == 1  # sequences are padded to their room by batch
        return self.stepper.steps(feed, np.arange(rows, dtype=np.int32), room_for(rows), room_for(time))

    def _held(self, validation: Any) -> tuple[Feed, None] | None:
        if validation is None or isinstance(validation, int | float | np.number):
            return None
        return self._checked(feeding.feed(self.model, *_pair(validation))), None

    def _checked(self, feed: Feed) -> Feed:
        """Refuse bad labels and tokens before the first step, not halfway through an epoch."""
        samples, checker = feed.samples, self.stepper.trainer(feed).checker
        if self.stepper.window and not all(head.logits.shape[1:2] == (TIME,) for head in feed.objective.heads):
            raise GlassnetError("window= needs an Input whose first size is None, and a target for every step")
        if checker.checks or checker.timed:
            for batch in samples.batches(samples.rows if samples.ready else 256):
                checker.check(batch)
        return feed


def _pair(value: Any) -> tuple[Any, Any]:
    if isinstance(value, tuple | list) and len(value) in (1, 2):
        return value[0], value[1] if len(value) == 2 else None
    return value, None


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
