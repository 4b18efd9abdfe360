"""Reading a panel as a user does: by pointing at it, and by its colours."""

import numpy as np


def section(page, title):
    return page.get_by_role("region", name=title, exact=True)


def panel(scope, label):
    return scope.locator(f'.panel:has(> figcaption:text-is("{label}"))')


def point_at(panel, row, column):
    """Move the mouse to a cell of the picture, and return the text that appears."""
    canvas = panel.locator("canvas")
    rows, columns = (int(canvas.get_attribute(side)) for side in ("height", "width"))
    canvas.evaluate("canvas => canvas.scrollIntoView({block: 'center'})")
    box = canvas.bounding_box()
    x, y = box["x"] + (column + 0.5) / columns * box["width"], box["y"] + (row + 0.5) / rows * box["height"]
    panel.page.mouse.move(x, y)
    return panel.locator(".readout").inner_text()


def read(panel, row, column):
    """The index and the value shown for a cell."""
    index, value = point_at(panel, row, column).split(" = ")
    return tuple(int(at) for at in index.strip("[]").split(", ")), float(value)


def pixels(panel):
    height, data = panel.locator("canvas").evaluate(
        "c => [c.height, Array.from(c.getContext('2d').getImageData(0, 0, c.width, c.height).data)]"
    )
    return np.array(data).reshape(height, -1, 4)


def outlined(path):
    """The cells that an SVG path spans, as (row, column, height, width)."""
    box = path.evaluate("path => { const { x, y, width, height } = path.getBBox(); return [y, x, height, width] }")
    return tuple(round(side) for side in box)
