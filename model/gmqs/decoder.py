"""The generator: decoder layers (eq. 19 to 21) and the pointer, over whole answers and by steps of a search.

Shapes: b example, k beam, t answer step (or beam), a packed steps, m sentence, s source word, v vocabulary,
h head, d width.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...pipeline.shards import START
from ..data.ragged import Dense, Layout, Ragged
from ..seeding import seeded_by
from .batch import Batch
from .encoder import AttentionUnit, Embedding, Memory, feed_forward
from .pointer import Choice, Matches, Pointer, PointerSource, distribution
from .settings import Settings


class DecoderLayer(nn.Module):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.reads_answer = AttentionUnit(settings)
        self.reads_source = AttentionUnit(settings)
        self.feed_forward = feed_forward(settings)

    def forward(self, states: Tensor, steps: Layout, source: Memory) -> Tensor:
        """All steps of the answers at once: [a, d] to [a, d]."""
        written = self.reads_answer.remember(states, steps)
        states = self.reads_answer(states, steps, written, causal=True)  # eq. 19
        return self.feed_forward(self.reads_source(states, steps, source))  # eq. 20 and 21

    def step(
        self, states: Tensor, beams: Dense, source: Memory, past: Memory | None
    ) -> tuple[Tensor, Memory]:
        """One more step of every beam, given the keys and values of its earlier steps.

        An example's beams are one row of queries to its source, so the source is never copied for them.
        """
        alone = Dense(beams.mask.view(-1, 1))
        keys, values, _ = self.reads_answer.remember(states, alone)
        if past is not None:
            keys, values = torch.cat([past.keys, keys], dim=2), torch.cat([past.values, values], dim=2)
        written = Memory(keys, values, None)
        states = self.reads_answer(states, alone, written)
        return self.feed_forward(self.reads_source(states, beams, source)), written


_OFFSET_PRIORS = (0.0, 0.0, 2.0, 0.0, 0.0)  # from two or more paragraphs back, to two or more ahead
_MOST_LEFT = 6
_QUESTION = -1  # as a paragraph


class Outline(NamedTuple):
    sentences: Tensor  # [b, m], the paragraph of each
    words: Tensor  # [b, s], likewise


class ParagraphCoverage(nn.Module):
    """Leads the answer's kth sentence to the document's kth paragraph (--guide).

    Not in the paper. The lead is learned, so it fades on data whose answers do not follow their paragraphs.
    `written` [b, t] is always the number of sentences that the answer has ended.
    """

    ends: Tensor

    def __init__(self, settings: Settings, sentence_ends: Sequence[int]) -> None:
        super().__init__()
        self.heads = settings.heads
        self.register_buffer("ends", torch.tensor(sentence_ends, dtype=torch.long), persistent=False)
        self.left = nn.Embedding(_MOST_LEFT + 2, settings.width)
        self.offsets = nn.Linear(settings.width, len(_OFFSET_PRIORS))
        self.offsets.bias = nn.Parameter(torch.tensor(_OFFSET_PRIORS))

    def remember(self, batch: Batch) -> Outline:
        in_document = batch.documents.pad(batch.paragraphs[batch.sentences.rows()])
        words = F.pad(in_document, (batch.questions.mask.size(1), 0), value=_QUESTION)
        return Outline(batch.outlines.pad(batch.paragraphs), words)

    def is_end(self, words: Tensor) -> Tensor:
        return (words[..., None] == self.ends).any(dim=-1)

    def progress(self, written: Tensor, outline: Outline) -> Tensor:
        """[b, t, d], for the decoder's input: how many paragraphs are left, so that it knows when to stop."""
        left = outline.sentences.amax(dim=1, keepdim=True) + 1 - written
        return self.left(left.clamp(-1, _MOST_LEFT) + 1)

    def view(self, written: Tensor, outline: Outline) -> Tensor:
        """[b, h, t, s], for eq. 20: half of the heads see only the question and the current paragraph."""
        paragraphs = outline.words[:, None]
        is_near = (paragraphs == written[..., None]) | (paragraphs == _QUESTION)
        sees_all = torch.arange(self.heads, device=written.device) >= self.heads // 2
        return is_near[:, None] | sees_all[:, None, None]

    def bonus(self, states: Tensor, steps: Layout, written: Tensor, outline: Outline) -> Tensor:
        """[b, t, m], for the pointer, by each sentence's distance in paragraphs from the current one."""
        reach = len(_OFFSET_PRIORS) // 2
        offsets = (outline.sentences[:, None] - written[..., None]).clamp(-reach, reach) + reach
        return steps.pad(self.offsets(states)).gather(2, offsets)


