"""Time and peak memory from starting Python to the end of the first training step."""

import subprocess
import sys
import time
from typing import NamedTuple

from benchmarks.networks import Network
from benchmarks.worker import ROOT, System

# The memory comes from /proc because `getrusage` carries the parent's peak over into a child.
PROGRAM = """
import time
from benchmarks.networks import network_named
from benchmarks.systems.{module} import training
next(iter(training(network_named({name!r}), steps=1).variants.values()))()
print(time.time(), open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


class Start(NamedTuple):
    seconds: float
    megabytes: float


def first_step(system: System, network: Network) -> Start:
    command = [sys.executable, "-c", PROGRAM.format(module=system.module, name=network.name)]
    start = time.time()
    end, kilobytes = subprocess.check_output(command, cwd=ROOT, env=system.environment()).split()
    return Start(float(end) - start, int(kilobytes) / 1024)
