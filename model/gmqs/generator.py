"""The summary generator: decoder and pointer, over whole answers for training and by steps for search.

Shapes: b example, k beam, t answer step, a packed steps, s source word, v vocabulary, d width.
"""

from collections.abc import Sequence
from typing import NamedTuple, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...pipeline.shards import START
from ..dropout import Dropout
from ..ragged import Even, Layout, Ragged
from .attention import Memory
from .batch import Batch
from .decoder import DecoderLayer
from .embedding import Embedding
from .guide import Guide, Outline
from .pointer import Choice, Pointer, Source, Trail, distribution
from .settings import Settings


class Context(NamedTuple):
    memories: list[Memory]  # per decoder layer
    source: Source
    outline: Outline | None


class Generator(nn.Module):
    def __init__(self, settings: Settings, embedding: Embedding, sentence_ends: Sequence[int]) -> None:
        super().__init__()
        self.embedding = embedding
        self.dropout = Dropout(settings.dropout)
        layers = nn.ModuleList(DecoderLayer(settings) for _ in range(settings.decoder_layers))
        self.layers = cast(list[DecoderLayer], layers)
        self.pointer = Pointer(settings, embedding.words)
        self.guide = Guide(settings, sentence_ends) if settings.guide else None

    def remember(self, words: Tensor, sentences: Tensor, batch: Batch) -> Context:
        """From H̃ [p, d] and o_s [n, d]."""
        both = batch.questions.beside(batch.documents)  # [H̃_q ‖ H̃_d] of eq. 20
        memories = [layer.reads_source.remember(words, both) for layer in self.layers]
        outline = self.guide.remember(batch) if self.guide else None
        return Context(memories, self.pointer.remember(words, sentences, batch), outline)

    def forward(self, answer_words: Tensor, answers: Ragged, context: Context) -> Choice:
        """The choice before each of `answer_words` [a], given the words before it."""
        previous = F.pad(answers.pad(answer_words), (1, 0), value=START)[:, :-1]  # [b, t]
        written = self.guide.is_end(previous).cumsum(dim=1) if self.guide else previous
        states = self.embedding(answers.pack(previous), answers.positions())
        states, memories = self.led(self.dropout(states), answers, written, context)
        for layer, memory in zip(self.layers, memories, strict=True):
            states = layer(states, answers, memory)
        last = previous[:, :, None] == context.source.words[:, None]
        trail = Trail(last, F.pad(last, (0, 0, 1, 0))[:, :-1], last.cumsum(dim=1, dtype=torch.int16) > 0)
        return self.choose(states, answers, written, context, trail)

    def led(
        self, states: Tensor, steps: Layout, written: Tensor, context: Context
    ) -> tuple[Tensor, list[Memory]]:
        """The decoder's input and what it attends to, once the guide has had its say."""
        if self.guide is None or context.outline is None:
            return states, context.memories
        view = self.guide.view(written, context.outline) & cast(Tensor, context.memories[0].mask)
        states = states + steps.pack(self.guide.progress(written, context.outline))
        return states, [memory._replace(mask=view) for memory in context.memories]

    def choose(
        self, states: Tensor, steps: Layout, written: Tensor, context: Context, trail: Trail
    ) -> Choice:
        lead = None
        if self.guide is not None and context.outline is not None:
            lead = self.guide.bonus(states, steps, written, context.outline)
        return self.pointer(states, steps, context.source, trail, lead)


class Stepper:
    """Next-word probabilities for `beam_search`, keeping what earlier steps computed."""

    def __init__(self, generator: Generator, context: Context, beams: int) -> None:
        self.generator, self.context = generator, context
        self.source_words = context.source.words.repeat_interleave(beams, dim=0)  # [b × k, s]
        self.beams = Even(context.source.words.new_ones(len(context.source.words), beams, dtype=torch.bool))
        self.pasts: list[Memory | None] = [None] * len(generator.layers)
        self.last = self.any = torch.zeros_like(self.source_words, dtype=torch.bool)
        self.written = torch.zeros_like(self.source_words[:, 0])  # sentences
        self.position = 0

    def __call__(self, words: Tensor, parents: Tensor) -> Tensor:
        """Beam i continues beam `parents[i]` with `words[i]`: [b × k] each, to [b × k, v + s]."""
        states = self.generator.embedding(words, torch.full_like(words, self.position))
        self.position += 1
        if self.generator.guide is not None:
            self.written = self.written[parents] + self.generator.guide.is_end(words)
        written = self.beams.pad(self.written)
        states, memories = self.generator.led(states, self.beams, written, self.context)
        for index, (layer, past) in enumerate(zip(self.generator.layers, self.pasts, strict=True)):
            if past is not None:
                past = Memory(past.keys.index_select(0, parents), past.values.index_select(0, parents), None)
            states, self.pasts[index] = layer.step(states, self.beams, memories[index], past)
        before_last, self.last = self.last[parents], words[:, None] == self.source_words
        self.any = self.any[parents] | self.last
        trail = Trail(*map(self.beams.pad, (self.last, before_last, self.any)))
        choice = self.generator.choose(states, self.beams, written, self.context, trail)
        return distribution(choice, self.source_words)
