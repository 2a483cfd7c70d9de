"""The edges between passages. Each starts at some words of a sentence, and leads to a few passages.

Edges are not stored. They are looked up in the index's keys when the search reaches a passage.
"""

from collections.abc import Iterator
from functools import reduce
from typing import Literal, NamedTuple

import numpy as np

from ...pipeline.annotate.terms import terms
from ...pipeline.annotate.titles import TitleFinder, heading_key, phrase_key, title_keys
from .keys import addresses, places
from .lookup import Index
from .tables import Passage

EDGE_KINDS = ("title", "heading", "hyperlink", "name")
MOST_TARGETS = 12  # of one edge; a name that more passages share is too common to be an edge
_MOST_NAMESAKES = 3  # a heading that more documents share, such as "Overview", identifies none of them
_MOST_CHECKED = 40  # the most passages that are read to find the edges that lead to a passage

_NameKind = Literal["title", "heading"]
_NAME_KINDS: tuple[_NameKind, ...] = ("title", "heading")


class Edge(NamedTuple):
    passage: int
    sentence: int
    words: str
    kind: str
    targets: list[int]
    mentions: int  # roughly how many passages have the same edge; a rarer edge is more informative


def edges_from(index: Index, passage: Passage) -> list[Edge]:
    """The edges that start in a passage."""
    edges = [
        edge
        for kind in _NAME_KINDS
        for edge in _mention_edges(index, passage, kind, index.names(kind, passage.plain_sentences))
    ]
    edges += _hyperlink_edges(index, passage)
    for name in passage.names:
        if len(sharing := index.having("name", phrase_key(name.words))) <= MOST_TARGETS:
            edges += _edge(passage, *name, "name", sharing, len(sharing))
    return edges


def edges_to(index: Index, passage: Passage, most: int) -> list[Edge]:
    """The title, heading and hyperlink edges that lead to a passage, or none if there are over `most`."""
    edges: list[Edge] = []
    for kind in _NAME_KINDS:
        for name in sorted(_own_names(passage, kind)):
            candidates = _having_words(index, name, kind)
            if len(candidates) <= _MOST_CHECKED:
                for id in candidates.tolist():
                    edges += _mention_edges(index, index.passage(id), kind, TitleFinder([name]))
    linking = {id for place in places(passage) for id in index.having("link", place).tolist()}
    if len(linking) <= _MOST_CHECKED:
        for id in sorted(linking):
            edges += _hyperlink_edges(index, index.passage(id))
    edges = [edge for edge in edges if passage.id in edge.targets]
    return edges if len(edges) <= most else []


def _own_names(passage: Passage, kind: _NameKind) -> set[str]:
    """The normalised forms of a passage's own title, or of its headings."""
    return title_keys(passage.title) if kind == "title" else set(map(heading_key, passage.headings))


def _having_words(index: Index, name: str, kind: _NameKind) -> np.ndarray:
    """The passages that contain every word of `name`, except those whose title or heading it is."""
    having = [index.having("term", term) for term in terms(name)] or [np.empty(0, int)]
    return np.setdiff1d(reduce(np.intersect1d, sorted(having, key=len)), index.having(kind, name))


def _mention_edges(index: Index, passage: Passage, kind: _NameKind, names: TitleFinder) -> Iterator[Edge]:
    """An edge for each title or heading that a passage mentions, other than its own."""
    own_names = _own_names(passage, kind)
    for number, sentence in enumerate(passage.plain_sentences):
        for name, words in names.find(sentence):
            targets = index.having(kind, name)
            is_ambiguous = kind == "heading" and len(set(index.document_ids[targets])) > _MOST_NAMESAKES
            if name not in own_names and not is_ambiguous:
                yield from _edge(passage, number, words, kind, targets, len(_having_words(index, name, kind)))


def _hyperlink_edges(index: Index, passage: Passage) -> Iterator[Edge]:
    """An edge for each of a passage's links, to the first of its possible addresses that exists."""
    for number, words, href in passage.links:
        options = [(place, index.having("place", place)) for place in addresses(passage.source, href)]
        if href.startswith("#") and options:  # it may be a Sphinx label, which another file defines
            place = options[0][0]
            labelled = index.having("label", place.rpartition("#")[2])
            if len(set(index.document_ids[labelled])) == 1:
                options.append((place, labelled))
        for place, targets in options:
            if len(targets):
                linking = index.having("link", place)
                yield from _edge(passage, number, words, "hyperlink", targets, len(linking))
                break


def _edge(
    passage: Passage, sentence: int, words: str, kind: str, targets: np.ndarray, mentions: int
) -> list[Edge]:
    """A list of one edge, or an empty list if the passage is its own only target."""
    others = [target for target in targets[:MOST_TARGETS].tolist() if target != passage.id]
    return [Edge(passage.id, sentence, words, kind, others, max(mentions, 1))] if others else []
