"""The benchmark's sections. Each prints its Markdown tables row by row, and notes how it stands to its targets."""

import statistics
import tempfile
from dataclasses import replace
from typing import NamedTuple

from benchmarks import layers
from benchmarks.markdown import heading, microseconds, row
from benchmarks.networks import NAMED, Network
from benchmarks.peak import CORES, peak_flops
from benchmarks.race import LEARNING, Result, Track, mean_ratio
from benchmarks.startup import Start, first_step
from benchmarks.worker import System

# Without these, glibc hands each large buffer back to the kernel, and a peer pays for its pages at every step.
KEEP_MEMORY = ("MALLOC_TRIM_THRESHOLD_", "4000000000"), ("MALLOC_MMAP_THRESHOLD_", "1000000000")
GLASSNET = System("glassnet", "glassnet")
PYTORCH = System("PyTorch", "pytorch", KEEP_MEMORY)
JAX = System("JAX", "jax", (*KEEP_MEMORY, ("JAX_PLATFORMS", "cpu")))
ONNX_RUNTIME = System("ONNX Runtime", "onnx_runtime", KEEP_MEMORY)

AVX2_CPU = "haswell"
ONLY_AVX2 = (
    ("GLASSNET_CPU", AVX2_CPU),
    ("ATEN_CPU_CAPABILITY", "avx2"),
    ("ONEDNN_MAX_CPU_ISA", "AVX2"),
    ("MKL_ENABLE_INSTRUCTIONS", "AVX2"),
    ("XLA_FLAGS", "--xla_cpu_max_isa=AVX2"),
)
SECTIONS = "train", "random", "predict", "startup", "loops", "threads", "crowded", "avx2"


def suited(system: System, network: Network) -> System:
    """XLA's convolutions need more scratch than a thread's own heap keeps. One heap for all slows other networks."""
    uses_xla = ("JAX_PLATFORMS", "cpu") in system.variables and network.has(layers.Conv)
    return system._replace(variables=(*system.variables, ("MALLOC_ARENA_MAX", "1"))) if uses_xla else system


class Verdict(NamedTuple):
    what: str
    ratio: float
    target: float


