"""The paper's whole network: its encoder, the hops and the extractor (in `Reasoner`), and its generator."""

from collections.abc import Sequence

from torch import Tensor, nn

from ..seeding import seeded_by
from .batch import Batch
from .decoder import Generator
from .encoder import Embedding, Encoder, FeatureEmbedding
from .heads import Reading, Reasoner
from .pointer import log_likelihood
from .settings import Settings, Variant


class GMQS(Reasoner):
    def __init__(
        self, variant: Variant, settings: Settings, vocabulary_size: int, sentence_ends: Sequence[int]
    ) -> None:
        super().__init__(variant, settings)
        with seeded_by("embedding"):
            self.embedding = Embedding(settings, vocabulary_size)
        with seeded_by("cues"):
            self.cues = FeatureEmbedding(settings) if settings.cues else None
        self.dropout = nn.Dropout(settings.dropout)
        with seeded_by("encoder"):
            self.encoder = Encoder(settings)
        self.generator = None
        if variant.has_generator:
            with seeded_by("generator"):
                self.generator = Generator(settings, self.embedding, sentence_ends)

    def read(self, batch: Batch) -> Reading:
        """Runs the encoder and the hops."""
        embedded = self.embedding(batch.words, batch.nodes.positions())
        if self.cues is not None:
            embedded = embedded + self.cues(batch)
        words, nodes = self.encoder(self.dropout(embedded), batch)
        return self.reason(words, nodes, batch)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        reading, likelihoods = self.read(batch), None
        if self.generator is not None:
            context = self.generator.prepare_context(reading.words, reading.sentences, batch)
            choice = self.generator(batch.answer_words, batch.answers, context)
            likelihoods = log_likelihood(
                choice, context.source.words[batch.answers.rows()], batch.answer_words
            )
        return self.losses(reading, batch, likelihoods)
