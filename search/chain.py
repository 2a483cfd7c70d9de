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
from .index.edges import EDGE_KINDS, Edge, edges_from, edges_to
from .index.lookup import Index
from .index.tables import Passage
from .query import Query, follow_up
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
    vector: np.ndarray  # the question's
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
        self.query = Query(question, self.index)
        self.passage = cache(self.index.passage)
        self.found_in = cache(lambda id: self.query.weights.keys() & self.passage(id).terms)
        (self.vector,) = search.embedder.embed([question])
        self.similarity, self.bm25 = self.index.vectors @ self.vector, self.query.bm25()
        self.named: dict[int, float] = {}  # how much of the question is each passage's title
        for name, words in self.index.names("title", [question]).find(question):
            passages = self.index.having("title", name).tolist()
            self.named |= dict.fromkeys(passages, self.query.share(self.query.found_in(words)))
        self.passage_features = cache(self._passage_features)
        self.routes: list[Route] = []
        self.taken: list[Route] = []

    def run(self, count: int) -> SearchResult:
        fused = _fused(self.similarity, self.bm25)
        named = sorted(self.named, key=lambda id: -fused[id] - self.index.is_lead(id))[:_NAMED_CANDIDATES]
        self._add(self._direct([*named, *self._best(fused, _FIRST_CANDIDATES + max(count - PASSAGES, 0))]))
        while ranked := self._ranked("later" if self.taken else "first", self.routes):
            self.taken.append(ranked.pop(0))
            if len(self.taken) == count:
                break
            if (step := len(self.taken) - 1) < len(_LINKED_CANDIDATES):
                linked = self._ranked("shortlist", self._linked())[: _LINKED_CANDIDATES[step]]
                self._add(linked + self._rest(_REST_CANDIDATES[step]))
        return SearchResult(self.query, self.vector, self.taken, ranked)

    def _add(self, routes: list[Route]) -> None:
        pairs = [(route.question, route.passage.labelled) for route in routes]
        for route, logit in zip(routes, self.search.cross_encoder.score(pairs), strict=True):
            route.features["follow_up_relevance" if route.link else "relevance"] = logit / 10
        self.routes += routes

    def _ranked(self, ranking: str, routes: list[Route]) -> list[Route]:
        """The best route to each passage. A copy of a passage that was taken is no rival."""
        texts = {(route.passage.title, route.passage.text) for route in self.taken}
        routes = [route for route in routes if (route.passage.title, route.passage.text) not in texts]
        for route in routes:
            route.features |= self._progress(route)
            route.score = weighed(ranking, route.features)
        if self.observe:
            self.observe(ranking, routes, self.taken)
        best: dict[int, Route] = {}
        for route in sorted(routes, key=lambda route: -route.score):
            best.setdefault(route.passage.id, route)
        return list(best.values())

    def _covered(self) -> set[str]:
        return set().union(*(self.found_in(route.passage.id) for route in self.taken))

    def _progress(self, route: Route) -> Features:
        """The features that change as passages are taken."""
        passage, link = route.passage, route.link
        features = {"new_words": self.query.share(self.found_in(passage.id) - self._covered())}
        if link:
            features["siblings"] = sum(
                bool(taken.link and taken.link.origin is link.origin) for taken in self.taken
            )
        return features

    def _passage_features(self, id: int) -> Features:
        query, passage = self.query, self.passage(id)
        return {
            "sentence_words": max(
                query.share(query.found_in(f"{passage.label} {sentence}"))
                for sentence in passage.plain_sentences
            ),
            "similarity": float(self.similarity[id]),
            "bm25": float(self.bm25[id]),
            "title_asked": self.named.get(id, 0) ** 0.5 * self.index.is_lead(id),
        }

    def _direct(self, ids: list[int]) -> list[Route]:
        seen = {route.passage.id for route in self.routes if not route.link}
        return [
            Route(self.passage(id), self.query.text, None, dict(self.passage_features(id)))
            for id in dict.fromkeys(ids)
            if id not in seen
        ]

    def _rest(self, count: int) -> list[Route]:
        """What no passage has spoken of yet, such as the other side of a comparison."""
        if not count or (covered := self._covered()) == self.query.weights.keys():
            return []
        (vector,) = self.search.embedder.embed([follow_up(self.query.text[:_FOLLOW_UP_CHARACTERS], covered)])
        fused = _fused(self.index.vectors @ vector + self.similarity, self.query.bm25(covered) + self.bm25)
        return self._direct(self._best(fused, len(self.routes) + count))[:count]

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
        similarities = embed(passage.plain_sentences) @ self.vector
        found = [query.found_in(sentence) for sentence in passage.plain_sentences]
        shares = np.array([query.share(words_found) for words_found in found])
        closeness = shares + similarities
        leaving.sort(key=lambda edge: (-closeness[edge.sentence], edge.mentions))
        links = [Link(origin, edge, edge.sentence) for edge in leaving[:_MOST_EDGES]]
        links += [Link(origin, edge, int(closeness.argmax())) for edge in arriving]
        context, asked = query.found_in(passage.label), origin.question[:_FOLLOW_UP_CHARACTERS]
        questions = [follow_up(asked, found[link.sentence] | context, link.edge.words) for link in links]
        distinct = list(dict.fromkeys(questions))
        vectors = dict(zip(distinct, embed(distinct), strict=True))

        routes = []
        for link, question in zip(links, questions, strict=True):
            edge, bridge = link.edge, link.sentence
            rest, words = query.weights.keys() - found[bridge] - context, terms(edge.words)
            features = {
                "linked": 1,
                "names_origin" if link.is_backward else "shares_name" if edge.kind == "name" else "named": 1,
                "origin_rank": log(len(self.taken)),
                "origin_linked": bool(origin.link),
                "origin_relevance": origin.relevance,
                "origin_behind": max(0, self.taken[0].relevance - origin.chain[0].relevance),
                "bridge_words": shares[bridge],
                "bridge_similarity": similarities[bridge],
                "bridge_behind": closeness.max() - closeness[bridge],
                "edge_mentions": log(max(edge.mentions / 3, 1)),
                "edge_asked": sum(term in query.weights for term in words) / max(len(words), 1),
            }
            for id in [edge.passage] if link.is_backward else edge.targets:
                of_target = {
                    "follow_up_similarity": self.index.vectors[id] @ vectors[question],
                    "follow_up_words": query.share(rest & self.found_in(id)) / (query.share(rest) or 1),
                    "needs_bridge": query.share((found[bridge] | context) - self.found_in(id)),
                }
                routes.append(
                    Route(self.passage(id), question, link, self.passage_features(id) | features | of_target)
                )
        return routes

    def _best(self, scores: np.ndarray, count: int) -> list[int]:
        searched = np.flatnonzero(self.index.is_searched)
        top = searched[np.argpartition(-scores[searched], min(count, len(searched)) - 1)[:count]]
        return top[np.lexsort((top, -scores[top]))].tolist()


def _fused(similarity: np.ndarray, bm25: np.ndarray) -> np.ndarray:
    return similarity + bm25 / 2
