"""One shard row as arrays, cut to the run's caps."""

from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from ...pipeline.shards import END, UNKNOWN, Row, oracle_within
from ..graph import edges as graph
from .ngrams import Grams, find_grams, stemmed
from .settings import Settings

COLUMNS = (
    "id",
    "word_ids",
    "paragraphs",
    "relevance",
    "similarities",
    "answer_ids",
    "oracles",
    *graph.COLUMNS,
)
SENTENCE_CUES, CUE_VALUES = 8, 32
_REPEAT_STEPS = np.array([2, 3, 5, 9])
WORD_CUES = 2 * (len(_REPEAT_STEPS) + 1)
_NO_GRAMS = Grams(np.zeros((0, 2), int), np.zeros((0, 2), int), np.zeros((0, 2), bool), 0)


@dataclass(frozen=True, kw_only=True)
class Features:
    """Words outside the model's vocabulary are numbered on from its end, so that they can be copied."""

    words: np.ndarray  # the question's, then each sentence's
    lengths: np.ndarray  # per node
    word_cues: np.ndarray
    sentence_cues: np.ndarray  # [sentence, cue]
    paragraphs: np.ndarray  # per sentence
    edges: graph.EdgeList
    groups: int  # paragraph and entity nodes, which only hgn has
    grams: Grams
    labels: np.ndarray  # per sentence
    answer: np.ndarray


def featurise(
    row: Row, settings: Settings, vocabulary_size: int, stem_of: np.ndarray | None = None
) -> Features:
    """`stem_of` is for the forecast."""
    nodes = kept_nodes(row["word_ids"], settings)
    shard_ids = np.fromiter(chain.from_iterable(nodes), np.int32)
    distinct = np.unique(shard_ids)
    copied = distinct[distinct >= vocabulary_size]

    def model_ids(ids: np.ndarray) -> np.ndarray:
        return np.where(ids < vocabulary_size, ids, vocabulary_size + copied.searchsorted(ids)).astype(
            np.int32
        )

    # A cut answer gets no end mark: the model must not learn to stop in mid-sentence.
    answer = np.array([*row["answer_ids"], END][: settings.max_answer_words + 1])
    is_reachable = (answer < vocabulary_size) | (
        distinct.take(distinct.searchsorted(answer), mode="clip") == answer
    )
    lengths, grams = np.array([len(node) for node in nodes]), _NO_GRAMS
    if stem_of is not None:
        wanted = stemmed(np.array(row["answer_ids"], int), stem_of)
        grams = find_grams(stemmed(shard_ids[lengths[0] :], stem_of), lengths[1:], wanted)
    return Features(
        words=model_ids(shard_ids),
        lengths=lengths,
        word_cues=word_cues(shard_ids, lengths[0]),
        grams=grams,
        answer=model_ids(np.where(is_reachable, answer, UNKNOWN)),
        **sentence_features(row, len(nodes) - 1, settings),
    )


def columns(settings: Settings) -> tuple[str, ...]:
    return (*COLUMNS, *(graph.HIERARCHY_COLUMNS if settings.multi_hop == "hgn" else ()))


def sentence_features(row: Row, sentences: int, settings: Settings) -> dict[str, Any]:
    """The fields of `Features` that do not depend on how the text is cut into tokens."""
    labels = np.zeros(sentences, np.float32)
    labels[oracle_within(row, sentences)] = 1
    return {
        "sentence_cues": _sentence_cues(row)[:sentences],
        "paragraphs": np.array(row["paragraphs"][:sentences]),
        "edges": _edges(row, sentences, settings),
        "groups": len(row["plain_titles"]) + len(row["entities"]) if settings.multi_hop == "hgn" else 0,
        "labels": labels,
    }


def word_cues(words: np.ndarray, question_length: int) -> np.ndarray:
    """How often each word recurs, and whether the question has it."""
    _, which, repeats = np.unique(words, return_inverse=True, return_counts=True)
    in_question = np.zeros(len(repeats), bool)
    in_question[which[:question_length]] = True
    return (2 * _REPEAT_STEPS.searchsorted(repeats, "right") + in_question).astype(np.int8)[which]


def kept_nodes(nodes: list[list], settings: Settings) -> list[list]:
    """A blank sentence, which HotpotQA has, is read as one unknown word."""
    return [node[: settings.max_sentence_words] or [UNKNOWN] for node in nodes[: settings.max_sentences + 1]]


def _edges(row: Row, sentences: int, settings: Settings) -> graph.EdgeList:
    if settings.multi_hop == "hgn":
        return graph.edges_within(row, sentences)
    if not settings.relation_names:
        return graph.EdgeList(np.zeros((3, 0), np.int32), np.zeros(0, np.float32))
    edges = graph.normalised_edges(graph.adjacency(row, sentences, settings.relation_names))
    if settings.multi_hop == "rgat" and not settings.degree_scaling:
        edges.weights.fill(1)
    return edges


def _sentence_cues(row: Row) -> np.ndarray:
    """Where a sentence stands and what it resembles, each as a small whole number. The paper has none."""
    paragraphs = np.array(row["paragraphs"])
    index = np.arange(len(paragraphs))
    cues = np.empty((SENTENCE_CUES, len(paragraphs)))
    cues[0] = 4 * np.log2(index + 1)
    cues[1] = index - paragraphs.searchsorted(paragraphs, "left")  # sentences before it in its paragraph
    cues[2] = paragraphs.searchsorted(paragraphs, "right") - index - 1  # and after it
    cues[3] = paragraphs
    cues[4] = paragraphs[-1] - paragraphs
    cues[5] = [len(words) // 3 for words in row["word_ids"][1:]]
    cues[6] = np.ceil(20 * np.array(row["relevance"]))
    cues[7] = [8 * sum(similarities[:5]) for similarities in row["similarities"]]
    return cues.T.clip(0, CUE_VALUES - 1).astype(np.int8)
