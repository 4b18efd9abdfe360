"""Optimisers, with PyTorch's equations. An update is more graph, so that it compiles with the gradient."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from glassnet.errors import GlassnetError, ShapeError
from glassnet.graph import trees
from glassnet.graph.cell import Cell
from glassnet.graph.node import FLOAT, Node, Type
from glassnet.graph.primitive import constant, parameter, placeholder
from glassnet.nn.define import within
from glassnet.nn.jit import effects, jit
from glassnet.nn.maths import maximum, sqrt, square, sum_
from glassnet.nn.schedules import cosine

Rate = float | Callable[[Any], Any]

_BLOCK = 256  # rates that a cosine schedule computes at a time for `update`


class _Option:
    """An optimiser's attribute that is checked when it is set, and is compiled into the update."""

    def __init__(self, check: Callable[[Any, str], Any]) -> None:
        self.check = check

    def __set_name__(self, owner: Any, name: str) -> None:
        self.name, owner.option_names = name, (*owner.option_names, name)

    def __set__(self, optimizer: Optimizer, value: Any) -> None:
        vars(optimizer)[self.name] = self.check(value, self.name)
        vars(optimizer).pop("kind", None)


def _fraction(value: Any, name: str) -> float:
    return within(value, name, high=1)


def _fractions(values: Any, name: str) -> tuple[float, ...]:
    if np.shape(values) != (2,):
        raise GlassnetError(f"{name} must be two numbers, got {values!r}")
    return tuple(_fraction(value, "each beta") for value in values)


