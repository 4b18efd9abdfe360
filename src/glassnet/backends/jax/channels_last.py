"""The pass that makes images flow with their channels last, as XLA's convolutions want them and its loops vectorise.

Each primitive on images is wrapped in transposes, of which `simplify` and XLA cancel the neighbouring ones.
"""

from collections.abc import Sequence
from typing import Any

from glassnet.graph.elementwise import Elementwise
from glassnet.graph.node import Node, rebuild, rewrite, topological
from glassnet.graph.program import by_rows
from glassnet.graph.reductions import contract, reduce_max, reduce_sum
from glassnet.graph.simplify import simplify
from glassnet.graph.structure import assemble, broadcast, fold, inverse, reshape, slice_, transpose, unfold

# Images are (batch, channels, height, width). Their patches have two more axes, for the taps.
ORDERS = {4: (0, 2, 3, 1), 6: (0, 2, 4, 3, 5, 1)}
UNFOLDED = (0, 2, 3, 1, 4, 5)


def channels_last(outputs: Sequence[Node]) -> list[Node]:
    images = any(node.op is unfold and node.ndim == 6 for node in topological(outputs))
    return simplify(rewrite(outputs, _rule)) if images else list(outputs)


def _rule(node: Node, inputs: list[Node]) -> Node:
    op, attrs = node.op, node.attrs
    image = inputs[0] if op in (reduce_sum, reduce_max, unfold) else node
    if not inputs or not by_rows(image) or image.ndim not in ORDERS:
        return rebuild(node, inputs)
    order = ORDERS[image.ndim]

    def moved(items: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(items[axis] for axis in order)

    def operands() -> list[Node]:
        return [transpose(reshape(x, shape=(1,) * (len(order) - x.ndim) + x.shape), axes=order) for x in inputs]

    windows = tuple(window._replace(axis=order.index(window.axis)) for window in attrs.get("windows", ()))
    if isinstance(op, Elementwise):
        y = op(*operands())
    elif op is broadcast:
        y = broadcast(*operands(), shape=moved(node.shape))
    elif op is reshape and inputs[0].ndim == 4 and node.shape == (*inputs[0].shape, 1, 1):
        y = reshape(transpose(inputs[0], axes=ORDERS[4]), shape=moved(node.shape))
    elif op is slice_:
        y = slice_.build(operands(), {**attrs, "axis": order.index(attrs["axis"])})
    elif op is assemble:
        places = {
            "shape": moved(node.shape),
            "starts": tuple(map(moved, attrs["starts"])),
            "steps": moved(attrs["steps"]),
        }
        y = assemble.build(operands(), {**attrs, **places})
    elif op in (reduce_sum, reduce_max):
        y = op.build(operands(), {"axes": tuple(sorted(map(order.index, attrs["axes"])))})
        left = [axis for axis in order if axis not in attrs["axes"]]
        order = tuple(map(sorted(left).index, left))
    elif op is contract:
        order = order if node.ndim == 4 else UNFOLDED
        y = contract(*inputs, labels=(*attrs["labels"][:2], moved(attrs["labels"][2])))
    elif op is unfold and node.ndim == 6 and image.ndim == 4:
        y, order = unfold(*operands(), windows=windows), UNFOLDED
    elif op is fold and node.ndim == 4 and len(windows) == 2:
        y = fold(transpose(inputs[0], axes=UNFOLDED), windows=windows, shape=moved(node.shape))
    else:
        return rebuild(node, inputs)
    return transpose(y, axes=inverse(order))
