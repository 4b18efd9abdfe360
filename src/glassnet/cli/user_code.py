"""A network given as file.py:function."""

import contextlib
import inspect
import re
import runpy
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from glassnet.errors import GlassnetError

T = TypeVar("T")


class UserFunction:
    def __init__(self, net: str) -> None:
        file, _, self.name = net.rpartition(":") if ".py:" in net else (net, "", "")
        self.path = Path(file)
        if not self.path.is_file():
            raise GlassnetError(f"there is no file {file}")
        sys.path.insert(0, str(self.path.resolve().parent))  # as for a script, so that it finds its neighbours
        with self._running():
            names = runpy.run_path(str(self.path))
        if not inspect.isfunction(names.get(self.name)):
            functions = ", ".join(name for name, value in names.items() if inspect.isfunction(value))
            raise GlassnetError(f"expected {file}:FUNCTION, where the file's functions are: {functions or 'none'}")
        self.function = names[self.name]
        parameters = inspect.signature(self.function).parameters.values()
        self.arguments = sum(parameter.default is parameter.empty for parameter in parameters)

    @staticmethod
    def is_named_by(net: str) -> bool:
        return bool(re.search(r"\.py(:\w*)?$", net))

    def call(self, kind: type[T], *arguments: Any) -> T:
        with self._running():
            result = self.function(*arguments)
        if not isinstance(result, kind):
            raise GlassnetError(
                "expected a function of () that returns a Model, or of (x) or (x, outputs) that returns a node, "
                f"but {self.name} returned {type(result).__name__}"
            )
        return result

    @contextlib.contextmanager
    def _running(self) -> Iterator[None]:
        """The user's prints stay out of the scores, and an exception becomes one line that gives its place."""
        try:
            with contextlib.redirect_stdout(sys.stderr):
                yield
        except Exception as error:
            frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(self.path)]
            place = f", line {frames[-1].lineno}" if frames else ""
            raise GlassnetError(f"{self.path}{place}: {type(error).__name__}: {error}") from None
