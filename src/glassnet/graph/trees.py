"""Nested lists, tuples and dicts, taken apart into their leaves and put together again."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any

Structure = Hashable  # None for a leaf, else (type, keys, the children's structures)


def flatten(tree: Any) -> tuple[list[Any], Structure]:
    leaves: list[Any] = []

    def walk(part: Any) -> Structure:
        if isinstance(part, (list, tuple)):
            return type(part), None, tuple(map(walk, part))
        if isinstance(part, dict | Mapping):
            return dict, tuple(part), tuple(map(walk, part.values()))
        if part is None or isinstance(part, str):
            return part, None, None  # fixed, and so part of the structure
        leaves.append(part)
        return None

    return leaves, walk(tree)


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    return _build(structure, iter(leaves))


def _build(structure: Any, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, children = structure
    if children is None:
        return kind
    items = [_build(child, leaves) for child in children]
    if keys is not None:
        return dict(zip(keys, items))
    return kind(*items) if hasattr(kind, "_fields") else kind(items)


def leaves_like(structure: Any, tree: Any) -> list[Any]:
    """The leaves of `tree` in the order of another tree's structure, whose dicts may be ordered otherwise."""
    if structure is None:
        return [tree]
    _, keys, children = structure
    if children is None:
        return []
    items = tree if keys is None else [tree[key] for key in keys]
    return [leaf for child, item in zip(children, items, strict=True) for leaf in leaves_like(child, item)]
