"""The selector's input: the graph of a row, or of some of its paragraphs, as batches of nodes and edges.

A graph's nodes are in this order: the question, the sentences, the paragraphs, the entities.
Shapes: b example, n node, c encoded node, s sentence, p paragraph, e edge, d width.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...pipeline.row import Row
from ...pipeline.shards import YES_NO
from ..data.arrays import Columns, Example
from ..data.loader import Batcher
from ..graph.edges import edge_columns, typed_edges
from ..graph.typed_attention import TypedEdges
from . import node_features
from .chain import options
from .features import FEATURES, overlap_features
from .settings import SelectorSettings

QUESTION, SENTENCE, PARAGRAPH, ENTITY = NODE_KINDS = range(4)


Identity = tuple[str, str]


def identity(row: Row) -> Identity:
    """A key for the row. The id is not enough, because two folders of training data may share an id."""
    return row["id"], row["question"]


class GraphBatch(NamedTuple):
    vectors: Tensor  # [c, d], from the frozen encoder
    encoded: Tensor  # [c], the node of each vector
    features: Tensor  # [n, feature]
    kinds: Tensor  # [n]
    labels: Tensor  # [n], 1 for a yes-or-no question, a supporting sentence, or a paragraph that has one
    questions: Tensor  # [b], node indexes
    sentences: Tensor  # [s], node indexes
    paragraphs: Tensor  # [p], node indexes
    parents: Tensor  # [s], the node of each sentence's paragraph
    edges: TypedEdges


class Subgraph(NamedTuple):
    """The part of a row that the selector sees: the chain and its rivals, or else every paragraph."""

    row: Row  # with only those paragraphs' texts, labels and edges, renumbered
    paragraphs: list[int]  # their indexes in the whole row
    nodes: np.ndarray  # each node's index in the whole row
    edges: np.ndarray  # [e, 3]: type, target, source


class GraphBatcher(Batcher):
    def __init__(
        self, settings: SelectorSettings, cache: node_features.FeatureCache, uses_search: bool
    ) -> None:
        self.settings, self.cache, self.uses_search = settings, cache, uses_search
        edges = edge_columns([*settings.edge_names, "hyperlink"])
        self.columns = list({*node_features.COLUMNS, *edges, *options.COLUMNS, "answer"})
        self.key = [cache.path.name, settings.cues, settings.entity_features, settings.edges, uses_search]
        self.key += settings.edge_names
        # By training question: its supporting paragraphs, and the search's best rivals to them.
        self.candidates: dict[Identity, list[int]] = {}

    def encode(self, row: Row) -> Example:
        return self.example(self.training_part(row))

    def training_part(self, row: Row) -> Subgraph:
        return self.part(row, self.candidates[identity(row)] if self.uses_search else ())

    def part(self, row: Row, chosen: Sequence[int]) -> Subgraph:
        """The subgraph of the `chosen` paragraphs, or of all paragraphs if `chosen` is empty."""
        paragraphs = np.array(sorted(chosen or range(len(row["plain_titles"]))))
        sentences = np.flatnonzero(np.isin(row["paragraphs"], paragraphs))
        entities = np.flatnonzero(np.isin(row["entity_paragraphs"], paragraphs))
        offsets = np.cumsum([1, len(row["sentences"]), len(row["plain_titles"]), len(row["entities"])])
        nodes = np.concatenate([[0], offsets[0] + sentences, offsets[1] + paragraphs, offsets[2] + entities])
        new_index = np.full(offsets[-1], -1, np.int32)  # each node's new index, or -1 if it is dropped
        new_index[nodes] = range(len(nodes))

        def renumbered(edges: np.ndarray) -> np.ndarray:
            edges[:, -2:] = new_index[edges[:, -2:]]
            return edges[(edges >= 0).all(axis=1)]

        stored = [
            renumbered(np.array(ends, int).T)
            for ends in zip(row["edge_sources"], row["edge_targets"], strict=True)
        ]
        smaller = row | {
            "sentences": [row["sentences"][index] for index in sentences],
            "relevance": [row["relevance"][index] for index in sentences],
            "paragraphs": paragraphs.searchsorted([row["paragraphs"][index] for index in sentences]).tolist(),
            "support": np.flatnonzero(np.isin(sentences, row["support"])).tolist(),
            "plain_titles": [row["plain_titles"][index] for index in paragraphs],
            "entities": [row["entities"][index] for index in entities],
            "entity_paragraphs": paragraphs.searchsorted(
                [row["entity_paragraphs"][index] for index in entities]
            ).tolist(),
            "edge_sources": [edges[:, 0].tolist() for edges in stored],
            "edge_targets": [edges[:, 1].tolist() for edges in stored],
        }
        edges = renumbered(typed_edges(row, self.settings.edge_names))
        if self.settings.edges == "none":
            edges = edges[edges[:, 1] == edges[:, 2]]  # keep only the self-loops
        return Subgraph(smaller, paragraphs.tolist(), nodes, edges)

    def example(self, part: Subgraph) -> Example:
        row, edges = part.row, part.edges.copy()
        counts = [1, len(row["sentences"]), len(row["plain_titles"]), len(row["entities"])]
        kinds = np.repeat(NODE_KINDS, counts)
        vectors = self.cache.read(node_features.node_texts(row, self.settings))  # of the first c nodes
        features = np.zeros((len(kinds), FEATURES if self.settings.cues else 0), np.float32)
        if self.settings.cues:
            scores = vectors[1 : 1 + counts[SENTENCE], -1].astype(np.float32)
            # Without the chain search, --selector-edges changes only the graph, and link features stay.
            has_links = self.settings.edges != "none" or not self.uses_search
            features[kinds != ENTITY] = overlap_features(row, scores, has_links)
        parents = 1 + counts[SENTENCE] + np.array(row["paragraphs"])
        support, labels = np.array(row["support"], int), np.zeros(len(kinds), np.float32)
        labels[1 + support] = labels[parents[support]] = 1
        labels[0] = " ".join(row["answer"]) in YES_NO
        if self.settings.edges == "untyped":
            edges[:, 0] = 0
        nodes = {"vectors": vectors[:, :-1], "features": features, "kinds": kinds, "labels": labels}
        # Graphs are never padded, so there is no need to bucket them by size.
        return nodes | {"parents": parents, "edges": edges, "size": np.ones((1, 1), int)}

    def training_batch(self, examples: Columns, random: np.random.Generator | None = None) -> GraphBatch:
        vectors, kinds, parents, edges = (examples[name] for name in ("vectors", "kinds", "parents", "edges"))
        starts = kinds.starts()  # the graphs are joined into one, so node indexes shift by these offsets
        joined_edges = edges.values.T.astype(np.int64, order="C")
        joined_edges[1:] += edges.repeat_per_value(starts)
        arrays = {name: examples[name].values for name in ("vectors", "features", "kinds", "labels")} | {
            "encoded": vectors.repeat_per_value(starts - vectors.starts()) + np.arange(len(vectors.values)),
            "questions": starts,
            "sentences": np.flatnonzero(kinds.values == SENTENCE),
            "paragraphs": np.flatnonzero(kinds.values == PARAGRAPH),
            "parents": parents.values + parents.repeat_per_value(starts),
        }
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
        return GraphBatch(**tensors, edges=TypedEdges(*torch.from_numpy(joined_edges)))
