"""HotpotQA's scores, as its official scorer defines them, from 0 to 100."""

import re
import string
from collections import Counter
from collections.abc import Iterable
from typing import Any

from ...pipeline.row import Row
from ...pipeline.shards import YES_NO

PARTS = {"answer": "", "support": "sp_", "joint": "joint_"}
MEASURES = ("em", "f1", "prec", "recall")
NAMES = [prefix + measure for prefix in PARTS.values() for measure in MEASURES]

Scores = dict[str, float]  # by measure

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")
_ALL_OR_NOTHING = [[word] for word in (*YES_NO, "noanswer")]


def answer_scores(answer: str, reference: str, as_squad: bool = False) -> Scores:
    """MuSiQue scores `as_squad`: yes and no are words like any other, and two empty answers agree."""
    given, wanted = (
        _ARTICLE.sub(" ", text.lower().translate(_NO_PUNCTUATION)).split() for text in (answer, reference)
    )
    shared = (Counter(given) & Counter(wanted)).total()
    if as_squad and not given and not wanted:
        return _scores(True, 1, 1)
    if not as_squad and given != wanted and (given in _ALL_OR_NOTHING or wanted in _ALL_OR_NOTHING):
        shared = 0
    return _scores(given == wanted, shared / max(len(given), 1), shared / max(len(wanted), 1))


def best_answer_scores(answer: str, row: Row, as_squad: bool = False) -> Scores:
    """Each measure against the reference or the alias that suits it best."""
    every = [
        answer_scores(answer, reference, as_squad) for reference in (" ".join(row["answer"]), *row["aliases"])
    ]
    return {measure: max(scores[measure] for scores in every) for measure in MEASURES}


def support_scores(facts: Iterable[Any], reference: Iterable[Any]) -> Scores:
    given, wanted = set(facts), set(reference)
    shared = len(given & wanted)
    return _scores(given == wanted, shared / max(len(given), 1), shared / max(len(wanted), 1))


def with_joint(answer: Scores, support: Scores) -> list[float]:
    """In the order of `NAMES`."""
    joint = _scores(*(answer[name] * support[name] / 100**2 for name in ("em", "prec", "recall")))
    return [scores[measure] for scores in (answer, support, joint) for measure in MEASURES]


def _scores(exact: float, precision: float, recall: float) -> Scores:
    f1 = 2 * precision * recall / (precision + recall) if precision + recall else 0
    return {name: 100 * value for name, value in zip(MEASURES, (exact, f1, precision, recall), strict=True)}
