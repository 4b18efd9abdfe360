"""A figure as an anywidget, whose frame Python can read and set."""

import anywidget
import traitlets

from glassnet.view import page


class Widget(anywidget.AnyWidget):
    _esm = page.bundle("widget")

    frame = traitlets.Int(0).tag(sync=True)
    packed = traitlets.Unicode().tag(sync=True)
    channel = traitlets.Unicode().tag(sync=True)
