"""A forecast of the answer: how often it holds each word and word pair of the document, and its length.

Not in the paper. One label a sentence says little, and nothing on how many to take or which overlap.
Shapes: b example, n sentence, w document word, 2 a word and a pair, d width.

What follows any encoder: the hops, the sentence extractor (eq. 18) and the losses (eq. 35 to 37).

Shapes: b example, n sentence, p packed words, a packed answer words, d width.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .batch import Batch
from .hops import hop_module
from .settings import Settings

_PRIORS = (-1.5, -3.0)  # log odds of a word and of a pair
_LIMIT = 15  # on a log, so that its exponential is finite
_LENGTH_WEIGHT = 0.2


class Forecast(NamedTuple):
    """The answer holds a gram k times or more with probability σ(log_odds - falls × log k)."""

    log_odds: Tensor  # [w, 2]
    falls: Tensor  # [2]
    log_lengths: Tensor  # [b], in words


class Forecaster(nn.Module):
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

    def forward(self, words: Tensor, sentences: Tensor, batch: Batch) -> Forecast:
        """From the documents' H̃ [w, d] and o_s [n, d]. A gram's odds are the sum over its occurrences."""
        hidden = F.relu(self.word(words) + self.sentence(sentences).index_select(0, batch.sentences.rows()))
        odds = self.grams(hidden).type_as(self.falls).clamp(-_LIMIT, _LIMIT).exp()
        pooled = torch.zeros_like(odds).scatter_add(0, batch.gram_firsts, odds).gather(0, batch.gram_firsts)
        shares = self.length(sentences).type_as(odds).clamp(-_LIMIT, _LIMIT).exp()
        lengths = batch.outlines.pad(shares).sum(dim=(1, 2))
        return Forecast(pooled.log(), 2 * self.falls, lengths.log())


def forecast_loss(forecast: Forecast, batch: Batch) -> Tensor:
    logits = forecast.log_odds - forecast.falls * batch.gram_ranks.clamp(min=1).log()
    errors = F.binary_cross_entropy_with_logits(logits, batch.gram_labels.type_as(logits), reduction="none")
    grams = batch.documents.mean(errors * (batch.gram_ranks > 0)).sum(dim=1)
    lengths = (forecast.log_lengths - batch.answer_lengths.clamp(min=1).log()).square()
    return (grams + _LENGTH_WEIGHT * lengths).mean()


class Reading(NamedTuple):
    words: Tensor  # H̃ [p, d]
    sentences: Tensor  # o_s [n, d]


class Reasoner(nn.Module):
    def __init__(self, model: str, settings: Settings) -> None:
        super().__init__()
        self.has_labels = model != "gmqs-abs"
        self.multi_hop = hop_module(settings)
        self.extractor = nn.Linear(settings.width, 1) if self.has_labels else None
        self.forecaster = Forecaster(settings.width) if self.has_labels and settings.forecast else None
        self.extract_weight = settings.extract_weight if model.endswith("-joint") else 1.0

    def reason(self, words: Tensor, nodes: Tensor, batch: Batch) -> Reading:
        """From H̃ [p, d] and h [b + n, d]."""
        return Reading(words, self.multi_hop(nodes, batch)[batch.questions.mask.size(0) :])

    def sentence_logits(self, reading: Reading) -> Tensor:
        """Eq. 18 before its sigmoid, [n]."""
        assert self.extractor is not None
        return self.extractor(reading.sentences).squeeze(1)

    def forecast(self, reading: Reading, batch: Batch) -> Forecast | None:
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
            losses["extract"] = batch.outlines.mean(errors[:, None]).mean()  # eq. 35
        if (forecast := self.forecast(reading, batch)) is not None:
            losses["forecast"] = forecast_loss(forecast, batch)
        if likelihoods is not None:
            losses["generate"] = -batch.answers.mean(likelihoods[:, None]).mean()  # eq. 36
        extraction = losses.get("extract", 0.0) + losses.get("forecast", 0.0)
        total = losses.get("generate", 0.0) + self.extract_weight * extraction  # eq. 37
        assert isinstance(total, Tensor)
        return {"loss": total, **losses}
