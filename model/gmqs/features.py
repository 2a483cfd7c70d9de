"""One shard row as arrays, cut to the run's caps."""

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
_REPEAT_STEPS = np.array([2, 3, 5, 9])
WORD_FEATURES = 2 * (len(_REPEAT_STEPS) + 1)
NO_NGRAMS = NGrams(np.zeros((0, 2), np.int32), np.zeros((0, 2), np.int32), np.zeros((0, 2), bool), 0)


class EncodedExample(TypedDict):
    """Words outside the model's vocabulary are numbered on from its end, so that they can be copied."""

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
    always = ["word_ids", "paragraphs", "relevance", "similarities", "answer_ids", "oracles", "support"]
    always += ["question", "titles", "sentences", "answer"]
    if settings.multi_hop == "hgn":
        return [*always, "plain_titles", "entities", *edge_columns(HIERARCHY)]
    return [*always, *edge_columns(settings.relation_names)]


def encode(
    row: Row, settings: Settings, vocabulary_size: int, stem_of: np.ndarray | None = None
) -> EncodedExample:
    """`stem_of` is for the n-gram head."""
    read = sentences_read(row, settings)
    nodes = kept_nodes([row["word_ids"][node] for node in (0, *(read + 1))], settings)
    words, lengths = np.fromiter(chain.from_iterable(nodes), np.int32), np.array(list(map(len, nodes)))
    distinct = np.unique(words)
    copied = distinct[distinct >= vocabulary_size]

    def model_ids(ids: np.ndarray) -> np.ndarray:
        return np.where(ids < vocabulary_size, ids, vocabulary_size + copied.searchsorted(ids))

    # A cut answer gets no end token: the model must not learn to stop in mid-sentence.
    answer = np.array([*row["answer_ids"], END][: settings.max_answer_words + 1])
    is_copyable = distinct.take(distinct.searchsorted(answer), mode="clip") == answer
    answer, ngrams = np.where((answer < vocabulary_size) | is_copyable, answer, UNKNOWN), NO_NGRAMS
    if stem_of is not None:
        wanted = stemmed(np.array(row["answer_ids"], int), stem_of)
        ngrams = find_ngrams(stemmed(words[lengths[0] :], stem_of), lengths[1:], wanted)
    return example_of(row, settings, read, model_ids(words), lengths, model_ids(answer), ngrams)


def sentences_read(row: Row, settings: Settings) -> np.ndarray:
    """Of a document past --max-sentences, the paper reads the start, where the evidence may not be.

    A run that answers from whole documents trains on the labelled sentences and an even spread of the others.
    """
    count, cap = len(row["paragraphs"]), settings.max_sentences
    if count <= cap or not settings.whole_documents:
        return np.arange(min(count, cap))
    labelled = np.unique(np.array(sentence_labels(row, settings, count), int))[:cap]
    others, room = np.setdiff1d(np.arange(count), labelled), cap - len(labelled)
    return np.union1d(labelled, others[np.arange(room) * len(others) // max(1, room)])


def example_of(
    row: Row,
    settings: Settings,
    read: np.ndarray,
    words: np.ndarray,
    lengths: np.ndarray,
    answer: np.ndarray,
    ngrams: NGrams,
) -> EncodedExample:
    """From tokens of any kind. `words` and `lengths` are the question's, and then each `read` sentence's."""
    asked, features = lengths[0], _word_features(words, lengths[0])
    # Labels and edges are chosen among the sentences that answering would read.
    among = len(row["paragraphs"]) if settings.whole_documents else len(read)
    labels = np.isin(read, sentence_labels(row, settings, among)).astype(np.float32)
    edges, weights, strengths, groups = _graph(row, read, among, settings)
    return EncodedExample(
        question=words[:asked].astype(np.int32),
        document=words[asked:].astype(np.int32),
        answer=answer.astype(np.int32),
        question_features=features[:asked],
        document_features=features[asked:],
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
    """A blank sentence, which HotpotQA has, is read as one unknown word."""
    return [node[: settings.max_sentence_words] or [UNKNOWN] for node in nodes[: settings.max_sentences + 1]]


def _graph(row: Row, read: np.ndarray, among: int, settings: Settings) -> tuple[Any, Any, Any, int]:
    """Edges, their weights and their features, and the number of paragraph and entity nodes."""
    if settings.multi_hop == "hgn":
        edges, groups = hierarchy_within(row, read), len(row["plain_titles"]) + len(row["entities"])
        return *edges, np.zeros(len(edges.weights), np.int8), groups
    edges = normalised_edges(adjacency(row, among, settings.relation_names))
    features = np.zeros(len(edges.weights), np.int8)
    if settings.multi_hop == "rgat" and settings.edge_strengths:
        features = edge_features(row, among, settings.relation_names, edges)
    if settings.multi_hop == "rgat" and not settings.degree_scaling:
        edges.weights.fill(1)
    if len(read) == among:
        return *edges, features, 0
    nodes = np.append(0, read + 1)
    is_kept = np.isin(edges.ends[:, 1:], nodes).all(axis=1)
    ends = edges.ends[is_kept]
    ends[:, 1:] = nodes.searchsorted(ends[:, 1:])
    return ends, edges.weights[is_kept], features[is_kept], 0


def _word_features(words: np.ndarray, question_length: int) -> np.ndarray:
    """How often each word recurs, and whether the question has it."""
    _, which, repeats = np.unique(words, return_inverse=True, return_counts=True)
    in_question = np.zeros(len(repeats), bool)
    in_question[which[:question_length]] = True
    return (2 * _REPEAT_STEPS.searchsorted(repeats, "right") + in_question).astype(np.int8)[which]


def _sentence_features(row: Row) -> np.ndarray:
    """Where a sentence stands and what it resembles, each as a small whole number. The paper has none."""
    paragraphs = np.array(row["paragraphs"])
    index = np.arange(len(paragraphs))
    features = [
        4 * np.log2(index + 1),
        index - paragraphs.searchsorted(paragraphs, "left"),  # sentences before it in its paragraph
        paragraphs.searchsorted(paragraphs, "right") - index - 1,  # and after it
        paragraphs,
        paragraphs[-1] - paragraphs,
        [len(words) // 3 for words in row["word_ids"][1:]],
        np.ceil(20 * np.array(row["relevance"])),
        [8 * sum(similarities[:5]) for similarities in row["similarities"]],
    ]
    return np.array(features).T.clip(0, FEATURE_VALUES - 1).astype(np.int8)
