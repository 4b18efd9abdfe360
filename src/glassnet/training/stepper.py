"""Driving the compiled step in short calls, and going back to the last good weights when the loss is not finite."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NoReturn

import numpy as np

from glassnet.errors import TrainingError
from glassnet.graph.node import Node
from glassnet.graph.sizes import TIME, concrete
from glassnet.nn.optimizers import Optimizer
from glassnet.training.feeding import Feed
from glassnet.training.samples import Batch, Samples
from glassnet.training.trainer import Moments, Trainer

if TYPE_CHECKING:
    from glassnet.training.model import Model

CALL_SECONDS = 0.04  # Ctrl-C, progress and snapshots wait for a native call to end


class Stepper:
    def __init__(self, model: Model, optimizer: Optimizer, window: int | None = None) -> None:
        self.model, self.optimizer, self.window = model, optimizer, window
        self.span: range | None = None  # the optimiser's steps in this fit, where known
        self.pause: Callable[[], int] = lambda: 2**31  # after how many more steps the caller wants a look
        self.rewinds: deque[tuple[Callable[[int], object], int]] = deque(maxlen=2)
        self.moments: Moments = model.cached("moments", Moments)
        self.moments.hand_to(optimizer)

    def trainer(self, feed: Feed) -> Trainer:
        model, windowed = self.model, self.window is not None
        key = "train", feed.objective, feed.tasks, self.optimizer.kind, frozenset(model.frozen), windowed
        return model.cached(key, lambda: Trainer(model, feed, self.optimizer, self.moments, windowed))

    def steps(self, feed: Feed, order: np.ndarray, batch_size: int, room: int) -> Iterator[np.ndarray]:
        """Train on these rows, in this order. Yields each call's tallies as (tally, step)."""
        samples, trainer = feed.samples, self.trainer(feed)
        whole = samples.take() if samples.ready and not self.window else None
        first = 0
        while first < len(order):
            count = 1 if samples.lengths is not None or self.window else int(CALL_SECONDS / trainer.seconds_per_step)
            rows = order[first : first + max(1, min(count, self.pause())) * batch_size]
            first += len(rows)
            if whole:
                yield self._call(trainer, samples, rows, whole, rows, batch_size, room, {})[0]
            elif self.window:
                yield from self._windows(trainer, samples, rows, batch_size, self.window)
            else:
                yield self._call(trainer, samples, rows, samples.take(rows), _numbers(rows), batch_size, room, {})[0]

    def _windows(
        self, trainer: Trainer, samples: Samples, rows: np.ndarray, batch_size: int, window: int
    ) -> Iterator[np.ndarray]:
        data, carried = samples.take(rows), trainer.carried
        assert carried
        states: Sequence[np.ndarray] = [np.zeros(concrete(x.shape, len(rows), 1), x.dtype) for x in carried.before]
        for start in range(0, data.time, window):
            arrays = {
                x: np.ascontiguousarray(array[:, start : start + window]) if x.shape[1:2] == (TIME,) else array
                for x, array in data.arrays.items()
            }
            lengths = None if data.lengths is None else np.clip(data.lengths - start, 0, window)
            piece = Batch(arrays, data.rows, min(window, data.time - start), lengths)
            state = {carried.fresh: np.array(start == 0), **dict(zip(carried.before, states))}
            tallies, states = self._call(trainer, samples, rows, piece, _numbers(rows), batch_size, window, state)
            yield tallies

    def _call(
        self,
        trainer: Trainer,
        samples: Samples,
        rows: np.ndarray,
        data: Batch,
        order: np.ndarray,
        batch_size: int,
        room: int,
        state: Mapping[Node, np.ndarray],
    ) -> tuple[np.ndarray, Sequence[np.ndarray]]:
        """Take the steps for `order`, which numbers within `data` the `rows` of `samples`."""
        model, optimizer, context = self.model, self.optimizer, trainer.computation.context
        count = -(-len(order) // batch_size)
        executable, given = trainer.prepare(data, batch_size, room, state)
        changing = {
            trainer.order: order,
            trainer.rate: optimizer.rates(count, self.span),
            trainer.count: np.arange(optimizer.steps + 1, optimizer.steps + count + 1, dtype=np.float32),
        }
        if context.draws:
            changing[context.key] = model.engine.keys(model.steps, count)
            changing[context.first_row] = np.zeros(count, np.int32)
        arrays = tuple([changing[x] if array is None else array for x, array in given.items()])
        restore, counters = executable.snapshot(), (model.steps, optimizer.steps)

        def advance(steps: int) -> Sequence[np.ndarray]:
            model.steps, optimizer.steps = counters[0] + steps, counters[1] + steps
            return executable.run(arrays, min(steps * batch_size, len(order)), data.time) if steps else ()

        self.rewinds.append((lambda steps: (restore(), advance(steps)), count))  # type: ignore[func-returns-value]
        started = time.perf_counter()
        outputs = advance(count)
        trainer.seconds_per_step = (time.perf_counter() - started) / count
        tallies = np.array(outputs[: trainer.tallies])
        if not np.isfinite(tallies).all():
            bad = int(np.isfinite(tallies).all(0).argmin())
            self._fail(bad, samples.find_non_finite(rows[bad * batch_size : (bad + 1) * batch_size]))
        return tallies, outputs[trainer.tallies :]

    def check_weights(self) -> None:
        """A last update may spoil the weights with no later loss to show it."""
        if self.rewinds and not self._finite():
            self._fail(self.rewinds[-1][1], None)

    def _finite(self) -> bool:
        return all(np.isfinite(weight).all() for weight in self.model.params.values())

    def _fail(self, good_steps: int, bad_data: str | None) -> NoReturn:
        """Replay the last call up to the failure. Unless the data is to blame, the update before it goes too."""
        self.rewinds[-1][0](good_steps)
        step = self.model.steps + 1
        if not bad_data or not self._finite():
            rewind, count = self.rewinds[-1 if good_steps else 0]
            rewind(good_steps - 1 if good_steps else (count - 1) * (len(self.rewinds) > 1))
        cause = f"{bad_data}; remove or fill it" if bad_data else _DIVERGED
        raise TrainingError(f"the loss is not finite at step {step}: {cause}. The model keeps its last good weights")


_DIVERGED = "the numbers grew without bound, or an operator left its domain; lower the learning rate, scale the inputs, or set clip_norm"


def _numbers(rows: np.ndarray) -> np.ndarray:
    return np.arange(len(rows), dtype=np.int32)
