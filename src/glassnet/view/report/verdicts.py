"""How the model does on all the rows, and which of them to show in depth."""

import dataclasses
from typing import Any

import numpy as np

from glassnet.graph.node import Node
from glassnet.graph.operator import lower
from glassnet.nn import maths
from glassnet.training.computation import BULK, Computation
from glassnet.training.inference.prediction import joined
from glassnet.training.model import Model
from glassnet.view.panel import Style, make_panel
from glassnet.view.report.data import Data
from glassnet.view.report.probe import Seen, repeatable

MOST_WORST = 10
MOST_CLASSES = 1000  # in a confusion matrix
MAP_WIDTH = 780  # pixels


class Verdicts:
    def __init__(self, model: Model, data: Data, count: int) -> None:
        self.model, self.data = model, data
        self.losses, self.predicted, self.truth = self._score_all()
        self.wrong = None if self.truth is None else self.predicted != self.truth
        ranked = self._ranked()
        worst = ranked[: min(MOST_WORST, count // 3)]
        first = np.setdiff1d(np.arange(min(count, data.samples.rows)), worst)[: count - len(worst)]
        self.rows = np.union1d(first, worst).astype(int)
        self.worst = np.searchsorted(self.rows, ranked[np.isin(ranked, self.rows)][:MOST_WORST])

    def _score_all(self) -> list[Any]:
        """Each row's loss, and each row's or step's predicted and true class, as far as the model has them."""
        data = self.data
        predicted = None if data.probabilities is None else maths.argmax(data.probabilities, -1)
        nodes = [self._row_losses(), predicted, data.truth]
        wanted = [x for x in nodes if x is not None]
        if not wanted:
            return nodes
        pieces = self._computation(wanted, compiled=data.samples.rows > BULK).over(data.samples)
        found = {x: joined(x, pieces, place, data.samples.lengths is not None) for place, x in enumerate(wanted)}
        flat = {x: np.concatenate(v, axis=None) if isinstance(v, list) else v.ravel() for x, v in found.items()}
        return [None if x is None else flat[x] for x in nodes]

    def _row_losses(self) -> Node | None:
        """The sum of the loss operators. It ranks the rows, even where the loss scales it or adds to it."""
        heads = [head.node for head in self.data.objective.heads] if self.data.objective else []
        parts = [head.op.build(head.inputs, {**head.attrs, "reduction": "none"}) for head in heads]
        return sum(parts[1:], parts[0]) if parts else None

    def _computation(self, nodes: list[Node], compiled: bool) -> Computation:
        engine = self.model.engine if compiled else dataclasses.replace(self.model.engine, backend="numpy")
        with repeatable(self.model).active() as context:
            return Computation(engine, context, lower(nodes))

    def _ranked(self) -> np.ndarray:
        """The mistakes, or without classes all the rows, from the highest loss down."""
        rows = np.flatnonzero(self.wrong) if self.wrong is not None and self.data.one_class_each else None
        if self.losses is None:
            return np.empty(0, int) if rows is None else rows
        rows = np.arange(len(self.losses)) if rows is None else rows
        return rows[np.argsort(-np.nan_to_num(self.losses[rows], nan=np.inf), kind="stable")]

    def _shown_losses(self) -> np.ndarray | None:
        objective, samples = self.data.objective, self.data.samples
        if not objective:
            return None
        if objective.averages:
            return self.losses[self.rows]
        # A loss of the user's own need not be a mean over samples, so each is run alone.
        alone = self._computation([objective.loss], compiled=False)
        return np.concatenate([alone.run(batch, 1)[0] for batch in samples.batches(1, self.rows)])

    def facts(self) -> list[str]:
        if not self.data.given:
            return []
        total, shown = self.data.samples.rows, len(self.rows)
        facts = [f"{total:,} sample{'s' * (total > 1)}" + f", {shown} shown in depth" * (shown < total)]
        facts += [f"mean loss {self.losses.mean():.4g}"] if self.data.objective and self.data.objective.averages else []
        return facts + ([] if self.wrong is None else [f"accuracy {1 - self.wrong.mean():.1%}"])

    def spec(self, seen: Seen) -> dict[str, Any]:
        """What js/samples.js draws."""
        data, losses = self.data, self._shown_losses()
        samples: list[dict[str, Any]] = [{"row": row} for row in self.rows.tolist()] if data.given else []
        probabilities = seen.values[data.probabilities] if data.probabilities is not None else None
        maps = []
        if losses is not None:
            maps.append(_map(losses[None], "Loss", cmap="magma"))
        if probabilities is not None and data.one_class_each:
            truth = None if self.truth is None else self.truth[self.rows].astype(int)
            label = "Probabilities: a row for each class" + ", and a ring on the true one" * (truth is not None)
            maps.append(_map(probabilities.T, label, truth, value_range=(0, 1)))
            for key, classes in (("predicted", self.predicted), ("truth", self.truth)):
                for sample in samples if classes is not None else []:
                    sample[key] = int(classes[sample["row"]])
        return {
            "samples": samples,
            "losses": None if losses is None else make_panel(losses, Style("loss", cmap="magma", stats=False)).spec(),
            "probabilities": probabilities if data.one_class_each else None,
            "classes": self._class_names(0 if probabilities is None else probabilities.shape[-1]),
            "maps": maps if len(samples) > 1 else [],
            "confusion": None if probabilities is None else self._confusion(probabilities.shape[-1]),
            "worst": self.worst.tolist(),
        }

    def _class_names(self, count: int) -> list[str]:
        for key in ("classes", "alphabet"):
            names = self.model.metadata.get(key)
            if isinstance(names, list | str) and len(names) == count:
                return [str(name) for name in names]
        return [str(number) for number in range(count)]

    def _confusion(self, classes: int) -> dict[str, Any] | None:
        if self.truth is None or classes > MOST_CLASSES:
            return None
        pairs = self.truth.astype(int) * classes + self.predicted.clip(0, classes - 1)
        counts = np.bincount(pairs, minlength=classes**2).reshape(classes, classes)
        style = Style("Confusion: true class down, predicted across", frame_axis=None, stats=False)
        return make_panel(counts, style).spec()


def _map(values: np.ndarray, label: str, rings: np.ndarray | None = None, **options: Any) -> dict[str, Any]:
    """A column for each sample."""
    panel = make_panel(values, Style(label, frame_axis=None, stats=False, **options))
    if rings is not None:
        points = list(zip(rings, range(len(rings))))
        panel.mark({"points": points, "shape": "circle", "color": "#ff5c8a", "faded": True})
    cell = min(24, MAP_WIDTH / values.shape[1], 480 / values.shape[0])
    return panel.spec() | {"cellPixels": int(cell) or cell}
