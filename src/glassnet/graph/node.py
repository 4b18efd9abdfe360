"""The node of a graph, and the two walks that every pass is built from."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, NoReturn

import numpy as np

from glassnet.errors import ShapeError
from glassnet.graph.sizes import Shape

FLOAT, INT, BOOL = "float32", "int32", "bool"

_NUMBERS = (int, float, np.number, np.ndarray)
_serials = itertools.count()
current_origin: ContextVar[Node | None] = ContextVar("current_origin", default=None)


class Type(NamedTuple):
    shape: Shape
    dtype: str


class Op:
    """What a node computes: a primitive, or a named operator."""

    public: ClassVar[dict[str, Any]] = {}  # the named operators, which Python's own operators stand for

    def __init__(self, name: str) -> None:
        self.name = name

    def build(self, inputs: Sequence[Node], attrs: Mapping[str, Any]) -> Node:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True, eq=False)
class Label:
    """Marks the nodes and weights of one layer. A model numbers by `kind` those that have no name."""

    kind: str
    name: str | None = None


def _method(name: str, reflected: bool = False) -> Callable[..., Node]:
    def method(*operands: Any, **options: Any) -> Node:
        return Op.public[name](*(operands[::-1] if reflected else operands), **options)

    return method


class Node:
    """One value in a graph. It has a `shape` and a `dtype`, but no numbers until a model or `jit` runs it."""

    __slots__ = ("attrs", "dtype", "inputs", "label", "op", "origin", "results", "serial", "shape")
    __array_ufunc__ = None

    op: Op
    inputs: tuple[Node, ...]
    attrs: Mapping[str, Any]
    shape: Shape
    dtype: str
    results: tuple[Type, ...]  # filled where a node has several results, which `result` nodes pick from
    label: Label | None
    origin: Node | None  # the named operator that a primitive was lowered from
    serial: int

    def __init__(
        self,
        op: Op,
        inputs: Sequence[Node],
        attrs: Mapping[str, Any],
        kind: Type | list[Type],
        label: Label | None = None,
    ) -> None:
        shape, dtype = ((), "tuple") if isinstance(kind, list) else kind
        fill = object.__setattr__
        fill(self, "op", op)
        fill(self, "inputs", tuple(inputs))
        fill(self, "attrs", attrs)
        fill(self, "shape", shape)
        fill(self, "dtype", dtype)
        fill(self, "results", tuple(kind) if isinstance(kind, list) else ())
        fill(self, "label", label)
        fill(self, "origin", current_origin.get())
        fill(self, "serial", next(_serials))

    @property
    def type(self) -> Type:
        return Type(self.shape, self.dtype)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def source(self) -> Node:
        """The named operator to blame or to credit for this node."""
        return self if self.origin is None else self.origin

    def labelled(self, label: Label | None) -> Node:
        return Node(self.op, self.inputs, self.attrs, list(self.results) or self.type, label)

    __add__, __radd__ = _method("add"), _method("add", True)
    __sub__, __rsub__ = _method("subtract"), _method("subtract", True)
    __mul__, __rmul__ = _method("multiply"), _method("multiply", True)
    __truediv__, __rtruediv__ = _method("divide"), _method("divide", True)
    __pow__, __rpow__ = _method("power"), _method("power", True)
    __matmul__, __rmatmul__ = _method("matmul"), _method("matmul", True)
    __lt__, __gt__ = _method("less"), _method("less", True)
    __le__, __ge__ = _method("less_equal"), _method("less_equal", True)
    __neg__, __abs__, __getitem__ = _method("negative"), _method("abs"), _method("index")
    T = property(_method("transpose"))
    sum, mean, max, argmax, astype = map(_method, ("sum", "mean", "max", "argmax", "astype"))

    def reshape(self, *shape: Any) -> Node:
        return Op.public["reshape"](self, shape[0] if len(shape) == 1 else shape)

    def __len__(self) -> int:
        if not self.shape or not isinstance(self.shape[0], int):
            raise TypeError(f"a node of shape {self.shape} has no fixed length; gn.mean divides by the true one")
        return self.shape[0]

    def __eq__(self, other: object) -> bool:
        """Nodes are told apart by identity. Against numbers, a silent False would pass for a mask."""
        if isinstance(other, _NUMBERS):
            raise TypeError("== and != do not compare a node's elements; use gn.equal(a, b)")
        return self is other

    __hash__ = object.__hash__

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("a node cannot be changed; build a new one")

    def __bool__(self) -> NoReturn:
        raise TypeError("a node has no value yet, so it is neither true nor false; choose with gn.where")

    def __iter__(self) -> Iterator[Node]:
        raise TypeError("a node cannot be iterated over; slice it, or loop with gn.scan")

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise ShapeError("a node has no value yet, so NumPy cannot take it; use glassnet's own operators")

    def __repr__(self) -> str:
        return f"<{self.op} {self.dtype} {self.shape}>"


def topological(outputs: Iterable[Node], stop: Container[Node] = ()) -> list[Node]:
    """All that `outputs` need, short of `stop`, in the order of creation, which puts operands first."""
    found: set[Node] = set()
    pending = list(outputs)
    while pending:
        node = pending.pop()
        if node not in found and node not in stop:
            found.add(node)
            pending.extend(node.inputs)
    return sorted(found, key=lambda node: node.serial)


def dependents(order: Iterable[Node], sources: Iterable[Node]) -> set[Node]:
    """The sources, and every node of `order` that is computed from one."""
    found = set(sources)
    for node in order:
        if not found.isdisjoint(node.inputs):
            found.add(node)
    return found


Rule = Callable[[Node, list[Any]], Any]


def rebuild(node: Node, inputs: Sequence[Node]) -> Node:
    """The same operation on other operands. Leaves stay themselves."""
    if not inputs:
        return node
    for old, new in zip(node.inputs, inputs, strict=True):
        if old.shape != new.shape or old.dtype != new.dtype or old.results != new.results:
            break
    else:  # the type still holds, so the shape rule is spared
        return Node(node.op, inputs, node.attrs, list(node.results) or node.type, node.label)
    built = node.op.build(inputs, node.attrs)
    return built.labelled(node.label) if node.label else built


def rewrite(outputs: Sequence[Node], rule: Rule = rebuild, known: dict[Node, Any] | None = None) -> list[Any]:
    """Replace each node with `rule(node, its replaced inputs)`. `known` holds replacements, and gains these."""
    known = {} if known is None else known
    token = current_origin.set(outer := current_origin.get())
    try:
        for node in topological(outputs, known):
            current_origin.set(outer if node.origin is None and outer is not None else node.source)
            known[node] = rule(node, [known[operand] for operand in node.inputs])
    finally:
        current_origin.reset(token)
    return [known[node] for node in outputs]
