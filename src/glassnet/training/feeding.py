"""Matching the `x` and `y` that users pass with a model's inputs and targets."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from glassnet.backends.array import check_indices
from glassnet.errors import DataError
from glassnet.graph.node import Node
from glassnet.graph.primitive import as_array
from glassnet.training.objective import RANGES, Head, Objective
from glassnet.training.samples import Samples, is_list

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
    places = [place for place, name in enumerate(model.losses) if isinstance(name, str)]
    judged = [*(model.outputs[place] for place in places), *model.targets]  # a named loss goes by its output's name
    if y is None and model.targets and _holds_all(model, x):
        given = dict(zip(model.inputs, _spread(model, x, model.inputs)))
        values = [given[node] for node in model.features + model.targets]
    else:
        values = _spread(model, x, model.features) + ([] if y is None else _spread(model, y, judged))
    if y is None and len(values) == len(targets) == 1 and values[0] is x and targets[0].type == model.features[0].type:
        values.append(x)  # an autoencoder
    if len(values) != len(model.features) + len(targets):
        problem = "y is missing" if y is None else f"got {len(values)} in all"
        raise DataError(
            f"expected data for {len(model.features)} inputs and {len(targets)} targets, but {problem}; "
            "pass the inputs as x and the targets as y, in lists where there are several"
        )

    soft = frozenset(
        place
        for place, value in zip(places, values[len(model.features) :])
        if model.losses[place] in ("cross_entropy", "auto") and _is_soft(value, model.outputs[place])
    )
    objective, targets = model.objective(soft)
    given = dict(zip(model.features + targets, values))
    for head in objective.heads:
        if head.loss in RANGES and not head.labelled and head.target in given:
            given[head.target] = _for_every_class(head, given[head.target])
    samples = Samples(given, _names(model.features, "x") | _names(targets, "y"))
    return Feed(samples, objective, tuple(head.task(samples) for head in objective.heads))


def is_batches(x: Any, y: Any) -> bool:
    """Whether `x` is an iterable of batches, and not itself the data."""
    if y is not None or hasattr(x, "__array__") or isinstance(x, str | bytes | Mapping) or not isinstance(x, Iterable):
        return False
    if not isinstance(x, list | tuple):
        return True
    return bool(x) and (isinstance(x[0], Mapping) or (isinstance(x[0], tuple) and _is_batch(x[0])))


def pair(value: Any) -> tuple[Any, Any]:
    """A batch, or validation data, as x and y."""
    if isinstance(value, tuple | list) and len(value) in (1, 2):
        return value[0], value[1] if len(value) == 2 else None
    return value, None


def feeds(model: Model, x: Any, y: Any) -> Iterator[Feed]:
    """The data, or each batch of an iterable. The first batch decides what accuracy means."""
    tasks = None
    for batch in map(pair, x) if is_batches(x, y) else [(x, y)]:
        one = feed(model, *batch)
        tasks = one.tasks if tasks is None else tasks
        yield one._replace(tasks=tasks)
    if tasks is None:
        raise DataError("the iterable gave no batches")


def head_names(model: Model, objective: Objective) -> dict[Head, str]:
    """What goes before each head's scores: nothing, unless there are several."""
    names = [model.name_of(head.logits) for head in objective.heads]
    if len(set(names)) < len(names):
        names = [f"output{number + 1}" for number in range(len(names))]
    return {head: f"{name}_" * (len(names) > 1) for head, name in zip(objective.heads, names)}


def _is_batch(value: tuple[Any, ...]) -> bool:
    return bool(value) and isinstance(value[0], np.ndarray | list | Mapping)


def _holds_all(model: Model, x: Any) -> bool:
    return isinstance(x, list | tuple | Mapping) and len(x) == len(model.inputs)


def _is_soft(value: Any, logits: Node) -> bool:
    return _rank(value) == logits.ndim and _last_size(value) != 1


def _rank(value: Any) -> int:
    return 1 + _rank(value[0]) if is_list(value) else np.ndim(value)


def _last_size(value: Any) -> int:
    return _last_size(value[0]) if is_list(value) and _rank(value) > 1 else np.shape(value)[-1]


def _for_every_class(head: Head, value: Any) -> Any:
    """The targets of a loss that wants one for every class. Class numbers become one row each."""
    rank = head.target.ndim
    classes = head.target.shape[-1] if rank > 1 else None
    if not isinstance(classes, int) or classes == 1 or _rank(value) != rank - 1:
        return value
    low = RANGES[head.loss][0]
    if is_list(value) and rank > 2:  # sequences, whose lengths may differ
        return [_one_hot(sequence, classes, low) for sequence in value]
    return _one_hot(value, classes, low)


def _one_hot(value: Any, classes: int, low: int) -> np.ndarray:
    labels = as_array(value)
    if (labels != np.round(labels)).any():
        raise DataError(f"expected whole class numbers, or {classes} targets for each, got fractions")
    labels = np.clip(labels, -(2**31), 2**31 - 1).astype(np.int32)
    check_indices(labels, classes, "label")
    return np.where(labels[..., None] == np.arange(classes), np.float32(1), np.float32(low))


def _spread(model: Model, value: Any, inputs: Sequence[Node]) -> list[Any]:
    if not isinstance(value, Mapping):
        return list(value) if len(inputs) > 1 and isinstance(value, list | tuple) else [value]
    names = [model.name_of(node) for node in inputs]
    if missing := [name for node, name in zip(inputs, names) if name not in value and node not in value]:
        raise DataError(f"expected data for {missing[0]!r}, got only {list(value)}")
    return [value[node if node in value else name] for node, name in zip(inputs, names)]


def _names(inputs: Sequence[Node], argument: str) -> dict[Node, str]:
    unnamed = [f"{argument}[{place}]" for place in range(len(inputs))] if len(inputs) > 1 else [argument]
    return {node: (node.label and node.label.name) or name for node, name in zip(inputs, unnamed)}
