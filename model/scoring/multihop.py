"""Scorecards for answers with supporting facts: HotpotQA's, 2WikiMultiHopQA's and MuSiQue's."""

import json
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from ...pipeline.row import Row
from ...pipeline.shards import SECOND_ID_SUFFIX, YES_NO
from ..prediction import Prediction, evidence_indexes
from .baselines import FACT_BASELINES
from .confidence import calibration
from .hotpotqa import NAMES, best_answer_scores, support_scores, with_joint
from .intervals import summarise


def support_f1(row: Row, prediction: Prediction) -> float:
    return support_scores(evidence_indexes(row, prediction), row["support"])["f1"]


class HotpotScorecard:
    """Scores a system, and every baseline on the same questions."""

    names = NAMES

    def __init__(self) -> None:
        self.predicted: dict[str, tuple[str, list]] = {}  # each id's answer and facts, for the leaderboard
        self.scores: list[list[float]] = []
        self.kinds: list[str] = []
        self.baselines: dict[str, list[list[float]]] = {name: [] for name in FACT_BASELINES}
        self.yes_no: list[list[float]] = []
        self.confidences: list[tuple[float, float]] = []  # each answer's confidence and F1

    def facts(self, prediction: Prediction) -> list:
        return [(fact["title"], fact["sentence"]) for fact in prediction["evidence"]]

    def score(self, row: Row, prediction: Prediction) -> list[float] | None:
        """One question's scores, in the order of `NAMES`, or None if the row has no labels."""
        if not row["facts"] and not row["answer"]:
            return None
        support = support_scores(
            self.facts(prediction), [(fact["title"], fact["sentence"]) for fact in row["facts"]]
        )
        return with_joint(best_answer_scores(prediction["answer"], row), support)

    def add(self, row: Row, prediction: Prediction) -> float | None:
        """Record a prediction. Return its joint F1, or None if the row has no labels."""
        self.predicted[row["id"]] = (prediction["answer"], self.facts(prediction))
        if (scores := self.score(row, prediction)) is None:
            return None
        self.scores.append(scores)
        self.kinds.append(row["kind"])
        if "confidence" in prediction:
            self.confidences.append((prediction["confidence"], scores[NAMES.index("f1")]))
        if " ".join(row["answer"]) in YES_NO:
            self.yes_no.append([scores[NAMES.index("em")]])
        for name, baseline in FACT_BASELINES.items():
            self.baselines[name].append(self.score(row, baseline(row)) or [])
        return scores[NAMES.index("joint_f1")]

    def add_rejected(self, questions: Iterable[dict[str, str]]) -> int:
        """Score 0 for each question that `preprocess` rejected, as the official scorer would.

        Call this after all the predictions are added. It returns the number of such questions.
        """
        unanswered = {
            question["id"]: question["kind"] for question in questions if question["id"] not in self.predicted
        }
        self.predicted |= dict.fromkeys(unanswered, ("", []))
        if self.scores:
            self.kinds += unanswered.values()
            for table in (self.scores, *self.baselines.values()):
                table += [[0.0] * len(NAMES)] * len(unanswered)
        return len(unanswered)

    def write_leaderboard(self, directory: Path) -> None:
        (directory / "hotpot_predictions.json").write_text(json.dumps(self._leaderboard()))

    def _leaderboard(self) -> dict[str, dict[str, Any]]:
        return {
            "answer": {id: answer for id, (answer, _) in self.predicted.items()},
            "sp": {id: facts for id, (_, facts) in self.predicted.items()},
        }

    def finish(self, directory: Path) -> dict[str, Any]:
        self.write_leaderboard(directory)
        if not self.scores:
            return {"scored": 0, "by_type": {}}
        table, kinds = np.array(self.scores), np.array(self.kinds)
        metrics = _summary(table, NAMES)
        metrics["by_type"] = {
            kind: _summary(table[kinds == kind], NAMES) for kind in sorted({*self.kinds} - {""})
        }
        metrics["baselines"] = {name: _summary(scores, NAMES) for name, scores in self.baselines.items()}
        if self.confidences:
            metrics["confidence"] = calibration(self.confidences)
        if self.yes_no:
            metrics["yes_no"] = _summary(self.yes_no, ["accuracy"])
        return metrics


class CustomScorecard(HotpotScorecard):
    """HotpotQA's scores for a user's own records. Records with no supporting facts are not scored.

    Facts are matched by sentence index, since a user's paragraphs may not have distinct titles.
    """

    def score(self, row: Row, prediction: Prediction) -> list[float] | None:
        if not row["support"] or not row["answer"]:
            return None
        support = support_scores(evidence_indexes(row, prediction), row["support"])
        return with_joint(best_answer_scores(prediction["answer"], row), support)

    def write_leaderboard(self, directory: Path) -> None:
        """A user's own data has no leaderboard."""


