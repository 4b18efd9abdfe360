"""Time MPI ranks of one thread each against one process of one thread: `python -m benchmarks.ranks`."""

import argparse
import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.markdown import heading, microseconds, row
from benchmarks.networks import NAMED, Network
from benchmarks.systems.glassnet import workload
from benchmarks.worker import ROOT

STEPS = 100


def measure(network: Network) -> None:
    """Run on each rank. The first prints the seconds of a step."""
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    model, x, y, optimizer = workload(network, STEPS, threads=1)
    options = {"batch_size": network.batch, "optimizer": optimizer, "comm": world if world.size > 1 else None}
    model.fit(x[: 4 * network.batch], y[: 4 * network.batch], verbose=False, **options)
    start = time.perf_counter()
    model.fit(x, y, epochs=3, verbose=False, **options)
    if not world.rank:
        print((time.perf_counter() - start) / (3 * STEPS))


def step_seconds(network: Network, ranks: int) -> float:
    launcher = Path(sys.executable).with_name("mpiexec")  # the mpich wheel's
    command = [launcher, "-n", str(ranks), sys.executable, "-m", "benchmarks.ranks", "--measure", network.name]
    return float(subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=["kann-cnn"], help=", ".join(NAMED))
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--measure", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    networks = [NAMED[name] for name in options.networks]
    if options.measure:
        return measure(networks[0])

    columns = ["Network", "Gradient, MB", "One process", f"{options.ranks} ranks", "Ratio"]
    heading("Ranks of one thread", "Microseconds a step, the median of interleaved rounds", columns)
    for network in networks:
        rounds = [[step_seconds(network, ranks) for ranks in (1, options.ranks)] for _ in range(options.rounds)]
        alone, together = map(statistics.median, zip(*rounds))
        megabytes = sum(weight.nbytes for weight in network.weights().values()) / 1e6
        row([network.name, f"{megabytes:.2f}", microseconds(alone), microseconds(together), f"{alone / together:.2f}×"])


if __name__ == "__main__":
    main()
