"""GMQS as a whole: the sentence extractor (eq. 18) and the losses (eq. 35 to 37).

Shapes: b example, n sentence, p packed words, d width.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor, nn

from ..dropout import Dropout
from .batch import Batch
from .embedding import CueEmbedding, Embedding
from .encoder import Encoder
from .forecast import Forecast, Forecaster, forecast_loss
from .generator import Generator
from .hop_modules import hop_module
from .pointer import log_likelihood
from .settings import Settings


class Reading(NamedTuple):
    words: Tensor  # H̃ [p, d]
    sentences: Tensor  # o_s [n, d]


class GMQS(nn.Module):
    def __init__(
        self, model: str, settings: Settings, vocabulary_size: int, sentence_ends: Sequence[int]
    ) -> None:
        super().__init__()
        self.embedding = Embedding(settings, vocabulary_size)
        self.cues = CueEmbedding(settings) if settings.cues else None
        self.dropout = Dropout(settings.dropout)
        self.encoder = Encoder(settings)
        self.multi_hop = hop_module(settings)
        self.extractor = nn.Linear(settings.width, 1) if model != "gmqs-abs" else None
        self.forecaster = Forecaster(settings.width) if settings.forecast and self.extractor else None
        self.generator = Generator(settings, self.embedding, sentence_ends) if model != "gmqs-ext" else None
        self.extract_weight = settings.extract_weight if model.endswith("-joint") else 1.0

    def read(self, batch: Batch) -> Reading:
        embedded = self.embedding(batch.words, batch.nodes.positions())
        if self.cues is not None:
            embedded = embedded + self.cues(batch)
        words, nodes = self.encoder(self.dropout(embedded), batch)
        questions = batch.questions.mask.size(0)
        return Reading(words, self.multi_hop(nodes, batch)[questions:])

    def sentence_logits(self, reading: Reading) -> Tensor:
        """Eq. 18 before its sigmoid, [n]."""
        assert self.extractor is not None
        return self.extractor(reading.sentences).squeeze(1)

    def forecast(self, reading: Reading, batch: Batch) -> Forecast:
        assert self.forecaster is not None
        return self.forecaster(reading.words[batch.questions.cells.size(0) :], reading.sentences, batch)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """The loss and its parts. Each is a mean within every example, then over the examples."""
        reading, losses = self.read(batch), {}
        if self.extractor is not None:
            errors = F.binary_cross_entropy_with_logits(
                self.sentence_logits(reading), batch.labels, reduction="none"
            )
            losses["extract"] = batch.outlines.mean(errors[:, None]).mean()  # eq. 35
        if self.forecaster is not None:
            losses["forecast"] = forecast_loss(self.forecast(reading, batch), batch)
        if self.generator is not None:
            context = self.generator.remember(*reading, batch)
            choice = self.generator(batch.answer_words, batch.answers, context)
            likelihoods = log_likelihood(
                choice, context.source.words[batch.answers.rows()], batch.answer_words
            )
            losses["generate"] = -batch.answers.mean(likelihoods[:, None]).mean()  # eq. 36
        extraction = losses.get("extract", 0.0) + losses.get("forecast", 0.0)
        total = losses.get("generate", 0.0) + self.extract_weight * extraction  # eq. 37
        assert isinstance(total, Tensor)
        return {"loss": total, **losses}
