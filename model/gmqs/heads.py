"""What follows any encoder: the hops, the extractor (eq. 18), the n-gram head and the losses (eq. 35 to 37).

Shapes: b example, n sentence, p packed words, w document word, a packed answer words, 2 a word and a pair,
d width.
"""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..seeding import seeded_by
from .batch import Batch
from .decision import DecisionModel
from .hops import hop_module
from .settings import Settings, Variant

_PRIORS = (-1.5, -3.0)  # log odds of a word and of a pair
_LIMIT = 15  # on a log, so that its exponential is finite
_TINY = 1e-9
_LENGTH_WEIGHT = 0.2


class NGramOdds(NamedTuple):
    """The answer holds an n-gram k times or more with probability σ(log_odds - falls × log k)."""

    log_odds: Tensor  # [w, 2]
    falls: Tensor  # [2]
    log_lengths: Tensor  # [b], of the answer, in words

    def by_example(self, words: list[int]) -> list[tuple[np.ndarray, np.ndarray, float]]:
        """On the host, for documents of so many `words`: log odds, falls and length."""
        log_odds, falls, log_lengths = (tensor.cpu() for tensor in self)
        pairs = zip(log_odds.split(words), log_lengths.exp().tolist(), strict=True)
        return [(of_example.numpy(), falls.numpy(), length) for of_example, length in pairs]


class NGramHead(nn.Module):
    """Predicts how often the answer holds each n-gram of the document, and its length (--forecast).

    Not in the paper. One label a sentence says little, and nothing on how many to take or which overlap.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.word = nn.Linear(width, width)
        self.sentence = nn.Linear(width, width, bias=False)
        self.grams = nn.Linear(width, 2)
        self.grams.bias = nn.Parameter(torch.tensor(_PRIORS))
        self.falls = nn.Parameter(torch.ones(2))
        self.length = nn.Linear(width, 1)
        nn.init.zeros_(self.length.weight)
        nn.init.ones_(self.length.bias)

    def forward(self, words: Tensor, sentences: Tensor, batch: Batch) -> NGramOdds:
        """From the documents' H̃ [w, d] and o_s [n, d]. An n-gram's odds are the sum over its occurrences."""
        hidden = F.relu(self.word(words) + self.sentence(sentences).index_select(0, batch.sentences.rows()))
        odds = self.grams(hidden).type_as(self.falls).clamp(-_LIMIT, _LIMIT).exp()
        sums = torch.zeros_like(odds).scatter_add(
            0, batch.ngram_firsts, odds * batch.documents.is_real[:, None]
        )
        shares = self.length(sentences).type_as(odds).clamp(-_LIMIT, _LIMIT).exp()
        lengths = batch.outlines.sum(shares)[:, 0].clamp(min=_TINY)  # a filler example has no sentence
        return NGramOdds(sums.gather(0, batch.ngram_firsts).log(), 2 * self.falls, lengths.log())


def ngram_loss(odds: NGramOdds, batch: Batch) -> Tensor:
    """[b]."""
    logits = odds.log_odds - odds.falls * batch.ngram_ranks.clamp(min=1).log()
    errors = F.binary_cross_entropy_with_logits(logits, batch.ngram_labels.type_as(logits), reduction="none")
    ngrams = batch.documents.mean(errors * (batch.ngram_ranks > 0)).sum(dim=1)
    lengths = (odds.log_lengths - batch.answer_lengths.clamp(min=1).log()).square()
    return ngrams + _LENGTH_WEIGHT * lengths


class Reading(NamedTuple):
    words: Tensor  # H̃ [p, d]
    sentences: Tensor  # o_s [n, d]
    nodes: Tensor  # h [b + n, d], before the hops


class Reasoner(nn.Module):
    """Attribute names are those of a run's stored weights: `forecaster` is the n-gram head."""

    def __init__(self, variant: Variant, settings: Settings) -> None:
        super().__init__()
        self.has_labels = variant.has_extractor
        with seeded_by("multi-hop"):
            self.multi_hop = hop_module(settings)
        with seeded_by("heads"):
            self.extractor = nn.Linear(settings.width, 1) if self.has_labels else None
            self.forecaster = NGramHead(settings.width) if self.has_labels and settings.forecast else None
        self.decision = DecisionModel() if settings.decision else None
        self.extract_weight = settings.extract_weight if variant.is_joint else 1.0

    def reason(self, words: Tensor, nodes: Tensor, batch: Batch) -> Reading:
        """From H̃ [p, d] and h [b + n, d]."""
        return Reading(words, self.multi_hop(nodes, batch)[batch.questions.mask.size(0) :], nodes)

    def sentence_logits(self, reading: Reading) -> Tensor:
        """Eq. 18 before its sigmoid, [n]."""
        assert self.extractor is not None
        return self.extractor(reading.sentences).squeeze(1)

    def ngram_odds(self, reading: Reading, batch: Batch) -> NGramOdds | None:
        if self.forecaster is None:
            return None
        return self.forecaster(reading.words[batch.questions.cells.size(0) :], reading.sentences, batch)

    def losses(self, reading: Reading, batch: Batch, likelihoods: Tensor | None) -> dict[str, Tensor]:
        """The loss and its parts, given log P_t(y_t) [a]. Each is a mean in every example, then over them."""
        losses = {}
        if self.has_labels:
            errors = F.binary_cross_entropy_with_logits(
                self.sentence_logits(reading), batch.labels, reduction="none"
            )
            losses["extract"] = batch.outlines.mean(errors[:, None])[:, 0]  # eq. 35
        if (odds := self.ngram_odds(reading, batch)) is not None:
            losses["forecast"] = ngram_loss(odds, batch)
        if likelihoods is not None:
            losses["generate"] = -batch.answers.mean(likelihoods[:, None])[:, 0]  # eq. 36
        losses = {name: (loss * batch.weights).sum() for name, loss in losses.items()}
        extraction = losses.get("extract", 0.0) + losses.get("forecast", 0.0)
        total = losses.get("generate", 0.0) + self.extract_weight * extraction  # eq. 37
        assert isinstance(total, Tensor)
        return {"loss": total, **losses}
