"""A batch of examples, packed end to end without padding.

All the questions come first and then all the sentences, both among the words and among the graph's nodes.
A compiled step needs fixed shapes (shapes.py), so a batch may be followed by filler, which changes no loss.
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

# The settings that an example's arrays depend on. Their values are part of the key of the cached arrays.
_ENCODING_SETTINGS = (
    "max_sentences max_sentence_words max_answer_words multi_hop relations degree_scaling edge_strengths "
    "forecast supporting_facts sentence_labels by_paragraph whole_documents"
)


class Batch(NamedTuple):
    words: Tensor  # [p]
    word_features: Tensor  # [p]
    sentence_features: Tensor  # [n, feature]
    paragraphs: Tensor  # [n], the index of each sentence's paragraph
    edges: Edges
    groups: Tensor  # [g], zeros: one for each paragraph or entity node. These nodes follow the sentences.
    labels: Tensor  # [n]
    ngram_firsts: Tensor  # [w, 2]; `NGrams` explains these three
    ngram_ranks: Tensor  # [w, 2]
    ngram_labels: Tensor  # [w, 2]
    answer_lengths: Tensor  # [b], in the words that ROUGE counts
    answer_words: Tensor  # [a]
    weights: Tensor  # [b], each example's weight in the batch's mean loss; 0 for filler

    # Layouts, which group the packed items into rows.
    nodes: Ragged  # the words of each question, then of each sentence
    questions: Ragged  # the words of each question
    sentences: Ragged  # the words of each sentence
    documents: Ragged  # the words of each document
    answers: Ragged  # the words of each answer
    sentences_by_document: Ragged  # the sentences of each document
    pairs: Ragged  # a copy of the question's words for each sentence, for eq. 7
    paired_words: Tensor  # for each item of `pairs`, the index of the question word that it copies


def collate(examples: Columns, shape: Shape | None = None) -> Batch:
    """Packs examples into one batch. If a `shape` is given, filler is added up to it."""
    shape = shape or Shape.of_batch(examples["size"].values)
    question, document = examples["question"], examples["document"]
    sentence_lengths = examples["sentence_lengths"]

    def column(name: str, size: int) -> Tensor:
        return _filled(examples[name].values, size)

    def by_word(question_column: str, document_column: str) -> Tensor:
        return torch.cat(
            [column(question_column, shape.question_words), column(document_column, shape.document_words)]
        )

    layout, count = Ragged.from_lengths, len(question.counts)
    sentences = layout(
        sentence_lengths.values, (shape.sentences, shape.longest_sentence, shape.document_words)
    )
    question_nodes = layout(question.counts, (shape.examples, shape.longest_sentence, shape.question_words))

    pair_lengths = sentence_lengths.repeat_per_value(question.counts)
    pair_starts = pair_lengths.cumsum() - pair_lengths
    offsets = (
        sentence_lengths.repeat_per_value(question.starts()) - pair_starts
    )  # from each copy to its question
    paired_words = offsets.repeat(pair_lengths) + np.arange(pair_lengths.sum())

    firsts = examples["ngram_firsts"]
    ngram_words = shape.document_words if len(firsts.values) else 0
    return Batch(
        words=by_word("question", "document"),
        word_features=by_word("question_features", "document_features"),
        sentence_features=column("sentence_features", shape.sentences),
        paragraphs=column("paragraphs", shape.sentences),
        edges=_edges(examples, shape),
        groups=torch.zeros(shape.groups),
        labels=column("labels", shape.sentences),
        ngram_firsts=_filled(firsts.values + firsts.repeat_per_value(firsts.starts())[:, None], ngram_words),
        ngram_ranks=column("ngram_ranks", ngram_words),
        ngram_labels=column("ngram_labels", ngram_words),
        answer_lengths=column("answer_length", shape.examples),
        answer_words=column("answer", shape.answer_words),
        weights=_filled(np.full(count, 1 / count, np.float32), shape.examples),
        nodes=question_nodes.concat_rows(sentences),
        questions=layout(question.counts, (shape.examples, shape.longest_question, shape.question_words)),
        sentences=sentences,
        documents=layout(document.counts, (shape.examples, shape.longest_document, shape.document_words)),
        answers=layout(examples["answer"].counts, (shape.examples, shape.longest_answer, shape.answer_words)),
        sentences_by_document=layout(
            sentence_lengths.counts, (shape.examples, shape.most_sentences, shape.sentences)
        ),
        pairs=layout(pair_lengths, (shape.sentences, shape.longest_question, shape.paired_words)),
        paired_words=_filled(paired_words, shape.paired_words),
    )


def _filled(values: np.ndarray, size: int) -> Tensor:
    """`values` as a tensor, padded with zeros to `size` rows. Integers become int64, which indexing needs."""
    filled = np.zeros((size, *values.shape[1:]), np.int64 if values.dtype.kind == "i" else values.dtype)
    filled[: len(values)] = values
    return torch.from_numpy(filled)


def _edges(examples: Columns, shape: Shape) -> Edges:
    """The batch's edges, with each example's node indexes changed to the batch's."""
    edges, sentences = examples["edges"], examples["sentence_lengths"]
    groups = Shape(*examples["size"].values.T).groups
    # An example has three runs of nodes: its question, its sentences, and its paragraphs and entities.
    # For each run, find its length, its start in the batch, and its start with the examples end to end.
    counts = np.column_stack([np.ones_like(groups), sentences.counts, groups]).ravel()
    first_sentences = shape.examples + sentences.starts()
    first_groups = shape.examples + shape.sentences + groups.cumsum() - groups
    batch_starts = np.column_stack([np.arange(len(groups)), first_sentences, first_groups]).ravel()
    starts = counts.cumsum() - counts
    batch_indexes = (batch_starts - starts).repeat(counts) + np.arange(counts.sum())
    targets, sources = batch_indexes[edges.values[:, 1:].T + edges.repeat_per_value(starts[::3])]

    # Filler edges are self-loops on filler sentences.
    fillers = shape.examples + np.arange(len(sentences.values), shape.sentences)
    loops = np.resize(fillers, shape.edges - len(edges.values))
    return Edges(
        relations=_filled(edges.values[:, 0], shape.edges),
        targets=torch.from_numpy(np.concatenate([targets, loops])),
        sources=torch.from_numpy(np.concatenate([sources, loops])),
        weights=_filled(examples["edge_weights"].values, shape.edges),
        features=_filled(examples["edge_features"].values, shape.edges),
    )


