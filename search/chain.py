"""Chain search: take the best passage, add what its edges lead to, rank again.

A passage is reached by a route: directly from the question, or over an edge from a passage already taken.
Routes compete on a weighted sum of their features, so the route that wins is the reason for the passage.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cache
from math import log

import numpy as np

from ..model.prediction import PASSAGES
from ..pipeline.annotate.terms import terms
from ..pipeline.annotate.titles import phrase_key
from .identifiers import identifiers_in, is_about_another
from .index.edges import EDGE_KINDS, Edge, edges_from, edges_to
from .index.lookup import Index
from .index.tables import Passage
from .query import Query, build_query, follow_up, fused
from .rankers import CrossEncoder, Embedder
from .weights import Features, weighted_sum

# How many routes the cross-encoder scores, which takes most of a search's time.
_FIRST_CANDIDATES = 7  # the best by similarity and BM25
_NAMED_CANDIDATES = 4  # passages whose title is in the question
_LINKED_CANDIDATES = (4, 3, 2)  # routes over edges, after the first, second and third passage is taken
_UNCOVERED_CANDIDATES = (2, 1, 0)  # likewise, passages for the question's words that are not found yet

_FOLLOW_UP_CHARACTERS = 250  # a longer question is cut, since a follow-up is embedded for every edge
_MOST_OUTGOING, _MOST_INCOMING = 10, 12  # edges that are followed from one passage


@dataclass(frozen=True)
class Link:
    """One hop: an edge that is followed from the passage of the route `origin`."""

    origin: "Route"
    edge: Edge
    sentence: int  # the "bridge": the sentence of the origin's passage that the hop starts from

    @property
    def is_backward(self) -> bool:
        """Whether the edge is followed in reverse, to a passage that mentions the origin."""
        return self.edge.passage != self.origin.passage.id


@dataclass(eq=False)
class Route:
    """A candidate passage, with the way in which it was reached. `link` is None for a direct match."""

    passage: Passage
    question: str  # what the passage is ranked against: the user's question, or a follow-up
    link: Link | None
    features: Features = field(default_factory=dict)
    score: float = 0
    is_looked_up: bool = False  # it was taken because it has one of the question's identifiers

    @property
    def relevance(self) -> float:
        return self.features["follow_up_relevance" if self.link else "relevance"]

    @property
    def chain(self) -> list["Route"]:
        """The routes from the first hop to this one."""
        return [*self.link.origin.chain, self] if self.link else [self]


@dataclass(frozen=True)
class SearchResult:
    query: Query
    taken: list[Route]  # best first
    rivals: list[Route]  # the best route to each passage that was not taken, best first


# Called with a ranking's name, the routes that it ranked, and the routes taken so far.
Observer = Callable[[str, list[Route], list[Route]], None]


class ChainSearch:
    def __init__(
        self,
        index: Index,
        embedder: Embedder,
        cross_encoder: CrossEncoder,
        edges: Collection[str] = EDGE_KINDS,
    ) -> None:
        self.index, self.embedder, self.cross_encoder, self.edges = index, embedder, cross_encoder, edges

    def search(self, question: str, count: int = PASSAGES, observe: Observer | None = None) -> SearchResult:
        """Find the `count` best passages. `observe` sees each ranking, for fitting the weights."""
        return _Walk(self, question, observe).run(count)


class _Walk:
    """The state of one search."""

    def __init__(self, search: ChainSearch, question: str, observe: Observer | None) -> None:
        self.search, self.index, self.observe = search, search.index, observe
        self.query = build_query(question, self.index, search.embedder)
        self.passage = cache(self.index.passage)
        self.found_in = cache(lambda id: self.query.weights.keys() & self.passage(id).terms)
        self.similarity, self.bm25 = self.query.similarity, self.query.bm25()
        self.named: dict[int, float] = {}  # for passages whose title is in the question, its share of that
        for name, words in self.index.names("title", [self.query.text]).find(self.query.text):
            passages = self.index.having("title", name).tolist()
            self.named |= dict.fromkeys(passages, self.query.share(self.query.found_in(words)))
        self.routes: list[Route] = []
        self.taken: list[Route] = []

    def run(self, count: int) -> SearchResult:
        scores = fused(self.similarity, self.bm25)
        named = sorted(self.named, key=lambda id: -scores[id] - self.index.is_lead(id))
        candidates = named[:_NAMED_CANDIDATES]
        for _, having, sections in self.query.lookups:
            candidates += sections + sorted(having, key=lambda id: -scores[id])[:_FIRST_CANDIDATES]
        candidates += self.index.best(scores, _FIRST_CANDIDATES + max(count - PASSAGES, 0))
        self._add(self._direct(candidates))
        while ranked := self._ranked("later" if self.taken else "first", self.routes):
            ranked[0].is_looked_up = bool(self._precedence(ranked[0]))
            self.taken.append(ranked.pop(0))
            if len(self.taken) == count:
                break
            if (step := len(self.taken) - 1) < len(_LINKED_CANDIDATES):
                linked = self._ranked("shortlist", self._linked())[: _LINKED_CANDIDATES[step]]
                self._add(linked + self._for_uncovered(_UNCOVERED_CANDIDATES[step]))
        return SearchResult(self.query, self.taken, ranked)

    def _add(self, routes: list[Route]) -> None:
        """Score routes with the cross-encoder, and add them to the candidates."""
        pairs = [(route.question, route.passage.labelled) for route in routes]
        for route, logit in zip(routes, self.search.cross_encoder.score(pairs), strict=True):
            route.features["follow_up_relevance" if route.link else "relevance"] = logit / 10
        self.routes += routes

    def _ranked(self, ranking: str, routes: list[Route]) -> list[Route]:
        """The best route to each passage, best first, by the weights named `ranking`.

        Passages that have been taken are left out, and so are duplicates of them.
        """
        texts = {(route.passage.title, route.passage.text) for route in self.taken}
        routes = [route for route in routes if (route.passage.title, route.passage.text) not in texts]
        if self.taken:  # a table of contents mentions everything, so it is useless as a later hop
            routes = [route for route in routes if not route.passage.is_contents]
        covered = self._covered()
        for route in routes:
            route.features["new_words"] = self.query.share(self.found_in(route.passage.id) - covered)
            route.score = weighted_sum(ranking, route.features)
        if self.observe:
            self.observe(ranking, routes, self.taken)
        best: dict[int, Route] = {}
        for route in sorted(routes, key=lambda route: (self._precedence(route), route.score), reverse=True):
            best.setdefault(route.passage.id, route)
        return list(best.values())

    def _precedence(self, route: Route) -> int:
        """A rank that overrides the score, for passages that have one of the question's identifiers.

        Any such passage qualifies until one is taken. After that, only those with the identifier in a heading
        do. A passage that is named after the identifier outranks one that only mentions it.
        """
        taken = {other.passage.id for other in self.taken}
        precedence = 0
        for identifier, having, sections in self.query.lookups:
            if route.passage.id in (having if taken.isdisjoint(having) else sections):
                precedence += 2 if identifier.is_name_of(route.passage) else 1
        return precedence

    def _covered(self) -> set[str]:
        """The question's terms that occur in the passages taken so far."""
        return set().union(*(self.found_in(route.passage.id) for route in self.taken))

    def _passage_features(self, id: int) -> Features:
        return {
            "similarity": float(self.similarity[id]),
            "bm25": float(self.bm25[id]),
            "title_asked": self.named.get(id, 0) ** 0.5 if self.index.is_lead(id) else 0.0,
        }

    def _direct(self, ids: list[int]) -> list[Route]:
        """Routes straight from the question to those of the passages that have none yet."""
        seen = {route.passage.id for route in self.routes if not route.link}
        return [
            Route(self.passage(id), self.query.text, None, self._passage_features(id))
            for id in dict.fromkeys(ids)
            if id not in seen and not is_about_another(self.passage(id), self.query.lookups)
        ]

    def _for_uncovered(self, count: int) -> list[Route]:
        """Direct routes for the part of the question not yet found, such as a comparison's other side."""
        if not count or (covered := self._covered()) == self.query.weights.keys():
            return []
        (vector,) = self.search.embedder.embed([follow_up(self.query.text[:_FOLLOW_UP_CHARACTERS], covered)])
        scores = fused(self.index.vectors @ vector + self.similarity, self.query.bm25(covered) + self.bm25)
        return self._direct(self.index.best(scores, len(self.routes) + count))[:count]

    def _linked(self) -> list[Route]:
        """The routes over the edges of the passage taken last."""
        origin, query, embed = self.taken[-1], self.query, self.search.embedder.embed
        passage = origin.passage
        outgoing, incoming = (
            [edge for edge in edges if edge.kind in self.search.edges]
            for edges in (edges_from(self.index, passage), edges_to(self.index, passage, _MOST_INCOMING))
        )
        if not outgoing and not incoming:
            return []
        found = [query.found_in(sentence) for sentence in passage.plain_sentences]
        shares = np.array([query.share(words_found) for words_found in found])
        outgoing.sort(key=lambda edge: (-shares[edge.sentence], edge.mentions))
        links = [Link(origin, edge, edge.sentence) for edge in outgoing[:_MOST_OUTGOING]]
        links += [Link(origin, edge, int(shares.argmax())) for edge in incoming]
        context, asked = query.found_in(passage.label), origin.question[:_FOLLOW_UP_CHARACTERS]
        questions = [follow_up(asked, found[link.sentence] | context, link.edge.words) for link in links]
        distinct = list(dict.fromkeys(questions))
        vectors = dict(zip(distinct, embed(distinct), strict=True))

        routes = []
        for link, question in zip(links, questions, strict=True):
            edge, bridge = link.edge, link.sentence
            rest, words = query.weights.keys() - found[bridge] - context, terms(edge.words)
            edge_features = {
                "named": not link.is_backward and edge.kind != "name",  # the origin refers to the target
                "shares_name": edge.kind == "name",
                "origin_linked": bool(origin.link),
                "origin_relevance": origin.relevance,
                # How much less of the question the bridge has than the origin's best sentence.
                "bridge_behind": shares.max() - shares[bridge],
                "edge_mentions": log(max(edge.mentions / 3, 1)),
                # The share of the edge's words that are already in the question.
                "edge_asked": sum(term in query.weights for term in words) / max(len(words), 1),
            }
            for id in [edge.passage] if link.is_backward else edge.targets:
                # "See E-4020" may lead to another code's entry, but a carrier's name not to other orders.
                if not identifiers_in(edge.words) and is_about_another(self.passage(id), query.lookups):
                    continue
                target_features = {
                    "follow_up_similarity": self.index.vectors[id] @ vectors[question],
                    # How much of the rest of the question the target has.
                    "follow_up_words": query.share(rest & self.found_in(id)) / (query.share(rest) or 1),
                    # How much of the question the bridge has and the target lacks.
                    "needs_bridge": query.share((found[bridge] | context) - self.found_in(id)),
                }
                # An option's entry opens with its name alone on a line, which is as good as a heading.
                if edge.kind == "name" and phrase_key(edge.words) in map(
                    phrase_key, self.passage(id).plain_sentences
                ):
                    target_features |= {"named": 1, "shares_name": 0, "edge_mentions": 0}
                features = self._passage_features(id) | edge_features | target_features
                routes.append(Route(self.passage(id), question, link, features))
        return routes
