"""Faster replacements for three of spaCy's components. Tests check that the results are spaCy's own.

Shapes: t token, e entity, m move, h hidden unit, p maxout piece.
"""

from itertools import chain, pairwise
from typing import Any

import numpy as np
from spacy.language import Language
from spacy.matcher import Matcher
from spacy.tokens import Doc, Span

REPLACED = ("attribute_ruler", "lemmatizer", "ner")
_INPUTS, _OUTPUTS = ["ORTH", "TAG", "DEP"], ["POS", "MORPH", "LEMMA"]
_CACHE_SIZE = 200_000  # phrases

Phrase = tuple[tuple[int, ...], ...]  # for each token, the values of `_INPUTS` or of `_OUTPUTS`


class Morphology:
    """spaCy's attribute ruler and lemmatiser, with a cache: their results depend only on words and tags.

    The cache's key is a phrase, which is one token, or the few tokens that a multi-word rule matches.
    """

    def __init__(self, nlp: Language) -> None:
        self.vocab, self.cache = nlp.vocab, dict[Phrase, Phrase]()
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
        tokens = list(map(tuple, doc.to_array(_INPUTS).tolist()))  # type: ignore[arg-type]
        matches = self.pairs(doc, allow_missing=True)
        inside = {token for _, start, end in matches for token in range(start + 1, end)}
        bounds = (token for token in range(len(doc) + 1) if token not in inside)
        phrases = [tuple(tokens[start:end]) for start, end in pairwise(bounds)]
        if len(self.cache) > _CACHE_SIZE:
            self.cache.clear()
        new = list({phrase for phrase in phrases if phrase not in self.cache})
        if new:
            self._fill_cache(new)
        values = [token for phrase in phrases for token in self.cache[phrase]]
        doc.from_array(_OUTPUTS, np.array(values, np.uint64))  # type: ignore[arg-type]

    def _fill_cache(self, phrases: list[Phrase]) -> None:
        """Runs spaCy's components once, on all the phrases joined by full stops, and caches the results."""
        tokens = np.array([token for phrase in phrases for token in (*phrase, self.stop)], np.uint64)
        doc = Doc(self.vocab, tokens[:, 0].tolist()).from_array(_INPUTS[1:], tokens[:, 1:])  # type: ignore[arg-type]
        values = map(tuple, self.lemmatizer(self.ruler(doc)).to_array(_OUTPUTS).tolist())  # type: ignore[arg-type]
        for phrase in phrases:
            self.cache[phrase] = tuple(next(values) for _ in phrase)
            next(values)  # skip the full stop


class Entities:
    """A vectorised version of spaCy's entity recogniser.

    spaCy makes one move for each token (Out, Unit, Begin, In or Last), and checks all 74 moves at every token
    in turn. Outside an entity the move depends on the token alone, so this class chooses all those moves at
    once. It then extends, step by step, only the entities that begin.
    """

    def __init__(self, nlp: Language) -> None:
        ner: Any = nlp.get_pipe("ner")
        self.encoder, self.lower, self.upper = map(ner.model.get_ref, ("tok2vec", "lower", "upper"))
        names = [ner.moves.get_class_name(move).partition("-") for move in range(ner.moves.n_moves)]
        self.kinds, _, self.labels = np.array(names).T  # [m]
        self.is_unit = (self.kinds == "U") & (self.labels != "")

    def __call__(self, doc: Doc) -> None:
        # Each token's contribution to the hidden layer in three roles: as the current token, as the open
        # entity's first token, and as its latest. Row 0 is the padding for a role that no token fills.
        features = self.lower.predict(self.encoder.predict([doc]))  # [1 + t, 3, h, p]
        has_next = np.append(doc.to_array("SENT_START")[1:] != 1, False)  # [t]; False at a sentence's end
        is_word = doc.to_array("IS_SPACE") == 0
        may_start = is_word[:, None] & (self.is_unit | ((self.kinds == "B") & has_next[:, None]))
        outside = features[1:, 0] + features[0, 1] + features[0, 2]
        moves = self._best(outside, may_start | (self.kinds == "O"))  # [t]

        lasts = np.arange(len(doc))  # [t]; the last token of an entity that starts at each token
        growing = np.flatnonzero(self.kinds[moves] == "B")  # [e]; the first tokens of the open entities
        while len(growing):
            lasts[growing] += 1
            now, is_same = lasts[growing], self.labels == self.labels[moves[growing], None]
            allowed = is_same & ((self.kinds == "L") | ((self.kinds == "I") & has_next[now, None]))
            inside = features[1 + now, 0] + features[1 + growing, 1] + features[now, 2]
            growing = growing[self.kinds[self._best(inside, allowed)] == "I"]
        spans: list[Span] = []
        for first in np.flatnonzero(self.kinds[moves] != "O").tolist():
            if not spans or first >= spans[-1].end:
                spans.append(Span(doc, first, lasts[first] + 1, str(self.labels[moves[first]])))
        doc.set_ents(spans)

    def _best(self, summed: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """Each token's best allowed move, from summed features [t, h, p] and the mask `allowed` [t, m]."""
        hidden = self.lower.ops.maxout(summed + self.lower.get_param("b"))[0]
        return np.where(allowed, self.upper.predict(hidden), -np.inf).argmax(axis=1)
