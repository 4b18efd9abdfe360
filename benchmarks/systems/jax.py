"""The networks in JAX: channels last, time first, donated buffers, and either a jitted step or a scan over steps."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from benchmarks import layers
from benchmarks.networks import LEARNING_RATE, Network
from benchmarks.systems import CHECKED_STEPS, Task, channels_last_weights, prepared_batches

Arrays = dict[str, Array]


def _weights(network: Network) -> tuple[Arrays, Arrays]:
    """The learnt weights, as (*window, inputs, outputs), and batch norm's running statistics."""
    learnt: Arrays = {}
    running: Arrays = {}
    for name, weight in channels_last_weights(network).items():
        axes = (*range(2, weight.ndim), 1, 0) if weight.ndim > 1 else (0,)
        (running if ".running_" in name else learnt)[name] = jnp.array(weight.transpose(axes))
    return learnt, running


def _loss(network: Network, learnt: Arrays, running: Arrays, key: Any, h: Array, y: Array) -> Any:
    """The loss, and the next running statistics."""
    weights, running = learnt | running, dict(running)
    for number, (name, layer, shape) in enumerate(network.stages()):
        w = {role: weights[f"{name}.{role}"] for role in layer.weights(shape)}
        rank = len(shape) - 1
        match layer:
            case layers.Dense():
                h = h @ w["weight"] + w["bias"]
            case layers.Tied(_, encoder):
                h = h @ learnt[f"{encoder}.weight"].T + w["bias"]
            case layers.Conv(_, _, stride, padding):
                layout = ("NHWC", "HWIO", "NHWC") if rank == 2 else ("NWC", "WIO", "NWC")
                window = [stride] * rank, [(padding, padding)] * rank
                h = lax.conv_general_dilated(h, w["weight"], *window, dimension_numbers=layout) + w["bias"]
            case layers.Pool(kind, size):
                h = _pool(h, kind, size)
            case layers.Recurrent(kind, n):
                h = _recur(kind, n, w, h)
            case layers.BatchNorm():
                axes, count = tuple(range(h.ndim - 1)), h.size // h.shape[-1]
                mean, variance = h.mean(axes), h.var(axes)
                for role, seen in ("running_mean", mean), ("running_var", variance * count / (count - 1)):
                    running[f"{name}.{role}"] = 0.9 * running[f"{name}.{role}"] + 0.1 * seen
                h = (h - mean) * (w["weight"] * lax.rsqrt(variance + 1e-5)) + w["bias"]
            case layers.Activation(kind):
                h = getattr(jax.nn, kind)(h)
            case layers.Dropout(rate):
                h = jnp.where(
                    jax.random.bernoulli(jax.random.fold_in(key, number), 1 - rate, h.shape), h / (1 - rate), 0
                )
            case layers.Flatten():
                h = h.reshape(len(h), -1)
            case layers.LastStep():
                h = h[-1]
    if network.loss == "cross_entropy":
        return -(jax.nn.log_softmax(h) * jax.nn.one_hot(y, h.shape[-1])).sum(-1).mean(), running
    return (jnp.square(h - y) if network.loss == "mse" else jax.nn.softplus(h) - h * y).mean(), running