class Benchmark:
    """Has a method for each of `SECTIONS`. `only`, if it holds any networks, replaces each section's own."""

    def __init__(self, track: Track, drawn: list[Network], only: list[Network], alone: bool) -> None:
        self.track, self.drawn, self.only, self.alone = track, drawn, only, alone
        self.verdicts: list[Verdict] = []
        self.faults: list[str] = []
        self.headline: list[Result] = []

    def train(self) -> None:
        title, networks = "Training", [each for each in self._chosen(*NAMED) if each.name in NAMED]
        self.headline = self._table(title, "training", networks, [GLASSNET, PYTORCH, JAX])
        for result in self.headline:
            self._judge(f"{title}, {result.network.name}", [result], each=1.8 if result.network.name == "lstm" else 2)
        self._judge(title, self.headline, mean=2.5)

    def random(self) -> None:
        title = "Training, other shapes"
        self._judge(title, self._table(title, "training", self._others(), [GLASSNET, PYTORCH, JAX]), each=1, mean=2)

    def predict(self) -> None:
        named = [each for each in self._chosen("mlp", "digits", "gru") if each.name in NAMED]
        for title, networks in ("Prediction", named), ("Prediction, other shapes", self._others()):
            sized = [replace(network, batch=batch) for network in networks for batch in (1, 256)]
            self._judge(title, self._table(title, "prediction", sized, [GLASSNET, ONNX_RUNTIME]), each=1, mean=1.5)

    def loops(self) -> None:
        stateful = layers.Recurrent, layers.BatchNorm, layers.Dropout
        title = "A hand-written training loop"
        plain = [each for each in self._chosen("tiny", "mlp", "digits") if not any(map(each.has, stateful))]
        self._judge(title, self._table(title, "hand_loop", plain, [GLASSNET, JAX]), each=1)

        title = "A step of a stream"
        chosen = self._chosen("gru", "lstm")
        streams = [replace(each, batch=1) for each in chosen if len(each.output) == 2]
        self._judge(title, self._table(title, "streaming", streams, [GLASSNET, ONNX_RUNTIME]), each=1)

    def threads(self) -> None:
        title = "Two threads against one"
        systems = [System(f"threads={n}", "glassnet", options=(("threads", n),)) for n in (2, 1)]
        self._judge(title, self._table(title, "training", self._chosen("digits", "gru"), systems), each=1.7)

    def crowded(self) -> None:
        title = "Two trainings at once"
        heading(title, "Microseconds a step, for the slower of the two", ["Network", "Alone", "Together", "Speed kept"])
        for network in self._chosen("mlp", "digits", "gru"):
            alone, together = self.track.crowd(network, [GLASSNET, GLASSNET._replace(label="another")])
            row([network.name, microseconds(alone), microseconds(together), f"{alone / together:.0%}"])
            self.verdicts.append(Verdict(f"{title}, {network.name}, against one alone", alone / together, 0.4))

    def avx2(self) -> None:
        title = "Training with AVX2 only"
        systems = [each._replace(variables=each.variables + ONLY_AVX2) for each in (GLASSNET, PYTORCH, JAX)]
        self._judge(title, self._table(title, "training", self._chosen(*NAMED), systems, AVX2_CPU), mean=1.5)

    def startup(self) -> None:
        for network in self._chosen("digits"):
            title = f"Start-up, {network.name}"
            heading(title, "From starting Python to the end of the first step", ["System", "Seconds", "Peak MB"])
            starts = self._starts(network)
            for label, start in starts.items():
                row([label, f"{start.seconds:.2f}", f"{start.megabytes:.0f}"])
            if not self.alone:
                cold, warm, peer = starts.values()
                self.verdicts += [
                    Verdict(f"{title}, empty cache", peer.seconds / cold.seconds, 2),
                    Verdict(f"{title}, warm cache", peer.seconds / warm.seconds, 4),
                    Verdict(f"Peak memory, {network.name}", peer.megabytes / max(cold.megabytes, warm.megabytes), 2),
                ]

    def summarise(self) -> None:
        if self.verdicts:
            heading("Targets", "How many times better than the best peer", ["What", "Ratio", "Target", "Met"])
        for what, ratio, target in self.verdicts:
            row([what, f"{ratio:.2f}×", f"{target:g}×", "yes" if ratio >= target else "**no**"])

    def _chosen(self, *names: str) -> list[Network]:
        return self.only or [NAMED[name] for name in names]

    def _others(self) -> list[Network]:
        return [each for each in self.only or self.drawn if each.name not in NAMED]

    def _starts(self, network: Network) -> dict[str, Start]:
        rounds = []
        for _ in range(min(self.track.rounds, 3)):
            with tempfile.TemporaryDirectory() as cache:
                own = GLASSNET._replace(variables=(("GLASSNET_CACHE", cache),))
                systems = {"glassnet, empty cache": own, "glassnet, warm cache": own}
                # `KEEP_MEMORY` would only add to the peer's peak.
                systems |= {} if self.alone else {PYTORCH.label: PYTORCH._replace(variables=())}
                rounds.append([first_step(system, network) for system in systems.values()])
        return {label: Start(*map(statistics.median, zip(*starts))) for label, starts in zip(systems, zip(*rounds))}

    def _table(
        self, title: str, kind: str, networks: list[Network], systems: list[System], cpu: str | None = None
    ) -> list[Result]:
        """Race each network and print its row. Gives the results that have a peer and no fault."""
        if not networks:
            return []
        systems = [system for system in systems if system.module == "glassnet" or not self.alone]
        peak, compared, described = peak_flops(cpu), len(systems) > 1, networks[0].name not in NAMED
        columns = ["Network", "Batch", *(system.label for system in systems), *["Ratio", "By round"] * compared]
        columns += ["Share of peak", *["Layers"] * (described and kind == "training")]
        unit = "call" if kind == "prediction" else "step"
        heading(title, f"Microseconds a {unit}. The peak is {peak / 1e9:.0f} GFLOPS on {CORES} cores", columns)
        results = []
        for network in networks:
            result = self.track.race(kind, network, [suited(system, network) for system in systems])
            cells = [network.name, str(network.batch), *_figures(result, _flops(kind, network) / peak)]
            if result.fault:
                self.faults.append(f"{title}, {network.name}: {result.fault}")
                cells[0] += " (**failed**)"
            elif compared:
                results.append(result)
            row([*cells, str(network) * bool(result.rounds)], len(columns))
        if len(results) > 1:
            row(["Geometric mean", *[""] * (1 + len(systems)), f"**{mean_ratio(results):.2f}×**"], len(columns))
        return results

    def _judge(self, title: str, results: list[Result], each: float = 0, mean: float = 0) -> None:
        if each and results:
            worst = min(results, key=lambda result: result.ratio)
            which = f", worst ({worst.network.name}, batch {worst.network.batch})" * (len(results) > 1)
            self.verdicts.append(Verdict(title + which, worst.ratio, each))
        if mean and results:
            self.verdicts.append(Verdict(f"{title}, geometric mean of {len(results)}", mean_ratio(results), mean))


def _flops(kind: str, network: Network) -> float:
    flops = network.flops(training=kind in LEARNING)
    return flops / network.shape[0] if kind == "streaming" else flops


def _figures(result: Result, limit: float) -> list[str]:
    """`limit` is the seconds that a step's multiply-adds take at the peak."""
    times = list(result.times.values())
    cells = [microseconds(seconds) for seconds in times]
    if len(times) > 1:
        cells += [f"{result.ratio:.2f}×", f"{min(result.round_ratios):.2f}–{max(result.round_ratios):.2f}"]
    return cells + [f"{limit / own:.0%}" for own in times[:1]]
