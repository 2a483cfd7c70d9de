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
        self.given: dict[str, str] = {}  # by id
        self.pairs: list[tuple[int, int]] = []  # the label and the prediction
        # By whether the run was unsure: each decision's probability, and whether it was right.
        self.outcomes: dict[bool, list[tuple[float, bool]]] = {False: [], True: []}

    def add(self, row: Row, prediction: Prediction) -> None:
        if "decision" in prediction:
            self.given[row["id"]] = prediction["decision"]
            if row["decision"]:
                self.pairs.append((DECISIONS.index(row["decision"]), DECISIONS.index(prediction["decision"])))
                if "unsure" in prediction:
                    is_right = prediction["decision"] == row["decision"]
                    self.outcomes[prediction["unsure"]].append((prediction["decision_probability"], is_right))

    def finish(self, directory: Path) -> dict[str, Any]:
        (path := directory / "decisions.json").unlink(missing_ok=True)  # or an earlier run's would stay
        if self.given:
            path.write_text(json.dumps(self.given))  # as the official scorer reads them
        if not self.pairs:
            return {}
        pairs, random = np.array(self.pairs), np.random.default_rng(0)
        resampled = [decision_scores(*random.choice(pairs, len(pairs)).T) for _ in range(RESAMPLES)]
        intervals = np.percentile(resampled, [2.5, 97.5], axis=0).T.round(2).tolist()
        labels, given = pairs.T
        about = {"scored": len(pairs), "intervals": dict(zip(_NAMES, intervals, strict=True))}
        about["always_yes"] = _by_name(decision_scores(labels, np.zeros_like(labels)))
        for is_unsure, outcomes in self.outcomes.items():
            if outcomes:
                probability, accuracy = (100 * np.mean(outcomes, axis=0)).round(2).tolist()
                scores = {"scored": len(outcomes), "probability": probability, "accuracy": accuracy}
                about["unsure" if is_unsure else "sure"] = scores
        return _by_name(decision_scores(labels, given)) | {"decisions": about}


def decision_scores(labels: np.ndarray, given: np.ndarray) -> tuple[float, float]:
    """F1 is averaged over the decisions that either has, as scikit-learn does for the official scorer."""
    f1 = [
        2
        * np.sum((labels == decision) & (given == decision))
        / (np.sum(labels == decision) + np.sum(given == decision))
        for decision in np.union1d(labels, given)
    ]
    return 100 * float(np.mean(labels == given)), 100 * float(np.mean(f1))


def _by_name(scores: tuple[float, float]) -> dict[str, float]:
    return {name: round(score, 2) for name, score in zip(_NAMES, scores, strict=True)}
