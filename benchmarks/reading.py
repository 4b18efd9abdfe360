"""Times `gn.read` on a CSV of MNIST's size against PyArrow alone: `python -m benchmarks.reading [FILE]`."""

import subprocess
import sys
import tempfile
from pathlib import Path

ROUNDS = 5

WRITE = """
import sys, numpy as np
from glassnet.data import read
images, labels = read("mnist-sample")
rows = np.column_stack([labels, np.round(images.reshape(len(images), -1) * 255)]).astype(int)
header = ["label", *(f"{y}x{x}" for y in range(1, 29) for x in range(1, 29))]
lines = [",".join(map(str, row)) for row in [header, *rows.tolist()]]
with open(sys.argv[1], "w") as file:
    print(*lines[:1], *12 * lines[1:], sep="\\n", file=file)
"""
MEASURE = """
import resource, sys, time, pyarrow.csv
from glassnet.data import read
start = time.perf_counter()
{call}
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""
CALLS = {
    "pyarrow.csv.read_csv": "pyarrow.csv.read_csv(sys.argv[1])",
    "gn.read": "read(sys.argv[1])",
}


def run(program: str, path: Path) -> list[float]:
    """Each program has a process of its own, so that its peak memory is its own."""
    output = subprocess.run([sys.executable, "-c", program, path], capture_output=True, check=True).stdout
    return [float(word) for word in output.split()]


def compare(path: Path) -> None:
    results: dict[str, list[list[float]]] = {name: [] for name in CALLS}
    for _ in range(ROUNDS):
        for name, call in CALLS.items():
            results[name].append(run(MEASURE.format(call=call), path))
    engine, own = (min(rounds)[0] for rounds in results.values())
    units_a_megabyte = 2**20 if sys.platform == "darwin" else 2**10
    for name, rounds in results.items():
        seconds, peak = min(rounds)
        print(f"{name:<22}{seconds:6.2f} s{peak / units_a_megabyte:7.0f} MB")
    print(f"{path.stat().st_size / 2**20:.0f} MB file, best of {ROUNDS}: {own / engine:.2f}× the engine's time")


def main() -> None:
    if len(sys.argv) > 1:
        return compare(Path(sys.argv[1]))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "digits.csv")
        run(WRITE, path)
        compare(path)


if __name__ == "__main__":
    main()
