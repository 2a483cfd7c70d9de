"""A batch of examples, packed. All questions come first, then all sentences, as words and as graph nodes.

Shapes: b example, n sentence, p word, w document word, a answer word, g paragraph or entity.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..data.ragged import Ragged
from ..graph.rgat import Edges
from .features import Features


class Batch(NamedTuple):
    words: Tensor  # [p]
    word_cues: Tensor  # [p]
    sentence_cues: Tensor  # [n, cue]
    paragraphs: Tensor  # [n]
    edges: Edges
    groups: Tensor  # [g], the example of each. As nodes, these follow the sentences.
    labels: Tensor  # [n]
    gram_firsts: Tensor  # [w, 2]
    gram_ranks: Tensor  # [w, 2]
    gram_labels: Tensor  # [w, 2]
    answer_lengths: Tensor  # [b], in the words that ROUGE counts
    answer_words: Tensor  # [a]

    nodes: Ragged  # the words of each question, then of each sentence
    questions: Ragged  # the words of each question
    sentences: Ragged  # the words of each sentence
    documents: Ragged  # the words of each document
    answers: Ragged  # the words of each answer
    outlines: Ragged  # the sentences of each document
    pairs: Ragged  # the question's words again for each sentence, for eq. 7
    paired_words: Tensor  # which question word each item of `pairs` is


def collate(examples: Sequence[Features]) -> Batch:
    question_lengths = np.array([example.lengths[0] for example in examples])
    sentence_lengths = np.concatenate([example.lengths[1:] for example in examples])
    sentence_counts = np.array([len(example.labels) for example in examples])
    document_lengths = np.array([example.lengths[1:].sum() for example in examples])
    group_counts, grams = np.array([example.groups for example in examples]), [e.grams for e in examples]
    questions = Ragged.from_lengths(question_lengths)
    pairs = Ragged.from_lengths(question_lengths.repeat(sentence_counts))
    question_starts = torch.from_numpy(_starts(question_lengths).repeat(sentence_counts))

    def questions_first(arrays: list[np.ndarray]) -> Tensor:
        cut = list(zip(arrays, question_lengths, strict=True))
        return _joined([array[:at] for array, at in cut] + [array[at:] for array, at in cut])

    return Batch(
        words=questions_first([example.words for example in examples]),
        word_cues=questions_first([example.word_cues for example in examples]),
        sentence_cues=_joined([example.sentence_cues for example in examples]),
        paragraphs=_joined([example.paragraphs for example in examples]),
        edges=_joined_edges(examples, sentence_counts, group_counts),
        groups=torch.from_numpy(np.arange(len(examples)).repeat(group_counts)),
        gram_firsts=_joined([g.firsts + at for g, at in zip(grams, _starts(document_lengths), strict=True)]),
        gram_ranks=_joined([own.ranks for own in grams]),
        gram_labels=_joined([own.labels for own in grams]),
        answer_lengths=torch.tensor([own.answer_length for own in grams]),
        labels=torch.from_numpy(np.concatenate([example.labels for example in examples])),
        answer_words=_joined([example.answer for example in examples]),
        nodes=Ragged.from_lengths(np.concatenate([question_lengths, sentence_lengths])),
        questions=questions,
        sentences=Ragged.from_lengths(sentence_lengths),
        documents=Ragged.from_lengths(document_lengths),
        answers=Ragged.from_lengths(np.array([len(example.answer) for example in examples])),
        outlines=Ragged.from_lengths(sentence_counts),
        pairs=pairs,
        paired_words=question_starts[pairs.rows()] + pairs.positions(),
    )


def _joined(arrays: list[np.ndarray]) -> Tensor:
    return torch.from_numpy(np.concatenate(arrays, dtype=np.int64))


def _starts(lengths: np.ndarray) -> np.ndarray:
    return lengths.cumsum() - lengths


def _joined_edges(
    examples: Sequence[Features], sentence_counts: np.ndarray, group_counts: np.ndarray
) -> Edges:
    ends = np.concatenate([example.edges.ends for example in examples], axis=1, dtype=np.int64)
    owners = np.arange(len(examples)).repeat([len(example.edges.weights) for example in examples])
    first_sentences = len(examples) + _starts(sentence_counts)
    nodes = np.where(ends[1:] == 0, owners, first_sentences[owners] + ends[1:] - 1)
    if group_counts.any():
        first_groups = len(examples) + sentence_counts.sum() + _starts(group_counts)
        past = ends[1:] - 1 - sentence_counts[owners]
        nodes = np.where(past < 0, nodes, first_groups[owners] + past)
    weights = np.concatenate([example.edges.weights for example in examples])
    return Edges(*(torch.from_numpy(array.copy()) for array in (ends[0], nodes[0], nodes[1], weights)))
