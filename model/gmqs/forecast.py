"""A forecast of the answer: how often it holds each word and word pair of the document, and its length.

Not in the paper. One label a sentence says little, and nothing on how many to take or which overlap.
Shapes: b example, n sentence, w document word, 2 a word and a pair, d width.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .batch import Batch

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