class BoundedBatcher(Batcher):
    """A batcher that keeps within --batch-tokens. The paper's network and a backbone each extend it."""

    def __init__(self, settings: Settings, tokenisation: object) -> None:
        """`tokenisation` identifies how text becomes tokens, for the key of the cached arrays."""
        self.settings, self.columns = settings, features.columns(settings)
        self.key = [tokenisation, [getattr(settings, name) for name in _ENCODING_SETTINGS.split()]]
        self.shapes: FixedShapes | None = None

    def fits_memory(self, sizes: np.ndarray, factor: int = 1) -> bool:
        """Whether a padded batch of examples of these `sizes` is within `factor` × --batch-tokens."""
        shape, limit = Shape.of_batch(sizes), factor * self.settings.batch_tokens
        # The paper's encoder also pads every sentence. Each such cell takes about half of a token's memory.
        cells = 0 if self.settings.backbone else shape.sentences * shape.longest_sentence
        return shape.examples * shape.longest_document <= limit and cells <= 2 * limit

    def fits(self, sizes: np.ndarray) -> bool:
        return self.fits_memory(sizes) and (
            self.shapes is None or self.shapes.cheapest_for(sizes) is not None
        )


class WordBatcher(BoundedBatcher):
    """The batcher of the paper's network, whose tokens are the words of the shards' vocabulary."""

    def __init__(self, settings: Settings, vocabulary: Vocabulary) -> None:
        frequent = sum(count >= settings.min_word_examples for count in vocabulary.example_counts)
        self.vocabulary_size = min(settings.vocabulary_size, max(frequent, len(SPECIAL_WORDS)))
        super().__init__(settings, [self.vocabulary_size, checksum(ascii(vocabulary.words).encode())])
        self.stem_of = stem_ids(vocabulary) if settings.forecast else None

    def encode(self, row: Row) -> features.EncodedExample:
        return features.encode(row, self.settings, self.vocabulary_size, self.stem_of)

    def plan(self, sizes: np.ndarray, batches: Iterable[np.ndarray]) -> None:
        self.shapes = None  # `batches` is lazy and calls `fits`, which must not use an earlier plan's shapes
        if self.settings.compile:
            self.shapes = FixedShapes(sizes, list(batches))

    def training_batch(self, examples: Columns, random: np.random.Generator) -> Batch:
        return collate(examples, self.shapes.cheapest_for(examples["size"].values) if self.shapes else None)
