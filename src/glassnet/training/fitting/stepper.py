"""Driving the compiled step in short calls, and going back to the last good weights when one fails."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, NoReturn

import numpy as np

from glassnet import backends
from glassnet.errors import DataError, GlassnetError, TrainingError
from glassnet.graph.node import Node
from glassnet.graph.sizes import TIME, concrete
from glassnet.nn.define import whole
from glassnet.nn.optimizers import Optimizer
from glassnet.training.computation import of_one_step, room_for
from glassnet.training.feeding import Feed
from glassnet.training.fitting.shared_trainer import SharedTrainer
from glassnet.training.fitting.team import Ranks, Team
from glassnet.training.fitting.trainer import Capacity, Trainer
from glassnet.training.samples import Batch, Samples

if TYPE_CHECKING:
    from glassnet.training.model import Model

_DIVERGED = (
    "the numbers grew without bound, or an operator left its domain; "
    "lower the learning rate, scale the inputs, or set clip_norm"
)


class Place(NamedTuple):
    """How far an epoch has come."""

    batches: int = 0
    start: int = 0  # of the next window of the present batch
    states: Sequence[np.ndarray] = ()  # that it begins with


class Call(NamedTuple):
    replay: Callable[[int], object]  # goes back to before the call, and takes that many of its steps again
    steps: int
    version: int  # of the newest weight after it


class Stepper:
    """Each call happens whole or not at all, so weights, counters, `place` and `tallies` agree after Ctrl-C too."""

    def __init__(
        self,
        model: Model,
        optimizer: Optimizer,
        window: int | None = None,
        team: Team | None = None,
        undo: deque[Call] | None = None,
    ) -> None:
        self.model, self.optimizer, self.team = model, optimizer, team or Team()
        self.window = None if window is None else whole(window, "window")
        self.undo = deque(maxlen=2) if undo is None else undo
        self.span: range | None = None  # the optimiser's steps in this fit, where known
        self.pause: Callable[[], int] = lambda: 2**31  # after how many more steps the caller wants a look
        self.place = Place()
        self.tallies: list[np.ndarray] = []  # of this epoch's calls, each as (tally, step)
        model.moments.hand_to(optimizer)

    def trainer(self, feed: Feed) -> Trainer:
        model, team = self.model, self.team
        model.moments.hand_to(self.optimizer)  # a callback may have used another
        cohorts = model.moments.missed and model.moments.cohorts(model.trainable)
        weights = frozenset(model.frozen), cohorts if len(cohorts) > 1 else None
        key = feed.objective, feed.tasks, self.optimizer.kind, weights, not self.window, team.alone
        arguments = model, feed, self.optimizer, self.window is not None
        if not isinstance(team, Ranks):
            return model.cached(key, lambda: Trainer(*arguments))
        trainer = model.cached(key, lambda: SharedTrainer(*arguments, team))
        trainer.ranks = team
        return trainer

    def checked(self, feed: Feed) -> Feed:
        """Refuse bad labels and tokens before the first step, not halfway through an epoch."""
        heads = feed.objective.heads
        if self.window and not all(TIME in x.shape for x in [head.logits for head in heads] or feed.objective.inputs):
            raise GlassnetError("window= needs an Input whose first size is None, and a target for every step")
        self.trainer(feed).checker.check(feed.samples)
        return feed

    def device(self) -> str:
        """What the last call ran on."""
        trainer, (ragged, batch, room) = self._last
        backend = backends.choose(trainer.engine.backend, trainer.computation.program(ragged), batch, room)
        return backends.device(backend) + f", {self.team.size} ranks" * (self.team.size > 1)

    def one_batch(self, feed: Feed) -> Iterator[np.ndarray]:
        rows = feed.samples.rows
        return self.steps(feed, np.arange(rows, dtype=np.int32), room_for(rows), room_for(feed.samples.time))

    def steps(self, feed: Feed, order: np.ndarray, batch_size: int, room: int) -> Iterator[np.ndarray]:
        """Train on these rows, in this order. Yields the losses of each call's steps."""
        samples, trainer = feed.samples, self.trainer(feed)
        capacity = Capacity(samples.lengths is not None, batch_size, min(room, self.window or room))
        self._last = trainer, capacity
        while len(order):
            # Sequences of unequal length go one batch a call, so that each is padded to its own longest.
            fitting = int(trainer.call_seconds(capacity) / (trainer.row_seconds.get(capacity, 1.0) * batch_size))
            count = 1 if capacity.ragged or self.window else max(1, min(fitting, self.pause()))
            end = self.team.share(count)[0] * batch_size
            rows, order = order[:end], order[end:]
            if self.window:
                yield from self._windows(trainer, capacity, samples, rows, self.window)
            elif samples.ready:
                yield self._call(trainer, capacity, samples, rows, samples.whole, rows)
            else:
                yield self._call(trainer, capacity, samples, rows, samples.take(rows), _numbers(rows))

    def _windows(
        self, trainer: Trainer, capacity: Capacity, samples: Samples, rows: np.ndarray, window: int
    ) -> Iterator[np.ndarray]:
        data, carried = samples.take(rows), trainer.carried
        zeros = [np.zeros(concrete(x.shape, len(rows), 1), x.dtype) for x in carried.before]
        if self.place.start and [(x.shape, x.dtype) for x in self.place.states] != [(x.shape, x.dtype) for x in zeros]:
            raise GlassnetError("the checkpoint's recurrent states do not fit this model; start again without it")
        for start in range(self.place.start, data.time, window):
            arrays = {
                x: np.ascontiguousarray(array[:, start : start + window]) if x.shape[1:2] == (TIME,) else array
                for x, array in data.arrays.items()
            }
            lengths = None if data.lengths is None else np.clip(data.lengths - start, 0, window)
            piece = Batch(arrays, data.rows, min(window, data.time - start), lengths)
            state = {carried.fresh: np.array(start == 0), **dict(zip(carried.before, self.place.states or zeros))}
            following = start + window if start + window < data.time else 0
            yield self._call(trainer, capacity, samples, rows, piece, _numbers(rows), state, following)

    def given(self, trainer: Trainer, data: Batch, order: np.ndarray, steps: int) -> dict[Node, np.ndarray]:
        """The inputs for the next steps."""
        model, context = self.model, trainer.context
        given = {table: data.arrays[x] for x, table in trainer.tables.items()} | {
            trainer.order: order,
            trainer.rate: self.optimizer.rates(steps, self.span),
        }
        for name, x in trainer.ages.items():
            age = model.moments.age - model.moments.missed.get(name, 0)
            given[x] = np.arange(age + 1, age + steps + 1).astype(np.float32)
        if data.lengths is not None:
            given[trainer.lengths] = data.lengths
        if context.draws:
            given |= {context.key: model.engine.keys(model.steps, steps), context.first_row: np.zeros(steps, np.int32)}
        return given

    def _call(
        self,
        trainer: Trainer,
        capacity: Capacity,
        samples: Samples,
        rows: np.ndarray,
        data: Batch,
        order: np.ndarray,
        state: Mapping[Node, np.ndarray] = {},
        next_window: int = 0,
    ) -> np.ndarray:
        """Take the steps for `order`, which numbers within `data` the `rows` of `samples`."""
        model, optimizer, size = self.model, self.optimizer, capacity.batch
        count = -(-len(order) // size)
        given = {**self.given(trainer, data, order, count), **state}
        restore, counters = trainer.snapshot(capacity), (model.steps, optimizer.steps, model.moments.age)
        place, calls, missed, frozen = self.place, len(self.tallies), model.moments.missed, tuple(model.frozen)
        if self.undo and self.undo[-1].version != self._version():
            self.undo.clear()  # the user has written weights since, which going back would lose

        def advance(steps: int) -> Sequence[np.ndarray]:
            model.steps, optimizer.steps, model.moments.age = (counter + steps for counter in counters)
            if frozen:
                model.moments.missed = {**missed, **{name: missed.get(name, 0) + steps for name in frozen}}
            return trainer.run(capacity, given, min(steps * size, len(order)), data.time) if steps else ()

        def replay(steps: int) -> None:
            restore()
            advance(steps)

        try:
            started = time.perf_counter()
            outputs = advance(count)
            trainer.row_seconds[capacity] = max(time.perf_counter() - started, 1e-6) / len(order)
            tallies, states = np.array(outputs[: trainer.tallies]), outputs[trainer.tallies :]
            self.tallies.append(tallies)
            within = Place(place.batches, next_window, of_one_step(trainer.carried.after, states))
            self.place = within if next_window else Place(place.batches + count)
            self.undo.append(Call(replay, count, self._version()))
        except (KeyboardInterrupt, DataError) as error:
            replay(0)
            self.place, self.tallies = place, self.tallies[:calls]
            if isinstance(error, DataError) and self.team.alone:  # a bad index, perhaps from spoilt weights
                self.check_weights(samples)
            raise
        if not np.isfinite(tallies).all():
            bad = int(np.isfinite(tallies).all(0).argmin())
            self._fail(bad, samples.find_non_finite(rows[bad * size : (bad + 1) * size]))
        return tallies[: 2 * trainer.costs : 2].sum(0)

    def check_weights(self, samples: Samples) -> None:
        """A last update may spoil the weights with no later loss to show it."""
        if self.undo and not all(self.team.share(self._finite())):
            self._fail(self.undo[-1].steps, samples.find_non_finite())

    def _version(self) -> int:
        return max(cell.version for cell in self.model.params.cells.values())

    def _finite(self) -> bool:
        return all(np.isfinite(weight).all() for weight in self.model.params.values())

    def _fail(self, good_steps: int, bad_data: str | None) -> NoReturn:
        """Replay the last call up to the failure. Unless the data is to blame, the update before it goes too."""
        *earlier, last = self.undo
        self.undo.clear()
        last.replay(good_steps)
        step = self.model.steps + 1
        if not bad_data or not all(self.team.share(self._finite())):
            if good_steps:
                last.replay(good_steps - 1)
            elif earlier:
                earlier[0].replay(earlier[0].steps - 1)
        cause = f"{bad_data}; remove or fill it" if bad_data else _DIVERGED
        if not self._finite():
            raise TrainingError("the model's weights hold a NaN or an infinity; load or assign finite ones")
        raise TrainingError(f"the loss is not finite at step {step}: {cause}. The model keeps its last good weights")


def _numbers(rows: np.ndarray) -> np.ndarray:
    return np.arange(len(rows), dtype=np.int32)
