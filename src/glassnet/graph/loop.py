"""The `scan` primitive: a loop over the first axis that carries state. Its gradient is the reverse loop."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from glassnet.graph.autodiff import backward
from glassnet.graph.body import Body, trace
from glassnet.graph.elementwise import add
from glassnet.graph.node import FLOAT, Node, Rule, Type, rebuild, rewrite, topological
from glassnet.graph.primitive import Primitive, literal, placeholder, result, results
from glassnet.graph.reductions import contract, reduce_sum
from glassnet.graph.structure import reshape, scatter_add, zeros

Step = Callable[[list[Node], list[Node]], tuple[Sequence[Node], Sequence[Node]]]


@Primitive
def scan(*operands: Node, body: Body, carries: int, sequences: int, reverse: bool) -> list[Type]:
    """Takes initial states, sequences and captured values. Gives the final states, then the stacked outputs."""
    length = operands[carries].shape[0]
    stacked = [Type((length, *y.shape), y.dtype) for y in body.outputs[carries:]]
    return [x.type for x in operands[:carries]] + stacked


def parts(items: Sequence[Any], attrs: Mapping[str, Any]) -> tuple[list[Any], list[Any], list[Any]]:
    """A scan's operands, or its body's inputs, as states, sequences and captured values."""
    carries, end = attrs["carries"], attrs["carries"] + attrs["sequences"]
    return list(items[:carries]), list(items[carries:end]), list(items[end:])


def loop(step: Step, initial: Sequence[Node], xs: Sequence[Node], reverse: bool = False) -> Node:
    """The scan that repeats `step(states, elements) -> (states, outputs)`."""

    def function(arguments: list[Node]) -> list[Node]:
        states, outputs = step(arguments[: len(initial)], arguments[len(initial) :])
        return [*states, *outputs]

    body, captured = trace(function, [x.type for x in initial] + [Type(x.shape[1:], x.dtype) for x in xs])
    return scan(*initial, *xs, *captured, body=body, carries=len(initial), sequences=len(xs), reverse=reverse)


def replay(node: Node, operands: Sequence[Node], rule: Rule) -> Step:
    """A scan's step, with `rule` applied to its body and the captured values of `operands`."""
    body, carries = node.attrs["body"], node.attrs["carries"]

    def step(states: list[Node], elements: list[Node]) -> tuple[list[Node], list[Node]]:
        known = dict(zip(body.inputs, states + elements + parts(operands, node.attrs)[2]))
        outputs = rewrite(body.outputs, rule, known)
        return outputs[:carries], outputs[carries:]

    return step


@scan.gradient
def _(g: Mapping[int, Node], node: Node, *operands: Node, needed: list[bool], **attrs: Any) -> list[Node | None]:
    body, carries = attrs["body"], attrs["carries"]
    states, elements, captured = parts(body.inputs, attrs)
    carried = [index for index, state in enumerate(states) if state.dtype == FLOAT]
    emitted = sorted(index for index in g if index >= carries)

    # One step backwards, written on top of the forward body.
    seeds = [(body.outputs[index], placeholder(body.outputs[index].type)) for index in carried + emitted]
    later = [seed for _, seed in seeds]
    found = backward(seeds, states + [x for x, need in zip(body.inputs, needed) if need])
    earlier = [found[states[i]] if states[i] in found else zeros(states[i].shape) for i in carried]

    # A captured value's gradient is a sum over the steps, which is taken after the loop as one large product.
    per_step = [found[x] for x in elements if x in found]
    per_step += [factor for x in captured if x in found for factor in _factors(found[x])]
    stacks = _history(node, earlier + per_step) | dict(zip(later[len(carried) :], (g[i] for i in emitted)))
    computed = [x for x in dict.fromkeys(per_step) if x not in stacks]

    def step(state_gradients: list[Node], values: list[Node]) -> tuple[list[Node], list[Node]]:
        known = dict(zip(captured, parts(operands, attrs)[2]))
        known |= dict(zip(later, state_gradients)) | dict(zip(stacks, values))
        outputs = rewrite(earlier + computed, known=known)
        return outputs[: len(earlier)], outputs[len(earlier) :]

    last = [g[index] if index in g else zeros(states[index].shape) for index in carried]
    outcome = results(loop(step, last, list(stacks.values()), not attrs["reverse"]))
    stacks |= dict(zip(computed, outcome[len(carried) :]))
    gradients = dict(zip((states[index] for index in carried), outcome))
    gradients |= {x: stacks[found[x]] for x in elements if x in found}
    gradients |= {x: _summed_over_steps(found[x], stacks) for x in captured if x in found}
    return [gradients.get(x) for x in body.inputs]


def _history(node: Node, wanted: list[Node]) -> dict[Node, Node]:
    """The forward values that `wanted` is computed from, each with its stack over the steps."""
    body, carries = node.attrs["body"], node.attrs["carries"]
    _, elements, captured = parts(body.inputs, node.attrs)
    forward = {*topological(body.outputs), *body.inputs}
    used = [x for later in topological(wanted, forward) for x in later.inputs] + wanted
    stacks = dict(zip(elements, parts(node.inputs, node.attrs)[1]))
    kept = [x for x in used if x in forward and x not in stacks and x not in captured and x.op is not literal]
    outputs = (*body.outputs, *(x for x in dict.fromkeys(kept) if x not in body.outputs[carries:]))
    longer = scan.build(node.inputs, {**node.attrs, "body": Body(body.inputs, outputs)})
    return stacks | {x: result(longer, index=outputs.index(x, carries)) for x in kept}


def _passes_through(term: Node) -> bool:
    return term.op is reshape or (term.op is add and term.inputs[0].shape == term.inputs[1].shape)


def _factors(term: Node) -> list[Node]:
    """What `_summed_over_steps` needs stacks of."""
    if _passes_through(term):
        return [factor for x in term.inputs for factor in _factors(x)]
    return list(term.inputs) if term.op in (contract, reduce_sum, scatter_add) else [term]


def _summed_over_steps(term: Node, stacks: Mapping[Node, Node]) -> Node:
    if _passes_through(term):
        return rebuild(term, [_summed_over_steps(x, stacks) for x in term.inputs])
    factors = [stacks[x] for x in _factors(term)]
    if term.op is contract:
        of_a, of_b, of_y = term.attrs["labels"]
        steps = max(of_a + of_b, default=0) + 1
        return contract(*factors, labels=((steps, *of_a), (steps, *of_b), of_y))
    if term.op is scatter_add:
        return rebuild(term, factors)
    axes = term.attrs["axes"] if term.op is reduce_sum else ()
    return reduce_sum(*factors, axes=(0, *(axis + 1 for axis in axes)))


def share_loops(outputs: Sequence[Node]) -> list[Node]:
    """Run once each scan that its gradient has repeated with further outputs."""
    longest: dict[tuple[Node, ...], Node] = {}
    for node in topological(outputs):
        if node.op is scan:
            key = node.attrs["body"].inputs + node.inputs
            longest[key] = max(longest.get(key, node), node, key=lambda candidate: len(candidate.results))
    built: dict[Node, Node] = {}

    def share(node: Node, inputs: list[Node]) -> Node:
        if node.op is scan:
            own = node.attrs["body"].outputs
            longer = longest[node.attrs["body"].inputs + node.inputs]
            if longer.attrs["body"].outputs[: len(own)] == own:
                return built.setdefault(longer, rebuild(longer, inputs))
        return rebuild(node, inputs)

    return rewrite(outputs, share) if longest else list(outputs)
