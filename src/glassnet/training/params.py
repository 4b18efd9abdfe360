"""A model's names for its layers, and its weights under those names."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from glassnet.errors import GlassnetError, ShapeError
from glassnet.graph.node import Label, Node
from glassnet.graph.primitive import as_array


def name_layers(labels: Iterable[Label]) -> dict[Label, str]:
    """Each layer's own name, or else its kind and a number."""
    labels = list(dict.fromkeys(labels))
    taken = Counter(label.name for label in labels if label.name)
    for name, count in taken.items():
        if count > 1:
            raise GlassnetError(f"{count} layers are named {name!r}; rename one, or call one layer twice to share it")
    names: dict[Label, str] = {}
    numbers = Counter[str]()
    for label in labels:
        name = label.name or ""
        while not name or (name in taken and not label.name):
            numbers[label.kind] += 1
            name = f"{label.kind}{numbers[label.kind]}"
        names[label] = name
    return names


class Params(Mapping[str, np.ndarray]):
    """Read-only arrays by name. Assigning to a name writes that weight."""

    def __init__(self, named: Iterable[tuple[str, Node]]) -> None:
        self.nodes: dict[str, Node] = {}
        for name, node in named:
            if self.nodes.setdefault(name, node) is not node:
                raise GlassnetError(f"two weights are named {name!r}; rename one")
        self.cells = {name: node.attrs["cell"] for name, node in self.nodes.items()}

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self.cells:
            raise KeyError(f"no parameter is named {name!r}; the model has {', '.join(self.cells)}")
        return self.cells[name].value

    def __setitem__(self, name: str, array: Any) -> None:
        self.update({name: array})

    def update(self, arrays: Mapping[str, Any]) -> None:
        """Write all of them, or if one does not fit, none."""
        checked = {name: as_array(array) for name, array in arrays.items()}
        for name, array in checked.items():
            if array.shape != self[name].shape:
                raise ShapeError(f"expected {name} of shape {self[name].shape}, got {array.shape}")
        for name, array in checked.items():
            self.cells[name].value = array

    def __iter__(self) -> Iterator[str]:
        return iter(self.cells)

    def __len__(self) -> int:
        return len(self.cells)

    def __repr__(self) -> str:
        return f"Params({', '.join(f'{name}: {cell.shape}' for name, cell in self.cells.items())})"
