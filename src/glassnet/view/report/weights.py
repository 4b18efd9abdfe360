"""Parameters and their gradients as pictures and histograms, for js/weights.js."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from glassnet.view import colours
from glassnet.view.panel import Style, make_panel
from glassnet.view.report.layers import fair_share

WEIGHT_VALUES = 1_000_000  # sent to the page for all parameters, and as many for their gradients
BINS = 41  # odd, so that zero has a bin of its own


def weights_spec(params: Mapping[str, np.ndarray], gradients: Mapping[str, np.ndarray]) -> dict[str, Any]:
    budget = fair_share([value.size for value in params.values()], WEIGHT_VALUES)
    parameters: list[dict[str, Any]] = []
    for name, value in params.items():
        parts = [_distribution(value, name, budget)]
        parts += [_distribution(gradients[name], "gradient", budget)] if name in gradients else []
        parameters.append({"name": name, "parts": parts})
    shown = [parameter["parts"][0]["panel"]["frames"] for parameter in parameters]
    return {"parameters": parameters, "allParameters": _together(shown) if shown else None}


def weight_style(label: str, **options: Any) -> Style:
    return Style(label, cmap=colours.SIGNED, rgb=False, **options)


def _distribution(values: np.ndarray, label: str, budget: int) -> dict[str, Any]:
    reach = max(map(abs, colours.finite_range(values))) or 1.0
    counts, _ = np.histogram(values[np.isfinite(values)].astype(float), BINS, (-reach, reach))
    return {
        "panel": make_panel(values, weight_style(label, frame_axis=None, value_range=(-reach, reach)), budget).spec(),
        "histogram": {"counts": counts.tolist(), "low": -reach, "high": reach},
    }


def _together(arrays: list[np.ndarray]) -> dict[str, Any]:
    """A panel without its values, which the page already has. A few large ones must not bleach the rest."""
    values = np.concatenate(arrays, axis=None)
    finite = np.abs(values[np.isfinite(values)])
    reach = float(np.quantile(finite, 0.99) if finite.size else 0) or 1.0
    columns = math.ceil(2.8 * math.sqrt(values.size))
    style = weight_style("All parameters, end to end", frame_axis=None, value_range=(-reach, reach), columns=columns)
    return make_panel(values, style).spec() | {"frames": None}
