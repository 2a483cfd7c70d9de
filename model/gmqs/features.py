"""One shard row as arrays, cut to the run's caps."""

from dataclasses import dataclass
from itertools import chain

import numpy as np

from ...pipeline.shards import END, UNKNOWN, Row, oracle_within
from ..graph import relations
from .settings import Settings

COLUMNS = (
    "id",
    "word_ids",
    "paragraphs",
    "relevance",
    "similarities",
    "answer_ids",
    "oracles",
    *relations.COLUMNS,
)
SENTENCE_CUES, CUE_VALUES = 8, 32
_REPEAT_STEPS = np.array([2, 3, 5, 9])
WORD_CUES = 2 * (len(_REPEAT_STEPS) + 1)


@dataclass(frozen=True, kw_only=True)
class Features:
    """Words outside the model's vocabulary are numbered on from its end, so that they can be copied."""

    words: np.ndarray  # the question's, then each sentence's
    lengths: np.ndarray  # per node
    word_cues: np.ndarray
    sentence_cues: np.ndarray  # [sentence, cue]
    edges: relations.EdgeList
    labels: np.ndarray  # per sentence
    answer: np.ndarray


def featurise(row: Row, settings: Settings, vocabulary_size: int) -> Features:
    nodes = kept_nodes(row["word_ids"], settings)
    sentences = len(nodes) - 1
    shard_ids = np.fromiter(chain.from_iterable(nodes), np.int32)
    distinct, which, repeats = np.unique(shard_ids, return_inverse=True, return_counts=True)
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
    in_question = np.zeros(len(distinct), bool)
    in_question[which[: len(nodes[0])]] = True
    labels = np.zeros(sentences, np.float32)
    labels[oracle_within(row, sentences)] = 1
    return Features(
        words=model_ids(shard_ids),
        lengths=np.array([len(node) for node in nodes]),
        word_cues=(2 * _REPEAT_STEPS.searchsorted(repeats, "right") + in_question).astype(np.int8)[which],
        sentence_cues=_sentence_cues(row)[:sentences],
        edges=relations.normalised_edges(relations.adjacency(row, sentences)),
        labels=labels,
        answer=model_ids(np.where(is_reachable, answer, UNKNOWN)),
    )


def kept_nodes(nodes: list[list], settings: Settings) -> list[list]:
    """A blank sentence, which HotpotQA has, is read as one unknown word."""
    return [node[: settings.max_sentence_words] or [UNKNOWN] for node in nodes[: settings.max_sentences + 1]]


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
