"""The paper's generator: the decoder layers (eq. 19 to 21), followed by the pointer.

`Generator` runs all the steps of known answers at once, for training. `Stepper` runs one step of a search.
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
        """Runs all the steps of the answers at once: [a, d] to [a, d]."""
        written = self.reads_answer.keys_and_values(states, steps)
        states = self.reads_answer(states, steps, written, causal=True)  # eq. 19
        return self.feed_forward(self.reads_source(states, steps, source))  # eq. 20 and 21

    def step(
        self, states: Tensor, beams: Dense, source: Memory, past: Memory | None
    ) -> tuple[Tensor, Memory]:
        """Runs one more step of every beam. `past` caches the keys and values of the earlier steps.

        An example's beams are one row of queries to its source, so the source is never copied for them.
        """
        alone = Dense(beams.mask.view(-1, 1))
        keys, values, _ = self.reads_answer.keys_and_values(states, alone)
        if past is not None:
            keys, values = torch.cat([past.keys, keys], dim=2), torch.cat([past.values, values], dim=2)
        written = Memory(keys, values, None)
        states = self.reads_answer(states, alone, written)
        return self.feed_forward(self.reads_source(states, beams, source)), written


# The pointer's initial bonus for a sentence, from two or more paragraphs back to two or more ahead.
_OFFSET_PRIORS = (0.0, 0.0, 2.0, 0.0, 0.0)
_MAX_LEFT = 6  # larger counts of remaining paragraphs share one embedding
_QUESTION = -1  # the paragraph index of the question's words


class ParagraphIndexes(NamedTuple):
    """The paragraph that each sentence and each source word belongs to."""

    sentences: Tensor  # [b, m]
    words: Tensor  # [b, s]


class ParagraphCoverage(nn.Module):
    """Steers the answer's kth sentence towards the document's kth paragraph (--guide). Not in the paper.

    The pointer's bonus is learned, so it fades on data whose answers do not follow their paragraphs.
    In every method, `finished` [b, t] is the number of sentences that the answer has finished at each step,
    and so the index of the current paragraph.
    """

    ends: Tensor  # the ids of the words that end a sentence

    def __init__(self, settings: Settings, sentence_ends: Sequence[int]) -> None:
        super().__init__()
        self.heads = settings.heads
        self.register_buffer("ends", torch.tensor(sentence_ends, dtype=torch.long), persistent=False)
        self.left = nn.Embedding(_MAX_LEFT + 2, settings.width)
        self.offsets = nn.Linear(settings.width, len(_OFFSET_PRIORS))
        self.offsets.bias = nn.Parameter(torch.tensor(_OFFSET_PRIORS))

    def paragraph_indexes(self, batch: Batch) -> ParagraphIndexes:
        in_document = batch.documents.pad(batch.paragraphs[batch.sentences.rows()])
        words = F.pad(in_document, (batch.questions.mask.size(1), 0), value=_QUESTION)
        return ParagraphIndexes(batch.sentences_by_document.pad(batch.paragraphs), words)

    def is_end(self, words: Tensor) -> Tensor:
        return (words[..., None] == self.ends).any(dim=-1)

    def progress(self, finished: Tensor, paragraphs: ParagraphIndexes) -> Tensor:
        """An embedding [b, t, d] of how many paragraphs are left, so that the decoder knows when to stop."""
        left = paragraphs.sentences.amax(dim=1, keepdim=True) + 1 - finished
        return self.left(left.clamp(-1, _MAX_LEFT) + 1)

    def attention_mask(self, finished: Tensor, paragraphs: ParagraphIndexes) -> Tensor:
        """A mask [b, h, t, s] for eq. 20: half the heads see only the question and the current paragraph."""
        of_words = paragraphs.words[:, None]
        is_near = (of_words == finished[..., None]) | (of_words == _QUESTION)
        sees_all = torch.arange(self.heads, device=finished.device) >= self.heads // 2
        return is_near[:, None] | sees_all[:, None, None]

    def bonus(self, states: Tensor, steps: Layout, finished: Tensor, paragraphs: ParagraphIndexes) -> Tensor:
        """The pointer's bonus [b, t, m] for each sentence, by its distance from the current paragraph."""
        reach = len(_OFFSET_PRIORS) // 2
        offsets = (paragraphs.sentences[:, None] - finished[..., None]).clamp(-reach, reach) + reach
        return steps.pad(self.offsets(states)).gather(2, offsets)


