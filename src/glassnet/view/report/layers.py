"""Every stage's picture and its links to the stages before it, for js/layers.js and js/diagram.js."""

import math
from typing import Any

import numpy as np

from glassnet.data import digits
from glassnet.graph.node import Node
from glassnet.graph.operator import Operator
from glassnet.graph.sizes import concrete, has_time
from glassnet.training.model import Model
from glassnet.training.samples import Batch
from glassnet.view import colours
from glassnet.view.panel import Style, make_panel
from glassnet.view.report.data import Data
from glassnet.view.report.probe import Seen
from glassnet.view.report.reach import reach, weighted_sum
from glassnet.view.report.stages import Stage

STAGE_VALUES = 4_000_000  # sent to the page, for all stages and samples together


def layers_spec(model: Model, stages: list[Stage], data: Data, batch: Batch, seen: Seen) -> dict[str, Any]:
    places = {stage.node: place for place, stage in enumerate(stages)}
    budget = fair_share([seen.values[x].size for x in places], STAGE_VALUES)
    panels = {x.node: _panel(x.node, seen.values[x.node], _label(model, x), seen, budget) for x in stages}
    whole = {node for node, panel in panels.items() if set(panel["steps"]) <= {1}}

    def described(stage: Stage) -> dict[str, Any]:
        traceable = whole.issuperset([stage.node, *stage.sources])
        return {
            "name": stage.name,
            "op": stage.op,
            "rule": _rule(stage.node),
            "shape": "×".join(map(str, stage.node.shape[1:])) or "scalar",
            "weights": stage.weight_count,
            "parameters": stage.weights,
            "panel": panels[stage.node],
            "traceable": traceable,
            "operands": [
                {"stage": places[x]} | (reach(stage, x, seen.times) if traceable else {}) for x in stage.sources
            ],
            "sum": weighted_sum(stage) if traceable else None,
        }

    targets = [] if data.one_class_each else [x for x in batch.arrays if x not in model.features]
    results = [_panel(x, seen.values[x], "target", seen, budget) for x in targets]
    for node, slopes in seen.saliency.items():
        label = "saliency" if len(seen.saliency) == 1 else f"saliency of {stages[places[node]].name}"
        note = "Raising a red value raises " + ("the output." if data.probabilities is None else "the winning logit.")
        spec = _panel(node, slopes, label, seen, budget, cmap=colours.SIGNED, rgb=False, stats=False)
        results.append(spec | {"note": f"{note} {spec['note']}".strip()})
    return {"stages": [described(stage) for stage in stages], "results": results}


def fair_share(sizes: list[int], total: int) -> int:
    """The largest limit on each size that keeps their sum within the total."""
    for place, size in enumerate(sorted(sizes)):
        if size * (len(sizes) - place) > total:
            return total // (len(sizes) - place)
        total -= size
    return max(sizes, default=0)


def stage_panel(node: Node, values: np.ndarray, label: str, budget: int, **options: Any) -> dict[str, Any]:
    """Each frame on a scale of its own. Only an input may be a colour image, or a digit laid out flat."""
    if node.inputs:
        options = {"rgb": False} | options
    elif node.shape[1:] == (digits.PIXELS,):
        options = {"columns": digits.SIDE, "cmap": colours.GREY} | options
    single = values[0].size == 1  # its colour can only compare it with the other frames
    options = ({"stats": False} if single else {"value_range": "frame"}) | options
    return make_panel(values, Style(label, **options), budget, keep_frames=True).spec()


def _rule(node: Node) -> str:
    """The first line of an operator's description, which is often its equation."""
    return (node.op.definition.__doc__ or "").partition("\n")[0] if isinstance(node.op, Operator) else ""


def _label(model: Model, stage: Stage) -> str:
    is_logits = stage.node in model.outputs and stage.node not in model.predictions
    return f"{stage.name} (logits)" if is_logits else stage.name


def _panel(node: Node, values: np.ndarray, label: str, seen: Seen, budget: int, **options: Any) -> dict[str, Any]:
    spec = stage_panel(node, values, label, budget, **options)
    if node.ndim > 1 and has_time(node.shape[1]):
        spec["lengths"] = [math.ceil(concrete(node.shape, 1, time)[1] / spec["steps"][0]) for time in seen.times]
    return spec
