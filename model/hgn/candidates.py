"""The reader's likeliest answers to a question, and the choice among them.

Shapes: l token.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import logit
from torch import Tensor

from ..scoring.hotpotqa import answer_scores
from ..spans import whole_words
from .confidence import Signs
from .passage import ReaderPassage

_SPANS = 30  # that are looked at; several may widen to the same words
_CANDIDATES = 5
_SUREST = 0.99


class Candidate(NamedTuple):
    text: str
    sources: list[int]  # the sentences that it stands in
    probability: float


def likeliest(passage: ReaderPassage, spans: Tensor) -> list[Candidate]:
    """`spans` [l, l] are log-probabilities. The words of the best one come first."""
    by_text: dict[str, Candidate] = {}
    scores, places = spans.flatten().topk(min(_SPANS, spans.numel()))
    firsts, lasts = (ends.tolist() for ends in torch.unravel_index(places, spans.shape))
    for probability, first, last in zip(scores.exp().tolist(), firsts, lasts, strict=True):
        if by_text and not probability:  # a short passage has few spans
            break
        span = whole_words(passage.text, passage.offsets[first, 0], passage.offsets[last, 1])
        text = passage.text[slice(*span)].strip()
        sources = passage.sentences[passage.places[first] : passage.places[last] + 1]
        known = by_text.get(text, Candidate(text, sources, 0))
        by_text[text] = known._replace(probability=known.probability + probability)
    return list(by_text.values())[:_CANDIDATES]


def choose(candidates: list[Candidate], judged: Sequence[float] = ()) -> tuple[Candidate, Signs]:
    """`judged` are a second model's log-probabilities of them, if there is one. It has an equal say."""
    by_reader = np.array([candidate.probability for candidate in candidates])
    best = candidates[np.argmax(by_reader * np.exp(judged)) if judged else 0]
    # "Phil Knight" and "Knight" share out one answer's probability, so each counts toward the other.
    likeness = np.array([answer_scores(other.text, best.text, as_squad=True)["f1"] for other in candidates])

    def log_odds(probabilities: np.ndarray) -> float:
        return float(logit(np.clip(probabilities @ likeness / 100, 1 - _SUREST, _SUREST)))

    return best, Signs(is_span=1, reader=log_odds(by_reader), judge=log_odds(np.exp(judged)) if judged else 0)
