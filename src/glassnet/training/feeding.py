"""Matching the `x` and `y` that users pass with a model's inputs and targets."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from glassnet.errors import DataError
from glassnet.graph.node import Node
from glassnet.training.objective import Head, Objective, rank_of
from glassnet.training.samples import Samples

if TYPE_CHECKING:
    from glassnet.training.model import Model


class Feed(NamedTuple):
    """Data to train or judge on, with the loss that suits its targets and each head's task."""

    samples: Samples
    objective: Objective
    tasks: tuple[str | None, ...]


def features(model: Model, x: Any) -> Samples:
    values = _spread(model, x, model.features)
    if len(values) not in (len(model.features), len(model.inputs)):
        raise DataError(f"expected a list of {len(model.features)} arrays, one for each input, got {len(values)}")
    given = dict(zip(model.features if len(values) == len(model.features) else model.inputs, values))
    return Samples({node: given[node] for node in model.features}, _names(model.features, "x"))


def feed(model: Model, x: Any, y: Any) -> Feed:
    objective, targets = model.objective()
    named = len(targets) - len(model.targets)
    if y is None and model.targets and _holds_all(model, x):
        given = dict(zip(model.inputs, _spread(model, x, model.inputs)))
        values = [given[node] for node in model.features + model.targets]
    else:
        values = _spread(model, x, model.features) + ([] if y is None else _spread(model, y, targets))
    if y is None and len(values) == len(targets) == 1 and values[0] is x and targets[0].type == model.features[0].type:
        values.append(x)  # an autoencoder
    if len(values) != len(model.features) + len(targets):
        raise DataError(
            f"expected data for {len(model.features)} inputs and {len(targets)} targets, got {len(values)} in all; "
            "pass the inputs as x and the targets as y, in lists where there are several"
        )

    places = [place for place, name in enumerate(model.losses) if isinstance(name, str)]
    soft = frozenset(
        place
        for place, value in zip(places, values[len(model.features) :][:named])
        if model.losses[place] == "cross_entropy" and _is_soft(value, model.outputs[place])
    )
    objective, targets = model.objective(soft)
    given = objective.spelt_out(dict(zip(model.features + targets, values)))
    samples = Samples(given, _names(model.features, "x") | _names(targets, "y"))
    return Feed(samples, objective, tuple(head.task(samples) for head in objective.heads))


def is_batches(x: Any, y: Any) -> bool:
    """Whether `x` is an iterable of batches, and not itself the data."""
    if y is not None or hasattr(x, "__array__") or isinstance(x, str | Mapping) or not isinstance(x, Iterable):
        return False
    return not isinstance(x, list | tuple) or (bool(x) and isinstance(x[0], tuple) and rank_of(x[0][0]) > 0)


def head_names(model: Model, objective: Objective) -> dict[Head, str]:
    """What goes before each head's scores: nothing, unless there are several."""
    names = [model.name_of(head.logits) for head in objective.heads]
    if len(set(names)) < len(names):
        names = [f"output{number + 1}" for number in range(len(names))]
    return {head: f"{name}_" * (len(names) > 1) for head, name in zip(objective.heads, names)}


def _holds_all(model: Model, x: Any) -> bool:
    return isinstance(x, list | tuple | Mapping) and len(x) == len(model.inputs)


def _is_soft(value: Any, logits: Node) -> bool:
    innermost = value[0] if isinstance(value, list | tuple) and value else value
    return rank_of(value) == logits.ndim and np.shape(innermost)[-1] != 1


def _spread(model: Model, value: Any, inputs: Sequence[Node]) -> list[Any]:
    if not isinstance(value, Mapping):
        return list(value) if len(inputs) > 1 and isinstance(value, list | tuple) else [value]
    names = [model.name_of(node) for node in inputs]
    if missing := [name for node, name in zip(inputs, names) if name not in value and node not in value]:
        raise DataError(f"expected data for the input {missing[0]!r}, got only {list(value)}")
    return [value[node if node in value else name] for node, name in zip(inputs, names)]


def _names(inputs: Sequence[Node], argument: str) -> dict[Node, str]:
    return {
        node: node.label.name
        if node.label and node.label.name
        else f"{argument}[{place}]"
        if len(inputs) > 1
        else argument
        for place, node in enumerate(inputs)
    }
