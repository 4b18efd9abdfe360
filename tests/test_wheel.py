"""The wheel holds all that the package reads when it runs, which an editable install cannot show."""

import zipfile
from pathlib import Path

from hatchling.build import build_wheel

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_every_file_of_the_package(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    with zipfile.ZipFile(tmp_path / build_wheel(str(tmp_path))) as wheel:
        shipped = set(wheel.namelist())
        assert b"CC BY-SA" in wheel.read("glassnet/data/mnist_sample/README.md")
    files = [path for path in (ROOT / "src").rglob("[!.]*") if path.is_file() and "__pycache__" not in path.parts]
    assert {path.relative_to(ROOT / "src").as_posix() for path in files} <= shipped
    assert {"glassnet/py.typed", "glassnet/view/js/report.js", "glassnet/formats/loader.js"} <= shipped
