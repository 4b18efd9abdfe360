"""Damaged inputs give a result or a clear error, and never a crash, a hang or a flood of memory."""

import json
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("parser", ["knd", "idx", "layers", "metadata"])
def test_only_clear_errors_come_out(parser):
    script = Path(__file__).with_name("fuzzing.py")
    result = subprocess.run([sys.executable, script, parser, "300"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    outcomes = json.loads(result.stdout)
    assert outcomes["taken"] >= 10 and outcomes["refused"] >= 10
