"""Quicker ways to the results of three of spaCy's components. Tests compare them with spaCy's own.

Shapes: t token, e entity, m move, h hidden unit, p maxout piece.
"""

from itertools import chain, pairwise
from typing import Any

import numpy as np
from spacy.language import Language
from spacy.matcher import Matcher
from spacy.tokens import Doc, Span

REPLACED = ("attribute_ruler", "lemmatizer", "ner")
_READ, _WRITTEN = ["ORTH", "TAG", "DEP"], ["POS", "MORPH", "LEMMA"]
_REMEMBERED = 200_000  # phrases

Phrase = tuple[tuple[int, ...], ...]  # for each token, the values of `_READ` or of `_WRITTEN`


class Morphology:
    """The attribute ruler and the lemmatiser go by a word and its tags, so their results are remembered."""

    def __init__(self, nlp: Language) -> None:
        self.vocab, self.known = nlp.vocab, dict[Phrase, Phrase]()
        ruler: Any = nlp.get_pipe("attribute_ruler")
        self.ruler, self.lemmatizer = ruler, nlp.get_pipe("lemmatizer")
        self.pairs = Matcher(nlp.vocab)  # a few rules look at two words, as in "let's"
        patterns = chain.from_iterable(rule["patterns"] for rule in ruler.patterns)
        self.pairs.add("pair", [pattern for pattern in patterns if len(pattern) > 1])
        self.stop = tuple(nlp.vocab.strings.add(text) for text in (".", ".", "punct"))

    def __call__(self, doc: Doc) -> None:
        if doc.to_array("IS_SPACE").any():  # the ruler also changes the tags of a blank sentence
            self.lemmatizer(self.ruler(doc))
            return
        tokens = list(map(tuple, doc.to_array(_READ).tolist()))  # type: ignore[arg-type]
        matches = self.pairs(doc, allow_missing=True)
        inside = {token for _, start, end in matches for token in range(start + 1, end)}
        bounds = (token for token in range(len(doc) + 1) if token not in inside)
        phrases = [tuple(tokens[start:end]) for start, end in pairwise(bounds)]
        if len(self.known) > _REMEMBERED:
            self.known.clear()
        if new := list({phrase for phrase in phrases if phrase not in self.known}):
            self._learn(new)
        values = [token for phrase in phrases for token in self.known[phrase]]
        doc.from_array(_WRITTEN, np.array(values, np.uint64))  # type: ignore[arg-type]

    def _learn(self, phrases: list[Phrase]) -> None:
        """From one document of them all, with a full stop after each."""
        tokens = np.array([token for phrase in phrases for token in (*phrase, self.stop)], np.uint64)
        doc = Doc(self.vocab, tokens[:, 0].tolist()).from_array(_READ[1:], tokens[:, 1:])  # type: ignore[arg-type]
        values = map(tuple, self.lemmatizer(self.ruler(doc)).to_array(_WRITTEN).tolist())  # type: ignore[arg-type]
        for phrase in phrases:
            self.known[phrase] = tuple(next(values) for _ in phrase)
            next(values)


class Entities:
    """spaCy's entity recogniser makes one move for each token: Out, Unit, Begin, In or Last.

    It checks all of its 74 moves at every token in turn. But outside an entity a move depends on the token
    alone, so here those are chosen all at once, and only the entities that begin are followed step by step.
    """

    def __init__(self, nlp: Language) -> None:
        ner: Any = nlp.get_pipe("ner")
        self.encoder, self.lower, self.upper = map(ner.model.get_ref, ("tok2vec", "lower", "upper"))
        names = [ner.moves.get_class_name(move).partition("-") for move in range(ner.moves.n_moves)]
        self.kinds, _, self.labels = np.array(names).T  # [m]
        self.is_unit = (self.kinds == "U") & (self.labels != "")

    def __call__(self, doc: Doc) -> None:
        # What a token adds as the current one, as an entity's first, and as its latest. Row 0 is for none.
        features = self.lower.predict(self.encoder.predict([doc]))  # [1 + t, 3, h, p]
        goes_on = np.append(doc.to_array("SENT_START")[1:] != 1, False)  # [t]; no entity crosses sentences
        is_word = doc.to_array("IS_SPACE") == 0
        may_name = is_word[:, None] & (self.is_unit | ((self.kinds == "B") & goes_on[:, None]))
        outside = features[1:, 0] + features[0, 1] + features[0, 2]
        moves = self._best(outside, may_name | (self.kinds == "O"))  # [t]

        lasts, growing = np.arange(len(doc)), np.flatnonzero(self.kinds[moves] == "B")  # [t] and [e]
        while len(growing):
            lasts[growing] += 1
            now, is_same = lasts[growing], self.labels == self.labels[moves[growing], None]
            allowed = is_same & ((self.kinds == "L") | ((self.kinds == "I") & goes_on[now, None]))
            inside = features[1 + now, 0] + features[1 + growing, 1] + features[now, 2]
            growing = growing[self.kinds[self._best(inside, allowed)] == "I"]
        spans: list[Span] = []
        for first in np.flatnonzero(self.kinds[moves] != "O").tolist():
            if not spans or first >= spans[-1].end:
                spans.append(Span(doc, first, lasts[first] + 1, str(self.labels[moves[first]])))
        doc.set_ents(spans)

    def _best(self, summed: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """From [t, h, p] and [t, m] to each one's move."""
        hidden = self.lower.ops.maxout(summed + self.lower.get_param("b"))[0]
        return np.where(allowed, self.upper.predict(hidden), -np.inf).argmax(axis=1)
