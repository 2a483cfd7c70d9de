"""The task that trains and answers with the paper's own network, which has no pretrained backbone.

Shapes: a answer step, s source word, q question word.
"""

from itertools import chain

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ...pipeline.row import Row
from ...pipeline.shards import END, Vocabulary
from ..data.arrays import stack
from ..data.ragged import Ragged
from ..decoding.beam_search import beam_search
from ..decoding.detokenise import SENTENCE_ENDS, cased_words, detokenise
from ..devices import to_device
from ..trace import Origin
from .batch import Batch, WordBatcher, collate
from .decoder import Context, Generator, Stepper
from .features import EncodedExample, encode, kept_nodes
from .heads import Reading
from .network import GMQS
from .pointer import Choice
from .predicting import GmqsTask, Output, WrittenText
from .settings import Settings, Variant


class WordTask(GmqsTask):
    network: GMQS
    batcher: WordBatcher

    def __init__(
        self, variant: Variant, settings: Settings, vocabulary: Vocabulary, device: torch.device
    ) -> None:
        super().__init__(variant, settings, device)
        self.vocabulary, self.answering = vocabulary, settings.for_answering()
        self.batcher = WordBatcher(settings, vocabulary)
        words = vocabulary.words[: self.batcher.vocabulary_size]
        ends = [index for index, word in enumerate(words) if word in SENTENCE_ENDS]
        self.network = GMQS(variant, settings, len(words), ends).to(device)

    def encode(self, row: Row) -> EncodedExample:
        return encode(row, self.answering, self.batcher.vocabulary_size, self.batcher.stem_of)

    def answer_batch(self, rows: list[Row], examples: list[EncodedExample]) -> Output:
        network, batch = self.network.eval(), to_device(collate(stack(examples)), self.device)
        reading, answers, settings = network.read(batch), [], self.settings
        if self.variant.is_abstractive and network.generator:
            answers = beam_search(
                Stepper(network.generator, self._context(reading, batch), settings.beam_size),
                examples=len(examples),
                beams=settings.beam_size,
                min_words=settings.min_answer_words,
                max_words=settings.max_answer_words,
                device=self.device,
            )
        return self.scored(reading, batch, answers)

    def scored(self, reading: Reading, batch: Batch, answers: list[list[int]]) -> Output:
        if not (self.variant.is_abstractive and self.network.generator):
            return super().scored(reading, batch, answers)
        context = self._context(reading, batch)
        if not self._is_scored_by_pointer:
            return super().scored(reading, batch, answers)._replace(context=context)
        scores = _pointer_shares(self.network.generator, answers, context, batch)
        return Output(scores, None, answers, reading, batch, context)

    def score_meaning(self) -> str:
        if self._is_scored_by_pointer:
            return "the sentence's share of the pointer's attention to the document, over the whole answer"
        return super().score_meaning()

    @property
    def _is_scored_by_pointer(self) -> bool:
        """Whether a sentence's score is the pointer's attention to it, and not the extractor's output.

        The extractor has no effect on a generated answer, unless it chooses the quotes for the check.
        """
        chooses_quotes = self.variant.has_extractor and self.settings.checked_search
        return self.variant.is_abstractive and not chooses_quotes

    def texts(self, answer: list[int], row: Row) -> list[WrittenText]:
        text = detokenise(self._shard_ids(answer, row), row, self.vocabulary)
        read = list(range(min(len(row["sentences"]), self.answering.max_sentences)))
        return [WrittenText(text.splitlines(), len(answer) == self.settings.max_answer_words, read)]

    def word_origins(self, output: Output, row: Row) -> list[Origin]:
        if not (output.context and self.network.generator):
            return []
        texts = cased_words(self._shard_ids(output.answers[0], row), row, self.vocabulary)
        return _word_origins(self.network.generator, output.answers[0], texts, output.context)

    def truncation_warning(self, row: Row) -> str:
        caps, nodes = self.answering, row["word_ids"]
        read = sum(min(len(node), caps.max_sentence_words) for node in nodes[: caps.max_sentences + 1])
        dropped = sum(map(len, nodes)) - read
        if not dropped:
            return ""
        reads = f"the first {caps.max_sentence_words} tokens of a sentence"
        if not caps.whole_documents:
            reads += f", and the first {caps.max_sentences} sentences. --whole-documents reads on"
        return f"{dropped:,} of {read + dropped:,} tokens were not read: this run reads {reads}."

    def _context(self, reading: Reading, batch: Batch) -> Context:
        assert self.network.generator is not None
        return self.network.generator.prepare_context(reading.words, reading.sentences, batch)

    def _copied(self, row: Row) -> list[int]:
        """The shard ids of the words that can only be copied, in the order in which `encode` numbers them."""
        size, nodes = self.batcher.vocabulary_size, kept_nodes(row["word_ids"], self.answering)
        return sorted({word for node in nodes for word in node if word >= size})

    def _shard_ids(self, answer: list[int], row: Row) -> list[int]:
        """Converts the model's word ids back to the shards'."""
        size, copied = self.batcher.vocabulary_size, self._copied(row)
        return [word if word < size else copied[word - size] for word in answer]


def _pointer_shares(generator: Generator, answers: list[list[int]], context: Context, batch: Batch) -> Tensor:
    """Each sentence's share of the document attention α̂ (eq. 27), averaged over the answer's steps."""
    choice, steps = _replay(generator, answers, context)
    copy = choice.copy[:, batch.questions.mask.size(1) :]
    shares = batch.documents.pack(steps.mean(F.normalize(copy, p=1, dim=1, eps=1e-30)))
    return batch.sentences.pad(shares).sum(dim=1)


def _word_origins(
    generator: Generator, answer: list[int], texts: list[str], context: Context
) -> list[Origin]:
    """Where each word of one example's answer came from, by the largest of eq. 34's three terms."""
    choice, source = _replay(generator, [answer], context)[0], context.source
    generated = choice.vocabulary(choice.merged).softmax(dim=1) * choice.log_generate.exp()[:, None]
    asked = source.question.projected.size(1)  # q
    origins = []
    for step, (word, text) in enumerate(zip(answer, texts, strict=True)):
        copied = choice.copy[step] * (source.words[0] == word)  # [s]
        sentence = int(source.word_sentences[0, copied[asked:].argmax()])
        terms = {
            None: generated[step, word : word + 1].sum().item(),  # 0 for a word outside the vocabulary
            0: copied[:asked].sum().item(),
            sentence + 1: copied[asked:].sum().item(),
        }
        node = max(terms, key=terms.__getitem__)
        origins.append(Origin(text, node, terms[node] / sum(terms.values())))
    return origins


def _replay(generator: Generator, answers: list[list[int]], context: Context) -> tuple[Choice, Ragged]:
    """Runs the generator over finished answers, to recover the pointer's output at every step."""
    device, ended = context.source.words.device, [[*answer, END] for answer in answers]
    steps = to_device(Ragged.from_lengths(np.array([len(answer) for answer in ended])), device)
    return generator(torch.tensor(list(chain.from_iterable(ended)), device=device), steps, context), steps
