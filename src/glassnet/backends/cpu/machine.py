"""What the planner knows of the hardware, and how threads share an axis."""

import itertools
from typing import Any, NamedTuple

from glassnet.backends.cpu.expressions import Axis
from glassnet.backends.work import power_of_two

# Sizes that most cores of the last ten years have room for. Plans are not sensitive to them.
LINE = 64
NEAR_CACHE = 32 * 1024
OWN_CACHE = 512 * 1024
FLOAT_BYTES = 4


def ceiling(whole: int, part: int) -> int:
    """The quotient, rounded up."""
    return -(-whole // part)


def rounded_up(size: int, unit: int) -> int:
    return ceiling(size, unit) * unit


class Machine(NamedTuple):
    lanes: int  # floats in a vector
    registers: int
    parts: int = 1  # shares of each stage, one for each thread

    def width(self, size: int) -> int:
        """The lanes of the vectors that run along an axis of this size."""
        return min(self.lanes, power_of_two(size))

    def vectors(self, size: int) -> int:
        return ceiling(size, self.lanes)

    def granule(self, axis: Axis) -> int:
        """Shares are whole vectors, where there are enough. They depend on the size alone, so that kernels agree."""
        return self.lanes if isinstance(axis.size, int) and axis.size >= self.lanes * self.parts else 1

    def boundary(self, axis: Axis, size: Any, part: Any) -> Any:
        """Where a share starts. The last may end past `size`, within a vector. Takes numbers or emitted code."""
        granule = self.granule(axis)
        return ((size + granule - 1) // granule * part + self.parts - 1) // self.parts * granule

    def shares(self, axis: Axis) -> list[int]:
        ends = [min(self.boundary(axis, axis.room, part), axis.room) for part in range(self.parts + 1)]
        return [end - start for start, end in itertools.pairwise(ends)]
