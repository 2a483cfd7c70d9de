"""What follows any encoder: the hops, the sentence extractor (eq. 18) and the losses (eq. 35 to 37).

Shapes: b example, n sentence, p packed words, a packed answer words, d width.
"""

from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor, nn

from .batch import Batch
from .forecast import Forecast, Forecaster, forecast_loss
from .hop_modules import hop_module
from .settings import Settings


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
