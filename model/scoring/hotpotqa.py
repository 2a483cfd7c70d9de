"""HotpotQA's scores, as its official scorer defines them, from 0 to 100."""

import re
import string
from collections import Counter
from collections.abc import Iterable
from typing import Any

from ...pipeline.row import Row
from ...pipeline.shards import YES_NO

PARTS = {"answer": "", "support": "sp_", "joint": "joint_"}  # each with the prefix of its scores' names
MEASURES = ("em", "f1", "prec", "recall")
NAMES = [prefix + measure for prefix in PARTS.values() for measure in MEASURES]

Scores = dict[str, float]  # by measure

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")
_ALL_OR_NOTHING = [[word] for word in (*YES_NO, "noanswer")]  # answers that get no partial credit


def answer_scores(answer: str, reference: str, as_squad: bool = False) -> Scores:
    """Exact match, and word F1, precision and recall, of an answer against one reference.

    `as_squad` follows SQuAD's scorer, as MuSiQue does: yes and no are ordinary words, and two empty answers
    match.
    """
    predicted, gold = (
        _ARTICLE.sub(" ", text.lower().translate(_NO_PUNCTUATION)).split() for text in (answer, reference)
    )
    shared = (Counter(predicted) & Counter(gold)).total()
    if as_squad and not predicted and not gold:
        return _scores(True, 1, 1)
    if not as_squad and predicted != gold and (predicted in _ALL_OR_NOTHING or gold in _ALL_OR_NOTHING):
        shared = 0
    return _scores(predicted == gold, shared / max(len(predicted), 1), shared / max(len(gold), 1))


def best_answer_scores(answer: str, row: Row, as_squad: bool = False) -> Scores:
    """The best value of each measure, over the reference and its aliases."""
    every = [
        answer_scores(answer, reference, as_squad) for reference in (" ".join(row["answer"]), *row["aliases"])
    ]
    return {measure: max(scores[measure] for scores in every) for measure in MEASURES}


def support_scores(facts: Iterable[Any], reference: Iterable[Any]) -> Scores:
    predicted, gold = set(facts), set(reference)
    shared = len(predicted & gold)
    return _scores(predicted == gold, shared / max(len(predicted), 1), shared / max(len(gold), 1))


def with_joint(answer: Scores, support: Scores) -> list[float]:
    """The answer, support and joint scores as one list, in the order of `NAMES`."""
    joint = _scores(*(answer[name] * support[name] / 100**2 for name in ("em", "prec", "recall")))
    return [scores[measure] for scores in (answer, support, joint) for measure in MEASURES]


def _scores(exact: float, precision: float, recall: float) -> Scores:
    f1 = 2 * precision * recall / (precision + recall) if precision + recall else 0
    return {name: 100 * value for name, value in zip(MEASURES, (exact, f1, precision, recall), strict=True)}
