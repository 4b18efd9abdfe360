"""The loop over epochs: validation, early stopping, reports, and the state that lets a run go on."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from glassnet.errors import DataError, FormatError, GlassnetError
from glassnet.nn.define import whole
from glassnet.nn.schedules import cosine
from glassnet.training.feeding import Feed, head_names
from glassnet.training.fitting.checkpoint import Checkpoint, RunState, differing, network_checksum
from glassnet.training.fitting.epochs import Epochs
from glassnet.training.fitting.moments import MomentState
from glassnet.training.fitting.progress import Progress, progress_display
from glassnet.training.fitting.recording import Recording
from glassnet.training.fitting.stepper import Place, Stepper
from glassnet.training.inference.evaluation import tallies_of

if TYPE_CHECKING:
    from glassnet.training.model import Model

CHECKPOINT_SECONDS = 60.0  # within an epoch


class History(dict[str, list[float]]):
    """Each epoch's "loss" and "accuracy", and with validation its "val_loss" and "val_accuracy"."""

    best_epoch: int | None = None  # with validation: the index of the lowest "val_loss"


Callback = Callable[["Model", History], bool | None]


class Fit:
    def __init__(self, stepper: Stepper, source: Epochs, patience: int | None, callbacks: Sequence[Callback]) -> None:
        if patience is not None and whole(patience, "patience") and not source.held:
            raise GlassnetError("patience watches the validation loss, so it needs validation=, such as 0.1")
        self.callbacks = list(callbacks) if isinstance(callbacks, Iterable) else [callbacks]
        if not all(map(callable, self.callbacks)):
            raise GlassnetError(f"expected callbacks to be functions of (model, history), got {callbacks!r}")
        self.stepper, self.source, self.patience = stepper, source, patience
        self.model, self.optimizer, self.team = stepper.model, stepper.optimizer, stepper.team
        self.history = History()
        self.best: dict[str, np.ndarray] = {}
        self.first_step, self.first_rate = self.optimizer.steps, self._rate()
        self.recording: Recording | None = None

    def run(self, epochs: int, checkpoint: Checkpoint, record: bool | int, verbose: bool) -> History:
        model, stepper, steps = self.model, self.stepper, self.source.steps
        self.checkpoint, self.saved_at = checkpoint, time.monotonic()
        if checkpoint.path or self.team.size > 1:
            self._start_together(epochs)
        stepper.span = range(self.first_step, self.first_step + epochs * steps) if steps else None
        done = self.optimizer.steps - self.first_step
        if record:
            model.recording = self.recording = Recording(model, record, max(epochs * steps - done, 0))
            stepper.pause = self.recording.steps_to_next

        with progress_display(model, epochs, steps, verbose and not self.team.rank) as progress:
            progress.epoch, progress.done = self._epochs_done() + 1, done
            self.announce = verbose
            stop = False
            while not stop and self._epochs_done() < epochs and not self._out_of_patience():
                with self._saved_if_interrupted():
                    scores = self._epoch(progress)
                self._end_epoch(scores)
                with self._saved_if_interrupted():
                    progress.end_epoch(self.history)
                    stop = self._call_back()
                    self._save()
        if stepper.undo:
            stepper.check_weights(self.source.feed.samples)
        model.params.update(self.best)
        if self.recording:
            self.recording.finish()
        return self.history

    def _epoch(self, progress: Progress) -> dict[str, float]:
        """Train to the end of the epoch, and give its scores."""
        for losses in self.source.epoch():
            if self.announce:
                progress.write(f"training on {self.stepper.device()}")
                self.announce = False
            progress.advance(losses)
            if self.recording:
                self.recording.advance(losses)
            if self.checkpoint.path and self.team.share(time.monotonic() - self.saved_at > CHECKPOINT_SECONDS)[0]:
                self._save()
        if self.team.size > 1:  # each rank has tracked the running statistics of its own rows
            params = self.model.params
            params.update(self.team.share({name: params[name] for name in self.model.statistics})[0])
        return self._scores(self.source.feed, self.stepper.tallies) | self._validate()

    def _call_back(self) -> bool:
        """Whether a callback on any rank asks to stop."""
        answers = [callback(self.model, self.history) for callback in self.callbacks]
        if self.callbacks:
            self.stepper.checked(self.source.feed).samples.forget()
        if not self.team.alone:
            self._agree(self._changeable())
        return any(self.team.share(any(answer is True or answer is np.True_ for answer in answers)))

    def _scores(self, feed: Feed, tallies: Sequence[np.ndarray]) -> dict[str, float]:
        return feed.objective.scores(np.hstack(tallies), feed.tasks, head_names(self.model, feed.objective))

    def _validate(self) -> dict[str, float]:
        if not self.source.held:
            return {}
        feed, rows = self.source.held
        part = self.team.part(len(rows))
        of_ranks = self.team.share(tallies_of(self.model, feed, rows[part], part.start))
        scores = self._scores(feed, [call for calls in of_ranks for call in calls])
        if not np.isfinite(scores["loss"]):
            self.stepper.check_weights(self.source.feed.samples)
            if bad_data := feed.samples.find_non_finite():
                raise DataError(f"the validation loss is not finite: {bad_data}; remove or fill it")
        return {f"val_{key}": value for key, value in scores.items()}

    def _end_epoch(self, scores: dict[str, float]) -> None:
        history = self.history
        lowest = np.inf if history.best_epoch is None else history["val_loss"][history.best_epoch]
        if scores.get("val_loss", np.inf) < lowest:
            history.best_epoch, self.best = self._epochs_done(), dict(self.model.params) if self.patience else {}
        for key, value in scores.items():
            history.setdefault(key, []).append(value)
        self.model.epochs += 1
        self.stepper.place, self.stepper.tallies = Place(), []
        if self.recording:
            self.recording.end_epoch(scores)

    def _epochs_done(self) -> int:
        return len(self.history.get("loss", ()))

    def _out_of_patience(self) -> bool:
        return self.patience is not None and self._epochs_done() - 1 - (self.history.best_epoch or 0) >= self.patience

    def _start_together(self, epochs: int) -> None:
        """Every rank takes up the checkpoint's state, or else the first rank's."""
        model, team = self.model, self.team
        self.settings = self.source.settings() | {
            "the network's checksum": network_checksum(model),
            **self._changeable(),
            "seed": model.engine.seed,
            "window": self.stepper.window,
            "patience": self.patience,
        }
        self._agree(self.settings | {"checkpoint": bool(self.checkpoint.path), "epochs": epochs})
        state = team.first(None if team.rank else self.checkpoint.read(model, self.settings) or self._state())
        assert state
        try:
            self._take_up(state)
        except (LookupError, TypeError, ValueError) as error:
            raise FormatError(f"{self.checkpoint.path} is damaged ({type(error).__name__}: {error})") from None

    def _changeable(self) -> dict[str, Any]:
        """The settings that a callback may change."""
        kind = " ".join(getattr(part, "__name__", str(part)) for part in self.optimizer.kind)
        return {"the frozen weights": sorted(self.model.frozen), "the optimiser": kind}

    def _agree(self, settings: dict[str, Any]) -> None:
        """Ranks that differed would wait for each other for ever, or end with different weights."""
        lr = self.optimizer.lr
        first, *others = self.team.share(
            settings | {"the learning rate": lr if isinstance(lr, cosine) else self._rate()}
        )
        for other in others:
            if difference := differing(first, other):
                raise GlassnetError(f"every rank must make the same call, with all the data: {difference}")

    def _save(self) -> None:
        if self.checkpoint.path:
            self.stepper.check_weights(self.source.feed.samples)
            if not self.team.rank:
                self.checkpoint.write(self.model, self._state())
            self.saved_at = time.monotonic()

    @contextlib.contextmanager
    def _saved_if_interrupted(self) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            if self.stepper.undo and (self.team.size == 1 or self.team.failed):  # else ranks are at different places
                self._save()
            raise

    def _rate(self) -> float | None:
        return None if callable(self.optimizer.lr) else float(self.optimizer.lr)

    def _state(self) -> RunState:
        model, place, tallies = self.model, self.stepper.place, self.stepper.tallies
        model.moments.hand_to(self.optimizer)  # a callback may have used another
        moments = model.moments.state()
        notes = {
            "settings": self.settings,
            "counters": [model.steps, model.epochs, self.optimizer.steps, self.first_step, moments.age, *place[:2]],
            "latest": self._changeable(),
            "options": self.optimizer.options,
            "missed": moments.missed,
            "rates": [self.first_rate, self._rate()],
            "history": self.history,
            "best_epoch": self.history.best_epoch,
        }
        arrays = {
            "weights": dict(model.params),
            "moments": moments.arrays,
            "best": self.best,
            "states": {str(number): np.array(state, order="C") for number, state in enumerate(place.states)},
            "tallies": {"all": np.hstack(tallies)} if tallies else {},
        }
        return RunState(notes, arrays)

    def _take_up(self, state: RunState) -> None:
        model, optimizer, (notes, arrays) = self.model, self.optimizer, state
        steps, epochs, optimizer_steps, first_step, age, batches, start = (whole(n, "n", 0) for n in notes["counters"])
        missed = {name: whole(count, "n", 0) for name, count in dict(notes.get("missed", {})).items()}
        history = History({key: list(map(float, values)) for key, values in dict(notes["history"]).items()})
        history.best_epoch = (
            None if notes["best_epoch"] is None else range(len(history["val_loss"]))[notes["best_epoch"]]
        )
        states = [arrays["states"][str(number)] for number in range(len(arrays["states"]))]
        like_weights = [*arrays["best"].items(), *((key.rpartition(".")[0], x) for key, x in arrays["moments"].items())]
        if any(x.shape != model.params[name].shape for name, x in like_weights):
            raise ValueError("its arrays do not fit the weights")
        tallies = list(arrays["tallies"].values())
        if [x.ndim for x in tallies] != [2] * bool(batches or start):
            raise ValueError("its losses do not fit its place in the epoch")

        self.settings, options = notes["settings"], dict(notes.get("options", optimizer.options))
        for name in optimizer.option_names:
            setattr(optimizer, name, options[name])
        model.frozen = set(notes.get("latest", self.settings)["the frozen weights"]) & set(model.params)
        model.params.update({name: arrays["weights"][name] for name in model.params})
        model.moments.restore(MomentState(arrays["moments"], age, missed))
        model.steps, model.epochs, optimizer.steps, self.first_step = steps, epochs, optimizer_steps, first_step
        first_rate, rate = notes["rates"]
        if first_rate == self.first_rate and None not in (first_rate, rate):
            optimizer.lr = float(rate)  # as a callback left it
        self.history, self.best = history, arrays["best"]
        self.stepper.place, self.stepper.tallies = Place(batches, start, states), tallies
