"""A batch of examples, packed. All questions come first, then all sentences, as words and as graph nodes.

Shapes: b example, n sentence, p word, w document word, a answer word, g paragraph or entity.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...pipeline.row import Row
from ...pipeline.shards import SPECIAL_WORDS, Vocabulary, checksum
from ..data.arrays import Columns
from ..data.loader import Batcher
from ..data.ragged import Ragged
from ..graph.rgat import Edges
from . import features
from .ngrams import stem_ids
from .settings import Settings
from .shapes import FixedShapes, Shape

# The settings that an example's arrays depend on.
_ENCODING = (
    "max_sentences max_sentence_words max_answer_words multi_hop relations degree_scaling edge_strengths "
    "forecast supporting_facts sentence_labels by_paragraph whole_documents"
)


class Batch(NamedTuple):
    words: Tensor  # [p]
    word_features: Tensor  # [p]
    sentence_features: Tensor  # [n, feature]
    paragraphs: Tensor  # [n]
    edges: Edges
    groups: Tensor  # [g], zeros. As nodes, these follow the sentences.
    labels: Tensor  # [n]
    ngram_firsts: Tensor  # [w, 2]
    ngram_ranks: Tensor  # [w, 2]
    ngram_labels: Tensor  # [w, 2]
    answer_lengths: Tensor  # [b], in the words that ROUGE counts
    answer_words: Tensor  # [a]
    weights: Tensor  # [b], each example's part in a mean over them; 0 for filler

    nodes: Ragged  # the words of each question, then of each sentence
    questions: Ragged  # the words of each question
    sentences: Ragged  # the words of each sentence
    documents: Ragged  # the words of each document
    answers: Ragged  # the words of each answer
    outlines: Ragged  # the sentences of each document
    pairs: Ragged  # the question's words again for each sentence, for eq. 7
    paired_words: Tensor  # which question word each item of `pairs` is


def collate(examples: Columns, shape: Shape | None = None) -> Batch:
    """`shape` is a size to fill the batch up to."""
    to = shape or Shape.of_batch(examples["size"].values)
    question, document, outline = examples["question"], examples["document"], examples["sentence_lengths"]

    def column(name: str, size: int) -> Tensor:
        return _filled(examples[name].values, size)

    def by_word(of_question: str, of_document: str) -> Tensor:
        return torch.cat([column(of_question, to.question_words), column(of_document, to.document_words)])

    layout, count, pair_lengths = Ragged.from_lengths, len(question.counts), outline.spread(question.counts)
    sentences = layout(outline.values, (to.sentences, to.longest_sentence, to.document_words))
    # Where each pair's question starts, less where the pair starts.
    shifts = outline.spread(question.starts()) - (pair_lengths.cumsum() - pair_lengths)
    firsts = examples["ngram_firsts"]
    ngram_words = to.document_words if len(firsts.values) else 0
    return Batch(
        words=by_word("question", "document"),
        word_features=by_word("question_features", "document_features"),
        sentence_features=column("sentence_features", to.sentences),
        paragraphs=column("paragraphs", to.sentences),
        edges=_edges(examples, to),
        groups=torch.zeros(to.groups),
        labels=column("labels", to.sentences),
        ngram_firsts=_filled(firsts.values + firsts.spread(firsts.starts())[:, None], ngram_words),
        ngram_ranks=column("ngram_ranks", ngram_words),
        ngram_labels=column("ngram_labels", ngram_words),
        answer_lengths=column("answer_length", to.examples),
        answer_words=column("answer", to.answer_words),
        weights=_filled(np.full(count, 1 / count, np.float32), to.examples),
        nodes=layout(question.counts, (to.examples, to.longest_sentence, to.question_words)).above(sentences),
        questions=layout(question.counts, (to.examples, to.longest_question, to.question_words)),
        sentences=sentences,
        documents=layout(document.counts, (to.examples, to.longest_document, to.document_words)),
        answers=layout(examples["answer"].counts, (to.examples, to.longest_answer, to.answer_words)),
        outlines=layout(outline.counts, (to.examples, to.most_sentences, to.sentences)),
        pairs=layout(pair_lengths, (to.sentences, to.longest_question, to.paired_words)),
        paired_words=_filled(shifts.repeat(pair_lengths) + np.arange(pair_lengths.sum()), to.paired_words),
    )


def _filled(values: np.ndarray, size: int) -> Tensor:
    """Followed by zeros. Whole numbers become int64, which indexing needs."""
    filled = np.zeros((size, *values.shape[1:]), np.int64 if values.dtype.kind == "i" else values.dtype)
    filled[: len(values)] = values
    return torch.from_numpy(filled)


def _edges(examples: Columns, to: Shape) -> Edges:
    """From each example's own numbering of its nodes to the batch's."""
    edges, outline = examples["edges"], examples["sentence_lengths"]
    groups = Shape(*examples["size"].values.T).groups
    # For each example, the numbers and the counts of its three kinds of node.
    first_groups = to.examples + to.sentences + groups.cumsum() - groups
    firsts = [np.arange(len(groups)), to.examples + outline.starts(), first_groups]
    counts = np.column_stack([np.ones_like(groups), outline.counts, groups])
    starts = counts.cumsum() - counts.ravel()
    numbers = (np.column_stack(firsts).ravel() - starts).repeat(counts.ravel()) + np.arange(counts.sum())
    ends = numbers[edges.values[:, 1:].T + edges.spread(starts[::3])]
    # Filler edges are loops on filler sentences.
    fillers = to.examples + np.arange(len(outline.values), to.sentences)
    loops = np.resize(fillers, to.edges - len(edges.values))
    targets, sources = (torch.from_numpy(np.concatenate([nodes, loops])) for nodes in ends)
    types, weights = (
        _filled(values, to.edges) for values in (edges.values[:, 0], examples["edge_weights"].values)
    )
    return Edges(types, targets, sources, weights, _filled(examples["edge_features"].values, to.edges))


class BoundedBatcher(Batcher):
    """What GMQS's own encoder and a backbone share."""

    def __init__(self, settings: Settings, tokens: object) -> None:
        """`tokens` stands for how text becomes tokens."""
        self.settings, self.columns = settings, features.columns(settings)
        self.key = [tokens, [getattr(settings, name) for name in _ENCODING.split()]]
        self.shapes: FixedShapes | None = None

    def fits_memory(self, sizes: np.ndarray, room: int = 1) -> bool:
        shape, most = Shape.of_batch(sizes), room * self.settings.batch_tokens
        # Our own encoder also pads every sentence. Such a cell takes about half of a token's memory.
        cells = 0 if self.settings.backbone else shape.sentences * shape.longest_sentence
        return shape.examples * shape.longest_document <= most and cells <= 2 * most

    def fits(self, sizes: np.ndarray) -> bool:
        return self.fits_memory(sizes) and (self.shapes is None or self.shapes.holding(sizes) is not None)


class WordBatcher(BoundedBatcher):
    def __init__(self, settings: Settings, vocabulary: Vocabulary) -> None:
        frequent = sum(count >= settings.min_word_examples for count in vocabulary.example_counts)
        self.vocabulary_size = min(settings.vocabulary_size, max(frequent, len(SPECIAL_WORDS)))
        super().__init__(settings, [self.vocabulary_size, checksum(ascii(vocabulary.words).encode())])
        self.stem_of = stem_ids(vocabulary) if settings.forecast else None

    def encode(self, row: Row) -> features.EncodedExample:
        return features.encode(row, self.settings, self.vocabulary_size, self.stem_of)

    def plan(self, sizes: np.ndarray, batches: Iterable[np.ndarray]) -> None:
        self.shapes = None  # `batches` are split by `fits`, which must not go by an earlier plan
        if self.settings.compile:
            self.shapes = FixedShapes(sizes, list(batches))

    def training_batch(self, examples: Columns, random: np.random.Generator) -> Batch:
        return collate(examples, self.shapes.holding(examples["size"].values) if self.shapes else None)
