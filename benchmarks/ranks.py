"""Time MPI ranks of one thread each against one process of one thread: `python -m benchmarks.ranks`."""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.markdown import heading, microseconds, row
from benchmarks.networks import NAMED, Network
from benchmarks.systems.glassnet import workload
from benchmarks.worker import ROOT

STEPS, SECONDS = 100, 2.0  # in an epoch; and of one process in a round, roughly


def race(network: Network, rounds: int) -> list[str]:
    """Run on each rank. Gives a row of the table."""
    from mpi4py import MPI

    world = MPI.COMM_WORLD

    def training(rows: int, comm: MPI.Comm | None = None) -> Callable[[int], object]:
        model, x, y, optimizer = workload(network, STEPS, threads=1)
        options = {"batch_size": rows, "optimizer": optimizer, "comm": comm, "verbose": False}
        return lambda epochs: model.fit(x[: STEPS * rows], y[: STEPS * rows], epochs=epochs, **options)

    def pace(fit: Callable[[int], object], epochs: int, working: bool = True) -> float:
        """Seconds a step on the slowest rank that is working. The others sleep, where a barrier would spin."""
        world.Barrier()
        start = time.perf_counter()
        if working:
            fit(epochs)
        seconds, everyone = time.perf_counter() - start, world.Ibarrier()
        while not everyone.Test():
            time.sleep(0.005)
        return world.allreduce(seconds, MPI.MAX) / (epochs * STEPS)

    fits = training(network.batch), training(network.batch, world), training(network.batch // world.size)
    for fit in fits:
        fit(1)
    epochs = max(1, round(SECONDS / STEPS / pace(fits[0], 1)))
    paces = [
        [pace(fits[0], epochs, world.rank == number % world.size), pace(fits[1], epochs), pace(fits[2], epochs)]
        for number in range(rounds)
    ]
    alone, together, unlinked = map(statistics.median, zip(*paces))
    ratios = [one / all_ranks for one, all_ranks, _ in paces]
    megabytes = sum(weight.nbytes for weight in network.weights().values()) / 1e6
    figures = [f"{alone / together:.2f}×", f"{min(ratios):.2f} to {max(ratios):.2f}", f"{alone / unlinked:.2f}×"]
    return [network.name, f"{megabytes:.2f}", microseconds(alone), microseconds(together), *figures]


def on_each_rank(networks: list[str], rounds: int) -> None:
    from mpi4py import MPI

    first, ranks = not MPI.COMM_WORLD.rank, f"{MPI.COMM_WORLD.size} ranks"
    if first:
        note = (
            "Microseconds a step, the median of interleaved rounds. The last column is the ratio for as many processes "
            "that each train on their share of a batch and exchange nothing: what this machine allows"
        )
        heading("Ranks of one thread", note, ["Network", "Gradient, MB", "Alone", ranks, "Ratio", "Rounds", "Unlinked"])
    for name in networks:
        cells = race(NAMED[name], rounds)
        if first:
            row(cells)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=["kann-cnn"], help=", ".join(NAMED))
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=16)
    parser.add_argument("--launched", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.launched:
        on_each_rank(options.networks, options.rounds)
        return 0
    launcher = Path(sys.executable).with_name("mpiexec")  # the mpich wheel's
    program = [sys.executable, "-m", "mpi4py", "-m", "benchmarks.ranks", *sys.argv[1:], "--launched"]
    return subprocess.run([launcher, "-n", str(options.ranks), *program], cwd=ROOT).returncode


if __name__ == "__main__":
    sys.exit(main())
