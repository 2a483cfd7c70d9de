"""The three-way pointer with its multi-hop gate (eq. 22 to 34).

Shapes: b example, t answer step (or beam), a packed steps, q question word, w document word, s = q + w,
m sentence, v vocabulary, d width.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..data.ragged import Layout, Ragged
from ..seeding import seeded_by
from .additive import additive_scores
from .batch import Batch
from .settings import Settings

_IMPOSSIBLE = -1e4  # a log-probability; -inf would make gradients NaN
# The initial bias for a source word that follows the last word written, that follows the last two words
# written, and that has itself been written.
_COPY_BIAS_PRIORS = (2.0, 2.0, -1.0)


class Keys(NamedTuple):
    projected: Tensor  # [b, keys, pointer width]
    layout: Layout


class PointerSource(NamedTuple):
    """What the pointer needs of the input. It is computed once, however many steps follow."""

    words: Tensor  # [b, s]
    states: Tensor  # [b, s, d]
    question: Keys
    document: Keys
    sentences: Keys
    word_sentences: Tensor  # [b, w], which sentence a word is in


class Matches(NamedTuple):
    """Masks [b, t, s] of the source words that equal the last word written, the one before it, or any."""

    last: Tensor
    before_last: Tensor
    any: Tensor


class Choice(NamedTuple):
    """The next word's distribution, as the factors of eq. 34.

    Training needs only the target's probability (`log_likelihood`), and search needs all (`distribution`).
    """

    merged: Tensor  # [a, d], h_t of eq. 29
    vocabulary: nn.Linear  # eq. 30's output layer, which takes `merged`
    log_generate: Tensor  # [a], log ρ of the vocabulary
    copy: Tensor  # [a, s], ρ α of the question, then ρ α̂ of the document


class AdditiveAttention(nn.Module):
    """ωᵀ tanh(W key + W_s s_t + b): eq. 22, 24 and 26."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.key = nn.Linear(settings.width, settings.pointer_width, bias=False)
        self.query = nn.Linear(settings.width, settings.pointer_width)
        self.omega = nn.Parameter(torch.randn(settings.pointer_width) * settings.pointer_width**-0.5)

    def project_keys(self, states: Tensor, layout: Ragged) -> Keys:
        return Keys(layout.pad(self.key(states)), layout)

    def forward(self, states: Tensor, steps: Layout, keys: Keys) -> Tensor:
        """Decoder states [a, d] to scores [b, t, keys]."""
        return additive_scores(steps.pad(self.query(states)), keys.projected, self.omega, steps, keys.layout)


