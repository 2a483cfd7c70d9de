"""A parsed spaCy `Doc`, copied into plain Python objects with the same attribute names.

spaCy builds a new object for every `doc[i]`, `token.head` and `token._`. Rules that look at the same
tokens thousands of times run several times faster on a copy.
"""

from functools import cache, cached_property
from types import SimpleNamespace

from spacy.tokens import Doc, Token


class PlainMorph(dict[str, list[str]]):
    def get(self, feature: str) -> list[str]:  # type: ignore[override]
        return super().get(feature, [])


@cache
def _plain_morph(features: str) -> PlainMorph:
    """Parses spaCy's feature string, such as "Number=Sing|PronType=Int,Rel"."""
    pairs = (feature.split("=") for feature in features.split("|") if feature)
    return PlainMorph({name: values.split(",") for name, values in pairs})


class PlainToken:
    head: "PlainToken"
    sent: "PlainSentence"

    def __init__(self, token: Token, doc: "PlainDoc") -> None:
        self.i, self.text, self.lemma_, self.ent_type_ = token.i, token.text, token.lemma_, token.ent_type_
        self.pos_, self.tag_, self.dep_ = token.pos_, token.tag_, token.dep_
        self.doc, self.morph, self._ = doc, _plain_morph(str(token.morph)), SimpleNamespace()
        self.children: list[PlainToken] = []

    def __lt__(self, other: "PlainToken") -> bool:
        return self.i < other.i

    @cached_property
    def ancestors(self) -> list["PlainToken"]:
        ancestors, token = [], self
        while token.head is not token:
            token = token.head
            ancestors.append(token)
        return ancestors

    @cached_property
    def subtree(self) -> list["PlainToken"]:
        tokens = []
        for part in sorted([self, *self.children]):
            tokens += [self] if part is self else part.subtree
        return tokens


class PlainSentence(list[PlainToken]):
    def __init__(self, tokens: list[PlainToken]) -> None:
        super().__init__(tokens)
        self.start, self.end = tokens[0].i, tokens[-1].i + 1
        for token in tokens:
            token.sent = self


class PlainDoc(list[PlainToken]):
    def __init__(self, doc: Doc) -> None:
        self._ = SimpleNamespace()
        self.extend(PlainToken(token, self) for token in doc)
        for copy, token in zip(self, doc, strict=True):
            copy.head = self[token.head.i]
            if copy.head is not copy:
                copy.head.children.append(copy)
        self.sents = [PlainSentence(self[sentence.start : sentence.end]) for sentence in doc.sents]
