"""The embeddings, the attention unit, and the intra- and inter-sentence encoder (eq. 3 to 9).

Shapes: b example, n sentence, r row, l length, p packed words (questions first), h head, d width.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...pipeline.shards import UNKNOWN
from ..data.ragged import Layout
from ..seeding import seeded_by
from .batch import Batch
from .features import FEATURE_VALUES, SENTENCE_FEATURES, WORD_FEATURES
from .settings import Settings

_POSITION_BASE = 1_000  # of the sinusoids' frequencies; the Transformer paper has 10,000


class Embedding(nn.Module):
    """E of eq. 5, 6 and 19: a word embedding, concatenated with a sinusoidal position embedding."""

    def __init__(self, settings: Settings, vocabulary_size: int) -> None:
        super().__init__()
        self.waves = settings.width // 16  # a sine and a cosine each: an eighth of the width
        self.words = nn.Embedding(vocabulary_size, settings.width - 2 * self.waves)
        # Stored small and scaled up, so that Adam's steps move a word as fast as they move a weight.
        self.scale = self.words.embedding_dim**0.5
        nn.init.normal_(self.words.weight, std=1 / self.scale)

    def forward(self, words: Tensor, positions: Tensor) -> Tensor:
        """Word ids [p] and their positions [p] to embeddings [p, d]."""
        known = words.masked_fill(words >= self.words.num_embeddings, UNKNOWN)
        vectors = self.words(known) * self.scale
        frequencies = _POSITION_BASE ** -(torch.arange(self.waves, device=words.device) / self.waves)
        angles = (positions[:, None] * frequencies).type_as(vectors)
        return torch.cat([vectors, 2 * angles.sin(), 2 * angles.cos()], dim=1)


class FeatureEmbedding(nn.Module):
    """Embeds the features of each word and of its sentence, to be added to E (--cues). Not in the paper."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.scale = settings.width**0.5
        self.words = nn.Embedding(WORD_FEATURES, settings.width)
        self.sentences = nn.Embedding(SENTENCE_FEATURES * FEATURE_VALUES, settings.width)
        for table in (self.words, self.sentences):
            nn.init.normal_(table.weight, std=0.2 / self.scale)

    def forward(self, batch: Batch) -> Tensor:
        offsets = FEATURE_VALUES * torch.arange(SENTENCE_FEATURES, device=batch.words.device)
        sentences = self.sentences(batch.sentence_features + offsets).sum(dim=1)
        nodes = torch.cat([sentences.new_zeros(batch.questions.mask.size(0), sentences.size(1)), sentences])
        return (self.words(batch.word_features) + nodes.index_select(0, batch.nodes.rows())) * self.scale


class Memory(NamedTuple):
    """The keys, values and padding mask of a sequence that is attended to."""

    keys: Tensor  # [r, h, l, d / h]
    values: Tensor
    mask: Tensor | None  # [r, 1, 1, l]


def feed_forward(settings: Settings) -> nn.Sequential:
    inner = nn.Linear(settings.width, settings.feed_forward)
    outer = nn.Linear(settings.feed_forward, settings.width)
    return nn.Sequential(inner, nn.ReLU(inplace=True), outer)


class AttentionUnit(nn.Module):
    """MHAtt = LayerNorm(FFN(softmax(QKᵀ / √d) V) + x), where x is the sequence that the queries come from.

    The heads need no output projection of their own: the FFN starts with one.
    """

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.heads = settings.heads
        self.query = nn.Linear(settings.width, settings.width)
        self.key = nn.Linear(settings.width, settings.width, bias=False)  # softmax would cancel a bias
        self.value = nn.Linear(settings.width, settings.width)
        self.feed_forward = feed_forward(settings)
        self.dropout = nn.Dropout(settings.dropout)
        self.norm = nn.LayerNorm(settings.width)

    def keys_and_values(self, words: Tensor, layout: Layout) -> Memory:
        keys, values = (self._by_head(projection(words), layout) for projection in (self.key, self.value))
        return Memory(keys, values, layout.mask[:, None, None])

    def forward(self, words: Tensor, layout: Layout, memory: Memory, causal: bool = False) -> Tensor:
        """[p, d] to [p, d]. Each row of `layout` attends to the same row of `memory`."""
        queries = self._by_head(self.query(words), layout)
        mask = None if causal else memory.mask  # padding comes last, so causality hides it too
        # On a CPU, fused attention's backward pass is several times as slow in bf16 as in fp32.
        with torch.autocast("cpu", enabled=False):
            attended = F.scaled_dot_product_attention(
                queries, memory.keys, memory.values, mask, is_causal=causal
            )
        attended = layout.pack(attended.transpose(1, 2)).flatten(1)  # eq. 3
        return self.norm(words + self.dropout(self.feed_forward(attended)))  # eq. 4

    def _by_head(self, words: Tensor, layout: Layout) -> Tensor:
        if words.is_cpu and words.dtype == torch.bfloat16:
            words = words.float()
        return layout.pad(words).unflatten(2, (self.heads, -1)).transpose(1, 2)


class Encoder(nn.Module):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        with seeded_by("layers"):
            units = [AttentionUnit(settings) for _ in range(settings.sentence_layers)]
        self.within_sentence = nn.ModuleList(units)
        self.question_reads_sentence = AttentionUnit(settings)
        self.sentence_reads_question = AttentionUnit(settings)

    def forward(self, words: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """From embeddings [p, d] to word states H̃ [p, d] and node states h [b + n, d]."""
        for unit in self.within_sentence:
            assert isinstance(unit, AttentionUnit)
            words = unit(words, batch.nodes, unit.keys_and_values(words, batch.nodes))  # eq. 5 and 6
        question, document = words.split([batch.questions.cells.size(0), batch.documents.cells.size(0)])
        words = torch.cat(
            [self._question(question, document, batch), self._document(question, document, batch)]
        )
        return words, batch.nodes.mean(words)  # eq. 9

    def _question(self, question: Tensor, document: Tensor, batch: Batch) -> Tensor:
        """Eq. 7: the question attends to each sentence separately, and the results are averaged."""
        unit = self.question_reads_sentence
        copies = question.index_select(0, batch.paired_words)
        readings = unit(copies, batch.pairs, unit.keys_and_values(document, batch.sentences))
        readings = readings * batch.pairs.is_real[:, None]
        sums = readings.new_zeros(question.shape).index_add_(0, batch.paired_words, readings)
        return sums / batch.sentences_by_document.lengths()[batch.questions.rows(), None]

    def _document(self, question: Tensor, document: Tensor, batch: Batch) -> Tensor:
        """Eq. 8. All sentences attend to the same question, so a document's words are one row of queries."""
        unit = self.sentence_reads_question
        return unit(document, batch.documents, unit.keys_and_values(question, batch.questions))
