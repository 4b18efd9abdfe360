"""What `fit` shows while it runs: a bar with the time left, and a line for each epoch, and in a notebook curves."""

from __future__ import annotations

import contextlib
import html
import sys
import time
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from glassnet.training.model import Model


class Progress:
    """Counts, and shows nothing."""

    def __init__(self, epochs: int, steps: int) -> None:
        self.epochs, self.total = epochs, epochs * steps
        self.epoch, self.done, self.drawn = 1, 0, 0.0
        self.first: tuple[float, int] | None = None  # after the first call, so that compiling does not count
        self.lines: list[str] = []

    def advance(self, losses: np.ndarray) -> None:
        self.done += len(losses)
        now = time.monotonic()
        self.first = self.first or (now, self.done)
        if now - self.drawn > 0.1:
            self.drawn = now
            text = f"epoch {self.epoch}/{self.epochs}  loss {losses.mean():.4f}"
            if self.total and self.done > self.first[1]:
                left = round((now - self.first[0]) / (self.done - self.first[1]) * max(self.total - self.done, 0))
                text += f"  {left // 60}:{left % 60:02} left"
            self.draw(text)

    def end_epoch(self, history: Mapping[str, list[float]]) -> None:
        scores = "  ".join(f"{key} {values[-1]:.4f}" for key, values in history.items())
        self.write(f"epoch {self.epoch}/{self.epochs}  {scores}")
        self.epoch += 1

    def draw(self, text: str) -> None:
        pass

    def write(self, line: str) -> None:
        pass

    def close(self) -> None:
        pass


class _Terminal(Progress):
    def __init__(self, epochs: int, steps: int) -> None:
        from rich import console, progress

        super().__init__(epochs, steps)
        columns = progress.BarColumn(), progress.TextColumn("{task.description}", markup=False)
        self.console = console.Console(stderr=True, highlight=False, markup=False, soft_wrap=True)
        self.bar = progress.Progress(
            *columns,
            console=self.console,
            transient=True,
            auto_refresh=False,
            redirect_stdout=sys.stdout.isatty(),
            disable=not self.console.is_terminal,
        )
        self.task = self.bar.add_task("compiling", total=self.total or None)
        self.bar.start()

    def draw(self, text: str) -> None:
        self.bar.update(self.task, completed=self.done, description=text, refresh=True)

    def write(self, line: str) -> None:
        self.console.print(line)

    def close(self) -> None:
        if self.console.is_terminal:
            self.bar.stop()


class _Notebook(Progress):
    def __init__(self, epochs: int, steps: int) -> None:
        from IPython.display import display

        super().__init__(epochs, steps)
        self.handle = display({"text/plain": ""}, raw=True, display_id=True)
        self.losses = [np.empty(0, np.float32)]
        self.scores: list[tuple[int, dict[str, float]]] = []

    def advance(self, losses: np.ndarray) -> None:
        self.losses.append(losses)
        super().advance(losses)

    def end_epoch(self, history: Mapping[str, list[float]]) -> None:
        self.scores.append((self.done, {key: values[-1] for key, values in history.items()}))
        super().end_epoch(history)

    def draw(self, text: str) -> None:
        from glassnet.view.curves import draw_curves

        self.losses = [np.concatenate(self.losses)]
        curves = draw_curves(self.losses[0], self.scores, self.total if text else 0)
        value = f'value="{self.done}" max="{self.total}"' if self.total else ""
        bar = f"<progress {value}></progress> {html.escape(text)}" if text else ""
        lines = "\n".join(self.lines)
        page = f"<div>{curves}</div><pre>{html.escape(lines)}</pre>{bar}"
        self.handle.update({"text/plain": lines, "text/html": page}, raw=True)

    def write(self, line: str) -> None:
        self.lines.append(line)

    def close(self) -> None:
        self.draw("")


def in_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")


@contextlib.contextmanager
def progress_display(model: Model, epochs: int, steps: int, verbose: bool) -> Iterator[Progress]:
    kind = Progress if not verbose else _Notebook if in_notebook() else _Terminal
    with contextlib.closing(kind(epochs, steps)) as progress:
        yield progress
