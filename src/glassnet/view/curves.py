"""Training curves as plain SVG, which a notebook can replace many times a second without running a script."""

import html
import math
from collections.abc import Mapping, Sequence

import numpy as np

WIDTH, HEIGHT = 420, 210
LEFT, TOP, RIGHT, BOTTOM = 48, 46, 14, 24  # margins round the plot
MOST_POINTS = 300
TRAINING, VALIDATION, STEPS = "#3b82f6", "#e8821a", "#8b95a5"

Line = tuple[str, str, np.ndarray, np.ndarray]  # name, colour, steps, values


def draw_curves(losses: np.ndarray, epochs: Sequence[tuple[int, Mapping[str, float]]], total_steps: int = 0) -> str:
    """A chart of the loss, and from the second epoch one for each accuracy. `epochs` holds (last step, scores)."""
    ends = np.array([step for step, _ in epochs])
    names = [name for name in (epochs[0][1] if len(epochs) > 1 else ["loss"]) if not name.startswith("val_")]
    charts = []
    for name in names:
        lines = [("steps", STEPS, *_smoothed(losses))] if name == "loss" else []
        for key, label, colour in ((name, "epoch", TRAINING), (f"val_{name}", "validation", VALIDATION)):
            if epochs and key in epochs[0][1]:
                lines.append((label, colour, ends, np.array([scores.get(key, np.nan) for _, scores in epochs])))
        charts.append(_chart(name, lines, max(total_steps, len(losses), 1)))
    return "".join(charts)


def _smoothed(losses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    edges = np.unique(np.linspace(0, len(losses), MOST_POINTS + 1).astype(int))
    return edges[1:], np.add.reduceat(losses.astype(float), edges[:-1]) / np.diff(edges)


def _chart(name: str, lines: list[Line], last_step: int) -> str:
    values = np.concatenate([line[3] for line in lines])
    values = values[np.isfinite(values)]
    low, high = (float(values.min()), float(values.max())) if values.size else (0.0, 1.0)
    logarithmic = name == "loss" and 0 < 30 * low < high
    ticks = _ticks(math.log10(low), math.log10(high), least=1) if logarithmic else _ticks(low, high)
    width, height = WIDTH - LEFT - RIGHT, HEIGHT - TOP - BOTTOM

    def x(step: float) -> float:
        return round(LEFT + step / last_step * width, 1)

    def y(level: float) -> float:
        return round(TOP + (ticks[-1] - level) / (ticks[-1] - ticks[0]) * height, 1)

    parts = [_text(0, 13, name.replace("_", " ").capitalize() + " by step", 'font-size="13" font-weight="600"')]
    for tick in ticks:
        parts.append(f'<path d="M{LEFT} {y(tick)}h{width}" stroke="currentColor" opacity=".15"/>')
        parts.append(_text(LEFT - 6, y(tick) + 4, f"{10**tick if logarithmic else tick:.4g}", 'text-anchor="end"'))
    for step in _ticks(0, last_step, least=1):
        parts += [_text(x(step), HEIGHT - 6, f"{step:,.0f}", 'text-anchor="middle"')] * (step <= last_step)
    for place, (label, colour, steps, levels) in enumerate(lines):
        finite = np.isfinite(levels)
        levels = np.log10(levels[finite]) if logarithmic else levels[finite]
        points = [(x(step), y(level)) for step, level in zip(steps[finite].tolist(), levels.tolist())]
        path = " ".join(f"{a},{b}" for a, b in points)
        parts.append(f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="1.5"/>')
        parts += [f'<circle cx="{a}" cy="{b}" r="3" fill="{colour}"/>' for a, b in points if len(points) <= 30]
        parts.append(_text(LEFT + 70 * place, 33, f"● {label}", f'fill="{colour}"'))
    # Within this box x counts steps, so that a page can place the line "now" without knowing the layout.
    box = f'x="{LEFT}" y="{TOP}" width="{width}" height="{height}" viewBox="0 0 {last_step} 1"'
    now = '<line class="now" y2="1" vector-effect="non-scaling-stroke"/>'
    parts.append(f'<svg {box} preserveAspectRatio="none" overflow="visible">{now}</svg>')
    return (
        f'<svg class="chart" role="img" aria-label="{html.escape(name)} by step" width="{WIDTH}" fill="currentColor" '
        f'viewBox="0 0 {WIDTH} {HEIGHT}" style="max-width:100%;font:11px system-ui,sans-serif">{"".join(parts)}</svg>'
    )


def _text(x: float, y: float, text: str, attributes: str) -> str:
    return f'<text x="{x}" y="{y}" {attributes}>{html.escape(text)}</text>'


def _ticks(low: float, high: float, least: float = 0) -> list[float]:
    """A few round numbers that enclose a range, at least `least` apart.

    >>> _ticks(3, 38)
    [0.0, 10.0, 20.0, 30.0, 40.0]
    """
    rough = max((high - low) / 5, least, abs(high) * 1e-3) or 0.2
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    first = math.floor(low / step)
    return [step * count for count in range(first, max(math.ceil(high / step), first + 1) + 1)]
