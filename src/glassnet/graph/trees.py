"""Nested lists, tuples and dicts, taken apart into their leaves and put together again."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

Structure = Hashable  # None for a leaf, (value, None, None) for a fixed value, else (type, keys, the children's)

FIXED: tuple[type, ...] = (str, type(None))


def flatten(tree: Any, fixed: tuple[type, ...] = FIXED) -> tuple[list[Any], Structure]:
    """The leaves, and all else. Values of the `fixed` types belong to the structure."""
    leaves: list[Any] = []
    return leaves, _walk(tree, leaves, fixed)


def _walk(part: Any, leaves: list[Any], fixed: tuple[type, ...]) -> Any:
    kind, keys = type(part), None
    if kind is tuple or kind is list:
        pass
    elif kind is dict or isinstance(part, Mapping):
        kind, keys, part = dict, tuple(part), part.values()
    elif isinstance(part, fixed):
        return part, None, None
    elif not isinstance(part, list | tuple):
        leaves.append(part)
        return None
    children: list[Structure] = []
    for item in part:
        if type(item) is np.ndarray:  # every call of a compiled function comes by here, so spare it the recursion
            leaves.append(item)
            children.append(None)
        else:
            children.append(_walk(item, leaves, fixed))
    return kind, keys, tuple(children)


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    return builder(structure)(iter(leaves))


def builder(structure: Any) -> Callable[[Iterator[Any]], Any]:
    """A function that draws leaves from an iterator, and nests them."""
    if structure is None:
        return next
    kind, keys, children = structure
    if children is None:
        return lambda leaves: kind
    if keys is not None and not any(children):
        return lambda leaves: dict(zip(keys, leaves))
    parts = [builder(child) for child in children]
    if keys is not None:
        return lambda leaves: {key: part(leaves) for key, part in zip(keys, parts)}
    make = getattr(kind, "_make", kind)  # a named tuple takes its items one by one
    return lambda leaves: make([part(leaves) for part in parts])


def leaves_like(structure: Any, tree: Any) -> list[Any] | None:
    """The leaves in the order of another tree, whose dicts may be ordered otherwise; None if they nest otherwise."""
    leaves, own = flatten(tree)
    places = dict(zip(_paths(own), leaves))
    wanted = list(_paths(structure))
    return [places[path] for path in wanted] if places.keys() == set(wanted) else None


def _paths(structure: Any) -> Iterator[tuple[Hashable, ...]]:
    if structure is None:
        yield ()
        return
    _, keys, children = structure
    for place, child in enumerate(children or ()):
        yield from ((place if keys is None else keys[place], *path) for path in _paths(child))
