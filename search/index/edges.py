"""The edges between passages. Each starts at some words of a sentence, and leads to a few passages."""

from collections.abc import Iterator
from functools import reduce
from typing import Literal, NamedTuple

import numpy as np

from ...pipeline.annotate.terms import terms
from ...pipeline.annotate.titles import TitleFinder, heading_key, key, title_keys
from .keys import addresses, places
from .lookup import Index
from .tables import Passage

EDGE_KINDS = ("title", "heading", "hyperlink", "name")
MOST_TARGETS = 12  # of one edge. A name that more passages share is not rare.
_MOST_NAMESAKES = 3  # documents with one heading: "Overview" names none of them
_MOST_CHECKED = 40  # passages that have all the words of a name, and so may hold it

_Subject = Literal["title", "heading"]
_SUBJECTS: tuple[_Subject, ...] = ("title", "heading")


class Edge(NamedTuple):
    passage: int
    sentence: int
    words: str
    kind: str
    targets: list[int]
    mentions: int  # about how many passages have the same edge. The fewer, the more it says.


def edges_from(index: Index, passage: Passage) -> list[Edge]:
    edges = [
        edge
        for kind in _SUBJECTS
        for edge in _naming(index, passage, kind, index.names(kind, passage.plain_sentences))
    ]
    edges += _hyperlinks(index, passage)
    for name in passage.names:
        if len(sharing := index.having("name", key(name.words))) <= MOST_TARGETS:
            edges += _edge(passage, *name, "name", sharing, len(sharing))
    return edges


def edges_to(index: Index, passage: Passage, most: int) -> list[Edge]:
    """Those that name or link it. There are none if more than `most` do."""
    edges: list[Edge] = []
    for kind in _SUBJECTS:
        for name in sorted(_subjects(passage, kind)):
            if len(holders := _having_words(index, name, kind)) <= _MOST_CHECKED:
                others = (index.passage(id) for id in holders.tolist())
                edges += (
                    edge for other in others for edge in _naming(index, other, kind, TitleFinder([name]))
                )
    linking = {id for place in places(passage) for id in index.having("link", place).tolist()}
    for id in sorted(linking) if len(linking) <= _MOST_CHECKED else ():
        edges += _hyperlinks(index, index.passage(id))
    edges = [edge for edge in edges if passage.id in edge.targets]
    return edges if len(edges) <= most else []


def _subjects(passage: Passage, kind: _Subject) -> set[str]:
    return title_keys(passage.title) if kind == "title" else set(map(heading_key, passage.headings))


def _having_words(index: Index, name: str, kind: _Subject) -> np.ndarray:
    """The passages that have every word of a name, but those that bear it."""
    having = [index.having("term", term) for term in terms(name)] or [np.empty(0, int)]
    return np.setdiff1d(reduce(np.intersect1d, sorted(having, key=len)), index.having(kind, name))


def _naming(index: Index, passage: Passage, kind: _Subject, names: TitleFinder) -> Iterator[Edge]:
    """A passage that names its own document or section leads nowhere."""
    subjects = _subjects(passage, kind)
    for number, sentence in enumerate(passage.plain_sentences):
        for name, words in names.find(sentence):
            targets = index.having(kind, name)
            if name not in subjects and (
                kind == "title" or len(set(index.owners[targets])) <= _MOST_NAMESAKES
            ):
                yield from _edge(passage, number, words, kind, targets, len(_having_words(index, name, kind)))


def _hyperlinks(index: Index, passage: Passage) -> Iterator[Edge]:
    for number, words, href in passage.links:
        options = [(place, index.having("place", place)) for place in addresses(passage.source, href)]
        if href.startswith("#") and options:  # Sphinx's labels reach into other files
            labelled = index.having("label", options[0][0].rpartition("#")[2])
            options += [(options[0][0], labelled)] * (len(set(index.owners[labelled])) == 1)
        for place, targets in [option for option in options if len(option[1])][:1]:
            yield from _edge(passage, number, words, "hyperlink", targets, len(index.having("link", place)))


def _edge(
    passage: Passage, sentence: int, words: str, kind: str, targets: np.ndarray, mentions: int
) -> list[Edge]:
    others = [target for target in targets[:MOST_TARGETS].tolist() if target != passage.id]
    return [Edge(passage.id, sentence, words, kind, others, max(mentions, 1))] if others else []
