"""The networks in ONNX Runtime, as its fused operators in their own layouts, on one thread and on all."""

import functools
import os
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import InferenceSession as Session
from onnxruntime import SessionOptions

from benchmarks import layers
from benchmarks.networks import Network, Stage
from benchmarks.systems import Task, repeats

GATE_ORDER = {"rnn": [0], "gru": [1, 0, 2], "lstm": [0, 3, 1, 2]}  # ONNX's gates, by their place in PyTorch's order
ACTIVATIONS = {"cross_entropy": "Softmax", "binary_cross_entropy": "Sigmoid", "mse": "Identity"}


class Graph:
    """A network for one batch size. With `stepwise`, it takes one step, and the cells' states come in and go out."""

    def __init__(self, network: Network, shape: tuple[int, ...], stepwise: bool = False) -> None:
        self.network, self.stepwise, self.weights = network, stepwise, network.weights()
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.states: dict[str, tuple[int, ...]] = {}
        h = "x"
        for stage in network.stages():
            h = self._layer(stage, h)
        outputs = [self._node(ACTIVATIONS[network.loss], h), *(f"next {name}" for name in self.states)]
        graph = helper.make_graph(
            self.nodes,
            network.name,
            [
                helper.make_tensor_value_info(name, TensorProto.FLOAT, each)
                for name, each in {"x": shape, **self.states}.items()
            ],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
            self.constants,
        )
        self.model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])

    def _node(self, operator: str, *inputs: Any, also: tuple[str, ...] = (), **attributes: Any) -> str:
        """Each input is a value's name, or an array, which becomes a constant."""
        output = f"value {len(self.nodes)}"
        names = [each if isinstance(each, str) else f"{output}.{place}" for place, each in enumerate(inputs)]
        self.constants += [numpy_helper.from_array(each, name) for each, name in zip(inputs, names) if each is not name]
        self.nodes.append(helper.make_node(operator, names, [output, *also], **attributes))
        return output

    def _layer(self, stage: Stage, h: str) -> str:
        name, layer, shape = stage
        w, rank = [self.weights[f"{name}.{role}"] for role in layer.weights(shape)], len(shape) - 1
        match layer:
            case layers.Dense():
                return self._node("Add", self._node("MatMul", h, w[0].T), w[1])
            case layers.Tied(_, encoder):
                return self._node("Gemm", h, self.weights[f"{encoder}.weight"], *w)
            case layers.Conv(_, _, stride, padding):
                return self._node("Conv", h, *w, strides=[stride] * rank, pads=[padding] * 2 * rank)
            case layers.Pool(kind, size):
                operator = "MaxPool" if kind == "max" else "AveragePool"
                return self._node(operator, h, kernel_shape=[size] * rank, strides=[size] * rank)
            case layers.Recurrent(kind, n):
                return self._cells(name, kind, n, h, w)
            case layers.BatchNorm():
                return self._node("BatchNormalization", h, *w)
            case layers.Activation(kind):
                return self._node(kind.title(), h)
            case layers.Dropout():
                return h
            case layers.Flatten():
                return self._node("Flatten", self._node("Transpose", h, perm=[0, 2, 1]) if rank == 1 else h)
            case layers.LastStep():
                return self._node("Gather", h, np.array(-1))
        raise NotImplementedError(layer)

    def _cells(self, name: str, kind: str, n: int, h: str, weights: list[np.ndarray]) -> str:
        of_input, of_state, *biases = (
            w.reshape(-1, n, *w.shape[1:])[GATE_ORDER[kind]].reshape(1, *w.shape) for w in weights
        )
        states = [f"{name}.{part}" for part in ("hc" if kind == "lstm" else "h") if self.stepwise]
        self.states |= dict.fromkeys(states, (1, self.network.batch, n))
        options = {"linear_before_reset": 1} if kind == "gru" else {}
        inputs = h, of_input, of_state, np.hstack(biases), "", *states
        h = self._node(kind.upper(), *inputs, also=tuple(f"next {state}" for state in states), hidden_size=n, **options)
        return self._node("Squeeze", h, np.array([1]))

    def task(self, answer: Callable[[Session], object], run: Callable[[Session], object], steps: int) -> Task:
        sessions = {threads: self._session(threads) for threads in (1, len(os.sched_getaffinity(0)))}
        variants = {f"threads={threads}": functools.partial(run, session) for threads, session in sessions.items()}
        return Task(lambda: answer(sessions[1]), variants, steps)

    def _session(self, threads: int) -> Session:
        options = SessionOptions()
        options.intra_op_num_threads = threads
        return Session(self.model.SerializeToString(), options, providers=["CPUExecutionProvider"])


def _inputs(network: Network) -> np.ndarray:
    """Cells take time first, and convolutions channels first."""
    x = network.data(1)[0]
    if x.ndim == 3:
        x = x.swapaxes(0, 1) if network.has(layers.Recurrent) else x.swapaxes(1, 2)
    return np.ascontiguousarray(x)


def prediction(network: Network) -> Task:
    feed, calls = {"x": _inputs(network)}, range(repeats(network))

    def run(session: Session) -> None:
        for _ in calls:
            session.run(None, feed)

    def answer(session: Session) -> np.ndarray:
        (y,) = session.run(None, feed)
        return y.swapaxes(0, 1) if y.ndim == 3 else y

    return Graph(network, feed["x"].shape).task(answer, run, len(calls))


def streaming(network: Network) -> Task:
    inputs = list(_inputs(network)[:, None])
    graph = Graph(network, inputs[0].shape, stepwise=True)
    feed = {name: np.zeros(shape, np.float32) for name, shape in graph.states.items()}

    def run(session: Session) -> list[np.ndarray]:
        outputs = []
        for feed["x"] in inputs:
            y, *states = session.run(None, feed)
            feed.update(zip(graph.states, states))
            outputs.append(y)
        return outputs

    return graph.task(lambda session: np.concatenate(run(session)), run, len(inputs))
