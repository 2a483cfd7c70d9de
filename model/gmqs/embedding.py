"""E of eq. 5, 6 and 19: word and position embeddings side by side.

Shapes: p packed words, d width.
"""

import torch
from torch import Tensor, nn

from ...pipeline.shards import UNKNOWN
from .batch import Batch
from .features import CUE_VALUES, SENTENCE_CUES, WORD_CUES
from .settings import Settings

_LONGEST_WAVE = 1_000


class Embedding(nn.Module):
    def __init__(self, settings: Settings, vocabulary_size: int) -> None:
        super().__init__()
        self.waves = settings.width // 16  # a sine and a cosine each: an eighth of the width
        self.words = nn.Embedding(vocabulary_size, settings.width - 2 * self.waves)
        # Stored small and scaled up, so that Adam's steps move a word as fast as they move a weight.
        self.scale = self.words.embedding_dim**0.5
        nn.init.normal_(self.words.weight, std=1 / self.scale)

    def forward(self, words: Tensor, positions: Tensor) -> Tensor:
        """[p] and [p] to [p, d]."""
        known = words.masked_fill(words >= self.words.num_embeddings, UNKNOWN)
        vectors = self.words(known) * self.scale
        frequencies = _LONGEST_WAVE ** -(torch.arange(self.waves, device=words.device) / self.waves)
        angles = (positions[:, None] * frequencies).type_as(vectors)
        return torch.cat([vectors, 2 * angles.sin(), 2 * angles.cos()], dim=1)


class CueEmbedding(nn.Module):
    """What `features` knows of each word and of its sentence, to be added to E. The paper has none."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.scale = settings.width**0.5
        self.words = nn.Embedding(WORD_CUES, settings.width)
        self.sentences = nn.Embedding(SENTENCE_CUES * CUE_VALUES, settings.width)
        for table in (self.words, self.sentences):
            nn.init.normal_(table.weight, std=0.2 / self.scale)

    def forward(self, batch: Batch) -> Tensor:
        offsets = CUE_VALUES * torch.arange(SENTENCE_CUES, device=batch.words.device)
        sentences = self.sentences(batch.sentence_cues + offsets).sum(dim=1)
        nodes = torch.cat([sentences.new_zeros(batch.questions.mask.size(0), sentences.size(1)), sentences])
        return (self.words(batch.word_cues) + nodes.index_select(0, batch.nodes.rows())) * self.scale
