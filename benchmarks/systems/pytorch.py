"""The networks in PyTorch: channels last, time first, fused cells, `foreach` updates and denormals flushed."""

import functools
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks import layers
from benchmarks.networks import LEARNING_RATE, Network, Stage
from benchmarks.systems import CHECKED_STEPS, Task, channels_last_weights, prepared_batches

THREADS = torch.get_num_threads()
LOSSES = {
    "cross_entropy": lambda logits, labels: functional.cross_entropy(logits.flatten(0, -2), labels.flatten()),
    "binary_cross_entropy": functional.binary_cross_entropy_with_logits,
    "mse": functional.mse_loss,
}

torch.set_flush_denormal(True)  # before any thread starts, so that they all inherit it


class Chain(nn.Module):
    """A convolution's sequence is an image one row high, since only images have a channels-last format."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.functions = [self._function(stage) for stage in network.stages()]
        state = self.state_dict()
        for name, weight in channels_last_weights(network).items():
            target = state[name if name in state else f"{name}_l0"]
            target.copy_(torch.from_numpy(weight).reshape(target.shape))

    def _function(self, stage: Stage) -> Callable[[Tensor], Tensor]:
        name, layer, shape = stage

        def kept(module: nn.Module) -> nn.Module:
            self.add_module(name, module)
            return module

        def pair(n: int, height: int = 1) -> tuple[int, int]:
            return n if len(shape) == 3 else height, n

        match layer:
            case layers.Dense(n):
                return kept(nn.Linear(shape[-1], n))
            case layers.Tied(n, encoder):
                bias = kept(nn.ParameterDict({"bias": torch.zeros(n)})).get_parameter("bias")
                weight = self.get_parameter(f"{encoder}.weight")
                return lambda h: torch.addmm(bias, h, weight)
            case layers.Conv(filters, size, stride, padding):
                return kept(nn.Conv2d(layers.channels(shape), filters, pair(size), pair(stride), pair(padding, 0)))
            case layers.Pool(kind, size):
                return functools.partial(getattr(functional, f"{kind}_pool2d"), kernel_size=pair(size))
            case layers.Recurrent(kind, n):
                cells = kept(getattr(nn, kind.upper())(shape[-1], n))
                return lambda h: cells(h)[0]
            case layers.BatchNorm():
                return kept((nn.BatchNorm2d if len(shape) > 1 else nn.BatchNorm1d)(layers.channels(shape)))
            case layers.Activation(kind):
                return getattr(torch, f"{kind}_")
            case layers.Dropout(rate):
                return nn.Dropout(rate)
            case layers.Flatten():
                return lambda h: h.permute(0, 2, 3, 1).flatten(1)
            case layers.LastStep():
                return lambda h: h[-1]
        raise NotImplementedError(layer)

    def forward(self, h: Tensor) -> Tensor:
        for function in self.functions:
            h = function(h)
        return h


def training(network: Network, steps: int | None = None, device: str = "cpu") -> Task:
    model = Chain(network).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    loss_of = LOSSES[network.loss]
    optimizer = getattr(torch.optim, network.optimizer)(model.parameters(), LEARNING_RATE, foreach=True)
    xs, ys = (torch.from_numpy(array).to(device) for array in prepared_batches(network, steps))
    if network.has(layers.Conv):
        xs = (xs if len(network.shape) == 3 else xs.unsqueeze(2)).permute(0, 1, 4, 2, 3)
    batches = list(zip(xs, ys if ys.is_floating_point() else ys.long()))

    def run(threads: int, batches: list[tuple[Tensor, Tensor]]) -> float:
        torch.set_num_threads(threads)
        for x, y in batches:
            optimizer.zero_grad()
            loss = loss_of(model(x), y)
            loss.backward()
            optimizer.step()
        return loss.item()

    variants = {f"threads={threads}": functools.partial(run, threads, batches) for threads in (THREADS, 1)}
    return Task(lambda: [run(THREADS, batches[:1]) for _ in range(CHECKED_STEPS)], variants, len(batches))