class Context(NamedTuple):
    """All that the generator needs of the question and the document. It is the same at every step."""

    memories: list[Memory]  # per decoder layer
    source: PointerSource
    paragraphs: ParagraphIndexes | None  # with --guide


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

    def prepare_context(self, words: Tensor, sentences: Tensor, batch: Batch) -> Context:
        """Builds the context from the word states H̃ [p, d] and the sentence states o_s [n, d]."""
        both = batch.questions.concat_columns(batch.documents)  # [H̃_q ‖ H̃_d] of eq. 20
        memories = [layer.reads_source.keys_and_values(words, both) for layer in self.layers]
        paragraphs = self.guide.paragraph_indexes(batch) if self.guide else None
        return Context(memories, self.pointer.prepare_source(words, sentences, batch), paragraphs)

    def forward(self, answer_words: Tensor, answers: Ragged, context: Context) -> Choice:
        """Teacher forcing: the distribution for each of `answer_words` [a], given the words before it."""
        previous = F.pad(answers.pad(answer_words), (1, 0), value=START)[:, :-1]  # [b, t]
        # Only the guide reads `finished`, so without one any tensor will do.
        finished = self.guide.is_end(previous).cumsum(dim=1) if self.guide else previous
        states = self.embedding(answers.pack(previous), answers.positions())
        states, memories = self.with_coverage(self.dropout(states), answers, finished, context)
        for layer, memory in zip(self.layers, memories, strict=True):
            states = layer(states, answers, memory)
        last = previous[:, :, None] == context.source.words[:, None]
        matches = Matches(
            last=last,
            before_last=F.pad(last, (0, 0, 1, 0))[:, :-1],
            any=last.cumsum(dim=1, dtype=torch.int16) > 0,
        )
        return self.choose(states, answers, finished, context, matches)

    def with_coverage(
        self, states: Tensor, steps: Layout, finished: Tensor, context: Context
    ) -> tuple[Tensor, list[Memory]]:
        """The decoder's input and memories. Paragraph coverage adds to the first, and masks the second."""
        if self.guide is None or context.paragraphs is None:
            return states, context.memories
        mask = self.guide.attention_mask(finished, context.paragraphs) & cast(
            Tensor, context.memories[0].mask
        )
        states = states + steps.pack(self.guide.progress(finished, context.paragraphs))
        return states, [memory._replace(mask=mask) for memory in context.memories]

    def choose(
        self, states: Tensor, steps: Layout, finished: Tensor, context: Context, matches: Matches
    ) -> Choice:
        """Runs the pointer on the decoder's output, with paragraph coverage's bonus if there is one."""
        coverage = None
        if self.guide is not None and context.paragraphs is not None:
            coverage = self.guide.bonus(states, steps, finished, context.paragraphs)
        return self.pointer(states, steps, context.source, matches, coverage)


class Stepper:
    """The step function of `beam_search`. It gives next-word probabilities, and caches the earlier steps."""

    def __init__(self, generator: Generator, context: Context, beams: int) -> None:
        self.generator, self.context = generator, context
        self.source_words = context.source.words.repeat_interleave(beams, dim=0)  # [b × k, s]
        self.beams = Dense(context.source.words.new_ones(len(context.source.words), beams, dtype=torch.bool))
        self.pasts: list[Memory | None] = [None] * len(generator.layers)
        self.last = self.any = torch.zeros_like(self.source_words, dtype=torch.bool)
        self.finished = torch.zeros_like(self.source_words[:, 0])  # sentences that each beam has finished
        self.position = 0

    def keep(self, examples: Tensor) -> None:
        self.context, self.beams = _select_examples(self.context, examples), Dense(self.beams.mask[examples])
        self.source_words = self.context.source.words.repeat_interleave(self.beams.mask.size(1), dim=0)

    def __call__(self, words: Tensor, parents: Tensor) -> Tensor:
        """Beam i continues beam `parents[i]` with `words[i]`: [b × k] each, to [b × k, v + s]."""
        states = self.generator.embedding(words, torch.full_like(words, self.position))
        self.position += 1
        self.finished = self.finished[parents]
        if self.generator.guide is not None:
            self.finished += self.generator.guide.is_end(words)
        finished = self.beams.pad(self.finished)
        states, memories = self.generator.with_coverage(states, self.beams, finished, self.context)
        for index, (layer, past) in enumerate(zip(self.generator.layers, self.pasts, strict=True)):
            if past is not None:
                past = Memory(past.keys.index_select(0, parents), past.values.index_select(0, parents), None)
            states, self.pasts[index] = layer.step(states, self.beams, memories[index], past)
        before_last, self.last = self.last[parents], words[:, None] == self.source_words
        self.any = self.any[parents] | self.last
        matches = Matches(*map(self.beams.pad, (self.last, before_last, self.any)))
        choice = self.generator.choose(states, self.beams, finished, self.context, matches)
        return distribution(choice, self.source_words)


def _select_examples(part: Any, examples: Tensor) -> Any:
    """Keeps only the rows of `examples` in every tensor of a `Context`, or of any part of one."""
    if isinstance(part, Ragged):  # search reads only a layout's mask
        return Dense(part.mask[examples])
    if isinstance(part, list | tuple):
        parts = [_select_examples(inner, examples) for inner in part]
        return parts if isinstance(part, list) else type(part)(*parts)
    return None if part is None else part[examples]
