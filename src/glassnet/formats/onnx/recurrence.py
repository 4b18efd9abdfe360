"""ONNX's RNN, GRU and LSTM, whose weights stay as they are stored, with the gates put in order in the graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from glassnet.errors import FormatError
from glassnet.formats.onnx import GATE_PLACES
from glassnet.formats.onnx.values import Value, as_node, known, refuse, split, transpose, unsqueeze
from glassnet.graph.node import Node
from glassnet.graph.primitive import constant, param
from glassnet.graph.sizes import has_batch
from glassnet.nn import maths, recurrent, shapes
from glassnet.nn.control import scan

_ACTIVATIONS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}


def recurrence(
    kind: str,
    x: Value,
    w: Value,
    r: Value,
    b: Value | None = None,
    sequence_lens: Value | None = None,
    initial_h: Value | None = None,
    initial_c: Value | None = None,
    peepholes: Value | None = None,
    *,
    hidden_size: int = 0,
    direction: str = "forward",
    activations: Sequence[str] = (),
    layout: int = 0,
    linear_before_reset: int = 0,
    input_forget: int = 0,
) -> list[Node]:
    reversals = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[direction]
    refuse(sequence_lens=sequence_lens is not None, peepholes=peepholes is not None, input_forget=input_forget)
    refuse(activations=list(activations) != (_ACTIVATIONS[kind] * 2)[: len(activations)])
    sequence = as_node(x) if layout else transpose(x, perm=(1, 0, 2))
    if not has_batch(sequence.shape[0]):
        raise FormatError("the batch must be the first axis of the model's inputs; export with batch_first=True")
    n: Any = r.shape[-1]
    places = GATE_PLACES[kind]

    def gates(stacked: Value, side: int, first: int = 0) -> Node:
        return shapes.concatenate([as_node(stacked)[side, (first + i) * n : (first + i + 1) * n] for i in places])

    passes, cells = [], []
    for side, reverse in enumerate(reversals):
        weights = {"weight_ih": gates(w, side), "weight_hh": gates(r, side)}
        if b is not None:
            weights |= {"bias_ih": gates(b, side), "bias_hh": gates(b, side, len(places))}
        for name, state in (("initial", initial_h), ("initial_cell", initial_c)):
            if state is not None and (start := _initial(state, side, layout)) is not None:
                weights[name] = start
        options = {"reset_before": not linear_before_reset} if kind == "GRU" else {}
        passes.append(getattr(recurrent, kind.lower())(sequence, **weights, reverse=reverse, **options))
        if kind == "LSTM":
            cells.append(_last_cell(sequence, weights, reverse))
    last = [steps[:, 0 if reverse else -1] for steps, reverse in zip(passes, reversals)]
    y = _stacked(passes, 2)
    finals = [_stacked(states, 1 if layout else 0) for states in (last, cells) if states]
    return [y if layout else transpose(y, perm=(1, 2, 0, 3)), *finals]


def _stacked(xs: Sequence[Node], axis: int) -> Node:
    return shapes.stack(xs, axis) if len(xs) > 1 else unsqueeze(xs[0], np.array([axis]))


def _initial(state: Value, side: int, layout: int) -> Node | None:
    """One direction's state. A stored one has a row for each sample of the exporter's example."""
    key = (slice(None), side) if layout else side
    if isinstance(state, Node) and state.op is not param:
        return state[key] if has_batch(state.shape[1 - layout]) else state[key][0]
    rows = known(state)[key]
    if (rows != rows[0]).any():
        raise FormatError("its initial state differs from sample to sample; export with a free batch size")
    return as_node(state)[key][0] if rows.any() else None


def _last_cell(x: Node, weights: dict[str, Node], reverse: bool) -> Node:
    """glassnet's LSTM shows h alone, so a model that uses the last c runs this loop for it."""
    n = weights["weight_hh"].shape[-1]

    def step(states: list[Node], from_x: Node) -> tuple[list[Node], None]:
        h, c = states
        i, f, g, o = split(from_x + maths.dense(h, weights["weight_hh"], weights.get("bias_hh")), axis=1, num_outputs=4)
        c = maths.sigmoid(f) * c + maths.sigmoid(i) * maths.tanh(g)
        return [maths.sigmoid(o) * maths.tanh(c), c], None

    initial = [weights.get(name, shapes.broadcast_to(constant(0.0), (n,))) for name in ("initial", "initial_cell")]
    return scan(step, initial, maths.dense(x, weights["weight_ih"], weights.get("bias_ih")), reverse)[0][1]
