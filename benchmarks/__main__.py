"""Times glassnet against its peers, and prints Markdown tables. It needs Linux and an idle machine."""

import argparse
import contextlib
import importlib.metadata
import shlex
import sys
from pathlib import Path

import llvmlite.binding as llvm

from benchmarks.chart import chart
from benchmarks.networks import NAMED, Network, network_named, random_network
from benchmarks.peak import CORES
from benchmarks.race import Track
from benchmarks.sections import SECTIONS, Benchmark

SEED_SPACING = 1000


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def workload(name: str) -> Network:
    try:
        return network_named(name)
    except ValueError as error:
        raise argparse.ArgumentTypeError(error) from None


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("sections", nargs="*", metavar="SECTION", help=f"{', '.join(SECTIONS)}; all, or with --only the first two")
    add("--only", nargs="+", type=workload, default=[], metavar="NAME", help=f"{', '.join(NAMED)}, or random-N")
    add("--seed", type=int, default=0, help=f"the random networks start at random-N, where N is {SEED_SPACING} × SEED")
    add("--count", type=positive, default=12, help="random networks to draw (default: %(default)s)")
    add("--rounds", type=positive, default=5, help="interleaved rounds, whose median counts (default: %(default)s)")
    add("--alone", action="store_true", help="time glassnet without its peers")
    add("--chart", type=Path, metavar="FILE.svg", help="draw the results of the train section")
    options = parser.parse_args()
    options.sections = options.sections or SECTIONS[: 2 if options.only else None]
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"expected sections among {', '.join(SECTIONS)}, got {', '.join(unknown)}")
    if options.seed < 0:
        parser.error("--seed must not be negative")
    if options.chart and (options.alone or "train" not in options.sections):
        parser.error("--chart needs the train section and the peers")
    return options


def introduce(options: argparse.Namespace) -> None:
    packages = ["glassnet", "llvmlite", *["torch", "jax", "onnxruntime"] * (not options.alone)]
    versions = ", ".join(f"{package} {importlib.metadata.version(package)}" for package in packages)
    print(f"`{shlex.join(['python', '-m', 'benchmarks', *sys.argv[1:]])}` on {CORES} {llvm.get_host_cpu_name()} cores,")
    print(f"with {versions}. Times are medians of {options.rounds} rounds.")


def main() -> None:
    options = parse()
    introduce(options)
    drawn = [random_network(SEED_SPACING * options.seed + number) for number in range(options.count)]
    with contextlib.closing(Track(options.rounds)) as track:
        benchmark = Benchmark(track, drawn, options.only, options.alone)
        for section in options.sections:
            getattr(benchmark, section)()
    benchmark.summarise()
    if benchmark.faults:
        sys.exit("\n".join(["\nThese failed, and count in no target:", *benchmark.faults]))
    if options.chart and benchmark.headline:
        options.chart.parent.mkdir(parents=True, exist_ok=True)
        options.chart.write_text(chart(benchmark.headline), encoding="utf-8")


if __name__ == "__main__":
    main()
