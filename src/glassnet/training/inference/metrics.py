"""Scores that are no mean over the rows. With several outputs, each is the mean over them."""

import numpy as np


class Ranking:
    """The area under the ROC curve and the average precision, over the columns that hold both outcomes."""

    def __init__(self) -> None:
        self.parts: list[tuple[np.ndarray, np.ndarray]] = []

    def add(self, scores: np.ndarray, truth: np.ndarray) -> None:
        self.parts.append((scores, truth > 0.5))

    def scores(self) -> dict[str, float]:
        scores, truth = map(np.concatenate, zip(*self.parts))
        columns = [_ranked(s, t) for s, t in zip(scores.T, truth.T) if t.any() and not t.all()]
        return dict(zip(("auroc", "average_precision"), np.mean(columns, 0).tolist())) if columns else {}


def _ranked(scores: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    order = np.argsort(-scores)
    ends = np.flatnonzero(np.append(np.diff(scores[order]) != 0, True))  # equal scores share one threshold
    hits = np.cumsum(truth[order])[ends]
    recall, fallout = np.append(0, hits) / hits[-1], np.append(0, ends + 1 - hits) / (len(truth) - hits[-1])
    return float(np.trapezoid(recall, fallout)), float(np.diff(recall) @ (hits / (ends + 1)))


class RSquared:
    """The share of variance explained, over the columns that vary. It keeps sums alone."""

    def __init__(self) -> None:
        self.rows, self.origin, self.sums = 0, np.zeros(()), np.zeros((3, 1))

    def add(self, predictions: np.ndarray, truth: np.ndarray) -> None:
        if not self.rows:
            self.origin = truth[0].astype(np.float64)  # sums from here do not cancel, and a level column's are 0
        self.rows += len(truth)
        shifted, errors = truth - self.origin, np.subtract(predictions, truth, dtype=np.float64)
        self.sums = self.sums + np.array([shifted.sum(0), *(np.einsum("ij,ij->j", x, x) for x in (shifted, errors))])

    def scores(self) -> dict[str, float]:
        total, squares, errors = self.sums[:, self.sums[1] > 0]
        return {"r2": float(np.mean(1 - errors / (squares - total**2 / self.rows)))} if len(total) else {}
