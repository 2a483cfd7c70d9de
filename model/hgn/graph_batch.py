"""Shard rows as batches of hierarchical graphs, for the selector.

Shapes: b example, n node, c encoded node, s sentence, p paragraph, e edge, d the language model's width.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from ...pipeline.shards import YES_NO, Row
from ..graph import hierarchy
from ..graph.typed_attention import TypedEdges
from . import node_features
from .cues import CUES, node_cues
from .settings import SelectorSettings

QUESTION, SENTENCE, PARAGRAPH, ENTITY = NODE_KINDS = range(4)


class Graph(NamedTuple):
    vectors: np.ndarray  # [c, d]; the first c nodes are encoded
    cues: np.ndarray  # [n, cue]
    kinds: np.ndarray  # [n]
    labels: np.ndarray  # [n]: a yes-or-no question, a supporting sentence, or a paragraph with one
    owners: np.ndarray  # [s], the node of each sentence's paragraph
    edges: np.ndarray  # [3, e]: type, target, source


class GraphBatch(NamedTuple):
    vectors: Tensor  # [c, d]
    encoded: Tensor  # [c], as indexes of nodes
    cues: Tensor  # [n, cue]
    kinds: Tensor  # [n]
    labels: Tensor  # [n]
    questions: Tensor  # [b], as indexes of nodes
    sentences: Tensor  # [s], likewise
    paragraphs: Tensor  # [p], likewise
    owners: Tensor  # [s], likewise
    edges: TypedEdges


class GraphBatcher:
    columns = (*node_features.COLUMNS, "relevance", "edge_sources", "edge_targets", "support", "answer")

    def __init__(self, settings: SelectorSettings, cache: node_features.FeatureCache) -> None:
        self.settings, self.cache = settings, cache

    def featurise(self, row: Row, random: np.random.Generator | None = None) -> Graph:
        counts = [1, len(row["sentences"]), len(row["plain_titles"]), len(row["entities"])]
        kinds = np.repeat(NODE_KINDS, counts)
        vectors = self.cache.read(node_features.node_texts(row, self.settings))
        cues = np.zeros((len(kinds), CUES if self.settings.cues else 0), np.float32)
        if self.settings.cues:
            cues[kinds != ENTITY] = node_cues(row, vectors[1 : 1 + counts[SENTENCE], -1].astype(np.float32))
        owners = 1 + counts[SENTENCE] + np.array(row["paragraphs"])
        support, labels = np.array(row["support"], int), np.zeros(len(kinds), np.float32)
        labels[1 + support] = labels[owners[support]] = 1
        labels[0] = " ".join(row["answer"]) in YES_NO
        edges = self.typed_edges(row)
        if self.settings.edges == "untyped":
            edges[0] = 0
        return Graph(vectors[:, :-1], cues, kinds, labels, owners, edges)

    def typed_edges(self, row: Row) -> np.ndarray:
        edges = hierarchy.typed_edges(row)
        return edges[:, edges[0] == hierarchy.SELF_LOOP] if self.settings.edges == "none" else edges

    def lengths(self, rows: pa.Table) -> np.ndarray:
        return np.ones(len(rows))  # graphs are never padded, so any can share a batch

    def collate(self, graphs: Sequence[Graph]) -> GraphBatch:
        starts = np.cumsum([0, *(len(graph.kinds) for graph in graphs[:-1])])
        placed = list(zip(graphs, starts, strict=True))

        def joined(arrays: list[np.ndarray], axis: int = 0) -> Tensor:
            return torch.from_numpy(np.concatenate(arrays, axis))

        kinds = joined([graph.kinds for graph in graphs])
        edges = joined([graph.edges + np.array([[0], [start], [start]]) for graph, start in placed], axis=1)
        return GraphBatch(
            vectors=joined([graph.vectors for graph in graphs]),
            encoded=joined([start + np.arange(len(graph.vectors)) for graph, start in placed]),
            cues=joined([graph.cues for graph in graphs]),
            kinds=kinds,
            labels=joined([graph.labels for graph in graphs]),
            questions=torch.from_numpy(starts),
            sentences=(kinds == SENTENCE).nonzero()[:, 0],
            paragraphs=(kinds == PARAGRAPH).nonzero()[:, 0],
            owners=joined([start + graph.owners for graph, start in placed]),
            edges=TypedEdges(*edges),
        )
