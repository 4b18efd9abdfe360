"""Scores that need all predictions at once. With several outputs, each is the mean over them."""

import numpy as np


def ranking_scores(scores: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """The area under the ROC curve and the average precision, over the columns that hold both outcomes."""
    columns = [_ranked(s, t) for s, t in zip(scores.T, truth.T) if t.any() and not t.all()]
    return dict(zip(("auroc", "average_precision"), np.mean(columns, 0).tolist())) if columns else {}


def _ranked(scores: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    order = np.argsort(-scores)
    ends = np.flatnonzero(np.append(np.diff(scores[order]) != 0, True))  # equal scores share one threshold
    hits = np.cumsum(truth[order])[ends]
    recall, fallout = np.append(0, hits) / hits[-1], np.append(0, ends + 1 - hits) / (len(truth) - hits[-1])
    return float(np.trapezoid(recall, fallout)), float(np.diff(recall) @ (hits / (ends + 1)))


def r_squared(predictions: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """The share of variance explained, over the columns that vary."""
    varying = np.ptp(truth, axis=0) > 0
    if not varying.any():
        return {}
    errors = np.square(predictions - truth).mean(0, dtype=np.float64)
    return {"r2": float(np.mean(1 - errors[varying] / truth.var(0, dtype=np.float64)[varying]))}
