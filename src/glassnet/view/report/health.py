"""What looks wrong with a network, in plain words."""

from collections.abc import Iterator, Mapping

import numpy as np

from glassnet.nn.normalisation import channel_axis
from glassnet.training.model import Model
from glassnet.view.report.probe import Seen
from glassnet.view.report.reach import RECURRENT
from glassnet.view.report.stages import Stage

DEAD_SHARE = 0.5  # of a stage's units
LEAST_EVIDENCE = 16  # values of a unit, before its silence means anything
SATURATED_SHARE = 0.5  # of a stage's values
VANISHING = 1e-4  # of the largest gradient among the layers
EXPLODING = 100.0


def diagnose(model: Model, stages: list[Stage], seen: Seen, rows: np.ndarray) -> list[str]:
    if broken := [*_not_finite(model.params, stages, seen, rows)][:1]:
        return broken  # all else follows from it
    hidden = [stage for stage in stages if stage.node not in model.predictions and stage.node.ndim > 1]
    return [*_dead(hidden, seen), *_saturated(hidden, seen), *_unsteady(seen.gradients)]


def _not_finite(params: Mapping[str, np.ndarray], stages: list[Stage], seen: Seen, rows: np.ndarray) -> Iterator[str]:
    spoilt = {name: kind for name, value in params.items() if (kind := _fault(value))}
    for stage in stages:
        for row, values in zip(rows, seen.values[stage.node]):
            if kind := _fault(values):
                causes = [f"{name} holds such values" for name in stage.weights if name in spoilt]
                causes += ["its operands are finite" if stage.sources else "the data holds such values"]
                yield f"{stage.name} is the first stage to turn {kind}, at sample {row}: {causes[0]}."
    for name, kind in spoilt.items():
        yield f"{name} holds values that are {kind}. Train again, with a lower learning rate."
    for name, gradient in reversed(seen.gradients.items()):
        if kind := _fault(gradient):
            yield f"The gradient first turns {kind} at {name}, counting back from the loss."


def _fault(values: np.ndarray) -> str:
    return "" if np.isfinite(values).all() else "NaN" if np.isnan(values).any() else "infinite"


def _dead(stages: list[Stage], seen: Seen) -> Iterator[str]:
    for stage in stages:
        if stage.op == "relu":
            by_unit = np.moveaxis(seen.values[stage.node], channel_axis(stage.node), 0)
            dead = int((by_unit.reshape(len(by_unit), -1) == 0).all(1).sum())
            if dead >= DEAD_SHARE * len(by_unit) and by_unit[0].size >= LEAST_EVIDENCE:
                yield (
                    f"Dead units: {dead} of the {len(by_unit)} in {stage.name} are zero for every sample shown, so "
                    "these samples teach them nothing. A lower learning rate, or gelu, keeps more alive."
                )


def _saturated(stages: list[Stage], seen: Seen) -> Iterator[str]:
    for stage in stages:
        if stage.op in {"sigmoid", "tanh", *RECURRENT}:
            values = np.concatenate(seen.own(stage.node), axis=None)
            share = np.mean(np.abs(2 * values - 1 if stage.op == "sigmoid" else values) > 0.98)
            if share >= SATURATED_SHARE:
                yield (
                    f"Saturation: {share:.0%} of the values of {stage.name} lie at its limits, where little gradient "
                    "passes. Scale the inputs down, or normalise before it."
                )


def _unsteady(gradients: Mapping[str, np.ndarray]) -> Iterator[str]:
    sizes = {name: float(np.sqrt(np.square(g, dtype=float).mean())) for name, g in gradients.items() if g.ndim > 1}
    if not sizes:
        return
    least, most = min(sizes, key=sizes.__getitem__), max(sizes, key=sizes.__getitem__)
    if sizes[most] > EXPLODING:
        yield (
            f"Exploding gradients: that of {most} is typically {sizes[most]:.2g}. "
            "Scale the data, clip the gradients or lower the learning rate."
        )
    elif sizes[least] < VANISHING * sizes[most]:
        yield (
            f"Vanishing gradients: that of {least} is typically {sizes[least]:.2g}, against {sizes[most]:.2g} for "
            f"{most}, so it hardly learns. Use fewer layers, relu, or skip connections."
        )
