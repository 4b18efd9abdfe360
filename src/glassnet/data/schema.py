"""The user's choices for reading a file, and what a model remembers of the file that it was trained on."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Literal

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


@dataclass
class Schema:
    """How cells become arrays. With it, a later file is encoded just as the training file was."""

    kind: Literal["numbers", "pixels", "sequences", "text"] | None = None  # None: not learnt yet
    shape: Sequence[int | None] = ()  # of one sample's input
    layout: list[str] = field(default_factory=list)  # every column of the training file
    named: bool = False  # whether a header gave those names
    columns: list[str] = field(default_factory=list)  # the inputs among them
    categories: dict[str, list[str]] = field(default_factory=dict)
    usual: dict[str, Any] = field(default_factory=dict)  # each input's mean or commonest category
    alphabet: str = ""
    digits: bool | None = None  # whether images are framed as MNIST's are

    task: Task | None = None
    targets: list[str] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)

    def to_metadata(self) -> dict[str, Any]:
        """Classes and alphabet stand at the top, where other writers and readers of models put them."""
        blank = asdict(Schema())
        data = {key: value for key, value in asdict(self).items() if value != blank[key]}
        return {key: data.pop(key) for key in _SHARED_KEYS if key in data} | {"data": data}

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, Any]) -> "Schema":
        own = metadata.get("data")
        shared = {key: metadata[key] for key in _SHARED_KEYS if key in metadata}
        stored = (own if isinstance(own, dict) else {}) | shared
        return cls(**{item.name: stored[item.name] for item in fields(cls) if item.name in stored})


_SHARED_KEYS = ("classes", "alphabet")
