"""Running the command as a user does, and small files of known structure to give it."""

import csv
import io
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from glassnet.cli import main

BIN = Path(sys.executable).parent


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out)))

    def column(self, name="prediction"):
        return [row[name] for row in self.rows]


class Command:
    """Takes a line of words, then arguments that may hold spaces."""

    def __init__(self, folder):
        self.folder = folder

    def start(self, line, *more, launcher=(), **options):
        words = [*launcher, BIN / "glassnet", *line.split(), *map(str, more)]
        environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        return subprocess.Popen(words, cwd=self.folder, env=environment, encoding="utf-8", **pipes, **options)

    def __call__(self, line, *more, stdin="", status=0, launcher=()):
        with self.start(line, *more, launcher=launcher) as process:
            try:
                out, err = process.communicate(stdin, timeout=200)
            finally:
                process.terminate()
        assert process.returncode == status and "Traceback" not in err, err
        return Result(process.returncode, out, err)


@pytest.fixture
def glassnet(tmp_path, monkeypatch):
    """The installed command, in an empty folder that is the test's own too."""
    monkeypatch.chdir(tmp_path)
    return Command(tmp_path)


@pytest.fixture
def call(glassnet, monkeypatch, capsys):
    """The same without a new process, for the many small cases."""
    monkeypatch.setattr(sys, "path", list(sys.path))

    def call(line, *more, status=0):
        monkeypatch.setattr(sys, "argv", ["glassnet", *line.split(), *map(str, more)])
        result = Result(main(), *capsys.readouterr())
        assert result.status == status, result.err
        return result

    return call


@pytest.fixture
def refused(call):
    """The one line with which the command refuses."""

    def refused(line, *more, status=1):
        result = call(line, *more, status=status)
        assert not result.out and result.err.splitlines()[-1].startswith("glassnet: ")
        return result.err.splitlines()[-1]

    return refused


@pytest.fixture
def write_csv(glassnet):
    def write(name, **columns):
        with Path(name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([columns, *zip(*columns.values())])

    return write


@pytest.fixture
def birds(write_csv):
    """birds.csv: three species in sorted order, told apart by columns whose units differ a millionfold."""
    generator = np.random.default_rng(0)
    kind = np.repeat([0, 1, 2], 40)
    columns = {
        "id": [f"b{row}" for row in range(len(kind))],
        "mass": generator.normal(5e4 + 2e3 * (kind == 1), 200).round(),
        "beak": generator.normal(0.01 + 0.002 * (kind == 2), 0.0002).round(6),
        "island": generator.choice(["North", "South"], len(kind)),
        "species": np.array(["auk", "gull", "tern"])[kind],
    }
    write_csv("birds.csv", **columns)
    return columns


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The folder that `glassnet demo` wrote, and what it printed."""
    folder = tmp_path_factory.mktemp("demo")
    return folder / "new" / "out", Command(folder)("demo --out new/out --json")
