"""The three recurrent cells, with PyTorch's equations and order of gates. Each gives every step's state."""

from collections.abc import Callable

from glassnet.errors import ShapeError
from glassnet.graph.node import Node
from glassnet.graph.structure import broadcast, reshape, zeros
from glassnet.nn.control import over_time
from glassnet.nn.define import expect_shape, operator
from glassnet.nn.maths import dense, real, sigmoid, tanh
from glassnet.nn.normalisation import layer_norm


def _width(x: Node, weight_ih: Node, weight_hh: Node, gates: int) -> int:
    if x.ndim != 3:
        raise ShapeError(
            f"expected (batch, time, features), got {x.shape}; "
            "pass tokens through Embedding or one_hot, or give a signal one feature with x[..., None]"
        )
    n = weight_hh.shape[-1] if weight_hh.ndim else 0
    assert isinstance(n, int)
    expect_shape(weight_hh, (gates * n, n), "weight_hh")
    expect_shape(weight_ih, (gates * n, x.shape[2]), f"for the input {x.shape} a weight_ih")
    return n


def _project(x: Node, weight: Node, bias: Node | None, gain: Node | None, n: int) -> Node:
    """x @ weight.T + bias. With a `gain`, each gate's n products are first normalised and scaled."""
    if gain is None:
        return dense(x, weight, bias)
    y = dense(x, weight)
    expect_shape(gain, y.shape[-1:], "a norm's gain")
    y = reshape(layer_norm(reshape(y, shape=(*y.shape[:-1], y.shape[-1] // n, n))), shape=y.shape) * gain
    return y if bias is None else y + bias


def _split(gates: Node, n: int, count: int) -> list[Node]:
    return [gates[:, gate * n : (gate + 1) * n] for gate in range(count)]


def _both(a: Node | None, b: Node | None) -> Node | None:
    return b if a is None else a if b is None else a + b


def _run(cell: Callable[..., list[Node]], inputs: Node, initial: list[Node | None], n: int, reverse: bool) -> Node:
    shape = (inputs.shape[0], n)
    for state in initial:
        if state is not None and state.shape not in (shape, (n,), (1, n)):
            raise ShapeError(f"expected an initial state of shape {(n,)} or {shape}, got {state.shape}")

    def step(states: list[Node], elements: list[Node]) -> tuple[list[Node], list[Node]]:
        following = cell(*elements, *states)
        return following, following[:1]

    states = [zeros(shape) if state is None else broadcast(real(state), shape=shape) for state in initial]
    return over_time(step, states, [inputs], reverse)[-1]


@operator
def rnn(
    x: Node,
    weight_ih: Node,
    weight_hh: Node,
    bias_ih: Node | None = None,
    bias_hh: Node | None = None,
    initial: Node | None = None,
    gain_ih: Node | None = None,
    gain_hh: Node | None = None,
    reverse: bool = False,
) -> Node:
    """h' = tanh(W x + U h + b)."""
    n = _width(x, weight_ih, weight_hh, 1)

    def cell(from_x: Node, h: Node) -> list[Node]:
        return [tanh(from_x + _project(h, weight_hh, None, gain_hh, n))]

    return _run(cell, _project(x, weight_ih, _both(bias_ih, bias_hh), gain_ih, n), [initial], n, reverse)


@operator
def gru(
    x: Node,
    weight_ih: Node,
    weight_hh: Node,
    bias_ih: Node | None = None,
    bias_hh: Node | None = None,
    initial: Node | None = None,
    gain_ih: Node | None = None,
    gain_hh: Node | None = None,
    reverse: bool = False,
    reset_before: bool = False,
) -> Node:
    """r, z = sigmoid(W x + U h + b); s = tanh(W x + b + r * (U h + b)); h' = (1 - z) * s + z * h.

    With `reset_before`, as in KANN, s = tanh(W x + U (r * h) + b).
    """
    n = _width(x, weight_ih, weight_hh, 3)

    def from_state(h: Node, rows: slice) -> Node:
        bias, gain = (None if vector is None else vector[rows] for vector in (bias_hh, gain_hh))
        return _project(h, weight_hh[rows], bias, gain, n)

    def cell(from_x: Node, h: Node) -> list[Node]:
        x_r, x_z, x_s = _split(from_x, n, 3)
        gates = 2 if reset_before else 3
        h_r, h_z, *h_s = _split(from_state(h, slice(2 * n if reset_before else None)), n, gates)
        r, z = sigmoid(x_r + h_r), sigmoid(x_z + h_z)
        s = tanh(x_s + (from_state(r * h, slice(2 * n, None)) if reset_before else r * h_s[0]))
        return [s + z * (h - s)]

    return _run(cell, _project(x, weight_ih, bias_ih, gain_ih, n), [initial], n, reverse)


@operator
def lstm(
    x: Node,
    weight_ih: Node,
    weight_hh: Node,
    bias_ih: Node | None = None,
    bias_hh: Node | None = None,
    initial: Node | None = None,
    initial_cell: Node | None = None,
    gain_ih: Node | None = None,
    gain_hh: Node | None = None,
    gain_cell: Node | None = None,
    reverse: bool = False,
) -> Node:
    """i, f, g, o = W x + U h + b; c' = sigmoid(f) * c + sigmoid(i) * tanh(g); h' = sigmoid(o) * tanh(c')."""
    n = _width(x, weight_ih, weight_hh, 4)

    def cell(from_x: Node, h: Node, c: Node) -> list[Node]:
        i, f, g, o = _split(from_x + _project(h, weight_hh, None, gain_hh, n), n, 4)
        c = sigmoid(f) * c + sigmoid(i) * tanh(g)
        return [sigmoid(o) * tanh(c if gain_cell is None else layer_norm(c, gain_cell)), c]

    inputs = _project(x, weight_ih, _both(bias_ih, bias_hh), gain_ih, n)
    return _run(cell, inputs, [initial, initial_cell], n, reverse)
