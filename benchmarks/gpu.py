"""Test the JAX back end on a GPU, then time it beside PyTorch and plain JAX there: `python -m benchmarks.gpu`.

With `--cpu`, it is timed beside plain JAX on the processor instead.
"""

import argparse
import contextlib
import os
import subprocess
import sys
from dataclasses import replace

from benchmarks.markdown import heading, microseconds, row
from benchmarks.networks import NAMED
from benchmarks.race import Track
from benchmarks.sections import KEEP_MEMORY, suited
from benchmarks.worker import ROOT, System

ON_CPU = (*KEEP_MEMORY, ("JAX_PLATFORMS", "cpu"))
ON_GPU = (
    ("JAX_PLATFORMS", "cuda"),  # an error where there is no GPU
    ("XLA_PYTHON_CLIENT_PREALLOCATE", "false"),  # three processes share the card
    ("NVIDIA_TF32_OVERRIDE", "0"),  # true float32 for every system
    ("JAX_DEFAULT_MATMUL_PRECISION", "highest"),
)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=["digits", "kann-cnn", "lstm"], help=", ".join(NAMED))
    parser.add_argument("--cpu", action="store_true")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()

    variables = ON_CPU if options.cpu else ON_GPU
    systems = [System("glassnet", "glassnet", variables, (("backend", "jax"),)), System("JAX", "jax", variables)]
    if not options.cpu:
        systems.append(System("PyTorch", "pytorch", variables, (("device", "cuda"),)))
        tests = [sys.executable, "-m", "pytest", "-q", "-x", "-k", "jax", "tests/training"]
        repeatable = {"XLA_FLAGS": "--xla_gpu_deterministic_ops=true"}  # some tests compare bits
        if status := subprocess.run(tests, cwd=ROOT, env=os.environ | dict(variables) | repeatable).returncode:
            return status

    labels = [system.label for system in systems]
    columns = ["Network", "Batch", *labels, *(f"{peer} / glassnet" for peer in labels[1:])]
    heading("Training through JAX", "Microseconds a step, the median of interleaved rounds", columns)
    faults = []
    with contextlib.closing(Track(options.rounds)) as track:
        for name in options.networks:
            for batch in (64,) if options.cpu else (64, 1024):
                network = replace(NAMED[name], batch=batch)
                result = track.race("training", network, [suited(system, network) for system in systems])
                times = list(result.times.values())
                ratios = [f"{peer / times[0]:.2f}×" for peer in times[1:]]
                row([name, str(batch), *map(microseconds, times), *ratios], len(columns))
                faults += [f"{name} at batch {batch}: {result.fault}"] * bool(result.fault)
    print(*faults, sep="\n", file=sys.stderr)
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
