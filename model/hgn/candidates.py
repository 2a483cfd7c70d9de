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
from .confidence import ConfidenceFeatures
from .passage import ReaderPassage

_SPANS = 30  # token spans that are considered; several may give one text when widened to whole words
_CANDIDATES = 5
_MAX_PROBABILITY = 0.99  # probabilities are clipped before they become log odds


class Candidate(NamedTuple):
    text: str
    sources: list[int]  # the sentences that contain it
    probability: float


def likeliest(passage: ReaderPassage, spans: Tensor) -> list[Candidate]:
    """The likeliest distinct answers, in the order of their best spans.

    `spans` [l, l] holds the log-probability of each first and last token. The probabilities of spans with
    the same text are added.
    """
    by_text: dict[str, Candidate] = {}
    scores, indexes = spans.flatten().topk(min(_SPANS, spans.numel()))
    firsts, lasts = (ends.tolist() for ends in torch.unravel_index(indexes, spans.shape))
    for probability, first, last in zip(scores.exp().tolist(), firsts, lasts, strict=True):
        if by_text and not probability:  # a short passage has few spans
            break
        span = whole_words(passage.text, passage.offsets[first, 0], passage.offsets[last, 1])
        text = passage.text[slice(*span)].strip()
        sources = passage.sentences[passage.token_sentences[first] : passage.token_sentences[last] + 1]
        known = by_text.get(text, Candidate(text, sources, 0))
        by_text[text] = known._replace(probability=known.probability + probability)
    return list(by_text.values())[:_CANDIDATES]


def choose(candidates: list[Candidate], judged: Sequence[float] = ()) -> tuple[Candidate, ConfidenceFeatures]:
    """The best candidate, and the features from which its confidence is estimated.

    `judged` holds the judge's log-probability of each candidate. If it is given, the largest product of the
    reader's and the judge's probabilities wins.
    """
    by_reader = np.array([candidate.probability for candidate in candidates])
    best = candidates[np.argmax(by_reader * np.exp(judged)) if judged else 0]
    # "Phil Knight" and "Knight" split one answer's probability, so others count by their word F1 with it.
    similarity = np.array([answer_scores(other.text, best.text, as_squad=True)["f1"] for other in candidates])

    def log_odds(probabilities: np.ndarray) -> float:
        return float(logit(np.clip(probabilities @ similarity / 100, 1 - _MAX_PROBABILITY, _MAX_PROBABILITY)))

    return best, ConfidenceFeatures(
        is_span=1, reader=log_odds(by_reader), judge=log_odds(np.exp(judged)) if judged else 0
    )
