"""Encodes one shard row as arrays, within the run's limits on sentences and on words."""

from itertools import chain
from typing import Any, TypedDict

import numpy as np

from ...pipeline.row import Row
from ...pipeline.shards import END, UNKNOWN
from ..graph.edges import (
    HIERARCHY,
    adjacency,
    edge_columns,
    edge_features,
    hierarchy_within,
    normalised_edges,
)
from .labels import sentence_labels
from .ngrams import NGrams, find_ngrams, stemmed
from .settings import Settings
from .shapes import Shape

SENTENCE_FEATURES, FEATURE_VALUES = 8, 32
_COUNT_BUCKETS = np.array([2, 3, 5, 9])  # boundaries, for how often a word occurs in an example
WORD_FEATURES = 2 * (len(_COUNT_BUCKETS) + 1)  # each bucket, for a word that is in the question or is not
NO_NGRAMS = NGrams(np.zeros((0, 2), np.int32), np.zeros((0, 2), np.int32), np.zeros((0, 2), bool), 0)


class EncodedExample(TypedDict):
    """One example's arrays. A word outside the vocabulary gets an id past its end, so it can be copied."""

    question: np.ndarray
    document: np.ndarray
    answer: np.ndarray
    question_features: np.ndarray  # per word
    document_features: np.ndarray  # per word
    sentence_lengths: np.ndarray
    sentence_features: np.ndarray  # [sentence, feature]
    paragraphs: np.ndarray  # per sentence
    labels: np.ndarray  # per sentence
    edges: np.ndarray  # [edge, 3]: type, target, source
    edge_weights: np.ndarray
    edge_features: np.ndarray
    ngram_firsts: np.ndarray  # the fields of `NGrams`
    ngram_ranks: np.ndarray
    ngram_labels: np.ndarray
    answer_length: np.ndarray  # [1]
    size: np.ndarray  # [1, measure]: the `Shape` of a batch of this example alone


def columns(settings: Settings) -> list[str]:
    """The shard columns that encoding reads."""
    always = ["word_ids", "paragraphs", "relevance", "similarities", "answer_ids", "oracles", "support"]
    always += ["question", "titles", "sentences", "answer"]
    if settings.multi_hop == "hgn":
        return [*always, "plain_titles", "entities", *edge_columns(HIERARCHY)]
    return [*always, *edge_columns(settings.relation_names)]


def encode(
    row: Row, settings: Settings, vocabulary_size: int, stem_of: np.ndarray | None = None
) -> EncodedExample:
    """Encodes a row for the paper's network. With `stem_of` (from `stem_ids`), it also finds the n-grams."""
    read = sentences_read(row, settings)
    nodes = kept_nodes([row["word_ids"][node] for node in (0, *(read + 1))], settings)
    words, lengths = np.fromiter(chain.from_iterable(nodes), np.int32), np.array(list(map(len, nodes)))
    distinct = np.unique(words)
    copy_only = distinct[distinct >= vocabulary_size]

    def model_ids(ids: np.ndarray) -> np.ndarray:
        return np.where(ids < vocabulary_size, ids, vocabulary_size + copy_only.searchsorted(ids))

    # A truncated answer gets no end token: the model must not learn to stop in mid-sentence.
    answer = np.array([*row["answer_ids"], END][: settings.max_answer_words + 1])
    is_copyable = distinct.take(distinct.searchsorted(answer), mode="clip") == answer
    answer = np.where((answer < vocabulary_size) | is_copyable, answer, UNKNOWN)
    ngrams = NO_NGRAMS
    if stem_of is not None:
        wanted = stemmed(np.array(row["answer_ids"], int), stem_of)
        ngrams = find_ngrams(stemmed(words[lengths[0] :], stem_of), lengths[1:], wanted)
    return build_example(row, settings, read, model_ids(words), lengths, model_ids(answer), ngrams)


