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
from ..pipeline.annotate.titles import key
from .identifiers import identifiers_in, is_about_another
from .index.edges import EDGE_KINDS, Edge, edges_from, edges_to
from .index.lookup import Index
from .index.tables import Passage
from .query import Query, follow_up, fused, understand
from .rankers import CrossEncoder, Embedder
from .weights import Features, weighed

# How many routes the cross-encoder scores, which is most of a search's time.
_FIRST_CANDIDATES, _NAMED_CANDIDATES = 7, 4
_LINKED_CANDIDATES, _REST_CANDIDATES = (4, 3, 2), (2, 1, 0)  # after each of the first passages taken
_FOLLOW_UP_CHARACTERS = 250  # of a question; each edge has a follow-up of its own to embed
_MOST_EDGES, _MOST_NAMERS = 10, 12  # that leave a passage, and that reach it


@dataclass(frozen=True)
class Link:
    origin: "Route"
    edge: Edge
    sentence: int  # the bridge: the sentence of the origin that led on

    @property
    def is_backward(self) -> bool:
        """Whether the passage reached names the origin, and not the other way round."""
        return self.edge.passage != self.origin.passage.id


@dataclass(eq=False)
class Route:
    passage: Passage
    question: str  # that the passage is ranked against: the user's, or a follow-up
    link: Link | None
    features: Features = field(default_factory=dict)
    score: float = 0
    is_looked_up: bool = False  # it was taken because it has one of the question's identifiers

    @property
    def relevance(self) -> float:
        return self.features["follow_up_relevance" if self.link else "relevance"]

    @property
    def chain(self) -> list["Route"]:
        """From the first hop to this one."""
        return [*self.link.origin.chain, self] if self.link else [self]


@dataclass(frozen=True)
class SearchResult:
    query: Query
    taken: list[Route]  # best first
    rivals: list[Route]  # the best route to each passage that was not taken, best first


Observer = Callable[[str, list[Route], list[Route]], None]  # a ranking's name, its routes, and those taken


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
        """`observe` sees each ranking, which is how the weights are fitted."""
        return _Walk(self, question, observe).run(count)


