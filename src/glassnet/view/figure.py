"""`show`: arrays side by side, stepped through their frames by one slider."""

import os
import uuid
from collections.abc import Mapping, Sequence
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np

from glassnet.errors import GlassnetError
from glassnet.files import write_atomically
from glassnet.view import page
from glassnet.view.colours import ValueRange
from glassnet.view.panel import FIGURE_VALUES, Panel, Style, make_panel

if TYPE_CHECKING:
    from glassnet.view.widget import Widget

MOST_PANELS = 256

T = TypeVar("T")
PerPanel: TypeAlias = T | list[T]


class Figure:
    """What `show` returns. A notebook displays it, and `save` writes it to a file."""

    def __init__(self, panels: list[Panel], title: str, frame_label: str) -> None:
        self.panels, self.title, self.frame_label = panels, title, frame_label
        points = [len(marker.elements) for panel in panels for marker in panel.markers]
        self.frame_count = max([len(panel.frames) for panel in panels] + points)
        self._frame = 0
        self._channel = uuid.uuid4().hex

    @property
    def frame(self) -> int:
        """The frame on display. With the `notebook` extra it follows the slider, and moves it."""
        return self._frame

    @frame.setter
    def frame(self, frame: int) -> None:
        if frame not in range(self.frame_count):
            raise GlassnetError(f"frame must be from 0 to {self.frame_count - 1}, not {frame!r}.")
        self._frame = int(frame)
        if "widget" in vars(self):
            self.widget.frame = self._frame

    @cached_property
    def widget(self) -> "Widget":
        """The figure as an anywidget with a `frame` trait. It needs the `notebook` extra."""
        from glassnet.view.widget import Widget

        packed = page.encode("figure", self._spec(self._channel))
        widget = Widget(packed=packed, channel=self._channel, frame=self._frame)
        widget.observe(lambda change: setattr(self, "frame", change["new"]), "frame")
        return widget

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write one offline `.html` file, or the current frame as a `.png`."""
        path = Path(path)
        match path.suffix.lower():
            case ".html" | ".htm":
                content = page.document("figure", self.title or "glassnet", self._spec())
            case ".png":
                from glassnet.view.png import draw_png

                content = draw_png(self.panels, self.title, self._frame)
            case _:
                raise GlassnetError(f"A figure is saved as .html or .png, not as {path.name!r}.")
        write_atomically(path, content)
        return path

    def _repr_html_(self) -> str:
        # A widget's own output dies with its kernel. So the output is plain HTML, which a saved notebook
        # keeps, and the widget stays out of sight and passes the frame to and fro on a channel.
        channel = self.widget.channel if find_spec("anywidget") else ""
        return page.fragment("figure", self._spec(channel))

    def __repr__(self) -> str:
        return f"<Figure of {len(self.panels)} panel(s) and {self.frame_count} frame(s)>"

    def _spec(self, channel: str = "") -> dict[str, Any]:
        return {
            "title": self.title,
            "frameLabel": self.frame_label,
            "frameCount": self.frame_count,
            "frame": self._frame,
            "channel": channel,
            "panels": [panel.spec() for panel in self.panels],
        }


def show(
    arrays: Any,
    *,
    title: str = "",
    labels: PerPanel[str] | None = None,
    frame_label: str = "Frame",
    size: PerPanel[int | None] = None,
    cmap: PerPanel[str | None] = None,
    value_range: PerPanel[ValueRange] = None,
    legend: PerPanel[bool] = True,
    stats: PerPanel[bool] = True,
    frame_axis: PerPanel[int | None] = 0,
    columns: PerPanel[int | None] = None,
    rgb: PerPanel[bool | None] = None,
    markers: Mapping[str, Any] | Sequence[Mapping[str, Any]] = (),
) -> Figure:
    """Draw an array, a list of arrays, or a dict of them by label, as panels side by side.

    An option from `labels` to `rgb` takes one value for all panels, or a list with one for each.

    size: the picture's longer side in pixels, rounded down so that cells are equal.
    cmap: a colour map's name. Signed data gets a diverging map, centred on zero.
    value_range: `(low, high)`, or "frame" to scale each frame alone. By default it spans all frames.
    legend, stats: whether to show the colour bar, and the line of shape, minimum and maximum.
    frame_axis: the axis that the slider steps along, or None to show the whole array at once.
    columns: tiles in each row of a grid, or values in each row of a wrapped vector.
    rgb: whether 3 or 4 channels make one colour image. By default they do if they look like one.
    markers: dicts with "points", one index into the panel's frame for each frame, and optionally "panel",
        "color", "width", "shape" ("box" or "circle") and "faded" (also show the other frames' points).

    >>> show([np.zeros((30, 1, 28, 28)), np.arange(30)], labels=["Image", "Label"])
    <Figure of 2 panel(s) and 30 frame(s)>
    """
    names, arrays = (list(arrays), list(arrays.values())) if isinstance(arrays, Mapping) else ("", arrays)
    if not (isinstance(arrays, list | tuple) and (names or any(hasattr(item, "shape") for item in arrays))):
        arrays = [arrays]  # one array, or nested lists of numbers
    if len(arrays) > MOST_PANELS:
        raise GlassnetError(
            f"show takes up to {MOST_PANELS} panels, but got {len(arrays):,}. "
            "To step through the arrays as frames, pass np.stack(arrays)."
        )
    if isinstance(value_range, list) and all(isinstance(end, int | float) for end in value_range):
        value_range = tuple(value_range)  # type: ignore[assignment]
    options = {
        "labels": names if labels is None else labels,
        "size": size,
        "cmap": cmap,
        "value_range": value_range,
        "legend": legend,
        "stats": stats,
        "frame_axis": frame_axis,
        "columns": columns,
        "rgb": rgb,
    }
    rows = zip(*(_for_each_panel(name, value, len(arrays)) for name, value in options.items()))
    styles = [Style(str(label), *rest) for label, *rest in rows]
    panels = [make_panel(array, style, FIGURE_VALUES // len(arrays)) for array, style in zip(arrays, styles)]
    for marker in [markers] if isinstance(markers, Mapping) else markers:
        _add_marker(panels, dict(marker))
    return Figure(panels, str(title), str(frame_label))


def _for_each_panel(name: str, value: Any, count: int) -> list[Any]:
    if not isinstance(value, list if name == "value_range" else list | tuple):
        return [value] * count
    if len(value) != count:
        raise GlassnetError(f"{name} needs one value, or one for each of {count} panels, but has {len(value)}.")
    return list(value)


def _add_marker(panels: list[Panel], marker: dict[str, Any]) -> None:
    for index in np.ravel(marker.pop("panel", 0)).tolist():
        if index not in range(len(panels)):
            raise GlassnetError(f"A marker's panel must be from 0 to {len(panels) - 1}, not {index!r}.")
        panels[index].mark(marker)
