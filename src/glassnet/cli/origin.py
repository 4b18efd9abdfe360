"""The model behind --weights. Its weights suit only its own columns, scaling and order of classes."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import glassnet as gn
from glassnet.cli.models import open_model
from glassnet.cli.scaling import Scaling, scaling_of
from glassnet.data import Dataset, Options, Schema, load
from glassnet.errors import DataError, GlassnetError
from glassnet.formats.checks import blaming
from glassnet.tensors import read_tensors

_BARE = "for its bare weights, convert it to .npz first"


@dataclass(frozen=True)
class Origin:
    path: Path
    schema: Schema
    scaling: Scaling

    def read(self, source: str, targets: str | None, options: Options, supervised: bool) -> Dataset:
        """The inputs as the model took them. The targets may be new, and those that it knew keep their outputs."""
        known = self.schema
        if known.task == "text":
            return load(source, targets, options, known)
        options = replace(options, task=options.task or known.task)
        is_array = known.kind == "numbers" and not known.columns  # it has no names to match, and may have more steps
        inputs = Schema() if is_array else replace(known, task=None, classes=[])
        try:
            samples = load(source, targets, options, inputs, with_targets=supervised)
        except DataError as error:
            raise DataError(f"{error}. --weights reads the data as {self.path} does; {_BARE}") from None
        found = samples.schema
        if samples.targets is None:
            samples.schema = found if supervised else replace(found, targets=[])
        elif found.classes:
            classes = _in_known_order(found.classes, known.classes)
            samples.targets = np.array([classes.index(name) for name in found.classes])[samples.targets]
            samples.schema = replace(
                found, classes=classes, targets=found.targets if len(found.targets) == 1 else classes
            )
        elif len(found.targets) == len(known.targets):
            names = _in_known_order(found.targets, known.targets)
            samples.targets = samples.targets[..., [found.targets.index(name) for name in names]]
            samples.schema = replace(found, targets=names)
        return samples

    def scaling_for(self, schema: Schema) -> Scaling:
        """Other targets have units of their own."""
        are_same = (schema.task, schema.targets) == (self.schema.task, self.schema.targets)
        return self.scaling if are_same else self.scaling._replace(targets=None)

    def check_suits(self, model: gn.Model) -> None:
        """A finished model cannot be rearranged, so it must agree already."""
        own, known = Schema.from_metadata(model.metadata), self.schema
        pairs = {
            "columns": (own.features, known.features),
            "letters": (own.alphabet, known.alphabet),
            "classes or targets": (own.classes or own.targets, known.classes or known.targets),
        }
        differing = [f"other {name}" for name, (one, other) in pairs.items() if one and other and one != other]
        if differing or not scaling_of(model).equals(self.scaling):
            problem = differing[0] if differing else "another scaling"
            raise GlassnetError(f"--weights: {self.path} has {problem} than the model; use it as the model, or {_BARE}")


def find_origin(weights: Path | None) -> Origin | None:
    """None for weights that come with no record of their data."""
    if weights is None or not _holds_graph(weights):
        return None
    model = open_model(weights)
    schema = Schema.from_metadata(model.metadata)
    return Origin(weights, schema, scaling_of(model)) if schema.kind else None


def _holds_graph(path: Path) -> bool:
    if path.suffix.lower() != ".safetensors":
        return path.suffix.lower() == ".onnx"
    with blaming(path):
        return "glassnet" in read_tensors(path.read_bytes())[1]


def _in_known_order(names: list[str], known: list[str]) -> list[str]:
    """Each known name keeps its place, and new ones take those of the absent.

    >>> _in_known_order(["dog", "fox"], ["cat", "dog"]), _in_known_order(["dog"], ["cat", "dog"])
    (['fox', 'dog'], ['cat', 'dog'])
    """
    present, old = set(names), set(known)
    if present <= old:
        return known
    if len(names) != len(known):
        return names  # the output layer will not fit, which loading it reports
    new = (name for name in names if name not in old)
    return [name if name in present else next(new) for name in known]
