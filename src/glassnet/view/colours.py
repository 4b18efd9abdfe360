"""How values become colours: the map, and the range that it spans."""

from functools import cache
from typing import Literal

import numpy as np

from glassnet.errors import GlassnetError

SIGNED, UNSIGNED, GREY = "colorbrewer:RdBu_r", "viridis", "gray"
# No common map has these colours. Pages and PNG files share them.
NOT_FINITE = {"nan": (255, 0, 255), "inf": (255, 140, 0), "-inf": (0, 230, 230)}

ValueRange = tuple[float, float] | Literal["frame"] | None


@cache
def colour_map(name: str) -> tuple[np.ndarray, bool]:
    """A map's 256 RGB colours, and whether it diverges from its middle."""
    from cmap import Colormap

    try:
        colours = Colormap(name)
    except ValueError:
        raise GlassnetError(
            f"cmap must name a colour map of the cmap package, such as 'viridis' or 'gray', not {name!r}."
        ) from None
    return np.round(colours.lut(256)[:, :3] * 255).astype(np.uint8), colours.category == "diverging"


def hex_colour(name: str) -> str:
    from cmap import Color

    try:
        return Color(name).hex
    except (ValueError, TypeError):
        raise GlassnetError(f"Expected a colour, such as 'magenta' or '#ff00ff', not {name!r}.") from None


def finite_range(values: np.ndarray, centred: bool = False) -> tuple[float, float]:
    """The least and greatest finite value, or the narrowest range about zero that holds them."""
    finite = values[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    reach = max(-low, high)
    return (-reach, reach) if centred and low != high else (low, high)
