"""HotpotQA's scores, as its official scorer defines them, from 0 to 100."""

import json
import re
import string
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ...pipeline.shards import YES_NO, Row
from ..prediction import Prediction
from .rouge import summarise

PARTS = {"answer": "", "support": "sp_", "joint": "joint_"}
MEASURES = ("em", "f1", "prec", "recall")
NAMES = [prefix + measure for prefix in PARTS.values() for measure in MEASURES]
LEADERBOARD = "hotpot_predictions.json"

Fact = tuple[str, int]
Scores = dict[str, float]  # by measure

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")
_ALL_OR_NOTHING = [[word] for word in (*YES_NO, "noanswer")]


def answer_scores(answer: str, reference: str) -> Scores:
    given, wanted = (
        _ARTICLE.sub(" ", text.lower().translate(_NO_PUNCTUATION)).split() for text in (answer, reference)
    )
    shared = (Counter(given) & Counter(wanted)).total()
    if given != wanted and (given in _ALL_OR_NOTHING or wanted in _ALL_OR_NOTHING):
        shared = 0
    return _scores(given == wanted, shared / max(len(given), 1), shared / max(len(wanted), 1))


def support_scores(facts: Iterable[Any], reference: Iterable[Any]) -> Scores:
    given, wanted = set(facts), set(reference)
    shared = len(given & wanted)
    return _scores(given == wanted, shared / max(len(given), 1), shared / max(len(wanted), 1))


def all_scores(answer: str, facts: list[Fact], reference: str, reference_facts: list[Fact]) -> list[float]:
    """In the order of `NAMES`."""
    own, support = answer_scores(answer, reference), support_scores(facts, reference_facts)
    joint = _scores(*(own[name] * support[name] / 100**2 for name in ("em", "prec", "recall")))
    return [scores[measure] for scores in (own, support, joint) for measure in MEASURES]


def _scores(exact: float, precision: float, recall: float) -> Scores:
    f1 = 2 * precision * recall / (precision + recall) if precision + recall else 0
    return {name: 100 * value for name, value in zip(MEASURES, (exact, f1, precision, recall), strict=True)}


class HotpotScorecard:
    def __init__(self) -> None:
        self.leaderboard: dict[str, dict[str, Any]] = {"answer": {}, "sp": {}}
        self.by_kind: dict[str, list[list[float]]] = {}

    def add(self, row: Row, prediction: Prediction) -> float | None:
        """Gives the question's joint F1, or None if it has no labels."""
        facts, wanted = (
            [(f["title"], f["sentence"]) for f in own] for own in (prediction["evidence"], row["facts"])
        )
        self.leaderboard["answer"][row["id"]], self.leaderboard["sp"][row["id"]] = prediction["answer"], facts
        if not row["answer"] and not wanted:
            return None
        scores = all_scores(prediction["answer"], facts, " ".join(row["answer"]), wanted)
        self.by_kind.setdefault(row["kind"], []).append(scores)
        return scores[NAMES.index("joint_f1")]

    def add_rejected(self, questions: Iterable[dict[str, str]]) -> int:
        """After the others. The official scorer gives a question with no answer 0. Gives their number."""
        unanswered = {own["id"]: own["kind"] for own in questions if own["id"] not in self.leaderboard["sp"]}
        has_labels = bool(self.by_kind)
        for id, kind in unanswered.items():
            self.leaderboard["answer"][id], self.leaderboard["sp"][id] = "", []
            if has_labels:
                self.by_kind.setdefault(kind, []).append([0.0] * len(NAMES))
        return len(unanswered)

    def finish(self, directory: Path) -> dict[str, Any]:
        (directory / LEADERBOARD).write_text(json.dumps(self.leaderboard))
        scored = [scores for table in self.by_kind.values() for scores in table]
        by_kind = {
            kind: {**summarise(table, NAMES), "scored": len(table)}
            for kind, table in sorted(self.by_kind.items())
            if kind
        }
        return {**(summarise(scored, NAMES) if scored else {}), "scored": len(scored), "by_type": by_kind}


def format_hotpot(metrics: dict[str, Any]) -> str:
    lines = [
        f"{metrics['system']} on {metrics['scored']:,} {metrics['split']} questions",
        f"{'':28}{'EM':>6}{'F1 (95% interval)':>20}{'precision':>11}{'recall':>8}",
    ]
    for group, scores in ({"all": metrics} | metrics["by_type"]).items():
        for number, (part, prefix) in enumerate(PARTS.items()):
            em, f1, precision, recall = (scores[prefix + measure] for measure in MEASURES)
            label = "" if number else f"{group} ({scores['scored']:,})"
            spread = "{:.1f} ({:.1f}-{:.1f})".format(f1, *scores["intervals"][prefix + "f1"])
            lines.append(f"{label:20}{part:8}{em:6.1f}{spread:>20}{precision:11.1f}{recall:8.1f}")
    if rejected := metrics.get("rejected"):
        lines.append(
            f"{rejected:,} of these were rejected by preprocess, and score 0. See its rejects.jsonl."
        )
    return "\n".join(lines)