class TwoWikiScorecard(HotpotScorecard):
    def write_leaderboard(self, directory: Path) -> None:
        """2Wiki also asks for `evidence` triples. We predict none, so those lists are empty."""
        content = self._leaderboard() | {"evidence": dict.fromkeys(self.predicted, ())}
        (directory / "2wiki_predictions.json").write_text(json.dumps(content))


class MusiqueScorecard(HotpotScorecard):
    """MuSiQue's scores, in which support is scored by paragraph.

    MuSiQue-Full pairs each question with an unanswerable twin. The twins count only in the `unanswerable`
    rate and the group scores.
    """

    def __init__(self) -> None:
        super().__init__()
        # For each twin of a pair: whether its answerability was predicted rightly, and its scores if any.
        self.pairs: dict[str, list[tuple[bool, list[float] | None]]] = defaultdict(list)
        self.declined: list[list[float]] = []  # for each unanswerable question, 100 if it was declined
        self.lines: list[tuple[str, str, list]] = []  # for the leaderboard: an id, an answer and paragraphs

    def facts(self, prediction: Prediction) -> list:
        return sorted({fact["paragraph"] for fact in prediction["evidence"]})

    def score(self, row: Row, prediction: Prediction) -> list[float] | None:
        if not row["answer"]:
            return None
        support = support_scores(
            self.facts(prediction), (row["paragraphs"][sentence] for sentence in row["support"])
        )
        return with_joint(best_answer_scores(prediction["answer"], row, as_squad=True), support)

    def add(self, row: Row, prediction: Prediction) -> float | None:
        is_right = bool(prediction["answer"]) == row["answerable"]
        self.pairs[row["id"].removesuffix(SECOND_ID_SUFFIX)].append((is_right, self.score(row, prediction)))
        self.lines.append(
            (row["id"].removesuffix(SECOND_ID_SUFFIX), prediction["answer"], self.facts(prediction))
        )
        if not row["answerable"]:
            self.declined.append([100 * is_right])
        return super().add(row, prediction)

    def add_rejected(self, questions: Iterable[dict[str, str]]) -> int:
        """Also insert each rejected question at its line of the gold file: the scorer matches by line."""
        questions = sorted(questions, key=_line_number)
        for question in questions:
            self.lines.insert(_line_number(question) - 1, (question["id"], "", []))
        return super().add_rejected(questions)

    def write_leaderboard(self, directory: Path) -> None:
        with (directory / "musique_predictions.jsonl").open("w") as file:
            for id, answer, paragraphs in self.lines:
                line = {"id": id, "predicted_answer": answer, "predicted_support_idxs": paragraphs}
                print(json.dumps(line | {"predicted_answerable": bool(answer)}), file=file)

    def finish(self, directory: Path) -> dict[str, Any]:
        metrics = super().finish(directory)
        if metrics["scored"]:
            metrics |= {official: metrics[ours] for official, ours in _MUSIQUE_NAMES.items()}
        if self.declined:
            metrics["unanswerable"] = _summary(self.declined, ["declined"])
        if groups := self._group_scores():
            means = np.mean(groups, axis=0).round(2).tolist()
            metrics |= dict(zip(GROUP_NAMES, means, strict=True))
        return metrics

    def _group_scores(self) -> list[list[float]]:
        """Each pair's answer and support F1. Both are 0 unless answerability was right for both twins."""
        groups = []
        for pair in self.pairs.values():
            if len(pair) != 2:
                continue
            (first_is_right, first_scores), (second_is_right, second_scores) = pair
            if scores := first_scores or second_scores:
                f1s = [scores[NAMES.index("f1")], scores[NAMES.index("sp_f1")]]
                groups.append(f1s if first_is_right and second_is_right else [0.0, 0.0])
        return groups


def _line_number(rejected: dict[str, str]) -> int:
    """The number in a rejected record's position, which reads like "line 12"."""
    return int(rejected["position"].split()[-1])


_MUSIQUE_NAMES = {"answer_em": "em", "answer_f1": "f1", "support_f1": "sp_f1"}
GROUP_NAMES = ("group_answer_sufficiency_f1", "group_support_sufficiency_f1")
SCORECARDS = {"hotpotqa": HotpotScorecard, "2wiki": TwoWikiScorecard, "musique": MusiqueScorecard}


def _summary(table: Any, names: list[str]) -> dict[str, Any]:
    return {**summarise(table, names), "scored": len(table)}