class _Walk:
    """One search."""

    def __init__(self, search: ChainSearch, question: str, observe: Observer | None) -> None:
        self.search, self.index, self.observe = search, search.index, observe
        self.query = understand(question, self.index, search.embedder)
        self.passage = cache(self.index.passage)
        self.found_in = cache(lambda id: self.query.weights.keys() & self.passage(id).terms)
        self.similarity, self.bm25 = self.query.similarity, self.query.bm25()
        self.named: dict[int, float] = {}  # how much of the question is each passage's title
        for name, words in self.index.names("title", [self.query.text]).find(self.query.text):
            passages = self.index.having("title", name).tolist()
            self.named |= dict.fromkeys(passages, self.query.share(self.query.found_in(words)))
        self.routes: list[Route] = []
        self.taken: list[Route] = []

    def run(self, count: int) -> SearchResult:
        scores = fused(self.similarity, self.bm25)
        candidates = sorted(self.named, key=lambda id: -scores[id] - self.index.is_lead(id))[
            :_NAMED_CANDIDATES
        ]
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
                self._add(linked + self._rest(_REST_CANDIDATES[step]))
        return SearchResult(self.query, self.taken, ranked)

    def _add(self, routes: list[Route]) -> None:
        pairs = [(route.question, route.passage.labelled) for route in routes]
        for route, logit in zip(routes, self.search.cross_encoder.score(pairs), strict=True):
            route.features["follow_up_relevance" if route.link else "relevance"] = logit / 10
        self.routes += routes

    def _ranked(self, ranking: str, routes: list[Route]) -> list[Route]:
        """The best route to each passage. A copy of a passage that was taken is no rival."""
        texts = {(route.passage.title, route.passage.text) for route in self.taken}
        routes = [route for route in routes if (route.passage.title, route.passage.text) not in texts]
        if self.taken:  # a table of contents names everything, and is no further hop
            routes = [route for route in routes if not route.passage.is_contents]
        covered = self._covered()
        for route in routes:
            route.features["new_words"] = self.query.share(self.found_in(route.passage.id) - covered)
            route.score = weighed(ranking, route.features)
        if self.observe:
            self.observe(ranking, routes, self.taken)
        best: dict[int, Route] = {}
        for route in sorted(routes, key=lambda route: (self._precedence(route), route.score), reverse=True):
            best.setdefault(route.passage.id, route)
        return list(best.values())

    def _precedence(self, route: Route) -> int:
        """An identifier's first passage wins, and so do its sections. Those that it names come first."""
        taken = {other.passage.id for other in self.taken}
        return sum(
            1 + identifier.names(route.passage)
            for identifier, having, sections in self.query.lookups
            if route.passage.id in (having if taken.isdisjoint(having) else sections)
        )

    def _covered(self) -> set[str]:
        return set().union(*(self.found_in(route.passage.id) for route in self.taken))

    def _passage_features(self, id: int) -> Features:
        return {
            "similarity": float(self.similarity[id]),
            "bm25": float(self.bm25[id]),
            "title_asked": self.named.get(id, 0) ** 0.5 * self.index.is_lead(id),
        }

    def _direct(self, ids: list[int]) -> list[Route]:
        seen = {route.passage.id for route in self.routes if not route.link}
        return [
            Route(self.passage(id), self.query.text, None, self._passage_features(id))
            for id in dict.fromkeys(ids)
            if id not in seen and not is_about_another(self.passage(id), self.query.lookups)
        ]

    def _rest(self, count: int) -> list[Route]:
        """What no passage has spoken of yet, such as the other side of a comparison."""
        if not count or (covered := self._covered()) == self.query.weights.keys():
            return []
        (vector,) = self.search.embedder.embed([follow_up(self.query.text[:_FOLLOW_UP_CHARACTERS], covered)])
        scores = fused(self.index.vectors @ vector + self.similarity, self.query.bm25(covered) + self.bm25)
        return self._direct(self.index.best(scores, len(self.routes) + count))[:count]

    def _linked(self) -> list[Route]:
        """The routes over the edges of the passage taken last."""
        origin, query, embed = self.taken[-1], self.query, self.search.embedder.embed
        passage = origin.passage
        leaving, arriving = (
            [edge for edge in edges if edge.kind in self.search.edges]
            for edges in (edges_from(self.index, passage), edges_to(self.index, passage, _MOST_NAMERS))
        )
        if not leaving and not arriving:
            return []
        found = [query.found_in(sentence) for sentence in passage.plain_sentences]
        shares = np.array([query.share(words_found) for words_found in found])
        leaving.sort(key=lambda edge: (-shares[edge.sentence], edge.mentions))
        links = [Link(origin, edge, edge.sentence) for edge in leaving[:_MOST_EDGES]]
        links += [Link(origin, edge, int(shares.argmax())) for edge in arriving]
        context, asked = query.found_in(passage.label), origin.question[:_FOLLOW_UP_CHARACTERS]
        questions = [follow_up(asked, found[link.sentence] | context, link.edge.words) for link in links]
        distinct = list(dict.fromkeys(questions))
        vectors = dict(zip(distinct, embed(distinct), strict=True))

        routes = []
        for link, question in zip(links, questions, strict=True):
            edge, bridge = link.edge, link.sentence
            rest, words = query.weights.keys() - found[bridge] - context, terms(edge.words)
            features = {
                "named": not link.is_backward and edge.kind != "name",
                "shares_name": edge.kind == "name",
                "origin_linked": bool(origin.link),
                "origin_relevance": origin.relevance,
                "bridge_behind": shares.max() - shares[bridge],
                "edge_mentions": log(max(edge.mentions / 3, 1)),
                "edge_asked": sum(term in query.weights for term in words) / max(len(words), 1),
            }
            for id in [edge.passage] if link.is_backward else edge.targets:
                # "See E-4020" leads to another code's entry. A carrier's name must not lead to other orders.
                if not identifiers_in(edge.words) and is_about_another(self.passage(id), query.lookups):
                    continue
                of_target = {
                    "follow_up_similarity": self.index.vectors[id] @ vectors[question],
                    "follow_up_words": query.share(rest & self.found_in(id)) / (query.share(rest) or 1),
                    "needs_bridge": query.share((found[bridge] | context) - self.found_in(id)),
                }
                # An option's own entry opens with its name on a line alone, which is as good as a heading.
                if edge.kind == "name" and key(edge.words) in map(key, self.passage(id).plain_sentences):
                    of_target |= {"named": 1, "shares_name": 0, "edge_mentions": 0}
                routes.append(
                    Route(self.passage(id), question, link, self._passage_features(id) | features | of_target)
                )
        return routes
