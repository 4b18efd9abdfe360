"""Recognising a call that repeats the last one's shapes. A tiny network's step costs less than a general walk."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from glassnet.graph.primitive import READY, native

Matcher = Callable[[Any], list[np.ndarray] | None]


def matcher(structure: Any, types: Sequence[tuple[tuple[int, ...], np.dtype]]) -> Matcher:
    """A function that gives a tree's leaves as native arrays, or None unless it has this structure and these types.

    It is generated as straight-line code. The caller's keys and values reach that by name, never as text.
    """
    names: dict[str, Any] = {"ndarray": np.ndarray, "native": native, "plain": (np.ndarray, float, int, np.float32)}
    lines: list[str] = []
    leaves: list[str] = []

    def name(value: Any) -> str:
        names[key := f"known{len(names)}"] = value
        return key

    def visit(x: str, part: Any) -> None:
        if part is None:
            shape, dtype = map(name, types[len(leaves)])
            leaves.append(x)
            lines.append(f"if type({x}) is not ndarray or {x}.dtype is not {dtype} or ~{x}.flags.num & {READY}:")
            lines.append(f"    if type({x}) not in plain or ({x} := native({x})).dtype != {dtype}: return")
            lines.append(f"if {x}.shape != {shape}: return")
            return
        kind, keys, children = part
        if children is None:
            lines.append(f"if {x} is not {name(kind)}: return")
            return
        differs = f"len({x}) != {len(children)}" if keys is None else f"tuple({x}) != {name(keys)}"
        items = [f"{x}_{place}" for place in range(len(children))]
        lines.append(f"if type({x}) is not {name(kind)} or {differs}: return")
        lines.append(f"[{', '.join(items)}] = {x if keys is None else f'{x}.values()'}")
        for item, child in zip(items, children):
            visit(item, child)

    visit("tree", structure)
    exec("\n    ".join(["def match(tree):", *lines, f"return [{', '.join(leaves)}]"]), names)
    return names["match"]
