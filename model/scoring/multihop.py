"""Scorecards for answers with supporting facts: HotpotQA's, 2WikiMultiHopQA's and MuSiQue's."""

import json
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from ...pipeline.row import Row
from ...pipeline.shards import TWIN, YES_NO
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
        self.given: dict[str, tuple[str, list]] = {}  # each id's answer and facts, for the leaderboard
        self.scores: list[list[float]] = []
        self.kinds: list[str] = []
        self.baselines: dict[str, list[list[float]]] = {name: [] for name in FACT_BASELINES}
        self.yes_no: list[list[float]] = []
        self.confidences: list[tuple[float, float]] = []  # each with its answer's F1

    def facts(self, prediction: Prediction) -> list:
        return [(fact["title"], fact["sentence"]) for fact in prediction["evidence"]]

    def score(self, row: Row, prediction: Prediction) -> list[float] | None:
        """In the order of `NAMES`, or None if the row has no labels."""
        if not row["facts"] and not row["answer"]:
            return None
        support = support_scores(
            self.facts(prediction), [(fact["title"], fact["sentence"]) for fact in row["facts"]]
        )
        return with_joint(best_answer_scores(prediction["answer"], row), support)

    def add(self, row: Row, prediction: Prediction) -> float | None:
        """Gives the question's joint F1, or None if it has no labels."""
        self.given[row["id"]] = (prediction["answer"], self.facts(prediction))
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
        """After the others. The official scorer gives a question with no answer 0. Gives their number."""
        unanswered = {
            question["id"]: question["kind"] for question in questions if question["id"] not in self.given
        }
        self.given |= dict.fromkeys(unanswered, ("", []))
        if self.scores:
            self.kinds += unanswered.values()
            for table in (self.scores, *self.baselines.values()):
                table += [[0.0] * len(NAMES)] * len(unanswered)
        return len(unanswered)

    def write_leaderboard(self, directory: Path) -> None:
        (directory / "hotpot_predictions.json").write_text(json.dumps(self._by_id()))

    def _by_id(self) -> dict[str, dict[str, Any]]:
        return {
            part: {id: given[place] for id, given in self.given.items()}
            for place, part in enumerate(("answer", "sp"))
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
        return metrics | ({"yes_no": _summary(self.yes_no, ["accuracy"])} if self.yes_no else {})


class CustomScorecard(HotpotScorecard):
    """A user's paragraphs have no titles to tell them apart, and only some records may name their support."""

    def score(self, row: Row, prediction: Prediction) -> list[float] | None:
        if not row["support"] or not row["answer"]:
            return None
        support = support_scores(evidence_indexes(row, prediction), row["support"])
        return with_joint(best_answer_scores(prediction["answer"], row), support)

    def write_leaderboard(self, directory: Path) -> None:
        """There is none."""


class TwoWikiScorecard(HotpotScorecard):
    def write_leaderboard(self, directory: Path) -> None:
        """Its third task, a list of triples, is not attempted."""
        content = self._by_id() | {"evidence": dict.fromkeys(self.given, ())}
        (directory / "2wiki_predictions.json").write_text(json.dumps(content))


class MusiqueScorecard(HotpotScorecard):
    """Support is scored by paragraph. Only the scores of pairs count the unanswerable questions."""

    def __init__(self) -> None:
        super().__init__()
        # By id: whether it was answered just if it has an answer, and its scores if it has one.
        self.pairs: dict[str, list[tuple[bool, list[float] | None]]] = defaultdict(list)
        self.declined: list[list[float]] = []  # of the unanswerable questions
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
        self.pairs[row["id"].removesuffix(TWIN)].append((is_right, self.score(row, prediction)))
        self.lines.append((row["id"].removesuffix(TWIN), prediction["answer"], self.facts(prediction)))
        if not row["answerable"]:
            self.declined.append([100 * is_right])
        return super().add(row, prediction)

    def add_rejected(self, questions: Iterable[dict[str, str]]) -> int:
        """The official scorer pairs lines by their place, so each goes back to its line of the gold file."""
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
        groups = [
            [scores[NAMES.index(name)] * (one[0] and other[0]) for name in ("f1", "sp_f1")]
            for one, other in (pair for pair in self.pairs.values() if len(pair) == 2)
            if (scores := one[1] or other[1])
        ]
        if groups:
            means = np.mean(groups, axis=0).round(2).tolist()
            metrics |= dict(zip(GROUP_NAMES, means, strict=True))
        return metrics


def _line_number(rejected: dict[str, str]) -> int:
    """From a position such as "line 12"."""
    return int(rejected["position"].split()[-1])


_MUSIQUE_NAMES = {"answer_em": "em", "answer_f1": "f1", "support_f1": "sp_f1"}
GROUP_NAMES = ("group_answer_sufficiency_f1", "group_support_sufficiency_f1")
SCORECARDS = {"hotpotqa": HotpotScorecard, "2wiki": TwoWikiScorecard, "musique": MusiqueScorecard}


def _summary(table: Any, names: list[str]) -> dict[str, Any]:
    return {**summarise(table, names), "scored": len(table)}