class Context(NamedTuple):
    memories: list[Memory]  # per decoder layer
    source: PointerSource
    outline: Outline | None


class Generator(nn.Module):
    def __init__(self, settings: Settings, embedding: Embedding, sentence_ends: Sequence[int]) -> None:
        super().__init__()
        self.embedding = embedding
        self.dropout = nn.Dropout(settings.dropout)
        with seeded_by("layers"):
            layers = nn.ModuleList(DecoderLayer(settings) for _ in range(settings.decoder_layers))
        self.layers = cast(list[DecoderLayer], layers)
        with seeded_by("pointer"):
            self.pointer = Pointer(settings, embedding.words)
        self.guide = ParagraphCoverage(settings, sentence_ends) if settings.guide else None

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
        states, memories = self.with_coverage(self.dropout(states), answers, written, context)
        for layer, memory in zip(self.layers, memories, strict=True):
            states = layer(states, answers, memory)
        last = previous[:, :, None] == context.source.words[:, None]
        matches = Matches(last, F.pad(last, (0, 0, 1, 0))[:, :-1], last.cumsum(dim=1, dtype=torch.int16) > 0)
        return self.choose(states, answers, written, context, matches)

    def with_coverage(
        self, states: Tensor, steps: Layout, written: Tensor, context: Context
    ) -> tuple[Tensor, list[Memory]]:
        """Paragraph coverage adds to the decoder's input, and narrows what its heads attend to."""
        if self.guide is None or context.outline is None:
            return states, context.memories
        view = self.guide.view(written, context.outline) & cast(Tensor, context.memories[0].mask)
        states = states + steps.pack(self.guide.progress(written, context.outline))
        return states, [memory._replace(mask=view) for memory in context.memories]

    def choose(
        self, states: Tensor, steps: Layout, written: Tensor, context: Context, matches: Matches
    ) -> Choice:
        coverage = None
        if self.guide is not None and context.outline is not None:
            coverage = self.guide.bonus(states, steps, written, context.outline)
        return self.pointer(states, steps, context.source, matches, coverage)


class Stepper:
    """Next-word probabilities for `beam_search`, keeping what earlier steps computed."""

    def __init__(self, generator: Generator, context: Context, beams: int) -> None:
        self.generator, self.context = generator, context
        self.source_words = context.source.words.repeat_interleave(beams, dim=0)  # [b × k, s]
        self.beams = Dense(context.source.words.new_ones(len(context.source.words), beams, dtype=torch.bool))
        self.pasts: list[Memory | None] = [None] * len(generator.layers)
        self.last = self.any = torch.zeros_like(self.source_words, dtype=torch.bool)
        self.written = torch.zeros_like(self.source_words[:, 0])  # sentences
        self.position = 0

    def keep(self, examples: Tensor) -> None:
        self.context, self.beams = _of_examples(self.context, examples), Dense(self.beams.mask[examples])
        self.source_words = self.context.source.words.repeat_interleave(self.beams.mask.size(1), dim=0)

    def __call__(self, words: Tensor, parents: Tensor) -> Tensor:
        """Beam i continues beam `parents[i]` with `words[i]`: [b × k] each, to [b × k, v + s]."""
        states = self.generator.embedding(words, torch.full_like(words, self.position))
        self.position += 1
        self.written = self.written[parents]
        if self.generator.guide is not None:
            self.written += self.generator.guide.is_end(words)
        written = self.beams.pad(self.written)
        states, memories = self.generator.with_coverage(states, self.beams, written, self.context)
        for index, (layer, past) in enumerate(zip(self.generator.layers, self.pasts, strict=True)):
            if past is not None:
                past = Memory(past.keys.index_select(0, parents), past.values.index_select(0, parents), None)
            states, self.pasts[index] = layer.step(states, self.beams, memories[index], past)
        before_last, self.last = self.last[parents], words[:, None] == self.source_words
        self.any = self.any[parents] | self.last
        matches = Matches(*map(self.beams.pad, (self.last, before_last, self.any)))
        choice = self.generator.choose(states, self.beams, written, self.context, matches)
        return distribution(choice, self.source_words)


def _of_examples(part: Any, examples: Tensor) -> Any:
    """Of a `Context`, or any part of one. Each of its tensors has a row for each example."""
    if isinstance(part, Ragged):  # search reads only a layout's mask
        return Dense(part.mask[examples])
    if isinstance(part, list | tuple):
        parts = [_of_examples(inner, examples) for inner in part]
        return parts if isinstance(part, list) else type(part)(*parts)
    return None if part is None else part[examples]
