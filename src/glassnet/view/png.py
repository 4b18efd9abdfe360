"""One frame of a figure as a PNG picture, for places where no script runs."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from glassnet.view import colours
from glassnet.view.panel import Panel

ROW_WIDTH, MARGIN, LINE, LEGEND_WIDTH = 1200, 16, 18, 120


def draw_png(panels: list[Panel], title: str, frame: int) -> bytes:
    cards = [_card(panel, frame) for panel in panels]
    placed = [(_text(title, 17), MARGIN, MARGIN)] if title else []
    x, y = MARGIN, MARGIN + (2 * LINE if title else 0)
    for card in cards:
        if x > MARGIN and x + card.width > ROW_WIDTH:
            x, y = MARGIN, max(top + part.height for part, _, top in placed) + MARGIN
        placed.append((card, x, y))
        x += card.width + MARGIN
    file = io.BytesIO()
    _compose(placed, MARGIN).save(file, "png")
    return file.getvalue()


def _card(panel: Panel, frame: int) -> Image.Image:
    """A panel's label, picture, legend and statistics, one above another."""
    values = panel.frames[min(frame, len(panel.frames) - 1)].ravel()
    table, centred = colours.colour_map(panel.cmap)
    low, high = panel.value_range or colours.finite_range(values, centred)
    parts = [_text(panel.style.label), _marked(_picture(panel, values, low, high), panel, frame)]
    if panel.style.legend and panel.layout.channels == 1:
        bar = table[None] if low < high else table[None, 128:129]
        parts.append(Image.fromarray(bar).resize((LEGEND_WIDTH, 8)))
        parts.append(_text(f"{low:.4g} to {high:.4g}" if low < high else f"{low:.7g}"))
    if panel.style.stats:
        parts.append(_text("{}  min {:.4g}  max {:.4g}".format(panel.shape, *colours.finite_range(values))))
    counts = {"NaN": np.isnan(values).sum(), "infinite": np.isinf(values).sum()}
    parts += [_text(f"{count} {kind}") for kind, count in counts.items() if count]
    if panel.note:
        parts.append(_text(panel.note))
    tops = np.cumsum([0] + [part.height + 4 for part in parts])
    return _compose([(part, 0, int(top)) for part, top in zip(parts, tops)])


def _picture(panel: Panel, values: np.ndarray, low: float, high: float) -> Image.Image:
    layout = panel.layout
    first = np.arange(values.size // layout.channels) * layout.cell_stride
    cells = values[first[:, None] + np.arange(layout.channels) * layout.channel_stride].astype(float)
    # Halved, because the width of a range can overflow where its ends do not.
    share = (cells / 2 - low / 2) / (high / 2 - low / 2) if low < high else np.full_like(cells, 0.5)
    levels = np.floor(np.nan_to_num(share).clip(0, 1) * 255 + 0.5).astype(np.uint8)
    rgba = np.full((len(cells), 4), 255, np.uint8)
    rgba[:, : max(3, layout.channels)] = (
        levels if layout.channels > 1 else colours.colour_map(panel.cmap)[0][levels[:, 0]]
    )
    for kind, found in (("inf", np.isposinf), ("-inf", np.isneginf), ("nan", np.isnan)):
        rgba[found(cells).any(axis=1)] = (*colours.NOT_FINITE[kind], 255)
    pixels = np.zeros((*layout.picture_shape, 4), np.uint8)
    pixels[layout.position(first)] = rgba
    height, width = (max(1, round(side * panel.cell_pixels)) for side in layout.picture_shape)
    return Image.fromarray(pixels).resize((width, height), Image.Resampling.NEAREST)


def _marked(picture: Image.Image, panel: Panel, frame: int) -> Image.Image:
    marks = Image.new("RGBA", picture.size)
    pen = ImageDraw.Draw(marks)
    for marker in panel.markers:
        current = marker.elements[min(frame, len(marker.elements) - 1)]
        others = [(element, "59") for element in marker.elements] if marker.faded else []
        outline = pen.ellipse if marker.shape == "circle" else pen.rectangle
        for element, alpha in [*others, (current, "ff")]:
            y, x = (float(at) * panel.cell_pixels for at in panel.layout.position(np.array(element)))
            side = max(1, panel.cell_pixels - 1)
            outline((x, y, x + side, y + side), outline=marker.color[:7] + alpha, width=round(marker.width))
    return Image.alpha_composite(picture, marks)


def _text(text: str, size: int = 13) -> Image.Image:
    font = ImageFont.load_default(size)
    text = " ".join(text.split())[:200]
    image = Image.new("RGB", (int(font.getlength(text)) + 1, size + 4), "white")
    ImageDraw.Draw(image).text((0, 0), text, "black", font)
    return image


def _compose(placed: list[tuple[Image.Image, int, int]], margin: int = 0) -> Image.Image:
    width = max(x + part.width for part, x, _ in placed)
    height = max(y + part.height for part, _, y in placed)
    sheet = Image.new("RGBA", (width + margin, height + margin), "white")
    for part, x, y in placed:
        sheet.alpha_composite(part.convert("RGBA"), (x, y))
    return sheet.convert("RGB")
