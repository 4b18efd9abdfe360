"""The model as WebAssembly, for js/pad.js to run on a drawing."""

import math
from typing import Any

import numpy as np

from glassnet.data import digits
from glassnet.graph.node import FLOAT, Node
from glassnet.training.model import Model
from glassnet.view.report.data import Data
from glassnet.view.report.probe import Seen
from glassnet.view.report.stages import Stage

MOST_WEIGHTS = 2_000_000  # the page holds them all, at four bytes each


def pad_spec(model: Model, stages: list[Stage], data: Data, seen: Seen) -> dict[str, Any] | None:
    """None unless the model takes one image."""
    source, *others = model.features
    sides = _sides(source)
    if others or sides is None or sum(math.prod(x.shape) for x in model.params.cells.values()) > MOST_WEIGHTS:
        return None
    images = np.nan_to_num(seen.values[source], posinf=0, neginf=0).reshape(len(seen.times), -1, *sides)
    paper, ink = _paper_and_ink(images)
    centred = images.shape[1:] == digits.SHAPE
    if centred and data.given:
        centred = digits.are_framed(((images[:, 0] - paper) / (ink - paper)).clip(0, 1))
    computed = [stage.node for stage in stages if stage.node is not source]
    computed += [x for x in [data.probabilities] if x is not None and data.one_class_each]
    if not computed:
        return None
    from glassnet.formats import wasm

    return {
        "module": np.frombuffer(wasm.module(model, computed), np.uint8),
        "height": sides[0],
        "width": sides[1],
        "paper": paper,
        "ink": ink,
        "centred": centred,
        "classifies": data.one_class_each,
    }


def _sides(source: Node) -> tuple[int, int] | None:
    """Of an image with its channels first, or of a digit in any layout."""
    match source.shape[1:] if source.dtype == FLOAT else None:
        case (1 | 3, int(height), int(width)) if min(height, width) > 4:
            return height, width
        case (digits.PIXELS,) | (digits.SIDE, digits.SIDE) | (digits.SIDE, digits.SIDE, 1):
            return digits.SIDE, digits.SIDE
    return None


def _paper_and_ink(images: np.ndarray) -> tuple[float, float]:
    """The data's extremes, whatever their scale. Paper is the one that most pixels are near."""
    low, high = float(images.min()), float(images.max())
    if low == high:
        return 0.0, 1.0
    return (low, high) if np.median(images) <= (low + high) / 2 else (high, low)
