"""How well a run's confidence separates right answers from wrong ones, and how well it is calibrated."""

from itertools import pairwise
from typing import Any

import numpy as np

MIN_CORRECT_F1 = 50  # the word F1 from which an answer counts as right
BANDS = (0, 0.5, 0.7, 0.85, 1)  # the edges of the confidence bins


def auc(higher: np.ndarray, lower: np.ndarray) -> float:
    """ROC AUC, from 0 to 100: how often a value from `higher` exceeds one from `lower`. A tie counts half."""
    ordered = np.sort(lower)
    beaten = ordered.searchsorted(higher, "left") + ordered.searchsorted(higher, "right")
    return 50 * float(beaten.mean()) / len(lower)


def calibration(answers: list[tuple[float, float]]) -> dict[str, Any]:
    """From (confidence, word F1) pairs, the mean confidence and the accuracy, overall and in each band.

    The results are from 0 to 100, except for the bands' edges.
    """
    confidences, f1 = np.array(answers).T
    is_right, band_indexes = f1 >= MIN_CORRECT_F1, np.digitize(confidences, BANDS[1:-1])

    def summary(chosen: np.ndarray) -> dict[str, Any]:
        mean = round(100 * float(confidences[chosen].mean()), 2)
        right = round(100 * float(is_right[chosen].mean()), 2)
        return {"scored": int(chosen.sum()), "mean": mean, "right": right}

    bands = [
        {"from": low, "to": high} | summary(band_indexes == index)
        for index, (low, high) in enumerate(pairwise(BANDS))
        if index in band_indexes
    ]
    metrics = summary(band_indexes >= 0) | {"bands": bands}
    if 0 < is_right.sum() < len(is_right):
        metrics["auc"] = round(auc(confidences[is_right], confidences[~is_right]), 2)
    return metrics
