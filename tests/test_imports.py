"""Imports point only towards the graph, and heavy packages load only where they are used."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "src/glassnet"

# A folder or module may import from its own level and from those before it.
LEVELS = [
    "errors files tensors",
    "graph",
    "backends",
    "nn",
    "data training",
    "formats view",
    "api",
    "__init__",
    "cli __main__",
]
LEVEL = {name: level for level, names in enumerate(LEVELS) for name in names.split()}

# A model's methods save, load, inspect and draw curves, and import what does that only when they are called.
OUTWARD = {("training/model.py", "formats"), ("training/model.py", "view"), ("training/fitting/progress.py", "view")}


def imports(tree, deferred=False):
    """Each part of glassnet that a module imports, and whether that waits until a function is called."""
    for node in ast.iter_child_nodes(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), "imports are absolute"
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for package, *rest in (f"{prefix}{alias.name}".split(".") for alias in node.names):
                if package == "glassnet":
                    yield rest[0] if rest and rest[0] in LEVEL else "__init__", deferred
        yield from imports(node, deferred or isinstance(node, ast.FunctionDef))


def test_imports_point_towards_the_graph():
    outward = []
    for file in SOURCE.rglob("*.py"):
        path = file.relative_to(SOURCE)
        own = LEVEL[path.parts[0].removesuffix(".py")]
        for part, deferred in imports(ast.parse(file.read_text("utf-8"))):
            if LEVEL[part] > own and not (deferred and (path.as_posix(), part) in OUTWARD):
                outward.append(f"{path} imports {part}")
    assert not outward


TRAIN = """
import glassnet as gn
x = gn.Input(2)
model = gn.Model(x, gn.Dense(2)(x), loss="cross_entropy")
model.fit([[0, 1], [1, 0]], [0, 1])
model.save("model.safetensors")
gn.load("model.safetensors").predict([[0, 1]])
gn.jit(gn.grad(gn.sin))(1.0)
"""


@pytest.mark.parametrize(
    ("code", "absent"),
    [("import glassnet", "numpy llvmlite"), (TRAIN, "jax torch onnx mpi4py anywidget pyarrow pooch PIL typer")],
    ids=["import", "train"],
)
def test_heavy_packages_stay_unloaded(code, absent, tmp_path):
    command = [sys.executable, "-c", f"{code}\nimport sys; print(*sys.modules)"]
    loaded = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout.split()
    assert "glassnet" in loaded
    assert set(loaded) & set(absent.split()) == set()