def _pool(h: Array, kind: str, size: int) -> Array:
    """By reshaping, since the gradient of `lax.reduce_window` is several times slower on a CPU."""
    counts = [n // size for n in h.shape[1:-1]]
    h = h[:, *(slice(count * size) for count in counts)]
    h = h.reshape(len(h), *(n for count in counts for n in (count, size)), -1)
    return (jnp.max if kind == "max" else jnp.mean)(h, tuple(range(2, h.ndim - 1, 2)))


def _recur(kind: str, n: int, w: dict[str, Any], xs: Array) -> Array:
    def step(state: tuple[Array, ...], from_input: Array) -> tuple[tuple[Array, ...], Array]:
        from_state = state[0] @ w["weight_hh"] + w["bias_hh"]
        if kind == "rnn":
            state = (jnp.tanh(from_input + from_state),)
        elif kind == "gru":
            reset, keep = jnp.split(jax.nn.sigmoid(from_input[:, : 2 * n] + from_state[:, : 2 * n]), 2, -1)
            new = jnp.tanh(from_input[:, 2 * n :] + reset * from_state[:, 2 * n :])
            state = (new + keep * (state[0] - new),)
        else:
            write, keep, new, read = jnp.split(from_input + from_state, 4, -1)
            memory = jax.nn.sigmoid(keep) * state[1] + jax.nn.sigmoid(write) * jnp.tanh(new)
            state = (jax.nn.sigmoid(read) * jnp.tanh(memory), memory)
        return state, state[0]

    initial = (jnp.zeros((xs.shape[1], n)),) * (2 if kind == "lstm" else 1)
    return lax.scan(step, initial, xs @ w["weight_ih"] + w["bias_ih"])[1]


def _moments(network: Network, learnt: Arrays) -> tuple[Array, dict[str, list[Array]]]:
    slots = range(2 if network.optimizer == "Adam" else 1)
    return jnp.zeros((), int), {name: [jnp.zeros_like(weight) for _ in slots] for name, weight in learnt.items()}


def _update(network: Network, learnt: Arrays, moments: Any, grads: Arrays) -> tuple[Arrays, Any]:
    count, updated, kept = moments[0] + 1, {}, {}
    for name, g in grads.items():
        if network.optimizer == "Adam":
            m, v = kept[name] = [0.9 * moments[1][name][0] + 0.1 * g, 0.999 * moments[1][name][1] + 0.001 * g * g]
            m, v = m * (1 / (1 - 0.9**count)), v * (1 / (1 - 0.999**count))
        else:
            m, v = g, 0.99 * moments[1][name][0] + 0.01 * g * g
            kept[name] = [v]
        updated[name] = learnt[name] - LEARNING_RATE * m / (jnp.sqrt(v) + 1e-8)
    return updated, (count, kept)


def _step(network: Network, state: Any, batch: tuple[Array, Array]) -> tuple[Any, Array]:
    learnt, running, moments = state
    key = jax.random.fold_in(jax.random.key(0), moments[0])
    (loss, running), grads = jax.value_and_grad(_loss, 1, has_aux=True)(network, learnt, running, key, *batch)
    learnt, moments = _update(network, learnt, moments, grads)
    return (learnt, running, moments), loss


def _task(network: Network, step: Any, scan: bool) -> Task:
    """`step` takes the state and a batch, and gives the next state and the loss."""
    learnt, running = _weights(network)
    state = learnt, running, _moments(network, learnt)
    arrays = prepared_batches(network)
    stacked, batches = jax.device_put(arrays), jax.device_put(list(zip(*arrays)))
    scanned = jax.jit(functools.partial(lax.scan, step), donate_argnums=0)

    def run(function: Any, inputs: list[Any]) -> Array:
        nonlocal state
        for each in inputs:
            state, loss = function(state, each)
        return jax.block_until_ready((state, loss))[1]

    variants = {"step": lambda: run(step, batches)} | ({"scan": lambda: run(scanned, [stacked])} if scan else {})
    return Task(lambda: [float(run(step, batches[:1])) for _ in range(CHECKED_STEPS)], variants, len(batches))


def training(network: Network) -> Task:
    # XLA runs a convolution inside a scan many times slower.
    return _task(network, jax.jit(functools.partial(_step, network), donate_argnums=0), not network.has(layers.Conv))


def hand_loop(network: Network) -> Task:
    gradient = jax.jit(jax.value_and_grad(lambda learnt, x, y: _loss(network, learnt, {}, None, x, y)[0]))
    update = jax.jit(functools.partial(_update, network), donate_argnums=(0, 1))

    def step(state: Any, batch: tuple[Array, Array]) -> tuple[Any, Array]:
        learnt, running, moments = state
        loss, grads = gradient(learnt, *batch)
        learnt, moments = update(learnt, moments, grads)
        return (learnt, running, moments), loss

    return _task(network, step, scan=False)
