"""The few checks that an array needs once its shape is known to fit, for calls that last microseconds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from glassnet.graph.node import INT, Node
from glassnet.graph.primitive import READY


class Gate:
    """Stands before the first of `inputs`. What it turns away takes the long way, which converts it or says why."""

    def __init__(self, inputs: Sequence[Node], checks: Sequence[Node]) -> None:
        first = inputs[0]
        self.dtype, self.rank = np.dtype(first.dtype), first.ndim
        self.usable = all(check.inputs[0] is first for check in checks)
        self.tokens = min((check.attrs["count"] for check in checks), default=2**31) if first.dtype == INT else 0

    def fits(self, x: Any) -> bool:
        return self.usable and type(x) is np.ndarray and x.ndim == self.rank and self.admit(x) is not None

    def admit(self, x: np.ndarray) -> np.ndarray | None:
        """The array as a back end takes it."""
        dtype = self.dtype
        if self.tokens and (x.dtype.kind not in "iu" or x.item(x.argmin()) < 0 or x.item(x.argmax()) >= self.tokens):
            return None
        if x.dtype is dtype and x.flags.num & READY == READY:
            return x
        return x.astype(dtype, "C") if x.dtype.kind in "fiu" else None
