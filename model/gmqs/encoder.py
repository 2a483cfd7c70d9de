"""The intra- and inter-sentence encoder (eq. 5 to 9).

Shapes: b example, n sentence, p packed words (questions first), d width.
"""

import torch
from torch import Tensor, nn

from .attention import AttentionUnit
from .batch import Batch
from .settings import Settings


class Encoder(nn.Module):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.within_sentence = nn.ModuleList(AttentionUnit(settings) for _ in range(settings.sentence_layers))
        self.question_reads_sentence = AttentionUnit(settings)
        self.sentence_reads_question = AttentionUnit(settings)

    def forward(self, words: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """From embeddings [p, d] to word states H̃ [p, d] and node states h [b + n, d]."""
        for unit in self.within_sentence:
            assert isinstance(unit, AttentionUnit)
            words = unit(words, batch.nodes, unit.remember(words, batch.nodes))  # eq. 5 and 6
        question, document = words.split([batch.questions.cells.size(0), batch.documents.cells.size(0)])
        words = torch.cat(
            [self._question(question, document, batch), self._document(question, document, batch)]
        )
        return words, batch.nodes.mean(words)  # eq. 9

    def _question(self, question: Tensor, document: Tensor, batch: Batch) -> Tensor:
        """Eq. 7: the question reads each sentence apart, and the readings are averaged."""
        unit = self.question_reads_sentence
        copies = question.index_select(0, batch.paired_words)
        readings = unit(copies, batch.pairs, unit.remember(document, batch.sentences))
        sums = readings.new_zeros(question.shape).index_add_(0, batch.paired_words, readings)
        return sums / batch.outlines.lengths()[batch.questions.rows(), None]

    def _document(self, question: Tensor, document: Tensor, batch: Batch) -> Tensor:
        """Eq. 8. Every sentence reads the same question, so a document's words are one row of queries."""
        unit = self.sentence_reads_question
        return unit(document, batch.documents, unit.remember(question, batch.questions))
