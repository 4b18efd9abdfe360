"""The record of one `fit`, which the report replays: every loss, and a few snapshots of the weights."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from glassnet.nn.define import whole

if TYPE_CHECKING:
    from glassnet.training.model import Model

DEFAULT_SNAPSHOTS = 16


class Recording:
    """Steps count from the start of the fit. Snapshots lie closer at first, when the weights change fastest."""

    def __init__(self, model: Model, limit: bool | int, total_steps: int) -> None:
        self.params = model.params
        self.limit = DEFAULT_SNAPSHOTS if limit is True else whole(limit, "record", 2)
        shares = np.linspace(0, 1, self.limit)[1:-1]
        due = np.ceil(shares**2 * total_steps) if total_steps else 2.0 ** np.arange(min(self.limit - 2, 40))
        self.due = sorted(set(due.astype(int).tolist()))
        self.step = 0
        self.snapshots: list[tuple[int, dict[str, np.ndarray]]] = [(0, dict(self.params))]
        self.epochs: list[tuple[int, dict[str, float]]] = []  # the step at which each ended, and its scores
        self._losses: list[np.ndarray] = []

    @property
    def losses(self) -> np.ndarray:
        """Every step's training loss."""
        return np.concatenate([np.empty(0, np.float32), *self._losses])

    def steps_to_next(self) -> int:
        return self.due[0] - self.step if self.due else 2**31

    def advance(self, losses: np.ndarray) -> None:
        self._losses.append(losses)
        self.step += len(losses)
        if self.steps_to_next() <= 0:
            self.due = [step for step in self.due if step > self.step]
            self.snapshots.append((self.step, dict(self.params)))

    def end_epoch(self, scores: dict[str, float]) -> None:
        self.epochs.append((self.step, scores))

    def finish(self) -> None:
        self.snapshots = [
            *(kept for kept in self.snapshots if kept[0] < self.step),
            (self.step, dict(self.params)),
        ]