def sentences_read(row: Row, settings: Settings) -> np.ndarray:
    """The indexes of the sentences that the model reads, at most --max-sentences of them.

    The paper reads the start of a longer document, and so may miss the evidence. With --whole-documents,
    training reads the labelled sentences and an evenly spaced sample of the others.
    """
    count, cap = len(row["paragraphs"]), settings.max_sentences
    if count <= cap or not settings.whole_documents:
        return np.arange(min(count, cap))
    labelled = np.unique(np.array(sentence_labels(row, settings, count), int))[:cap]
    others, spare = np.setdiff1d(np.arange(count), labelled), cap - len(labelled)
    return np.union1d(labelled, others[np.arange(spare) * len(others) // max(1, spare)])


def build_example(
    row: Row,
    settings: Settings,
    read: np.ndarray,
    words: np.ndarray,
    lengths: np.ndarray,
    answer: np.ndarray,
    ngrams: NGrams,
) -> EncodedExample:
    """Builds an example from its tokens, which are the shards' words or a backbone's own tokens.

    `words` holds the tokens of the question and then of each sentence in `read`, and `lengths` their counts.
    """
    question_length = lengths[0]
    features = _word_features(words, question_length)
    # Labels and edges are chosen among the sentences that answering would read.
    in_scope = len(row["paragraphs"]) if settings.whole_documents else len(read)
    labels = np.isin(read, sentence_labels(row, settings, in_scope)).astype(np.float32)
    edges, weights, strengths, groups = _graph(row, read, in_scope, settings)
    return EncodedExample(
        question=words[:question_length].astype(np.int32),
        document=words[question_length:].astype(np.int32),
        answer=answer.astype(np.int32),
        question_features=features[:question_length],
        document_features=features[question_length:],
        sentence_lengths=lengths[1:],
        sentence_features=_sentence_features(row)[read],
        paragraphs=np.array(row["paragraphs"])[read],
        labels=labels,
        edges=edges,
        edge_weights=weights,
        edge_features=strengths,
        ngram_firsts=ngrams.firsts.astype(np.int32),
        ngram_ranks=ngrams.ranks.astype(np.int32),
        ngram_labels=ngrams.labels,
        answer_length=np.array([ngrams.answer_length]),
        size=np.array([Shape.of_example(lengths, len(answer), len(edges), groups)], np.int32),
    )


def kept_nodes(nodes: list[list], settings: Settings) -> list[list]:
    """Truncates the question's and the sentences' word ids. A blank sentence becomes one unknown word."""
    return [node[: settings.max_sentence_words] or [UNKNOWN] for node in nodes[: settings.max_sentences + 1]]


def _graph(row: Row, read: np.ndarray, in_scope: int, settings: Settings) -> tuple[Any, Any, Any, int]:
    """Returns the edges, their weights, their features, and the number of paragraph and entity nodes.

    The graph is built over the first `in_scope` sentences, and then cut down to those in `read`.
    """
    if settings.multi_hop == "hgn":
        edges, groups = hierarchy_within(row, read), len(row["plain_titles"]) + len(row["entities"])
        return *edges, np.zeros(len(edges.weights), np.int8), groups
    edges = normalised_edges(adjacency(row, in_scope, settings.relation_names))
    features = np.zeros(len(edges.weights), np.int8)
    if settings.multi_hop == "rgat" and settings.edge_strengths:
        features = edge_features(row, in_scope, settings.relation_names, edges)
    if settings.multi_hop == "rgat" and not settings.degree_scaling:
        edges.weights.fill(1)
    if len(read) == in_scope:
        return *edges, features, 0
    nodes = np.append(0, read + 1)
    is_kept = np.isin(edges.ends[:, 1:], nodes).all(axis=1)
    ends = edges.ends[is_kept]
    ends[:, 1:] = nodes.searchsorted(ends[:, 1:])
    return ends, edges.weights[is_kept], features[is_kept], 0


def _word_features(words: np.ndarray, question_length: int) -> np.ndarray:
    """One feature id for each word, from how often it occurs and whether the question has it."""
    _, which, repeats = np.unique(words, return_inverse=True, return_counts=True)
    in_question = np.zeros(len(repeats), bool)
    in_question[which[:question_length]] = True
    return (2 * _COUNT_BUCKETS.searchsorted(repeats, "right") + in_question).astype(np.int8)[which]


def _sentence_features(row: Row) -> np.ndarray:
    """Each sentence's position, length and tf-idf similarities, as small integers. Not in the paper."""
    paragraphs = np.array(row["paragraphs"])
    index = np.arange(len(paragraphs))
    features = [
        4 * np.log2(index + 1),  # position in the document
        index - paragraphs.searchsorted(paragraphs, "left"),  # sentences before it in its paragraph
        paragraphs.searchsorted(paragraphs, "right") - index - 1,  # and after it
        paragraphs,  # paragraphs before its own
        paragraphs[-1] - paragraphs,  # and after it
        [len(words) // 3 for words in row["word_ids"][1:]],  # length
        np.ceil(20 * np.array(row["relevance"])),  # similarity to the question
        [8 * sum(similarities[:5]) for similarities in row["similarities"]],  # and to its nearest sentences
    ]
    return np.array(features).T.clip(0, FEATURE_VALUES - 1).astype(np.int8)
