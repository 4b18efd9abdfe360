"""The networks in glassnet, through its public names alone."""

from typing import Any, NamedTuple

import numpy as np

import glassnet as gn
from benchmarks import layers
from benchmarks.networks import LEARNING_RATE, Network, Stage
from benchmarks.systems import CHECKED_STEPS, Task, repeats


class Workload(NamedTuple):
    model: gn.Model
    x: np.ndarray
    y: np.ndarray
    optimizer: Any


def workload(network: Network, steps: int | None = None, **options: Any) -> Workload:
    """All that `fit` or `profile` needs, with `batch_size=network.batch`. The options are `gn.Model`'s."""
    return Workload(build(network, **options), *network.data(steps), _optimizer(network))


def build(network: Network, backend: str | None = "cpu", threads: int | None = None) -> gn.Model:
    h = x = gn.Input(network.shape)
    dense = {}
    for stage in network.stages():
        name, layer, shape = stage
        match layer:
            case layers.Dense(n):
                dense[name] = gn.Dense(n, name=name)
                h = dense[name](h)
            case layers.Tied(n, encoder):
                h = h @ dense[encoder].weight + gn.Param(np.zeros(n), name=f"{name}.bias")
            case layers.Conv(filters, size, stride, padding):
                h = (gn.Conv2d if len(shape) == 3 else gn.Conv1d)(filters, size, stride, padding, name=name)(h)
            case layers.Recurrent(kind, n):
                h = getattr(gn, kind.upper())(n, name=name)(h)
            case layers.BatchNorm():
                h = gn.BatchNorm(name=name)(h)
            case _:
                h = _weightless(stage, h)
    model = gn.Model(x, h, loss=network.loss, backend=backend, threads=threads)
    model.load_weights(network.weights())
    return model


def _weightless(stage: Stage, h: Any) -> Any:
    match stage.layer:
        case layers.Activation(kind):
            return getattr(gn, kind)(h)
        case layers.Pool(kind, size):
            return getattr(gn, f"{kind}_pool{len(stage.shape) - 1}d")(h, size)
        case layers.Dropout(rate):
            return gn.dropout(h, rate)
        case layers.Flatten():
            return gn.flatten(h)
        case layers.LastStep():
            return h[:, -1]
    raise NotImplementedError(stage.layer)


def _optimizer(network: Network) -> Any:
    return getattr(gn, network.optimizer)(LEARNING_RATE)


def training(network: Network, steps: int | None = None, **options: Any) -> Task:
    model, x, y, optimizer = workload(network, steps, **options)

    def fit(rows: int, epochs: int = 1) -> list[float]:
        settings = {"epochs": epochs, "batch_size": network.batch, "optimizer": optimizer, "verbose": False}
        return model.fit(x[:rows], y[:rows], **settings)["loss"]

    return Task(lambda: fit(network.batch, CHECKED_STEPS), {"fit": lambda: fit(len(x))}, len(x) // network.batch)


def prediction(network: Network) -> Task:
    model, x, _, _ = workload(network, 1)
    calls = range(repeats(network))

    def run() -> None:
        for _ in calls:
            model.predict(x)

    return Task(lambda: model.predict(x), {"predict": run}, len(calls))


def streaming(network: Network) -> Task:
    model, x, _, _ = workload(network, 1)
    step, inputs = model.stream(), list(np.ascontiguousarray(x.swapaxes(0, 1)))

    def run() -> list[np.ndarray]:
        return [step(each) for each in inputs]

    return Task(run, {"stream": run}, len(inputs))


def hand_loop(network: Network) -> Task:
    def loss(params: dict[str, Any], h: Any, y: Any) -> Any:
        for stage in network.stages():
            weight, bias = params.get(f"{stage.name}.weight"), params.get(f"{stage.name}.bias")
            match stage.layer:
                case layers.Dense():
                    h = gn.dense(h, weight, bias)
                case layers.Conv(_, _, stride, padding):
                    h = (gn.conv2d if h.ndim == 4 else gn.conv1d)(h, weight, stride, padding, bias=bias)
                case _:
                    h = _weightless(stage, h)
        return getattr(gn, network.loss)(h, y)

    gradient, optimizer, params = gn.jit(gn.value_and_grad(loss), "cpu"), _optimizer(network), network.weights()
    steps = min(network.steps, 32)
    batches = list(zip(*(np.split(array, steps) for array in network.data(steps))))

    def step(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        nonlocal params
        value, grads = gradient(params, x, y)
        params = optimizer.update(params, grads)
        return value

    def run() -> None:
        for x, y in batches:
            step(x, y)

    return Task(lambda: [float(step(*batches[0])) for _ in range(CHECKED_STEPS)], {"loop": run}, steps)
