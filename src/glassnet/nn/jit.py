"""Compiling a function of arrays."""

import functools
import operator
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from glassnet.backends import check_choice, compile_program
from glassnet.backends.array import check_inputs
from glassnet.graph import trees
from glassnet.graph.indices import index_checks
from glassnet.graph.node import Node, Type, topological
from glassnet.graph.operator import Lowering, lower
from glassnet.graph.primitive import constant, native, placeholder
from glassnet.graph.program import make_program
from glassnet.nn.define import fresh_keys
from glassnet.nn.signature import Matcher, matcher

MOST_SHAPES = 64  # compiled versions that one function keeps
_FIXED = (*trees.FIXED, bool)
_Run = Callable[[list[np.ndarray]], Any]


@dataclass
class Effects:
    """What a compiled function does besides returning its results."""

    updates: dict[Node, Node] = field(default_factory=dict)  # parameters, and the values that each call leaves
    feeds: dict[Node, Callable[[], np.ndarray]] = field(default_factory=dict)  # inputs that each call fetches


effects: ContextVar[Effects | None] = ContextVar("effects", default=None)  # of the function being traced


def jit(f: Callable[..., Any], backend: str | None = None, threads: int | None = None) -> Callable[..., Any]:
    """`f`, compiled on its first call with each set of shapes.

    Arguments and results may be nested in lists, tuples and dicts. Arrays and numbers are the inputs; strings,
    None, True and False are fixed when it compiles.

    >>> jit(lambda x, y: x @ y)(np.ones(3), np.arange(3))
    array(3., dtype=float32)
    """
    check_choice(backend, threads)

    @functools.lru_cache(MOST_SHAPES)
    def compiled(structure: trees.Structure, *types: Any) -> tuple[Matcher, _Run]:
        inputs = [placeholder(Type(shape, dtype.name)) for shape, dtype in types]
        args, kwargs = trees.unflatten(structure, inputs)
        return matcher(structure, types), _compile(lambda: f(*args, **kwargs), inputs, backend, threads)

    latest: Any = (lambda _: None), None

    @functools.wraps(f)
    def call(*args: Any, **kwargs: Any) -> Any:
        nonlocal latest
        match, run = latest
        if (arrays := match((args, kwargs))) is None:
            leaves, structure = trees.flatten((args, kwargs), _FIXED)
            if Node in map(type, leaves):
                return f(*args, **kwargs)
            arrays = list(map(native, leaves))
            _, run = latest = compiled(structure, *((x.shape, x.dtype) for x in arrays))
        return run(arrays)

    return call


def _compile(f: Callable[[], Any], inputs: list[Node], backend: str | None, threads: int | None) -> _Run:
    token = effects.set(own := Effects())
    try:
        outputs, structure = trees.flatten(f())
    finally:
        effects.reset(token)
    with Lowering(first_row=constant(0)).active() as context:
        lowered = lower([*map(constant, outputs), *own.updates.values()])
        if context.key in topological(lowered):
            own.feeds[context.key] = lambda: np.array([next(fresh_keys)], np.int32)
        checks, updates = index_checks(lowered), dict(zip(own.updates, lowered[len(outputs) :]))
        program = make_program([*inputs, *own.feeds], lowered[: len(outputs)], updates, watch=True)
    execute, nest = compile_program(program, backend, threads).run, trees.builder(structure)
    feeds, only_step = list(own.feeds.values()), operator.itemgetter((0, ...))

    def run(arrays: list[np.ndarray]) -> Any:
        if checks:
            check_inputs(checks, dict(zip(inputs, arrays)))
        for feed in feeds:
            arrays.append(feed())
        return nest(map(only_step, execute(tuple(arrays))))

    return run
