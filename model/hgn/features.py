"""Features of word overlap, titles, links and position for each node (the setting `selector.cues`).

The paper has none. A few hundred questions are too few to learn them from a language model's vectors.

In the features' names:
- a text's "coverage" is the weighted share of the question's words that it contains;
- a "subject" is a paragraph whose title the question names, other than as part of a longer title;
- "x_behind_best" is x minus the largest x among the example's nodes, so it is at most 0;
- "siblings" are the other sentences of the same paragraph.

Shapes: s sentence, p paragraph, w word of the question.
"""

import re
from itertools import pairwise
from typing import Any

import numpy as np

from ...pipeline.annotate.stems import stems
from ...pipeline.annotate.titles import contains_phrase, short_title
from ...pipeline.row import Row
from ...pipeline.shards import EDGE_TYPES
from ..questions import is_yes_no

_QUESTION, _PARAGRAPH, _SENTENCE = 6, 23, 24  # numbers of features
FEATURES = _QUESTION + _PARAGRAPH + _SENTENCE

_ASKS_NUMBER = re.compile(
    r"\b(?:when|year|date|how many|how much|population|born|first|older|younger|earlier)\b"
)
_ASKS_PLACE = re.compile(r"\b(?:where|city|county|country|state|located|based)\b")


Features = dict[str, Any]  # by name: an array with a value for each node of one kind, or one value


def as_matrix(features: Features) -> np.ndarray:
    """Stack the features as [node, feature]. Do not reorder them: trained weights follow this order."""
    return np.array(np.broadcast_arrays(*features.values()), np.float32).T


def overlap_features(row: Row, scores: np.ndarray, has_links: bool = True) -> np.ndarray:
    """[node, feature] for the question, the sentences and the paragraphs. Entities have no features.

    A sentence also gets the features of its paragraph, and every node gets those of the question.
    `scores` [s] are a pretrained ranking model's scores of the sentences, or zeros.
    """
    overlap = Overlap(row, scores, has_links)
    question, paragraphs, sentences = map(
        as_matrix, (overlap.question(), overlap.paragraphs(), overlap.sentences())
    )
    features = np.zeros((1 + len(sentences) + len(paragraphs), FEATURES), np.float32)
    features[:, :_QUESTION] = question
    features[1:, _QUESTION:-_SENTENCE] = np.concatenate([paragraphs[overlap.paragraph_of], paragraphs])
    features[1 : 1 + len(sentences), -_SENTENCE:] = sentences
    return features


