"""Accuracy and macro-F1 of yes, no and maybe, as PubMedQA's official scorer defines them, from 0 to 100."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from ...pipeline.datasets import DECISIONS
from ...pipeline.row import Row
from ..prediction import Prediction
from .intervals import RESAMPLES

_NAMES = ("accuracy", "macro_f1")


class DecisionScorecard:
    def __init__(self) -> None:
        self.predicted: dict[str, str] = {}  # each example's decision, by its id
        self.pairs: list[tuple[int, int]] = []  # the label and the prediction, as indexes into DECISIONS
        # Each decision's probability and whether it was right, keyed by whether the run was unsure.
        self.outcomes: dict[bool, list[tuple[float, bool]]] = {False: [], True: []}

    def add(self, row: Row, prediction: Prediction) -> None:
        if "decision" in prediction:
            self.predicted[row["id"]] = prediction["decision"]
            if row["decision"]:
                self.pairs.append((DECISIONS.index(row["decision"]), DECISIONS.index(prediction["decision"])))
                if "unsure" in prediction:
                    is_right = prediction["decision"] == row["decision"]
                    self.outcomes[prediction["unsure"]].append((prediction["decision_probability"], is_right))

    def finish(self, directory: Path) -> dict[str, Any]:
        path = directory / "decisions.json"
        path.unlink(missing_ok=True)  # an earlier evaluation may have left one
        if self.predicted:
            path.write_text(json.dumps(self.predicted))  # in the official scorer's format
        if not self.pairs:
            return {}
        pairs, random = np.array(self.pairs), np.random.default_rng(0)
        resampled = [decision_scores(*random.choice(pairs, len(pairs)).T) for _ in range(RESAMPLES)]
        intervals = np.percentile(resampled, [2.5, 97.5], axis=0).T.round(2).tolist()
        labels, predicted = pairs.T
        details = {"scored": len(pairs), "intervals": dict(zip(_NAMES, intervals, strict=True))}
        details["always_yes"] = _by_name(decision_scores(labels, np.zeros_like(labels)))
        for is_unsure, outcomes in self.outcomes.items():
            if outcomes:
                probability, accuracy = (100 * np.mean(outcomes, axis=0)).round(2).tolist()
                scores = {"scored": len(outcomes), "probability": probability, "accuracy": accuracy}
                details["unsure" if is_unsure else "sure"] = scores
        return _by_name(decision_scores(labels, predicted)) | {"decisions": details}


def decision_scores(labels: np.ndarray, predicted: np.ndarray) -> tuple[float, float]:
    """Accuracy and macro-F1.

    F1 is averaged over the classes that occur in either array, as in the official scorer (scikit-learn).
    """
    f1 = []
    for decision in np.union1d(labels, predicted):
        is_label, is_predicted = labels == decision, predicted == decision
        f1.append(2 * np.sum(is_label & is_predicted) / (np.sum(is_label) + np.sum(is_predicted)))
    return 100 * float(np.mean(labels == predicted)), 100 * float(np.mean(f1))


def _by_name(scores: tuple[float, float]) -> dict[str, float]:
    return {name: round(score, 2) for name, score in zip(_NAMES, scores, strict=True)}
