"""Timing systems against each other on one network, in interleaved rounds, after checking that they agree."""

import statistics
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from benchmarks.networks import Network
from benchmarks.worker import System, Worker, WorkerError

LEARNING = "training", "hand_loop"  # the kinds of task whose step is an update
SECONDS = {"training": 0.2, "hand_loop": 0.1, "prediction": 0.04, "streaming": 0.04}  # for a variant in a round
HOPELESS = 1.5  # a variant this many times slower than its system's best, after two rounds, is timed no further
TOLERANCE = 1e-3
# For the losses of successive steps. The first updates follow a gradient's sign, which magnifies rounding errors.
STEP_TOLERANCES = 1e-4, 3e-3, 3e-2


@dataclass
class Result:
    """`rounds` has each system's seconds a step in every round, at its best variant. The first system is judged."""

    network: Network
    rounds: dict[str, list[float]] = field(default_factory=dict)
    fault: str = ""

    @property
    def times(self) -> dict[str, float]:
        return {label: statistics.median(rounds) for label, rounds in self.rounds.items()}

    @property
    def ratio(self) -> float:
        own, *peers = self.times.values()
        return min(peers) / own

    @property
    def round_ratios(self) -> list[float]:
        return [min(peers) / own for own, *peers in zip(*self.rounds.values())]


def mean_ratio(results: Sequence[Result]) -> float:
    return statistics.geometric_mean(result.ratio for result in results)


def disagreement(answers: dict[str, object], tolerance: ArrayLike = TOLERANCE) -> str:
    """What is wrong, if any system's numbers differ from the first's."""
    (judged, expected), *others = ((label, np.asarray(answer)) for label, answer in answers.items())
    for label, found in others:
        if found.shape != expected.shape:
            return f"{judged} gives the shape {expected.shape}, but {label} {found.shape}"
        wrong = ~np.isclose(found, expected, np.asarray(tolerance), 1e-5)
        if wrong.any():
            return f"{judged} gives {expected[wrong][0]:.6g}, but {label} {found[wrong][0]:.6g}"
    return ""


class Track:
    """Runs races, and keeps the workers between them."""

    def __init__(self, rounds: int) -> None:
        self.rounds = rounds
        self.workers: dict[System, Worker] = {}

    def race(self, kind: str, network: Network, systems: Sequence[System]) -> Result:
        """`kind` names a function of the systems' modules, such as "training"."""
        workers = self._workers(systems)
        try:
            return self._race(kind, network, workers)
        except WorkerError as error:
            return Result(network, fault=str(error))

    def crowd(self, network: Network, systems: Sequence[System]) -> tuple[float, float]:
        """The seconds of a training step for one system alone, and for the slowest when all train at once."""
        workers = list(self._workers(systems).values())
        (variant,) = {worker.prepare("training", network, False)[1][0] for worker in workers}
        with ThreadPoolExecutor() as pool:
            rounds = [
                [max(pool.map(lambda worker: worker.pace(variant, 0.6), some)) for some in (workers[:1], workers)]
                for _ in range(self.rounds)
            ]
        alone, together = map(statistics.median, zip(*rounds))
        return alone, together

    def _workers(self, systems: Sequence[System]) -> dict[str, Worker]:
        for system in systems:
            if system not in self.workers or self.workers[system].process.poll() is not None:
                self.workers[system] = Worker(system)
        return {system.label: self.workers[system] for system in systems}

    def _race(self, kind: str, network: Network, workers: dict[str, Worker]) -> Result:
        check = len(workers) > 1
        with ThreadPoolExecutor() as pool:
            answers, variants = zip(*pool.map(lambda worker: worker.prepare(kind, network, check), workers.values()))
        paces: dict[str, dict[str, list[float]]] = {
            label: {variant: [] for variant in names} for label, names in zip(workers, variants)
        }
        for number in range(self.rounds):
            for label, worker in workers.items():
                if number == 2:
                    best = min(map(min, paces[label].values()))
                    paces[label] = {name: seen for name, seen in paces[label].items() if min(seen) <= HOPELESS * best}
                for variant, seen in paces[label].items():
                    seen.append(worker.pace(variant, SECONDS[kind]))
        rounds = {label: min(seen.values(), key=statistics.median) for label, seen in paces.items()}
        tolerance = STEP_TOLERANCES if kind in LEARNING else TOLERANCE
        return Result(network, rounds, disagreement(dict(zip(workers, answers)), tolerance))

    def close(self) -> None:
        while self.workers:
            self.workers.popitem()[1].close()
