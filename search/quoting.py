"""Builds a passage's quote: the whole passage, and the rest of any list, listing or section that it opens.

Every way of quoting only part of a passage held the answer less often, so its best sentences are only marked.
"""

from collections.abc import Collection, Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from .chain import Route
from .index.lookup import Index
from .index.passages import MOST_WORDS
from .index.tables import Passage, Sentence, word_count
from .query import Query
from .rankers import CrossEncoder

_MARKED_SHARE = 0.3  # the second-best sentence is marked too if it has this share of the best one's score
_LISTED = ("step", "item")


class CitedSentence(NamedTuple):
    route: Route
    passage: Passage  # the route's passage, or another in the same section
    position: int
    score: float = 1  # its relevance to the question, from 0 to 1
    is_marked: bool = False
    is_cut: bool = False  # the quote ends here, and the list or listing goes on

    @property
    def sentence(self) -> Sentence:
        return self.passage.sentences[self.position]

    @property
    def place(self) -> tuple[int, int]:
        """The sentence's passage id and position, which identify it in the index."""
        return self.passage.id, self.position


def all_sentences(route: Route, passage: Passage | None = None) -> list[CitedSentence]:
    """Every sentence of `passage`, which by default is the route's own."""
    passage = passage or route.passage
    return [CitedSentence(route, passage, position) for position in range(len(passage.sentences))]


def bridges(route: Route) -> list[CitedSentence]:
    """The sentences whose words led to a passage, in order."""
    cited = []
    for hop in route.chain:
        if link := hop.link:
            cited.append(CitedSentence(link.origin, link.origin.passage, link.sentence))
            if link.is_backward:
                cited.append(CitedSentence(hop, hop.passage, link.edge.sentence))
    return list({sentence.place: sentence for sentence in cited}.values())


def quote(
    ranker: CrossEncoder,
    query: Query,
    route: Route,
    quoted: Collection[int] = (),
    required: Collection[tuple[int, int]] = (),
) -> list[CitedSentence]:
    """The sentences to quote for a route, with the best one or two marked.

    The quote does not extend into the passages in `quoted`. Sentences whose `place` is in `required`, such as
    bridges, are always marked.
    """
    cited = _scored(ranker, query, route.question, extended(query.index, route, quoted))
    best, *rest = sorted(cited, key=lambda one: -one.score)
    marked = {best.place, *(one.place for one in cited if one.place in required)}
    cited = _without_other_rows(query, cited, marked)
    if len(marked) == 1:
        marked.update(one.place for one in rest[:1] if one.score >= _MARKED_SHARE * best.score)
    return [one._replace(is_marked=one.place in marked) for one in cited]


def best_sentence(ranker: CrossEncoder, query: Query, route: Route) -> CitedSentence:
    """A runner-up's best sentence, scored against the user's question and not against a follow-up."""
    return max(_scored(ranker, query, query.text, all_sentences(route)), key=lambda one: one.score)


def _scored(
    ranker: CrossEncoder, query: Query, question: str, cited: list[CitedSentence]
) -> list[CitedSentence]:
    """Score sentences by a softmax over the cross-encoder's logits.

    If some of them contain an identifier from the question, the others score 0.
    """
    logits = ranker.score([(question, one.sentence.plain) for one in cited])
    has_identifier = np.array([query.is_looked_up_in(one.sentence.plain) for one in cited])
    weights = np.exp(logits) * (has_identifier if has_identifier.any() else 1)
    return [
        one._replace(score=float(weight / weights.sum())) for one, weight in zip(cited, weights, strict=True)
    ]


def extended(index: Index, route: Route, quoted: Collection[int] = ()) -> list[CitedSentence]:
    """Extend a passage forwards, and then back to the start of its section if all of that fits."""
    cited = _continued(index, route, quoted)
    opening, id = list[CitedSentence](), route.passage.id
    while _section_continues(index, id - 1):
        id -= 1
        opening = all_sentences(route, index.passage(id)) + opening
        if id in quoted or route.is_looked_up or _words(opening + cited) > MOST_WORDS:
            return cited
    return opening + cited


def _continued(index: Index, route: Route, quoted: Collection[int]) -> list[CitedSentence]:
    """A passage and what follows it: the rest of its list or listing, or of a section that it opens."""
    cited, opens_section = all_sentences(route), not _section_continues(index, route.passage.id - 1)
    for paragraph in _following(index, route, quoted):
        last, first = cited[-1].sentence, paragraph[0].sentence
        continues = first.is_tied or (first.kind in (*_LISTED, "code") and last.kind != "row")
        if _words(cited + paragraph) > MOST_WORDS or not (opens_section or continues):
            return _end_early(cited, route) if continues else cited
        cited += paragraph
    return cited


def _words(cited: list[CitedSentence]) -> int:
    return sum(word_count(one.sentence.text) for one in cited)


def _section_continues(index: Index, id: int) -> bool:
    """Whether the next passage is in the same section as this one."""
    return (
        0 <= id < len(index) - 1
        and index.document_ids[id] == index.document_ids[id + 1]
        and index.passage(id).section == index.passage(id + 1).section
    )


def _following(index: Index, route: Route, quoted: Collection[int]) -> Iterator[list[CitedSentence]]:
    """The rest of a passage's section, paragraph by paragraph."""
    id = route.passage.id
    while _section_continues(index, id) and id + 1 not in quoted:
        id += 1
        yield from _paragraphs(all_sentences(route, index.passage(id)))


def _end_early(cited: list[CitedSentence], route: Route) -> list[CitedSentence]:
    """End a quote whose list or listing does not fit.

    If the last paragraph added only introduces it, as "Then run:" does, that paragraph is dropped. Otherwise
    the quote is marked as cut.
    """
    last = _paragraphs(cited)[-1]
    if last[0].passage is not route.passage and last[0].sentence.kind == "paragraph":
        return cited[: -len(last)]
    return [*cited[:-1], cited[-1]._replace(is_cut=True)]


def _paragraphs(cited: list[CitedSentence]) -> list[list[CitedSentence]]:
    """Group sentences by their block: a paragraph, list item, row or listing."""
    return [list(group) for _, group in groupby(cited, key=lambda one: one.sentence.paragraph)]


def _without_other_rows(
    query: Query, cited: list[CitedSentence], required: Collection[tuple[int, int]]
) -> list[CitedSentence]:
    """Drop the table rows that do not match the question.

    If some rows have an identifier from the question, only those match. Otherwise a row matches unless
    another has all of its question terms and more.
    """
    rows = [row for row in _paragraphs(cited) if row[0].sentence.kind == "row"]
    texts = [" ".join(one.sentence.plain for one in row) for row in rows]
    if any(map(query.is_looked_up_in, texts)):
        matches = list(map(query.is_looked_up_in, texts))
    else:
        found = list(map(query.found_in, texts))
        matches = [not any(words < other for other in found) for words in found]
    dropped = {
        one.place
        for row, is_match in zip(rows, matches, strict=True)
        if not is_match and not any(one.place in required for one in row)
        for one in row
    }
    return [one for one in cited if one.place not in dropped]
