"""A short run of the fuzzer, in a process of its own because it caps the memory."""

import json
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="the caps use Linux's accounting")
@pytest.mark.parametrize("suffix", ["safetensors", "kan", "onnx"])
def test_damaged_files_open_or_are_refused_clearly(suffix, request):
    if suffix == "kan":
        request.getfixturevalue("shared")
    command = [sys.executable, "-m", "formats.fuzz", suffix, "250"]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    tally = json.loads(done.stdout)
    assert tally["refused"] > 25 and tally["ran"] > 25