class Optimizer:
    """`weight_decay` adds that multiple of each weight to its gradient. Before that, `clip_norm` scales all
    gradients down so that their joint L2 norm is no larger."""

    slots = 0  # the moments that it keeps for each weight
    option_names: tuple[str, ...] = ()
    weight_decay: Any = _Option(within)
    clip_norm: Any = _Option(lambda value, name: None if value is None else within(value, name, 1e-30))

    def __init__(self, lr: Rate, weight_decay: float, clip_norm: float | None) -> None:
        self.lr = lr if callable(lr) else within(lr, "the learning rate")
        self.weight_decay, self.clip_norm = weight_decay, clip_norm
        self.steps = 0
        self._nesting: trees.Structure = None  # of the parameters that `update` serves
        self._moments: list[list[Node]] = []
        self._compiled: Any = None, None  # the kind that `update` is compiled for, and the function

    @property
    def options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.option_names}

    @functools.cached_property
    def kind(self) -> tuple[Any, ...]:
        """What is compiled into an update: all but the rate."""
        return type(self), *self.options.values()

    def rule(self, weight: Node, g: Node, moments: Sequence[Node], rate: Node, step: Node) -> tuple[Node, list[Node]]:
        """One weight's next value and next moments. `step` counts from 1."""
        raise NotImplementedError

    def apply(
        self,
        weights: Sequence[Node],
        gradients: Sequence[Node],
        moments: Sequence[Sequence[Node]],
        rate: Node,
        steps: Sequence[Node],
    ) -> list[tuple[Node, list[Node]]]:
        if self.clip_norm is not None:
            norm = sqrt(sum(sum_(square(g)) for g in gradients))
            gradients = [g * (self.clip_norm / maximum(norm, self.clip_norm)) for g in gradients]
        if self.weight_decay:
            gradients = [g + self.weight_decay * weight for g, weight in zip(gradients, weights)]
        return [self.rule(w, g, kept, rate, step) for w, g, kept, step in zip(weights, gradients, moments, steps)]

    def rates(self, count: int, span: range | None = None) -> np.ndarray:
        """The next steps' rates. `span` is the steps of the present `fit`, for a schedule that lasts as long."""
        if not callable(self.lr):
            return np.full(count, self.lr, np.float32)
        steps = np.arange(self.steps, self.steps + count)
        if not isinstance(self.lr, cosine):
            return np.array([self._rate(step) for step in steps.tolist()], np.float32)
        if self.lr.steps is None and span is not None:
            return dataclasses.replace(self.lr, steps=len(span))(steps - span.start).astype(np.float32)
        return self.lr(steps).astype(np.float32)

    def _rate(self, step: int) -> float:
        if not callable(self.lr):
            return self.lr
        if isinstance(self.lr, cosine):
            return _block_of_rates(self.lr, step // _BLOCK)[step % _BLOCK]
        return within(float(self.lr(step)), "a schedule's rate")

    def update(self, params: Any, grads: Any) -> Any:
        """The parameters after one step, nested as they came. The optimiser keeps the moments.

        It compiles itself. Within a function under `jit`, it becomes part of that function.

        >>> SGD(0.5).update({"w": np.ones(2)}, {"w": np.array([1.0, 2.0])})
        {'w': array([0.5, 0. ], dtype=float32)}
        """
        if self._compiled[0] != self.kind:
            self._compiled = self.kind, jit(self._traced_update)
        return self._compiled[1](params, grads)

    def _traced_update(self, params: Any, grads: Any) -> Any:
        traced = effects.get()
        if traced is None:
            raise GlassnetError("update takes arrays, or the arguments of a function under jit; a Model has fit")
        nesting = self._nesting if self._moments else trees.flatten(params)[1]
        own, given = trees.leaves_like(nesting, params), trees.leaves_like(nesting, grads)
        if own is None or any(kept[0].shape != constant(x).shape for kept, x in zip(self._moments, own)):
            raise ShapeError("this optimiser holds the moments of other parameters; make a new one")
        if given is None:
            raise ShapeError("expected gradients that are nested as the parameters are")
        weights, gradients = [constant(x) for x in own], [constant(g) for g in given]
        shapes: list[Any] = [x.shape for x in weights]
        if shapes != [g.shape for g in gradients]:
            raise ShapeError(f"expected gradients of shapes {shapes}, got {[g.shape for g in gradients]}")
        moments = self._moments or [[parameter(Cell(shape)) for _ in range(self.slots)] for shape in shapes]
        if self.slots:
            self._nesting, self._moments = nesting, moments

        clock = placeholder(Type((2,), FLOAT))
        traced.feeds[clock] = functools.partial(self._tick, self.kind)
        latest = [[traced.updates.get(moment, moment) for moment in kept] for kept in moments]
        updated = self.apply(weights, gradients, latest, clock[0], [clock[1]] * len(weights))
        for kept, (_, following) in zip(moments, updated):
            traced.updates.update(zip(kept, following))
        return trees.unflatten(nesting, [weight for weight, _ in updated])

    def _tick(self, kind: tuple[Any, ...]) -> np.ndarray:
        """The rate and the number of the step that begins."""
        if kind != self.kind:
            raise GlassnetError("the optimiser's options have changed since jit compiled them in; call gn.jit again")
        rate = self._rate(self.steps)
        self.steps += 1
        return np.array((rate, self.steps), np.float32)

    def __getstate__(self) -> dict[str, Any]:
        values = [[moment.attrs["cell"].value for moment in kept] for kept in self._moments]
        return vars(self) | {"_compiled": None, "_moments": values}

    def __setstate__(self, state: dict[str, Any]) -> None:
        moments = [[parameter(Cell.holding(value)) for value in kept] for kept in state["_moments"]]
        vars(self).update(state, _compiled=(None, None), _moments=moments)


@functools.lru_cache(8)
def _block_of_rates(schedule: cosine, number: int) -> list[float]:
    return schedule(np.arange(number * _BLOCK, (number + 1) * _BLOCK)).tolist()


class SGD(Optimizer):
    """v = momentum * v + g; weight -= lr * v."""

    momentum: Any = _Option(_fraction)

    def __init__(
        self,
        lr: Rate = 1e-3,
        momentum: float = 0.0,
        *,
        weight_decay: float = 0.0,
        clip_norm: float | None = None,
    ) -> None:
        self.momentum = momentum
        super().__init__(lr, weight_decay, clip_norm)

    @property
    def slots(self) -> int:  # type: ignore[override]
        return int(self.momentum > 0)

    def rule(self, weight: Node, g: Node, moments: Sequence[Node], rate: Node, step: Node) -> tuple[Node, list[Node]]:
        velocity = [self.momentum * v + g for v in moments]
        return weight - rate * (velocity[0] if velocity else g), velocity


class RMSprop(Optimizer):
    """v = alpha * v + (1 - alpha) * g**2; weight -= lr * g / (sqrt(v) + eps)."""

    slots = 1
    alpha: Any = _Option(_fraction)
    eps: Any = _Option(within)

    def __init__(
        self,
        lr: Rate = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        *,
        weight_decay: float = 0.0,
        clip_norm: float | None = None,
    ) -> None:
        self.alpha, self.eps = alpha, eps
        super().__init__(lr, weight_decay, clip_norm)

    def rule(self, weight: Node, g: Node, moments: Sequence[Node], rate: Node, step: Node) -> tuple[Node, list[Node]]:
        v = self.alpha * moments[0] + (1 - self.alpha) * g * g
        return weight - rate * g / (sqrt(v) + self.eps), [v]


class Adam(Optimizer):
    """weight -= lr * m / (sqrt(v) + eps), where m and v are unbiased running means of g and g**2."""

    slots = 2
    betas: Any = _Option(_fractions)
    eps: Any = _Option(within)

    def __init__(
        self,
        lr: Rate = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        *,
        weight_decay: float = 0.0,
        clip_norm: float | None = None,
    ) -> None:
        self.betas, self.eps = betas, eps
        super().__init__(lr, weight_decay, clip_norm)

    def rule(self, weight: Node, g: Node, moments: Sequence[Node], rate: Node, step: Node) -> tuple[Node, list[Node]]:
        first, second = self.betas
        m = first * moments[0] + (1 - first) * g
        v = second * moments[1] + (1 - second) * g * g
        spread = sqrt(v) * (1 / sqrt(1 - second**step)) + self.eps
        return weight - rate / (1 - first**step) * m / spread, [m, v]
