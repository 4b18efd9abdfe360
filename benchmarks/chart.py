"""The headline chart as SVG: each system's training speed on each network, relative to the faster peer's."""

import math
from collections.abc import Iterator
from html import escape

from benchmarks.markdown import microseconds
from benchmarks.race import Result, mean_ratio

# The background is the page's own, so these are mid-tones that show on both white and near-black.
INK = "#747d88"
COLOURS = "#2f81f7", "#d9702b", "#8c959f"
WIDTH, LEFT, RIGHT, TOP = 720, 92, 150, 78
BAR, GAP = 14, 12


def chart(results: list[Result]) -> str:
    labels = list(results[0].times)
    pitch = BAR * len(labels) + GAP
    bottom = TOP + pitch * len(results)
    most = math.ceil(max(1, *(result.ratio for result in results)))
    scale = (WIDTH - LEFT - RIGHT) / most
    title = f"Training speed: {mean_ratio(results):.1f}× the faster of {' and '.join(labels[1:])}, in geometric mean"
    parts = [
        f"<title>{escape(title)}</title>",
        _text(0, 12, title, 'font-size="17" font-weight="600"'),
        _text(0, 34, "Steps a second relative to the faster peer, with the time of a step. Longer is faster."),
    ]
    for place, (label, colour) in enumerate(zip(labels, COLOURS)):
        parts += [_bar(LEFT + 100 * place, 52, BAR - 2, colour), _text(LEFT + 100 * place + 18, 58, label)]
    for tick in range(0, most + 1, math.ceil(most / 8)):
        x = LEFT + scale * tick
        parts.append(
            f'<path d="M{x:.1f} {TOP - 4}V{bottom - 6}" stroke="{INK}" opacity="{0.5 if tick == 1 else 0.2}"/>'
        )
        parts.append(_text(x, bottom + 5, f"{tick}×", 'text-anchor="middle"'))
    for place, result in enumerate(results):
        parts += _group(result, TOP + pitch * place, scale)
    size = f'width="{WIDTH}" height="{bottom + 16}" viewBox="0 0 {WIDTH} {bottom + 16}"'
    style = f'font-family="system-ui, sans-serif" font-size="13" fill="{INK}"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" role="img" {size} {style}>', *parts, "</svg>\n"])


def _group(result: Result, top: float, scale: float) -> Iterator[str]:
    times = list(result.times.values())
    yield _text(LEFT - 10, top + BAR * len(times) / 2 - 1, result.network.name, 'text-anchor="end" font-weight="600"')
    for place, (seconds, colour) in enumerate(zip(times, COLOURS)):
        y, length = top + BAR * place, scale * min(times[1:]) / seconds
        yield _bar(LEFT, y, length, colour)
        if place:
            yield _text(LEFT + length + 6, y + 6, f"{microseconds(seconds)} µs", 'font-size="11"')
        else:
            words = f"{result.ratio:.1f}×, {microseconds(seconds)} µs"
            yield _text(LEFT + length + 6, y + 6, words, f'font-weight="600" fill="{colour}"')


def _bar(x: float, y: float, length: float, colour: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{length:.1f}" height="{BAR - 2}" rx="2" fill="{colour}"/>'


def _text(x: float, middle: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{middle:.1f}" dy="0.35em" {style}>{escape(words)}</text>'