class Overlap:
    """Which of the question's words each sentence, title and paragraph has, and how the paragraphs link."""

    def __init__(self, row: Row, scores: np.ndarray, has_links: bool) -> None:
        self.row = row
        self.question_stems = stems(row["question"])
        self.scores = (scores - scores.min()) / 10
        self.paragraph_of = np.array(row["paragraphs"])
        self.members = np.arange(len(row["plain_titles"]))[:, None] == self.paragraph_of  # [p, s]
        self.sentence_stems = [stems(sentence) for sentence in row["sentences"]]
        self.title_stems = [stems(short_title(title)) for title in row["plain_titles"]]

        self.in_sentence = self._has_question_words(self.sentence_stems)  # [s, w]
        self.in_title = self._has_question_words([stems(title) for title in row["plain_titles"]])  # [p, w]
        self.in_paragraph = (self.members @ self.in_sentence) | self.in_title
        # A word counts for more the fewer of these paragraphs have it. The weights sum to 1.
        counts = self.in_paragraph.sum(axis=0)
        weights = np.log((len(self.title_stems) + 1) / np.maximum(counts, 1)) * (counts > 0)
        self.weights = weights / max(weights.sum(), 1e-9)

        self.links = np.zeros(self.members.shape[::-1], bool)  # [s, p]
        edge_type = EDGE_TYPES.index("hyperlink")
        for sentence, paragraph in zip(
            row["edge_sources"][edge_type], row["edge_targets"][edge_type], strict=True
        ):
            self.links[sentence - 1, paragraph - 1 - len(self.paragraph_of)] = True
        # When two paragraphs have the same short title, a mention of it is no link between them.
        titles_differ = np.array([[a != b for a in self.title_stems] for b in self.title_stems])
        self.links &= has_links & titles_differ[self.paragraph_of]
        self.paragraph_links = self.members.astype(np.float32) @ self.links > 0  # [from p, to p]

        phrases = [" ".join(name) for name in self.title_stems]
        self.is_named = np.array([contains_phrase(" ".join(self.question_stems), name) for name in phrases])
        named = [name for name, is_named in zip(phrases, self.is_named, strict=True) if is_named]
        self.is_subject = self.is_named & [
            not any(a != b and contains_phrase(b, a) for b in named) for a in phrases
        ]
        self.best_scores = (self.members * self.scores).max(axis=1)
        self.coverage = self.in_paragraph @ self.weights
        # [p, p]: the coverage that the second paragraph adds to the first.
        self.added_coverage = (~self.in_paragraph * self.weights) @ self.in_paragraph.T

    def _has_question_words(self, texts: list[list[str]]) -> np.ndarray:
        """[text, w]: whether each text contains each distinct word of the question."""
        wanted = list(dict.fromkeys(self.question_stems))
        return np.array([[word in text for word in wanted] for text in map(set, texts)], bool)

    def question(self) -> Features:
        text = self.row["question"].lower()
        return {
            "opens_as_yes_or_no": is_yes_no(self.row["question"]),
            "offers_a_choice": " or " in text,
            "asks_of_both": any(word in self.question_stems for word in ("both", "same", "common")),
            "has_one_subject": self.is_subject.sum() == 1,
            "has_several_subjects": self.is_subject.sum() > 1,
            "question_length": len(self.question_stems) / 30,
        }

    def paragraphs(self) -> Features:
        links = self.paragraph_links
        together = self.coverage[:, None] + self.added_coverage
        linked_together = (together * (links | links.T)).max(axis=1)
        best = self.best_scores.argmax()
        return {
            "title_is_named": self.is_named,
            "is_subject": self.is_subject,
            "share_of_title_asked": [
                np.mean([word in self.question_stems for word in name] or [False])
                for name in self.title_stems
            ],
            "title_coverage": self.in_title @ self.weights,
            "coverage": self.coverage,
            "coverage_behind_best": self.coverage - self.coverage.max(),
            "pair_coverage_behind_best": together.max(axis=1) - together.max(),
            "is_in_best_pair": together.max(axis=1) == together.max(),
            "linked_pair_coverage_behind_best": linked_together - linked_together.max(),
            "coverage_beyond_a_subject": (self.added_coverage * self.is_subject[:, None]).max(axis=0),
            "best_score": self.best_scores,
            "best_score_behind_best": self.best_scores - self.best_scores.max(),
            "reciprocal_rank_by_score": 1 / (1 + (self.best_scores[:, None] < self.best_scores).sum(axis=1)),
            "is_linked_to": links.any(axis=0),
            "links_to_another": links.any(axis=1),
            "links_in": np.log1p(links.sum(axis=0)),
            "is_linked_from_a_subject": self.is_subject @ links,
            "links_to_a_subject": links @ self.is_subject,
            "is_linked_from_best_scored": links[best],
            "links_to_best_scored": links[:, best],
            "score_of_linking_sentence": (self.links * self.scores[:, None]).max(axis=0),
            "score_of_linked_paragraph": (links * self.best_scores).max(axis=1),
            "sentences": np.log1p(self.members.sum(axis=1)) / 2,
        }

    def sentences(self) -> Features:
        """Features of each sentence. Its "own" coverage leaves out the words of its paragraph's title."""
        paragraph_of, text = self.paragraph_of, self.row["question"].lower()
        index = np.arange(len(paragraph_of))
        position = index - paragraph_of.searchsorted(paragraph_of)
        siblings = (paragraph_of[:, None] == paragraph_of) & (index[:, None] != index)  # [s, s]
        beyond_title = self.in_sentence & ~self.in_title[paragraph_of]
        coverage = beyond_title @ self.weights
        has_digit = np.array([bool(re.search(r"\d", sentence)) for sentence in self.row["sentences"]])
        has_place = np.array([bool(re.search(r"\b(?:in|at|from) [A-Z]", s)) for s in self.row["sentences"]])
        new_in_paragraph = beyond_title & ~(np.tril(siblings) @ self.in_sentence)
        unique_in_paragraph = beyond_title & ~(siblings @ self.in_sentence)
        rare_links = self.links / np.maximum(self.links.sum(axis=0), 1)
        return {
            "is_first": position == 0,
            "is_second": position == 1,
            "is_third": position == 2,
            "position": np.log1p(position) / 2,
            "is_alone": ~siblings.any(axis=1),
            "length": np.log1p([len(words) for words in self.sentence_stems]) / 3,
            "tf_idf_similarity": self.row["relevance"],
            "coverage": self.in_sentence @ self.weights,
            "own_coverage": coverage,
            "own_coverage_ahead_of_siblings": coverage - (siblings * coverage).max(axis=1),
            "coverage_first_in_paragraph": new_in_paragraph @ self.weights * 2,
            "coverage_alone_in_paragraph": unique_in_paragraph @ self.weights * 2,
            "word_pairs_asked": self.word_pairs(),
            "score": self.scores,
            "score_behind_best": self.scores - self.scores.max(),
            "score_behind_siblings": 3 * (self.scores - self.best_scores[paragraph_of]),
            "is_best_scored_in_paragraph": self.scores == self.best_scores[paragraph_of],
            "has_link": self.links.any(axis=1),
            "rarity_of_link": rare_links.max(axis=1),
            "links_to_a_subject": self.links @ self.is_subject,
            "score_of_linked_paragraph": (self.links * self.best_scores).max(axis=1),
            "coverage_added_by_link": (self.links * self.added_coverage[paragraph_of]).max(axis=1) * 2,
            "has_number_asked_for": has_digit & bool(_ASKS_NUMBER.search(text)),
            "has_place_asked_for": has_place & bool(_ASKS_PLACE.search(text)),
        }

    def word_pairs(self) -> np.ndarray:
        """[s]: how many of the question's pairs of adjacent words each sentence has, on a log scale."""
        pairs = set(pairwise(self.question_stems))
        return np.log1p([len(pairs.intersection(pairwise(words))) for words in self.sentence_stems]) / 2
