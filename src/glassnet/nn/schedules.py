"""Learning-rate schedules. Any function from the number of the step, counted from 0, to a rate is one too."""

from dataclasses import dataclass

import numpy as np

from glassnet.errors import GlassnetError
from glassnet.nn.define import whole, within


@dataclass(frozen=True)
class cosine:
    """Rises to `peak` over `warmup` steps, then falls along half a cosine to `end`.

    It lasts `steps`, or without them as long as the call of `fit` that uses it.

    >>> float(cosine(0.1, steps=100)(50))
    0.05
    """

    peak: float
    steps: int | None = None
    warmup: int = 0
    end: float = 0.0

    def __post_init__(self) -> None:
        within(self.peak, "peak")
        within(self.end, "end")
        whole(self.warmup, "warmup", 0)
        whole(1 if self.steps is None else self.steps, "steps")

    def __call__(self, step: int | np.ndarray) -> np.ndarray:
        if self.steps is None:
            raise GlassnetError(
                "this cosine lasts as long as a call of fit whose batches can be counted, and has no rate elsewhere; "
                "give it steps=, or pass another optimizer"
            )
        progress = np.clip((step - self.warmup) / max(self.steps - self.warmup, 1), 0, 1)
        falling = self.end + (self.peak - self.end) * (1 + np.cos(np.pi * progress)) / 2
        return np.where(step < self.warmup, self.peak * (step + 1) / (self.warmup + 1), falling)
