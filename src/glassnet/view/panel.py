"""One array, made ready to draw: its frames, layout, colours and markers."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from glassnet.errors import DataError, GlassnetError, ShapeError
from glassnet.view import colours
from glassnet.view.layout import Layout, colour_axis, lay_out

MOST_VALUES = 250_000_000  # in an array that is accepted at all
FIGURE_VALUES = 4_000_000  # sent to the page for one figure
FRAME_VALUES = 1_100_000  # in one frame
MOST_FRAMES = 10_000
LONGEST_SIDE = 8192  # of a picture, in cells: browsers refuse much larger canvases


@dataclass(frozen=True)
class Style:
    """The options of `show` that apply to a panel."""

    label: str = ""
    size: int | None = None
    cmap: str | None = None
    value_range: colours.ValueRange = None
    legend: bool = True
    stats: bool = True
    frame_axis: int | None = 0
    columns: int | None = None
    rgb: bool | None = None

    def __post_init__(self) -> None:
        for name, value in (("size", self.size), ("columns", self.columns)):
            if value is not None and not (isinstance(value, int | np.integer) and 0 < value <= LONGEST_SIDE):
                raise GlassnetError(f"{name} must be a whole number from 1 to {LONGEST_SIDE}, not {value!r}.")
        match self.value_range:
            case None | "frame":
                pass
            case (low, high) if -math.inf < float(low) < float(high) < math.inf:
                pass
            case other:
                raise GlassnetError(f"value_range must be (low, high) with low < high, or 'frame', not {other!r}.")


@dataclass
class Marker:
    """An outline round one element in each frame."""

    elements: list[int]
    color: str
    width: float
    shape: str
    faded: bool


@dataclass
class Panel:
    """Frames along axis 0, of which every `steps[axis]`-th value of the whole `shape` is kept."""

    frames: np.ndarray
    shape: tuple[int, ...]
    steps: tuple[int, ...]
    layout: Layout
    style: Style
    cmap: str
    value_range: tuple[float, float] | None  # None: each frame has its own
    note: str
    markers: list[Marker] = field(default_factory=list)

    @property
    def cell_pixels(self) -> float:
        """The side of a cell on the screen: a whole number where cells fit, so that all are alike."""
        longest = max(self.layout.picture_shape)
        if self.style.size:
            return self.style.size // longest or self.style.size / longest
        wanted = 56 if longest == 1 else min(32, (280 if longest > 32 else 200) / longest)
        if self.layout.picture_shape[0] == 1:
            wanted = max(wanted, min(14, 450 // longest))
        return max(round(wanted), 4 if longest <= 140 else 2 if longest <= 400 else 1)

    def mark(self, options: Mapping[str, Any]) -> None:
        """Add a marker, as `show` describes them."""
        defaults = {"points": None, "color": "magenta", "width": 2, "shape": "box", "faded": False}
        given = {**defaults, **options}
        if given.keys() != defaults.keys() or given["points"] is None or given["shape"] not in ("box", "circle"):
            raise GlassnetError(
                "A marker needs 'points', and may have 'panel', 'color', 'width', 'faded' and 'shape' "
                f"('box' or 'circle'). This one has {sorted(options)}, with the shape {given['shape']!r}."
            )
        colour = colours.hex_colour(given["color"])
        elements = self._elements(given["points"])
        self.markers.append(Marker(elements, colour, float(given["width"]), given["shape"], bool(given["faded"])))

    def _elements(self, points: Any) -> list[int]:
        try:
            indices = np.asarray(points)[:MOST_FRAMES]
            indices = indices.reshape(len(indices), -1)
            np.ravel_multi_index(tuple(indices.T), self.shape)
        except (ValueError, TypeError, IndexError):
            raise ShapeError(
                f"A marker needs one point a frame, each an index into the frame's shape {self.shape}, "
                f"but its points are {points!r:.80}. Hover over the panel to see its indices."
            ) from None
        return np.ravel_multi_index(tuple((indices // self.steps).T), self.frames.shape[1:]).tolist()

    def spec(self) -> dict[str, Any]:
        """What js/panel.js draws."""
        table, centred = colours.colour_map(self.cmap)
        return {
            "label": self.style.label,
            "frames": self.frames,
            "shape": self.shape,
            "steps": self.steps,
            "layout": asdict(self.layout),
            "cellPixels": self.cell_pixels,
            "scale": {
                "table": table,
                "centred": centred,
                "range": self.value_range,
                "notFinite": colours.NOT_FINITE,
            },
            "legend": bool(self.style.legend),
            "stats": bool(self.style.stats),
            "note": self.note,
            "markers": [asdict(marker) for marker in self.markers],
        }


def make_panel(array: ArrayLike, style: Style, budget: int = FIGURE_VALUES, keep_frames: bool = False) -> Panel:
    """A panel of at most `budget` values. Later frames go first, unless `keep_frames`; then detail."""
    whole = _frames_first(_numbers(array), style.frame_axis)
    shape = whole.shape[1:]
    rgb = _looks_like_colour(whole) if style.rgb is None else style.rgb
    frame_budget = max(4, min(FRAME_VALUES, budget // len(whole) if keep_frames else budget))
    steps = _steps(shape, frame_budget, style.columns, rgb)
    frames = whole[(slice(None), *(slice(None, None, step) for step in steps))]
    if not keep_frames:
        frames = frames[: max(1, min(MOST_FRAMES, budget // frames[0].size))]
    note = _reduction_note(whole, frames, steps)
    frames = _as_browser_type(frames)

    signed = not rgb and colours.finite_range(frames)[0] < 0
    grey = rgb or whole.dtype == np.uint8 or (len(shape) == 3 and 1 in (shape[0], shape[2]))
    cmap = style.cmap or (colours.SIGNED if signed else colours.GREY if grey else colours.UNSIGNED)
    value_range: tuple[float, float] | None
    if style.value_range == "frame":
        value_range = None
    elif style.value_range:
        value_range = (float(style.value_range[0]), float(style.value_range[1]))
    elif rgb and _in_colour_range(frames):
        value_range = (0, 255 if frames.dtype == np.uint8 else 1)
    else:
        value_range = colours.finite_range(frames, centred=colours.colour_map(cmap)[1])
    layout = lay_out(frames.shape[1:], style.columns, rgb)
    return Panel(frames, shape, steps, layout, style, cmap, value_range, note)


def _numbers(array: ArrayLike) -> np.ndarray:
    try:
        values = np.asarray(array)
    except ValueError:
        raise DataError("show needs rectangular arrays, but the rows of one differ in length.") from None
    if values.dtype.kind not in "biuf":
        raise DataError(
            f"show needs arrays of real numbers, but got {type(array).__name__} of {values.dtype}. "
            "To see the nodes of a model, use model.inspect."
        )
    if not 0 < values.size <= MOST_VALUES:
        raise DataError(
            f"show takes from 1 to {MOST_VALUES:,} values in an array, but got the shape {values.shape}. "
            "Pass a slice of that size."
        )
    return values


def _frames_first(values: np.ndarray, axis: int | None) -> np.ndarray:
    if axis is None or values.ndim == 0:
        return values[None]
    if axis not in range(-values.ndim, values.ndim):
        raise ShapeError(f"frame_axis must be None or an axis of the shape {values.shape}, not {axis!r}.")
    return np.moveaxis(values, axis, 0)


def _in_colour_range(frames: np.ndarray) -> bool:
    return frames.dtype == np.uint8 or not ((frames < 0).any() or (frames > 1).any())


def _looks_like_colour(frames: np.ndarray) -> bool:
    shape = frames.shape[1:]
    axis = colour_axis(shape)
    if axis is None or sorted(shape)[1] <= 4:
        return False
    four_feature_maps = axis == 0 and shape[0] == 4 and frames.dtype != np.uint8
    return not four_feature_maps and _in_colour_range(frames)


def _steps(shape: tuple[int, ...], budget: int, columns: int | None, rgb: bool) -> tuple[int, ...]:
    """Thin the longest axis until a frame fits both the budget and a canvas."""
    steps = [1] * len(shape)
    while True:
        kept = tuple(math.ceil(size / step) for size, step in zip(shape, steps))
        fits = math.prod(kept) <= budget or (rgb and max(kept) <= 8)
        if fits and max(lay_out(kept, columns, rgb).picture_shape) <= LONGEST_SIDE:
            return tuple(steps)
        longest = kept.index(max(kept))
        steps[longest] += 1 + steps[longest] // 8


def _reduction_note(whole: np.ndarray, kept: np.ndarray, steps: tuple[int, ...]) -> str:
    if kept.size == whole.size:
        return ""
    parts = [f"the first {len(kept):,} of {len(whole):,} frames"] if len(kept) < len(whole) else []
    parts += [f"1 in {step} along axis {axis}" for axis, step in enumerate(steps) if step > 1]
    hidden = int(np.isfinite(kept).sum()) - kept.size + whole.size - int(np.isfinite(whole).sum())
    return f"Reduced to {', '.join(parts)}." + (f" {hidden:,} left out are NaN or infinite." if hidden else "")


def _as_browser_type(frames: np.ndarray) -> np.ndarray:
    """A copy in a type that has a JavaScript typed array, and that loses nothing."""
    if frames.dtype.kind == "f":
        return frames.astype(np.float32 if frames.itemsize <= 4 else np.float64, order="C")
    if frames.dtype in (np.bool_, np.uint8):
        return frames.astype(np.uint8, order="C")
    if max(-int(frames.min()), int(frames.max())) > 2**53:
        raise DataError("show keeps integers exact up to 2**53, but got larger ones. Use .astype(float).")
    return frames.astype(np.float64, order="C")
