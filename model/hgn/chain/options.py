"""The options at each hop of the chain search: add one of the remaining paragraphs, or stop.

The shortlist scores an option by its features, and the ranker by a text. ../features.py defines the words in
the features' names. Here, "new" coverage counts only the question's words that the chain does not have yet.

Shapes: s sentence, p paragraph, w word of the question, o option.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from math import log

import numpy as np

from ....pipeline.annotate.stems import stems
from ....pipeline.row import Row
from ....pipeline.shards import EDGE_TYPES
from ..features import Features, Overlap, as_matrix

STOP = -1  # the option of taking no more paragraphs
FEATURES = 65
COLUMNS = ["id", "question", "sentences", "paragraphs", "plain_titles", "relevance", "support"]
COLUMNS += ["entities", "entity_paragraphs", "edge_sources", "edge_targets"]

Chain = Sequence[int]  # paragraphs, in the order of the hops

_LENGTHS = 4  # chain lengths up to this have a one-hot feature each
_CANDIDATE_WORDS, _BRIDGE_WORDS, _QUESTION_WORDS = 70, 32, 64  # word limits in the ranker's input
_LATER_WORD = re.compile(r"(?<=\S) +(\w{2,})")  # any word but the first
# Relative clauses and descriptions such as "the director of". Their number hints at the number of hops.
_CLAUSE = re.compile(r"\b(?:of|that|who|whose|where|which|when)\b|['’]s\b")
_ROLE = re.compile(r"\bthe [a-z]+(?: [a-z]+)? (?:of|that|who|whose|where|which|with|in|for)\b|['’]s [a-z]")


def supporting_paragraphs(row: Row) -> list[int]:
    return list(dict.fromkeys(row["paragraphs"][sentence] for sentence in row["support"]))


def _capitalised_stems(text: str) -> set[str]:
    """Stems of the words that are probably part of a name. The first word is capitalised in any case."""
    return set(stems(" ".join(word for word in _LATER_WORD.findall(text) if word[0].isupper())))


class Options:
    """One question's paragraphs, as options for extending any chain."""

    def __init__(self, row: Row, follows_edges: bool) -> None:
        """Without `follows_edges` (one-hop search), features and texts use only the chain's length."""
        self.row, self.follows_edges = row, follows_edges
        self.overlap = overlap = Overlap(row, np.zeros(len(row["sentences"])), follows_edges)
        self.sentences: list[list[int]] = [np.flatnonzero(members).tolist() for members in overlap.members]
        self.coverage = overlap.in_sentence @ overlap.weights  # [s]
        titled = zip(row["plain_titles"], self.sentences, strict=True)
        self.texts = [  # per paragraph, its title and then its sentences
            (title, *(row["sentences"][sentence] for sentence in indexes)) for title, indexes in titled
        ]

        # Per sentence, the words, names and entities that may bridge two hops: those not in the question.
        asked = set(overlap.question_stems)
        self.words = [set(words) - asked for words in overlap.sentence_stems]
        self.names = [_capitalised_stems(text) - asked for text in row["sentences"]]
        self.entities: list[set[str]] = [set() for _ in row["sentences"]]
        mentions = EDGE_TYPES.index("sentence-entity")
        first_entity = 1 + len(overlap.paragraph_of) + len(overlap.title_stems)
        for node, entity in zip(row["edge_sources"][mentions], row["edge_targets"][mentions], strict=True):
            words = stems(row["entities"][entity - first_entity])
            if not asked.issuperset(words):
                self.entities[node - 1].add(" ".join(words))
        self.word_rarity, self.entity_rarity = self._rarity(self.words), self._rarity(self.entities)
        self.fixed = self._fixed_features()

    def _union(self, sets: list[set[str]], paragraphs: Iterable[int]) -> set[str]:
        """The union of the per-sentence `sets` over the sentences of `paragraphs`."""
        return set().union(
            *(sets[sentence] for paragraph in paragraphs for sentence in self.sentences[paragraph])
        )

    def _rarity(self, sets: list[set[str]]) -> dict[str, float]:
        """A weight for each item: 1 if at most two paragraphs have it, and less the more of them do."""
        counts = Counter(
            item for paragraph in range(len(self.texts)) for item in self._union(sets, [paragraph])
        )
        return {item: 1 / max(count - 1, 1) for item, count in counts.items()}

    def _paragraph_max(self, by_sentence: np.ndarray) -> np.ndarray:
        return (self.overlap.members * by_sentence).max(axis=1)

    def available(self, chain: Chain) -> list[int]:
        """The options after `chain`. They leave out empty and duplicate paragraphs, and `STOP` at hop 1."""
        firsts = {
            text: paragraph for paragraph, text in reversed(list(enumerate(self.texts))) if len(text) > 1
        }
        return sorted(set(firsts.values()).difference(chain)) + ([STOP] if chain else [])

    def correct(self, chain: Chain) -> list[int]:
        """The supporting paragraphs that the chain lacks, or else `STOP`."""
        wanted = dict.fromkeys(
            self.texts.index(self.texts[paragraph]) for paragraph in supporting_paragraphs(self.row)
        )
        return [paragraph for paragraph in wanted if paragraph not in chain] or [STOP]

    def features(self, chain: Chain) -> np.ndarray:
        """[o, feature], for the options in the order of `available`."""
        followed = list(chain) if self.follows_edges else []
        options = self.available(chain)
        by_paragraph = as_matrix(self.fixed | self._hop_features(followed))
        # `STOP` is -1, so it indexes the added row of zeros.
        by_option = np.vstack([by_paragraph, np.zeros_like(by_paragraph[:1])])[options]
        shared = as_matrix(self._chain_features(followed, len(chain)))
        return np.column_stack([by_option, np.equal(options, STOP), np.tile(shared, (len(options), 1))])

    def _fixed_features(self) -> Features:
        """Features of each paragraph that do not depend on the chain. This also sets `name_weights`."""
        overlap, paragraphs = self.overlap, self.overlap.paragraphs()
        similarity = self._paragraph_max(np.array(self.row["relevance"]))
        best_sentence = self._paragraph_max(self.coverage)
        capitals = _capitalised_stems(self.row["question"])
        self.name_weights = overlap.weights * [
            word in capitals for word in dict.fromkeys(overlap.question_stems)
        ]
        self.name_weights /= max(self.name_weights.sum(), 1e-9)
        names, titles = overlap.in_paragraph @ self.name_weights, self.row["plain_titles"]
        is_in_one_paragraph = overlap.in_paragraph.sum(axis=0) == 1
        # The search runs before the selector's encoder, so it has no ranking scores.
        return {name: value for name, value in paragraphs.items() if "score" not in name} | {
            "whole_title_is_named": [title.lower() in self.row["question"].lower() for title in titles],
            "tf_idf_similarity": similarity,
            "tf_idf_similarity_behind_best": similarity - similarity.max(),
            "sentence_coverage": best_sentence,
            "sentence_coverage_behind_best": best_sentence - best_sentence.max(),
            "word_pairs_asked": self._paragraph_max(overlap.word_pairs()),
            "coverage_of_names": names,
            "coverage_of_names_behind_best": names - names.max(),
            "coverage_alone": overlap.in_paragraph @ (overlap.weights * is_in_one_paragraph),
        }

    def _hop_features(self, chain: list[int]) -> Features:
        """Features of each paragraph as the next hop after `chain`."""
        overlap, links = self.overlap, self.overlap.paragraph_links
        in_chain = np.isin(overlap.paragraph_of, chain)  # [s]
        is_new = ~overlap.in_paragraph[chain].any(axis=0)  # [w]
        added = overlap.in_paragraph @ (overlap.weights * is_new)
        words, names, entities = (self._union(s, chain) for s in (self.words, self.names, self.entities))
        beyond_question = [set(name) - set(overlap.question_stems) for name in overlap.title_stems]
        chain_titles = set().union(*(beyond_question[hop] for hop in chain))

        def shared(sets: list[set[str]], wanted: set[str], rarity: dict[str, float]) -> np.ndarray:
            return np.array([sum(rarity.get(item, 1) for item in sorted(one & wanted)) for one in sets])

        by_entity = shared(self.entities, entities, self.entity_rarity)
        by_name = shared(self.names, names, self.word_rarity)
        return {
            "new_coverage": added,
            "new_coverage_behind_best": added - added.max(),
            "new_title_coverage": overlap.in_title @ (overlap.weights * is_new),
            "new_coverage_of_names": overlap.in_paragraph @ (self.name_weights * is_new),
            "new_sentence_coverage": self._paragraph_max(overlap.in_sentence @ (overlap.weights * is_new)),
            "repeated_coverage": overlap.coverage - added,
            "is_namesake_of_chain": [
                any(name == overlap.title_stems[hop] for hop in chain) for name in overlap.title_stems
            ],
            "is_linked_from_chain": links[chain].any(axis=0),
            "is_linked_from_last": links[chain[-1:]].any(axis=0),
            "coverage_of_linking_sentence": (overlap.links * (self.coverage * in_chain)[:, None]).max(axis=0),
            "is_linked_from_a_first_sentence": overlap.links[[self.sentences[hop][0] for hop in chain]].any(
                axis=0
            ),
            "links_to_chain": links[:, chain].any(axis=1),
            "coverage_of_sentence_linking_back": self._paragraph_max(
                self.coverage * overlap.links[:, chain].any(axis=1)
            ),
            "share_of_title_in_chain": [len(one & words) / max(len(one), 1) for one in beyond_question],
            "title_words_in_chain": np.log1p(shared(beyond_question, names, self.word_rarity)),
            "words_of_chain_titles": np.log1p(
                self._paragraph_max(shared(self.names, chain_titles, self.word_rarity))
            ),
            "shared_entities": np.log1p(self._paragraph_max(by_entity)),
            "shared_names": np.log1p(self._paragraph_max(by_name)),
            "shared_words": np.log1p(self._paragraph_max(shared(self.words, words, self.word_rarity))) / 2,
            "new_coverage_beside_shared_name": self._paragraph_max(
                (overlap.in_sentence @ (overlap.weights * is_new)) * np.minimum(by_entity + by_name, 1)
            ),
        }

    def _chain_features(self, chain: list[int], length: int) -> Features:
        """Features of the question and the chain, which all options share. They help decide when to stop."""
        overlap, question = self.overlap, self.row["question"]
        is_left = ~np.isin(np.arange(len(self.texts)), chain)
        is_found, links = overlap.in_paragraph[chain].any(axis=0), overlap.paragraph_links[chain]
        taken = [overlap.title_stems[hop] for hop in chain]
        return {
            **overlap.question(),
            "clauses": len(_CLAUSE.findall(question)) / 4,
            "roles": len(_ROLE.findall(question)) / 2,
            "paragraphs": log(len(self.texts)) / 3,
            **{f"chain_has_{count}": min(length, _LENGTHS) == count for count in range(1, _LENGTHS + 1)},
            "chain_coverage": is_found @ overlap.weights,
            "chain_coverage_of_names": is_found @ self.name_weights,
            "chain_is_linked": links[:, chain].any(),
            "chain_links_on": (links & is_left).any(),
            "subjects_in_chain": overlap.is_subject[chain].sum() / 2,
            "a_subject_is_left": any(
                named and name not in taken
                for name, named in zip(overlap.title_stems, overlap.is_subject, strict=True)
            ),
        }

    def text_pair(self, chain: Chain, candidate: int) -> tuple[str, str]:
        """The ranker's text pair for adding `candidate` to `chain`.

        The first text is the question, and the sentence of each hop that best bridges to the other
        paragraphs. The second is the candidate's title and its most relevant sentences.
        """
        overlap = self.overlap
        chain = list(chain) if self.follows_edges else []
        bridges = []
        for hop in chain:
            others = [candidate, *(other for other in chain if other != hop)]
            best = max(
                self.sentences[hop],
                key=lambda sentence: self.coverage[sentence] + self._link_strength(sentence, others),
            )
            bridges.append(f"{self.texts[hop][0]}: {self._best_window(best, others)}")

        is_new = ~overlap.in_paragraph[chain].any(axis=0)
        weights = overlap.in_sentence @ (overlap.weights * (1 + is_new))
        sentences = self.sentences[candidate]

        def relevance(sentence: int) -> float:
            opening_bonus = 0.25 if sentence == sentences[0] else 0
            return weights[sentence] + self._link_strength(sentence, chain) + opening_bonus

        kept, words = list[int](), 0
        for sentence in sorted(sentences, key=relevance, reverse=True):
            words += len(self.row["sentences"][sentence].split())
            if not kept or words <= _CANDIDATE_WORDS:
                kept.append(sentence)
        excerpt = " ".join(self.row["sentences"][sentence] for sentence in sorted(kept))
        question = " ".join(self.row["question"].split()[:_QUESTION_WORDS])
        return " ".join([question, *bridges]), f"{self.texts[candidate][0]}: {excerpt}"

    def _link_strength(self, sentence: int, paragraphs: list[int]) -> float:
        """How strongly a sentence points to any of `paragraphs`, by a link or by a shared name."""
        names = self.names[sentence] & self._union(self.names, paragraphs)
        rarest = max((self.word_rarity[name] for name in names), default=0)
        return self.overlap.links[sentence, paragraphs].any() + rarest / 4

    def _best_window(self, sentence: int, paragraphs: list[int]) -> str:
        """Cut a long sentence to the window with most words of the question and of `paragraphs`' titles."""
        words, overlap = self.row["sentences"][sentence].split(), self.overlap
        wanted = dict(zip(dict.fromkeys(overlap.question_stems), overlap.weights, strict=True))
        wanted |= {word: 1 for paragraph in paragraphs for word in overlap.title_stems[paragraph]}
        weights = [sum(wanted.get(stem, 0) for stem in stems(word)) for word in words]
        starts = range(max(len(words) - _BRIDGE_WORDS, 0) + 1)
        start = max(starts, key=lambda first: sum(weights[first : first + _BRIDGE_WORDS]))
        return " ".join(words[start : start + _BRIDGE_WORDS])
