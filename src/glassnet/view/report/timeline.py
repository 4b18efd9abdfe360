"""A recorded fit, run again at each snapshot, for js/timeline.js."""

from typing import Any

import numpy as np

from glassnet.training.model import Model
from glassnet.view.curves import draw_curves
from glassnet.view.panel import make_panel
from glassnet.view.report.data import Data
from glassnet.view.report.layers import fair_share, stage_panel
from glassnet.view.report.probe import Probe
from glassnet.view.report.reach import COPYING
from glassnet.view.report.stages import Stage
from glassnet.view.report.weights import weight_style

MOST_SNAPSHOTS = 64
WEIGHT_VALUES = 220_000  # sent to the page for all snapshots, and as many for the gradients
STAGE_VALUES = 500_000


def timeline_spec(model: Model, stages: list[Stage], data: Data, row: int) -> dict[str, Any] | None:
    recording = model.recording
    if recording is None:
        return None
    kept = np.unique(np.linspace(0, len(recording.snapshots) - 1, MOST_SNAPSHOTS).round().astype(int))
    steps, snapshots = zip(*(recording.snapshots[place] for place in kept))
    groups = {"Weights": _weights(list(snapshots))}
    probabilities = None
    if data.given:
        probe, batch = Probe(model, stages, data), data.samples.take(np.array([row]))
        runs = [probe.run(batch, snapshot) for snapshot in snapshots]
        telling = _telling(stages)
        frames = [np.concatenate([seen.values[stage.node] for seen in runs]) for stage in telling]
        budget = fair_share([array.size for array in frames], STAGE_VALUES)
        groups = {
            f"Sample {row} at each stage": [stage_panel(x.node, f, x.name, budget) for x, f in zip(telling, frames)],
            **groups,
            f"Gradients of sample {row}'s loss": _weights([seen.gradients for seen in runs], value_range="frame"),
        }
        if data.probabilities is not None and data.one_class_each:
            probabilities = np.concatenate([seen.values[data.probabilities] for seen in runs])
    return {
        "curves": draw_curves(recording.losses, recording.epochs),
        "steps": steps,
        "groups": [{"title": title, "panels": panels} for title, panels in groups.items() if panels],
        "probabilities": probabilities,
    }


def _telling(stages: list[Stage]) -> list[Stage]:
    """Without those that repeat a neighbour: copies, and the operands of activations."""
    repeated = {x for stage in stages if stage.op in ("relu", "gelu", "tanh", "sigmoid") for x in stage.sources}
    return [stage for stage in stages if not stage.sources or (stage.op not in COPYING and stage.node not in repeated)]


def _weights(snapshots: list[dict[str, np.ndarray]], **options: Any) -> list[dict[str, Any]]:
    """Without the biases, which would crowd the screen."""
    stacks = {name: np.stack([one[name] for one in snapshots]) for name in snapshots[0] if ".bias" not in name}
    budget = fair_share([stack.size for stack in stacks.values()], WEIGHT_VALUES)
    panels = (make_panel(x, weight_style(name, **options), budget, keep_frames=True) for name, x in stacks.items())
    return [panel.spec() for panel in panels]
