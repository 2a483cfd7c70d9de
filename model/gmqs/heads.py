"""The parts that follow the encoder, whether that is the paper's own or a pretrained backbone.

They are the hops, the extractor (eq. 18), the n-gram head and the losses (eq. 35 to 37).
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

_PRIORS = (-1.5, -3.0)  # initial log odds that the answer holds a given word, and a given word pair
_LOG_LIMIT = 15  # logs are clamped to this, so that their exponentials are finite
_TINY = 1e-9
_LENGTH_WEIGHT = 0.2


class NGramOdds(NamedTuple):
    """The n-gram head's output.

    The answer holds an n-gram k times or more with probability σ(log_odds - falls × log k).
    """

    log_odds: Tensor  # [w, 2]
    falls: Tensor  # [2], how fast the odds fall with each further occurrence
    log_lengths: Tensor  # [b], of the answer, in words

    def by_example(self, words: list[int]) -> list[tuple[np.ndarray, np.ndarray, float]]:
        """Each example's log odds, falls and answer length, on the CPU. `words` has its document length."""
        log_odds, falls, log_lengths = (tensor.cpu() for tensor in self)
        pairs = zip(log_odds.split(words), log_lengths.exp().tolist(), strict=True)
        return [(of_example.numpy(), falls.numpy(), length) for of_example, length in pairs]


class NGramHead(nn.Module):
    """Predicts how often the answer holds each n-gram of the document, and its length (--forecast).

    Not in the paper. A label for each sentence says neither how many sentences to take, nor which of them
    repeat each other. Predicted n-grams say both (decoding/selection.py).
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
        """Takes the documents' H̃ [w, d] and o_s [n, d]. An n-gram's odds are summed over its occurrences."""
        hidden = F.relu(self.word(words) + self.sentence(sentences).index_select(0, batch.sentences.rows()))
        odds = self.grams(hidden).type_as(self.falls).clamp(-_LOG_LIMIT, _LOG_LIMIT).exp()
        sums = torch.zeros_like(odds).scatter_add(
            0, batch.ngram_firsts, odds * batch.documents.is_real[:, None]
        )
        shares = self.length(sentences).type_as(odds).clamp(-_LOG_LIMIT, _LOG_LIMIT).exp()
        # Each sentence adds its share to the answer's length. A filler example has no sentence.
        lengths = batch.sentences_by_document.sum(shares)[:, 0].clamp(min=_TINY)
        return NGramOdds(sums.gather(0, batch.ngram_firsts).log(), 2 * self.falls, lengths.log())


def ngram_loss(odds: NGramOdds, batch: Batch) -> Tensor:
    """Each example's loss [b]: cross-entropy on its n-grams, plus squared error on the log length."""
    logits = odds.log_odds - odds.falls * batch.ngram_ranks.clamp(min=1).log()
    errors = F.binary_cross_entropy_with_logits(logits, batch.ngram_labels.type_as(logits), reduction="none")
    ngrams = batch.documents.mean(errors * (batch.ngram_ranks > 0)).sum(dim=1)
    lengths = (odds.log_lengths - batch.answer_lengths.clamp(min=1).log()).square()
    return ngrams + _LENGTH_WEIGHT * lengths


class Reading(NamedTuple):
    """The states that the encoder and the hops give for a batch."""

    words: Tensor  # H̃ [p, d]
    sentences: Tensor  # o_s [n, d]
    nodes: Tensor  # h [b + n, d], before the hops


class Reasoner(nn.Module):
    """The base class of both networks. It holds the hops, the prediction heads and the losses.

    Attribute names are the keys of a run's stored weights, which is why the n-gram head is `forecaster`.
    """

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
        """Runs the hops on the node states h [b + n, d]. The word states H̃ [p, d] pass through unchanged."""
        questions = batch.questions.mask.size(0)
        return Reading(words, self.multi_hop(nodes, batch)[questions:], nodes)

    def sentence_logits(self, reading: Reading) -> Tensor:
        """Eq. 18 before its sigmoid, [n]."""
        assert self.extractor is not None
        return self.extractor(reading.sentences).squeeze(1)

    def ngram_odds(self, reading: Reading, batch: Batch) -> NGramOdds | None:
        if self.forecaster is None:
            return None
        return self.forecaster(reading.words[batch.questions.cells.size(0) :], reading.sentences, batch)

    def losses(self, reading: Reading, batch: Batch, likelihoods: Tensor | None) -> dict[str, Tensor]:
        """The total loss and its parts, each averaged within an example and then over the examples.

        `likelihoods` is the generator's log P_t(y_t) [a], if there is a generator.
        """
        losses = {}
        if self.has_labels:
            errors = F.binary_cross_entropy_with_logits(
                self.sentence_logits(reading), batch.labels, reduction="none"
            )
            losses["extract"] = batch.sentences_by_document.mean(errors[:, None])[:, 0]  # eq. 35
        if (odds := self.ngram_odds(reading, batch)) is not None:
            losses["forecast"] = ngram_loss(odds, batch)
        if likelihoods is not None:
            losses["generate"] = -batch.answers.mean(likelihoods[:, None])[:, 0]  # eq. 36
        losses = {name: (loss * batch.weights).sum() for name, loss in losses.items()}
        extraction = losses.get("extract", 0.0) + losses.get("forecast", 0.0)
        total = losses.get("generate", 0.0) + self.extract_weight * extraction  # eq. 37
        assert isinstance(total, Tensor)
        return {"loss": total, **losses}
