"""How well a run's confidence tells its right answers from its wrong ones, and how true it is."""

from itertools import pairwise
from typing import Any

import numpy as np

RIGHT_FROM = 50  # the word F1 from which an answer counts as right
BANDS = (0, 0.5, 0.7, 0.85, 1)


def auc(higher: np.ndarray, lower: np.ndarray) -> float:
    """The per cent of pairs, one from each, that are in this order. A tie counts half."""
    ordered = np.sort(lower)
    beaten = ordered.searchsorted(higher, "left") + ordered.searchsorted(higher, "right")
    return 50 * float(beaten.mean()) / len(lower)


def calibration(answers: list[tuple[float, float]]) -> dict[str, Any]:
    """From each answer's confidence and word F1. All but the bands' ends are from 0 to 100."""
    confidences, f1 = np.array(answers).T
    is_right, places = f1 >= RIGHT_FROM, np.digitize(confidences, BANDS[1:-1])

    def summary(chosen: np.ndarray) -> dict[str, Any]:
        mean, right = (round(100 * float(values[chosen].mean()), 2) for values in (confidences, is_right))
        return {"scored": int(chosen.sum()), "mean": mean, "right": right}

    bands = [
        {"from": low, "to": high} | summary(places == place)
        for place, (low, high) in enumerate(pairwise(BANDS))
        if place in places
    ]
    metrics = summary(places >= 0) | {"bands": bands}
    if 0 < is_right.sum() < len(is_right):
        metrics["auc"] = round(auc(confidences[is_right], confidences[~is_right]), 2)
    return metrics
