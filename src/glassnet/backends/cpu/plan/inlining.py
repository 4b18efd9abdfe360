"""Which nodes get no buffer, and are computed again wherever they are read."""

from collections import Counter
from collections.abc import Sequence

from glassnet.backends.cpu.expressions import COSTS
from glassnet.graph.elementwise import Elementwise
from glassnet.graph.node import Node
from glassnet.graph.sizes import product

VIEWS = {"reshape", "transpose", "broadcast", "slice", "unfold", "result", "literal", "iota", "extent"}
MANY = 2  # reads of each element
HOT = 2**20  # reads in a product's inner loop, where nothing but a load is cheap enough
MOST_DEPTH = 16  # of inlined nodes, which bounds the recursion of every later pass
MOST_SCALAR_COST, MOST_POSITION_COST = 64, 8


def inlined(order: Sequence[Node], outputs: Sequence[Node]) -> set[Node]:
    cheap, lazy = _cheap(order), set()
    reads = Counter(dict.fromkeys(outputs, MANY))
    depth: Counter[Node] = Counter()
    folded = {node.inputs[0] for node in order if node.op.name == "fold"}
    for node in reversed(order):
        name = node.op.name
        if name in VIEWS:
            inline = depth[node] < 2 * MOST_DEPTH or not node.inputs
        elif isinstance(node.op, Elementwise) or name == "gather":
            inline = reads[node] < (HOT if node in cheap or _spreads(node) else MANY) and depth[node] < MOST_DEPTH
        else:  # the taps of a convolution's gradient are added into place as they come
            inline = name == "contract" and node in folded and reads[node] == 1
        if inline:
            lazy.add(node)
        for place, x in enumerate(node.inputs):
            reads[x] = min(HOT, reads[x] + _reads(node, place) * (reads[node] if inline else 1))
            depth[x] = max(depth[x], depth[node] + 1 if inline else 0)
    return lazy


def _reads(node: Node, place: int) -> int:
    """How often computing a node reads each element of an operand."""
    name, x = node.op.name, node.inputs[place]
    if name in ("contract", "scan"):
        return HOT if name == "contract" else MANY
    if name == "unfold":
        return MANY if any(window.stride < window.span for window in node.attrs["windows"]) else 1
    if name in ("gather", "scatter_add"):
        spread = x.shape != (node if name == "gather" else node.inputs[0]).shape
        return MANY if spread or (name, place) == ("gather", 0) else 1
    broadcasts = name == "broadcast" or isinstance(node.op, Elementwise)
    return MANY if broadcasts and product(x.shape) != product(node.shape) else 1


def _spreads(node: Node) -> bool:
    """One instruction on operands that are all smaller than the result, which is quicker than loading that."""
    smaller = all(product(x.shape) != product(node.shape) for x in node.inputs)
    return smaller and isinstance(node.op, Elementwise) and node.op.name not in COSTS


def _cheap(order: Sequence[Node]) -> set[Node]:
    """Scalars, which kernels compute before their loops, and short formulas of scalars and positions."""
    costs: dict[Node, int] = {}
    for node in order:
        if node.op.name in VIEWS or isinstance(node.op, Elementwise):
            known = all(x in costs or product(x.shape) == 1 for x in node.inputs) and node.op.name != "result"
            scalar, own = product(node.shape) == 1, 0 if node.op.name in VIEWS else COSTS.get(node.op.name, 1)
            total = own + sum(costs.get(x, 0) for x in set(node.inputs) if product(x.shape) != 1)
            if scalar and own <= MOST_SCALAR_COST and all(product(x.shape) == 1 for x in node.inputs):
                costs[node] = 0
            elif known and total <= MOST_POSITION_COST and node.op.name != "literal":
                costs[node] = total
    return set(costs)
