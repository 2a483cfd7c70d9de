"""What word overlap, titles and links say about each node. The paper has none (--selector-cues).

A few hundred questions are too few to learn it from a language model's vectors.
Shapes: s sentence, p paragraph, w word of the question.
"""

import re
from itertools import pairwise

import numpy as np

from ...pipeline.shards import EDGE_TYPES, Row
from ...stems import stems

_QUESTION, _PARAGRAPH, _SENTENCE = 6, 23, 24
FEATURES = _QUESTION + _PARAGRAPH + _SENTENCE

_OPENS_YES_NO = re.compile(r"(?:is|are|was|were|do|does|did|can|could|has|have|had|will|would)\b")
_ASKS_NUMBER = re.compile(
    r"\b(?:when|year|date|how many|how much|population|born|first|older|younger|earlier)\b"
)
_ASKS_PLACE = re.compile(r"\b(?:where|city|county|country|state|located|based)\b")
_QUALIFIER = re.compile(r" \([^()]*\)$")


def overlap_features(row: Row, scores: np.ndarray) -> np.ndarray:
    """[node, feature] without the entities. `scores` [s] are a ranking model's, or zeros."""
    example = _Example(row, scores)
    question, paragraphs, sentences = example.question(), example.paragraphs(), example.sentences()
    features = np.zeros((1 + len(sentences) + len(paragraphs), FEATURES), np.float32)
    features[:, :_QUESTION] = question
    features[1:, _QUESTION:-_SENTENCE] = np.concatenate([paragraphs[example.owners], paragraphs])
    features[1 : 1 + len(sentences), -_SENTENCE:] = sentences
    return features


class _Example:
    def __init__(self, row: Row, scores: np.ndarray) -> None:
        self.row, self.asked = row, stems(row["question"])
        self.scores = (scores - scores.min()) / 10
        self.owners = np.array(row["paragraphs"])
        self.members = np.arange(len(row["plain_titles"]))[:, None] == self.owners  # [p, s]
        self.words = [stems(sentence) for sentence in row["sentences"]]
        self.names = [stems(_QUALIFIER.sub("", title)) for title in row["plain_titles"]]

        self.in_sentence = self._holding(self.words)  # [s, w]
        self.in_title = self._holding([stems(title) for title in row["plain_titles"]])  # [p, w]
        self.in_paragraph = (self.members @ self.in_sentence) | self.in_title
        # A word counts for more the fewer of these paragraphs have it. The weights sum to 1.
        counts = self.in_paragraph.sum(axis=0)
        weights = np.log((len(self.names) + 1) / np.maximum(counts, 1)) * (counts > 0)
        self.weights = weights / max(weights.sum(), 1e-9)

        self.links = np.zeros(self.members.shape[::-1], bool)  # [s, p]
        at = EDGE_TYPES.index("hyperlink")
        for sentence, paragraph in zip(row["edge_sources"][at], row["edge_targets"][at], strict=True):
            self.links[sentence - 1, paragraph - 1 - len(self.owners)] = True
        # A paragraph on a namesake mentions the other's title without meaning it.
        self.links &= np.array([[a != b for a in self.names] for b in self.names])[self.owners]

        spaced = [f" {' '.join(name)} " for name in self.names]
        self.is_named = np.array(
            [name.strip() != "" and name in f" {' '.join(self.asked)} " for name in spaced]
        )
        named = [name for name, is_named in zip(spaced, self.is_named, strict=True) if is_named]
        self.is_subject = self.is_named & [not any(a != b and a in b for b in named) for a in spaced]
        self.best_scores = (self.members * self.scores).max(axis=1)
        self.coverage = self.in_paragraph @ self.weights
        # What the second of two paragraphs has of the question, and the first lacks: [p, p].
        self.added = (~self.in_paragraph * self.weights) @ self.in_paragraph.T

    def _holding(self, texts: list[list[str]]) -> np.ndarray:
        wanted = list(dict.fromkeys(self.asked))
        return np.array([[word in text for word in wanted] for text in map(set, texts)], bool)

    def question(self) -> list[float]:
        text = self.row["question"].lower()
        opens_yes_no, offers_choice = bool(_OPENS_YES_NO.match(text)), " or " in text
        return [
            opens_yes_no and not offers_choice,
            offers_choice,
            any(word in self.asked for word in ("both", "same", "common")),
            self.is_subject.sum() == 1,
            self.is_subject.sum() > 1,
            len(self.asked) / 30,
        ]

    def paragraphs(self) -> np.ndarray:
        links = self.members.astype(np.float32) @ self.links > 0  # [p, p], from one to the other
        either = links | links.T
        together = self.coverage[:, None] + self.added
        linked_together = (together * either).max(axis=1)
        link_scores = (self.links * self.scores[:, None]).max(axis=0)
        shares = [np.mean([word in self.asked for word in name] or [False]) for name in self.names]
        columns = [
            self.is_named,
            self.is_subject,
            shares,
            self.in_title @ self.weights,
            self.coverage,
            self.coverage - self.coverage.max(),
            together.max(axis=1) - together.max(),
            together.max(axis=1) == together.max(),
            linked_together - linked_together.max(),
            (self.added * self.is_subject[:, None]).max(axis=0),
            self.best_scores,
            self.best_scores - self.best_scores.max(),
            1 / (1 + (self.best_scores[:, None] < self.best_scores).sum(axis=1)),
            links.any(axis=0),
            links.any(axis=1),
            np.log1p(links.sum(axis=0)),
            self.is_subject @ links,
            links @ self.is_subject,
            links[self.best_scores.argmax()],
            links[:, self.best_scores.argmax()],
            link_scores,
            (links * self.best_scores).max(axis=1),
            np.log1p(self.members.sum(axis=1)) / 2,
        ]
        return np.array(columns, np.float32).T

    def sentences(self) -> np.ndarray:
        owners, text = self.owners, self.row["question"].lower()
        index = np.arange(len(owners))
        position = index - owners.searchsorted(owners)
        siblings = (owners[:, None] == owners) & (index[:, None] != index)  # [s, s]
        beyond_title = self.in_sentence & ~self.in_title[owners]
        own = beyond_title @ self.weights
        pairs = set(pairwise(self.asked))
        digits = np.array([bool(re.search(r"\d", sentence)) for sentence in self.row["sentences"]])
        places = np.array([bool(re.search(r"\b(?:in|at|from) [A-Z]", s)) for s in self.row["sentences"]])
        rare_links = self.links / np.maximum(self.links.sum(axis=0), 1)
        columns = [
            position == 0,
            position == 1,
            position == 2,
            np.log1p(position) / 2,
            ~siblings.any(axis=1),
            np.log1p([len(words) for words in self.words]) / 3,
            self.row["relevance"],
            self.in_sentence @ self.weights,
            own,
            own - (siblings * own).max(axis=1),
            (beyond_title & ~(np.tril(siblings) @ self.in_sentence)) @ self.weights * 2,
            (beyond_title & ~(siblings @ self.in_sentence)) @ self.weights * 2,
            np.log1p([len(pairs.intersection(pairwise(words))) for words in self.words]) / 2,
            self.scores,
            self.scores - self.scores.max(),
            3 * (self.scores - self.best_scores[owners]),
            self.scores == self.best_scores[owners],
            self.links.any(axis=1),
            rare_links.max(axis=1),
            self.links @ self.is_subject,
            (self.links * self.best_scores).max(axis=1),
            (self.links * self.added[owners]).max(axis=1) * 2,
            digits * bool(_ASKS_NUMBER.search(text)),
            places * bool(_ASKS_PLACE.search(text)),
        ]
        return np.array(columns, np.float32).T
