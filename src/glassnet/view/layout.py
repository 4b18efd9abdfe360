"""Where each value of a frame lies in its picture."""

import math
from dataclasses import dataclass

import numpy as np

from glassnet.errors import ShapeError

LONGEST_ROW = 32  # longer vectors wrap


@dataclass(frozen=True)
class Layout:
    """A grid of tiles, one cell apart.

    The cell at (tile, y, x) shows the frame's flat element `(tile * height + y) * width + x`. In colour,
    its channels are the elements `cell * cell_stride + channel * channel_stride`.
    """

    height: int
    width: int
    tiles: int = 1
    columns: int = 1
    channels: int = 1
    cell_stride: int = 1
    channel_stride: int = 0

    @property
    def picture_shape(self) -> tuple[int, int]:
        rows = math.ceil(self.tiles / self.columns)
        return rows * (self.height + 1) - 1, self.columns * (self.width + 1) - 1

    def position(self, element: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The picture's row and column for flat elements of a frame."""
        cell = element // self.cell_stride % (self.tiles * self.height * self.width)
        tile, y, x = np.unravel_index(cell, (self.tiles, self.height, self.width))
        return tile // self.columns * (self.height + 1) + y, tile % self.columns * (self.width + 1) + x


def lay_out(shape: tuple[int, ...], columns: int | None = None, rgb: bool = False) -> Layout:
    """The layout for frames of this shape.

    >>> lay_out((16, 14, 14)).picture_shape
    (59, 59)
    """
    if rgb:
        return _colour_image(shape)
    if len(shape) > 2:
        shape = tuple(size for size in shape if size > 1)
    if len(shape) < 2:
        count = math.prod(shape)
        width = min(count, columns or (count if count <= LONGEST_ROW else _even_columns(count, 2 * count)))
        return Layout(math.ceil(count / width), width)
    *stack, height, width = shape
    tiles = math.prod(stack)
    # A stack of kernels, (out, in, height, width), keeps one row for each output.
    columns = columns or (stack[-1] if len(stack) > 1 else _even_columns(tiles, tiles * height / width))
    return Layout(height, width, tiles, min(columns, tiles))


def colour_axis(shape: tuple[int, ...]) -> int | None:
    """The axis that could hold red, green, blue and perhaps alpha."""
    if len(shape) != 3:
        return None
    return min((axis for axis in (0, 2) if shape[axis] in (3, 4)), key=shape.__getitem__, default=None)


def _colour_image(shape: tuple[int, ...]) -> Layout:
    axis = colour_axis(shape)
    if axis is None:
        raise ShapeError(
            f"rgb=True needs frames of 3 or 4 channels, such as (3, height, width) or (height, width, 3), "
            f"but they are {shape}. If the array is a single image, pass frame_axis=None."
        )
    if axis == 0:
        return Layout(shape[1], shape[2], channels=shape[0], channel_stride=shape[1] * shape[2])
    return Layout(shape[0], shape[1], channels=shape[2], cell_stride=shape[2], channel_stride=1)


def _even_columns(count: int, area: float) -> int:
    """About the square root of `area`, moved up to a divisor of `count` if one is near."""
    least = math.ceil(math.sqrt(area))
    return next((columns for columns in range(least, 2 * least) if count % columns == 0), least)
