"""Where a compiled training step spends its time."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from glassnet.backends.cpu.executable import CpuExecutable
from glassnet.backends.cpu.expressions import Buffer, volume
from glassnet.backends.cpu.statements import Kernel
from glassnet.graph.operator import Operator
from glassnet.nn.define import whole
from glassnet.nn.optimizers import Adam, Optimizer
from glassnet.training import feeding
from glassnet.training.fitting.stepper import Stepper
from glassnet.training.summary import Table, table

if TYPE_CHECKING:
    from glassnet.training.model import Model

SECONDS, MOST_ROWS = 0.3, 8192  # of measuring, and in one call
COLUMNS = {"layer": "", "kernel": "", "shared": "", "µs": ",.1f", "GFLOPS": ",.0f", "share": ".1%"}


def profile(model: Model, x: Any, y: Any, batch_size: int, optimizer: Optimizer | None) -> Table:
    stepper = Stepper(model, optimizer or model.optimizer or Adam())
    feed = stepper.checked(feeding.feed(model, x, y))
    trainer, batch = stepper.trainer(feed), min(whole(batch_size, "batch_size"), feed.samples.rows)
    data = feed.samples.take(slice(max(batch, MOST_ROWS // feed.samples.time)))
    program = trainer.computation.program(data.ragged)
    executable = CpuExecutable(program, model.engine.threads, batch, data.time, timed=True)
    order = np.random.default_rng(0).permutation(data.rows).astype(np.int32)
    arrays = trainer.computation.arguments(data.ragged, stepper.given(trainer, data, order, data.rows // batch))

    restore, calls, steps = executable.snapshot(), list[tuple[float, dict[Kernel, float]]](), 1
    deadline = time.perf_counter() + SECONDS
    while len(calls) < 3 or time.perf_counter() < deadline:
        started = time.perf_counter()
        try:
            executable.run(arrays, steps * batch, data.time)
        finally:
            seconds = (time.perf_counter() - started) / steps
            restore()
        calls.append((seconds, executable.shares_of_time()))
        steps = max(1, min(data.rows // batch, int(SECONDS / 20 / seconds)))

    seconds, shares = min(calls, key=lambda call: call[0])
    names = {executable.plan.cells.get(cell): name for name, cell in model.params.cells.items()}
    rows = [
        (
            *_describe(kernel, model, names),
            seconds * share * 1e6,
            _flops(kernel) / max(seconds * share, 1e-9) / 1e9,
            share,
        )
        for kernel, share in shares.items()
    ]
    footer = (
        f"{seconds * 1e6:,.1f} µs for a step of {batch} samples on {executable.threads} "
        f"thread{'s' * (executable.threads > 1)}, of which {max(0, 1 - sum(shares.values())):.0%} between kernels; "
        f"{sum(map(_flops, shares)) / seconds / 1e9:,.0f} GFLOPS"
    )
    return table(COLUMNS, rows, footer)


def _describe(kernel: Kernel, model: Model, names: Mapping[Buffer | None, str]) -> tuple[str, str, str]:
    sources = [node.source for node in kernel.origins]
    layers = [model.name_of(x) for x in sources if x.label in model.layer_names or isinstance(x.op, Operator)]
    layers += [f"update {names[x.access.buffer]}" for x in kernel.stores if x.access.buffer in names]
    sizes = ["×".join(str(axis.room) for axis in axes) for axes in (kernel.outer + kernel.axes, kernel.reduced)]
    kind = "product" if kernel.factors else "reduce" if kernel.reduced else "map"
    shared = "" if not kernel.split else "samples" if not isinstance(kernel.split.size, int) else "weights"
    return ", ".join(dict.fromkeys(layers)) or "-", f"{kind} {' over '.join(filter(None, sizes))}", shared


def _flops(kernel: Kernel) -> int:
    """Those of products alone, as the hardware's peak counts them."""
    return 2 * volume(kernel.outer + kernel.axes + kernel.reduced) * bool(kernel.factors)
