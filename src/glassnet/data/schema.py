"""The user's choices for reading a file, and what a model remembers of the file that it was trained on."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from glassnet.errors import FormatError

Task = Literal["classes", "labels", "numbers", "text"]


@dataclass(frozen=True)
class Options:
    """`None` leaves a choice to the data. `glassnet.read` describes each option."""

    split: str = "train"
    target: Sequence[str] | None = None
    task: Task | None = None
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    sequence: str | None = None
    impute: bool = False
    header: bool | None = None
    digits: bool | None = None
    target_optional: bool = False  # where no column is plainly the target, all are inputs


@dataclass
class Schema:
    """How cells become arrays. With it, a later file is encoded just as the training file was."""

    kind: Literal["numbers", "pixels", "sequences", "text"] | None = None  # None: not learnt yet
    shape: Sequence[int | None] = ()  # of one sample's input
    layout: list[str] = field(default_factory=list)  # every column of the training file
    named: bool = False  # whether a header gave those names
    columns: list[str] = field(default_factory=list)  # the inputs among them
    categories: dict[str, list[str]] = field(default_factory=dict)
    usual: dict[str, str | float] = field(default_factory=dict)  # each input's mean or commonest category
    means: list[float] = field(default_factory=list)  # of each input value, where there are no such columns
    alphabet: str = ""
    digits: bool | None = None  # whether images are framed as MNIST's are

    task: Task | None = None
    targets: list[str] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)

    @property
    def features(self) -> list[str]:
        """A name for each input value: its column's, and "town=Oslo" for a category."""
        suffixes = {name: [f"={word}" for word in words] for name, words in self.categories.items()}
        return [name + suffix for name in self.columns for suffix in suffixes.get(name, [""])]

    @property
    def size(self) -> int:
        """The values in one sample, or in one step where their number is free."""
        return math.prod(size or 1 for size in self.shape)

    @property
    def numbered(self) -> bool:
        """Whether the classes' names are integers from one column."""
        return len(self.targets) == 1 and bool(self.classes) and all(_INTEGER.fullmatch(name) for name in self.classes)

    def to_metadata(self) -> dict[str, Any]:
        """Classes and alphabet stand at the top, where other writers and readers of models put them."""
        blank = asdict(Schema())
        data = {key: value for key, value in asdict(self).items() if value != blank[key]}
        return {key: data.pop(key) for key in _SHARED_KEYS if key in data} | {"data": data}

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, Any]) -> "Schema":
        own = metadata.get("data")
        stored = (own if isinstance(own, dict) else {}) | shared_entries(metadata)
        hints = get_type_hints(cls)
        for name, hint in hints.items():
            if name in stored and not _is_a(stored[name], hint):
                raise FormatError(f"the model's metadata has a damaged {name!r}: {stored[name]!r:.60}")
        schema = cls(**{name: stored[name] for name in hints if name in stored})
        for name, found in schema.categories.items():
            if schema.usual.get(name) not in found:
                raise FormatError(f"the model's metadata has damaged categories for {name!r:.60}")
        for name, mean in schema.usual.items():
            if name not in schema.categories and (isinstance(mean, str) or not abs(mean) <= _LARGEST_FLOAT):
                raise FormatError(f"the model's metadata has a damaged mean for {name!r:.60}")
        if len(schema.means) not in (0, schema.size) or not all(abs(mean) <= _LARGEST_FLOAT for mean in schema.means):
            raise FormatError("the model's metadata has damaged means")
        return schema


def shared_entries(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """Those that a library user may set too, who may well list numbers or letters."""
    shared = {key: metadata[key] for key in _SHARED_KEYS if key in metadata}
    if isinstance(shared.get("classes"), list | tuple):
        shared["classes"] = [str(name) for name in shared["classes"]]
    letters = shared.get("alphabet")
    if isinstance(letters, list | tuple) and all(isinstance(one, str) and len(one) == 1 for one in letters):
        shared["alphabet"] = "".join(letters)
    return shared


def _is_a(value: Any, hint: Any) -> bool:
    """Whether a value from JSON, which may be a stranger's, has the annotated type."""
    origin, parts = get_origin(hint), get_args(hint)
    if origin is Literal:
        return value in parts
    if origin in (Union, UnionType):
        return any(_is_a(value, part) for part in parts)
    if origin is dict:
        return isinstance(value, dict) and all(_is_a(item, parts[1]) for item in value.values())
    if origin:
        return isinstance(value, list | tuple) and all(_is_a(item, parts[0]) for item in value)
    return isinstance(value, hint)


_SHARED_KEYS = ("classes", "alphabet")
_LARGEST_FLOAT = float(np.finfo(np.float32).max)
_INTEGER = re.compile(r"-?[0-9]{1,18}")
