"""The installed command takes a KANN model through every format."""

import subprocess
import sys
from pathlib import Path

import numpy as np

import glassnet as gn


def glassnet(*arguments, folder):
    command = Path(sys.executable).with_name("glassnet")
    return subprocess.run([command, *map(str, arguments)], cwd=folder, capture_output=True, text=True)


def test_a_model_passes_through_every_format(shared, tmp_path):
    source = shared / "kann/cases/gru.kan"
    for pair in [
        (source, "a.onnx"),
        ("a.onnx", "b.safetensors"),
        ("b.safetensors", "c.o"),
        ("b.safetensors", "d.wasm"),
    ]:
        done = glassnet("convert", *pair, folder=tmp_path)
        assert done.returncode == 0, done.stderr
    case = np.load(source.with_suffix(".npz"))
    np.testing.assert_allclose(gn.load(tmp_path / "b.safetensors", "numpy").predict(case["x"]), case["out"], atol=1e-5)
    assert "void c_step(const float *input, float *output, void *workspace);" in (tmp_path / "c.h").read_text()
    assert (tmp_path / "d.wasm").read_bytes()[:4] == b"\0asm" and (tmp_path / "d.mjs").exists()


def test_a_damaged_model_gets_one_line(tmp_path):
    (tmp_path / "bad.onnx").write_bytes(b"\xff" * 20)
    done = glassnet("convert", "bad.onnx", "m.safetensors", folder=tmp_path)
    assert done.returncode != 0
    assert done.stderr.count("\n") == 1 and "bad.onnx: not a whole ONNX file" in done.stderr
