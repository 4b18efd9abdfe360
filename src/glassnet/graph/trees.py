"""Nested lists, tuples and dicts, taken apart into their leaves and put together again."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any

Structure = Hashable  # None for a leaf, (value, None, None) for a fixed value, else (type, keys, the children's)

FIXED: tuple[type, ...] = (str, type(None))


def flatten(tree: Any, fixed: tuple[type, ...] = FIXED) -> tuple[list[Any], Structure]:
    """The leaves, and all else. Values of the `fixed` types belong to the structure."""
    leaves: list[Any] = []

    def walk(part: Any) -> Any:
        if isinstance(part, list | tuple):
            return type(part), None, tuple(map(walk, part))
        if isinstance(part, Mapping):
            return dict, tuple(part), tuple(map(walk, part.values()))
        if isinstance(part, fixed):
            return part, None, None
        leaves.append(part)
        return None

    return leaves, walk(tree)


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