class Pointer(nn.Module):
    def __init__(self, settings: Settings, embeddings: nn.Embedding) -> None:
        super().__init__()
        self.question = AdditiveAttention(settings)
        self.document = AdditiveAttention(settings)
        self.gate = AdditiveAttention(settings)
        self.merge = nn.Linear(3 * settings.width, embeddings.embedding_dim)
        with seeded_by("vocabulary"):
            self.vocabulary = nn.Linear(embeddings.embedding_dim, embeddings.num_embeddings)
        self.switch = nn.Linear(3 * settings.width, 3)
        if settings.tied_embeddings:
            self.vocabulary.weight = embeddings.weight
        self.cue_weights = None
        if settings.cues:
            self.cue_weights = nn.Linear(settings.width, len(_COPY_BIAS_PRIORS))
            self.cue_weights.bias = nn.Parameter(torch.tensor(_COPY_BIAS_PRIORS))

    def prepare_source(self, words: Tensor, sentences: Tensor, batch: Batch) -> PointerSource:
        """Builds the source from the word states H̃ [p, d] and the sentence states o_s [n, d]."""
        both = batch.questions.concat_columns(batch.documents)
        question, document = words.split([batch.questions.cells.size(0), batch.documents.cells.size(0)])
        return PointerSource(
            words=both.pad(batch.words),
            states=both.pad(words),
            question=self.question.project_keys(question, batch.questions),
            document=self.document.project_keys(document, batch.documents),
            sentences=self.gate.project_keys(sentences, batch.sentences_by_document),
            word_sentences=batch.documents.pad(
                batch.sentences_by_document.positions()[batch.sentences.rows()]
            ),
        )

    def forward(
        self, states: Tensor, steps: Layout, source: PointerSource, matches: Matches, coverage: Tensor | None
    ) -> Choice:
        """Takes decoder states s_t [a, d]. `coverage` [b, t, m] is added to each sentence's log gate."""
        sizes = [source.question.projected.size(1), source.document.projected.size(1)]
        question = self.question(states, steps, source.question)  # eq. 22
        document = self.document(states, steps, source.document)  # eq. 24
        if self.cue_weights is not None:
            weights = steps.pad(self.cue_weights(states))
            # The two are split, so that no phrase runs on from the question's end into the document.
            in_question, in_document = zip(*(match.split(sizes, dim=2) for match in matches), strict=True)
            question = question + _copy_bias(weights, Matches(*in_question))
            document = document + _copy_bias(weights, Matches(*in_document))
        log_gate = F.logsigmoid(self.gate(states, steps, source.sentences))  # eq. 26
        if coverage is not None:
            log_gate = log_gate + coverage
        # Scaling a softmax by β and normalising again (eq. 25, 27) is adding log β before it.
        document = document + log_gate.gather(2, source.word_sentences[:, None].expand_as(document))
        alphas = [_masked_softmax(question, source.question), _masked_softmax(document, source.document)]

        sides = source.states.split(sizes, dim=1)
        contexts = [steps.pack(alpha @ side) for alpha, side in zip(alphas, sides, strict=True)]  # eq. 28
        joined = torch.cat([states, *contexts], dim=1)
        log_rho = self.switch(joined).type_as(question).log_softmax(dim=1)  # eq. 33
        copies = [
            steps.pack(alpha) * log_rho[:, side, None].exp() for side, alpha in enumerate(alphas, start=1)
        ]
        return Choice(self.merge(joined), self.vocabulary, log_rho[:, 0], torch.cat(copies, dim=1))


def log_likelihood(choice: Choice, source_words: Tensor, targets: Tensor) -> Tensor:
    """log P_t(y_t) [a] of eq. 34 for the targets alone. `source_words` is [a, s]."""
    size = choice.vocabulary.out_features
    logits = choice.vocabulary(choice.merged)
    generated = choice.log_generate - F.cross_entropy(logits, targets.clamp(max=size - 1), reduction="none")
    copied = (choice.copy * (source_words == targets[:, None])).sum(dim=1)  # eq. 31
    log_copied = copied.clamp(min=1e-30).log().masked_fill(copied == 0, _IMPOSSIBLE)
    return torch.logaddexp(generated.masked_fill(targets >= size, _IMPOSSIBLE), log_copied)


@torch.no_grad()
def distribution(choice: Choice, source_words: Tensor) -> Tensor:
    """P_t of eq. 30 to 34 over the vocabulary and the copied words, [a, v + s]. Search needs all of it."""
    generated = choice.vocabulary(choice.merged).softmax(dim=1, dtype=choice.copy.dtype)
    size = choice.vocabulary.out_features
    mixed = generated.new_empty(len(generated), size + source_words.size(1))
    torch.mul(generated, choice.log_generate.exp()[:, None], out=mixed[:, :size])
    mixed[:, size:] = 0
    return mixed.scatter_add_(1, source_words, choice.copy)


def _masked_softmax(scores: Tensor, keys: Keys) -> Tensor:
    return scores.masked_fill(~keys.layout.mask[:, None], -torch.inf).softmax(dim=2)


def _copy_bias(weights: Tensor, matches: Matches) -> Tensor:
    """A learned bias for source words that continue a copied phrase, or that were already written (--cues).

    Not in the paper. A few hundred examples are too few for the pointer to learn to follow a phrase unaided.
    """
    continues_one = F.pad(matches.last, (1, 0))[..., :-1]
    continues_two = F.pad(matches.before_last, (2, 0))[..., :-2] & continues_one
    one, two, written = weights.split(1, dim=2)
    return one * continues_one + two * continues_two + written * matches.any
