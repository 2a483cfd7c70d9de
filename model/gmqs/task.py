"""GMQS with its own encoder and generator, as the trainer and the evaluator see it.

Shapes: a answer step, s source word, q question word.
"""

from itertools import chain

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ...pipeline.shards import END, Row, Vocabulary
from ..data.arrays import stack
from ..data.ragged import Ragged
from ..decoding.beam_search import beam_search
from ..decoding.detokenise import SENTENCE_ENDS, cased_words, detokenise
from ..devices import to_device
from ..trace import Origin
from .batch import Batch, WordBatcher, collate
from .decoder import Context, Generator, Stepper
from .features import Example, encode, kept_nodes
from .heads import NGramOdds
from .network import GMQS
from .pointer import Choice
from .predicting import GmqsTask, Output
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

    def encode(self, row: Row) -> Example:
        return encode(row, self.answering, self.batcher.vocabulary_size, self.batcher.stem_of)

    def answer_batch(self, rows: list[Row], examples: list[Example]) -> Output:
        network, batch = self.network.eval(), to_device(collate(stack(examples)), self.device)
        reading, answers, context = network.read(batch), [], None
        odds = network.ngram_odds(reading, batch)
        if self.variant.is_abstractive and network.generator:
            context = network.generator.remember(*reading, batch)
            answers = self.search(context, odds)
        if network.extractor is None and network.generator and context:
            scores = _pointer_shares(network.generator, answers, context, batch)
        else:
            scores = network.sentence_logits(reading).float().sigmoid()
        return Output(scores, odds, answers, context)

    def search(self, context: Context, odds: NGramOdds | None = None) -> list[list[int]]:
        assert self.network.generator is not None
        return beam_search(
            Stepper(self.network.generator, context, self.settings.beam_size),
            examples=len(context.source.words),
            beams=self.settings.beam_size,
            min_words=self.least_words(odds),
            max_words=self.settings.max_answer_words,
            device=self.device,
        )

    def text(self, answer: list[int], row: Row) -> str:
        return detokenise(self._shard_ids(answer, row), row, self.vocabulary)

    def word_origins(self, output: Output, row: Row) -> list[Origin]:
        if not (output.context and self.network.generator):
            return []
        texts = cased_words(self._shard_ids(output.answers[0], row), row, self.vocabulary)
        return _word_origins(self.network.generator, output.answers[0], texts, output.context)

    def unread(self, row: Row) -> str:
        caps, nodes = self.answering, row["word_ids"]
        read = sum(min(len(node), caps.max_sentence_words) for node in nodes[: caps.max_sentences + 1])
        if not (dropped := sum(map(len, nodes)) - read):
            return ""
        reads = f"the first {caps.max_sentence_words} tokens of a sentence"
        if not caps.whole_documents:
            reads += f", and the first {caps.max_sentences} sentences. --whole-documents reads on"
        return f"{dropped:,} of {read + dropped:,} tokens were not read: this run reads {reads}."

    def _shard_ids(self, answer: list[int], row: Row) -> list[int]:
        """Undo `encode`'s numbering of the copied words."""
        size = self.batcher.vocabulary_size
        copied = sorted(
            {word for node in kept_nodes(row["word_ids"], self.answering) for word in node if word >= size}
        )
        return [word if word < size else copied[word - size] for word in answer]


def _pointer_shares(generator: Generator, answers: list[list[int]], context: Context, batch: Batch) -> Tensor:
    """gmqs-abs has no extractor. A sentence's score is its mean share of α̂ over the answer."""
    choice, steps = _replay(generator, answers, context)
    copy = choice.copy[:, batch.questions.mask.size(1) :]
    shares = batch.documents.pack(steps.mean(F.normalize(copy, p=1, dim=1, eps=1e-30)))
    return batch.sentences.pad(shares).sum(dim=1)


def _word_origins(
    generator: Generator, answer: list[int], texts: list[str], context: Context
) -> list[Origin]:
    """The largest of eq. 34's three terms for each word, in a batch of one example."""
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
    device, ended = context.source.words.device, [[*answer, END] for answer in answers]
    steps = to_device(Ragged.from_lengths(np.array([len(answer) for answer in ended])), device)
    return generator(torch.tensor(list(chain.from_iterable(ended)), device=device), steps, context), steps
