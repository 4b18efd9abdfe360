"""Named operators, which users build and files store, and their lowering to primitives."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from glassnet.errors import GlassnetError
from glassnet.graph.node import INT, Node, Op, rebuild, rewrite
from glassnet.graph.primitive import constant, dtype_of, input_, result, results


def _step_input() -> Node:
    return input_(shape=(), dtype=INT, per_step=True)


_ANY_STEP = _step_input()


@dataclass
class Lowering:
    """The circumstances under which named operators become primitives, and what they leave behind."""

    training: bool = False
    key: Node = field(default_factory=_step_input)  # differs with every seed and step
    first_row: Node = field(default_factory=_step_input)  # where this share of the batch starts
    draws: int = 0  # random operators met so far
    updates: dict[Node, Node] = field(default_factory=dict)  # running statistics, and their next values

    @contextmanager
    def active(self) -> Iterator[Lowering]:
        """Within this block, a named operator gives its primitives at once."""
        token = _lowering.set(self)
        try:
            yield self
        finally:
            _lowering.reset(token)


_lowering: ContextVar[Lowering | None] = ContextVar("lowering", default=None)


def lowering() -> Lowering:
    context = _lowering.get()
    assert context is not None, "only a definition may ask how it is being lowered"
    return context


class Operator(Op):
    """An operation made from its definition: a function that composes it from simpler ones.

    Parameters annotated `Node`, `Node | None` or `Sequence[Node]` are operands; the others are attributes.
    The attribute "roles" names the parameter that each of a node's inputs belongs to.
    """

    def __init__(self, definition: Callable[..., Node | list[Node]]) -> None:
        super().__init__(definition.__name__.strip("_"))
        self.definition = definition
        self.signature = inspect.signature(definition, eval_str=True)
        annotations = {name: entry.annotation for name, entry in self.signature.parameters.items()}
        self.defaults = {name: entry.default for name, entry in self.signature.parameters.items()}
        self.lists = {name for name, kind in annotations.items() if kind == Sequence[Node]}
        self.optional = {name for name, kind in annotations.items() if kind == Node | None}
        self.operands = {name for name, kind in annotations.items() if kind is Node} | self.optional | self.lists
        Op.public[self.name] = self

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.apply(*self.split(*args, **kwargs))

    def split(self, *args: Any, **kwargs: Any) -> tuple[list[Any], dict[str, Any]]:
        """A call's operands and its attributes."""
        given = dict(zip(self.defaults, args), **kwargs)
        arguments = self.defaults | given
        if len(given) < len(args) + len(kwargs) or len(arguments) > len(self.defaults):
            self._refuse(args, kwargs)
        operands, roles, attrs = [], [], {}
        for name, value in arguments.items():
            if value is inspect.Parameter.empty:
                self._refuse(args, kwargs)
            if name not in self.operands:
                attrs[name] = plain(value)
            elif value is not None or name not in self.optional:
                if name in self.lists and isinstance(value, Node):
                    raise GlassnetError(f"{self.name}: expected a list of operands, as in [a, b], got {value}")
                values = list(value) if name in self.lists else [value]
                if not values:
                    raise GlassnetError(f"{self.name} needs at least one operand in {name}")
                operands += values
                roles += [name] * len(values)
        return operands, attrs | {"roles": tuple(roles)}

    def _refuse(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        """Let `inspect` word what is wrong with a call. It is too slow to bind the right ones."""
        try:
            self.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self.name}({', '.join(self.defaults)}): {error}") from None

    def apply(self, operands: Sequence[Any], attrs: Mapping[str, Any]) -> Any:
        inputs = [constant(operand) for operand in operands]
        if _lowering.get():
            return self.expand(inputs, attrs)
        node = self.build(inputs, attrs)
        return results(node) if node.results else node

    def arguments(self, inputs: Sequence[Any], attrs: Mapping[str, Any]) -> dict[str, Any]:
        """The definition's arguments by name, with `inputs` standing for the operands."""
        arguments = {name: value for name, value in attrs.items() if name != "roles"}
        for role, operand in zip(attrs["roles"], inputs, strict=True):
            arguments[role] = [*arguments.get(role, ()), operand] if role in self.lists else operand
        return arguments

    def expand(self, inputs: Sequence[Node], attrs: Mapping[str, Any]) -> Node | list[Node]:
        return self.definition(**self.arguments(inputs, attrs))

    def expand_under(self, context: Lowering, inputs: Sequence[Node], attrs: Mapping[str, Any]) -> Node | list[Node]:
        """The expansion of a user's own call, whose errors name the operator."""
        token = _lowering.set(context)
        try:
            return self.expand(inputs, attrs)
        except GlassnetError as error:
            raise type(error)(f"{self.name}: {error}") from None
        finally:
            _lowering.reset(token)

    def build(self, inputs: Sequence[Node], attrs: Mapping[str, Any]) -> Node:
        # A trial expansion is the shape rule, so a mistake is reported on the line that makes it.
        trial = self.expand_under(Lowering(key=_ANY_STEP, first_row=_ANY_STEP), inputs, attrs)
        return Node(self, inputs, attrs, [node.type for node in trial] if isinstance(trial, list) else trial.type)


def plain(value: Any) -> Any:
    """An attribute as immutable Python values."""
    if isinstance(value, np.dtype | type):
        return dtype_of(np.empty(0, value))
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, slice):
        return slice(*map(plain, (value.start, value.stop, value.step)))
    return tuple(map(plain, value)) if isinstance(value, list | tuple) else value


def lower(outputs: Sequence[Node], known: dict[Node, Any] | None = None) -> list[Node]:
    """The primitives that compute `outputs`, under the active `Lowering`."""

    def expand(node: Node, inputs: list[Any]) -> Any:
        if isinstance(node.op, Operator):
            return node.op.expand(inputs, node.attrs)
        if node.op is result and isinstance(inputs[0], list):
            return inputs[0][node.attrs["index"]]
        return rebuild(node, inputs)

    return rewrite(outputs, expand, known)
