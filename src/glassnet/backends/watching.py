"""Refusing an index out of range that a program computes as it runs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from glassnet.backends.array import check_indices
from glassnet.errors import DataError
from glassnet.graph.node import Node

if TYPE_CHECKING:
    from glassnet.backends import Executable


class Watching:
    """An executable whose last outputs are the extremes of the indices under each of `checks`."""

    def __init__(self, executable: "Executable", checks: Sequence[Node]) -> None:
        self.executable, self.checks, self.snapshot = executable, checks, executable.snapshot
        self.call_seconds = executable.call_seconds

    def run(
        self, arrays: tuple[np.ndarray, ...], rows: int = 1, time: int = 1, into: Sequence[np.ndarray] = ()
    ) -> Sequence[np.ndarray]:
        outputs = self.executable.run(arrays, rows, time, into)
        own = len(outputs) - 2 * len(self.checks)
        for check, above, below in zip(self.checks, outputs[own::2], outputs[own + 1 :: 2]):
            extremes = np.array([above.max(initial=0), -1 - below.max(initial=-1)], np.int32)
            if extremes[1] == -(2**31):  # which is what casting such a number gives
                raise DataError(
                    f"a {check.attrs['noun']} was computed from a NaN or a huge number; "
                    "check the data, or in training lower the learning rate"
                )
            check_indices(extremes, **check.attrs)
        return outputs[:own]
